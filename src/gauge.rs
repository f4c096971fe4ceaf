//! Solves in H(curl) and H(div) where the mass is zero or small, between projections on the potentials.

use std::time::Instant;

use halogrid_comm::Result;
use halogrid_discretization::{AsSystem, Gauge, LinearSystem, PotentialSolver, Projections, System};
use halogrid_linalg::{Convergence, Stop};

use crate::semidefinite::Semidefinite;
use crate::solver::Solved;
use crate::{Device, Norm, Solver, Tolerance, Vector};

/// A solve on the potentials may stall this far above its tolerance, which is close to round-off.
const STALL: f64 = 1e4;

/// Solves for the part of the right-hand side that is not in the kernel of the derivative, and gives the result its
/// gauge. `solver` has its device.
pub(crate) fn solve(solver: &Solver, system: &LinearSystem, gauge: &Gauge) -> Result<Solved> {
    let (start, device) = (Instant::now(), solver.device(system.layout.comm())?);
    let mut projections = gauge.solvable(projections(gauge, device.clone())?)?;
    let b = projections.compatible(Vector::upload(&device, system.rhs)?)?;

    let mut fields = Semidefinite::new(solver, system)?;
    let (mut x, mut convergence) = fields.solve(&b, solver.solve.stop, |r| projections.compatible(r))?;
    projections.correct(&mut x)?;
    let seconds = &mut convergence.seconds;
    seconds.solve = start.elapsed().as_secs_f64() - seconds.setup - seconds.assemble;
    convergence.notes.push("the mass is zero or small, so the gauge comes from projections on the potentials".into());
    Ok(Solved { x: x.into_vec()?, tail: None, convergence })
}

/// Sets up the solvers on the potentials.
pub(crate) fn projections(gauge: &Gauge, device: Device) -> Result<Projections> {
    let solver = Solver::new().on(device.clone());
    gauge.set_up(&device, |potentials, is_singular| potential_solver(&solver, potentials, is_singular))
}

fn potential_solver(solver: &Solver, system: &System, is_singular: bool) -> Result<PotentialSolver> {
    if is_singular {
        let mut potentials = Semidefinite::new(solver, &system.as_system())?;
        return Ok(Box::new(move |load, goal| {
            let stop = Stop { tolerance: Tolerance::Absolute(goal), norm: Norm::L2, max_iterations: None };
            accepted(potentials.solve(load, stop, Ok)?, goal)
        }));
    }
    let (solver, mut setup) = (solver.clone(), solver.set_up(system)?);
    Ok(Box::new(move |load, goal| {
        setup.stop_like(&solver.clone().tolerance(Tolerance::Absolute(goal)))?;
        accepted(setup.attempt(load)?, goal)
    }))
}

/// The potentials, unless their residual is far from the goal.
fn accepted((potentials, convergence): (Vector, Convergence), goal: f64) -> Result<Vector> {
    let is_close = convergence.norms.last().is_some_and(|&residual| residual <= STALL * goal);
    match convergence.failure {
        Some(reason) if !is_close => Err(reason.cause.error(format!("in the projection on the potentials, {reason}"))),
        _ => Ok(potentials),
    }
}
