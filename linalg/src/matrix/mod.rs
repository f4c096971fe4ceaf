//! Distributed sparse matrices.

mod algebra;
mod operator;
mod precise;

use std::sync::Arc;

use halogrid_comm::{Comm, Halo, Layout, Result, ensure_input};
use rayon::prelude::*;

pub(crate) use self::operator::Operator;
pub use self::precise::Conservation;
pub(crate) use self::precise::Precise;
use crate::Cpu;
use crate::backend::{Counted, Memory, Scaling, Terms};
use crate::cpu::blocks::{Block, append, fill_blocks, join};
use crate::csr::Csr;

/// A sparse matrix whose rows are spread over the ranks.
#[derive(Clone)]
pub struct Matrix<B: Memory = Cpu> {
    backend: B,
    rows: Layout,
    /// Numbers the columns of `local`.
    columns: Halo,
    local: Arc<Csr<B>>,
    /// The ids that the user gave this rank's rows, if they were renumbered.
    user_rows: Option<Arc<[u64]>>,
    conservation: Option<Arc<Conservation>>,
}

/// Consecutive rows from which a [`Matrix`] is made. Their columns are global ids (`u64`), or the
/// slots of a halo (`u32`), which is faster.
#[derive(Default)]
pub struct Rows<C = u64>(Block<C>);

impl Rows {
    /// Appends a row of `(column, value)`, summing repeats in their order, and clears `entries`.
    pub fn push(&mut self, entries: &mut Vec<(u64, f64)>) {
        push_summed(&mut self.0, entries);
    }
}

impl Rows<u32> {
    /// With room for this many rows and entries.
    pub fn with_capacity(rows: usize, entries: usize) -> Self {
        let (columns, values) = (Vec::with_capacity(entries), Vec::with_capacity(entries));
        Self(Block { ends: Vec::with_capacity(rows), columns, values })
    }

    /// Appends a row of `(slot, value)` in which no slot repeats, and clears `entries`.
    #[inline]
    pub fn push_distinct(&mut self, entries: &mut Vec<(u32, f64)>) {
        self.0.push_sorted(entries);
    }

    /// The number of entries.
    pub fn entries(&self) -> usize {
        self.0.values.len()
    }
}

fn push_summed(block: &mut Block<u64>, entries: &mut Vec<(u64, f64)>) {
    entries.sort_by_key(|&(column, _)| column);
    let runs = entries.chunk_by(|a, b| a.0 == b.0);
    block.push_row(runs.map(|run| (run[0].0, run.iter().map(|entry| entry.1).sum())));
    entries.clear();
}

impl Matrix {
    /// Joins blocks that hold this rank's rows in order, with the slots of `columns`.
    pub fn from_slots(rows: &Layout, columns: &Halo, blocks: Vec<Rows<u32>>) -> Result<Self> {
        Self::from_waves(rows, columns, [Ok(blocks)])
    }

    /// The same for blocks that are made a few at a time, so that they never take up much memory.
    pub fn from_waves(
        rows: &Layout,
        columns: &Halo,
        waves: impl IntoIterator<Item = Result<Vec<Rows<u32>>>>,
    ) -> Result<Self> {
        rows.comm().together(|| {
            let mut local = join(Vec::new(), columns.slots())?;
            for blocks in waves {
                append(&mut local, blocks?.into_iter().map(|rows| rows.0).collect(), rows.owned_len())?;
            }
            let (rank, given, expected) = (rows.comm().rank(), local.rows(), rows.owned_len());
            ensure_input!(given == expected, "rank {rank} gave {given} rows, but owns {expected}");
            Ok(Self::new(&Cpu, rows, columns.clone(), local))
        })
    }

    /// Joins blocks that hold this rank's rows in order, with global columns.
    pub fn from_blocks(rows: &Layout, columns: &Layout, blocks: Vec<Rows>) -> Result<Self> {
        let owned = columns.owned();
        let ids = blocks.par_iter().flat_map_iter(|block| block.0.columns.iter().copied());
        let halo = Halo::covering(columns, ids.filter(|id| !owned.contains(id)).collect::<Vec<_>>())?;
        let blocks = blocks.into_par_iter().map(|Rows(Block { ends, columns, values })| {
            let columns = columns.iter().map(|&id| slot_in(&halo, id)).collect();
            Rows(Block { ends, columns, values })
        });
        Self::from_slots(rows, &halo, blocks.collect())
    }

    /// Calls `fill(row, entries)` in parallel for each of this rank's rows, counted from 0.
    pub fn from_fn(rows: &Layout, columns: &Layout, fill: impl Fn(usize, &mut Vec<(u64, f64)>) + Sync) -> Result<Self> {
        let blocks = fill_blocks(rows.owned_len(), Vec::new, |entries, row, block| {
            fill(row, entries);
            push_summed(block, entries);
        });
        Self::from_blocks(rows, columns, blocks.into_iter().map(Rows).collect())
    }

    /// The `(global column, value)` of one of this rank's rows, counted from 0.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (u64, f64)> {
        self.local.row(row).map(|(slot, value)| (self.columns.id(slot as u32), value))
    }

    /// The product with a vector. Each rank gives and gets the entries that it owns.
    pub fn times(&self, x: &[f64]) -> Result<Vec<f64>> {
        self.comm().together(|| {
            let (given, expected) = (x.len(), self.column_layout().owned_len());
            ensure_input!(
                given == expected,
                "rank {} gave a vector of length {given}, but owns {expected} columns",
                self.comm().rank()
            );
            let mut y = vec![0.0; self.rows.owned_len()];
            Operator::new(self, &Scaling::NONE)?.apply(&x.to_vec(), 1, &Terms::product(1.0), &mut y)?;
            Ok(y)
        })
    }

    /// The matrix on a device. The host shares it, and other devices get a copy.
    #[doc(hidden)]
    pub fn upload<B: Memory>(&self, backend: &B) -> Result<Matrix<B>> {
        let (rows, columns, user_rows) = (self.rows.clone(), self.columns.clone(), self.user_rows.clone());
        let (local, conservation) = (backend.share(&self.local)?, self.conservation.clone());
        Ok(Matrix { backend: backend.clone(), rows, columns, local, user_rows, conservation })
    }

    /// Notes that it is a diffusion matrix, for the solver to reach an accuracy that its entries lack.
    #[doc(hidden)]
    pub fn conserving(self, conservation: Conservation) -> Self {
        Self { conservation: Some(Arc::new(conservation)), ..self }
    }
}

impl<B: Memory> Matrix<B> {
    /// Who owns which rows.
    pub fn row_layout(&self) -> &Layout {
        &self.rows
    }

    /// Who owns which columns.
    pub fn column_layout(&self) -> &Layout {
        self.columns.layout()
    }

    /// The number of entries in this rank's rows.
    #[doc(hidden)]
    pub fn local_entries(&self) -> usize {
        self.local.entries()
    }

    /// A copy on the host.
    #[doc(hidden)]
    pub fn download(&self) -> Result<Matrix> {
        let matrix = Matrix::new(&Cpu, &self.rows, self.columns.clone(), self.local.download(&self.backend)?);
        Ok(Matrix { user_rows: self.user_rows.clone(), ..matrix })
    }

    /// Notes the ids that the user gave this rank's rows, before they were renumbered.
    #[doc(hidden)]
    pub fn renumbered_from(self, user_rows: Arc<[u64]>) -> Self {
        Self { user_rows: Some(user_rows), ..self }
    }

    /// What messages call one of this rank's rows: its number in the user's order, from 1.
    #[doc(hidden)]
    pub fn row_name(&self, row: usize) -> u64 {
        1 + self.user_rows.as_ref().map_or(self.rows.owned().start + row as u64, |ids| ids[row])
    }

    /// The same pattern with other values.
    pub(crate) fn with_values(&self, values: B::Buffer<f64>) -> Result<Self> {
        let Self { backend, local, .. } = self;
        let copy = |indices: &B::Buffer<u32>| backend.extended(indices, indices.count(), &[]);
        Ok(self.with_local(Csr { offsets: copy(&local.offsets)?, columns: copy(&local.columns)?, values, ..**local }))
    }

    /// Other entries in the same rows and slots.
    pub(crate) fn with_local(&self, local: Csr<B>) -> Self {
        Self { user_rows: self.user_rows.clone(), ..Self::new(&self.backend, &self.rows, self.columns.clone(), local) }
    }

    pub(crate) fn new(backend: &B, rows: &Layout, columns: Halo, local: Csr<B>) -> Self {
        let (backend, rows, local) = (backend.clone(), rows.clone(), Arc::new(local));
        Self { backend, rows, columns, local, user_rows: None, conservation: None }
    }

    pub(crate) fn conservation(&self) -> Option<&Conservation> {
        self.conservation.as_deref()
    }

    pub(crate) fn backend(&self) -> &B {
        &self.backend
    }

    pub(crate) fn comm(&self) -> &Comm {
        self.rows.comm()
    }

    /// The owned rows, with slots as their columns.
    pub fn local(&self) -> &Csr<B> {
        &self.local
    }

    /// The slots of the columns.
    pub fn halo(&self) -> &Halo {
        &self.columns
    }
}

/// The slot of an id that the halo was made to cover.
#[inline]
pub(crate) fn slot_in(halo: &Halo, id: u64) -> u32 {
    halo.slot(id).expect("the halo covers every id that it was given")
}
