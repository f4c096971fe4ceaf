//! The steady solution and the modes of a form, and what is reported of any solution.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::time::Instant;

use halogrid::io::{Output, Table};
use halogrid::{Field, Mesh, Reading, Report, Result, Solution, WeakForm};

use super::Tied;
use crate::case::Modes;
use crate::{Outcome, Run, Simulation};

impl Tied<'_> {
    pub(crate) fn run(&self, simulation: &Simulation, run: &Run) -> Result<Outcome> {
        let form = self.form(run.mesh)?;
        if let Some(time) = &self.case.time {
            return self.evolve(simulation, &form, time, run);
        }
        let (solutions, mut outcome) = match self.tables.modes {
            Some(modes) => modes_of(&form, modes, run)?,
            None => {
                let (solution, report) = run.solver.solve_form(&form)?;
                let outcome = self.outcome(report, &solution)?;
                (vec![(String::new(), solution)], outcome)
            }
        };
        let start = Instant::now();
        if let Some(path) = run.output {
            let mut fields = Vec::new();
            for (ending, solution) in &solutions {
                fields.extend(solution.fields()?.into_iter().map(|(name, components)| (name + ending, components)));
            }
            let monitors =
                self.tables.monitors.iter().map(|own| (own.name.clone(), outcome.monitors[&own.name].clone()));
            let rows = rows(0.0, &Vec::from_iter(monitors), Some(&solver_columns(&outcome.report, [0; 2])));
            let (record, inputs) = (simulation.record(run.mesh)?, self.case.inputs());
            output(run.mesh, &fields)
                .report(&outcome.report)
                .tables(&rows)
                .case(&record)
                .inputs(&inputs)
                .write(path)?;
        }
        outcome.report.seconds.output = Some(start.elapsed().as_secs_f64());
        Ok(outcome)
    }

    pub(super) fn outcome(&self, report: Report, solution: &Solution) -> Result<Outcome> {
        let (mut of_values, mut reactions) = (solution.reactions()?.into_iter(), BTreeMap::new());
        for (_, boundary) in &self.boundaries {
            // The components of each field that has a value here, in the order of the fields.
            let mut by_field = BTreeMap::<usize, Vec<f64>>::new();
            for ((target, _), sums) in boundary.value.values.iter().zip(&mut of_values) {
                let field = self
                    .tables
                    .fields
                    .iter()
                    .take_while(|field| Some(&*field.name) != target.split('.').next())
                    .count();
                let total = by_field.entry(field).or_insert_with(|| vec![0.0; sums.len()]);
                total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            }
            let all = Vec::from_iter(by_field.into_values().flatten());
            reactions.extend((!all.is_empty()).then(|| (boundary.name.clone(), all.into())));
        }
        Ok(Outcome { monitors: checked(solution.monitors()?), reactions, ..Outcome::new(report) })
    }
}

/// The shapes, with the endings of their fields' names. A monitor has the values of all modes in turn.
fn modes_of(form: &WeakForm, Modes { count, near }: Modes, run: &Run) -> Result<(Vec<(String, Solution)>, Outcome)> {
    let (modes, report) = run.solver.modes(form, count, near)?;
    let mut monitors = BTreeMap::<String, Vec<f64>>::new();
    for mode in &modes {
        mode.shape
            .monitors()?
            .into_iter()
            .for_each(|(name, reading)| monitors.entry(name).or_default().extend(reading.values()));
    }
    let outcome = Outcome {
        monitors: checked(monitors.into_iter().map(|(name, values)| (name, Reading::Vector(values)))),
        eigenvalues: modes.iter().map(|mode| mode.eigenvalue).collect(),
        frequencies: modes.iter().map(|mode| mode.eigenvalue.max(0.0).sqrt() / TAU).collect(),
        ..Outcome::new(report)
    };
    Ok(((1..).zip(modes).map(|(number, mode)| (format!("_{number}"), mode.shape)).collect(), outcome))
}

fn checked(monitors: impl IntoIterator<Item = (String, Reading)>) -> BTreeMap<String, Reading> {
    let monitors = BTreeMap::from_iter(monitors);
    for (name, _) in monitors.iter().filter(|(_, reading)| reading.values().iter().any(|value| !value.is_finite())) {
        tracing::warn!(
            "the monitor `{name}` is not finite; look for a division by zero, or a root of a negative number"
        );
    }
    monitors
}

pub(super) fn output<'a>(mesh: &'a Mesh, fields: &'a [(String, Vec<Field>)]) -> Output<'a, Mesh> {
    fields.iter().fold(Output::new(mesh), |output, (name, components)| output.components(name, components))
}

/// What a report tells beyond the `earlier` iterations of the linear solver and of Newton's method.
pub(super) fn solver_columns(report: &Report, earlier: [usize; 2]) -> Vec<(String, f64)> {
    let newton = report.newton_iterations.map(|total| ("newton_iterations", (total - earlier[1]) as f64));
    let columns = [("iterations", (report.iterations - earlier[0]) as f64), ("residual", report.relative_residual)];
    columns.into_iter().chain(newton).map(|(name, value)| (name.into(), value)).collect()
}

/// A row of the monitors' table, if there are any, and one of the solver's.
pub(super) fn rows(time: f64, monitors: &[(String, Reading)], solver: Option<&[(String, f64)]>) -> Vec<Table> {
    const AXES: [&str; 3] = ["x", "y", "z"];
    let mut columns = Vec::new();
    for (name, reading) in monitors {
        let column = |k: usize| match reading {
            Reading::Scalar(_) => name.clone(),
            Reading::Vector(values) if values.len() > AXES.len() => format!("{name}.{}", k + 1),
            Reading::Vector(_) => format!("{name}.{}", AXES[k]),
            Reading::Matrix(rows) => format!("{name}.{}{}", AXES[k / rows[0].len()], AXES[k % rows[0].len()]),
        };
        columns.extend(reading.values().into_iter().enumerate().map(|(k, value)| (column(k), value)));
    }
    let row =
        |name, columns: &[(String, f64)]| Table::row(name, time, columns.iter().map(|(name, value)| (&**name, *value)));
    (!columns.is_empty())
        .then(|| row("monitors", &columns))
        .into_iter()
        .chain(solver.map(|own| row("solver", own)))
        .collect()
}
