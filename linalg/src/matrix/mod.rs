//! Distributed sparse matrices.

mod algebra;
mod rows;

use std::sync::Arc;

use halogrid_comm::{Comm, Halo, Layout, Result, ensure_input};
use rayon::prelude::*;

use crate::backend::{Buffer, Device, Memory};
use crate::cpu::blocks::{Block, append, fill_blocks, join};
use crate::csr::Csr;
use crate::{Conservation, Operator, PackedMatrix};

/// A sparse matrix whose rows are spread over the ranks.
#[derive(Clone)]
pub struct Matrix {
    device: Device,
    rows: Layout,
    /// Numbers the columns of `local`.
    columns: Halo,
    local: Arc<Csr>,
    /// The ids that the user gave this rank's rows, if they were renumbered.
    user_rows: Option<Arc<[u64]>>,
    conservation: Option<Arc<Conservation>>,
    /// How many consecutive rows, and how many columns, make a node. Products with it then work on dense blocks.
    nodes: [usize; 2],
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
            Ok(Self::new(rows, columns.clone(), local))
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
    ///
    /// # Panics
    ///
    /// If the matrix is on a GPU: [`download`](Matrix::download) it first.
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
            let mut y = self.device.unset(self.rows.owned_len())?;
            PackedMatrix::new(self)?.apply(&self.device.upload(x)?, &mut y)?;
            y.into_vec()
        })
    }

    /// The matrix on a device. If it is there already, the two share their arrays.
    pub fn upload(&self, device: &Device) -> Result<Self> {
        let local = match self.device.gpu() {
            _ if self.device.is_same(device) => self.local.clone(),
            None => self.local.upload(device)?.into(),
            Some(_) => self.local.download()?.upload(device)?.into(),
        };
        Ok(Self { device: device.clone(), local, ..self.clone() })
    }

    /// Notes that it is a diffusion matrix, for the solver to reach an accuracy that its entries lack.
    pub fn conserving(self, conservation: Conservation) -> Self {
        Self { conservation: Some(Arc::new(conservation)), ..self }
    }

    /// Who owns which rows.
    pub fn row_layout(&self) -> &Layout {
        &self.rows
    }

    /// Who owns which columns.
    pub fn column_layout(&self) -> &Layout {
        self.columns.layout()
    }

    /// The number of entries in this rank's rows.
    pub fn local_entries(&self) -> usize {
        self.local.entries()
    }

    /// A copy on the host.
    pub fn download(&self) -> Result<Matrix> {
        self.upload(&Device::cpu())
    }

    /// Notes the ids that the user gave this rank's rows, before they were renumbered.
    pub fn renumbered_from(self, user_rows: Arc<[u64]>) -> Self {
        Self { user_rows: Some(user_rows), ..self }
    }

    /// What messages call one of this rank's rows: its number in the user's order, from 1.
    pub fn row_name(&self, row: usize) -> u64 {
        1 + self.user_rows.as_ref().map_or(self.rows.owned().start + row as u64, |ids| ids[row])
    }

    /// The same pattern with other values.
    pub fn with_values(&self, values: Buffer<f64>) -> Result<Self> {
        let (offsets, columns) = (self.local.offsets.try_clone()?, self.local.columns.try_clone()?);
        Ok(self.with_local(Csr { offsets, columns, values, column_count: self.local.column_count }))
    }

    /// Other entries in the same rows and slots.
    pub(crate) fn with_local(&self, local: Csr) -> Self {
        Self { user_rows: self.user_rows.clone(), ..Self::new(&self.rows, self.columns.clone(), local) }
    }

    /// From this rank's rows, whose columns are the slots of `columns`.
    pub fn new(rows: &Layout, columns: Halo, local: Csr) -> Self {
        let (device, rows, local) = (local.offsets.device(), rows.clone(), Arc::new(local));
        Self { device, rows, columns, local, user_rows: None, conservation: None, nodes: [1; 2] }
    }

    /// The same matrix, known to consist of blocks with this many rows and columns.
    pub(crate) fn in_blocks(&self, nodes: [usize; 2]) -> Self {
        Self { nodes, ..self.clone() }
    }

    /// The same for a square matrix with the rows of `other`.
    pub(crate) fn in_blocks_like(&self, other: &Self) -> Self {
        self.in_blocks([other.nodes[0]; 2])
    }

    /// What [`Matrix::conserving`] has noted.
    pub fn conservation(&self) -> Option<&Conservation> {
        self.conservation.as_deref()
    }

    /// Where it is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The ranks.
    pub fn comm(&self) -> &Comm {
        self.rows.comm()
    }

    /// This rank's rows.
    pub fn local(&self) -> &Csr {
        &self.local
    }

    pub(crate) fn shared_local(&self) -> &Arc<Csr> {
        &self.local
    }

    /// What numbers the columns of [`Matrix::local`].
    pub fn halo(&self) -> &Halo {
        &self.columns
    }

    /// The values of a vector in the ghost columns.
    pub(crate) fn ghosts_of(&self, x: &Buffer<f64>) -> Result<Vec<f64>> {
        self.columns.exchange(x.gather(self.columns.shared(), 1)?, 1)
    }

    /// A vector with a value for each column.
    pub fn with_ghosts(&self, x: &Buffer<f64>) -> Result<Buffer<f64>> {
        self.comm().together(|| x.extended(x.len(), &self.ghosts_of(x)?))
    }
}

/// The slot of an id that the halo was made to cover.
#[inline]
pub(crate) fn slot_in(halo: &Halo, id: u64) -> u32 {
    halo.slot(id).expect("the halo covers every id that it was given")
}
