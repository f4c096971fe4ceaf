//! Solves a system in H(curl) or H(div) that is singular, or nearly so, for a compatible right-hand side.
//!
//! CG itself breaks down on such a matrix, at a residual of about 1e-8: the preconditioner blows up the
//! round-off in the kernel. So it runs on the definite S = A + σ diag A, and the defect correction
//! x ← x + S⁻¹(b − Ax) takes out the effect of the shift.

use std::rc::Rc;

use halogrid_comm::{Cause, Result};
use halogrid_discretization::LinearSystem;
use halogrid_linalg::{Convergence, Operator, Stop, Terms, Timings};

use crate::{Norm, Setup, Solver, Tolerance, Vector};

/// σ. It must stay well above the round-off in A, and below its smallest eigenvalue outside the kernel.
pub(crate) const SHIFT: f64 = 2e-11;

/// The most that one correction is asked to cut the residual by. The shift would undo more.
pub(crate) const DEEPEST_PASS: f64 = 1e-6;

/// The residual and the error to reach by default, and the most of either that a stall may leave.
const RESIDUAL: f64 = 1e-10;
const ERROR: f64 = 1e-6;
const TOLERABLE: f64 = 3e-4;

/// A matrix with the solver for its corrections.
pub(crate) struct Semidefinite {
    a: Rc<dyn Operator>,
    solver: Solver,
    setup: Setup,
}

impl Semidefinite {
    /// A matrix that is never assembled gets no shift.
    pub(crate) fn new(solver: &Solver, system: &LinearSystem) -> Result<Self> {
        let mut unshifted = None;
        let setup = solver.kept(system, |matrix| {
            let Some(a) = matrix.entries() else { return Ok(matrix) };
            unshifted = Some(matrix.operator()?);
            Ok(matrix.with_entries(a.shifted(SHIFT)?))
        })?;
        Ok(Self { a: unshifted.unwrap_or_else(|| setup.operator()), solver: solver.clone(), setup })
    }

    /// A residual counts only with its `compatible` part. The rest is left to the gauge.
    pub(crate) fn solve(
        &mut self,
        b: &Vector,
        stop: Stop,
        mut compatible: impl FnMut(Vector) -> Result<Vector>,
    ) -> Result<(Vector, Convergence)> {
        let (comm, is_automatic) = (&self.setup.context.comm.clone(), stop.tolerance == Tolerance::Automatic);
        let norm = |vector: &Vector, norm| vector.norm(norm, comm);
        let first = norm(b, stop.norm)?;
        let (goal, reference) = match stop.tolerance {
            Tolerance::Absolute(goal) => (goal, 1.0),
            Tolerance::Relative(share) | Tolerance::RelativeToInitial(share) => (share * first, first),
            _ => (RESIDUAL * first, first),
        };
        let (mut x, mut r, mut residual) = (Vector::zeros(&b.device(), b.len())?, b.try_clone()?, first);
        let (mut norms, mut seconds) = (vec![first], Timings::default());
        loop {
            let reduction = if residual > 0.0 { (0.5 * goal / residual).clamp(DEEPEST_PASS, 0.1) } else { 0.1 };
            let max_iterations = stop.max_iterations.map(|limit| limit.saturating_sub(norms.len() - 1));
            self.solver.solve.stop =
                Stop { tolerance: Tolerance::Relative(reduction), norm: stop.norm, max_iterations };
            self.setup.stop_like(&self.solver)?;
            let (step, pass) = self.setup.attempt(&r)?;
            norms.extend(&pass.norms[1..]);
            seconds.assemble += pass.seconds.assemble;
            seconds.setup += pass.seconds.setup;
            seconds.solve += pass.seconds.solve;

            x.axpby(1.0, &step, 1.0)?;
            r.axpby(1.0, b, 0.0)?;
            self.a.apply_fused(&x, &Terms::added(-1.0), &mut r)?;
            r = compatible(r)?;
            let before = std::mem::replace(&mut residual, norm(&r, stop.norm)?);
            if let [_, .., last] = &mut norms[..] {
                *last = residual;
            }
            // The next step would be smaller than this one by as much as the residual has become.
            let step_share = ratio(norm(&step, Norm::Max)?, norm(&x, Norm::Max)?);
            let error = step_share * ratio(residual, before).min(1.0);

            let (iterations, relative) = (norms.len() - 1, ratio(residual, reference));
            let is_met = residual <= goal && (!is_automatic || error <= ERROR);
            let is_tolerable = is_automatic && relative <= TOLERABLE && error <= TOLERABLE;
            let is_used_up = stop.max_iterations.is_some_and(|limit| iterations >= limit);
            let is_progressing = residual <= 0.5 * before;
            if !is_met && !is_used_up && is_progressing {
                continue;
            }
            let failure = if is_met || is_tolerable {
                None
            } else if is_used_up {
                let message = format!("the residual is still {relative:.1e} at the limit of {iterations} iterations");
                Some(Cause::IterationLimit.failure(message))
            } else if is_automatic || relative > TOLERABLE {
                Some(Cause::Precision.failure(format!(
                    "the residual stalls at {relative:.1e} after {iterations} iterations, with an estimated error of \
                     {error:.1e}: double precision cannot resolve this problem; lessen the contrast of the stiffness"
                )))
            } else {
                Some(Cause::Precision.failure(format!(
                    "the true residual stalls at {relative:.1e} after {iterations} iterations: round-off in double \
                     precision allows no less for this matrix; ask for a larger tolerance (`rtol`), or for none"
                )))
            };
            let convergence = Convergence {
                failure,
                relative_residual: ratio(norm(&r, Norm::L2)?, norm(b, Norm::L2)?),
                error_estimate: Some(error),
                history: norms[1..].iter().map(|norm| norm / reference).collect(),
                norms,
                seconds,
                ..pass
            };
            return Ok((x, convergence));
        }
    }
}

/// Zero over zero is zero.
fn ratio(part: f64, whole: f64) -> f64 {
    if part == 0.0 { 0.0 } else { part / whole }
}
