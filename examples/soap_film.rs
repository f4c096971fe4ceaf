//! A soap film takes the shape of least area. Its energy is all that is stated: the equations and their Jacobian are
//! derivatives of that, and Newton's method solves them. On a frame cut from a catenoid, the film is that catenoid.
//!
//!     cargo run --release --example soap_film

use halogrid::{Boundary, Comm, Mesh, Monitor, Output, Result, Shape, Solver, Space, WeakForm};

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::cuboid(&world, Shape::Quadrilateral, [24, 24, 1], [1.0; 3])?;

    let form = WeakForm::new(&mesh)
        .field("height", &Space::h1(&mesh, 2)?)
        .define("catenoid", "sqrt(cosh(x - 0.5)^2 - (y - 0.5)^2)")
        .energy("sqrt(1 + dot(grad(height), grad(height)))")
        .essential(Boundary::All, "height", "catenoid");
    let (solution, report) = Solver::new().solve_form(&form)?;

    let error = solution.measure(Monitor::max("abs(height - catenoid)"))?[0];
    world.on_root(|| println!("{report}\nerror      {error:e}"));

    Output::new(&mesh).components("height", &solution.field("height")?).write("soap_film.h5")
}
