//! How far each linear solve of Newton's method goes.

use halogrid_discretization::State;

use super::{FIELD_ERROR, LOOSEST, Newton, Progress, TIGHTEST};
use crate::weak::change::{changes, ranges, span};
use crate::weak::linear::DEEPEST;
use crate::weak::scaling::Scaling;
use crate::{Norm, Result, Vector};

/// A field of a first step has settled if a further solve changes it by less than this share of its range.
const SETTLED: f64 = 0.3;

impl Newton {
    /// Improves the first `solution` of a saddle point until no field is mostly the solver's error. A pressure can take
    /// up nearly all of the `residual`, as under gravity. A rough solve then leaves velocities from which Newton's
    /// method does not recover.
    pub(super) fn refine_first_step(
        &mut self,
        state: State,
        residual: &Vector,
        mut reduction: f64,
        solution: &mut Vector,
    ) -> Result<()> {
        let (assembler, scaling) = (self.assembler().clone(), self.linear.prepare(state)?);
        let mut last = solution.try_clone()?;
        while reduction > DEEPEST {
            let mut u = state.u.try_clone()?;
            u.axpby(-1.0, solution, 1.0)?;
            let spans = Vec::from_iter(ranges(&assembler, &u)?.into_iter().map(span));
            if changes(&assembler, &last, &u, &spans, &scaling)?.iter().all(|change| change.share < SETTLED) {
                break;
            }
            let mut rest = assembler.product(state, solution)?.weighed(assembler.mask())?;
            rest.axpby(1.0, residual, -1.0)?;
            last = self.linear.solve(state, &rest, LOOSEST)?;
            solution.axpby(1.0, &last, 1.0)?;
            reduction *= LOOSEST;
        }
        Ok(())
    }

    /// The share of the `residual` that a linear solve may leave. It is the second choice of Eisenstat and Walker, SISC
    /// 17 (1996), but with no more digits than the end needs. `needed` is the tolerance over the expected correction.
    pub(super) fn forcing_term(&self, last_gain: f64, needed: f64, residual: f64, safe: f64) -> f64 {
        let wanted = if self.assembler().is_linear() { 0.0 } else { last_gain * last_gain };
        match self.rtol {
            Some(rtol) => wanted.max(0.5 * rtol / residual).min(LOOSEST.max(rtol)),
            None => wanted.max(1e-3 * needed).clamp(TIGHTEST, LOOSEST).min(safe).max(DEEPEST),
        }
    }

    /// The share of the residual below which no error can hide. Behind a weak link an error leaves a residual that is
    /// smaller by the contrast. But there is no need to go far below what a tolerable error leaves at the weakest.
    pub(super) fn safe_reduction(&self, progress: &Progress, scaling: &Scaling) -> Result<f64> {
        let share = 1e2 / scaling.contrast;
        if share >= LOOSEST || progress.norms.len() == 1 || !self.linear.is_unscaled() {
            return Ok(share);
        }
        let visible = FIELD_ERROR * span(ranges(self.assembler(), &progress.now.u)?[0]) * scaling.weakest;
        Ok(share.max(LOOSEST * visible / progress.now.residual.norm(Norm::L2, self.comm())?))
    }
}
