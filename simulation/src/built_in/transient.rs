//! Heat conduction in time.

use halogrid::io::{Output, Table};
use halogrid::time::{Problem, StepReport, Stepper};
use halogrid::{Field, Mesh, Result, Solver};

use super::measures::Measures;
use super::monitors::Monitors;
use super::{BuiltIn, FLUX};
use crate::case::{Kind, Time};
use crate::monitors::{self, Readings};
use crate::transient::{Saved, Transient};
use crate::{Outcome, Run};

const TEMPERATURE: &str = Kind::Heat.solution_name();

pub(super) struct Conduction<'a> {
    problem: BuiltIn<'a>,
    solver: &'a Solver,
    measures: Measures<'a>,
    monitors: Option<Monitors>,
    stepper: Stepper<'static>,
    /// The temperature from which the run starts, until it has taken a step.
    start: Option<Field>,
    last_step: Option<StepReport>,
}

impl<'a> Conduction<'a> {
    pub(super) fn new(problem: BuiltIn<'a>, time: &Time, run: &Run<'a>, saved: Option<Saved>) -> Result<Self> {
        let (mesh, tables) = (run.mesh, problem.tables);
        let (space, measures) = (tables.kind.space(mesh, tables.order)?, Measures::new(problem, mesh)?);
        let monitors = Monitors::new(problem, mesh, tables.order, &run.solver.device(mesh.comm())?)?;
        let initial = tables.initial.as_ref().map_or(0.0.into(), |initial| initial.coefficient().at_time(0.0));
        let (mut u, mut now) = (space.interpolate(initial)?, 0.0);
        if let Some(saved) = saved {
            let [probes, flows] = [measures.points.len(), measures.surfaces.len()].map(|count| vec![0.0; count]);
            let mut sample = measures.rows(0.0, &probes, &flows, 0, 0.0);
            if let Some(monitors) = &monitors {
                sample.extend(monitors::row(0.0, &monitors.read(vec![u], None, 0.0)?));
            }
            (u, now) = (saved.series.resume(&space, TEMPERATURE, &sample)?, saved.time);
        }
        let length = time.steps(now).chain(time.steps(0.0)).next().map_or(1.0, |(length, _)| length);
        let equation = Problem::new(problem.form(&space), problem.capacity()).scheme(time.scheme);
        let equation = equation.flows(measures.surfaces.clone()).probes(measures.points.clone());
        let stepper = Stepper::new(equation, run.solver, &u, now, length)?;
        Ok(Self { problem, solver: run.solver, measures, monitors, stepper, start: Some(u), last_step: None })
    }

    fn temperature(&self) -> Result<Field> {
        self.start.clone().map_or_else(|| self.stepper.solution(), Ok)
    }

    /// It is known only after a step.
    fn rate(&self) -> Result<Option<Field>> {
        self.last_step.as_ref().map(|_| self.stepper.rate()).transpose()
    }
}

impl Transient for Conduction<'_> {
    fn time(&self) -> f64 {
        self.stepper.time()
    }

    fn step(&mut self, length: f64, end: f64) -> Result<()> {
        self.start = None;
        self.last_step = Some(self.stepper.step_to(end, length)?);
        Ok(())
    }

    fn rows(&self) -> Result<Vec<Table>> {
        let (measures, now) = (&self.measures, self.time());
        Ok(match &self.last_step {
            Some(step) => measures.rows(now, &step.probes, &step.flows, step.iterations, step.residual),
            None => Vec::from_iter(measures.probes(now, &self.temperature()?.at(&measures.points)?)),
        })
    }

    fn readings(&self) -> Result<Readings> {
        let Some(monitors) = &self.monitors else { return Ok(Readings::new()) };
        monitors.read(vec![self.temperature()?], self.rate()?, self.stepper.data_time())
    }

    fn save(&self, save: impl FnOnce(Output<Mesh>) -> Result<()>) -> Result<()> {
        let (u, conductivity) = (self.temperature()?, self.problem.stiffness().at_time(self.stepper.data_time()));
        save(Output::new(u.space().mesh()).field(TEMPERATURE, &u).flux(FLUX, &u, &conductivity))
    }

    fn outcome(self, history: &[Table]) -> Result<Outcome> {
        let (u, rate, data_time) = (self.temperature()?, self.rate()?, self.stepper.data_time());
        let mut outcome = self.measures.outcome(self.stepper.finish(), &u, data_time, history)?;
        if let (Some(rate), Some(balance)) = (rate, &mut outcome.balance) {
            balance.stored = Some(rate.inner_product(self.problem.capacity().at_time(data_time))?);
            outcome.check_flows(self.solver, rounding(&u)?)?;
        }
        Ok(outcome)
    }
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
