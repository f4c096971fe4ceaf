//! The lowest resonances of a metal box, on Nédélec elements: curl curl E = (ω / c)² E.
//!
//!     cargo run --release --example cavity

use std::f64::consts::TAU;

use halogrid::{Boundary, Comm, Mesh, Output, Result, Shape, Solver, Space, WeakForm};

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::cuboid(&world, Shape::Hexahedron, [9, 6, 3], [0.3, 0.2, 0.1])?;

    // The modes of K E + M dt(E) are those of K E = λ M E, and here λ is ω².
    let form = WeakForm::new(&mesh)
        .field("E", &Space::hcurl(&mesh, 2)?)
        .define("c", 299_792_458.0)
        .residual("dot(curl(E), curl(test(E))) + dot(dt(E), test(E)) / c^2")
        .essential(Boundary::All, "E", 0.0);
    let (modes, report) = Solver::new().modes(&form, 3, None)?;

    world.on_root(|| {
        println!("{report}");
        modes.iter().rev().for_each(|mode| println!("Hz         {:.6e}", mode.eigenvalue.sqrt() / TAU));
    });
    Output::new(&mesh).components("E", &modes[0].shape.field("E")?).write("cavity.h5")
}
