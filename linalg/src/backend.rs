//! The rank-local operations that a device supplies. Loops, decisions and messages are written
//! once, above them. Every operation gives the same bits for the same input.

use std::ops::{Add, AddAssign, Div, Mul, Range, Sub};
use std::sync::Arc;

use bytemuck::Pod;
use halogrid_comm::{Halo, Result};

use crate::aggregation::AggregationOps;
use crate::cellwise::CellOps;
use crate::factor::ops::FactorOps;
use crate::fluxes::FluxOps;
use crate::nodes::NodeOps;
use crate::stencil::StencilOps;
use crate::survey::SurveyOps;
use crate::{Cpu, Csr};

/// What a buffer may hold.
pub trait Element: Pod + Send + Sync {}
impl<T: Pod + Send + Sync> Element for T {}

/// `f32` or `f64`.
pub trait Real:
    Element
    + Into<f64>
    + PartialEq
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
{
    /// The type's name in a kernel.
    const C_NAME: &str;
    /// Whether this is `f32`.
    const IS_SINGLE: bool = size_of::<Self>() == 4;
    /// The nearest value.
    fn round_from(value: f64) -> Self;
}

impl Real for f32 {
    const C_NAME: &str = "float";
    #[inline]
    fn round_from(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const C_NAME: &str = "double";
    #[inline]
    fn round_from(value: f64) -> Self {
        value
    }
}

/// An array that knows its length.
pub trait Counted {
    /// The number of elements.
    fn count(&self) -> usize;
}

/// A device with all operations.
pub trait Backend:
    VectorOps + SparseOps + AggregationOps + NodeOps + FactorOps + StencilOps + FluxOps + CellOps + SurveyOps
{
}
impl<B: VectorOps + SparseOps + AggregationOps + NodeOps + FactorOps + StencilOps + FluxOps + CellOps + SurveyOps>
    Backend for B
{
}

/// A device's arrays and its queue of work.
pub trait Memory: Clone + Sized + 'static {
    /// An array on the device.
    type Buffer<T: Element>: Counted;
    /// Operations that can be run again at little cost.
    type Recording;

    /// A new array of zeros.
    fn zeros<T: Element>(&self, count: usize) -> Result<Self::Buffer<T>>;
    /// Copies an array to the device.
    fn upload<T: Element>(&self, values: &[T]) -> Result<Self::Buffer<T>>;
    /// Copies an array to the host.
    fn download<T: Element>(&self, buffer: &Self::Buffer<T>) -> Result<Vec<T>>;
    /// Copies `source[range]` to `target[at..]`.
    fn copy<T: Element>(
        &self,
        source: &Self::Buffer<T>,
        range: Range<usize>,
        target: &mut Self::Buffer<T>,
        at: usize,
    ) -> Result<()>;
    /// Downloads the groups of `width` elements that `indices` name.
    fn gather<T: Element>(&self, buffer: &Self::Buffer<T>, indices: &Self::Buffer<u32>, width: usize)
    -> Result<Vec<T>>;
    /// The values of `x` at the ghosts of `halo`, whose ids ascend. `shared` holds [`Halo::shared`], and
    /// `meanwhile` runs while they travel.
    fn exchange<T: Element>(
        &self,
        (halo, shared): (&Halo, &Self::Buffer<u32>),
        x: &Self::Buffer<T>,
        width: usize,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<Self::Buffer<T>> {
        self.upload(&halo.exchange(&self.gather(x, shared, width)?, width, meanwhile)?)
    }
    /// Waits until the device is idle.
    fn synchronize(&self) -> Result<()>;

    /// Notes the operations of `work` without running them, on a device that can. They must
    /// neither allocate nor return values to the host.
    fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Option<Self::Recording>>;
    /// Runs two pieces of work, of which neither touches what the other writes. In a recording they may overlap.
    fn concurrently(&self, first: impl FnOnce() -> Result<()>, second: impl FnOnce() -> Result<()>) -> Result<()> {
        first().and_then(|()| second())
    }
    /// Runs recorded operations, on the buffers that they were recorded with.
    fn replay(&self, recording: &Self::Recording) -> Result<()>;

    /// A matrix of the host on this device: a copy, unless the device is the host.
    fn share(&self, matrix: &Arc<Csr<Cpu>>) -> Result<Arc<Csr<Self>>> {
        matrix.upload(self).map(Arc::new)
    }

    /// The first `count` elements of `head`, followed by `tail`.
    fn extended<T: Element>(&self, head: &Self::Buffer<T>, count: usize, tail: &[T]) -> Result<Self::Buffer<T>> {
        let mut joined = self.zeros(count + tail.len())?;
        self.copy(head, 0..count, &mut joined, 0)?;
        self.copy(&self.upload(tail)?, 0..tail.len(), &mut joined, count)?;
        Ok(joined)
    }
}

/// Operations on vectors. Sums are taken in fp64, in a fixed order.
pub trait VectorOps: Memory {
    /// `y ← a x + b y`; if `b` is zero, `y` is not read.
    fn axpby<X: Real, Y: Real>(&self, a: f64, x: &Self::Buffer<X>, b: f64, y: &mut Self::Buffer<Y>) -> Result<()>;
    /// `y ← a w ∘ x + b y`; if `b` is zero, `y` is not read.
    fn weigh<X: Real, Y: Real>(
        &self,
        a: f64,
        weights: &Self::Buffer<X>,
        x: &Self::Buffer<X>,
        b: f64,
        y: &mut Self::Buffer<Y>,
    ) -> Result<()>;
    /// `Σ |xᵢ|`.
    fn absolute_sum(&self, x: &Self::Buffer<f64>) -> Result<f64>;
    /// `vₖᵀ w` for each of the vectors, which share the passes over `w`.
    fn dots(&self, vectors: &[Self::Buffer<f64>], w: &Self::Buffer<f64>) -> Result<Vec<f64>>;
    /// `w ← w + Σ cₖ vₖ`, for at least one `(cₖ, vₖ)`. Returns `wᵀw`.
    fn combine(&self, terms: &[(f64, &Self::Buffer<f64>)], w: &mut Self::Buffer<f64>) -> Result<f64>;
    /// `Σ wᵢ xᵢ yᵢ`, with `w = 1` if there are no weights.
    fn dot<X: Real, Y: Real>(
        &self,
        weights: Option<&Self::Buffer<f64>>,
        x: &Self::Buffer<X>,
        y: &Self::Buffer<Y>,
    ) -> Result<f64>;
    /// `max |xᵢ|`, or infinity if there is a NaN.
    fn largest(&self, x: &Self::Buffer<f64>) -> Result<f64>;
    /// The bounds of the entries that are larger than `floor` in size. A NaN counts as infinity.
    fn extremes<T: Real>(&self, x: &Self::Buffer<T>, floor: f64) -> Result<Extremes>;
    /// Adds the groups of `width` values to the groups of `y` that the distinct `indices` name.
    fn scatter_add<T: Real>(
        &self,
        values: &Self::Buffer<T>,
        indices: &Self::Buffer<u32>,
        width: usize,
        y: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `scramble(first + i) / 2³⁰ − 1`, times `√|scaleᵢ|`.
    fn noise<T: Real>(&self, first: u64, scale: &Self::Buffer<f64>) -> Result<Self::Buffer<T>>;
    /// CG's residual in one pass: `r ← r − α q` and `scaled ← factor · inverse ∘ r`. Returns `rᵀr`.
    /// Without `inverse`, that is taken as one.
    fn update_residual<T: Real>(
        &self,
        alpha: f64,
        q: &Self::Buffer<f64>,
        r: &mut Self::Buffer<f64>,
        factor: f64,
        inverse: Option<&Self::Buffer<f64>>,
        scaled: &mut Self::Buffer<T>,
    ) -> Result<f64>;
    /// CG's solution and direction in one pass: `x ← x + α p`, then `p ← z + β p`.
    fn update_direction<T: Real>(
        &self,
        alpha: f64,
        x: &mut Self::Buffer<f64>,
        z: &Self::Buffer<T>,
        beta: f64,
        p: &mut Self::Buffer<T>,
    ) -> Result<()>;
}

/// The bounds of some entries of a vector.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extremes {
    /// `min xᵢ`.
    pub least: f64,
    /// `max xᵢ`.
    pub most: f64,
    /// `min |xᵢ|`.
    pub smallest: f64,
}

impl Extremes {
    /// Those of no entries.
    pub const NONE: Self = Self { least: f64::INFINITY, most: f64::NEG_INFINITY, smallest: f64::INFINITY };

    /// Those of both sets of entries.
    #[inline]
    pub fn joined(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            smallest: self.smallest.min(other.smallest),
        }
    }

    /// `max |xᵢ|`.
    pub fn largest(self) -> f64 {
        self.most.max(-self.least).max(0.0)
    }
}

/// The terms of a fused product: `y ← product · Mx + x · x + b · b + y · y`.
/// A vector whose factor is zero is not read.
pub struct Terms<'a, V> {
    /// The factor of `Mx`.
    pub product: f64,
    /// The factor of `x`.
    pub x: f64,
    /// A third vector, with its factor.
    pub b: Option<(f64, &'a V)>,
    /// The factor of the old `y`.
    pub y: f64,
}

impl<'a, V> Terms<'a, V> {
    /// `y ← factor · Mx`.
    pub fn product(factor: f64) -> Self {
        Self { product: factor, x: 0.0, b: None, y: 0.0 }
    }

    /// `y ← b − Mx`.
    pub fn residual(b: &'a V) -> Self {
        Self { b: Some((1.0, b)), ..Self::product(-1.0) }
    }
}

/// The factors of a matrix's rows and columns, for `diag(rows) M diag(columns)`.
pub struct Scaling<'a, V> {
    /// One factor for every `row_group` rows.
    pub rows: Option<&'a V>,
    /// How many consecutive rows share a factor.
    pub row_group: usize,
    /// One factor a column.
    pub columns: Option<&'a V>,
}

impl<V> Scaling<'_, V> {
    /// The matrix as it is.
    pub const NONE: Self = Self { rows: None, row_group: 1, columns: None };
}

/// The order of the entries in a product's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By column.
    Sorted,
    /// Any, and not the same on every run: only for the right factor of another product.
    Any,
}

/// One number for each row of a square matrix.
pub struct RowSummary<B: Memory> {
    /// `aᵢᵢ`.
    pub diagonal: B::Buffer<f64>,
    /// `1 / aᵢᵢ`, or zero where that is not positive.
    pub inverse: B::Buffer<f64>,
    /// `Σⱼ |aᵢⱼ| / aᵢᵢ`, whose largest value is Gershgorin's bound on the spectrum of `D⁻¹A`.
    pub radius: B::Buffer<f64>,
    /// `max(0, maxⱼ −aᵢⱼ)` off the diagonal.
    pub strongest: B::Buffer<f64>,
}

/// The diagonal of `CᵀAC`.
pub struct Energies<B: Memory> {
    /// `cᵢᵀ A cᵢ`.
    pub diagonal: B::Buffer<f64>,
    /// Its inverse, or zero where it is not positive.
    pub inverse: B::Buffer<f64>,
    /// `cᵢᵀ diag(A) cᵢ / |cᵢᵀ A cᵢ|`: how much of `A` cancels. Zero for an empty `cᵢ`.
    pub cancellation: B::Buffer<f64>,
}

/// Operations on sparse matrices. Where one takes `owned`, the columns from there on are ghosts.
pub trait SparseOps: Memory {
    /// A matrix in the form that the device multiplies fastest.
    type Packed<T: Real>;

    /// Scales and rounds a matrix, leaving out its ghost columns.
    fn pack<T: Real>(
        &self,
        a: &Csr<Self>,
        owned: usize,
        scaling: &Scaling<Self::Buffer<f64>>,
    ) -> Result<Self::Packed<T>>;
    /// The same, given an `old` packing of this pattern, whose arrangement serves again.
    fn repack<T: Real>(
        &self,
        old: &Self::Packed<T>,
        a: &Csr<Self>,
        owned: usize,
        scaling: &Scaling<Self::Buffer<f64>>,
    ) -> Result<Self::Packed<T>>;
    /// The `plain` packing of a system's own matrix, which the result may share instead of copying it.
    fn pack_system(
        &self,
        old: Option<&Self::Packed<f64>>,
        a: &Arc<Csr<Self>>,
        owned: usize,
    ) -> Result<Self::Packed<f64>> {
        match old {
            Some(old) => self.repack(old, a, owned, &Scaling::NONE),
            None => self.pack(a, owned, &Scaling::NONE),
        }
    }
    /// Packs with a scaling of the rows alone, given the `plain` packing of this very matrix.
    fn rescale<T: Real>(
        &self,
        plain: &Self::Packed<f64>,
        a: &Csr<Self>,
        owned: usize,
        rows: &Self::Buffer<f64>,
    ) -> Result<Self::Packed<T>>;
    /// The fused product with `width` interleaved vectors (1 to 3), in the matrix's precision.
    fn product<T: Real, X: Real>(
        &self,
        m: &Self::Packed<T>,
        x: &Self::Buffer<X>,
        width: usize,
        terms: &Terms<Self::Buffer<T>>,
        y: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `r ← b − Ax`, with each row summed as a [`Twofold`](crate::Twofold). A missing `b` is zero, and `x` has the
    /// ghosts' values too.
    fn precise_residual(
        &self,
        a: &Csr<Self>,
        b: Option<&Self::Buffer<f64>>,
        x: &Self::Buffer<f64>,
        r: &mut Self::Buffer<f64>,
    ) -> Result<()>;

    /// `(A ⊗ I) B`, with an identity of size `width`.
    fn multiply(&self, a: &Csr<Self>, b: &Csr<Self>, width: usize, order: Order) -> Result<Csr<Self>>;
    /// `R (A ⊗ I) P` with sorted rows. `ghosts` are the rows of `(A ⊗ I) P` that the ghost columns of `R` name.
    fn triple_product(&self, [r, a, p]: [&Csr<Self>; 3], ghosts: Option<&Csr<Cpu>>, width: usize) -> Result<Csr<Self>> {
        let mut right = self.multiply(a, p, width, Order::Any)?;
        if let Some(ghosts) = ghosts {
            right = right.with_rows(self, ghosts)?;
        }
        self.multiply(r, &right, 1, Order::Sorted)
    }
    /// The most entries in a row.
    fn longest_row(&self, a: &Csr<Self>) -> Result<usize>;
    /// Gives `c`, which has the pattern of `AB` in any order and this `longest` row, its values.
    fn refill(&self, a: &Csr<Self>, b: &Csr<Self>, c: &mut Csr<Self>, longest: usize) -> Result<()>;
    /// The transpose without the ghost columns, with sorted rows.
    fn transpose(&self, a: &Csr<Self>, owned: usize) -> Result<Csr<Self>>;
    /// Moves each entry `(width · i + k, j)` to `(i, width · j + k)`.
    fn interleave(&self, a: &Csr<Self>, width: usize) -> Result<Csr<Self>>;
    /// The rows that have a ghost column, ascending.
    fn rows_with_ghosts(&self, a: &Csr<Self>, owned: usize) -> Result<Vec<u32>>;
    /// Multiplies the diagonal by `factor`.
    fn scale_diagonal(&self, a: &mut Csr<Self>, factor: f64) -> Result<()>;
    /// See [`RowSummary`].
    fn summarize(&self, a: &Csr<Self>) -> Result<RowSummary<Self>>;
    /// `dᵢ = max(aᵢᵢ, ½ Σⱼ |aᵢⱼ|)` and its inverse, or zero. It is the diagonal where that dominates.
    fn dominant_diagonal(&self, a: &Csr<Self>) -> Result<[Self::Buffer<f64>; 2]>;
    /// The energies of the rows `cᵢ` of `ct`. Its column `j` is row `j` of `a`, and also that
    /// column of `a` if it is owned; `ghost_columns` gives the columns of the others.
    fn energies(&self, ct: &Csr<Self>, a: &Csr<Self>, ghost_columns: &Self::Buffer<u32>) -> Result<Energies<Self>>;
}

/// A permutation of the 31-bit numbers that looks random.
pub(crate) fn scramble(index: u32) -> u32 {
    const MASK: u32 = u32::MAX >> 1;
    let mix = |x: u32, factor: u32| (x ^ (x >> 15)).wrapping_mul(factor) & MASK;
    let x = mix(mix(index & MASK, 0x2c1b_3c6d), 0x297a_2d39);
    x ^ (x >> 15)
}
