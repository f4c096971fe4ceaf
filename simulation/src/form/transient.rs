//! A form in time.

use halogrid::io::{Output, Table};
use halogrid::{Evolution, Mesh, Report, Result, WeakForm};

use super::{FormProblem, SOLVER, output, solver_row};
use crate::case::Time;
use crate::monitors::{self, Readings, last_row};
use crate::transient::{Saved, Transient};
use crate::{Outcome, Run};

pub(super) struct Evolving<'a> {
    problem: FormProblem<'a>,
    mesh: &'a Mesh,
    evolution: Evolution,
    /// That to which steps are chosen, unless they are fixed.
    tolerance: Option<f64>,
    /// The report before the last step, once the run has taken one.
    earlier: Option<Report>,
}

impl<'a> Evolving<'a> {
    pub(super) fn new(
        problem: FormProblem<'a>,
        form: &WeakForm,
        time: &Time,
        run: &Run<'a>,
        saved: Option<Saved>,
    ) -> Result<Self> {
        let mut evolution = Evolution::new(form, run.solver)?.scheme(time.scheme);
        if let Some(Saved { series, time, history }) = saved {
            let fresh = evolution.memory();
            let mut sample = vec![solver_row(0.0, &evolution.report()?, None, &fresh)];
            sample.extend(monitors::row(0.0, &evolution.solution()?.monitors()?));
            let fields = series.resume_fields(&Vec::from_iter(form.fields()), &sample)?;
            let remembered = |(name, value): &(String, f64)| {
                last_row(history, SOLVER).find(|(column, _)| column == name).map_or(*value, |(_, stored)| stored)
            };
            evolution.resume(&fields, time, &Vec::from_iter(fresh.iter().map(remembered)))?;
        }
        Ok(Self { problem, mesh: run.mesh, evolution, tolerance: time.tolerance, earlier: None })
    }
}

impl Transient for Evolving<'_> {
    fn time(&self) -> f64 {
        self.evolution.time()
    }

    fn step(&mut self, length: f64, end: f64) -> Result<()> {
        self.earlier = Some(self.evolution.report()?);
        match self.tolerance {
            Some(tolerance) => self.evolution.advance(end, tolerance),
            None => self.evolution.step_to(end, length),
        }
    }

    fn rows(&self) -> Result<Vec<Table>> {
        let Some(earlier) = &self.earlier else { return Ok(Vec::new()) };
        Ok(vec![solver_row(self.time(), &self.evolution.report()?, Some(earlier), &self.evolution.memory())])
    }

    fn readings(&self) -> Result<Readings> {
        self.evolution.solution()?.monitors()
    }

    fn save(&self, save: impl FnOnce(Output<Mesh>) -> Result<()>) -> Result<()> {
        save(output(self.mesh, &self.evolution.solution()?.fields()?))
    }

    fn outcome(self, _: &[Table]) -> Result<Outcome> {
        let mut outcome = Outcome::new(self.evolution.report()?);
        // Reactions depend on the solution's rate, which is known only after a step.
        if self.earlier.is_some() {
            outcome.reactions = self.problem.reactions(&self.evolution.solution()?)?;
        }
        Ok(outcome)
    }
}
