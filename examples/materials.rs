//! Steady heat flow along a bar of foam and copper, with materials and boundaries by name.
//!
//!     cargo run --release --example materials

use halogrid::{Coefficient, Comm, Form, Mesh, Output, Result, Solver, Space};

const MESH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/awkward/two_materials.msh");
const LENGTH: f64 = 2.0;

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::read(&world, MESH)?.refined(1)?;
    let space = Space::h1(&mesh, 1)?;
    let conductivities = [("foam", 0.04), ("copper bar", 400.0)];

    // The sides get no condition, so they are insulated.
    let system = Form::new(&space)
        .grad_grad(Coefficient::by_material(conductivities))
        .essential("hot end", 100.0)
        .essential("cold end", 0.0)
        .assemble()?;
    let (temperature, report) = Solver::new().rtol(1e-11).solve(&system)?;

    // The same heat passes every cross-section: the mean of −k ∂T/∂x along the bar.
    let gradient = space.gradient()?.apply(&temperature)?;
    let weights = conductivities.map(|(material, k)| (material, [-k / LENGTH, 0.0, 0.0]));
    let heat_flow = gradient.inner_product(Coefficient::by_material(weights))?;
    world.on_root(|| println!("{report}\nheat flow  {heat_flow:.10}"));

    let output = Output::new(&mesh).field("temperature", &temperature).field("gradient", &gradient);
    output.report(&report).write("materials.h5")
}
