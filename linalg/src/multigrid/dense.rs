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
        let (a, diagonal) = (problem.matrix.local().download(backend)?, backend.download(&problem.summary.diagonal)?);
        // Only the rows with a diagonal take part; those of essential unknowns are empty.
        let active = Vec::from_iter((0..a.rows()).filter(|&row| diagonal[row] > 0.0));
        let place = |row: usize| active.binary_search(&row).ok();
        let mut full = vec![vec![0.0; active.len()]; active.len()];
        for (full, &row) in full.iter_mut().zip(&active) {
            a.row(row)
                .filter_map(|(column, value)| Some((place(column)?, value)))
                .for_each(|(j, value)| full[j] = value);
        }

        let inverse = generalized_inverse(&full, if T::IS_SINGLE { 1e-7 } else { 1e-13 });
        let rows = (0..a.rows()).map(|row| {
            let entries = place(row).into_iter().flat_map(|i| active.iter().zip(&inverse[i]));
            entries.map(|(&column, value)| (column as u32, value * diagonal[column]))
        });
        let inverse = backend.pack(&Csr::from_rows(rows, a.rows())?.upload(backend)?, a.rows(), &Scaling::NONE)?;
        Ok(Self { backend: backend.clone(), inverse, width: problem.width })
    }
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Dense<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        self.backend.product(&self.inverse, b, self.width, &Terms::product(1.0), x)
    }
}

/// `WᵀW` with `W = L⁻¹` from Cholesky's `A = LLᵀ`, which stays semidefinite however ill-conditioned
/// `A` is. An unknown whose pivot has fallen below `tolerance` times its diagonal depends on the
/// others and is held at zero.
fn generalized_inverse(a: &[Vec<f64>], tolerance: f64) -> Vec<Vec<f64>> {
    let add = |y: &mut [f64], factor: f64, x: &[f64]| y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
    let size = a.len();
    let (mut inverse, mut upper, mut w) = (vec![vec![0.0; size]; size], Vec::<Vec<f64>>::new(), Vec::<Vec<f64>>::new());
    for (k, row) in a.iter().enumerate() {
        // Row k of Lᵀ from its diagonal on, and row k of W up to it.
        let (mut upper_row, mut w_row) = (row[k..].to_vec(), vec![0.0; k + 1]);
        w_row[k] = 1.0;
        for j in (0..k).filter(|&j| upper[j][k - j] != 0.0) {
            add(&mut upper_row, -upper[j][k - j], &upper[j][k - j..]);
            add(&mut w_row, -upper[j][k - j], &w[j]);
        }
        let scale = if upper_row[0] > tolerance * row[k] { upper_row[0].sqrt().recip() } else { 0.0 };
        upper_row.iter_mut().chain(&mut w_row).for_each(|value| *value *= scale);
        inverse.iter_mut().zip(&w_row).for_each(|(row, &factor)| add(row, factor, &w_row));
        upper.push(upper_row);
        w.push(w_row);
    }
    inverse
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_floating_chain_is_solved_with_its_last_node_held() {
        let chain = vec![vec![1.0, -1.0, 0.0], vec![-1.0, 2.0, -1.0], vec![0.0, -1.0, 1.0]];
        assert_eq!(generalized_inverse(&chain, 1e-13), [[2.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0; 3]]);
    }
}
