//! The coarsest level's exact solver.

use halogrid_comm::Result;

use super::LevelMatrix;
use crate::backend::{Buffer, Packed, Real, Scaling};
use crate::csr::Csr;
use crate::{Precondition, Terms};

/// `A⁻¹ D` as a full matrix, for a small `A` that one rank holds.
pub(super) struct Dense<T: Real> {
    inverse: Packed<T>,
    width: usize,
    /// Whether a pivot was too small for the precision, so that an unknown is held at zero.
    pub(super) is_deficient: bool,
}

impl<T: Real> Dense<T> {
    /// For a positive semidefinite matrix.
    pub(super) fn new(level: &LevelMatrix) -> Result<Self> {
        Self::with(level, generalized_inverse)
    }

    /// For any matrix.
    pub(super) fn general(level: &LevelMatrix) -> Result<Self> {
        Self::with(level, pivoted_inverse)
    }

    fn with(level: &LevelMatrix, invert: impl FnOnce(&[Vec<f64>], f64) -> Vec<Vec<f64>>) -> Result<Self> {
        let device = level.device();
        let (a, diagonal) = (level.matrix.local().download()?, level.summary.diagonal.download()?);
        // Only the rows with a diagonal take part; those of essential unknowns are empty.
        let active = Vec::from_iter((0..a.rows()).filter(|&row| diagonal[row] > 0.0));
        let place = |row: usize| active.binary_search(&row).ok();
        let mut full = vec![vec![0.0; active.len()]; active.len()];
        for (full, &row) in full.iter_mut().zip(&active) {
            a.row(row)
                .filter_map(|(column, value)| Some((place(column)?, value)))
                .for_each(|(j, value)| full[j] = value);
        }

        let inverse = invert(&full, if T::IS_SINGLE { 1e-7 } else { 1e-13 });
        let is_deficient = inverse.iter().any(|row| row.iter().all(|&value| value == 0.0));
        let rows = (0..a.rows()).map(|row| {
            let entries = place(row).into_iter().flat_map(|i| active.iter().zip(&inverse[i]));
            entries.map(|(&column, value)| (column as u32, value * diagonal[column]))
        });
        let inverse = Packed::new(None, &Csr::from_rows(rows, a.rows())?.upload(device)?, a.rows(), &Scaling::NONE)?;
        Ok(Self { inverse, width: level.width, is_deficient })
    }
}

impl<T: Real> Precondition<T> for Dense<T> {
    fn apply(&mut self, b: &Buffer<T>, x: &mut Buffer<T>) -> Result<()> {
        self.inverse.product(b, self.width, &Terms::product(1.0), x)
    }
}

/// `WᵀW` with `W = L⁻¹` from Cholesky's `A = LLᵀ`, which stays semidefinite however ill-conditioned
/// `A` is. An unknown whose pivot has fallen below `tolerance` times its diagonal depends on the
/// others and is held at zero.
fn generalized_inverse(a: &[Vec<f64>], tolerance: f64) -> Vec<Vec<f64>> {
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

/// Gauss-Jordan elimination with partial pivoting, on rows scaled to a largest entry of one. An
/// unknown with no pivot above `tolerance` is held at zero.
fn pivoted_inverse(a: &[Vec<f64>], tolerance: f64) -> Vec<Vec<f64>> {
    let size = a.len();
    let mut rows = Vec::from_iter(a.iter().enumerate().map(|(i, row)| {
        let largest = row.iter().fold(f64::MIN_POSITIVE, |top, value| value.abs().max(top));
        let augmented = row.iter().copied().chain((0..size).map(|j| f64::from(i == j)));
        Vec::from_iter(augmented.map(|value| value / largest))
    }));
    let mut solved = Vec::new();
    for k in 0..size {
        let best = (solved.len()..size).max_by(|&i, &j| rows[i][k].abs().total_cmp(&rows[j][k].abs()));
        let Some(best) = best.filter(|&i| rows[i][k].abs() > tolerance) else { continue };
        let pivot = Vec::from_iter(rows[best].iter().map(|value| value / rows[best][k]));
        for row in &mut rows {
            let factor = -row[k];
            add(&mut row[k..], factor, &pivot[k..]);
        }
        rows[best] = pivot;
        rows.swap(best, solved.len());
        solved.push(k);
    }
    let mut inverse = vec![vec![0.0; size]; size];
    solved.into_iter().zip(rows).for_each(|(k, row)| inverse[k].copy_from_slice(&row[size..]));
    inverse
}

fn add(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_floating_chain_is_solved_with_its_last_node_held() {
        let chain = vec![vec![1.0, -1.0, 0.0], vec![-1.0, 2.0, -1.0], vec![0.0, -1.0, 1.0]];
        assert_eq!(generalized_inverse(&chain, 1e-13), [[2.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0; 3]]);
    }

    #[test]
    fn pivoting_passes_a_zero_diagonal_and_holds_a_dependent_unknown() {
        assert_eq!(pivoted_inverse(&[vec![0.0, 2.0], vec![4.0, 1.0]], 1e-13), [[-0.125, 0.25], [0.5, 0.0]]);
        assert_eq!(pivoted_inverse(&[vec![1.0, -1.0], vec![-2.0, 2.0]], 1e-13), [[0.0, -0.5], [0.0, 0.0]]);
    }
}
