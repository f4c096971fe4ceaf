//! Distributed sparse matrices.

mod algebra;
mod operator;

use halogrid_comm::{Comm, Halo, Layout, Result, ensure_input};
use rayon::prelude::*;

pub(crate) use self::operator::Operator;
use crate::Cpu;
use crate::backend::{Memory, Scaling, Terms};
use crate::csr::{Block, Csr, fill_blocks};

/// A sparse matrix whose rows are spread over the ranks.
pub struct Matrix<B: Memory = Cpu> {
    backend: B,
    rows: Layout,
    /// Numbers the columns of `local`.
    columns: Halo,
    local: Csr<B>,
}

/// Consecutive rows with global columns, from which a [`Matrix`] is made.
#[derive(Default)]
pub struct Rows(Block<u64>);

impl Rows {
    /// Appends a row of `(column, value)`, summing repeats in their order, and clears `entries`.
    pub fn push(&mut self, entries: &mut Vec<(u64, f64)>) {
        entries.sort_by_key(|&(column, _)| column);
        let runs = entries.chunk_by(|a, b| a.0 == b.0);
        self.0.push_row(runs.map(|run| (run[0].0, run.iter().map(|entry| entry.1).sum())));
        entries.clear();
    }
}

impl Matrix {
    /// Joins blocks that hold this rank's rows in order.
    pub fn from_blocks(rows: &Layout, columns: &Layout, blocks: Vec<Rows>) -> Result<Self> {
        rows.comm().together(|| {
            let blocks: Vec<_> = blocks.into_iter().map(|rows| rows.0).collect();
            let (given, expected) =
                (blocks.iter().map(|block| block.ends.len()).sum::<usize>(), rows.owned_len());
            ensure_input!(
                given == expected,
                "rank {} gave {given} rows, but owns {expected}",
                rows.comm().rank()
            );
            let owned = columns.owned();
            let ids = blocks.par_iter().flat_map_iter(|block| block.columns.iter().copied());
            let columns =
                Halo::covering(columns, ids.filter(|id| !owned.contains(id)).collect::<Vec<_>>())?;
            let local = Csr::from_blocks(blocks, columns.slots(), |id| slot_in(&columns, id))?;
            Ok(Self { backend: Cpu, rows: rows.clone(), columns, local })
        })
    }

    /// Calls `fill(row, entries)` in parallel for each of this rank's rows, counted from 0.
    pub fn from_fn(
        rows: &Layout,
        columns: &Layout,
        fill: impl Fn(usize, &mut Vec<(u64, f64)>) + Sync,
    ) -> Result<Self> {
        let blocks = fill_blocks(rows.owned_len(), Vec::new, |entries, row, block: &mut Rows| {
            fill(row, entries);
            block.push(entries);
        });
        Self::from_blocks(rows, columns, blocks)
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
            Operator::new(self, &Scaling::NONE)?.apply(
                &x.to_vec(),
                1,
                &Terms::product(1.0),
                &mut y,
            )?;
            Ok(y)
        })
    }

    /// Copies the matrix to a device.
    #[doc(hidden)]
    pub fn upload<B: Memory>(&self, backend: &B) -> Result<Matrix<B>> {
        let (rows, columns) = (self.rows.clone(), self.columns.clone());
        Ok(Matrix { backend: backend.clone(), rows, columns, local: self.local.upload(backend)? })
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

    pub(crate) fn new(backend: &B, rows: &Layout, columns: Halo, local: Csr<B>) -> Self {
        Self { backend: backend.clone(), rows: rows.clone(), columns, local }
    }

    pub(crate) fn backend(&self) -> &B {
        &self.backend
    }

    pub(crate) fn comm(&self) -> &Comm {
        self.rows.comm()
    }

    pub(crate) fn local(&self) -> &Csr<B> {
        &self.local
    }

    pub(crate) fn halo(&self) -> &Halo {
        &self.columns
    }
}

/// The slot of an id that the halo was made to cover.
#[inline]
pub(crate) fn slot_in(halo: &Halo, id: u64) -> u32 {
    halo.slot(id).expect("the halo covers every id that it was given")
}
