//! Weak forms that are typed as text.

mod convergence;
mod gauge;
mod iterations;
mod language;
mod modes;
mod random;
mod sparsity;
mod steady;
mod time;

use halogrid::{Comm, Device, Mesh, Monitor, Report, Result, Shape, Solution, Solver, Space, WeakForm};

fn solver() -> Solver {
    Solver::new().on(Device::cpu())
}

fn solve(form: &WeakForm) -> Result<(Solution, Report)> {
    solver().solve_form(form)
}

/// The unit interval, square or cube.
fn unit(comm: &Comm, shape: Shape, cells: usize) -> Result<Mesh> {
    Mesh::cuboid(comm, shape, [cells; 3], [1.0; 3])
}

/// A form with the one field `u` in H1.
fn scalar(mesh: &Mesh, order: usize) -> Result<WeakForm> {
    Ok(WeakForm::new(mesh).field("u", &Space::h1(mesh, order)?))
}

/// The L2 norm of an expression.
fn norm(solution: &Solution, of: &str) -> Result<f64> {
    Ok(solution.measure(Monitor::integral(format!("norm({of})^2")))?[0].sqrt())
}
