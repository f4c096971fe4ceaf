//! Conjugate gradients in fp64, around a preconditioner of any precision.

use std::mem::replace;

use halogrid_comm::{Comm, Error, Result};

use crate::backend::{Backend, Counted, Real, Terms};
use crate::matrix::Operator;
use crate::multigrid::Preconditioner;

/// CG gives up after this many iterations without halving its residual.
const PATIENCE: usize = 200;

/// The system `A x = b`, and how far its solution has come.
pub(crate) struct Cg<'a, B: Backend> {
    pub(crate) backend: &'a B,
    pub(crate) comm: &'a Comm,
    pub(crate) a: Operator<B, f64>,
    /// `1 / aᵢᵢ`.
    pub(crate) inverse: &'a B::Buffer<f64>,
    pub(crate) b: &'a B::Buffer<f64>,
    pub(crate) b_norm: f64,
    pub(crate) x: B::Buffer<f64>,
    /// The relative residual after each iteration.
    pub(crate) history: Vec<f64>,
}

/// The search direction has the preconditioner's precision. That harms nothing, since the
/// residual follows the direction as it was rounded.
struct Vectors<B: Backend, T: Real> {
    r: B::Buffer<f64>,
    q: B::Buffer<f64>,
    /// `D⁻¹ r`, brought to a size near one.
    scaled: B::Buffer<T>,
    z: B::Buffer<T>,
    p: B::Buffer<T>,
}

impl<B: Backend> Cg<'_, B> {
    /// Improves `x` until `‖b − Ax‖ ≤ rtol ‖b‖`, recomputed from `x`, and returns that ratio.
    /// Where the recurrence has drifted from the true residual, CG starts again from the latter.
    pub(crate) fn run<T: Real>(
        &mut self,
        m: &mut dyn Preconditioner<B, T>,
        rtol: f64,
    ) -> Result<f64> {
        let (backend, count) = (self.backend, self.b.count());
        let mut v = Vectors {
            r: backend.zeros(count)?,
            q: backend.zeros(count)?,
            scaled: backend.zeros(count)?,
            z: backend.zeros(count)?,
            p: backend.zeros(count)?,
        };
        // Across ranks the preconditioner waits for messages, which cannot be recorded.
        let recording = if self.comm.size() == 1 {
            backend.record(|| m.apply(&v.scaled, &mut v.z))?
        } else {
            None
        };
        let mut precondition = |scaled: &_, z: &mut _| match &recording {
            Some(recording) => backend.replay(recording),
            None => m.apply(scaled, z),
        };

        let mut before = f64::INFINITY;
        loop {
            let norm = self.true_residual(&mut v.r)?;
            let relative = norm / self.b_norm;
            if relative <= rtol {
                return Ok(relative);
            }
            if relative.is_nan() || relative > 0.5 * before {
                return Err(Error::NotConverged(format!(
                    "the true residual stalls at {relative:.1e} after {} iterations, above the tolerance {rtol:.1e}: \
                     round-off in double precision allows no less for this matrix; ask for a larger tolerance",
                    self.history.len()
                )));
            }
            let goal = if before.is_finite() { rtol.min(0.25 * relative) } else { rtol };
            self.iterate(&mut v, &mut precondition, norm, goal.max(f64::EPSILON) * self.b_norm)?;
            before = relative;
        }
    }

    fn true_residual(&self, r: &mut B::Buffer<f64>) -> Result<f64> {
        if self.history.is_empty() {
            return self.backend.axpby(1.0, self.b, 0.0, r).map(|()| self.b_norm);
        }
        self.a.apply(&self.x, 1, &Terms::residual(self.b), r)?;
        Ok(self.comm.sum(self.backend.dot(None, r, r)?)?.sqrt())
    }

    /// Saad's Algorithm 9.1, until the recurrence's residual falls from `norm` to `goal`.
    fn iterate<T: Real>(
        &mut self,
        Vectors { r, q, scaled, z, p }: &mut Vectors<B, T>,
        precondition: &mut impl FnMut(&B::Buffer<T>, &mut B::Buffer<T>) -> Result<()>,
        mut norm: f64,
        goal: f64,
    ) -> Result<()> {
        let (backend, comm) = (self.backend, self.comm);
        // CG is blind to a factor on z, so each residual may be scaled into the range of `T`.
        let unit = 1.0 / comm.max(backend.largest(self.inverse)?)?;
        backend.update_residual(0.0, self.b, r, unit / norm, self.inverse, scaled)?;
        let (mut rho, mut alpha) = (f64::INFINITY, 0.0);
        let mut last_halving = (norm, self.history.len());
        loop {
            precondition(scaled, z)?;
            let old_rho = replace(&mut rho, comm.sum(backend.dot(None, r, z)?)?);
            self.expect_positive("rᵀM⁻¹r", rho)?;
            backend.update_direction(alpha, &mut self.x, z, rho / old_rho, p)?; // x += αp, p ← z + βp
            self.a.apply(p, 1, &Terms::product(1.0), q)?;
            let curvature = comm.sum(backend.dot(None, p, q)?)?;
            self.expect_positive("pᵀAp", curvature)?;
            alpha = rho / curvature;
            norm = comm
                .sum(backend.update_residual(alpha, q, r, unit / norm, self.inverse, scaled)?)?
                .sqrt(); // r −= αq
            self.history.push(norm / self.b_norm);
            tracing::debug!(iteration = self.history.len(), residual = norm / self.b_norm);

            if norm <= goal {
                return backend.axpby(alpha, p, 1.0, &mut self.x);
            }
            if norm <= 0.5 * last_halving.0 {
                last_halving = (norm, self.history.len());
            } else if self.history.len() > last_halving.1 + PATIENCE {
                return Err(Error::NotConverged(format!(
                    "the residual has not fallen below {:.1e} in the last {PATIENCE} of {} iterations; \
                     if the matrix is singular, fix some unknowns or balance the sources, else ask for a larger tolerance",
                    0.5 * last_halving.0 / self.b_norm,
                    self.history.len()
                )));
            }
        }
    }

    fn expect_positive(&self, name: &str, value: f64) -> Result<()> {
        if value > 0.0 && value.is_finite() {
            return Ok(());
        }
        Err(Error::NotConverged(format!(
            "CG needs a positive definite matrix, but {name} = {value:.1e} at iteration {}; check that the \
             coefficients are positive, and that every connected part has an essential boundary or a mass term",
            self.history.len() + 1
        )))
    }
}
