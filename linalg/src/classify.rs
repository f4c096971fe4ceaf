//! A device's operations for looking at a square matrix, and for scaling and eliminating its rows.

use halogrid_comm::Result;

use crate::Csr;
use crate::backend::Buffer;

/// The bits of a row's kind. Each row is empty, fixed, or one of the three kinds of `FREE`.
pub mod kind {
    /// Its diagonal is positive.
    pub const POSITIVE: u32 = 1;
    /// Its diagonal is negative.
    pub const NEGATIVE: u32 = 1 << 1;
    /// Its diagonal is zero or missing.
    pub const ZERO_DIAGONAL: u32 = 1 << 2;
    /// Its diagonal alone decides its unknown, as in an identity or penalty row.
    pub const FIXED: u32 = 1 << 3;
    /// It has no value but zero.
    pub const EMPTY: u32 = 1 << 4;
    /// It is fixed, but has more than a positive diagonal.
    pub const PENALTY: u32 = 1 << 5;
    /// Its other entries add up to more than twice its diagonal, in size.
    pub const WEAK: u32 = 1 << 6;
    /// Its sum is below zero, by more than a balanced row's may be.
    pub const NEGATIVE_SUM: u32 = 1 << 7;
    /// It is balanced, and names no earlier row. Every floating piece begins with such a row.
    pub const LEADING: u32 = 1 << 8;
    /// It holds an infinity or a NaN.
    pub const NOT_FINITE: u32 = 1 << 9;
    /// It sums to zero. These rows are not counted.
    pub const BALANCED: u32 = 1 << 10;
    /// Neither fixed nor empty.
    pub const FREE: u32 = POSITIVE | NEGATIVE | ZERO_DIAGONAL;
}

/// The bits of a kind that are counted.
pub const KINDS: usize = 10;

/// What counts as nothing in a row.
#[derive(Clone, Copy)]
pub struct Thresholds {
    /// A row is fixed if its other entries add up to no more than this share of its diagonal.
    pub fixed: f64,
    /// A row is balanced if its sum is no more than this share of its size.
    pub balanced: f64,
}

/// What a pass over the rows adds up.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The rows with each bit of a kind. Then `Σ tᵢ` and `Σ tᵢ²` for `tᵢ = Σⱼ wᵢⱼ aᵢⱼ √|sᵢ sⱼ|`,
    /// with [`skew_weight`]s `w`. The former vanishes if the matrix is symmetric.
    pub sums: [f64; KINDS + 2],
    /// The largest size and inverse size of the free rows, and then those of the fixed ones.
    pub maxima: [f64; 4],
}

impl Tally {
    /// The tally of both sets of rows.
    pub fn joined(self, other: Self) -> Self {
        Self {
            sums: std::array::from_fn(|k| self.sums[k] + other.sums[k]),
            maxima: std::array::from_fn(|k| self.maxima[k].max(other.maxima[k])),
        }
    }
}

/// What is known of each row.
pub struct RowClasses {
    /// The bits of its [`kind`].
    pub kinds: Buffer<u32>,
    /// `Σⱼ |aᵢⱼ|`, negated if the diagonal is negative. For a fixed row, its diagonal.
    pub sizes: Buffer<f64>,
    /// The totals of this rank.
    pub tally: Tally,
}

/// A number between −2 and 2 that looks random, and changes sign with the order of the two ids.
pub fn skew_weight(row: u64, column: u64) -> f64 {
    let key = (row.min(column) as u32).wrapping_mul(0x9e37_79b1).wrapping_add(row.max(column) as u32);
    f64::from(crate::backend::scramble(key)) / f64::from(1 << 30) * f64::from(row.cmp(&column) as i8)
}

crate::operations! {
    /// Operations on a rank's rows of a square matrix, whose later columns are ghosts.
    pub trait ClassifyOps {
        /// One pass over rows whose ids begin at `first`. With a `scale` `s` for each column, a row
        /// is balanced if `Σⱼ aᵢⱼ sⱼ` vanishes.
        fn classify_rows(
            &self,
            a: &Csr,
            first: u64,
            ghost_ids: &Buffer<u64>,
            scale: Option<&Buffer<f64>>,
            thresholds: Thresholds,
        ) -> Result<RowClasses>;
        /// `|size|⁻ᵖ` for a `power` up to 2 in the rows that have a bit of `wanted`, and zero in the
        /// others. It is negated in the rows that have a bit of `signed` and a negative size.
        fn row_factors(&self, classes: &RowClasses, wanted: u32, power: u32, signed: u32) -> Result<Buffer<f64>>;
        /// Multiplies each row by its factor. Where that is zero, the row and the column become zeros
        /// around this `diagonal`, for which the nearest entry is moved if there is none.
        fn scale_and_eliminate(&self, a: &Csr, column_factors: &Buffer<f64>, diagonal: f64) -> Result<Csr>;
        /// For each row, the first of those that nonzero entries join it to on this rank, or
        /// [`NONE`](crate::aggregation::NONE) if one of them is not balanced. Empty if all would be that.
        fn balanced_pieces(&self, a: &Csr, kinds: &Buffer<u32>) -> Result<Vec<u32>>;
        /// Whether two arrays of one length are equal.
        fn are_equal(&self, x: &Buffer<u32>, y: &Buffer<u32>) -> Result<bool>;
    }
}
