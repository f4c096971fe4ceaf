//! Smoothed aggregation: the prolongation from a coarser level, found from the matrix alone.
//!
//! Vaněk, Mandel and Brezina, Computing 56 (1996), with the parallel aggregates of Bell, Dalton
//! and Olson, SISC 34 (2012). Aggregates stay within a rank, unless the rows are scattered;
//! their smoothing crosses ranks.

use halogrid_comm::{Halo, Layout, Result};

use crate::backend::{Buffer, RowSummary, scramble_bits};
use crate::matrix::slot_in;
use crate::{Csr, Matrix};

/// An entry is strong if it is at least this fraction of its row's most negative one.
pub const STRENGTH: f64 = 0.4;
/// Lumping weak entries leaves at least this fraction of the diagonal.
pub const MIN_DIAGONAL: f64 = 0.1;
/// This share of the size of the entries that a strong part drops goes to its diagonal. That keeps a smoother which is
/// made of the part from overshooting on the whole.
pub const DROPPED_SHARE: f64 = 0.25;
/// An aggregate no longer suits a row once the strength of one of its connections has fallen to this fraction.
pub const WEAKENED: f64 = 0.1;
/// A ratio of one, as a stored strength.
pub const WHOLE: f64 = 255.0;
/// The label of a row in no aggregate.
pub const NONE: u32 = u32::MAX;

crate::operations! {
    /// The steps of smoothed aggregation, in the order of their use. Entry `aᵢⱼ` is *strong* if
    /// `−aᵢⱼ ≥ STRENGTH · strongestᵢ > 0`, and *mutual* if it is strong for `j` too. The steps that
    /// find the aggregates allow a row to name a column twice; the stronger entry then counts.
    pub trait AggregationOps {
        /// The entries with `|aᵢⱼ| ≥ STRENGTH · min(strongestᵢ, strongestⱼ)`, and the diagonal with [`DROPPED_SHARE`].
        /// It has all strong entries, and is symmetric if `a` is. `None` if it has more entries than `most`, or
        /// if a sample of the rows shows that beyond doubt.
        fn strong_part(&self, a: &Csr, strongest: &Buffer<f64>, most: usize) -> Result<Option<Csr>>;
        /// Each row of `a` followed by that of `b`.
        fn side_by_side(&self, a: &Csr, b: &Csr) -> Result<Csr>;
        /// Labels each root, and the rows that it has mutual entries with, with its row; the others with `NONE`.
        /// The roots are what a greedy choice in the order of `roots` finds: each owned row that has such
        /// entries, unless a root lies within two of them.
        fn label_cores(&self, a: &Csr, strongest: &Buffer<f64>, roots: Roots) -> Result<Buffer<u32>>;
        /// Gives each unlabelled row the label at its strongest strong entry that has one.
        fn spread_labels(
            &self,
            a: &Csr,
            strongest: &Buffer<f64>,
            labels: &Buffer<u32>,
        ) -> Result<Buffer<u32>>;
        /// Numbers the aggregates by their roots and counts them. An unlabelled row with a strong
        /// entry is an aggregate of its own; one without stays `NONE`.
        fn number_aggregates(
            &self,
            strongest: &Buffer<f64>,
            labels: &Buffer<u32>,
        ) -> Result<(Buffer<u32>, usize)>;
        /// `P = (I − ω D_F⁻¹ A_F) T` with `columns` columns. `T` is the indicator of `aggregates` (one
        /// for each column of `a`), and `A_F` has the weak entries lumped into its diagonal. The `summary` has
        /// the row sums, so `a` need only have the strong entries. Where it has more than `longest` in a row, that is
        /// the row of `T`.
        fn smooth_prolongation(
            &self,
            a: &Csr,
            summary: &RowSummary,
            aggregates: &Buffer<u32>,
            columns: usize,
            omega: f64,
            longest: usize,
        ) -> Result<Csr>;
        /// What the aggregates were chosen for, in parts of [`WHOLE`]: `−aᵢⱼ / strongestᵢ` for a strong
        /// entry, and on the diagonal `Σⱼ aᵢⱼ / aᵢᵢ` if that is at least `least_sum`. Zero elsewhere.
        fn strengths(&self, a: &Csr, summary: &RowSummary, least_sum: f64) -> Result<Buffer<u8>>;
        /// The number of rows in which such a ratio has fallen below [`WEAKENED`] times its value in `strengths`.
        fn weakened_rows(&self, a: &Csr, summary: &RowSummary, strengths: &Buffer<u8>) -> Result<usize>;
    }
}

/// Which rows become roots first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Roots {
    /// Those with most mutual links. Their aggregates are fuller, which saves a quarter of the work on coarse levels.
    MostLinked,
    /// Any. The nodes of a system have full aggregates as it is, and converge more slowly with fuller ones.
    Random,
}

impl Roots {
    /// That of a row with these mutual `links`, from 1 to 2³¹. Ties are broken by a permutation of 26 bits.
    pub(crate) fn priority(self, row: u32, links: impl Iterator) -> u32 {
        let rank = if self == Self::MostLinked { links.count().min(31) as u32 } else { 0 };
        (rank << 26 | scramble_bits(row, 26)) + 1
    }
}

/// A step of Jacobi that smooths a prolongation.
#[derive(Clone, Copy)]
pub(crate) struct Damping {
    pub(crate) omega: f64,
    /// Longer rows are left out.
    pub(crate) longest: usize,
}

impl Damping {
    /// No smoothing at all.
    pub(crate) const NONE: Self = Self { omega: 0.0, longest: 0 };
}

/// Disjoint sets of rows or nodes.
pub(crate) struct Aggregates {
    /// The aggregate of each, or `NONE`.
    pub(crate) numbers: Buffer<u32>,
    pub(crate) layout: Layout,
    /// If they span ranks, `numbers` are the slots of this.
    pub(crate) halo: Option<Halo>,
}

impl Aggregates {
    /// Follows the strong entries of `graph`, which stands for the rows or nodes of `a`.
    pub(crate) fn new(a: &Matrix, graph: &Csr, strongest: &Buffer<f64>, roots: Roots) -> Result<Self> {
        let device = a.device();
        let mut labels = device.label_cores(graph, strongest, roots)?;
        // The first pass reaches the rows two links from a root, the second those connected in one direction only.
        for _ in 0..2 {
            labels = device.spread_labels(graph, strongest, &labels)?;
        }
        let (numbers, count) = device.number_aggregates(strongest, &labels)?;
        Ok(Self { numbers, layout: Layout::new(a.comm(), count)?, halo: None })
    }

    /// Their indicator functions, smoothed by the matrix with this `summary` and the strong entries of `a`.
    pub(crate) fn prolongation(&self, a: &Matrix, summary: &RowSummary, step: Damping) -> Result<Matrix> {
        let (device, halo, first) = (a.device(), a.halo(), self.layout.owned().start);
        let global = |aggregate: u32| match &self.halo {
            _ if aggregate == NONE => u64::MAX,
            Some(halo) => halo.id(aggregate),
            None => first + u64::from(aggregate),
        };
        let shared = self.numbers.gather(halo.shared(), 1)?;
        let ghosts = halo.exchange(shared.into_iter().map(global).collect(), 1)?;
        let used = self.halo.iter().flat_map(Halo::ghosts).chain(&ghosts);
        let columns = Halo::covering(&self.layout, used.copied().filter(|&id| id != u64::MAX))?;
        let slots = Vec::from_iter(ghosts.iter().map(|&id| if id == u64::MAX { NONE } else { slot_in(&columns, id) }));
        let extended = (!slots.is_empty()).then(|| self.numbers.extended(a.local().rows(), &slots));
        let extended = extended.transpose()?;

        let (numbers, Damping { omega, longest }) = (extended.as_ref().unwrap_or(&self.numbers), step);
        let local = device.smooth_prolongation(a.local(), summary, numbers, columns.slots(), omega, longest)?;
        Ok(Matrix::new(a.row_layout(), columns, local))
    }
}
