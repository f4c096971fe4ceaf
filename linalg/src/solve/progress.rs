//! The outer loop of one solve: iterate, judge by the true residual, and go on or give up.

use std::mem::take;

use halogrid_comm::{Cause, Failure, Result, ensure_input};

use super::equation::Measure;
use super::options::{Preconditioner, Stop, Tolerance};
use super::plan::{Cycle, Plan};
use super::{Convergence, Setup, Timings};
use crate::krylov::{Ending, Monitor, Observer, RequiredProgress, Vector};

/// A stall is laid to round-off only if the residual has fallen by this much before it.
const PROGRESS: f64 = 1e-3;
/// A recurrence has lost touch with the true residual if that is this many times larger.
const DRIFT: f64 = 10.0;

/// Why a stage did not meet the tolerance.
pub(super) enum Miss {
    Limit,
    /// Its recurrence meets the tolerance, again and again, but the solution gets no better.
    Stall,
    Failed(String),
}

/// A solve under way.
pub(super) struct Progress<'a> {
    pub(super) b: &'a Vector,
    /// What rounding has taken from `b`, if the caller knows that.
    pub(super) b_tail: Option<&'a [f64]>,
    pub(super) x: &'a mut Vector,
    /// Present once the solve has gone on to iterative refinement.
    pub(super) tails: Option<Tails>,
    pub(super) stop: Stop,
    /// What the tolerance is relative to.
    reference: Measure,
    pub(super) monitor: Monitor,
    /// The residual of the iterate, and that of `x` without its tail.
    pub(super) residual: Measure,
    pub(super) rounded_residual: Measure,
    /// The estimate of the iterate's error, if one has been made.
    pub(super) error: Option<f64>,
    best: Option<Checkpoint>,
}

/// The digits of `b` and `x` that lie beyond double precision.
pub(super) struct Tails {
    pub(super) b: Option<Vector>,
    pub(super) x: Vector,
}

/// An iterate to return to if those after it are worse.
struct Checkpoint {
    /// `None` is zero.
    x: Option<Vector>,
    tail: Option<Vector>,
    error: Option<f64>,
    shortfall: f64,
}

impl Progress<'_> {
    /// A residual over its reference, in the norm asked for or with rows of one size: whichever is worse.
    pub(super) fn relative(&self, residual: Measure) -> f64 {
        let ratio = |norm: f64, reference: f64| if norm == 0.0 { 0.0 } else { norm / reference };
        let (plain, scaled) =
            (ratio(residual.asked, self.reference.asked), ratio(residual.scaled, self.reference.scaled));
        if residual.norm2.is_finite() { plain.max(scaled) } else { f64::INFINITY }
    }

    pub(super) fn has_drifted(&self) -> bool {
        self.relative(self.residual) * self.reference.asked > DRIFT * self.monitor.last_norm()
    }

    fn is_automatic(&self) -> bool {
        self.stop.tolerance == Tolerance::Automatic
    }
}

impl Setup {
    /// Returns the tail of `x` too, if refinement has found one. The caller adds the seconds.
    pub(super) fn iterate(
        &mut self,
        (b, b_tail): (&Vector, Option<&[f64]>),
        x: &mut Vector,
        is_zero: bool,
        stop: Stop,
        observer: Option<Observer>,
    ) -> Result<(Convergence, Option<Vector>)> {
        let of_b = self.measure_rhs(b, stop.norm)?;
        let first = if is_zero {
            self.equation.start(b).map(|()| of_b)?
        } else {
            if of_b.norm2 == 0.0 && matches!(stop.tolerance, Tolerance::Automatic | Tolerance::Relative(_)) {
                self.equation.space.axpby(1.0, b, 0.0, x)?;
            }
            self.equation.residual(b, x, stop.norm)?
        };
        ensure_input!(first.norm2.is_finite(), "the guess holds a value that is not finite, or is far too large");
        let reference = match stop.tolerance {
            Tolerance::Automatic | Tolerance::Relative(_) => of_b,
            Tolerance::RelativeToInitial(_) => first,
            Tolerance::Absolute(_) => Measure { norm2: 1.0, asked: 1.0, scaled: f64::INFINITY },
        };
        let mut progress = Progress {
            b,
            b_tail,
            x,
            tails: None,
            stop,
            reference,
            monitor: Monitor::new(first.asked, reference.asked, stop.max_iterations, observer),
            residual: first,
            rounded_residual: first,
            error: None,
            best: None,
        };
        if self.equation.needs_settling() {
            self.settle(&mut progress)?;
        }
        let guess = (!is_zero).then(|| self.equation.space.copy_of(progress.x)).transpose()?;
        progress.best = Some(Checkpoint { x: guess, tail: None, error: None, shortfall: self.shortfall(&progress) });

        let (plan, given_up) = (self.next, self.given_up.len());
        let failure = self.run_fallback_chain(&mut progress)?;
        if failure.is_none() && !progress.is_automatic() {
            progress.error = Some(self.estimate_cheaply(&mut progress)?);
        }
        let notes = [&self.equation.notes[..], &self.given_up].concat();
        let method = self.method.clone();
        let preconditioners = self.tried.clone();
        if failure.is_some() {
            self.given_up.truncate(given_up);
            // If no plan was of use, the next solve has no reason to prefer the last.
            self.stage.take_if(|_| self.next != plan);
        }
        let (mut norms, residual) = (take(&mut progress.monitor.norms), progress.rounded_residual);
        if let [_, .., last] = &mut norms[..] {
            *last = residual.asked;
        }
        // Only a caller who gives a tail takes one.
        let rounding = if progress.tails.is_some() && b_tail.is_none() { f64::EPSILON } else { 0.0 };
        let convergence = Convergence {
            failure,
            relative_residual: if residual.norm2 == 0.0 { 0.0 } else { residual.norm2 / of_b.norm2 },
            error_estimate: progress.error.map(|error| error.max(rounding)),
            contrast: self.equation.conservation_contrast(),
            history: norms[1..].iter().map(|norm| norm / reference.asked).collect(),
            norms,
            method,
            preconditioners,
            notes,
            seconds: Timings::default(),
        };
        Ok((convergence, progress.tails.map(|tails| tails.x)))
    }

    /// Runs one stage after another, and returns why none met the tolerance.
    fn run_fallback_chain(&mut self, progress: &mut Progress) -> Result<Option<Failure>> {
        let (start, first_plan) = (progress.relative(progress.residual), self.next);
        // Why a stage stalled at round-off, if one has.
        let mut stall = None;
        loop {
            let miss =
                if progress.is_automatic() { self.reduce_error(progress) } else { self.reduce_residual(progress) };
            let Some(miss) = miss? else { return Ok(None) };
            let (relative, iterations) = (progress.relative(progress.residual), progress.monitor.iterations());
            if let Some(row) = self.equation.unbalanced_row()? {
                return Ok(Some(Cause::Singular.failure(format!(
                    "the matrix is singular, and the right-hand side is incompatible with it: a part of relative size \
                     {relative:.1e} cannot be matched, chiefly on the floating piece that holds row {row}; make the \
                     sources on each such piece sum to zero, or fix one of its unknowns"
                ))));
            }
            // A singular matrix breaks the cycle in double precision. A stall tells nothing of the kind.
            self.may_be_singular &= matches!(miss, Miss::Failed(_));
            // A caller who takes a few steps of one method wants their result, whatever its residual.
            let is_cut_short = matches!(miss, Miss::Limit) && self.next == first_plan;
            if !is_cut_short {
                self.keep_best(progress)?;
            }
            let is_good_enough = progress.is_automatic() && self.is_good_enough(progress)?;
            if is_good_enough && (matches!(miss, Miss::Limit) || !self.has_sharper_plan(progress)?) {
                return Ok(None);
            }

            let (relative, has_stalled) = (progress.relative(progress.residual), stall.is_some());
            let is_stall = matches!(miss, Miss::Stall);
            let is_round_off = is_stall && (relative <= PROGRESS * start || relative < 1e-6);
            let state = match progress.error {
                Some(error) => format!("the residual is {relative:.1e} and the estimated error {error:.1e}"),
                None => format!("the residual is still {relative:.1e}"),
            };
            let reason = match miss {
                Miss::Limit => {
                    return Ok(Some(
                        Cause::IterationLimit.failure(format!("{state} at the limit of {iterations} iterations")),
                    ));
                }
                Miss::Stall if progress.is_automatic() => {
                    format!("{state} after {iterations} iterations, and neither falls")
                }
                Miss::Stall => format!(
                    "the true residual stalls at {relative:.1e} after {iterations} iterations, above the tolerance {:.1e}",
                    progress.stop.tolerance.value()
                ),
                Miss::Failed(reason) => reason,
            };
            if is_round_off {
                stall = Some(reason.clone());
            }
            self.give_up(&format!("{} ({reason})", self.method));
            // A caller who limits the iterations often asks for more than can be had, in solve after solve.
            let is_settled = has_stalled || progress.stop.max_iterations.is_some() && relative < 1e-10 * start;
            let is_hopeless = is_round_off && is_settled && !self.has_sharper_plan(progress)?;
            if is_hopeless || !self.has_plans() || self.set_up_next()?.is_some() {
                return Ok((!is_good_enough).then(|| self.explain_failure(progress, stall, &reason)));
            }
        }
    }

    /// Whether the next plan may reach a smaller error than one that has stalled: it is multigrid in
    /// double precision, or exact. Without refinement, the stall is that of the residual itself.
    fn has_sharper_plan(&self, progress: &Progress) -> Result<bool> {
        match self.next_plan().map(|(_, plan)| plan).filter(|_| progress.tails.is_some()) {
            Some(Plan { preconditioner: Preconditioner::Amg, cycle, .. }) => {
                Ok(matches!(cycle, Cycle::Mixed | Cycle::Double))
            }
            Some(Plan { cost_limit: Some(cost_limit), .. }) => self.has_exact_factors(cost_limit),
            _ => Ok(false),
        }
    }

    /// Where a recurrence has drifted from the true residual, the method starts again from the latter.
    /// Under the automatic tolerance, the first drift is left to refinement.
    pub(super) fn reduce_residual(&mut self, progress: &mut Progress) -> Result<Option<Miss>> {
        let tolerance = progress.stop.tolerance.value();
        // The true residual when the recurrence last met its goal.
        let mut met = f64::INFINITY;
        let mut relative = progress.relative(progress.residual);
        while relative > tolerance {
            if progress.monitor.is_used_up() {
                return Ok(Some(Miss::Limit));
            }
            let most = if met.is_finite() { 0.25 } else { 1.0 };
            self.pass(progress, (tolerance / relative).clamp(f64::EPSILON, most))?;
            relative = progress.relative(progress.residual);
            match &progress.monitor.ending {
                _ if relative <= tolerance => {}
                Some(Ending::Failed(reason)) => return Ok(Some(Miss::Failed(reason.clone()))),
                _ if relative.is_infinite() => return Ok(Some(Miss::Failed("the iterate overflowed".into()))),
                Some(Ending::Met) if self.solve.is_refined && relative <= PROGRESS => break,
                Some(Ending::Met) if progress.is_automatic() || relative > 0.5 * met => return Ok(Some(Miss::Stall)),
                Some(Ending::Met) => met = relative,
                None if progress.is_automatic() && progress.has_drifted() => return Ok(Some(Miss::Stall)),
                Some(Ending::Limit) | None => {}
            }
        }
        Ok(None)
    }

    /// Iterates until the method's own residual has fallen by `reduction`, or until it restarts or fails.
    pub(super) fn pass(&mut self, progress: &mut Progress, reduction: f64) -> Result<()> {
        let is_last = !self.has_plans();
        progress.monitor.switch_test = self.switch_to_direct()?;
        let stage = self.stage.as_mut().expect("a solve begins with a stage, and ends when there is none");
        let required =
            if is_last && progress.stop.max_iterations.is_some() { RequiredProgress::NONE } else { stage.required };
        let asked = progress.relative(progress.residual) * progress.reference.asked;
        let (a, r, norm) = self.equation.scaled_system(progress.residual.norm2, progress.tails.is_some())?;
        if progress.monitor.begin(norm, asked, reduction, required) {
            if progress.tails.is_some() {
                progress.monitor.show_corrections_of(progress.x)?;
            }
            let corrected = progress.tails.as_mut().map_or(&mut *progress.x, |tails| &mut tails.x);
            stage.iteration.improve(a, r, corrected, &mut progress.monitor)?;
        }
        self.settle(progress)
    }

    /// Solves the fixed rows, takes the null vectors out of the iterate, and recomputes its residual.
    fn settle(&mut self, progress: &mut Progress) -> Result<()> {
        progress.error = None;
        if self.equation.has_fixed_rows() {
            self.update_residual(progress)?;
        }
        self.equation.settle(progress.tails.as_mut().map_or(&mut *progress.x, |tails| &mut tails.x))?;
        self.update_residual(progress)
    }

    pub(super) fn update_residual(&mut self, progress: &mut Progress) -> Result<()> {
        let norm = progress.stop.norm;
        [progress.rounded_residual, progress.residual] = match &mut progress.tails {
            Some(tails) => self.equation.precise_residual(progress.b, progress.x, tails, norm)?,
            None => [self.equation.residual(progress.b, progress.x, norm)?; 2],
        };
        Ok(())
    }

    /// Remembers the iterate if it is the best so far, and tells whether it is.
    pub(super) fn checkpoint(&self, progress: &mut Progress) -> Result<bool> {
        let (space, shortfall) = (&self.equation.space, self.shortfall(progress));
        let is_best = progress.best.as_ref().is_none_or(|best| shortfall <= best.shortfall);
        if is_best {
            let tail = progress.tails.as_ref().map(|tails| space.copy_of(&tails.x)).transpose()?;
            progress.best =
                Some(Checkpoint { x: Some(space.copy_of(progress.x)?), tail, error: progress.error, shortfall });
        }
        Ok(is_best)
    }

    /// Returns to the best iterate so far, unless that is the present one.
    fn keep_best(&mut self, progress: &mut Progress) -> Result<()> {
        let (false, Some(best)) = (self.checkpoint(progress)?, &progress.best) else { return Ok(()) };
        let (space, error) = (&self.equation.space, best.error);
        let restored = |kept: &Option<Vector>| kept.as_ref().map_or_else(|| space.vector(), |x| space.copy_of(x));
        space.axpby(1.0, &restored(&best.x)?, 0.0, progress.x)?;
        if let Some(tails) = &mut progress.tails {
            tails.x = restored(&best.tail)?;
        }
        self.settle(progress)?;
        progress.error = error;
        Ok(())
    }

    /// `stall` is the reason of the last stage that stalled at round-off, and `reason` that of the very last.
    fn explain_failure(&self, progress: &Progress, stall: Option<String>, reason: &str) -> Failure {
        match stall {
            Some(stall) if !progress.is_automatic() => Cause::Precision.failure(format!(
                "{stall}: round-off in double precision allows no less for this matrix; ask for a larger tolerance \
                 (`rtol`), or for none"
            )),
            None if !(progress.is_automatic() && self.equation.has_extreme_contrast()) => {
                Cause::Breakdown.failure(self.explain(reason))
            }
            _ => {
                let contrast = self.equation.conservation_contrast().filter(|&contrast| contrast > 1e3);
                let contrast = contrast.map_or(String::new(), |c| format!(", whose coefficients differ by {c:.0e}"));
                Cause::Precision.failure(format!(
                    "{}: double precision cannot resolve this problem{contrast}; lessen the contrast, or give a \
                     condition to each part that only weak links hold",
                    stall.as_deref().unwrap_or(reason)
                ))
            }
        }
    }

    /// What was seen and tried, and what else to try.
    pub(super) fn explain(&self, reason: &str) -> String {
        if self.matrix.is_definite() {
            return format!(
                "{reason}; check that the coefficients are positive, and that every connected part has an essential \
                 boundary, sources that balance, or a mass or Robin term; double precision cannot resolve one \
                 below 1e-16 of the rest"
            );
        }
        let advice = match (self.solve.is_forced(), self.equation.other_null.is_empty()) {
            (true, _) => "leave the choice of method and preconditioner to the solver",
            (_, false) => "check that the right-hand side is compatible with the null space",
            _ => "check that the matrix is not singular, or try ILUT with a larger fill limit, AMD and a later restart",
        };
        let lines = self.equation.notes.iter().chain(&self.given_up).map(|line| format!("\n  {line}"));
        format!("the solve did not converge; {advice}{}", String::from_iter(lines))
    }
}
