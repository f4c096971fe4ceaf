//! Estimates of the ends of a spectrum, for Chebyshev polynomials and Jacobi weights.

use std::ops::RangeInclusive;

use halogrid_comm::{Comm, Result};

use super::{Correction, LevelMatrix};
use crate::backend::prelude::*;
use crate::backend::{Real, Vector};
use crate::{Operator, Precondition, Terms};

/// An estimate for an operator `Â` that is symmetric in the inner product of a diagonal `D`.
pub struct Lanczos<'a> {
    /// The ranks.
    pub comm: &'a Comm,
    /// `None` for the identity.
    pub diagonal: Option<&'a Vector>,
    /// The most steps: [`CAREFUL`] or [`ROUGH`].
    pub steps: usize,
}

impl<'a> Lanczos<'a> {
    fn of(level: &'a LevelMatrix, steps: usize) -> Self {
        Self { comm: level.matrix.comm(), diagonal: Some(&level.summary.diagonal), steps }
    }

    /// The largest eigenvalue of `R Â P`, for the transfer of a `subspace` to which `D` and `start` belong. `Â` has
    /// this many `rows` on this rank.
    pub fn in_subspace<T: Real>(
        &self,
        a: &dyn Operator<T>,
        rows: usize,
        subspace: &Correction<T>,
        start: Vector<T>,
    ) -> Result<f64> {
        let (mut field, mut image) = (start.device().zeros(rows)?, start.device().zeros(rows)?);
        let product = |x: &Vector<T>, y: &mut Vector<T>| {
            subspace.transfer.prolong(x, &Terms::product(1.0), &mut field)?;
            a.apply(&field, &mut image)?;
            subspace.transfer.restrict(&image, y)
        };
        Ok(*self.run(product, None, start, f64::INFINITY)?.end())
    }

    /// The extreme Ritz values of `M Â`, from the coefficients of CG on the residual `r`
    /// (Saad, "Iterative methods for sparse linear systems", §6.7.3). They lie inside the
    /// spectrum, so the largest gets a margin. It ends early once that reaches `enough`.
    pub fn run<T: Real>(
        &self,
        mut product: impl FnMut(&Vector<T>, &mut Vector<T>) -> Result<()>,
        mut preconditioner: Option<&mut dyn Precondition<T>>,
        mut r: Vector<T>,
        enough: f64,
    ) -> Result<RangeInclusive<f64>> {
        let (device, count) = (r.device(), r.len());
        let dot = |x: &Vector<T>, y: &Vector<T>| self.comm.sum(device.dot(self.diagonal, x, y)?);
        let (mut p, mut q) = (device.zeros(count)?, device.zeros(count)?);
        let mut matrix = Tridiagonal::default();
        let (mut rho, mut alpha, mut first_rho) = (f64::INFINITY, 1.0, None);
        for _ in 0..self.steps {
            let z = match &mut preconditioner {
                Some(preconditioner) => preconditioner.apply(&r, &mut q).map(|()| &q)?,
                None => &r,
            };
            let old_rho = std::mem::replace(&mut rho, dot(&r, z)?);
            let beta = rho / old_rho;
            if rho <= 1e-10 * *first_rho.get_or_insert(rho) {
                break; // The Krylov space is exhausted, and the Ritz values are exact.
            }
            device.axpby(1.0, z, beta, &mut p)?;
            product(&p, &mut q)?;
            let old_alpha = std::mem::replace(&mut alpha, rho / dot(&p, &q)?);
            if !(alpha.is_finite() && alpha > 0.0) {
                break;
            }
            matrix.0.push((1.0 / alpha + beta / old_alpha, beta / (old_alpha * old_alpha)));
            if enough.is_finite() && margin::<T>() * matrix.extremes().end() >= enough {
                break;
            }
            device.axpby(-alpha, &q, 1.0, &mut r)?;
        }
        let (low, high) = matrix.extremes().into_inner();
        Ok(low..=margin::<T>() * high)
    }
}

/// The Lanczos steps for the upper end of a Chebyshev interval, beyond which a smoother soon diverges.
pub const CAREFUL: usize = 8;
/// The steps for the weight of a Jacobi step, which has room to spare.
pub const ROUGH: usize = 4;

/// A few steps fall short of the largest eigenvalue by up to this factor. Double precision is the
/// second try, perhaps after too low an estimate, and so leaves more room.
fn margin<T: Real>() -> f64 {
    if T::IS_SINGLE { 1.1 } else { 1.3 }
}

/// The largest eigenvalue of `Â`: Gershgorin's bound if Lanczos comes near that, else an estimate.
pub(super) fn jacobi_eigenvalue<T: Real>(level: &LevelMatrix, scaled: &dyn Operator<T>, steps: usize) -> Result<f64> {
    let bound = level.gershgorin()?;
    let start = level.device().noise(level.matrix.row_layout().owned().start, &level.summary.inverse)?;
    let enough = bound / 1.1;
    let estimate = *Lanczos::of(level, steps).run(|x, y| scaled.apply(x, y), None, start, enough)?.end();
    Ok(if estimate >= enough { bound } else { estimate })
}

/// The spectrum of `M Â`, from a `field` that has a share of all its eigenvectors.
pub(super) fn preconditioned_spectrum<T: Real>(
    level: &LevelMatrix,
    scaled: &dyn Operator<T>,
    m: &mut dyn Precondition<T>,
    field: &Vector<T>,
    steps: usize,
) -> Result<RangeInclusive<f64>> {
    let mut start = level.vector()?;
    scaled.apply(field, &mut start)?;
    Lanczos::of(level, steps).run(|x, y| scaled.apply(x, y), Some(m), start, f64::INFINITY)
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
