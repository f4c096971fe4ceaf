//! Where the data of a problem switch, and how a step is divided so that its stages miss nothing.
//!
//! A step takes the data of the open interval between its ends. So a switch on an end belongs to
//! the next step, whether it is written with `<` or `<=`, and also if round-off has moved it. A
//! step is divided at each switch inside it, and halved again and again around a pulse that its
//! stages cannot follow. The bounds of the formulas tell where. A step of smooth data stays whole.

use halogrid_discretization::Signal;

use crate::{Bounds, Formula, Interval, Mesh, Result, ensure_input};

/// Times that differ by this share are the same.
const ROUND_OFF: f64 = 1e-13;
/// A switch that comes this share of a step before its end is taken for the end.
const SLACK: f64 = 1e-6;
/// The roughness that the stages of a step follow: that of a sine with three steps to its period.
const RESOLVED: f64 = 2.0;
/// A formula in space and time has a pulse if its bounds over a step are this many times those at a stage.
const PULSE: f64 = 4.0;
/// Around a pulse, the error of each span is at most this share of the integral over the step.
const TOLERANCE: f64 = 1e-3;
/// The most spans in a step.
const MAX_SPANS: usize = 10_000;

/// A step, or a part of one.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// The data are taken at these times and between them, and have no switch there.
    pub(crate) first: f64,
    pub(crate) last: f64,
    /// That is `last - first`, but for round-off.
    pub(crate) length: f64,
    /// Whether it begins at a switch, or at t = 0.
    pub(crate) follows_switch: bool,
}

impl Span {
    /// The time at a share of its length.
    pub(crate) fn at(&self, share: f64) -> f64 {
        (1.0 - share) * self.first + share * self.last
    }

    /// One of `count` equal parts.
    pub(crate) fn part(self, index: usize, count: usize) -> Self {
        let [first, last] = [index, index + 1].map(|end| self.at(end as f64 / count as f64));
        Self { first, last, length: self.length / count as f64, follows_switch: self.follows_switch && index == 0 }
    }
}

pub(crate) struct Timeline {
    signals: Vec<Signal>,
    /// A box around the mesh.
    region: [Interval; 3],
    /// Whether anything may ever switch.
    has_switches: bool,
}

impl Timeline {
    /// Collective.
    pub(crate) fn new(signals: Vec<Signal>, mesh: &Mesh) -> Result<Self> {
        let corners = mesh.bounding_box()?;
        let mut timeline =
            Self { signals, region: corners.map(|[low, high]| Interval { low, high }), has_switches: false };
        timeline.has_switches =
            timeline.signals.iter().any(|signal| timeline.bounds(&signal.formula, 0.0, f64::MAX).jumps);
        Ok(timeline)
    }

    /// The bounds of a formula in the mesh, between two times.
    pub(crate) fn bounds(&self, formula: &Formula, from: f64, to: f64) -> Bounds {
        let [x, y, z] = self.region;
        formula.bounds(&[x, y, z, Interval::new(from, to)], [0.0, 0.0, 0.0, to - from])
    }

    /// The time at which a step of `length` really ends: `end`, or a lone switch just before that.
    pub(crate) fn stop(&self, end: f64, length: f64) -> f64 {
        let past_end = end * (1.0 + ROUND_OFF);
        match self.next_switch((end - SLACK * length).max(0.0), past_end) {
            Some((time, _)) if self.next_switch(time * (1.0 + ROUND_OFF), past_end).is_none() => time.min(end),
            _ => end,
        }
    }

    /// The time whose data hold at the end of a span that stops at `time`.
    pub(crate) fn before(&self, time: f64) -> f64 {
        if self.has_switches { time * (1.0 - ROUND_OFF) } else { time }
    }

    /// The spans of a step of about `length` from `start` to `stop`.
    pub(crate) fn spans(&self, start: f64, stop: f64, length: f64) -> Result<Vec<Span>> {
        let after = |time: f64| (time * (1.0 + ROUND_OFF)).max(ROUND_OFF * ROUND_OFF * stop);
        let (mut spans, mut from) = (Vec::new(), start);
        let mut follows_switch = start == 0.0 || self.next_switch(self.before(start), after(start)).is_some();
        while let Some((time, signal)) = self.next_switch(after(from), self.before(stop)) {
            let first = after(from);
            spans.push(Span { first, last: self.before(time).max(first), length: time - from, follows_switch });
            (from, follows_switch) = (time, true);
            ensure_few(signal, &spans, stop)?;
        }
        // Steps of one length share a matrix, so round-off must not tell them apart.
        let is_whole = spans.is_empty() && (stop - start - length).abs() <= 3.0 * SLACK * length;
        let length = if is_whole { length } else { stop - from };
        spans.push(Span { first: after(from).min(self.before(stop)), last: self.before(stop), length, follows_switch });

        for signal in &self.signals {
            let mut divided = Vec::new();
            for span in spans {
                if self.is_resolved(signal, span) {
                    divided.push(span);
                } else {
                    divided.extend(self.halved(signal, span)?);
                }
                ensure_few(signal, &divided, stop)?;
            }
            spans = divided;
        }
        Ok(spans)
    }

    /// The first time between two at which data may jump in the whole mesh, by bisection.
    fn next_switch(&self, from: f64, to: f64) -> Option<(f64, &Signal)> {
        let switching = |to: f64| {
            let mut signals = self.signals.iter().filter(|signal| !signal.depends_on_space);
            signals.find(|signal| self.bounds(&signal.formula, from, to).jumps)
        };
        if !self.has_switches || from >= to {
            return None;
        }
        let (mut low, mut high, mut signal) = (from, to, switching(to)?);
        loop {
            let middle = 0.5 * (low + high);
            if middle <= low || middle >= high {
                return Some((low, signal));
            }
            match switching(middle) {
                Some(own) => (high, signal) = (middle, own),
                None => low = middle,
            }
        }
    }

    /// A spot that moves is a pulse at each point, and yet each stage has all of it. So a formula
    /// that depends on space is judged by its bounds over the whole mesh.
    fn is_resolved(&self, signal: &Signal, span: Span) -> bool {
        let whole = self.bounds(&signal.formula, span.first, span.last);
        let is_typical = |share: f64| {
            let own = self.bounds(&signal.formula, span.at(share), span.at(share)).range;
            whole.range.magnitude() <= PULSE * own.magnitude() && whole.range.width() <= PULSE * own.width()
        };
        whole.roughness <= RESOLVED || signal.depends_on_space && is_typical(0.3) && is_typical(1.0)
    }

    /// Halves the spans in which a signal changes most, until a rule with one point in each has its integral.
    fn halved(&self, signal: &Signal, whole: Span) -> Result<Vec<Span>> {
        // A bound on the error of that rule, and an estimate of the integral that errs on the low side.
        let estimated = |span: Span| {
            let range = |from, to| self.bounds(&signal.formula, from, to).range;
            let (all, first, last) =
                (range(span.first, span.last), range(span.first, span.first), range(span.last, span.last));
            let change = (all.high - first.high.min(last.high)).max(first.low.max(last.low) - all.low).max(0.0);
            let can_be_halved = span.length > 10.0 * ROUND_OFF * whole.last;
            let error = if can_be_halved { change * span.length } else { 0.0 };
            (span, error, first.magnitude().min(last.magnitude()) * span.length)
        };
        let mut spans = vec![estimated(whole)];
        loop {
            let largest = spans.iter().map(|&(_, error, _)| error).fold(0.0, f64::max);
            let total: f64 = spans.iter().map(|&(_, error, _)| error).sum();
            let integral: f64 = spans.iter().map(|&(.., integral)| integral).sum();
            if largest == 0.0 || largest <= TOLERANCE * integral && total <= 0.5 * integral {
                return Ok(spans.into_iter().map(|(span, ..)| span).collect());
            }
            ensure_few(signal, &spans, whole.last)?;
            let mut halved = Vec::new();
            for own @ (span, error, _) in spans {
                if error >= 0.3 * largest {
                    halved.extend([0, 1].map(|index| estimated(span.part(index, 2))));
                } else {
                    halved.push(own);
                }
            }
            spans = halved;
        }
    }
}

fn ensure_few<T>(signal: &Signal, spans: &[T], time: f64) -> Result<()> {
    ensure_input!(
        spans.len() <= MAX_SPANS,
        "{} changes so often before t = {time:.6e} that the step would take more than {MAX_SPANS} parts; shorten the \
         time step, or give its mean over time",
        signal.name
    );
    Ok(())
}
