//! Time steps whose vectors stay on the device.
//!
//! Backward Euler is one stage with τ = Δt and w = uₙ. The two stages of Alexander's SDIRK method
//! have τ = γΔt, with γ = 1 − 1/√2, and so share a matrix: the first ends at tₙ + τ with w = uₙ,
//! and the second at tₙ + Δt with w = uₙ + (1 − γ)/γ · (u − uₙ). It is L-stable and of second order.
//!
//! But it turns the sign of a mode that decays at a rate λ > (1 + √2) / Δt, and so overshoots by up
//! to a fifth after a sudden change. Such a step is taken again in eight parts. An even number of
//! them turns no sign, and leaves at most 0.21⁸ of a mode that each one turns.
//!
//! A step depends on uₙ and the time alone, but for the guesses, so a resumed run equals an unbroken one.

use std::f64::consts::SQRT_2;
use std::mem::take;
use std::time::Instant;

use halogrid_discretization::{Forcing, Transient};
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::{Device, Vector};

use super::implicit::Implicit;
use super::jump::Jump;
use super::predictor::Predictor;
use super::range::{Limiter, range_of, reach_of_data, violation};
use super::timeline::{Span, Timeline};
use super::{GAMMA, PARTS, Scheme, StepReport};
use crate::{Comm, Field, Interval, Report, Result, Solver};

// These are shares of the spread of the temperature.
/// An error estimate below this hides no overshoot that matters, as that is at most a fifth of it.
const SMALL_ERROR: f64 = 1e-2;
/// The first step may leave the range by this. The n-th may by this over n, as their sum must stay small too.
const SMALL_VIOLATION: f64 = 5e-4;
/// A violation that cannot be repaired is worth a warning from here on.
const LARGE_VIOLATION: f64 = 1e-2;

/// A spread below this share of the temperature is noise.
const NOISE: f64 = 1e-8;

pub(super) struct Integrator<'a> {
    device: Device,
    forcing: Forcing,
    gamma: f64,
    timeline: Timeline,
    implicit: Implicit<'a>,
    /// For each stage of a step, its earlier solutions.
    predictors: [Predictor; 2],
    /// At order 1.
    limiter: Option<Limiter>,
    has_warned: bool,
    /// Where the last step stopped.
    now: f64,
    u: Vector,
    /// After a step, the rate of u.
    w: Vector,
    /// uₙ, and the solution of the first stage.
    start: Vector,
    first: Vector,
    scratch: Vector,
    /// The range of uₙ, and that which the stages so far allow at the end of the step.
    range: Interval,
    allowed: Interval,
}

impl<'a> Integrator<'a> {
    /// Starts from `u` at `time`, set up for steps of `length`.
    pub(super) fn new(
        device: &Device,
        problem: Transient<'a>,
        solver: Solver,
        scheme: Scheme,
        u: &Field,
        time: f64,
        length: f64,
    ) -> Result<Self> {
        let (space, count, mut forcing) = (u.space(), u.values().len(), problem.forcing());
        let timeline = Timeline::new(take(&mut forcing.signals), space.mesh())?;
        let gamma = scheme.diagonal();
        let tau = gamma * length;
        let implicit = Implicit::new(device, problem, solver, timeline.before(time + tau), tau)?;
        let limiter = (space.order() == 1).then(|| Limiter::new(device, count)).transpose()?;
        let (given, mut u) = (device.upload(u.values())?, device.zeros(count)?);
        device.weigh(1.0, &implicit.stage.free_or_fixed, &given, 0.0, &mut u)?;
        let range = range_of(device, space.mesh().comm(), &implicit.stage.free_or_fixed, &u)?;
        Ok(Self {
            device: device.clone(),
            forcing,
            gamma,
            now: timeline.stop(time, length),
            timeline,
            implicit,
            predictors: [Predictor::new(device, count)?, Predictor::new(device, count)?],
            limiter,
            has_warned: false,
            u,
            w: device.zeros(count)?,
            start: device.zeros(count)?,
            first: device.zeros(count)?,
            scratch: device.zeros(count)?,
            range,
            allowed: range,
        })
    }

    fn comm(&self) -> &Comm {
        self.implicit.comm()
    }

    /// Takes a step of `length` to the time `end`.
    pub(super) fn step(&mut self, length: f64, end: f64) -> Result<StepReport> {
        let (start, before) = (Instant::now(), self.implicit.report.clone());
        let (stop, mut measured) = (self.timeline.stop(end, length), Vec::new());
        let mut passed = vec![0.0; self.implicit.problem.flow_count()];
        for span in self.timeline.spans(self.now, stop, length)? {
            measured = self.advance(span, &mut passed)?;
        }
        self.now = stop;

        let mut flows = self.comm().sums([&measured[..], &passed].concat())?;
        let (mut passed, probes) = (flows.split_off(measured.len()), flows.split_off(passed.len()));
        let generated = passed.pop().expect("it counts as the last flow");
        flows.truncate(passed.len());
        let Implicit { report, residual, .. } = &mut self.implicit;
        let others =
            (report.seconds.setup - before.seconds.setup) + (report.seconds.assemble - before.seconds.assemble);
        report.seconds.solve += start.elapsed().as_secs_f64() - others;
        Ok(StepReport {
            flows,
            passed,
            generated,
            probes,
            iterations: report.iterations - before.iterations,
            residual: take(residual),
        })
    }

    /// Takes u to the end of a span and sets w to its rate. Returns this rank's shares of the flows and the probes,
    /// and adds its shares of what has `passed` through the surfaces.
    fn advance(&mut self, span: Span, passed: &mut [f64]) -> Result<Vec<f64>> {
        let device = &self.device.clone();
        let jump = self.jump(span)?;
        self.allowed = self.range;
        device.axpby(1.0, &self.u, 0.0, &mut self.start)?;
        let mut in_span = vec![0.0; passed.len()];
        let mut measured = self.take_stages(span, span.length, &mut in_span)?;
        let mut range = self.range_of(&self.u)?;
        if self.gamma < 1.0 && self.is_sudden(range)? {
            device.axpby(1.0, &self.start, 0.0, &mut self.u)?;
            self.predictors.iter_mut().for_each(Predictor::clear);
            in_span.fill(0.0);
            for index in 0..PARTS {
                measured = self.take_stages(span.part(index, PARTS), span.length, &mut in_span)?;
            }
            self.predictors.iter_mut().for_each(Predictor::clear);
            range = self.range_of(&self.u)?;
        }

        add_to(passed, 1.0, &in_span);
        // The corrections below are means over the span.
        add_to(passed, -span.length, &measured);
        self.keep_in_range(span, range, &mut measured)?;
        if let Some(Jump { change, scaled }) = jump {
            // Like a repair, it counts in the rate and in the flows with its mean over the span.
            device.axpby(span.length.recip(), &change, 1.0, &mut self.w)?;
            device.axpby(span.length.recip(), &scaled, 0.0, &mut self.scratch)?;
            self.implicit.stage.fixed_flows.add(device, &self.scratch, &mut measured)?;
        }
        add_to(passed, span.length, &measured);
        Ok(measured)
    }

    /// At a switch, sets the fixed nodes that a span is too short for to their new values.
    fn jump(&mut self, span: Span) -> Result<Option<Jump<Vector>>> {
        if !span.follows_switch || self.limiter.is_none() {
            return Ok(None);
        }
        self.set_time(span.at(self.gamma), self.gamma * span.length, span.length)?;
        let (device, nodes) = (&self.device, &self.implicit.stage.fixed_nodes);
        if !self.comm().all_reduce(nodes.has_isolated_nodes(span.length), |a, b| a || b)? {
            return Ok(None);
        }
        let values = self.implicit.problem.boundary_values(span.first)?;
        let Jump { change, scaled } = nodes.jump(span.length, &self.u.download()?, &values);
        let jump = Jump { change: device.upload(&change)?, scaled: device.upload(&scaled)? };
        device.axpby(1.0, &jump.change, 1.0, &mut self.u)?;
        self.range = self.range_of(&self.u)?;
        Ok(Some(jump))
    }

    /// One step of the scheme over `part` of a span of `length`. It sets w to the rate, adds what has `passed`,
    /// and returns the flows and the probes at its end.
    fn take_stages(&mut self, part: Span, length: f64, passed: &mut [f64]) -> Result<Vec<f64>> {
        let (device, gamma, tau) = (&self.device.clone(), self.gamma, self.gamma * part.length);
        device.axpby(1.0, &self.u, 0.0, &mut self.w)?;
        if gamma < 1.0 {
            self.set_time(part.at(gamma), tau, length)?;
            self.solve(0, part)?;
            device.axpby(1.0, &self.u, 0.0, &mut self.first)?;
            device.axpby(-tau.recip(), &self.w, 0.0, &mut self.scratch)?;
            device.axpby(tau.recip(), &self.u, 1.0, &mut self.scratch)?;
            add_to(passed, part.length - tau, &self.implicit.stage.measure(&self.u, &self.scratch)?);
            device.axpby((1.0 - gamma) / gamma, &self.u, 1.0 - (1.0 - gamma) / gamma, &mut self.w)?;
        }
        self.set_time(part.last, tau, length)?;
        self.solve(1, part)?;
        device.axpby(tau.recip(), &self.u, -tau.recip(), &mut self.w)?;
        self.implicit.stage.measure(&self.u, &self.w).inspect(|measured| add_to(passed, tau, measured))
    }

    /// Takes the data of a stage in a span of `length`.
    fn set_time(&mut self, time: f64, tau: f64, length: f64) -> Result<()> {
        let has_new_matrix = self.implicit.set_time(time, tau)?;
        match &mut self.limiter {
            Some(limiter) if has_new_matrix || limiter.length != length => {
                limiter.prepare(&self.device, &self.implicit.stage, length)
            }
            _ => Ok(()),
        }
    }

    /// Solves the stage with this number, and widens the allowed range by its data.
    fn solve(&mut self, number: usize, part: Span) -> Result<()> {
        let (device, comm, stage) = (&self.device, self.implicit.comm(), &self.implicit.stage);
        let given = self.range.hull(range_of(device, comm, &stage.fixed, &stage.values.now)?);
        self.allowed = self.allowed.hull(match &self.limiter {
            Some(limiter) => limiter.widened(device, comm, stage, given)?,
            None => given.hull(reach_of_data(&self.forcing, &self.timeline, part)),
        });
        // The offset of the temperature: the end of its range that is nearest to zero.
        let level = 0f64.max(self.range.low).min(self.range.high);
        self.predictors[number].guess(device, comm, &mut self.u)?;
        self.implicit.solve(level, &self.w, &mut self.u)?;
        self.predictors[number].push(device, &self.u)
    }

    fn range_of(&self, u: &Vector) -> Result<Interval> {
        range_of(&self.device, self.comm(), &self.implicit.stage.free_or_fixed, u)
    }

    /// The scale of the temperature's differences in a step that ends with `range`.
    fn spread(&self, range: Interval) -> f64 {
        let both = range.hull(self.range);
        both.width().max(NOISE * both.magnitude())
    }

    /// Whether the SDIRK step that has ended with `range` overshoots. It overwrites `first`.
    fn is_sudden(&mut self, range: Interval) -> Result<bool> {
        let (device, spread) = (&self.device, self.spread(range));
        // What the mesh causes shows in the first stage too, as that is a step of backward Euler.
        let excess = violation(range, self.allowed);
        if excess > SMALL_VIOLATION * spread && excess > 8.0 * violation(self.range_of(&self.first)?, self.allowed) {
            return Ok(true);
        }

        // Where sources leave the range open, the error estimate e = u − uₙ − (u₁ − uₙ) / γ tells. For
        // a mode whose sign turns, it is more than √2 − 1 of the change u − uₙ, and a stage leaves
        // less than 2 − √2 of it. Smooth data meet the first only where they turn, and the second
        // only where the body follows them at once.
        let error = &mut self.first;
        device.axpby(GAMMA.recip(), &self.start, -GAMMA.recip(), error)?;
        let change = &mut self.scratch;
        device.axpby(1.0, &self.u, 0.0, change)?;
        device.axpby(-1.0, &self.start, 1.0, change)?;
        device.axpby(1.0, change, 1.0, error)?;
        let sizes = [device.largest(error)?, device.largest(change)?];
        let [error, change] = self.comm().all_reduce(sizes, |a, b| [a[0].max(b[0]), a[1].max(b[1])])?;
        Ok(error > SMALL_ERROR * spread
            && error > (SQRT_2 - 1.0) * change
            && self.implicit.remainder(&self.first)? < (2.0 - SQRT_2) * error)
    }

    /// Brings u from its `range` into the allowed one, and corrects what has been `measured` of it.
    fn keep_in_range(&mut self, span: Span, range: Interval, measured: &mut [f64]) -> Result<()> {
        let (device, comm, stage) = (&self.device, self.implicit.comm(), &self.implicit.stage);
        let spread = self.spread(range);
        let tolerance = (SMALL_VIOLATION * spread * span.length / span.last).max(NOISE * range.magnitude());
        self.range = range;
        if let Some(limiter) = &mut self.limiter
            && violation(range, self.allowed) > tolerance
        {
            // The repair is a part of the step, so it counts in the rate and in the flows.
            device.axpby(-span.length.recip(), &self.u, 1.0, &mut self.w)?;
            self.range = limiter.repair(device, comm, stage, self.allowed, 0.25 * tolerance, &mut self.u)?;
            device.axpby(span.length.recip(), &self.u, 1.0, &mut self.w)?;
            let flows = self.implicit.problem.flow_count();
            measured[flows..].copy_from_slice(&stage.measure(&self.u, &self.w)?[flows..]);
            limiter.add_flows(device, stage, measured)?;
        }
        let excess = violation(self.range, self.allowed);
        if excess > LARGE_VIOLATION * spread && !self.has_warned {
            self.has_warned = true;
            let other_cure = if self.limiter.is_none() { ", or use order 1, which keeps the range" } else { "" };
            tracing::warn!(
                "the mesh cannot resolve the change at t = {:.4e}: the temperature leaves the range of the data by \
                 {excess:.3e}, in a layer that is thinner than a cell; refine the mesh there, or take longer \
                 steps{other_cure}",
                span.last
            );
        }
        Ok(())
    }

    /// The time whose data hold for the solution. At a switch, they are those before it.
    pub(super) fn data_time(&self) -> f64 {
        self.timeline.before(self.now)
    }

    pub(super) fn solution(&self) -> Result<Field> {
        Field::new(self.implicit.problem.space(), self.u.download()?)
    }

    /// ∂u/∂t at the end of the last step.
    pub(super) fn rate(&self) -> Result<Field> {
        Field::new(self.implicit.problem.space(), self.w.download()?)
    }

    pub(super) fn into_report(self) -> Report {
        self.implicit.report
    }
}

/// Adds the first of the `values`, times a weight.
fn add_to(sums: &mut [f64], weight: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
}
