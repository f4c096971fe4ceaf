//! A run without time, on one mesh or on adapted ones.

use std::path::Path;
use std::time::Instant;

use halogrid::io::{Output, Table};
use halogrid::{Field, Mesh, Result, Solver};

use crate::case::Physics;
use crate::measures::Measures;
use crate::outcome::Cycle;
use crate::{Outcome, Run, Simulation};

/// The names of the fields in a result.
pub(crate) const TEMPERATURE: &str = "temperature";
pub(crate) const FLUX: &str = "flux";

/// The solution on one mesh.
struct Solved {
    name: &'static str,
    u: Field,
    /// The flux, in Darcy flow.
    flux: Option<Field>,
    history: Vec<Table>,
    outcome: Outcome,
}

pub(crate) fn run(simulation: &Simulation, run: &Run) -> Result<Outcome> {
    let mut solved = solve(simulation, run.mesh, run.solver)?;
    if let Some(adapt) = &simulation.case.adapt {
        let mut cycles = Vec::new();
        loop {
            let weight = simulation.by_material(|material| Some(material.stiffness.mean().coefficient()));
            let estimate = solved.u.estimate(weight.filter(|_| solved.flux.is_none()).unwrap_or(1.0.into()))?;
            let report = &solved.outcome.report;
            cycles.push(Cycle { unknowns: report.unknowns, estimate: estimate.total(), l2_error: report.l2_error });
            if adapt.is_done(&cycles) {
                break;
            }
            solved = solve(simulation, &estimate.refined(adapt.share)?, run.solver)?;
        }
        solved.outcome.adapt = cycles;
    }
    let start = Instant::now();
    run.output.map_or(Ok(()), |path| write(simulation, &solved, path))?;
    solved.outcome.report.seconds.output = Some(start.elapsed().as_secs_f64());
    Ok(solved.outcome)
}

fn solve(simulation: &Simulation, mesh: &Mesh, solver: &Solver) -> Result<Solved> {
    let start = Instant::now();
    let (space, measures) = (simulation.space(mesh)?, Measures::new(simulation, mesh)?);
    let form = simulation.form(&space);
    let (name, u, flux, flows, mut report, assembled) = match simulation.case.physics {
        Physics::Heat => {
            let ((system, floating), assembled) = (form.assemble_floating()?, start.elapsed());
            let (u, report) = solver.solve(&system)?;
            let u = floating.centred(u)?;
            let flows = form.flows(&u, &measures.surfaces)?;
            (TEMPERATURE, u, None, flows, report, assembled)
        }
        Physics::Darcy => {
            let (hybrid, assembled) = (form.hybridize()?, start.elapsed());
            let ((flux, pressure), mut report) = solver.solve(&hybrid)?;
            let pressure = pressure.expect("the form has a divergence");
            report.unknowns = space.unknowns() + pressure.space().unknowns();
            report.method.insert_str(0, "hybridization and ");
            let flows = measures.surfaces.iter().map(|surface| flux.flow_through(surface)).collect::<Result<_>>()?;
            ("pressure", pressure, Some(flux), flows, report, assembled)
        }
        _ => {
            let (system, assembled) = (form.assemble()?, start.elapsed());
            let (u, report) = solver.solve(&system)?;
            ("u", u, None, Vec::new(), report, assembled)
        }
    };
    report.seconds.assemble += mesh.comm().max(assembled.as_secs_f64())?;
    let history = measures.rows(0.0, &u.at(&measures.points)?, &flows, report.iterations, report.relative_residual);
    let mut outcome = measures.outcome(report, &u, 0.0, &history)?;
    outcome.check_flows(solver, 0.0)?;
    Ok(Solved { name, u, flux, history, outcome })
}

fn write(simulation: &Simulation, Solved { name, u, flux, history, outcome }: &Solved, path: &Path) -> Result<()> {
    let mesh = u.space().mesh();
    let (record, inputs) = (simulation.record(mesh)?, simulation.case.inputs());
    let output = Output::new(mesh).field(name, u).report(&outcome.report).tables(history).case(&record).inputs(&inputs);
    match flux {
        Some(flux) => output.field(FLUX, flux).write(path),
        None if simulation.case.physics == Physics::Heat => output.flux(FLUX, u, &simulation.stiffness()).write(path),
        None => output.write(path),
    }
}
