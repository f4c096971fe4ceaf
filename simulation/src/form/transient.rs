//! A form in time.
//!
//! A step takes the stage that evolves to its end, and then solves the stages that follow. An alternating field that
//! drives it is solved before the step, for its middle and with the fields at its start.

use halogrid::io::{Output, Table};
use halogrid::{Error, Evolution, Mesh, Report, Result};

use super::stage::Stage;
use super::system::{Measured, System};
use super::{FormProblem, SOLVER, output, solver_row};
use crate::case::Time;
use crate::monitors::{self, ACCOUNT, FLOWS, PROBES, Readings, last_row};
use crate::transient::{Saved, Transient};
use crate::{Outcome, Run};

pub(super) struct Evolving<'a> {
    system: System<'a>,
    mesh: &'a Mesh,
    time: f64,
    /// That to which steps are chosen, unless they are fixed.
    tolerance: Option<f64>,
    measured: Measured,
    /// The integral of each value of the ledger since t = 0, by the weights of the scheme.
    account: Vec<f64>,
    /// The report before the last step, once the run has taken one.
    earlier: Option<Report>,
}

impl<'a> Evolving<'a> {
    pub(super) fn new(problem: &'a FormProblem<'a>, time: &Time, run: &Run<'a>, saved: Option<Saved>) -> Result<Self> {
        let system = System::new(problem, run.mesh, run.solver)?;
        let driving = &system.stages[..problem.plan.evolving.unwrap_or(0)];
        if time.tolerance.is_some() && driving.iter().any(Stage::changes) {
            return Err(Error::Input(format!(
                "{}: time needs a `step`, as the alternating field changes and is found once for each",
                problem.simulation.case.name
            )));
        }
        let (measured, account) = (Measured::new(problem, &system.ledger), system.ledger.zeros());
        let mut own =
            Self { system, mesh: run.mesh, time: 0.0, tolerance: time.tolerance, measured, account, earlier: None };
        own.settle(0)?;
        let Some(Saved { series, time, history }) = saved else { return Ok(own) };

        let mut sample = own.all_rows(&own.system.report());
        sample.extend(monitors::row(0.0, &own.measured.monitors));
        let evolving = problem.plan.evolving.iter().flat_map(|&stage| own.system.stages[stage].form.fields());
        let fields = series.resume_fields(&Vec::from_iter(evolving), &sample)?;
        if let Some(evolution) = &mut own.system.evolution {
            let remembered = |(name, value): (String, f64)| {
                last_row(history, SOLVER).find(|(column, _)| *column == name).map_or(value, |(_, stored)| stored)
            };
            evolution.resume(&fields, time, &Vec::from_iter(evolution.memory().into_iter().map(remembered)))?;
        }
        own.account.iter_mut().zip(last_row(history, ACCOUNT)).for_each(|(total, (_, stored))| *total = stored);
        own.time = time;
        own.settle(0).map(|()| own)
    }

    /// Brings the stages from the `first` on to the present time, and measures.
    fn settle(&mut self, first: usize) -> Result<()> {
        let evolving = self.system.problem.plan.evolving;
        let others = (first..self.system.stages.len()).filter(|&stage| Some(stage) != evolving);
        evolving.into_iter().chain(others).try_for_each(|stage| self.system.update(stage, self.time))?;
        self.system.measure(false).map(|measured| self.measured = measured)
    }

    /// The rows of a step that began with the `earlier` report.
    fn all_rows(&self, earlier: &Report) -> Vec<Table> {
        let (system, memory) = (&self.system, self.system.evolution.as_ref().map_or(Vec::new(), Evolution::memory));
        let rows = [
            monitors::row_of(PROBES, self.time, &self.measured.probes),
            system.ledger.row(FLOWS, self.time, &self.measured.entries, false),
            system.ledger.row(ACCOUNT, self.time, &self.account, true),
            Some(solver_row(self.time, &system.report(), Some(earlier), &memory)),
        ];
        rows.into_iter().flatten().collect()
    }

    /// Adds the last step, whose end has been measured, to the account. What does not evolve counts with that alone.
    fn add_to_account(&mut self, length: f64) -> Result<()> {
        let System { problem, ledger, stages, evolution, .. } = &self.system;
        let mut add = |weight: f64, entries: &[f64]| {
            self.account.iter_mut().zip(entries).for_each(|(total, value)| *total += weight * value);
        };
        add(length, &self.measured.entries);
        let Some((stage, evolution)) = problem.plan.evolving.map(|stage| &stages[stage]).zip(evolution.as_ref()) else {
            return Ok(());
        };
        let Some((_, earlier)) = evolution.stages().split_last().filter(|_| !stage.balances.is_empty()) else {
            return Ok(());
        };
        for (weight, solution) in earlier {
            let mut measured = Measured::new(problem, ledger);
            measured.add(problem, ledger, stage, solution, false)?;
            add(*weight, &measured.entries);
            add(-weight, &ledger.only(&stage.balances, &self.measured.entries));
        }
        Ok(())
    }
}

impl Transient for Evolving<'_> {
    fn time(&self) -> f64 {
        self.time
    }

    fn step(&mut self, length: f64, end: f64) -> Result<()> {
        let (start, evolving) = (self.time, self.system.problem.plan.evolving);
        self.earlier = Some(self.system.report());
        if let Some(evolving) = evolving {
            (0..evolving).try_for_each(|stage| self.system.update(stage, 0.5 * (start + end)))?;
            self.system.feed(evolving)?;
        }
        match (&mut self.system.evolution, self.tolerance) {
            (Some(evolution), Some(tolerance)) => evolution.advance(end, tolerance)?,
            (Some(evolution), None) => evolution.step_to(end, length)?,
            (None, _) => {}
        }
        self.time = self.system.evolution.as_ref().map_or(end, Evolution::time);
        self.settle(evolving.unwrap_or(0))?;
        self.add_to_account(self.time - start)
    }

    fn rows(&self) -> Result<Vec<Table>> {
        match &self.earlier {
            Some(earlier) => Ok(self.all_rows(earlier)),
            None => Ok(Vec::from_iter(monitors::row_of(PROBES, self.time, &self.measured.probes))),
        }
    }

    fn readings(&self) -> Result<Readings> {
        Ok(self.measured.monitors.clone())
    }

    fn save(&self, save: impl FnOnce(Output<Mesh>) -> Result<()>) -> Result<()> {
        save(output(self.mesh, &self.system.fields()?))
    }

    fn outcome(self, history: &[Table]) -> Result<Outcome> {
        // Reactions and what is stored depend on the solution's rate, which is known only after a step.
        let (system, has_rate) = (&self.system, self.earlier.is_some());
        system.check_bounds()?;
        let measured = system.measure(has_rate)?;
        let recorded = system.ledger.with_flows(last_row(history, FLOWS).map(|(_, flow)| flow));
        let (mut outcome, now) = (system.outcome(&measured)?, if has_rate { &measured.entries } else { &recorded });
        for ((kind, now), (_, account)) in
            system.ledger.accounts(now).into_iter().zip(system.ledger.accounts(&self.account))
        {
            outcome.add_flows(kind, now, has_rate, Some(account));
        }
        Ok(outcome)
    }
}
