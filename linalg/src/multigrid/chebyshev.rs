//! Chebyshev iteration: the smoother, and a way to sharpen an inexact coarse solver.

use std::f64::consts::PI;
use std::mem::swap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use halogrid_comm::{Result, ensure_input};

use super::{Additive, Boxed};
use crate::backend::{Real, Vector};
use crate::{Operator, Precondition, Terms};

/// The steps `x ← x + ωₖ M (b − Ax)`, where the `1 / ωₖ` are the roots of Chebyshev's polynomial.
///
/// The error is multiplied by the polynomial of this degree that is smallest on an interval of
/// the spectrum of `MA`. It needs no inner products and does not depend on the partition.
/// Adams, Brezina, Hu and Tuminaro, J. Comput. Phys. 188 (2003).
pub struct Chebyshev<T: Real = f64> {
    a: Rc<dyn Operator<T>>,
    splitting: Splitting<T>,
    weights: Vec<f64>,
    work: Vector<T>,
}

/// The `M` of a [`Chebyshev`] iteration.
pub enum Splitting<T: Real = f64> {
    /// The identity, which is Jacobi's on a row-scaled system. A step is then one fused product.
    Identity,
    /// Two Chebyshev steps from zero on an operator that is near `A`, and cheaper. They take one fused product.
    Inexact(Rc<dyn Operator<T>>, [f64; 2]),
    /// A sum of corrections, such as Hiptmair's.
    Additive(Additive<T>),
    /// Any preconditioner, with a vector for its result.
    Solver(Boxed<T>, Vector<T>),
}

/// The inverse roots, in Leja's order: each is farthest from those before it, by the product of the distances.
/// That keeps the partial products small, and with them the growth of rounding errors.
fn weights(interval: RangeInclusive<f64>, degree: usize) -> Vec<f64> {
    let (low, high) = interval.into_inner();
    let root = |k: usize| (high + low + (high - low) * (PI * (k as f64 + 0.5) / degree as f64).cos()) / 2.0;
    let mut roots = Vec::from_iter((0..degree).map(root));
    for next in 1..degree {
        let distance = |k: usize| roots[..next].iter().map(|taken| (roots[k] - taken).abs() / high).product::<f64>();
        let farthest = (next..degree).max_by(|&i, &j| distance(i).total_cmp(&distance(j))).unwrap_or(next);
        roots.swap(next, farthest);
    }
    roots.into_iter().map(f64::recip).collect()
}

/// Two steps from zero are `x = (ω₁ + ω₂) b − ω₁ω₂ A b`. This is `factor` times that.
fn two_steps<T: Real>(factor: f64, [first, second]: [f64; 2]) -> Terms<'static, T> {
    Terms { x: factor * (first + second), ..Terms::product(-factor * first * second) }
}

impl<T: Real> Chebyshev<T> {
    /// For an `interval` of positive numbers that holds the largest eigenvalue of `MA`. `work` is a vector of the
    /// operator's size.
    pub fn new(
        a: Rc<dyn Operator<T>>,
        splitting: Splitting<T>,
        interval: RangeInclusive<f64>,
        degree: usize,
        work: Vector<T>,
    ) -> Result<Self> {
        ensure_input!(degree > 0, "a Chebyshev iteration of degree 0 does nothing; choose 1 or more");
        Ok(Self { a, splitting, weights: weights(interval, degree), work })
    }

    /// Of degree 2, with an operator `near` to `A` inside the polynomial. Only the residuals need `A` itself.
    pub(super) fn inexact(
        a: Rc<dyn Operator<T>>,
        near: Rc<dyn Operator<T>>,
        interval: RangeInclusive<f64>,
        work: Vector<T>,
    ) -> Self {
        let inner = weights(interval, 2);
        Self { a, splitting: Splitting::Inexact(near, [inner[0], inner[1]]), weights: vec![1.0], work }
    }

    /// The part of a spectrum that a smoother of degree 1 to 3 damps. A higher degree covers more of it.
    pub(super) fn smoothed_part(largest_eigenvalue: f64, degree: usize) -> RangeInclusive<f64> {
        largest_eigenvalue / [3.0, 5.0, 8.0][degree - 1]..=largest_eigenvalue
    }

    /// Iterates from zero. Returns the residual, and the terms that add a product to the iterate. That is left in
    /// `x`, unless it is a mere multiple of `b`.
    pub(super) fn presmooth<'a>(
        &'a mut self,
        b: &'a Vector<T>,
        x: &mut Vector<T>,
    ) -> Result<(&'a Vector<T>, Terms<'a, T>)> {
        if let (&[weight], Splitting::Identity) = (&self.weights[..], &self.splitting) {
            self.a.apply_fused(b, &Terms { x: 1.0, ..Terms::product(-weight) }, &mut self.work)?;
            return Ok((&self.work, Terms { b: Some((weight, b)), ..Terms::product(1.0) }));
        }
        self.apply(b, x)?;
        self.a.residual_to_restrict(b, x, &mut self.work)?;
        Ok((&self.work, Terms::added(1.0)))
    }

    /// Iterates from the given `x`.
    pub(super) fn postsmooth(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        (0..self.weights.len()).try_for_each(|step| self.step(step, b, x))
    }

    fn step(&mut self, step: usize, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let weight = self.weights[step];
        if let Splitting::Identity = self.splitting {
            self.a.apply_fused(x, &Terms { product: -weight, x: 1.0, b: Some((weight, b)), y: 0.0 }, &mut self.work)?;
            swap(x, &mut self.work);
            return Ok(());
        }
        self.a.apply_fused(x, &Terms::residual(b), &mut self.work)?;
        self.splitting.relax(weight, &self.work, 1.0, x)
    }
}

impl<T: Real> Splitting<T> {
    /// `x ← kept · x + factor · M r`.
    fn relax(&mut self, factor: f64, r: &Vector<T>, kept: f64, x: &mut Vector<T>) -> Result<()> {
        match self {
            Self::Identity => x.axpby(factor, r, kept),
            Self::Inexact(near, weights) => near.apply_fused(r, &Terms { y: kept, ..two_steps(factor, *weights) }, x),
            Self::Additive(sum) => sum.relax(factor, r, kept, x),
            Self::Solver(solver, z) => solver.apply(r, z).and_then(|()| x.axpby(factor, z, kept)),
        }
    }
}

/// Iterates from zero, which saves a product.
impl<T: Real> Precondition<T> for Chebyshev<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let done = if let (&[first, second, ..], Splitting::Identity) = (&self.weights[..], &self.splitting) {
            self.a.apply_fused(b, &two_steps(1.0, [first, second]), x)?;
            2
        } else {
            self.splitting.relax(self.weights[0], b, 0.0, x)?;
            1
        };
        (done..self.weights.len()).try_for_each(|step| self.step(step, b, x))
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
                let error: f64 = weights(0.4..=2.0, degree).iter().map(|weight| 1.0 - weight * lambda).product();
                assert!((error.abs() - bound).abs() < 1e-14);
            }
        }
    }

    #[test]
    fn no_run_of_steps_magnifies_an_error_by_more_than_the_condition_number() {
        let weights = weights(0.004..=1.0, 16);
        for lambda in (4..=1000).map(|k| f64::from(k) / 1000.0) {
            for split in 0..=weights.len() {
                let growth = |steps: &[f64]| steps.iter().map(|weight| 1.0 - weight * lambda).product::<f64>().abs();
                assert!(growth(&weights[..split]).max(growth(&weights[split..])) < 250.0, "{split} steps at {lambda}");
            }
        }
    }
}
