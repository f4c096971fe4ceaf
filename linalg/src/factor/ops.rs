//! The operations that a device supplies for incomplete factorizations.

use std::ops::Range;

use halogrid_comm::Result;

use crate::Csr;
use crate::backend::{Buffer, Device, Memory};

/// A pivot of at most this fraction of its row's largest entry in `A` counts as zero, and that
/// entry's size takes its place. This changes `LU` by rank one, and keeps the factors bounded.
pub const TINY_PIVOT: f64 = 1e-12;
/// The weight of an entry that is never dropped.
pub const KEEP: u32 = u32::MAX;
/// The low bits of a weight, which break ties.
pub const TIE_BITS: u32 = 12;

/// The state of a row whose pivot was replaced. That of a sound row is zero.
pub const REPLACED: u8 = 1;
/// The state of a row that holds a value that is not finite.
pub const OVERFLOWED: u8 = 2;

/// A renumbering of a rank's rows and of its own columns.
pub struct Permutation {
    /// The old number of each new row.
    pub rows: Buffer<u32>,
    /// The new number of each old column.
    pub places: Buffer<u32>,
}

impl Permutation {
    /// `rows` and `columns` list old numbers in their new order.
    pub fn new(device: &Device, rows: &[u32], columns: &[u32]) -> Result<Self> {
        Ok(Self { rows: device.upload(rows)?, places: device.upload(&inverse(columns))? })
    }
}

/// The place of each number in `order`.
pub(super) fn inverse(order: &[u32]) -> Vec<u32> {
    let mut places = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&number, place)| places[number as usize] = place);
    places
}

/// Some of a square matrix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// All entries.
    Whole,
    /// Those left of the diagonal.
    Lower,
    /// The diagonal and those right of it.
    Upper,
}

/// `L` and `U` with sorted rows, which fall into *levels*: runs of rows with no entry between them.
/// The rows of a level can be eliminated, or solved for, all at once.
pub struct Factors {
    /// `L` without its unit diagonal.
    pub lower: Csr,
    /// `U`. Each row begins with its pivot.
    pub upper: Csr,
    /// Where each level starts, and where the last one ends.
    pub starts: Vec<u32>,
    /// The same on the device.
    pub device_starts: Buffer<u32>,
}

impl Factors {
    /// The rows of each level.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + use<'_> {
        self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }
}

crate::operations! {
    /// The steps of an incomplete factorization, in the order of their use. In the search for a pattern,
    /// `W = (L − I) D + U` holds both factors, with the pivots `D`; it and `A` have sorted rows.
    pub trait FactorOps {
        /// Part of the renumbered matrix, with sorted rows and without ghost columns. A missing
        /// diagonal entry becomes a zero.
        fn permute(&self, a: &Csr, permutation: &Permutation, part: Part) -> Result<Csr>;

        /// The diagonal of `W`, with [`TINY_PIVOT`] applied.
        fn pivots(&self, a: &Csr, w: &Csr) -> Result<Buffer<f64>>;
        /// `aᵢⱼ − Σₖ wᵢₖ wₖⱼ / dₖ` over `k < min(i, j)`, wherever there is a term. A row `k` with more
        /// than `longest` entries right of its diagonal is left out.
        fn sweep(&self, a: &Csr, w: &Csr, pivots: &Buffer<f64>, longest: usize) -> Result<Csr>;
        /// For each entry [`KEEP`] if `A` has it. Else the bits of `|wᵢⱼ| / √|dᵢ dⱼ|` in fp32, with the last
        /// [`TIE_BITS`] from `scramble(scramble(i) + scramble(j))`; or zero, if that size is zero or not finite.
        fn weigh_fill(&self, a: &Csr, w: &Csr, pivots: &Buffer<f64>) -> Result<Buffer<u32>>;
        /// The entries that weigh more than `bound`.
        fn select(&self, w: &Csr, weights: &Buffer<u32>, bound: u32) -> Result<Csr>;

        /// Overwrites the factors' values so that `LU` equals the renumbered `A` on their pattern,
        /// which includes that of `A`. Returns each row's state.
        fn eliminate(&self, a: &Csr, permutation: &Permutation, factors: &mut Factors)
        -> Result<Vec<u8>>;
        /// `x ← (LU)⁻¹ x`.
        fn substitute(&self, factors: &Factors, x: &mut Buffer<f64>) -> Result<()>;
    }
}
