//! The steady solution of a form, on one mesh or on adapted ones, and its modes.

use std::f64::consts::TAU;
use std::time::Instant;

use halogrid::{Estimate, Mesh, Reading, Result};

use super::ledger::Ledger;
use super::system::{Fields, Measured, System};
use super::{FormProblem, output, solver_row};
use crate::case::Modes;
use crate::monitors::{self, FLOWS, PROBES, Readings};
use crate::outcome::Cycle;
use crate::{Outcome, Run};

/// The fields are left out unless the run stores them.
struct Solved {
    mesh: Mesh,
    fields: Fields,
    ledger: Ledger,
    measured: Measured,
    outcome: Outcome,
}

impl FormProblem<'_> {
    pub(super) fn solve(&self, run: &Run) -> Result<Outcome> {
        let Solved { mesh, fields, ledger, measured, mut outcome } = match self.simulation.tables.modes {
            Some(modes) => self.modes(modes, run)?,
            None => self.solve_and_adapt(run)?,
        };
        self.simulation.add_matrix(run, &mesh, &mut outcome)?;
        let rows = [
            monitors::row_of(PROBES, 0.0, &measured.probes),
            monitors::row(0.0, &measured.monitors),
            ledger.row(FLOWS, 0.0, &measured.entries, false),
            Some(solver_row(0.0, &outcome.report, None, &[])),
        ];
        for (kind, account) in ledger.accounts(&measured.entries) {
            outcome.add_flows(kind, account, true, None);
        }
        outcome.monitors.extend(measured.monitors);
        let rows = Vec::from_iter(rows.into_iter().flatten());
        self.simulation.write(run, &mesh, output(&mesh, &fields), &rows, &mut outcome).map(|()| outcome)
    }

    /// Of several stages, the one with the largest relative error chooses the cells to refine.
    fn solve_and_adapt(&self, run: &Run) -> Result<Solved> {
        let (mut mesh, mut cycles) = (run.mesh.clone(), Vec::new());
        loop {
            let mut system = System::new(self, &mesh, run.solver)?;
            system.solve()?;
            let measured = system.measure(true)?;
            let mut outcome = system.outcome(&measured)?;
            if let Some(adapt) = &self.simulation.tables.adapt {
                let estimates = system.solutions.iter().flatten().map(|(solution, _)| solution.estimate());
                let estimates = estimates.collect::<Result<Vec<Estimate>>>()?.into_iter();
                let worst = estimates.max_by(|a, b| a.relative().total_cmp(&b.relative())).expect("a form has a stage");
                let report = &outcome.report;
                cycles.push(Cycle { unknowns: report.unknowns, estimate: worst.total(), l2_error: report.l2_error });
                if !adapt.is_done(&cycles) {
                    mesh = worst.refined(adapt.share)?;
                    continue;
                }
            }
            system.check_bounds()?;
            let (start, fields) = (Instant::now(), if run.output.is_some() { system.fields()? } else { Fields::new() });
            (outcome.adapt, outcome.report.seconds.output) = (cycles, Some(start.elapsed().as_secs_f64()));
            return Ok(Solved { mesh, fields, ledger: system.ledger, measured, outcome });
        }
    }

    /// The fields of each mode end in its number. A monitor or a probe has the values of all modes in turn.
    fn modes(&self, Modes { count, near }: Modes, run: &Run) -> Result<Solved> {
        let ledger = Ledger::new(self.simulation, run.mesh)?;
        let stage = self.stage(0, &*self.simulation.given(run.mesh)?, &ledger)?;
        let (modes, report) = run.solver.modes(&stage.form, count, near)?;
        let (mut fields, mut by_mode) = (Fields::new(), Vec::new());
        for (number, mode) in (1..).zip(&modes) {
            if run.output.is_some() {
                fields
                    .extend(mode.shape.fields()?.into_iter().map(|(name, field)| (format!("{name}_{number}"), field)));
            }
            let mut measured = Measured::new(self, &ledger);
            measured.add(self, &ledger, &stage, &mode.shape, false)?;
            by_mode.push(measured);
        }
        let of_all = |readings: fn(&Measured) -> &Readings| {
            let values = |at: usize| by_mode.iter().flat_map(|mode| readings(mode)[at].1.values()).collect();
            Vec::from_iter(
                readings(&by_mode[0])
                    .iter()
                    .enumerate()
                    .map(|(at, (name, _))| (name.clone(), Reading::Vector(values(at)))),
            )
        };
        let mut measured = Measured::new(self, &ledger);
        (measured.monitors, measured.probes) = (of_all(|mode| &mode.monitors), of_all(|mode| &mode.probes));
        let outcome = Outcome {
            eigenvalues: modes.iter().map(|mode| mode.eigenvalue).collect(),
            frequencies: modes.iter().map(|mode| mode.eigenvalue.max(0.0).sqrt() / TAU).collect(),
            probes: measured.probes.iter().cloned().collect(),
            ..Outcome::new(report)
        };
        Ok(Solved { mesh: run.mesh.clone(), fields, ledger, measured, outcome })
    }
}
