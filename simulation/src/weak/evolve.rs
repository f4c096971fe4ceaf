//! A form in time: its steps, its saves and its resumption.

use std::path::Path;
use std::time::Instant;

use halogrid::io::{ResultFile, Table};
use halogrid::{Error, Evolution, Mesh, Result, WeakForm, ensure_input};

use super::Tied;
use super::run::{output, rows, solver_columns};
use crate::case::{Settings, Time};
use crate::transient::Store;
use crate::{Outcome, Progress, Run, Simulation};

impl Tied<'_> {
    pub(super) fn evolve(&self, simulation: &Simulation, form: &WeakForm, time: &Time, run: &Run) -> Result<Outcome> {
        let mut evolution = Evolution::new(form, run.solver)?.scheme(time.scheme);
        let mut store = run.output.map(|path| Store::new(simulation, time, run.mesh, path, run.resume)).transpose()?;
        let mut number = 0;
        if let (Some(store), Some(path), true) = (&mut store, run.output, run.resume) {
            number = self.resume(store, path, form, &mut evolution)?;
        }
        if let Some(store) = store.as_mut().filter(|store| !store.is_resumed) {
            let solution = evolution.solution()?;
            store.series.record(&rows(0.0, &solution.monitors()?, None))?;
            store.save(output(run.mesh, &solution.fields()?), 0, 0.0)?;
        }

        let mut steps = time.steps(evolution.time());
        let last = time.tolerance.is_none().then(|| number + steps.len() as u64);
        // The pace is taken after the first step, which compiles kernels.
        let (mut earlier, mut paced) = ([0; 2], None);
        let mut next = steps.next();
        while let Some((length, end)) = next {
            number += 1;
            // Chosen steps land on the times at which the solution is saved.
            let stepped = match time.tolerance {
                Some(tolerance) => evolution.advance(end, tolerance),
                None => evolution.step_to(end, length),
            };
            stepped.map_err(|error| match error {
                Error::NotConverged(reason) => {
                    reason.cause.error(format!("in step {number}, from t = {}: {reason}", evolution.time()))
                }
                other => other,
            })?;
            let now = evolution.time();
            if now == end {
                next = steps.next();
            }
            if let Some(store) = &mut store {
                let (solution, report) = (evolution.solution()?, evolution.report()?);
                let solver = [solver_columns(&report, earlier), evolution.memory()].concat();
                earlier = [report.iterations, report.newton_iterations.unwrap_or(0)];
                store.series.record(&rows(now, &solution.monitors()?, Some(&solver)))?;
                let is_due = if time.saves_by_time() { now == end } else { number % store.every == 0 };
                if is_due || next.is_none() {
                    store.save(output(run.mesh, &solution.fields()?), number, now)?;
                }
            }
            let (clock, from) = *paced.get_or_insert((Instant::now(), now));
            let left = (now > from).then(|| clock.elapsed().mul_f64(((time.end - now) / (now - from)).clamp(0.0, 1e9)));
            (run.progress)(Progress { step: number, steps: last, time: now, left });
        }

        let mut outcome = self.outcome(evolution.report()?, &evolution.solution()?)?;
        (outcome.time, outcome.steps) = (Some(evolution.time()), Some(number));
        outcome.report.seconds.output = Some(store.as_ref().map_or(0.0, |store| store.seconds));
        store.map_or(Ok(()), |store| store.series.finish()).map(|()| outcome)
    }

    /// Goes on from the last saved step, if there is one, and returns its number.
    fn resume(&self, store: &mut Store, path: &Path, form: &WeakForm, evolution: &mut Evolution) -> Result<u64> {
        let Some((step, history)) = store.last_step()? else { return Ok(0) };
        self.ensure_same_order(path, form.mesh())?;
        let fresh = evolution.memory();
        let solver = [solver_columns(&evolution.report()?, [0; 2]), fresh.clone()].concat();
        let sample = rows(0.0, &evolution.solution()?.monitors()?, Some(&solver));
        let fields = store.series.resume_fields(&Vec::from_iter(form.fields()), &sample)?;
        let stored = Vec::from_iter(history.iter().filter(|table| table.name == "solver").flat_map(Table::last));
        let remembered =
            |(name, value): &(String, f64)| stored.iter().find(|own| own.0 == name).map_or(*value, |own| own.1);
        evolution.resume(&fields, step.time, &Vec::from_iter(fresh.iter().map(remembered)))?;
        Ok(step.number)
    }

    /// Where materials overlap or values meet, the later table counts.
    fn ensure_same_order(&self, path: &Path, mesh: &Mesh) -> Result<()> {
        mesh.comm().broadcast(|| {
            let (then, now) = (Settings::of(&ResultFile::open(path)?)?, self.case.settings()?);
            for table in ["fields", "materials", "boundaries"] {
                ensure_input!(
                    then.keys(table) == now.keys(table),
                    "{} is the result of another case: its [{table}] had another order; give them in the same order as then, \
                     or leave out --resume",
                    path.display()
                );
            }
            Ok(())
        })
    }
}
