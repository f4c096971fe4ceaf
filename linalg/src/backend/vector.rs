//! Operations on vectors.

use halogrid_comm::Result;

use super::{Buffer, Real};

crate::operations! {
    /// Operations on vectors. Sums are taken in fp64, in a fixed order.
    pub trait VectorOps {
        /// `y ← a x + b y`; if `b` is zero, `y` is not read.
        fn axpby<X: Real, Y: Real>(&self, a: f64, x: &Buffer<X>, b: f64, y: &mut Buffer<Y>) -> Result<()>;
        /// `y ← a y`; if `a` is zero, `y` is not read.
        fn scale<T: Real>(&self, a: f64, y: &mut Buffer<T>) -> Result<()>;
        /// `y ← a w ∘ x + b y`; if `b` is zero, `y` is not read.
        fn weigh<X: Real, Y: Real>(
            &self,
            a: f64,
            weights: &Buffer<X>,
            x: &Buffer<X>,
            b: f64,
            y: &mut Buffer<Y>,
        ) -> Result<()>;
        /// `Σ |xᵢ|`.
        fn absolute_sum(&self, x: &Buffer<f64>) -> Result<f64>;
        /// `vₖᵀ w` for each of the vectors, which share the passes over `w`.
        fn dots(&self, vectors: &[Buffer<f64>], w: &Buffer<f64>) -> Result<Vec<f64>>;
        /// `w ← w + Σ cₖ vₖ`, for at least one `(cₖ, vₖ)`. Returns `wᵀw`.
        fn combine(&self, terms: &[(f64, &Buffer<f64>)], w: &mut Buffer<f64>) -> Result<f64>;
        /// `Σ wᵢ xᵢ yᵢ`, with `w = 1` if there are no weights.
        fn dot<X: Real, Y: Real>(
            &self,
            weights: Option<&Buffer<f64>>,
            x: &Buffer<X>,
            y: &Buffer<Y>,
        ) -> Result<f64>;
        /// `max |xᵢ|`, or infinity if there is a NaN.
        fn largest(&self, x: &Buffer<f64>) -> Result<f64>;
        /// The bounds of the entries that are larger than `floor` in size. A NaN counts as infinity.
        fn extremes<T: Real>(&self, x: &Buffer<T>, floor: f64) -> Result<Extremes>;
        /// `y[toₖ] ← x[fromₖ] + kept · y[toₖ]`, for entries of `width` values and distinct `toₖ`. One of the lists may
        /// be missing, and then counts from 0.
        fn scatter<X: Real, Y: Real>(
            &self,
            x: &Buffer<X>,
            from: Option<&Buffer<u32>>,
            to: Option<&Buffer<u32>>,
            width: usize,
            kept: f64,
            y: &mut Buffer<Y>,
        ) -> Result<()>;
        /// Each entry so many `times` in a row.
        fn repeated(&self, x: &Buffer<f64>, times: usize) -> Result<Buffer<f64>>;
        /// `scramble(first + i) / 2³⁰ − 1`, times `√|scaleᵢ|`.
        fn noise<T: Real>(&self, first: u64, scale: &Buffer<f64>) -> Result<Buffer<T>>;
        /// CG's residual in one pass: `r ← r − α q` and `scaled ← factor · inverse ∘ r`. Returns `rᵀr`.
        /// Without `inverse`, that is taken as one.
        fn update_residual<T: Real>(
            &self,
            alpha: f64,
            q: &Buffer<f64>,
            r: &mut Buffer<f64>,
            factor: f64,
            inverse: Option<&Buffer<f64>>,
            scaled: &mut Buffer<T>,
        ) -> Result<f64>;
        /// CG's solution and direction in one pass: `x ← x + α p`, then `p ← z + β p`.
        fn update_direction<T: Real>(
            &self,
            alpha: f64,
            x: &mut Buffer<f64>,
            z: &Buffer<T>,
            beta: f64,
            p: &mut Buffer<T>,
        ) -> Result<()>;
    }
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

/// A permutation of the 31-bit numbers that looks random.
pub(crate) fn scramble(index: u32) -> u32 {
    scramble_bits(index, 31)
}

/// The same for numbers of fewer `bits`.
pub(crate) fn scramble_bits(index: u32, bits: u32) -> u32 {
    let (mask, shift) = ((1 << bits) - 1, bits / 2);
    let mix = |x: u32, factor: u32| (x ^ (x >> shift)).wrapping_mul(factor) & mask;
    let x = mix(mix(index & mask, 0x2c1b_3c6d), 0x297a_2d39);
    x ^ (x >> shift)
}
