//! What "solved" means by default: a small error, and not only a small residual.
//!
//! With a good preconditioner, `M⁻¹r` is nearly the error, entry by entry. Most solves pass that test as soon
//! as their residual is small. The others go on by iterative refinement: the solution and its residual are
//! kept in twice the precision, and the method solves for one correction after another (Demmel and others,
//! "Error bounds from extra-precise iterative refinement", TOMS 32 (2006)).

use halogrid_comm::Result;

use super::Setup;
use super::options::{Preconditioner, Tolerance};
use super::progress::{Miss, Progress, Tails};
use crate::backend::prelude::*;
use crate::krylov::Ending;

/// The error to reach, as a share of the solution's range.
const FIELD_ERROR: f64 = 1e-6;
/// The same for the flow through the weakest link. Beside the strongest, an error in the field gives a flow
/// that is larger by the contrast.
const FLOW_ERROR: f64 = 1e-5;
/// Twice the precision could not follow a larger contrast.
const MOST_CONTRAST: f64 = 1e20;
/// The error that is accepted when round-off allows no less.
const TOLERABLE_ERROR: f64 = 3e-4;
/// A range counts as no less than this share of the solution's size: with the tail of the right-hand side,
/// and without it.
const LEAST_RANGE_WITH_TAIL: f64 = 1e-18;
const LEAST_RANGE: f64 = 0.1;
/// The most that one pass of refinement is asked to cut the residual by.
const DEEPEST_PASS: f64 = 1e-16;
/// A residual of this share of `|A||x|` is what a direct solver leaves.
const BACKWARD_ERROR: f64 = 16.0 * f64::EPSILON;
/// Under a given tolerance, a last step below this share of the range makes a closer estimate needless.
const SMALL_STEP: f64 = 1e-5;

/// A solve for one correction.
#[derive(Clone, Copy)]
struct Pass {
    /// The least factor by which an iterate has missed the tolerance before it.
    shortfall: f64,
    /// What it is to cut the residual by.
    reduction: f64,
}

impl Pass {
    fn against(shortfall: f64) -> Self {
        Self { shortfall, reduction: (0.25 / shortfall).max(DEEPEST_PASS) }
    }

    /// The one to take after this has left a `shortfall`, unless there is no more progress.
    fn next(self, shortfall: f64, is_refining: bool) -> Option<Self> {
        let has_halved = shortfall < 0.5 * self.shortfall;
        // If the error has not followed the residual, it lies in a mode that only a deep pass gets to.
        let has_followed = shortfall < self.reduction.sqrt() * self.shortfall;
        if is_refining && !has_followed && (has_halved || self.reduction > DEEPEST_PASS) {
            return Some(Self { shortfall: shortfall.min(self.shortfall), reduction: DEEPEST_PASS });
        }
        has_halved.then(|| Self::against(shortfall))
    }
}

impl Setup {
    /// Runs a stage under the automatic tolerance.
    pub(super) fn reduce_error(&mut self, progress: &mut Progress) -> Result<Option<Miss>> {
        // Plain products would lose a weak link at once.
        if self.equation.has_extreme_contrast() {
            self.begin_refinement(progress)?;
        }
        if progress.tails.is_none()
            && let Some(miss @ (Miss::Limit | Miss::Failed(_))) = self.reduce_residual(progress)?
        {
            return Ok(Some(miss));
        }
        let mut last_pass = None::<Pass>;
        loop {
            let error = self.estimate_error(progress, self.range(progress)?)?;
            progress.error = Some(error);
            // An error above the solution's range counts as total, but its fall is progress all the same.
            let shortfall = self.shortfall(progress) * error.max(1.0);
            tracing::debug!(error, shortfall, "estimated");
            // Refinement would chase the round-off along null vectors that have not been found.
            let has_small_residual = progress.relative(progress.residual) <= progress.stop.tolerance.value();
            if shortfall <= 1.0 || self.equation.is_singular() && has_small_residual && error <= TOLERABLE_ERROR {
                return Ok(None);
            }
            if self.begin_refinement(progress)? {
                continue;
            }
            self.checkpoint(progress)?;
            if progress.monitor.is_used_up() {
                return Ok(Some(Miss::Limit));
            }
            let is_refining = progress.tails.is_some();
            let pass = match (last_pass, &progress.monitor.ending) {
                (Some(_), Some(Ending::Failed(reason))) => return Ok(Some(Miss::Failed(reason.clone()))),
                _ if !is_refining && self.is_good_enough(progress)? => None,
                (None, _) => Some(Pass::against(shortfall)),
                // The method has merely restarted.
                (Some(last), None) if !progress.has_drifted() => {
                    Some(Pass { shortfall: last.shortfall, ..Pass::against(shortfall) })
                }
                (Some(last), _) => last.next(shortfall, is_refining),
            };
            let Some(Pass { reduction, .. }) = pass else { return Ok(Some(Miss::Stall)) };
            last_pass = pass;
            progress.monitor.scales_rows = true;
            self.pass(progress, reduction)?;
            progress.monitor.scales_rows = false;
        }
    }

    /// Tells whether it has begun just now. It takes a matrix whose exact entries or row sums are known.
    fn begin_refinement(&mut self, progress: &mut Progress) -> Result<bool> {
        if progress.tails.is_some() || !self.equation.make_precise(&self.matrix)? {
            return Ok(false);
        }
        let b = progress.b_tail.map(|tail| self.device().upload(tail)).transpose()?;
        progress.tails = Some(Tails { b, x: self.equation.space.vector()? });
        self.update_residual(progress).map(|()| true)
    }

    /// The factor by which the iterate misses the tolerance. An error that is not known counts as total.
    pub(super) fn shortfall(&self, progress: &Progress) -> f64 {
        let relative = progress.relative(progress.residual);
        if progress.stop.tolerance != Tolerance::Automatic {
            return relative;
        }
        let contrast = self.equation.conservation_contrast().map_or(1.0, |contrast| contrast.min(MOST_CONTRAST));
        let understatement = self.stage.as_ref().map_or(1.0, |stage| stage.understatement);
        // What the estimate allows for in a weakly held body is no error in the flows beside a good conductor.
        let goal = FIELD_ERROR.min(FLOW_ERROR * understatement.max(1.0) / contrast);
        (relative / progress.stop.tolerance.value()).max(progress.error.map_or(1.0, |error| error.min(1.0)) / goal)
    }

    /// Whether an iterate that cannot be improved will do: its error is tolerable, or it is what a direct
    /// solver would give for a matrix that may well be singular.
    pub(super) fn is_good_enough(&self, progress: &Progress) -> Result<bool> {
        let Some(error) = progress.error else { return Ok(false) };
        if error <= TOLERABLE_ERROR {
            return Ok(progress.relative(progress.residual) <= TOLERABLE_ERROR);
        }
        let has_small_residual = progress.relative(progress.rounded_residual) <= progress.stop.tolerance.value();
        if self.matrix.is_definite() || !has_small_residual {
            return Ok(false);
        }
        // Multigrid has met a loose body, and refinement has found nothing that holds it.
        let is_multigrid = self.fallback_chain[self.next - 1].preconditioner == Preconditioner::Amg;
        if is_multigrid && self.stage.as_ref().is_some_and(|stage| stage.understatement > 1.0) {
            return Ok(true);
        }
        let residual = self.equation.over_row_sizes(progress.rounded_residual)?;
        Ok(residual <= BACKWARD_ERROR * self.equation.space.norm(progress.x)?)
    }

    /// The largest error over the solution's `range`, at the cost of one application of the preconditioner.
    fn estimate_error(&mut self, progress: &Progress, range: f64) -> Result<f64> {
        if progress.residual.norm2 == 0.0 || !progress.residual.norm2.is_finite() {
            return Ok(progress.residual.norm2);
        }
        let stage = self.stage.as_mut().expect("an estimate follows the iterations of a stage");
        let correction = self.equation.largest_correction(stage.iteration.preconditioner(), progress.residual.norm2)?;
        let error = stage.understatement * correction / range;
        let error = self.slowness(progress) * error;

        // Rounding a matrix that is singular gives it a huge solution, which only exact factors tell from a true one.
        let is_exact = self.fallback_chain[self.next - 1].preconditioner == Preconditioner::Direct;
        let rounded = progress.relative(progress.rounded_residual);
        let is_suspect =
            progress.tails.is_some() && !self.matrix.is_definite() && !is_exact && rounded > TOLERABLE_ERROR;
        Ok(if is_suspect { error.max(rounded) } else { error })
    }

    /// The same after a given tolerance has been met. CG's last step is the error before it, and costs nothing.
    pub(super) fn estimate_cheaply(&mut self, progress: &mut Progress) -> Result<f64> {
        let stage = self.stage.as_ref().expect("an estimate follows the iterations of a stage");
        let range = self.range(progress)?;
        if let ([.., before, after], Some(step)) = (&progress.monitor.norms[..], stage.iteration.last_step()?) {
            let error = stage.understatement * step / range;
            if error <= SMALL_STEP.max(100.0 * after / progress.monitor.norms[0]) {
                return Ok(error * (after / before).min(1.0) * self.slowness(progress));
            }
        }
        self.estimate_error(progress, range)
    }

    /// A preconditioner that needed many iterations understates the error. In H(div) and H(curl) this is left
    /// out, as it would magnify the round-off in the potentials.
    fn slowness(&self, progress: &Progress) -> f64 {
        if self.matrix.hierarchy.has_potentials {
            return 1.0;
        }
        // On an indefinite matrix the iterations grow like the condition number itself, and not like its root.
        let condition = progress.monitor.apparent_condition();
        if self.equation.properties.is_positive { condition } else { condition.sqrt() }
    }

    /// An error is compared with the differences in the solution, as an offset says nothing. Fixed unknowns are zero in
    /// it, and so do not count.
    fn range(&self, progress: &Progress) -> Result<f64> {
        let extremes = self.equation.space.extremes(progress.x, 0.0)?;
        let least_share = if progress.b_tail.is_some() { LEAST_RANGE_WITH_TAIL } else { LEAST_RANGE };
        Ok((extremes.most - extremes.least).max(least_share * extremes.largest()).max(f64::MIN_POSITIVE))
    }
}
