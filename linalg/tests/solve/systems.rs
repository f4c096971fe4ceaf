//! Small systems that every rank holds whole.

use halogrid_comm::{Comm, Launch, Layout, Result};
use halogrid_linalg::{Convergence, Matrix, Setup, Solve, SystemMatrix};

/// Each row's `(column, value)`. Repeats add up.
#[derive(Clone, Default)]
pub(crate) struct Sparse(pub(crate) Vec<Vec<(usize, f64)>>);

impl Sparse {
    /// Diffusion between the cells of a square with insulated walls, and upwind flow along `x`.
    pub(crate) fn insulated(side: usize, flow: f64) -> Self {
        let mut a = Self(vec![Vec::new(); side * side]);
        for (i, j, flow) in (0..side * side).flat_map(|i| [(i, i + 1, flow), (i, i + side, 0.0)]) {
            if j < side * side && (j == i + side || j % side > 0) {
                let k = 1.5 + (0.3 * i as f64).sin() / 2.0;
                a.0[i].extend([(i, k), (j, -k)]);
                a.0[j].extend([(j, k + flow), (i, -k - flow)]);
            }
        }
        a
    }

    /// The same, with one wall held.
    pub(crate) fn held(side: usize, flow: f64) -> Self {
        let mut a = Self::insulated(side, flow);
        (0..side).for_each(|y| a.0[y * side].push((y * side, 2.0 + flow)));
        a
    }

    /// Mixed Darcy flow in a square: the fluxes, then the pressures. Unless it `is_open` on one side,
    /// a constant pressure is a null vector.
    pub(crate) fn darcy(side: usize, is_open: bool) -> (Self, usize) {
        let cells = 0..side * side;
        let inner = cells
            .clone()
            .flat_map(|i| [(i % side > 0).then(|| (i, Some(i - 1))), (i >= side).then(|| (i, Some(i - side)))]);
        let faces = Vec::from_iter(inner.flatten().chain((0..side).filter(|_| is_open).map(|i| (i, None))));
        let mut a = Self(vec![Vec::new(); faces.len() + cells.len()]);
        for (face, &(cell, other)) in faces.iter().enumerate() {
            a.0[face].push((face, 4.0));
            a.0[face]
                .extend([face.wrapping_sub(2), face + 2].into_iter().filter(|&f| f < faces.len()).map(|f| (f, 1.0)));
            for (cell, sign) in [(cell, 1.0)].into_iter().chain(other.map(|other| (other, -1.0))) {
                a.0[face].push((faces.len() + cell, sign));
                a.0[faces.len() + cell].push((face, sign));
            }
        }
        (a, faces.len())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Multiplies each entry by a function of its row and column.
    pub(crate) fn scaled(mut self, factor: impl Fn(usize, usize) -> f64) -> Self {
        for (i, row) in self.0.iter_mut().enumerate() {
            row.iter_mut().for_each(|(j, value)| *value *= factor(i, *j));
        }
        self
    }

    pub(crate) fn transposed(&self) -> Self {
        let mut rows = vec![Vec::new(); self.len()];
        for (i, row) in self.0.iter().enumerate() {
            row.iter().for_each(|&(j, value)| rows[j].push((i, value)));
        }
        Self(rows)
    }

    /// Both on the diagonal of one matrix.
    pub(crate) fn beside(mut self, other: Self) -> Self {
        let shift = self.len();
        self.0.extend(other.0.into_iter().map(|row| row.into_iter().map(|(j, value)| (j + shift, value)).collect()));
        self
    }

    pub(crate) fn times(&self, x: &[f64]) -> Vec<f64> {
        self.0.iter().map(|row| row.iter().map(|&(j, value)| value * x[j]).sum()).collect()
    }

    /// This rank's slab of a vector.
    pub(crate) fn part<T: Clone>(comm: &Comm, whole: &[T]) -> Vec<T> {
        whole[whole.len() * comm.rank() / comm.size()..whole.len() * (comm.rank() + 1) / comm.size()].to_vec()
    }

    pub(crate) fn matrix(&self, comm: &Comm) -> Result<Matrix> {
        let rows = Self::part(comm, &self.0);
        let layout = Layout::new(comm, rows.len())?;
        Matrix::from_fn(&layout, &layout, |row, entries| entries.extend(rows[row].iter().map(|&(j, v)| (j as u64, v))))
    }

    pub(crate) fn set_up(&self, comm: &Comm, solve: &Solve) -> Result<Setup> {
        Setup::new(solve, SystemMatrix::from(self.matrix(comm)?))
    }

    /// The whole of the last iterate, and how it was reached.
    pub(crate) fn solve(&self, ranks: usize, solve: &Solve, b: &[f64]) -> Result<(Vec<f64>, Convergence)> {
        let outcomes = Launch::new().ranks(ranks).run(|comm| {
            let outcome = self.set_up(comm, solve)?.solve(&Self::part(comm, b).into())?;
            Ok((comm.all_gather(outcome.x.into_vec()?)?, outcome.convergence))
        });
        outcomes.map(|mut outcomes| outcomes.swap_remove(0))
    }

    /// Solves for `exact`, and checks that it comes out.
    #[track_caller]
    pub(crate) fn recover(&self, ranks: usize, solve: &Solve, exact: &[f64]) -> Convergence {
        let (x, convergence) = self.solve(ranks, solve, &self.times(exact)).unwrap();
        let Convergence { method, notes, failure, relative_residual, .. } = &convergence;
        let error = distance(&x, exact) / norm(exact);
        let is_right = failure.is_none() && *relative_residual <= 1e-10 && error < 1e-6;
        assert!(is_right, "{ranks} ranks, {method}: error {error:e}, {failure:?}, {notes:?}");
        convergence
    }
}

pub(crate) fn norm(x: &[f64]) -> f64 {
    x.iter().map(|x| x * x).sum::<f64>().sqrt()
}

pub(crate) fn distance(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum::<f64>().sqrt()
}

/// A vector with smooth and rough parts.
pub(crate) fn wavy(count: usize) -> Vec<f64> {
    (0..count).map(|i| 1.0 + (i as f64).sin() + 3.0 * (5.0 * i as f64 / count as f64).cos()).collect()
}

/// Takes the part along `direction` out of `x`.
pub(crate) fn remove(x: &mut [f64], direction: &[f64]) {
    let part = x.iter().zip(direction).map(|(x, v)| x * v).sum::<f64>() / norm(direction).powi(2);
    x.iter_mut().zip(direction).for_each(|(x, v)| *x -= part * v);
}
