//! Flexible GMRES, for any matrix and a preconditioner that need not be quite linear.

use halogrid_comm::Result;

use super::{Inverse, Iteration, Monitor, Space, Vector};
use crate::Operator;
use crate::backend::prelude::*;

/// Gram-Schmidt is repeated if it leaves less than this share of a vector.
const CANCELLATION: f64 = 0.1;

/// One cycle of Saad, "Iterative methods for sparse linear systems", Algorithm 9.6.
pub(crate) struct Gmres {
    space: Space,
    m: Box<dyn Inverse>,
    restart: usize,
    /// The orthonormal `vⱼ`, and `zⱼ = M⁻¹vⱼ`. They are allocated when a cycle first gets so far.
    basis: Vec<Vector>,
    images: Vec<Vector>,
}

impl Gmres {
    pub(crate) fn new(space: &Space, m: Box<dyn Inverse>, restart: usize) -> Self {
        Self { space: space.clone(), m, restart, basis: Vec::new(), images: Vec::new() }
    }
}

impl Iteration for Gmres {
    fn improve(&mut self, a: &dyn Operator, w: &mut Vector, x: &mut Vector, monitor: &mut Monitor) -> Result<()> {
        let Self { space, m, restart, basis, images } = self;
        let (mut norm, mut least_squares) = (monitor.norm, LeastSquares::new(monitor.norm));
        let first_norm = norm;
        for j in 0..*restart {
            if j == basis.len() {
                let [v, z] = space.vectors()?;
                basis.push(v);
                images.push(z);
            }
            space.axpby(1.0 / norm, w, 0.0, &mut basis[j])?;
            m.apply(&basis[j], 1.0, &mut images[j])?;
            a.apply(&images[j], w)?;
            let column;
            (column, norm) = orthogonalize(space, &basis[..=j], w)?;
            let pivot = least_squares.push(column, norm);
            if !monitor.is_positive("GMRES needs a regular matrix and preconditioner", "a pivot", pivot) {
                break;
            }
            monitor.show(|| {
                let mut iterate = x.try_clone()?;
                least_squares.add_solution(space, images, &mut iterate).map(|()| iterate)
            })?;
            if monitor.is_done(least_squares.residual())? {
                break;
            }
        }
        monitor.end_cycle(first_norm);
        least_squares.add_solution(space, images, x)
    }

    fn preconditioner(&mut self) -> &mut dyn Inverse {
        &mut *self.m
    }
}

/// Takes the parts along an orthonormal basis out of `w`, and returns them and the norm of the rest.
/// This is classical Gram-Schmidt, whose inner products share one reduction.
pub(crate) fn orthogonalize(space: &Space, basis: &[Vector], w: &mut Vector) -> Result<(Vec<f64>, f64)> {
    let mut pass = || {
        let parts = space.comm.sums(space.device.dots(basis, w)?)?;
        let terms = Vec::from_iter(parts.iter().map(|part| -part).zip(basis));
        space.combine(&terms, w).map(|rest| (parts, rest))
    };
    let (parts, rest) = pass()?;
    if rest >= CANCELLATION * parts.iter().fold(rest, |norm, &part| norm.hypot(part)) {
        return Ok((parts, rest));
    }
    pass().map(|(more, rest)| (parts.iter().zip(more).map(|(part, more)| part + more).collect(), rest))
}

/// `min ‖βe₁ − Hy‖` for a Hessenberg matrix that grows by columns, kept triangular by rotations.
struct LeastSquares {
    columns: Vec<Vec<f64>>,
    rotations: Vec<(f64, f64)>,
    rhs: Vec<f64>,
}

impl LeastSquares {
    fn new(beta: f64) -> Self {
        Self { columns: Vec::new(), rotations: Vec::new(), rhs: vec![beta] }
    }

    /// Appends a column and the entry `below` its diagonal, if the pivot that it returns is usable.
    fn push(&mut self, mut column: Vec<f64>, below: f64) -> f64 {
        let j = self.columns.len();
        for (i, (cos, sin)) in self.rotations.iter().enumerate() {
            (column[i], column[i + 1]) = (cos * column[i] + sin * column[i + 1], cos * column[i + 1] - sin * column[i]);
        }
        let pivot = column[j].hypot(below);
        if pivot > 0.0 && pivot.is_finite() {
            let (cos, sin) = (column[j] / pivot, below / pivot);
            column[j] = pivot;
            self.rhs.push(-sin * self.rhs[j]);
            self.rhs[j] *= cos;
            self.rotations.push((cos, sin));
            self.columns.push(column);
        }
        pivot
    }

    fn residual(&self) -> f64 {
        self.rhs[self.columns.len()].abs()
    }

    /// `x ← x + Σ yⱼ zⱼ`, for the minimizer `y` and the `images` `z`.
    fn add_solution(&self, space: &Space, images: &[Vector], x: &mut Vector) -> Result<()> {
        let mut y = self.rhs.clone();
        y.pop();
        for (j, column) in self.columns.iter().enumerate().rev() {
            y[j] /= column[j];
            (0..j).for_each(|i| y[i] -= column[i] * y[j]);
        }
        space.combine(&Vec::from_iter(y.into_iter().zip(images)), x).map(drop)
    }
}
