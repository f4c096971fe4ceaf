//! Conjugate gradients in fp64, around a preconditioner of any precision.

use std::mem::replace;

use halogrid_comm::{Comm, Error, Result};

use crate::backend::{Backend, Counted, Real, Terms};
use crate::matrix::Operator;
use crate::multigrid::Preconditioner;
use crate::stencil::{Stencil, Units};

/// CG gives up after this many iterations without halving its residual.
const PATIENCE: usize = 200;
/// The residual may lag behind a pace by this factor, since its first steps are uneven.
const PACE_SLACK: f64 = 10.0;

/// The matrix in full precision.
pub(crate) enum SystemMatrix<'a, B: Backend> {
    Sparse(Operator<B, f64>),
    Stencil(&'a Stencil<B>),
}

/// When to stop.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    /// The relative residual to reach.
    pub(crate) rtol: f64,
    /// The factor by which the residual must fall each iteration, on average, if any.
    pub(crate) pace: Option<f64>,
}

/// The system `A x = b`, and how far its solution has come.
pub(crate) struct Cg<'a, B: Backend> {
    pub(crate) backend: &'a B,
    pub(crate) comm: &'a Comm,
    a: SystemMatrix<'a, B>,
    /// `1 / aᵢᵢ`, or `None` if the diagonal is constant.
    inverse: Option<&'a B::Buffer<f64>>,
    pub(crate) b: &'a B::Buffer<f64>,
    b_norm: f64,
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

impl<'a, B: Backend> Cg<'a, B> {
    /// Starts from zero.
    pub(crate) fn new(
        backend: &'a B,
        comm: &'a Comm,
        a: SystemMatrix<'a, B>,
        inverse: Option<&'a B::Buffer<f64>>,
        b: &'a B::Buffer<f64>,
    ) -> Result<Self> {
        let b_norm = comm.sum(backend.dot(None, b, b)?)?.sqrt();
        Ok(Self { backend, comm, a, inverse, b, b_norm, x: backend.zeros(b.count())?, history: Vec::new() })
    }

    /// Improves `x` until `‖b − Ax‖ ≤ rtol ‖b‖`, recomputed from `x`, and returns that ratio.
    /// Where the recurrence has drifted from the true residual, CG starts again from the latter.
    pub(crate) fn run<T: Real>(&mut self, m: &mut dyn Preconditioner<B, T>, goal: Goal) -> Result<f64> {
        let (backend, count) = (self.backend, self.b.count());
        let (double, own) = (|| backend.zeros(count), || backend.zeros(count));
        let mut v = Vectors { r: double()?, q: double()?, scaled: own()?, z: own()?, p: own()? };
        // Across ranks the preconditioner waits for messages, which cannot be recorded.
        let recording = if self.comm.size() == 1 { backend.record(|| m.apply(&v.scaled, &mut v.z))? } else { None };
        let mut precondition = |scaled: &_, z: &mut _| match &recording {
            Some(recording) => backend.replay(recording),
            None => m.apply(scaled, z),
        };

        let mut before = f64::INFINITY;
        loop {
            let norm = self.true_residual(&mut v.r)?;
            let relative = if norm == 0.0 { 0.0 } else { norm / self.b_norm };
            if relative <= goal.rtol {
                return Ok(relative);
            }
            if relative.is_nan() || relative > 0.5 * before {
                return Err(Error::NotConverged(format!(
                    "the true residual stalls at {relative:.1e} after {} iterations, above the tolerance {:.1e}: \
                     round-off in double precision allows no less for this matrix; ask for a larger tolerance",
                    self.history.len(),
                    goal.rtol
                )));
            }
            let rtol = goal.rtol.min(0.25 * relative).max(f64::EPSILON);
            self.iterate(&mut v, &mut precondition, norm, Goal { rtol, ..goal })?;
            before = relative;
        }
    }

    fn product<X: Real>(&self, x: &B::Buffer<X>, terms: &Terms<B::Buffer<f64>>, y: &mut B::Buffer<f64>) -> Result<()> {
        match &self.a {
            SystemMatrix::Sparse(a) => a.apply(x, 1, terms, y),
            SystemMatrix::Stencil(a) => self.backend.stencil_product(a, Units::Plain, x, terms, y),
        }
    }

    fn true_residual(&self, r: &mut B::Buffer<f64>) -> Result<f64> {
        if self.history.is_empty() {
            return self.backend.axpby(1.0, self.b, 0.0, r).map(|()| self.b_norm);
        }
        self.product(&self.x, &Terms::residual(self.b), r)?;
        Ok(self.comm.sum(self.backend.dot(None, r, r)?)?.sqrt())
    }

    /// Saad's Algorithm 9.1, from a residual of this `norm` until the recurrence meets the goal.
    fn iterate<T: Real>(
        &mut self,
        Vectors { r, q, scaled, z, p }: &mut Vectors<B, T>,
        precondition: &mut impl FnMut(&B::Buffer<T>, &mut B::Buffer<T>) -> Result<()>,
        mut norm: f64,
        goal: Goal,
    ) -> Result<()> {
        let (backend, comm, inverse) = (self.backend, self.comm, self.inverse);
        // CG is blind to a factor on z, so each residual may be scaled into the range of `T`.
        let unit = 1.0 / inverse.map_or(Ok(1.0), |inverse| comm.max(backend.largest(inverse)?))?;
        backend.update_residual(0.0, self.b, r, unit / norm, inverse, scaled)?;
        let mut watch = Watch::new(goal, norm / self.b_norm);
        let (mut rho, mut alpha) = (f64::INFINITY, 0.0);
        loop {
            precondition(scaled, z)?;
            let old_rho = replace(&mut rho, comm.sum(backend.dot(None, r, z)?)?);
            self.expect_positive("rᵀM⁻¹r", rho)?;
            backend.update_direction(alpha, &mut self.x, z, rho / old_rho, p)?; // x += αp, p ← z + βp
            self.product(p, &Terms::product(1.0), q)?;
            let curvature = comm.sum(backend.dot(None, p, q)?)?;
            self.expect_positive("pᵀAp", curvature)?;
            alpha = rho / curvature;
            let squared = backend.update_residual(alpha, q, r, unit / norm, inverse, scaled)?; // r −= αq
            norm = comm.sum(squared)?.sqrt();

            self.history.push(norm / self.b_norm);
            tracing::debug!(iteration = self.history.len(), residual = norm / self.b_norm);
            if watch.is_done(norm / self.b_norm)? {
                return backend.axpby(alpha, p, 1.0, &mut self.x);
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

/// Follows the residuals, and ends an iteration that has succeeded or will not.
struct Watch {
    goal: Goal,
    on_pace: f64,
    next_half: f64,
    patience: usize,
}

impl Watch {
    fn new(goal: Goal, residual: f64) -> Self {
        Self { goal, on_pace: PACE_SLACK * residual, next_half: 0.5 * residual, patience: PATIENCE }
    }

    fn is_done(&mut self, residual: f64) -> Result<bool> {
        if residual <= self.goal.rtol {
            return Ok(true);
        }
        self.patience -= 1;
        if residual <= self.next_half {
            (self.next_half, self.patience) = (0.5 * residual, PATIENCE);
        }
        self.on_pace *= self.goal.pace.unwrap_or(f64::INFINITY);
        if residual > self.on_pace {
            return Err(Error::NotConverged(format!("the residual falls slowly, and is still {residual:.1e}")));
        }
        if self.patience == 0 {
            return Err(Error::NotConverged(format!(
                "the residual has not fallen below {:.1e} in the last {PATIENCE} iterations; if the matrix is \
                 singular, fix some unknowns or balance the sources, else ask for a larger tolerance",
                self.next_half
            )));
        }
        Ok(false)
    }
}
