//! A run in time: its steps, its saves and its resumption.

mod resume;
mod store;

use std::time::{Duration, Instant};

use halogrid::io::Output;
use halogrid::time::{Problem, Stepper};
use halogrid::{Error, Field, Result};

pub(crate) use self::store::Store;
use crate::case::Time;
use crate::measures::Measures;
use crate::steady::{FLUX, TEMPERATURE};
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

pub(crate) fn run(simulation: &Simulation, time: &Time, run: &Run) -> Result<Outcome> {
    let space = simulation.space(run.mesh)?;
    let measures = Measures::new(simulation, run.mesh)?;
    let mut store = run.output.map(|path| Store::new(simulation, time, run.mesh, path, run.resume)).transpose()?;
    let saved = store.as_mut().filter(|_| run.resume).map(Store::last_step).transpose()?.flatten();
    let (u, mut number, mut now, mut history) = match saved.zip(store.as_mut()) {
        Some(((step, history), store)) => {
            let [probes, flows] = [measures.points.len(), measures.surfaces.len()].map(|count| vec![0.0; count]);
            let u = store.series.resume(&space, TEMPERATURE, &measures.rows(0.0, &probes, &flows, 0, 0.0))?;
            (u, step.number, step.time, history)
        }
        None => {
            let initial =
                simulation.case.initial.as_ref().map_or(0.0.into(), |initial| initial.coefficient().at_time(0.0));
            (space.interpolate(initial)?, 0, 0.0, Vec::new())
        }
    };
    let save = |store: &mut Store, u: &Field, number, time, data_time| {
        let conductivity = simulation.stiffness().at_time(data_time);
        store.save(Output::new(run.mesh).field(TEMPERATURE, u).flux(FLUX, u, &conductivity), number, time)
    };
    let steps = time.steps(now);
    let (first, last) = (number, number + steps.len() as u64);
    let length = time.steps(now).chain(time.steps(0.0)).next().map_or(1.0, |(length, _)| length);
    let problem = Problem::new(simulation.form(&space), simulation.capacity()).scheme(time.scheme);
    let problem = problem.flows(measures.surfaces.clone()).probes(measures.points.clone());
    let mut stepper = Stepper::new(problem, run.solver, &u, now, length)?;
    if let Some(store) = store.as_mut().filter(|store| !store.is_resumed) {
        store.series.record(measures.probes(0.0, &u.at(&measures.points)?).as_slice())?;
        save(store, &u, 0, 0.0, 0.0)?;
    }

    // The pace is taken after the first step, which compiles kernels.
    let mut start = None;
    for (length, end) in steps {
        (number, now) = (number + 1, end);
        let step = stepper.step_to(end, length).map_err(|error| match error {
            Error::NotConverged(reason) => reason.cause.error(format!("in step {number}, to t = {end}: {reason}")),
            other => other,
        })?;
        history = measures.rows(end, &step.probes, &step.flows, step.iterations, step.residual);
        if let Some(store) = &mut store {
            store.series.record(&history)?;
            if number % store.every == 0 || number == last {
                save(store, &stepper.solution()?, number, now, stepper.data_time())?;
            }
        }
        let pace = start.get_or_insert_with(Instant::now).elapsed().div_f64((number - first - 1).max(1) as f64);
        let left = (number > first + 1).then(|| pace.mul_f64((last - number) as f64));
        (run.progress)(Progress { step: number, steps: Some(last), time: now, left });
    }

    let (u, data_time) = (stepper.solution()?, stepper.data_time());
    let stored =
        (last > first).then(|| stepper.rate()?.inner_product(simulation.capacity().at_time(data_time))).transpose()?;
    let mut outcome = measures.outcome(stepper.finish(), &u, data_time, &history)?;
    (outcome.time, outcome.steps) = (Some(now), Some(number));
    outcome.balance.iter_mut().for_each(|balance| balance.stored = stored);
    outcome.report.seconds.output = Some(store.as_ref().map_or(0.0, |store| store.seconds));
    store.map_or(Ok(()), |store| store.series.finish())?;
    if last > first {
        outcome.check_flows(run.solver, rounding(&u)?)?;
    }
    Ok(outcome)
}

/// The round-off that time steps leave in the difference between two neighbouring unknowns, relative to the range
/// of `u`. It is zero for a uniform field, which has no flows to lose.
fn rounding(u: &Field) -> Result<f64> {
    /// The most cells across a good conductor that are allowed for.
    const CELLS: f64 = 1e3;
    let comm = u.space().mesh().comm();
    let most = comm.max(u.values().iter().copied().fold(f64::MIN, f64::max))?;
    let least = -comm.max(-u.values().iter().copied().fold(f64::MAX, f64::min))?;
    let offset = most.abs().max(least.abs()) / (most - least);
    Ok(if offset < 1e6 { CELLS * f64::EPSILON * offset } else { 0.0 })
}
