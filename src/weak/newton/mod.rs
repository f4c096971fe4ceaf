//! Newton's method, with inexact linear solves, a line search and continuation.
//!
//! It stops when a correction is small beside the range of each field, as that correction is the error. A linear
//! problem takes the same loop, where it is iterative refinement: the residual comes from the form, not from the
//! rounded matrix.

mod forcing;

use std::rc::Rc;
use std::time::Instant;

use halogrid_discretization::{Assembler, State};
use halogrid_linalg::{Convergence, Solve, Timings};

use super::change::{Change, LEAST_RANGE, allow_for_cancellation, changes, ranges, span};
use super::linear::{Linear, Record, recoverable};
use super::scaling::Scaling;
use super::solution::LastStep;
use crate::report::Context;
use crate::{Cause, Comm, Error, Interval, Norm, Report, Result, Tolerance, Vector};

/// The last correction, as a share of its field's range.
pub(super) const FIELD_ERROR: f64 = 1e-6;
/// The same on the way to the full load.
const PATH_ERROR: f64 = 1e-3;
/// The one that is accepted when round-off allows no less.
pub(super) const TOLERABLE_ERROR: f64 = 3e-4;
/// After a correction of this share of a range, the Jacobian is too different for the last preconditioner.
const LARGE_CORRECTION: f64 = 0.05;
/// The bounds on the share of the residual that a linear solve leaves. A linear problem takes one solve at each, and so
/// ends at 1e-10. One solve to nearly that much would run into the round-off in the matrix of a slender body.
pub(super) const TIGHTEST: f64 = 1e-7;
pub(super) const LOOSEST: f64 = 1e-3;
const MAX_ITERATIONS: usize = 40;
/// The least share of a step, and the least increment of the load.
const LEAST_LENGTH: f64 = 1e-9;
const LEAST_INCREMENT: f64 = 1.0 / 1024.0;

/// `F(t, u, u̇) = 0`.
#[derive(Clone, Copy)]
pub(super) struct Equation<'a> {
    pub(super) time: f64,
    /// `(γ, v)` for `u̇ = γ (u − v)`.
    pub(super) rate: Option<(f64, &'a Vector)>,
}

/// An iterate with its rate and its residual, which is zero where the unknowns are not free.
struct Iterate {
    u: Vector,
    rate: Option<Vector>,
    residual: Vector,
}

/// The equations at a share `s` of the way from a start `u₀`: `F(u) = (1 − s) F(u₀)`, and essential values in
/// proportion.
struct Load {
    offset: Option<Vector>,
    values: Vector,
    error: f64,
}

/// A solve under way.
struct Progress<'a> {
    equation: Equation<'a>,
    now: Iterate,
    /// What is taken from each residual.
    offset: Option<Vector>,
    /// The first residual, and the ranges of the fields at the start.
    first: Vector,
    floors: Vec<Interval>,
    /// The relative residual after each iteration, beginning with 1.
    norms: Vec<f64>,
}

/// A step that the line search has taken.
struct Taken {
    /// Where it started.
    last: Iterate,
    /// The share of the correction.
    length: f64,
    /// The factor by which it has cut the residual.
    gain: f64,
    /// The largest share of a range in the whole correction, and the same without the fields that are round-off.
    size: f64,
    error: f64,
}

pub(super) struct Newton {
    pub(super) linear: Linear,
    context: Context,
    pub(super) rtol: Option<f64>,
    /// The essential values, if they are the same at all times.
    values: Option<Vector>,
    /// The size of the first correction of the last solve. That of the next is likely to be similar.
    first_size: f64,
    /// That of the last solve that has converged.
    pub(super) last_step: Option<Rc<LastStep>>,
    pub(super) iterations: usize,
    /// The largest residual at the start of a solve. After a good guess it would be no measure.
    reference: f64,
    /// The largest that any solve has left, over that.
    pub(super) residual: f64,
    pub(super) error: f64,
    /// The seconds in all calls.
    pub(super) seconds: f64,
}

impl Equation<'_> {
    pub(super) fn rate_of(&self, u: &Vector) -> Result<Option<Vector>> {
        let Some((factor, base)) = self.rate else { return Ok(None) };
        let mut rate = u.try_clone()?;
        rate.axpby(-1.0, base, 1.0)?;
        rate.scale(factor).map(|()| Some(rate))
    }

    pub(super) fn state<'a>(&self, u: &'a Vector, rate: Option<&'a Vector>) -> State<'a> {
        State { u, rate, time: self.time, factors: [1.0, self.rate.map_or(0.0, |(factor, _)| factor)] }
    }
}

impl Newton {
    /// The work on `assembler` began at `start`.
    pub(super) fn new(assembler: Rc<Assembler>, options: &Solve, start: Instant) -> Result<Self> {
        let form = assembler.form();
        let unknowns = form.fields().map(|(_, space, copies)| space.unknowns() * copies as u64).sum();
        let context =
            Context::new(form.mesh().comm(), assembler.device().clone(), unknowns, Some(form.mesh().cell_count()))?;
        let rtol = match options.stop.tolerance {
            Tolerance::Automatic => None,
            Tolerance::Relative(rtol) | Tolerance::RelativeToInitial(rtol) if rtol > 0.0 && rtol < 1.0 => Some(rtol),
            other => {
                return Err(Error::Input(format!(
                    "a form takes no tolerance {other:?}; give a relative one below 1, or none"
                )));
            }
        };
        Ok(Self {
            values: (!assembler.has_moving_values()).then(|| assembler.essential_values(0.0)).transpose()?,
            linear: Linear::new(assembler, options),
            context,
            rtol,
            first_size: 1.0,
            last_step: None,
            iterations: 0,
            reference: f64::MIN_POSITIVE,
            residual: 0.0,
            error: 0.0,
            seconds: start.elapsed().as_secs_f64(),
        })
    }

    pub(super) fn assembler(&self) -> &Rc<Assembler> {
        &self.linear.assembler
    }

    pub(super) fn comm(&self) -> &Comm {
        &self.context.comm
    }

    /// Lets `change` replace some data, and passes on whether the Jacobian depends on them.
    pub(super) fn change(&mut self, change: impl FnOnce(&Assembler) -> Result<bool>) -> Result<bool> {
        let has_new_jacobian = self.comm().together(|| change(self.assembler()))?;
        self.linear.is_outdated |= has_new_jacobian;
        Ok(has_new_jacobian)
    }

    /// Solves from the guess in `u`. If that fails, the load is applied in steps.
    pub(super) fn solve(&mut self, equation: Equation, u: &mut Vector) -> Result<()> {
        let Err(failure) = recoverable(self.attempt(equation, u))? else { return Ok(()) };
        if self.assembler().is_linear() {
            return Err(failure);
        }
        let (start, first) = (Instant::now(), self.evaluate(equation, u.try_clone()?, None)?);
        let (values, mut reached, mut increment) = (self.values_at(equation.time)?, 0.0, 0.5);
        let is_hopeless = !first.residual.norm(Norm::Max, self.comm())?.is_finite();
        while !is_hopeless && increment >= LEAST_INCREMENT && reached < 1.0 {
            let share = f64::min(1.0, reached + increment);
            let mut values = values.rounded(share)?;
            values.axpby(1.0 - share, &first.u, 1.0)?;
            let error = if share < 1.0 { PATH_ERROR } else { FIELD_ERROR };
            let load = Load { offset: Some(first.residual.rounded(1.0 - share)?), values, error };
            match recoverable(self.iterate(equation, load, u))? {
                Ok(solution) => (*u, reached, increment) = (solution, share, 1.5 * increment),
                Err(_) => increment = 0.5 * (share - reached),
            }
            tracing::info!("continuation has reached {:.1}% of the load", 100.0 * reached);
        }
        self.seconds += start.elapsed().as_secs_f64();
        if reached == 1.0 {
            let note = "Newton's method needed the load in steps".to_string();
            let notes = &mut self.linear.record.notes;
            notes.extend((!notes.contains(&note)).then_some(note));
            return Ok(());
        }
        let path = if is_hopeless {
            String::new()
        } else {
            format!(". With the load in steps it got to {:.1}% of that", 100.0 * reached)
        };
        Err(failure.cause().error(format!(
            "Newton's method failed: {failure}{path}. Check that a solution exists, or give initial values that are \
             nearer to it"
        )))
    }

    /// The same without steps. `u` stays as it is if that fails.
    pub(super) fn attempt(&mut self, equation: Equation, u: &mut Vector) -> Result<()> {
        let start = Instant::now();
        let load = Load { offset: None, values: self.values_at(equation.time)?, error: FIELD_ERROR };
        let outcome = self.iterate(equation, load, u).map(|solution| *u = solution);
        self.seconds += start.elapsed().as_secs_f64();
        outcome
    }

    fn values_at(&self, time: f64) -> Result<Vector> {
        self.values.as_ref().map_or_else(|| self.assembler().essential_values(time), Vector::try_clone)
    }

    fn evaluate(&self, equation: Equation, u: Vector, offset: Option<&Vector>) -> Result<Iterate> {
        let rate = equation.rate_of(&u)?;
        let mut residual =
            self.assembler().residual(equation.state(&u, rate.as_ref()))?.weighed(self.assembler().mask())?;
        offset.map_or(Ok(()), |offset| residual.axpby(-1.0, offset, 1.0))?;
        Ok(Iterate { u, rate, residual })
    }

    fn iterate(&mut self, equation: Equation, load: Load, start: &Vector) -> Result<Vector> {
        let (comm, is_linear, tolerance) = (self.comm().clone(), self.assembler().is_linear(), load.error);
        let (mut progress, mut jump) = self.begin(equation, load, start)?;
        let first_norm = progress.first.norm(Norm::L2, &comm)?;
        // The last correction's size and the factor by which it cut the residual, and the steps that were cut very
        // short.
        let (mut last_size, mut last_gain, mut short_steps) = (self.first_size.clamp(tolerance, 1.0), 1.0, 0);
        for iteration in 0..MAX_ITERATIONS {
            let (state, expected) =
                (equation.state(&progress.now.u, progress.now.rate.as_ref()), last_size * last_gain);
            if iteration == 0 || expected > tolerance || self.rtol.is_some() {
                self.linear.update(state)?;
            }
            let scaling = self.linear.prepare(state)?;
            let reduction = self.forcing_term(
                last_gain,
                tolerance / expected,
                progress.norms[iteration],
                self.safe_reduction(&progress, &scaling)?,
            );
            let mut step = self.linear.solve(state, &progress.now.residual, reduction)?;
            if iteration == 0 && !is_linear && self.assembler().structure().iter().any(|field| field.primal.is_some()) {
                self.refine_first_step(state, &progress.now.residual, reduction, &mut step)?;
            }
            step.scale(-1.0)?;
            let has_jumped = jump.take().map(|jump| step.axpby(1.0, &jump, 1.0)).transpose()?.is_some();
            self.iterations += 1;
            let Taken { last, length, gain, size, error } =
                self.line_search(&mut progress, &step, is_linear || has_jumped, &scaling)?;

            let rest = scaling.residual(&progress.now.residual)?.weighed(&scaling.backward)?.norm(Norm::L2, &comm)?;
            let residual = if first_norm > 0.0 { rest / first_norm } else { 0.0 };
            progress.norms.push(residual);
            tracing::debug!(iteration, length, size, residual, "Newton");
            if iteration == 0 {
                self.first_size = size;
            }
            let has_stalled = iteration > 0 && gain > 0.3 && size > 0.3 * last_size;
            let is_done = match self.rtol {
                Some(rtol) => residual <= rtol,
                None => length == 1.0 && (size <= tolerance || gain == 0.0 || has_stalled && error <= TOLERABLE_ERROR),
            };
            if is_done {
                if self.rtol.is_none() {
                    self.linear.ensure_resolved(equation.state(&last.u, last.rate.as_ref()))?;
                }
                self.reference = self.reference.max(first_norm);
                self.residual = self.residual.max(rest / self.reference);
                self.error = self.error.max(error * gain.clamp(LOOSEST, 1.0));
                let (factors, step) = (equation.state(&last.u, None).factors, step.rounded(length)?);
                self.last_step = Some(Rc::new(LastStep { u: last.u, rate: last.rate, factors, step }));
                return self.finish(progress);
            }
            if has_stalled && (is_linear && iteration >= 4 || error <= FIELD_ERROR) {
                return Err(Cause::Precision.error(format!(
                    "the corrections stay at {error:.1e} of the solution's range, and the residual at {residual:.1e}: \
                     double precision cannot resolve this problem, or it has no unique solution; lessen the contrast, \
                     give a value or a mass that holds every part, or ask for a larger `rtol`"
                )));
            }
            short_steps = if length < 0.01 { short_steps + 1 } else { 0 };
            if short_steps == 4 {
                return Err(stalled("its steps have become very short", &progress.norms));
            }
            if !is_linear && length * error > LARGE_CORRECTION {
                self.linear.retire_preconditioner();
            }
            last_size = if length == 1.0 { size.min(1.0) } else { 1.0 };
            last_gain = gain.clamp(if has_jumped && !is_linear { LOOSEST } else { f64::MIN_POSITIVE }, 1.0);
        }
        Err(stalled(&format!("it has not converged in {MAX_ITERATIONS} iterations"), &progress.norms))
    }

    /// Also returns the jump of the fixed unknowns to their values, if there is one. The first residual has its effect,
    /// so that the first step moves the free unknowns with them.
    fn begin<'a>(
        &mut self,
        equation: Equation<'a>,
        load: Load,
        start: &Vector,
    ) -> Result<(Progress<'a>, Option<Vector>)> {
        let (assembler, Load { mut offset, values: mut jump, .. }) = (self.assembler().clone(), load);
        let mut now = self.evaluate(equation, start.try_clone()?, offset.as_ref())?;
        self.ensure_finite(&now.residual, "the residual at the start")?;
        jump.axpby(-1.0, start, 1.0)?;
        jump.weigh(-1.0, assembler.mask(), &jump.try_clone()?, 1.0)?;
        let has_jump = jump.norm(Norm::Max, self.comm())? > 0.0;
        if has_jump || self.iterations == 0 {
            let image = assembler.product(equation.state(start, now.rate.as_ref()), &jump)?;
            self.ensure_finite(&image, "the Jacobian at the start")?;
            now.residual.weigh(1.0, assembler.mask(), &image, 1.0)?;
        }
        let mut leave_out = |part: Option<Vector>, residual: &mut Vector| {
            let Some(mut part) = part else { return Ok(()) };
            residual.axpby(-1.0, &part, 1.0)?;
            offset.iter().try_for_each(|offset| part.axpby(1.0, offset, 1.0))?;
            offset = Some(part);
            Ok::<_, Error>(())
        };
        let Linear { leaks, gauges, .. } = &mut self.linear;
        leave_out(leaks.at(&assembler, equation.state(start, now.rate.as_ref()))?, &mut now.residual)?;
        leave_out(gauges.left_out(&assembler, equation.time, &now.residual)?, &mut now.residual)?;
        let (first, floors) = (now.residual.try_clone()?, ranges(&assembler, start)?);
        Ok((Progress { equation, now, offset, first, floors, norms: vec![1.0] }, has_jump.then_some(jump)))
    }

    /// Halves a step until it lowers the residual by Armijo's rule, unless it `is_sure`, and takes it.
    fn line_search(&self, progress: &mut Progress, step: &Vector, is_sure: bool, scaling: &Scaling) -> Result<Taken> {
        let merit = |residual: &Vector| scaling.residual(residual)?.norm(Norm::L2, self.comm());
        let (before, mut length) = (merit(&progress.now.residual)?, 1.0);
        loop {
            let mut u = progress.now.u.try_clone()?;
            u.axpby(length, step, 1.0)?;
            let ranges = ranges(self.assembler(), &u)?.into_iter().zip(&progress.floors);
            let mut spans = Vec::from_iter(ranges.map(|(own, floor)| span(own).max(LEAST_RANGE * floor.magnitude())));
            let next = self.evaluate(progress.equation, u, progress.offset.as_ref())?;
            let after = merit(&next.residual)?;
            let mut found = changes(self.assembler(), step, &next.u, &spans, scaling)?;
            let is_large = found.iter().any(|change| change.share > TOLERABLE_ERROR);
            if length == 1.0 && after > 0.1 * before && is_large {
                let Iterate { u, rate, residual } = &progress.now;
                let state = progress.equation.state(u, rate.as_ref());
                allow_for_cancellation(self.assembler(), state, residual, scaling, &mut spans)?;
                found = changes(self.assembler(), step, &next.u, &spans, scaling)?;
            }
            let largest =
                |counts: fn(&&Change) -> bool| found.iter().filter(counts).map(|own| own.share).fold(0.0, f64::max);
            let (size, error) = (largest(|_| true), largest(|change| !change.is_negligible));

            let is_sure = is_sure || error <= TOLERABLE_ERROR && length == 1.0;
            let is_lower = after <= (1.0 - 1e-4 * length) * before;
            if after.is_finite() && (is_sure || is_lower || after <= 1e-12 * merit(&progress.first)?) {
                let gain = if before > 0.0 { after / before } else { 0.0 };
                return Ok(Taken { last: std::mem::replace(&mut progress.now, next), length, gain, size, error });
            }
            if is_sure || length < LEAST_LENGTH {
                self.ensure_finite(&next.residual, "the residual after a step")?;
                return Err(stalled("no step along its direction lowers the residual", &progress.norms));
            }
            length *= 0.5;
        }
    }

    /// The solution, without what nothing determines.
    fn finish(&mut self, Progress { now: Iterate { mut u, residual, .. }, first, .. }: Progress) -> Result<Vector> {
        let Linear { assembler, null, gauges, .. } = &mut self.linear;
        null.ensure_balance(assembler, &first, &residual)?;
        null.centre(&mut u, assembler.layout().comm())?;
        gauges.fix(assembler, &mut u).map(|()| u)
    }

    fn ensure_finite(&self, vector: &Vector, what: &str) -> Result<()> {
        if vector.norm(Norm::Max, self.comm())?.is_finite() {
            return Ok(());
        }
        let entry = vector.download()?.iter().position(|value| !value.is_finite());
        let place = entry.map(|entry| self.assembler().place_of(entry)).map(|(name, point)| (name.to_string(), point));
        let (name, [x, y, z]) = self.comm().all_reduce(place, Option::or)?.unwrap_or_default();
        Err(Cause::Breakdown.error(format!(
            "{what} is not finite in the equation of `{name}`, around ({x:.4}, {y:.4}, {z:.4}); look for a division by \
             zero, or the root or the logarithm of a negative number"
        )))
    }

    /// With the iterations and the seconds of all solves so far, and the largest residual and error of any.
    pub(super) fn report(&self, u: &Vector) -> Result<Report> {
        let Record { method, notes, history, iterations, seconds } = &self.linear.record;
        let convergence = Convergence {
            failure: None,
            relative_residual: self.residual,
            error_estimate: Some(self.error),
            contrast: None,
            norms: Vec::new(),
            history: history.clone(),
            method: if method.is_empty() { "none, as the start is the solution".into() } else { method.clone() },
            preconditioners: Vec::new(),
            notes: notes.clone(),
            seconds: Timings { assemble: (self.seconds - seconds.setup - seconds.solve).max(0.0), ..*seconds },
        };
        let report = self.context.report(convergence, u.norm(Norm::L2, self.comm())?)?;
        let newton_iterations = (!self.assembler().is_linear()).then_some(self.iterations);
        Ok(Report { iterations: *iterations, newton_iterations, ..report })
    }
}

fn stalled(what: &str, norms: &[f64]) -> Error {
    let last = norms[norms.len().saturating_sub(5)..].iter().map(|norm| format!("{norm:.1e}"));
    Cause::Breakdown.error(format!("{what}, and the last relative residuals were {}", Vec::from_iter(last).join(", ")))
}
