//! A run without time, on one mesh or on adapted ones.

use std::time::Instant;

use halogrid::io::{Output, Table};
use halogrid::{Field, Mesh, Result, Solver};

use super::measures::Measures;
use super::monitors::Monitors;
use super::{BuiltIn, FLUX};
use crate::case::Kind;
use crate::outcome::Cycle;
use crate::{Outcome, Run, monitors};

/// The solution on one mesh.
struct Solved {
    u: Field,
    /// The flux, in Darcy flow.
    flux: Option<Field>,
    history: Vec<Table>,
    outcome: Outcome,
}

impl BuiltIn<'_> {
    pub(super) fn solve(self, run: &Run) -> Result<Outcome> {
        let Solved { u, flux, mut history, mut outcome } = self.solve_and_adapt(run)?;
        let (mesh, kind) = (u.space().mesh(), self.tables.kind);
        if let Some(monitors) = Monitors::new(self, mesh, self.tables.order, &run.solver.device(mesh.comm())?)? {
            let readings = monitors.read([&u].into_iter().chain(&flux).cloned().collect(), None, 0.0)?;
            history.extend(monitors::row(0.0, &readings));
            outcome.monitors.extend(readings);
        }
        let (output, conductivity) = (Output::new(mesh).field(kind.solution_name(), &u), self.stiffness());
        let output = match &flux {
            Some(flux) => output.field(FLUX, flux),
            None if kind == Kind::Heat => output.flux(FLUX, &u, &conductivity),
            None => output,
        };
        self.simulation.write(run, mesh, output, &history, &mut outcome).map(|()| outcome)
    }

    fn solve_and_adapt(self, run: &Run) -> Result<Solved> {
        let mut solved = self.solve_on(run.mesh, run.solver)?;
        let Some(adapt) = &self.tables.adapt else { return Ok(solved) };
        let mut cycles = Vec::new();
        loop {
            let estimate = solved.u.estimate(self.tables.mean_stiffness.clone().unwrap_or(1.0.into()))?;
            let report = &solved.outcome.report;
            cycles.push(Cycle { unknowns: report.unknowns, estimate: estimate.total(), l2_error: report.l2_error });
            if adapt.is_done(&cycles) {
                solved.outcome.adapt = cycles;
                return Ok(solved);
            }
            solved = self.solve_on(&estimate.refined(adapt.share)?, run.solver)?;
        }
    }

    fn solve_on(self, mesh: &Mesh, solver: &Solver) -> Result<Solved> {
        let start = Instant::now();
        let (space, measures) = (self.tables.kind.space(mesh, self.tables.order)?, Measures::new(self, mesh)?);
        let form = self.form(&space);
        let (u, flux, flows, mut report, assembled) = match self.tables.kind {
            Kind::Heat => {
                let ((system, floating), assembled) = (form.assemble_floating()?, start.elapsed());
                let (u, report) = solver.solve(&system)?;
                let u = floating.centred(u)?;
                let flows = form.flows(&u, &measures.surfaces)?;
                (u, None, flows, report, assembled)
            }
            Kind::Darcy => {
                let (hybrid, assembled) = (form.hybridize()?, start.elapsed());
                let ((flux, pressure), mut report) = solver.solve(&hybrid)?;
                let pressure = pressure.expect("the form has a divergence");
                report.unknowns = space.unknowns() + pressure.space().unknowns();
                report.method.insert_str(0, "hybridization and ");
                let flows =
                    measures.surfaces.iter().map(|surface| flux.flow_through(surface)).collect::<Result<_>>()?;
                (pressure, Some(flux), flows, report, assembled)
            }
            Kind::GradDiv | Kind::CurlCurl => {
                let (system, assembled) = (form.assemble()?, start.elapsed());
                let (u, report) = solver.solve(&system)?;
                (u, None, Vec::new(), report, assembled)
            }
        };
        report.seconds.assemble += mesh.comm().max(assembled.as_secs_f64())?;
        let history = measures.rows(0.0, &u.at(&measures.points)?, &flows, report.iterations, report.relative_residual);
        let mut outcome = measures.outcome(report, &u, 0.0, &history)?;
        outcome.check_flows(solver, 0.0)?;
        Ok(Solved { u, flux, history, outcome })
    }
}
