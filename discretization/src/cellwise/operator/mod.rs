//! Matrices that are never assembled: `y ← y + Σ Sᵀ K R x` over the cells that a rank owns.
//!
//! `R` and `S` pick a cell's unknowns from a vector, as [`ElementRestriction`]s say. `K` is a [`BasisAction`]: a
//! product of small sparse matrices that cells of one kind share, but for a few numbers, the cell's *data*. Sum
//! factorization, a stored cell matrix, a curl and a prolongation are all basis actions, so one kernel serves them. It
//! works on a *batch* of [`LANES`] cells of one kind at a time.

mod action;
mod gpu;
mod host;
mod product;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use halogrid_comm::{Layout, Result};
use halogrid_linalg::backend::{Buffer, Real};
use halogrid_linalg::{Device, Matrix, Operator, Vector};

pub(crate) use self::action::{BasisAction, BasisActions, CELL, COLUMN_BITS, DATA, MAX_ROOM, Step};
pub(crate) use self::gpu::kernel_sources;
pub(crate) use self::product::{CellMatrix, CellOperator, Cells, Gather};

/// The cells in a batch.
pub(crate) const LANES: usize = 16;
/// In an entry of an [`ElementRestriction`]: the cell's unknown is minus the vector's.
pub(crate) const NEGATED: u32 = 1;
/// In an entry of an [`ElementRestriction`]: this cell does not own the unknown. At most one cell does.
pub(crate) const NOT_OWNER: u32 = 2;
/// The entry of an [`ElementRestriction`] for an unknown that is fixed, and for a lane without a cell.
pub(crate) const ABSENT: u32 = u32::MAX;
/// The most entries of an [`ElementRestriction`] on one rank, and the bound of their indices.
pub(crate) const MAX_SLOTS: usize = (ABSENT >> 2) as usize;

/// The cells of a rank.
pub(crate) struct Batches {
    /// For each batch its kind, and where its data start, in units of [`LANES`].
    pub(crate) list: Vec<[u32; 2]>,
    /// Each datum of a batch for all its lanes, then the next.
    pub(crate) data: Arc<Buffer<f64>>,
}

/// Where the cells find their unknowns: in the owned part of a vector, or among its *extras*. Those
/// are the unknowns that belong to other ranks, that hang, or that a cell sees mixed with others.
pub(crate) struct ElementRestriction {
    /// Of the vector.
    pub(crate) layout: Layout,
    /// The entries of one batch.
    pub(crate) stride: usize,
    /// `4 · index`, with [`NEGATED`] and [`NOT_OWNER`]. The extras follow the owned unknowns, and each is
    /// owned by the one entry that names it.
    pub(crate) entries: Vec<[u32; LANES]>,
    /// Runs of batches that share few unknowns, each a task for the CPU.
    pub(crate) runs: Vec<Range<usize>>,
    /// From the vector to the extras, if any rank has some.
    pub(crate) extras: Option<Matrix>,
    /// Its transpose finds the owned unknowns that their owning cell sees only mixed, from the extras.
    pub(crate) owner_extras: Option<Matrix>,
}

/// A symmetric matrix, as a sum over cells.
pub(crate) struct Cellwise {
    /// The cells.
    pub(crate) batches: Batches,
    /// For each kind of cell.
    pub(crate) actions: Arc<[BasisAction]>,
    /// Of its rows and its columns.
    pub(crate) slots: Arc<ElementRestriction>,
    /// The rows of the identity, which no cell touches.
    pub(crate) fixed: Vec<u32>,
}

/// A map from another space into that of a [`Cellwise`] matrix. Each row is worked out in its owning cell.
pub(crate) struct CellMap {
    /// The other space's unknowns, in the same batches.
    pub(crate) slots: Arc<ElementRestriction>,
    /// For each kind of cell.
    pub(crate) forward: Vec<BasisAction>,
    /// Their transposes.
    pub(crate) back: Vec<BasisAction>,
}

/// The curls or gradients `C` in the space of a [`Cellwise`] matrix `A`.
pub(crate) struct Potentials {
    /// `C`.
    pub(crate) map: CellMap,
    /// From a cell's data to its share of the diagonal of `CᵀAC`.
    pub(crate) energies: Vec<BasisAction>,
    /// The same for `Cᵀ diag(A) C`.
    pub(crate) uncancelled: Vec<BasisAction>,
}

/// The step from a [`Cellwise`] matrix to an assembled one, for multigrid.
pub(crate) struct CoarseLevel {
    /// From a cell's data to its share of the diagonal.
    pub(crate) diagonal: Vec<BasisAction>,
    /// In H(div) and H(curl).
    pub(crate) potentials: Option<Potentials>,
    /// The embedding `P` of the coarse space.
    pub(crate) prolongation: CellMap,
    /// `PᵀAP`.
    pub(crate) coarse: Matrix,
    /// By what factor the coarse space resolves less, along an axis.
    pub(crate) ratio: usize,
}

/// Which entries of an [`ElementRestriction`] count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All.
    All,
    /// Those that are not [`NOT_OWNER`].
    Owners,
    /// All, with their weights squared, as for a diagonal.
    Squares,
}

/// `factor · diag(rows) Σ Sᵀ K R`.
pub(crate) struct Sum<'a, T: Real> {
    /// See [`Batches::list`].
    pub(crate) batches: &'a Buffer<[u32; 2]>,
    /// See [`Batches::data`].
    pub(crate) data: &'a Buffer<T>,
    /// `K`.
    pub(crate) actions: &'a BasisActions<T>,
    /// `R`.
    pub(crate) from: (&'a Table, Reach),
    /// `S`.
    pub(crate) to: (&'a Table, Reach),
    /// A factor for each owned row.
    pub(crate) rows: Option<&'a Buffer<T>>,
    /// A factor for all of those.
    pub(crate) factor: f64,
}

/// The vectors that a [`Sum`] needs beside `x` and `y`.
pub(crate) struct Extras<'a, T: Real> {
    /// The extras of `x`.
    pub(crate) given: &'a Buffer<T>,
    /// Those of `y`. They are set, and get no factors.
    pub(crate) found: &'a mut Buffer<T>,
    /// Room for as many `T` as the table of `y` has `owners`, unless only owning cells are reached.
    pub(crate) spills: &'a mut Buffer<f64>,
}

/// An [`ElementRestriction`] in the form that lets a device add up without conflicts. What a cell has for an unknown
/// that another task writes, it *spills*, to be added later.
pub(crate) struct Table {
    pub(crate) slots: Arc<ElementRestriction>,
    /// On the host: for each run, where its unknowns and its extras end. It spills what lies before the last one's.
    pub(crate) ends: Vec<[usize; 2]>,
    /// On a GPU: the entries, of which those that spill name their place in `owners`.
    pub(crate) entries: Buffer<u32>,
    pub(crate) owners: Buffer<u32>,
}

halogrid_linalg::operations! {
    /// The operations of a matrix-free level.
    pub(crate) trait CellOps {
        /// See [`Table`].
        fn table(&self, slots: &Arc<ElementRestriction>) -> Result<Table>;
        /// `y ← y + sum · x`.
        fn add_cells<T: Real, X: Real>(&self, sum: &Sum<T>, x: &Buffer<X>, extras: Extras<T>, y: &mut Buffer<T>)
            -> Result<()>;
        /// `yᵢ ← yᵢ + factor · xᵢ` in some distinct rows.
        fn add_rows<T: Real, X: Real>(&self, rows: &Buffer<u32>, factor: f64, x: &Buffer<X>, y: &mut Buffer<T>)
            -> Result<()>;
        /// `factor / xᵢ`, or zero where `xᵢ` is not positive.
        fn inverted(&self, factor: f64, x: &Buffer<f64>) -> Result<Buffer<f64>>;
    }
}

impl Batches {
    /// `y ← y + factor · Σ Sᵀ K R x` on the host, for the slots `[R, S]`.
    pub(crate) fn add_product(
        &self,
        actions: &[BasisAction],
        slots: [&Arc<ElementRestriction>; 2],
        factor: f64,
        x: &[f64],
        y: &mut Vector,
    ) -> Result<()> {
        let (from, to) = (Gather::new(&Device::cpu(), slots[0])?, Gather::new(&Device::cpu(), slots[1])?);
        let sum =
            Cells::new(&Device::cpu(), self)?.operator(actions, Some((&from, Reach::All)), (&to, Reach::All), None)?;
        sum.add(factor, &Vector::upload(&Device::cpu(), x)?, y)
    }
}

impl Cellwise {
    /// The product with a vector. Each rank gives and gets the entries that it owns.
    pub(crate) fn times(&self, x: &[f64]) -> Result<Vec<f64>> {
        let (host, mut y) = (Device::cpu(), vec![0.0; x.len()].into());
        CellMatrix::new(&host, self)?.apply(&Vector::upload(&host, x)?, &mut y)?;
        y.into_vec()
    }
}
