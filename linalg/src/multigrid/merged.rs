//! Levels with a few rows on each of many ranks, where a row reaches far beyond the neighbours. They move
//! to fewer ranks, so that neither their messages nor what is gathered in the end grow with the ranks.

use halogrid_comm::{Layout, Result};

use super::{Boxed, Correction, Preconditioner, Problem};
use crate::Matrix;
use crate::backend::{Backend, Real, Terms};

/// A block of this many consecutive rows goes to the owner of its first.
const BLOCK_ROWS: u64 = 2048;

/// A correction whose prolongation is the identity between the two layouts.
pub(super) struct Merged<B: Backend, T: Real>(Correction<B, T>);

impl<B: Backend, T: Real> Merged<B, T> {
    /// `solver` makes the preconditioner of the moved matrix.
    pub(super) fn new(problem: &Problem<B>, solver: impl FnOnce(&Problem<B>) -> Result<Boxed<B, T>>) -> Result<Self> {
        let (rows, owned) = (problem.matrix.row_layout(), problem.matrix.row_layout().owned());
        let [start, end] = [owned.start, owned.end].map(|id| id.next_multiple_of(BLOCK_ROWS).min(rows.global_len()));
        let fewer = Layout::new(rows.comm(), (end - start) as usize)?;
        let identity = Matrix::from_fn(rows, &fewer, |row, entries| entries.push((owned.start + row as u64, 1.0)))?;
        let identity = identity.upload(problem.backend())?;
        let transposed = identity.transpose()?;
        let matrix = problem.matrix.galerkin(&transposed, &identity, 1)?;
        let merged = Problem::new(&matrix, problem.width)?;
        let merged = if problem.is_dominant { merged.dominant()? } else { merged };
        let diagonals = [&problem.summary.diagonal, &merged.summary.inverse];
        Correction::new([&identity, &transposed], diagonals, 1, problem.width)?.solved_by(solver(&merged)?).map(Self)
    }
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Merged<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        self.0.apply(b, &Terms::product(1.0), x)
    }
}
