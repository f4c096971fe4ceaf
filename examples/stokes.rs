//! Slow flow of water through a channel, on Taylor-Hood elements. The outlet is left free.
//!
//!     cargo run --release --example stokes

use halogrid::{Comm, Mesh, Monitor, Output, Result, Shape, Solver, Space, WeakForm};

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::cuboid(&world, Shape::Triangle, [40, 8, 1], [0.1, 0.02, 1.0])?;

    let form = WeakForm::new(&mesh)
        .vector_field("u", &Space::h1(&mesh, 2)?, 2)
        .field("p", &Space::h1(&mesh, 1)?)
        .define("mu", 1e-3)
        .residual("inner(mu*grad(u) - p*identity, grad(test(u))) - div(u)*test(p)")
        .essential("xmin", "u", "[0.01 * 4*y*(0.02 - y) / 0.02^2, 0]")
        .essential("ymin", "u", 0.0)
        .essential("ymax", "u", 0.0);
    let (solution, report) = Solver::new().solve_form(&form)?;

    let pressure = solution.measure(Monitor::mean("p").on("xmin"))?[0];
    world.on_root(|| println!("{report}\ninlet      {pressure:e}"));

    let (u, p) = (solution.field("u")?, solution.field("p")?);
    Output::new(&mesh).components("velocity", &u).components("pressure", &p).write("stokes.h5")
}
