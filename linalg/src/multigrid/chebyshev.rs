//! Chebyshev iteration: the smoother, and a way to sharpen an inexact coarse solver.

use std::mem::swap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use halogrid_comm::Result;

use super::{Boxed, Preconditioner, Problem};
use crate::backend::{Backend, Real, Terms};
use crate::matrix::Operator;

/// `xₖ₊₁ = xₖ + βₖ (xₖ − xₖ₋₁) + ωₖ M (b̂ − Â xₖ)`, where `M` is the identity (Jacobi) or `inner`.
///
/// The error is multiplied by the polynomial of this degree that is smallest on an interval of
/// the spectrum of `MÂ`. It needs no inner products and does not depend on the partition.
/// Adams, Brezina, Hu and Tuminaro, J. Comput. Phys. 188 (2003).
pub(super) struct Chebyshev<B: Backend, T: Real> {
    backend: B,
    scaled: Rc<Operator<B, T>>,
    width: usize,
    steps: Vec<Step>,
    /// `xₖ₋₁`, or with an inner preconditioner `xₖ − xₖ₋₁`.
    history: B::Buffer<T>,
    inner: Option<Inner<B, T>>,
}

struct Inner<B: Backend, T: Real> {
    preconditioner: Boxed<B, T>,
    residual: B::Buffer<T>,
    preconditioned: B::Buffer<T>,
}

/// The residual after smoothing from zero, and the terms that add a product to the iterate.
pub(super) type Started<'a, V> = (&'a V, Terms<'a, V>);

#[derive(Clone, Copy)]
struct Step {
    beta: f64,
    omega: f64,
}

/// Saad, "Iterative methods for sparse linear systems", Algorithm 12.1.
fn steps(interval: RangeInclusive<f64>, degree: usize) -> Vec<Step> {
    let (low, high) = interval.into_inner();
    let (centre, radius) = ((high + low) / 2.0, (high - low) / 2.0);
    let mut rho = radius / centre;
    let later = (1..degree).map(|_| {
        let denominator = 2.0 * centre - radius * rho;
        let old = std::mem::replace(&mut rho, radius / denominator);
        Step { beta: rho * old, omega: 2.0 / denominator }
    });
    [Step { beta: 0.0, omega: 1.0 / centre }].into_iter().chain(later).collect()
}

impl<B: Backend, T: Real> Chebyshev<B, T> {
    pub(super) fn new(
        problem: &Problem<B>,
        scaled: impl Into<Rc<Operator<B, T>>>,
        inner: Option<Boxed<B, T>>,
        interval: RangeInclusive<f64>,
        degree: usize,
    ) -> Result<Self> {
        let inner = match inner {
            Some(preconditioner) => {
                Some(Inner { preconditioner, residual: problem.vector()?, preconditioned: problem.vector()? })
            }
            None => None,
        };
        let (backend, steps) = (problem.backend().clone(), steps(interval, degree));
        Ok(Self { backend, scaled: scaled.into(), width: problem.width, steps, history: problem.vector()?, inner })
    }

    /// A smoother of degree 1 to 3, for a spectrum that ends at `top`. A higher degree covers
    /// more of it.
    pub(super) fn smoother(
        problem: &Problem<B>,
        scaled: impl Into<Rc<Operator<B, T>>>,
        inner: Option<Boxed<B, T>>,
        top: f64,
        degree: usize,
    ) -> Result<Self> {
        Self::new(problem, scaled, inner, top / [3.0, 5.0, 8.0][degree - 1]..=top, degree)
    }

    /// Iterates from zero. The iterate is left in `x`, unless it is a mere multiple of `b̂`.
    pub(super) fn start<'a>(
        &'a mut self,
        b: &'a B::Buffer<T>,
        x: &mut B::Buffer<T>,
    ) -> Result<Started<'a, B::Buffer<T>>> {
        if let ([Step { omega, .. }], None) = (&self.steps[..], &self.inner) {
            self.scaled.apply(b, self.width, &Terms { x: 1.0, ..Terms::product(-omega) }, &mut self.history)?;
            return Ok((&self.history, Terms { b: Some((*omega, b)), ..Terms::product(1.0) }));
        }
        self.apply(b, x)?;
        self.scaled.apply(x, self.width, &Terms::residual(b), &mut self.history)?;
        Ok((&self.history, Terms { y: 1.0, ..Terms::product(1.0) }))
    }

    /// Iterates from the given `x`.
    pub(super) fn improve(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        self.run(0, b, x)
    }

    fn run(&mut self, first_step: usize, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        for &Step { beta, omega } in &self.steps[first_step..] {
            if let Some(Inner { preconditioner, residual, preconditioned }) = &mut self.inner {
                self.scaled.apply(x, self.width, &Terms::residual(b), residual)?;
                preconditioner.apply(residual, preconditioned)?;
                self.backend.axpby(omega, preconditioned, beta, &mut self.history)?;
                self.backend.axpby(1.0, &self.history, 1.0, x)?;
            } else {
                let terms = Terms { product: -omega, x: 1.0 + beta, b: Some((omega, b)), y: -beta };
                self.scaled.apply(x, self.width, &terms, &mut self.history)?;
                swap(x, &mut self.history);
            }
        }
        Ok(())
    }
}

/// Iterates from zero, which saves a product.
impl<B: Backend, T: Real> Preconditioner<B, T> for Chebyshev<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        let first = self.steps[0].omega;
        if let Some(inner) = &mut self.inner {
            inner.preconditioner.apply(b, &mut inner.preconditioned)?;
            self.backend.axpby(first, &inner.preconditioned, 0.0, &mut self.history)?;
            self.backend.axpby(1.0, &self.history, 0.0, x)?;
            return self.run(1, b, x);
        }
        let Some(&Step { beta, omega }) = self.steps.get(1) else {
            return self.backend.axpby(first, b, 0.0, x);
        };
        // x₁ = ω₀ b̂ need not be formed to get x₂.
        let terms = Terms { x: (1.0 + beta) * first + omega, ..Terms::product(-omega * first) };
        self.scaled.apply(b, self.width, &terms, x)?;
        if self.steps.len() > 2 {
            self.backend.axpby(first, b, 0.0, &mut self.history)?;
        }
        self.run(2, b, x)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_at_the_intervals_ends_is_chebyshevs_bound() {
        for degree in 1..8 {
            let bound = 1.0 / (degree as f64 * 1.5_f64.acosh()).cosh();
            for lambda in [0.4, 2.0] {
                let step = |(error, old): (f64, f64), step: Step| {
                    (error + step.beta * (error - old) - step.omega * lambda * error, error)
                };
                let (error, _) = steps(0.4..=2.0, degree).into_iter().fold((1.0, 1.0), step);
                assert!((error.abs() - bound).abs() < 1e-14);
            }
        }
    }
}
