//! Weak forms that are typed as text.

mod axisymmetry;
mod constraints;
mod convergence;
mod data;
mod derived;
mod gauge;
mod iterations;
mod language;
mod magnetics;
mod modes;
mod random;
mod sparsity;
mod steady;
mod time;

use halogrid::{Comm, Device, Mesh, Monitor, Report, Result, Selection, Shape, Solution, Solver, Space, WeakForm};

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

/// Runs a test on one rank and on three.
fn on_one_and_three(test: impl Fn(&Comm) -> Result<()> + Sync) {
    [1, 3].into_iter().for_each(|ranks| crate::on_ranks(ranks, &test));
}

/// The relative error must be within the `tolerance`.
#[track_caller]
fn assert_near(found: f64, exact: f64, tolerance: f64) {
    assert!((found - exact).abs() <= tolerance * exact.abs(), "{found} is not {exact}");
}

/// The message with which a form is refused.
fn refusal(form: &WeakForm) -> String {
    solve(form).err().map_or("it was solved".into(), |error| error.to_string())
}

/// A mesh with the regions `left` and `right` of the plane x = ½.
fn halved(mesh: Mesh) -> Result<Mesh> {
    let [left, right] = [Selection::cells("left", |[x, ..]| x < 0.5), Selection::cells("right", |[x, ..]| x > 0.5)];
    mesh.with_groups(&[left, right])
}

/// Linear elasticity in `u`, with Lamé's constants `mu` and `lame` and with a `stress`.
fn elastic(mesh: &Mesh, order: usize) -> Result<WeakForm> {
    let form = WeakForm::new(mesh).vector_field("u", &Space::h1(mesh, order)?, mesh.dimension());
    let form = form.define("stress", "2*mu*sym(grad(u)) + lame*div(u)*identity").define("mu", 1.0).define("lame", 2.0);
    Ok(form.residual("inner(stress, grad(test(u)))"))
}
