//! The coarsest level's exact solver.

use halogrid_comm::Result;

use super::{Preconditioner, Problem};
use crate::backend::{Backend, Real, Scaling, Terms};
use crate::csr::Csr;

/// `A⁻¹ D` as a full matrix, for a small `A` that one rank holds.
pub(super) struct Dense<B: Backend, T: Real> {
    backend: B,
    inverse: B::Packed<T>,
    width: usize,
}

impl<B: Backend, T: Real> Dense<B, T> {
    pub(super) fn new(problem: &Problem<B>) -> Result<Self> {
        let backend = problem.backend();
        let (a, diagonal) = (
            problem.matrix.local().download(backend)?,
            backend.download(&problem.summary.diagonal)?,
        );
        // Only the rows with a diagonal take part; those of essential unknowns are empty.
        let active = Vec::from_iter((0..a.rows()).filter(|&row| diagonal[row] > 0.0));
        let place = |row: usize| active.binary_search(&row).ok();
        let mut full = vec![vec![0.0; active.len()]; active.len()];
        for (full, &row) in full.iter_mut().zip(&active) {
            a.row(row)
                .filter_map(|(column, value)| Some((place(column)?, value)))
                .for_each(|(j, value)| full[j] = value);
        }

        let inverse = generalized_inverse(full, if T::IS_SINGLE { 1e-7 } else { 1e-13 });
        let rows = (0..a.rows()).map(|row| {
            let entries = place(row).into_iter().flat_map(|i| active.iter().zip(&inverse[i]));
            entries.map(|(&column, value)| (column as u32, value * diagonal[column]))
        });
        let inverse = backend.pack(
            &Csr::from_rows(rows, a.rows())?.upload(backend)?,
            a.rows(),
            &Scaling::NONE,
        )?;
        Ok(Self { backend: backend.clone(), inverse, width: problem.width })
    }
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Dense<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        self.backend.product(&self.inverse, b, self.width, &Terms::product(1.0), x)
    }
}

/// Inverts a positive semidefinite matrix in place by Gauss-Jordan elimination. An unknown whose
/// pivot has fallen below `tolerance` times its diagonal depends on the others and is held at zero.
fn generalized_inverse(mut a: Vec<Vec<f64>>, tolerance: f64) -> Vec<Vec<f64>> {
    let diagonal = Vec::from_iter((0..a.len()).map(|k| a[k][k]));
    for (k, diagonal) in diagonal.into_iter().enumerate() {
        let mut pivot_row = a[k].clone();
        let pivot = std::mem::replace(&mut pivot_row[k], 1.0);
        let inverse = if pivot > tolerance * diagonal { 1.0 / pivot } else { 0.0 };
        pivot_row.iter_mut().for_each(|value| *value *= inverse);
        for row in &mut a {
            let factor = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&pivot_row).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        a[k] = pivot_row;
    }
    a
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_floating_chain_is_solved_with_its_last_node_held() {
        let chain = vec![vec![1.0, -1.0, 0.0], vec![-1.0, 2.0, -1.0], vec![0.0, -1.0, 1.0]];
        assert_eq!(generalized_inverse(chain, 1e-13), [[2.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0; 3]]);
    }
}
