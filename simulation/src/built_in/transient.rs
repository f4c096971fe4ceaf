//! Heat conduction in time.

use halogrid::io::{Output, Table};
use halogrid::linalg::Assembler;
use halogrid::time::{Problem, StepReport, Stepper};
use halogrid::{Device, Field, Mesh, Result, Solver, Space};

use super::measures::Measures;
use super::monitors::Monitors;
use super::{BuiltIn, FLUX};
use crate::case::{Kind, Time};
use crate::monitors::{self, ACCOUNT, Readings, last_row};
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
    /// What has been generated since t = 0, and then what has passed through each surface, unless the run goes on from
    /// a series without an account.
    totals: Option<Vec<f64>>,
}

impl<'a> Conduction<'a> {
    pub(super) fn new(problem: BuiltIn<'a>, time: &Time, run: &Run<'a>, saved: Option<Saved>) -> Result<Self> {
        let (mesh, tables) = (run.mesh, problem.tables);
        let (space, measures) = (tables.kind.space(mesh, tables.order)?, Measures::new(problem, mesh)?);
        let monitors = Monitors::new(problem, mesh, tables.order, &run.solver.device(mesh.comm())?)?;
        let (mut u, mut now) = (problem.initial(&space)?, 0.0);
        let mut totals = Some(vec![0.0; 1 + measures.surfaces.len()]);
        if let Some(saved) = saved {
            let [probes, flows] = [measures.points.len(), measures.surfaces.len()].map(|count| vec![0.0; count]);
            let mut sample = measures.rows(0.0, &probes, &flows, 0, 0.0);
            let recorded = Vec::from_iter(last_row(saved.history, ACCOUNT).map(|(_, value)| value));
            if saved.time > 0.0 {
                totals = (recorded.len() == 1 + flows.len()).then_some(recorded);
            }
            sample.extend(totals.as_ref().map(|totals| measures.account(0.0, totals)));
            if let Some(monitors) = &monitors {
                sample.extend(monitors::row(0.0, &monitors.read(vec![u], None, 0.0)?));
            }
            (u, now) = (saved.series.resume(&space, TEMPERATURE, &sample)?, saved.time);
        }
        let length = time.steps(now).chain(time.steps(0.0)).next().map_or(1.0, |(length, _)| length);
        let equation = Problem::new(problem.form(&space), problem.capacity()).scheme(time.scheme);
        let equation = equation.flows(measures.surfaces.clone()).probes(measures.points.clone());
        let stepper = Stepper::new(equation, run.solver, &u, now, length)?;
        Ok(Self { problem, solver: run.solver, measures, monitors, stepper, start: Some(u), last_step: None, totals })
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
        let step = self.last_step.insert(self.stepper.step_to(end, length)?);
        let amounts = [&step.generated].into_iter().chain(&step.passed);
        self.totals.iter_mut().flatten().zip(amounts).for_each(|(total, amount)| *total += amount);
        Ok(())
    }

    fn rows(&self) -> Result<Vec<Table>> {
        let (measures, now) = (&self.measures, self.time());
        Ok(match &self.last_step {
            Some(step) => {
                let mut rows = measures.rows(now, &step.probes, &step.flows, step.iterations, step.residual);
                rows.extend(self.totals.as_ref().map(|totals| measures.account(now, totals)));
                rows
            }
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
        if let Some(totals) = self.totals.filter(|_| !self.problem.tables.is_capacity_changing) {
            let start = self.problem.initial(u.space())?;
            let warming =
                Field::new(u.space(), u.values().iter().zip(start.values()).map(|(now, then)| now - then).collect())?;
            outcome.account = Some(self.measures.whole_run(&totals, warming.inner_product(self.problem.capacity())?));
        }
        Ok(outcome)
    }
}

impl BuiltIn<'_> {
    /// If materials have values of their own, the form tells which counts where they meet.
    fn initial(self, space: &Space) -> Result<Field> {
        if let Some(initial) = &self.tables.initial {
            return space.interpolate(initial.coefficient().at_time(0.0));
        }
        let (simulation, initial) = (self.simulation, &self.simulation.tables.fields[0].value.initial);
        let names = simulation.tables.uses.reach(initial.iter().map(|initial| &*initial.text));
        let form = simulation.given(space.mesh())?.form(simulation, &names).field(TEMPERATURE, space);
        let form = initial.iter().fold(form, |form, initial| form.initial(TEMPERATURE, initial.expression()));
        let assembler = Assembler::new(&form.energy(format!("{TEMPERATURE}^2")), &Device::cpu(), true)?;
        Ok(assembler.fields(&assembler.initial()?)?.remove(0).remove(0))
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
