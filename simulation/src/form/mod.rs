//! A case as [`WeakForm`](halogrid::WeakForm)s, which solve any kind.

mod ledger;
mod plan;
mod stage;
mod steady;
mod system;
mod transient;

use halogrid::io::{Output, Table};
use halogrid::{Field, Footprint, Mesh, Report, Result};

use self::ledger::Ledger;
use self::plan::Plan;
use self::transient::Evolving;
use crate::{Outcome, Run, Simulation};

const SOLVER: &str = "solver";

pub(crate) struct FormProblem<'a> {
    simulation: &'a Simulation<'a>,
    plan: Plan,
}

impl<'a> FormProblem<'a> {
    pub(crate) fn new(simulation: &'a Simulation<'a>) -> Self {
        Self { simulation, plan: Plan::new(&simulation.tables, simulation.case.is_transient()) }
    }

    /// Refuses what does not fit the unrefined mesh.
    pub(crate) fn check(&self, mesh: &Mesh) -> Result<()> {
        self.simulation.given(mesh)?.check_bounds(self.simulation, &[])
    }

    /// That of the stage with the most unknowns.
    pub(crate) fn footprint(&self, mesh: &Mesh) -> Result<Footprint> {
        let (case, given, ledger) =
            (self.simulation.case, self.simulation.given(mesh)?, Ledger::new(self.simulation, mesh)?);
        let forms = (0..self.plan.stages.len()).map(|number| Ok(self.stage(number, &given, &ledger)?.form));
        let forms = forms.collect::<Result<Vec<_>>>()?.into_iter();
        let largest = forms
            .max_by_key(|form| form.fields().map(|(_, space, copies)| space.unknowns() * copies as u64).sum::<u64>());
        let largest = largest.expect("a form has a field");
        Footprint::form(&largest, case.refinements(), case.is_transient() && largest.angular_frequency().is_none())
    }

    pub(crate) fn run(&self, run: &Run) -> Result<Outcome> {
        let Some(time) = &self.simulation.case.time else { return self.solve(run) };
        crate::transient::run(self.simulation, time, run, |saved| Evolving::new(self, time, run, saved))
    }
}

fn output<'a>(mesh: &'a Mesh, fields: &'a [(String, Vec<Field>)]) -> Output<'a, Mesh> {
    fields.iter().fold(Output::new(mesh), |output, (name, components)| output.components(name, components))
}

/// A row of the solver's table: what a report tells beyond an `earlier` one, and some `further` columns.
fn solver_row(time: f64, report: &Report, earlier: Option<&Report>, further: &[(String, f64)]) -> Table {
    let iterations = report.iterations - earlier.map_or(0, |earlier| earlier.iterations);
    let before = earlier.and_then(|earlier| earlier.newton_iterations).unwrap_or(0);
    let newton = report.newton_iterations.map(|total| ("newton_iterations", (total - before) as f64));
    let columns = [("iterations", iterations as f64), ("residual", report.relative_residual)].into_iter().chain(newton);
    Table::row(SOLVER, time, columns.chain(further.iter().map(|(name, value)| (&**name, *value))))
}
