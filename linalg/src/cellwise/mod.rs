//! Matrices that are never assembled: `y ← y + Σ Sᵀ K R x` over the cells that a rank owns.
//!
//! `R` and `S` pick a cell's unknowns from a vector, as [`Slots`] say. `K` is a [`Recipe`]: a product
//! of small sparse matrices that cells of one kind share, but for a few numbers, the cell's *data*.
//! Sum factorization, a stored cell matrix, a curl and a prolongation are all recipes, so one kernel
//! serves them. It works on a *batch* of [`LANES`] cells of one kind at a time.

mod operator;
mod recipe;

use std::ops::Range;
use std::sync::Arc;

use halogrid_comm::{Layout, Result};

pub(crate) use self::operator::{CellOperator, Cells, Gather, Resident, rounded};
pub use self::recipe::{CELL, COLUMN_BITS, DATA, MAX_ROOM, Recipe, Recipes, Step};
use crate::backend::{Counted, Memory, Real, Terms};
use crate::{Cpu, Matrix};

/// The cells in a batch.
pub const LANES: usize = 16;
/// In an entry of [`Slots`]: the cell's unknown is minus the vector's.
pub const NEGATED: u32 = 1;
/// In an entry of [`Slots`]: this is not the unknown's *home*. At most one entry of an index is that.
pub const AWAY: u32 = 2;
/// The entry of [`Slots`] for an unknown that is fixed, and for a lane without a cell.
pub const ABSENT: u32 = u32::MAX;
/// The most entries of [`Slots`] on one rank, and the bound of their indices.
pub const MAX_SLOTS: usize = (ABSENT >> 2) as usize;

/// The cells of a rank.
pub struct Batches {
    /// For each batch its kind, and where its data start, in units of [`LANES`].
    pub list: Vec<[u32; 2]>,
    /// Each datum of a batch for all its lanes, then the next.
    pub data: Arc<Vec<f64>>,
}

/// Where the cells find their unknowns: in the owned part of a vector, or among its *extras*. Those
/// are the unknowns that belong to other ranks, that hang, or that a cell sees mixed with others.
pub struct Slots {
    /// Of the vector.
    pub layout: Layout,
    /// The entries of one batch.
    pub stride: usize,
    /// `4 · index`, with [`NEGATED`] and [`AWAY`]. The extras follow the owned unknowns, and each is
    /// at home in the one entry that names it.
    pub entries: Vec<[u32; LANES]>,
    /// Runs of batches that share few unknowns, each a task for the CPU.
    pub runs: Vec<Range<usize>>,
    /// From the vector to the extras, if any rank has some.
    pub extras: Option<Matrix>,
    /// Its transpose finds the owned unknowns that their home sees only mixed, from the extras.
    pub home_extras: Option<Matrix>,
}

/// A symmetric matrix, as a sum over cells.
pub struct Cellwise {
    /// The cells.
    pub batches: Batches,
    /// For each kind of cell.
    pub recipes: Arc<[Recipe]>,
    /// Of its rows and its columns.
    pub slots: Arc<Slots>,
    /// The rows of the identity, which no cell touches.
    pub fixed: Vec<u32>,
}

/// A map from another space into that of a [`Cellwise`] matrix. Each row is worked out in its home.
pub struct Transfer {
    /// The other space's unknowns, in the same batches.
    pub slots: Arc<Slots>,
    /// For each kind of cell.
    pub forward: Vec<Recipe>,
    /// Their transposes.
    pub back: Vec<Recipe>,
}

/// The curls or gradients `C` in the space of a [`Cellwise`] matrix `A`.
pub struct Potentials {
    /// `C`.
    pub map: Transfer,
    /// From a cell's data to its share of the diagonal of `CᵀAC`.
    pub energies: Vec<Recipe>,
    /// The same for `Cᵀ diag(A) C`.
    pub uncancelled: Vec<Recipe>,
}

/// The step from a [`Cellwise`] matrix to an assembled one, for multigrid.
pub struct Descent {
    /// From a cell's data to its share of the diagonal.
    pub diagonal: Vec<Recipe>,
    /// In H(div) and H(curl).
    pub potentials: Option<Potentials>,
    /// The embedding `P` of the coarse space.
    pub prolongation: Transfer,
    /// `PᵀAP`.
    pub coarse: Matrix,
    /// By what factor the coarse space resolves less, along an axis.
    pub ratio: usize,
}

/// Which entries of [`Slots`] count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// All.
    All,
    /// Those that are not [`AWAY`].
    Homes,
    /// All, with their weights squared, as for a diagonal.
    Squares,
}

/// `factor · diag(rows) Σ Sᵀ K R`.
pub struct Sum<'a, B: CellOps, T: Real> {
    /// See [`Batches::list`].
    pub batches: &'a B::Buffer<[u32; 2]>,
    /// See [`Batches::data`].
    pub data: &'a B::Buffer<T>,
    /// `K`.
    pub recipes: &'a Recipes<B, T>,
    /// `R`.
    pub from: (&'a B::Table, Reach),
    /// `S`.
    pub to: (&'a B::Table, Reach),
    /// A factor for each owned row.
    pub rows: Option<&'a B::Buffer<T>>,
    /// A factor for all of those.
    pub factor: f64,
}

/// The vectors that a [`Sum`] needs beside `x` and `y`.
pub struct Extras<'a, B: Memory, T: Real> {
    /// The extras of `x`.
    pub given: &'a B::Buffer<T>,
    /// Those of `y`. They are set, and get no factors.
    pub found: &'a mut B::Buffer<T>,
    /// Room for as many `T` as the table of `y` counts, unless only homes are reached.
    pub spills: &'a mut B::Buffer<f64>,
}

/// The operations of a matrix-free level.
pub trait CellOps: Memory {
    /// [`Slots`] in the form that lets the device add up without conflicts.
    type Table: Counted;

    /// Makes that form.
    fn table(&self, slots: &Arc<Slots>) -> Result<Self::Table>;
    /// Data of the host on this device: a copy, unless the device is the host.
    fn share_data(&self, data: &Arc<Vec<f64>>) -> Result<Arc<Self::Buffer<f64>>> {
        self.upload(data).map(Arc::new)
    }
    /// `y ← y + sum · x`.
    fn add_cells<T: Real, X: Real>(
        &self,
        sum: &Sum<Self, T>,
        x: &Self::Buffer<X>,
        extras: Extras<Self, T>,
        y: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `yᵢ ← yᵢ + factor · xᵢ` in some distinct rows.
    fn add_rows<T: Real, X: Real>(
        &self,
        rows: &Self::Buffer<u32>,
        factor: f64,
        x: &Self::Buffer<X>,
        y: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `y ← 0`.
    fn clear<T: Real>(&self, y: &mut Self::Buffer<T>) -> Result<()>;
    /// `factor / xᵢ`, or zero where `xᵢ` is not positive.
    fn inverted(&self, factor: f64, x: &Self::Buffer<f64>) -> Result<Self::Buffer<f64>>;
}

impl Batches {
    /// `y ← y + factor · Σ Sᵀ K R x` on the host, for the slots `[R, S]`.
    pub fn add_product(
        &self,
        recipes: &[Recipe],
        slots: [&Arc<Slots>; 2],
        factor: f64,
        x: &[f64],
        y: &mut Vec<f64>,
    ) -> Result<()> {
        let (from, to) = (Gather::new(&Cpu, slots[0])?, Gather::new(&Cpu, slots[1])?);
        let sum = Cells::new(&Cpu, self)?.operator(recipes, Some((&from, Reach::All)), (&to, Reach::All), None)?;
        sum.add(factor, &Cpu.upload(x)?, y)
    }
}

impl Cellwise {
    /// The product with a vector. Each rank gives and gets the entries that it owns.
    pub fn times(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut y = vec![0.0; x.len()];
        Resident::new(&Cpu, self)?.apply(&Cpu.upload(x)?, &Terms::product(1.0), &mut y).map(|()| y)
    }
}
