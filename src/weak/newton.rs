//! Newton's method, with inexact linear solves, a line search and continuation.
//!
//! It stops when a correction is small beside the range of each field, as that correction is the error. A linear problem
//! takes the same loop, where it is iterative refinement: the residual comes from the form, not from the rounded matrix.

use std::rc::Rc;
use std::time::Instant;

use halogrid_discretization::{Assembler, State};
use halogrid_linalg::backend::VectorOps;
use halogrid_linalg::{Convergence, Solve, Timings};
use nalgebra::{DMatrix, DVector};

use super::linear::{Linear, Record, Scaling, recoverable};
use super::solution::LastStep;
use crate::report::Context;
use crate::{Cause, Comm, Error, Interval, Norm, Report, Result, Tolerance, Vector};

/// The last correction, as a share of its field's range.
const FIELD_ERROR: f64 = 1e-6;
/// The same on the way to the full load.
const PATH_ERROR: f64 = 1e-3;
/// The one that is accepted when round-off allows no less.
const TOLERABLE_ERROR: f64 = 3e-4;
/// A range counts as no less than this share of the field's size.
const LEAST_RANGE: f64 = 1e-6;
/// A field that is this small beside all of them, when scaled, is round-off.
const NEGLIGIBLE: f64 = 1e-8;
/// The bounds on the share of the residual that a linear solve leaves.
const TIGHTEST: f64 = 1e-9;
const LOOSEST: f64 = 1e-3;
const MAX_ITERATIONS: usize = 40;
/// The halvings of a step, and of the increment of the load.
const MAX_HALVINGS: usize = 30;
const LEAST_INCREMENT: f64 = 1.0 / 1024.0;
/// The loads on a floating field balance if their sum is this share of their size, which leaves room for interpolation.
const IMBALANCE: f64 = 1e-3;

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

/// The equations at a share `s` of the way from a start `u₀`: `F(u) = (1 − s) F(u₀)`, and essential values in proportion.
struct Load {
    offset: Option<Vector>,
    values: Vector,
    error: f64,
}

pub(super) struct Newton {
    pub(super) linear: Linear,
    context: Context,
    rtol: Option<f64>,
    /// The essential values, if they are the same at all times.
    values: Option<Vector>,
    /// For each null vector, the most that the loads along it have amounted to without their signs.
    gross_loads: Vec<f64>,
    /// That of the last solve that has converged.
    pub(super) last_step: Option<Rc<LastStep>>,
    pub(super) iterations: usize,
    /// The largest that any solve has left.
    pub(super) residual: f64,
    pub(super) error: f64,
    /// The seconds in all calls.
    pub(super) seconds: f64,
}

/// How large a change of one field is.
pub(super) struct Change {
    /// Its largest entry over the field's range.
    pub(super) share: f64,
    /// Whether the field itself is round-off.
    pub(super) is_negligible: bool,
}

impl Equation<'_> {
    pub(super) const STEADY: Self = Self { time: 0.0, rate: None };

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
            gross_loads: Vec::new(),
            last_step: None,
            iterations: 0,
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
            match recoverable(self.iterate(equation, &load, u))? {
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
            "Newton's method failed: {failure}{path}. Check that a solution exists, or give initial values that are nearer to it"
        )))
    }

    /// The same without steps. `u` stays as it is if that fails.
    pub(super) fn attempt(&mut self, equation: Equation, u: &mut Vector) -> Result<()> {
        let start = Instant::now();
        let load = Load { offset: None, values: self.values_at(equation.time)?, error: FIELD_ERROR };
        let outcome = self.iterate(equation, &load, u).map(|solution| *u = solution);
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

    fn iterate(&mut self, equation: Equation, load: &Load, start: &Vector) -> Result<Vector> {
        let (assembler, comm) = (self.assembler().clone(), self.comm().clone());
        let mut now = self.evaluate(equation, start.try_clone()?, load.offset.as_ref())?;
        self.ensure_finite(&now.residual, "the residual at the start")?;
        // The first step takes the fixed unknowns to their values, and the free ones with them.
        let mut jump = load.values.try_clone()?;
        jump.axpby(-1.0, start, 1.0)?;
        jump.weigh(-1.0, assembler.mask(), &jump.try_clone()?, 1.0)?;
        let has_jump = jump.norm(Norm::Max, &comm)? > 0.0;
        let image = assembler.product(equation.state(start, now.rate.as_ref()), &jump)?;
        self.ensure_finite(&image, "the Jacobian at the start")?;
        now.residual.weigh(1.0, assembler.mask(), &image, 1.0)?;

        let (first, floors) = (now.residual.try_clone()?, self.ranges(start)?);
        let first_norm = first.norm(Norm::L2, &comm)?;
        // The last correction's size and the factor by which it cut the residual, and the steps that were cut very short.
        let (mut last_size, mut last_gain, mut short_steps) = (1.0, 1.0, 0);
        let mut norms = vec![1.0];
        for iteration in 0..MAX_ITERATIONS {
            let state = equation.state(&now.u, now.rate.as_ref());
            let expected = last_size * last_gain;
            if expected > load.error || self.rtol.is_some() {
                self.linear.update(state)?;
            }
            let scaling = self.linear.prepare(state)?;
            // Eisenstat and Walker's second choice, but no more digits than the end needs. Behind a weak link an error
            // leaves a residual that is smaller by the contrast.
            let wanted = if assembler.is_linear() { 0.0 } else { last_gain * last_gain };
            let reduction = match self.rtol {
                Some(rtol) => wanted.max(0.5 * rtol / norms[iteration]).min(LOOSEST.max(rtol)),
                None => wanted
                    .max(1e-4 * load.error / expected)
                    .clamp(TIGHTEST, LOOSEST)
                    .min(1e2 / scaling.contrast)
                    .max(1e-14),
            };
            let mut step = self.linear.solve(state, &now.residual, reduction)?;
            self.iterations += 1;
            let is_first_jump = has_jump && iteration == 0;
            step.axpby(f64::from(is_first_jump), &jump, -1.0)?;

            let merit = |residual: &Vector| scaling.residual(residual)?.norm(Norm::L2, &comm);
            let (before, floor) = (merit(&now.residual)?, 1e-12 * merit(&first)?);
            let (mut length, mut halvings) = (1.0, 0);
            let (last, changes, gain) = loop {
                let mut u = now.u.try_clone()?;
                u.axpby(length, &step, 1.0)?;
                let ranges = Vec::from_iter(
                    self.ranges(&u)?
                        .into_iter()
                        .zip(&floors)
                        .map(|(own, floor)| span(own).max(LEAST_RANGE * floor.magnitude())),
                );
                let changes = self.changes(&step, &u, &ranges, &scaling)?;
                let next = self.evaluate(equation, u, load.offset.as_ref())?;
                let after = merit(&next.residual)?;
                let is_small = changes.iter().all(|change| change.share <= TOLERABLE_ERROR || change.is_negligible);
                let is_sure = assembler.is_linear() || is_first_jump || is_small && halvings == 0;
                if after.is_finite() && (is_sure || after <= floor.max((1.0 - 1e-4 * length) * before)) {
                    break (
                        std::mem::replace(&mut now, next),
                        changes,
                        if before > 0.0 { after / before } else { 0.0 },
                    );
                }
                if is_sure || halvings == MAX_HALVINGS {
                    self.ensure_finite(&next.residual, "the residual after a step")?;
                    return Err(stalled("no step along its direction lowers the residual", &norms));
                }
                (length, halvings) = (0.5 * length, halvings + 1);
            };

            let largest = |counts: fn(&&Change) -> bool| {
                changes.iter().filter(counts).map(|change| change.share).fold(0.0, f64::max)
            };
            let (size, error) = (largest(|_| true), largest(|change| !change.is_negligible));
            let residual = scaling.residual(&now.residual)?.weighed(&scaling.backward)?.norm(Norm::L2, &comm)?;
            norms.push(if first_norm > 0.0 { residual / first_norm } else { 0.0 });
            tracing::debug!(iteration, length, size, residual = norms[iteration + 1], "Newton");
            let has_stalled = iteration > 0 && gain > 0.3 && size > 0.3 * last_size;
            let is_done = match self.rtol {
                Some(rtol) => norms[iteration + 1] <= rtol,
                None => halvings == 0 && (size <= load.error || gain == 0.0 || has_stalled && error <= TOLERABLE_ERROR),
            };
            if is_done {
                self.ensure_balance(&first, &now.residual)?;
                self.residual = self.residual.max(norms[iteration + 1]);
                self.error = self.error.max(error * gain.clamp(LOOSEST, 1.0));
                let (factors, step) = (equation.state(&last.u, None).factors, step.rounded(length)?);
                self.last_step = Some(Rc::new(LastStep { u: last.u, rate: last.rate, factors, step }));
                return self.centred(now.u);
            }
            if has_stalled && (assembler.is_linear() && iteration >= 4 || error <= FIELD_ERROR) {
                return Err(Cause::Precision.error(format!(
                    "the corrections stay at {error:.1e} of the solution's range, and the residual at {:.1e}: double precision \
                     cannot resolve this problem, or it has no unique solution; lessen the contrast, give a value or a mass \
                     that holds every part, or ask for a larger `rtol`",
                    norms[iteration + 1]
                )));
            }
            short_steps = if length < 0.01 { short_steps + 1 } else { 0 };
            if short_steps == 4 {
                return Err(stalled("its steps have become very short", &norms));
            }
            (last_size, last_gain) =
                (if halvings == 0 { size.min(1.0) } else { 1.0 }, gain.clamp(f64::MIN_POSITIVE, 1.0));
            if is_first_jump && !assembler.is_linear() {
                last_gain = last_gain.max(LOOSEST);
            }
        }
        Err(stalled(&format!("it has not converged in {MAX_ITERATIONS} iterations"), &norms))
    }

    /// The values of each field. Zero counts only where there is no other.
    pub(super) fn ranges(&self, u: &Vector) -> Result<Vec<Interval>> {
        let range = |field: &halogrid_discretization::FieldStructure| {
            let own = self.assembler().device().extremes(&u.part(field.range.clone())?, 0.0)?;
            let (low, high) = (-self.comm().max(-own.least)?, self.comm().max(own.most)?);
            Ok(if low <= high { Interval { low, high } } else { Interval::point(0.0) })
        };
        self.assembler().structure().iter().map(range).collect()
    }

    /// How large `change` is in each field of `u`, beside these `ranges`.
    pub(super) fn changes(
        &self,
        change: &Vector,
        u: &Vector,
        ranges: &[f64],
        scaling: &Scaling,
    ) -> Result<Vec<Change>> {
        let (fields, comm, scaled) = (self.assembler().structure(), self.comm(), u.weighed(&scaling.backward)?);
        let whole = scaled.norm(Norm::L2, comm)?;
        let changes = fields.iter().zip(ranges).map(|(field, range)| {
            let largest = change.part(field.range.clone())?.norm(Norm::Max, comm)?;
            let is_negligible = scaled.part(field.range.clone())?.norm(Norm::L2, comm)? < NEGLIGIBLE * whole;
            Ok(Change { share: if largest == 0.0 { 0.0 } else { largest / range }, is_negligible })
        });
        changes.collect()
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

    /// Refuses a `last` residual that has a part along a null vector, where no solution can take it away.
    fn ensure_balance(&mut self, first: &Vector, last: &Vector) -> Result<()> {
        let comm = &self.context.comm;
        self.gross_loads.resize(self.linear.null.len(), 0.0);
        for ((field, vector), gross) in self.linear.null.iter().zip(&mut self.gross_loads) {
            *gross = gross.max(first.weighed(vector)?.norm(Norm::L1, comm)?);
            let (net, name) = (vector.dot(last, comm)?, &self.linear.assembler.structure()[*field].name);
            if net.abs()
                > IMBALANCE * *gross
                    + 1e-10 * first.weighed(vector)?.norm(Norm::L1, comm)?.max(first.norm(Norm::Max, comm)?)
            {
                return Err(Error::Input(format!(
                    "there is no solution: nothing holds a constant or a rigid motion of `{name}`, and the loads on it do not \
                     balance, by {:.1}% of their size; balance the sources and what the boundaries let in, or give a value \
                     or an open boundary",
                    100.0 * net.abs() / *gross
                )));
            }
        }
        Ok(())
    }

    /// `u` without its L2 projection on the null vectors, so that a floating field has a mean of zero.
    fn centred(&self, mut u: Vector) -> Result<Vector> {
        let (null, comm) = (&self.linear.null, self.comm());
        let (mut gram, mut moments) = (DMatrix::zeros(null.len(), null.len()), DVector::zeros(null.len()));
        for (i, (field, vector)) in null.iter().enumerate() {
            let weights = self.assembler().mass_product(*field, vector)?;
            moments[i] = weights.dot(&u, comm)?;
            for (j, (_, other)) in null.iter().enumerate() {
                gram[(i, j)] = weights.dot(other, comm)?;
            }
        }
        if !null.is_empty() && gram.lu().solve_mut(&mut moments) {
            null.iter().zip(&moments).try_for_each(|((_, vector), moment)| u.axpby(-moment, vector, 1.0))?;
        }
        Ok(u)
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

/// What an error is compared with.
pub(super) fn span(range: Interval) -> f64 {
    range.width().max(LEAST_RANGE * range.magnitude())
}

fn stalled(what: &str, norms: &[f64]) -> Error {
    let last = norms[norms.len().saturating_sub(5)..].iter().map(|norm| format!("{norm:.1e}"));
    Cause::Breakdown.error(format!("{what}, and the last relative residuals were {}", Vec::from_iter(last).join(", ")))
}
