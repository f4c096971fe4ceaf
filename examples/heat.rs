//! Heat conduction in time: steps a cube whose wall warms up, writes a series, reads it back and takes a slice.
//!
//!     cargo run --release --example heat

use halogrid::io::Series;
use halogrid::post::{Plane, Snapshot};
use halogrid::time::{Problem, Stepper};
use halogrid::{Boundary, Comm, Form, Formula, Mesh, Output, Result, Shape, Solver, Space};

const STEP: f64 = 0.05;

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::cuboid(&world, Shape::Hexahedron, [4; 3], [1.0; 3])?;
    let space = Space::h1(&mesh, 2)?;

    // With a capacity of 2 and a conductivity of 1, this temperature needs no source.
    let exact = Formula::parse_with("x^2 + y^2 + z^2 + 3*t", &[])?;
    let problem = Problem::new(Form::new(&space).grad_grad(1.0).essential(Boundary::All, &exact), 2.0);
    let initial = space.interpolate(exact.at_time(0.0))?;
    let mut stepper = Stepper::new(problem, &Solver::new(), &initial, 0.0, STEP)?;

    let mut series = Series::begin(&world, "heat.h5", &[])?;
    for number in 1..=10 {
        stepper.step(STEP)?;
        series.save(&Output::new(&mesh).field("temperature", &stepper.solution()?), number, stepper.time())?;
    }
    series.finish()?;

    if world.is_root() {
        let result = Snapshot::open("heat.h5", Some(0.25))?;
        result.slice("temperature", Some(Plane { axis: 2, level: 0.5 }), None)?.write("heat.png")?;
        println!("{}", result.values(&["temperature"], &[[0.3, 0.4, 0.5]])?);
    }
    Ok(())
}
