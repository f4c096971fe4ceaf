//! The steady solution and the modes of a form.

use std::f64::consts::TAU;

use halogrid::{Field, Reading, Result, WeakForm};

use super::{FormProblem, output, solver_row};
use crate::case::Modes;
use crate::monitors::{self, Readings};
use crate::{Outcome, Run};

/// The fields to store, and what else has been found.
type Solved = (Vec<(String, Vec<Field>)>, Readings, Outcome);

impl FormProblem<'_> {
    pub(super) fn solve(self, form: &WeakForm, run: &Run) -> Result<Outcome> {
        let (fields, readings, mut outcome) = match self.tables.modes {
            Some(modes) => modes_of(form, modes, run)?,
            None => {
                let (solution, report) = run.solver.solve_form(form)?;
                let outcome = Outcome { reactions: self.reactions(&solution)?, ..Outcome::new(report) };
                (solution.fields()?, solution.monitors()?, outcome)
            }
        };
        let mut rows = Vec::from_iter(monitors::row(0.0, &readings));
        rows.push(solver_row(0.0, &outcome.report, None, &[]));
        outcome.monitors.extend(readings);
        self.simulation.write(run, run.mesh, output(run.mesh, &fields), &rows, &mut outcome).map(|()| outcome)
    }
}

/// The fields of each mode end in its number. A monitor has the values of all modes in turn.
fn modes_of(form: &WeakForm, Modes { count, near }: Modes, run: &Run) -> Result<Solved> {
    let (modes, report) = run.solver.modes(form, count, near)?;
    let (mut fields, mut by_mode) = (Vec::new(), Vec::new());
    for (number, mode) in (1..).zip(&modes) {
        fields.extend(mode.shape.fields()?.into_iter().map(|(name, field)| (format!("{name}_{number}"), field)));
        by_mode.push(mode.shape.monitors()?);
    }
    let of_all = |monitor: usize| Reading::Vector(by_mode.iter().flat_map(|mode| mode[monitor].1.values()).collect());
    let readings = by_mode[0].iter().enumerate().map(|(monitor, (name, _))| (name.clone(), of_all(monitor))).collect();
    let outcome = Outcome {
        eigenvalues: modes.iter().map(|mode| mode.eigenvalue).collect(),
        frequencies: modes.iter().map(|mode| mode.eigenvalue.max(0.0).sqrt() / TAU).collect(),
        ..Outcome::new(report)
    };
    Ok((fields, readings, outcome))
}
