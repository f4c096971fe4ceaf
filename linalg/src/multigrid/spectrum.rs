//! Estimates of the ends of a spectrum, for Chebyshev polynomials and Jacobi weights.

use std::ops::RangeInclusive;

use halogrid_comm::{Layout, Result};

use super::{Boxed, Preconditioner, Problem};
use crate::backend::{Backend, Real, Terms};
use crate::matrix::Operator;

/// A scaled matrix `Â`, known by its product, which is symmetric in the inner product of `D`.
pub(super) struct Lanczos<'a, B: Backend> {
    pub(super) backend: &'a B,
    pub(super) rows: &'a Layout,
    /// `None` for the identity.
    pub(super) diagonal: Option<&'a B::Buffer<f64>>,
    pub(super) inverse: &'a B::Buffer<f64>,
}

impl<'a, B: Backend> Lanczos<'a, B> {
    fn of(problem: &'a Problem<B>) -> Self {
        let (diagonal, inverse) = (Some(&problem.summary.diagonal), &problem.summary.inverse);
        Self { backend: problem.backend(), rows: problem.matrix.row_layout(), diagonal, inverse }
    }

    /// The extreme Ritz values of `M Â`, from the coefficients of CG on `start` or on noise
    /// (Saad, "Iterative methods for sparse linear systems", §6.7.3). They lie inside the
    /// spectrum, so the largest gets a margin. It ends after `steps`, or once that reaches `enough`.
    pub(super) fn run<T: Real>(
        &self,
        mut product: impl FnMut(&B::Buffer<T>, &mut B::Buffer<T>) -> Result<()>,
        mut preconditioner: Option<&mut dyn Preconditioner<B, T>>,
        start: Option<B::Buffer<T>>,
        steps: usize,
        enough: f64,
    ) -> Result<RangeInclusive<f64>> {
        let (backend, comm, count) = (self.backend, self.rows.comm(), self.rows.owned_len());
        let dot = |x: &B::Buffer<T>, y: &B::Buffer<T>| comm.sum(backend.dot(self.diagonal, x, y)?);
        let mut r = start.map_or_else(|| backend.noise(self.rows.owned().start, self.inverse), Ok)?;
        let (mut p, mut q) = (backend.zeros(count)?, backend.zeros(count)?);
        let mut matrix = Tridiagonal::default();
        let (mut rho, mut alpha, mut first_rho) = (f64::INFINITY, 1.0, None);
        for _ in 0..steps {
            let z = match &mut preconditioner {
                Some(preconditioner) => preconditioner.apply(&r, &mut q).map(|()| &q)?,
                None => &r,
            };
            let old_rho = std::mem::replace(&mut rho, dot(&r, z)?);
            let beta = rho / old_rho;
            if rho <= 1e-10 * *first_rho.get_or_insert(rho) {
                break; // The Krylov space is exhausted, and the Ritz values are exact.
            }
            backend.axpby(1.0, z, beta, &mut p)?;
            product(&p, &mut q)?;
            let old_alpha = std::mem::replace(&mut alpha, rho / dot(&p, &q)?);
            if !(alpha.is_finite() && alpha > 0.0) {
                break;
            }
            matrix.0.push((1.0 / alpha + beta / old_alpha, beta / (old_alpha * old_alpha)));
            if enough.is_finite() && margin::<T>() * matrix.extremes().end() >= enough {
                break;
            }
            backend.axpby(-alpha, &q, 1.0, &mut r)?;
        }
        let (low, high) = matrix.extremes().into_inner();
        Ok(low..=margin::<T>() * high)
    }
}

/// The Lanczos steps for the top of a Chebyshev interval, beyond which a smoother soon diverges.
pub(super) const CAREFUL: usize = 8;
/// The steps for the weight of a Jacobi step, which has room to spare.
pub(super) const ROUGH: usize = 4;

/// A few steps fall short of the largest eigenvalue by up to this factor. Double precision is the
/// second try, perhaps after too low an estimate, and so leaves more room.
fn margin<T: Real>() -> f64 {
    if T::IS_SINGLE { 1.1 } else { 1.3 }
}

/// The largest eigenvalue of `Â`: Gershgorin's bound if Lanczos comes near that, else an estimate.
pub(super) fn jacobi_top<B: Backend, T: Real>(
    problem: &Problem<B>,
    scaled: &Operator<B, T>,
    steps: usize,
) -> Result<f64> {
    let bound = problem.gershgorin()?;
    let product = |x: &_, y: &mut _| scaled.apply::<T>(x, 1, &Terms::product(1.0), y);
    let enough = bound / 1.1;
    let estimate = *Lanczos::of(problem).run(product, None, None, steps, enough)?.end();
    Ok(if estimate >= enough { bound } else { estimate })
}

/// The spectrum of `M Â`, from a `field` that has a share of all its eigenvectors.
pub(super) fn preconditioned_spectrum<B: Backend, T: Real>(
    problem: &Problem<B>,
    scaled: &Operator<B, T>,
    m: &mut Boxed<B, T>,
    field: &B::Buffer<T>,
    steps: usize,
) -> Result<RangeInclusive<f64>> {
    let product = |x: &_, y: &mut _| scaled.apply::<T>(x, 1, &Terms::product(1.0), y);
    let mut start = problem.vector()?;
    product(field, &mut start)?;
    Lanczos::of(problem).run(product, Some(&mut **m), Some(start), steps, f64::INFINITY)
}

/// A positive definite tridiagonal matrix: each row's diagonal, and the square of the entry before.
#[derive(Default)]
struct Tridiagonal(Vec<(f64, f64)>);

impl Tridiagonal {
    /// The count of eigenvalues below `shift` is that of the negative pivots (Sylvester).
    fn eigenvalues_below(&self, shift: f64) -> usize {
        let pivots = self.0.iter().scan(1.0, |pivot, &(diagonal, squared)| {
            *pivot = diagonal - shift - squared / *pivot;
            Some(*pivot)
        });
        pivots.filter(|&pivot| pivot < 0.0).count()
    }

    fn extremes(&self) -> RangeInclusive<f64> {
        let trace: f64 = self.0.iter().map(|row| row.0).sum();
        let bisect = |count: usize| {
            let halve = |(low, high): (f64, f64), _| {
                let middle = f64::midpoint(low, high);
                if self.eigenvalues_below(middle) >= count { (low, middle) } else { (middle, high) }
            };
            (0..24).fold((0.0, trace), halve).1
        };
        if self.0.is_empty() { 1.0..=1.0 } else { bisect(1)..=bisect(self.0.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_difference_has_its_known_extremes() {
        let matrix = Tridiagonal((0..9).map(|row| (2.0, f64::from(row > 0))).collect());
        let cosine = 2.0 * (std::f64::consts::PI / 10.0).cos();
        let (low, high) = matrix.extremes().into_inner();
        assert!((low - (2.0 - cosine)).abs() < 1e-5 && (high - (2.0 + cosine)).abs() < 1e-5);
    }
}
