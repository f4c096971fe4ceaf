//! A run without time.

use std::time::Instant;

use halogrid::Result;
use halogrid_discretization::Lattice;
use halogrid_mesh::Output;

use crate::case::Kind;
use crate::forms::Moment;
use crate::measures::Measures;
use crate::{Outcome, Run, Simulation};

/// The names of the fields in a result.
pub(crate) const TEMPERATURE: &str = "temperature";
pub(crate) const FLUX: &str = "flux";

pub(crate) fn run(simulation: &Simulation, &Run { mesh, solver, output, .. }: &Run) -> Result<Outcome> {
    let (case, start) = (simulation.case, Instant::now());
    let (space, measures) = (simulation.space(mesh)?, Measures::new(simulation, mesh)?);
    let form = simulation.form(&space, Moment::at(0.0));
    let surfaces = measures.surfaces.iter().map(|(.., surface)| surface);
    let (name, u, flux, flows, mut report, assembled) = match case.kind {
        Kind::Heat => {
            let ((system, floating), assembled) = (form.assemble_floating()?, start.elapsed());
            let (u, report) = solver.solve(&system)?;
            let u = floating.centred(u)?;
            let flows =
                surfaces.map(|surface| form.tested(&form.flow_test(surface)?)?.of(&u)).collect::<Result<_>>()?;
            (TEMPERATURE, u, None, flows, report, assembled)
        }
        Kind::Darcy => {
            let (hybrid, assembled) = (form.hybridize()?, start.elapsed());
            let ((flux, pressure), mut report) = solver.solve(&hybrid)?;
            let pressure = pressure.expect("the form has a divergence");
            report.unknowns += pressure.space().unknowns();
            report.method.insert_str(0, "hybridization and ");
            let flows = surfaces.map(|surface| flux.flow_through(surface)).collect::<Result<_>>()?;
            ("pressure", pressure, Some(flux), flows, report, assembled)
        }
        Kind::GradDiv | Kind::CurlCurl => {
            let (system, assembled) = (form.assemble()?, start.elapsed());
            let (u, report) = solver.solve(&system)?;
            ("u", u, None, Vec::new(), report, assembled)
        }
    };
    report.seconds.assemble += mesh.comm().max(assembled.as_secs_f64())?;
    let history = measures.rows(0.0, &u.at(&measures.points)?, &flows, report.iterations, report.relative_residual);
    let mut outcome = measures.outcome(report, &u, 0.0, &history)?;

    let start = Instant::now();
    if let Some(path) = output {
        let lattice = Lattice::new(mesh, &[&space])?;
        let mut result = lattice.add(Output::on_drawing(&lattice), name, &u)?;
        if let Some(flux) = &flux {
            result = lattice.add(result, FLUX, flux)?;
        } else if case.kind == Kind::Heat {
            result = lattice.add_flux(result, FLUX, &u, &simulation.stiffness(0.0))?;
        }
        let result = result.residuals(&outcome.report.residual_history).history(&history);
        result.case(&case.text, &case.overrides).write(path)?;
    }
    outcome.report.seconds.output = Some(start.elapsed().as_secs_f64());
    Ok(outcome)
}
