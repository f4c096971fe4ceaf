//! Time stepping of any form, `F(t, u, u̇) = 0`.
//!
//! Both schemes are stiffly accurate: a step ends with its last stage, so constraints such as div u = 0 hold there, and
//! a field without a derivative in time needs no initial value.

use std::time::Instant;

use halogrid_discretization::State;

use super::Solution;
use super::change::{changes, ranges, span};
use super::linear::recoverable;
use super::newton::{Equation, Newton};
use super::storage;
use crate::time::predictor::Predictor;
use crate::time::timeline::{Span, Timeline};
use crate::time::{PARTS, Scheme};
use crate::{Cause, Field, Interval, Norm, Report, Result, Solver, Vector, WeakForm, ensure_input};

/// After a switch, a fixed step is taken in parts if its two stages differ by this share of its change.
const ROUGH: f64 = 0.2;
/// A fixed step that misses a peak of the capacity is halved up to so many times.
const MOST_HALVINGS: usize = 8;
/// The first chosen step, as a share of the way to its limit.
const FIRST_SHARE: f64 = 1e-4;
/// The shortest one, as a share of the time.
const LEAST_SHARE: f64 = 1e-12;
/// The bounds on the factor from one chosen step to the next. A growth below the last is not worth a new set-up.
const MOST_SHRINKING: f64 = 0.2;
const MOST_GROWTH: f64 = 4.0;
const LEAST_GROWTH: f64 = 1.4;

/// The solution of a [`WeakForm`] that goes on in time. All ranks make the same calls.
///
/// A step ends at each switch of the data and at each break of a table, and is divided around a pulse that it would
/// miss.
pub struct Evolution {
    newton: Newton,
    timeline: Timeline,
    scheme: Scheme,
    u: Vector,
    rate: Option<Vector>,
    time: f64,
    /// The time at which to take the data that go with the solution. If they switch now, it is just before.
    data_time: f64,
    /// The length to try next, or zero.
    length: f64,
    /// The values that each field has had.
    ranges: Vec<Interval>,
    /// For each stage, its solutions in the last steps, which all had one length.
    predictors: [Predictor; 2],
    predicted_length: f64,
    /// Those of the last call, with their weights.
    stages: Vec<(f64, Solution)>,
}

/// The end of a span.
struct Step {
    /// The weight and the solution of each stage.
    stages: Vec<(f64, Solution)>,
    u: Vector,
    rate: Vector,
    /// Its difference from a solution of first order.
    difference: Vector,
    /// ∂u̇/∂u in its stages.
    factor: f64,
}

impl Evolution {
    /// Starts from the form's initial values at t = 0.
    pub fn new(form: &WeakForm, solver: &Solver) -> Result<Self> {
        form.mesh().comm().together(|| {
            let newton = solver.newton(form, true)?;
            let (timeline, u) =
                (Timeline::new(newton.assembler().signals(), form.mesh())?, newton.assembler().initial()?);
            let ranges = ranges(newton.assembler(), &u)?;
            let predictor = || Predictor::new(&u.device(), u.len());
            Ok(Self {
                predictors: [predictor()?, predictor()?],
                predicted_length: 0.0,
                stages: Vec::new(),
                newton,
                timeline,
                scheme: Scheme::default(),
                u,
                rate: None,
                time: 0.0,
                data_time: 0.0,
                length: 0.0,
                ranges,
            })
        })
    }

    /// Takes this scheme in place of [`Scheme::Sdirk2`].
    pub fn scheme(self, scheme: Scheme) -> Self {
        Self { scheme, ..self }
    }

    /// The time at which the last step ended.
    pub fn time(&self) -> f64 {
        self.time
    }

    /// Takes a step of `length` that ends at `end`. The caller computes that, so that round-off does not add up.
    pub fn step_to(&mut self, end: f64, length: f64) -> Result<()> {
        let start = self.time;
        ensure_input!(
            end > start && end.is_finite() && length > 0.0,
            "a step from t = {start} cannot end at {end}; give a later time"
        );
        self.together(|own| {
            for whole in own.timeline.spans(start, own.timeline.stop(end, length), length)? {
                own.take(whole, 0)?;
            }
            own.time = end;
            Ok(())
        })
    }

    /// Takes a fixed span, in parts if it must. It has come of so many `halvings`.
    fn take(&mut self, span: Span, halvings: usize) -> Result<()> {
        let fields = self.newton.assembler().structure();
        let may_halve = halvings < MOST_HALVINGS && fields.iter().any(|field| field.has_varying_capacity);
        let attempt = self.attempt(span, if may_halve { Newton::attempt } else { Newton::solve });
        let parts = match recoverable(attempt)? {
            Err(failure) if !may_halve => return Err(failure),
            Err(_) => 2,
            Ok(step) if halvings == 0 && self.is_rough(&step, span)? => PARTS,
            Ok(step) if may_halve && self.misses_storage(&step)? => 2,
            Ok(step) => return self.accept(step, span),
        };
        (0..parts).try_for_each(|index| self.take(span.part(index, parts), halvings + parts.ilog2() as usize))
    }

    /// Whether a step after a switch has stages that differ much.
    fn is_rough(&self, step: &Step, span: Span) -> Result<bool> {
        if !span.follows_switch || self.scheme != Scheme::Sdirk2 {
            return Ok(false);
        }
        let (comm, mut change) = (self.newton.comm(), step.u.try_clone()?);
        change.axpby(-1.0, &self.u, 1.0)?;
        Ok(step.difference.norm(Norm::Max, comm)? > ROUGH * change.norm(Norm::Max, comm)?)
    }

    fn misses_storage(&mut self, step: &Step) -> Result<bool> {
        let start = Instant::now();
        let is_missed = storage::is_missed(self.newton.assembler(), &self.u, &step.stages, &self.ranges);
        self.newton.seconds += start.elapsed().as_secs_f64();
        is_missed
    }

    /// Takes one step towards `limit`, as long as it can be with an error of `tolerance` times each field's range so
    /// far.
    ///
    /// The step's difference from one of first order is held to that, so the error of a solution that forgets its past
    /// stays below it. That of an undamped wave adds up.
    pub fn advance(&mut self, limit: f64, tolerance: f64) -> Result<()> {
        let (start, rest) = (self.time, limit - self.time);
        ensure_input!(
            rest > 0.0 && rest.is_finite(),
            "a step from t = {start} cannot end at {limit}; give a later time"
        );
        ensure_input!(
            (1e-12..1.0).contains(&tolerance),
            "the tolerance in time is {tolerance}; give one from 1e-12 to 1, such as 1e-3"
        );
        ensure_input!(
            self.scheme == Scheme::Sdirk2,
            "only `sdirk2` chooses its steps; take that scheme, or give a step"
        );
        self.together(|own| own.choose_step(limit, tolerance))
    }

    fn choose_step(&mut self, limit: f64, tolerance: f64) -> Result<()> {
        let (rest, mut failure) = (limit - self.time, None);
        if self.length == 0.0 {
            self.length = FIRST_SHARE * rest;
        }
        while self.length >= LEAST_SHARE * limit {
            let (span, end) = self.next_span(limit)?;
            let judged = self.attempt(span, Newton::attempt).and_then(|step| Ok((self.error(&step, span)?, step)));
            let ((error, is_from_rest), step) = match recoverable(judged)? {
                Ok(judged) => judged,
                Err(cause) => {
                    (self.length, failure) = (MOST_SHRINKING * span.length, Some(cause));
                    continue;
                }
            };
            let factor = (0.9 * (tolerance / error).sqrt()).clamp(MOST_SHRINKING, MOST_GROWTH);
            // A solution that starts from rest has no range yet, beside which an error could be small.
            if error <= tolerance || is_from_rest && span.length <= FIRST_SHARE * rest {
                // At a switch, the solution may jump however short the step is.
                if !span.follows_switch && self.misses_storage(&step)? {
                    (self.length, failure) = (0.5 * span.length, None);
                    continue;
                }
                if factor < 1.0 && error <= tolerance || factor * span.length > LEAST_GROWTH * self.length {
                    self.length = factor * span.length;
                }
                self.time = end;
                return self.accept(step, span);
            }
            (self.length, failure) = (factor * span.length, None);
        }
        let cause = failure.map_or("the error stays above the tolerance".into(), |failure| failure.to_string());
        Err(Cause::Breakdown.error(format!(
            "the time step has fallen to {:.1e} at t = {:.6e}: {cause}. Check that the solution does not blow up there",
            self.length, self.time
        )))
    }

    /// The span to try on the way to `limit`, and its end. The last few are equal, so that they share a set-up.
    fn next_span(&mut self, limit: f64) -> Result<(Span, f64)> {
        let (start, rest) = (self.time, limit - self.time);
        let count = (rest / self.length - 1e-6).ceil().max(1.0);
        let length = if count < 4.0 { rest / count } else { self.length };
        let end = if count == 1.0 { limit } else { start + length };
        let spans = self.timeline.spans(start, self.timeline.stop(end, length), length)?;
        Ok((spans[0], if spans.len() == 1 { end } else { start + spans[0].length }))
    }

    /// Each stage starts from an extrapolation of the last steps. If that fails, `solve` starts from the last solution.
    fn attempt(&mut self, span: Span, solve: fn(&mut Newton, Equation, &mut Vector) -> Result<()>) -> Result<Step> {
        // A relative tolerance refers to the residual of the last solution.
        if span.follows_switch || span.length != self.predicted_length || self.newton.rtol.is_some() {
            self.predictors.iter_mut().for_each(Predictor::clear);
            self.predicted_length = span.length;
        }
        let (gamma, mut u, mut stages) = (self.scheme.diagonal(), self.u.try_clone()?, Vec::new());
        let factor = 1.0 / (gamma * span.length);
        let mut stage = |share: f64, weight: f64, base: &Vector| {
            let equation = Equation { time: span.at(share), rate: Some((factor, base)) };
            let (predictor, mut guess) = (&self.predictors[stages.len()], u.try_clone()?);
            predictor.guess(&u.device(), self.newton.comm(), &mut guess)?;
            if predictor.extrapolates() && recoverable(self.newton.attempt(equation, &mut guess))?.is_ok() {
                u = guess;
            } else {
                solve(&mut self.newton, equation, &mut u)?;
            }
            let solution = Solution::new(&self.newton, u.try_clone()?, equation.rate_of(&u)?, equation.time);
            stages.push((weight * span.length, solution));
            Ok::<_, crate::Error>(equation.rate_of(&u)?.expect("the equation has a rate"))
        };
        let first = stage(gamma, if gamma < 1.0 { 1.0 - gamma } else { 1.0 }, &self.u)?;
        let mut rate = first.try_clone()?;
        if gamma < 1.0 {
            let mut base = self.u.try_clone()?;
            base.axpby((1.0 - gamma) * span.length, &first, 1.0)?;
            rate = stage(1.0, gamma, &base)?;
        }
        let mut difference = first;
        difference.axpby(1.0 / factor, &rate, -1.0 / factor)?;
        Ok(Step { stages, u, rate, difference, factor })
    }

    /// A step's error over the ranges, and whether the step has made nearly all of the range of the field that has
    /// most.
    ///
    /// The difference is multiplied by `(M + γhK)⁻¹ M`, which leaves out the modes that the step damps anyway (Hairer
    /// and Wanner, "Solving ordinary differential equations II", IV.8).
    fn error(&mut self, step: &Step, span_of_step: Span) -> Result<(f64, bool)> {
        let (start, assembler) = (Instant::now(), self.newton.assembler().clone());
        let state = State { u: &step.u, rate: Some(&step.rate), time: span_of_step.last, factors: [1.0, step.factor] };
        let weighted = assembler.product(State { factors: [0.0, step.factor], ..state }, &step.difference)?;
        let error = self.newton.linear.solve(state, &weighted.weighed(assembler.mask())?, 1e-2)?;
        let ranges = Vec::from_iter(
            ranges(&assembler, &step.u)?.into_iter().zip(&self.ranges).map(|(new, old)| span(new.hull(*old))),
        );
        let scaling = self.newton.linear.prepare(state)?;
        let changes = changes(&assembler, &error, &step.u, &ranges, &scaling)?;
        let counted =
            (0..ranges.len()).filter(|&field| assembler.structure()[field].has_rate && !changes[field].is_negligible);
        let worst = counted.max_by(|&a, &b| changes[a].share.total_cmp(&changes[b].share));
        self.newton.seconds += start.elapsed().as_secs_f64();
        Ok(worst
            .map_or((0.0, false), |field| (changes[field].share, self.ranges[field].width() <= 0.1 * ranges[field])))
    }

    fn accept(&mut self, step: Step, span: Span) -> Result<()> {
        for (predictor, (_, solution)) in self.predictors.iter_mut().zip(&step.stages) {
            predictor.push(&solution.u.device(), &solution.u)?;
        }
        self.stages.extend(step.stages);
        let ranges = ranges(self.newton.assembler(), &step.u)?;
        self.ranges.iter_mut().zip(ranges).for_each(|(old, new)| *old = old.hull(new));
        (self.u, self.rate, self.data_time) = (step.u, Some(step.rate), span.last);
        Ok(())
    }

    /// A copy of the present solution.
    pub fn solution(&self) -> Result<Solution> {
        let rate = self.rate.as_ref().map(Vector::try_clone).transpose()?;
        Ok(Solution::new(&self.newton, self.u.try_clone()?, rate, self.data_time))
    }

    /// The stages of the last call of [`Evolution::step_to`] or [`Evolution::advance`], each with its weight. The
    /// weights sum to the time that has passed. They integrate flows and reactions in time so that balances close.
    pub fn stages(&self) -> &[(f64, Solution)] {
        &self.stages
    }

    /// Replaces a field that the form was [given](WeakForm::data), by one of the same family and order.
    pub fn set_data(&mut self, name: &str, components: &[Field]) -> Result<()> {
        self.newton.change(|assembler| assembler.set_data(name, components)).map(drop)
    }

    /// Changes one of the form's [variables](WeakForm::variable).
    pub fn set_variable(&mut self, name: &str, value: f64) -> Result<()> {
        self.newton.change(|assembler| assembler.set_variable(name, value)).map(drop)
    }

    /// What [`Evolution::advance`] remembers of the past, by name, for [`Evolution::resume`].
    pub fn memory(&self) -> Vec<(String, f64)> {
        let fields = self.newton.assembler().structure().iter().zip(&self.ranges);
        let ends = fields.flat_map(|(field, range)| {
            [("min", range.low), ("max", range.high)].map(|(end, value)| (format!("{}.{end}", field.name), value))
        });
        [("next_step".to_string(), self.length)].into_iter().chain(ends).collect()
    }

    /// Goes on from the components of each field at `time`, with the values of its [memory](Evolution::memory) then.
    pub fn resume(&mut self, fields: &[Vec<Field>], time: f64, memory: &[f64]) -> Result<()> {
        let (assembler, count) = (self.newton.assembler(), self.ranges.len());
        let fits = |((_, space, copies), given): ((_, &crate::Space, _), &Vec<Field>)| {
            given.len() == copies && given.iter().all(|field| field.space().layout() == space.layout())
        };
        ensure_input!(
            fields.len() == count && memory.len() == 1 + 2 * count && assembler.form().fields().zip(fields).all(fits),
            "the state to resume from is not that of the form; give the components of each of its fields, and its \
             memory"
        );
        (self.u, self.rate, self.time, self.data_time) =
            (assembler.vector(fields)?, None, time, self.timeline.before(time));
        self.ranges = memory[1..].chunks(2).map(|ends| Interval::new(ends[0], ends[1])).collect();
        (self.length, self.predicted_length) = (memory[0], 0.0);
        Ok(())
    }

    /// The report has the iterations and the seconds of all solves so far, and the largest residual of any.
    pub fn report(&self) -> Result<Report> {
        self.newton.comm().together(|| self.newton.report(&self.u))
    }

    #[track_caller]
    fn together(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.newton.linear.record.history.clear();
        self.stages.clear();
        self.newton.comm().clone().together(|| work(self))
    }
}
