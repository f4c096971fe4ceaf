//! The definite Maxwell problem curl curl E + E = f in the Fichera corner, on Nédélec elements.
//!
//!     cargo run --release --example maxwell

use std::f64::consts::PI;

use halogrid::{Boundary, Comm, Form, Mesh, Output, Point, Result, Solver, Space};

const MESH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/fichera.mesh");

/// A field with curl curl E = π² E.
fn exact([x, y, z]: Point) -> Point {
    [y, z, x].map(|coordinate| (PI * coordinate).sin())
}

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::read(&world, MESH)?.refined(1)?;
    let space = Space::hcurl(&mesh, 2)?;

    let system = Form::new(&space)
        .curl_curl(1.0)
        .mass(1.0)
        .source(|point| exact(point).map(|component| (1.0 + PI * PI) * component))
        .essential(Boundary::All, exact)
        .assemble()?;
    let (field, report) = Solver::new().solve(&system)?;

    let error = field.l2_error(exact)?;
    world.on_root(|| println!("{report}\nL2 error   {error:e}"));

    let curl = space.curl()?.apply(&field)?;
    Output::new(&mesh).field("E", &field).field("curl E", &curl).report(&report).write("maxwell.h5")
}
