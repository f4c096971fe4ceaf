//! A run in time: its steps, its saves and its resumption.

mod resume;
mod store;

use std::time::{Duration, Instant};

use halogrid::io::{Output, Series, Table};
use halogrid::{Error, Mesh, Result};

use self::store::Store;
use crate::case::Time;
use crate::monitors::{self, Readings};
use crate::outcome::fields_of;
use crate::{Outcome, Run, Simulation};

/// How far a run has come.
#[derive(Clone, Copy)]
pub struct Progress {
    /// The step that has just been taken.
    pub step: u64,
    /// The number of the last step of the run, unless the steps are chosen on the way.
    pub steps: Option<u64>,
    /// The time at which the step ended.
    pub time: f64,
    /// How long the remaining steps will take, at the pace so far.
    pub left: Option<Duration>,
}

/// A solution that goes on in time.
pub(crate) trait Transient {
    fn time(&self) -> f64;

    /// Takes a step of `length` to `end`, or a chosen one towards that.
    fn step(&mut self, length: f64, end: f64) -> Result<()>;

    /// The present rows of its tables, other than the monitors'.
    fn rows(&self) -> Result<Vec<Table>>;

    fn readings(&self) -> Result<Readings>;

    /// Hands its present fields to `save`.
    fn save(&self, save: impl FnOnce(Output<Mesh>) -> Result<()>) -> Result<()>;

    /// Ends the run, whose tables have the last rows of `history`.
    fn outcome(self, history: &[Table]) -> Result<Outcome>;
}

/// A series that is to be resumed, with the time of its last step and its tables up to then.
pub(crate) struct Saved<'a> {
    pub(crate) series: &'a mut Series,
    pub(crate) time: f64,
    pub(crate) history: &'a [Table],
}

/// Steps the solution that `start` makes, at t = 0 or from what is saved.
pub(crate) fn run<T: Transient>(
    simulation: &Simulation,
    time: &Time,
    run: &Run,
    start: impl FnOnce(Option<Saved>) -> Result<T>,
) -> Result<Outcome> {
    let mut store = run.output.map(|path| Store::new(simulation, time, run.mesh, path, run.resume)).transpose()?;
    let last_step = store.as_mut().filter(|_| run.resume).map(Store::last_step).transpose()?.flatten();
    let saved = store.as_mut().zip(last_step.as_ref());
    let mut solution =
        start(saved.map(|(store, (step, history))| Saved { series: &mut store.series, time: step.time, history }))?;
    if let (Some(store), None) = (&mut store, &last_step) {
        store.record(&solution)?;
        store.save(&solution, 0)?;
    }

    let first = last_step.as_ref().map_or(0, |(step, _)| step.number);
    let mut steps = time.steps(solution.time()).peekable();
    let last = time.tolerance.is_none().then(|| first + steps.len() as u64);
    // The pace is taken after the first step, which compiles kernels.
    let (mut number, mut paced) = (first, None);
    while let Some(&(length, end)) = steps.peek() {
        number += 1;
        solution.step(length, end).map_err(|error| match error {
            Error::NotConverged(reason) => {
                reason.cause.error(format!("in step {number}, from t = {}: {reason}", solution.time()))
            }
            other => other,
        })?;
        let now = solution.time();
        steps.next_if(|_| now == end);
        if let Some(store) = &mut store {
            store.record(&solution)?;
            let is_due = if time.saves_by_time() { now == end } else { number % store.every == 0 };
            if is_due || steps.peek().is_none() {
                store.save(&solution, number)?;
            }
        }
        let (clock, from) = *paced.get_or_insert((Instant::now(), now));
        let left = (now > from).then(|| clock.elapsed().mul_f64(((time.end - now) / (now - from)).clamp(0.0, 1e9)));
        (run.progress)(Progress { step: number, steps: last, time: now, left });
    }

    let (now, seconds) = (solution.time(), store.as_ref().map_or(0.0, |store| store.seconds));
    store.map_or(Ok(()), |store| store.series.finish())?;
    let (history, readings) = match last_step {
        // A series that was complete does not hold the rate of its solution, but its tables hold what followed from that.
        Some((_, history)) if number == first => {
            let readings = monitors::as_recorded(solution.readings()?, &history);
            (history, readings)
        }
        _ => (solution.rows()?, solution.readings()?),
    };
    let mut fields = Vec::new();
    if run.keeps_fields {
        solution.save(|output| {
            fields = fields_of(&output);
            Ok(())
        })?;
    }
    let mut outcome = Outcome { fields, ..solution.outcome(&history)? };
    outcome.monitors.extend(readings);
    (outcome.time, outcome.steps, outcome.report.seconds.output) = (Some(now), Some(number), Some(seconds));
    Ok(outcome)
}
