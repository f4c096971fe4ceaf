//! What is summed for each row beside its entries: the right-hand side, and the row's own sum.
//!
//! A flow through a good conductor is a small difference of these large sums, so they keep their rounding errors.

use halogrid_cell::arrays::GRAIN;
use halogrid_comm::{Comm, Result};
use halogrid_linalg::{Conservation, Matrix, Twofold};
use rayon::prelude::*;

/// The totals of one row.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) load: Twofold,
    /// The sum of its entries if conduction summed to zero exactly. It means something only in a diffusion problem.
    pub(crate) sum: Twofold,
}

impl Totals {
    /// Those of a row of the identity.
    pub(crate) const FIXED: Self =
        Self { load: Twofold { head: 0.0, tail: 0.0 }, sum: Twofold { head: 1.0, tail: 0.0 } };

    /// Takes out an entry whose unknown is fixed at `known`.
    #[inline]
    pub(crate) fn eliminate(&mut self, entry: f64, known: f64) {
        self.load += Twofold::product(-entry, known);
        self.sum += -entry;
    }
}

/// A list of (slot, value).
pub(super) type Shares = Vec<(u32, f64)>;

/// Calls `add(row, value)` for all shares of the `rows`, for each row in the order of the lists. A task takes a range
/// of rows, and reads only the lists that reach into it.
pub(super) fn add_shares<T: Send>(rows: &mut [T], lists: &[Shares], add: impl Fn(&mut T, f64) + Sync) {
    let widened =
        |(low, high): (usize, usize), &(slot, _): &(u32, f64)| (low.min(slot as usize), high.max(slot as usize));
    let extents: Vec<_> = lists.par_iter().map(|list| list.iter().fold((usize::MAX, 0), widened)).collect();
    let length = rows.len().div_ceil(2 * rayon::current_num_threads()).max(GRAIN);
    rows.par_chunks_mut(length).enumerate().for_each(|(task, rows)| {
        let first = task * length;
        let near = lists.iter().zip(&extents).filter(|&(_, &(low, high))| low < first + length && high >= first);
        for &(slot, value) in near.flat_map(|(list, _)| list) {
            if let Some(row) = rows.get_mut((slot as usize).wrapping_sub(first)) {
                add(row, value);
            }
        }
    });
}

/// A rank's rows of a system.
pub(crate) struct Assembled {
    pub(crate) matrix: Matrix,
    pub(crate) totals: Vec<Totals>,
    /// The bounds of the cells' strengths on this rank.
    pub(crate) strengths: Strengths,
}

impl Assembled {
    /// The matrix and the right-hand side. If constants conduct nothing, as in H1, the matrix gets its exact
    /// row sums, and the right-hand side its tail.
    pub(crate) fn finish(self, is_diffusion: bool) -> Result<(Matrix, Vec<f64>, Option<Vec<f64>>)> {
        let Self { matrix, totals, strengths } = self;
        let rhs = totals.par_iter().map(|row| row.load.head).collect();
        if !is_diffusion {
            return Ok((matrix, rhs, None));
        }
        let contrast = strengths.contrast(matrix.row_layout().comm())?;
        let (row_sums, rhs_tail) = totals.par_iter().map(|row| (row.sum, row.load.tail)).unzip();
        Ok((matrix.conserving(Conservation { row_sums, contrast }), rhs, Some(rhs_tail)))
    }
}

/// The least and the most of some positive numbers.
#[derive(Clone, Copy)]
pub(crate) struct Strengths {
    pub(crate) least: f64,
    pub(crate) most: f64,
}

impl Strengths {
    pub(crate) const NONE: Self = Self { least: f64::INFINITY, most: 0.0 };

    /// The most on any rank over the least.
    pub(crate) fn contrast(self, comm: &Comm) -> Result<f64> {
        Ok((comm.max(self.most)? / -comm.max(-self.least)?).max(1.0))
    }

    /// Zero does not count.
    #[inline]
    pub(crate) fn with(self, strength: f64) -> Self {
        let is_new = strength < self.least || strength > self.most;
        if is_new && strength > 0.0 { self.joined(Self { least: strength, most: strength }) } else { self }
    }

    #[inline]
    pub(crate) fn joined(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }
}
