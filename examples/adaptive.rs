//! Adaptive refinement for −Δu = 1 on the Fichera corner, whose re-entrant edges make u singular.
//!
//!     cargo run --release --example adaptive -- [ORDER] [SHARE] [UNKNOWNS]
//!
//! Each step refines the cells that hold SHARE of the squared error; 1 refines them all. The energy
//! ∫ u falls short of its limit by the square of the error in ∇u.

use halogrid::{Boundary, Comm, Form, Mesh, Output, Result, Solver, Space};

const MESH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/fichera.mesh");

fn argument(place: usize, default: f64) -> f64 {
    std::env::args().nth(place).map_or(default, |text| text.parse().expect("a number"))
}

fn main() -> Result<()> {
    let world = Comm::world()?;
    let (order, share, enough) = (argument(1, 2.0) as usize, argument(2, 0.5), argument(3, 1e4) as u64);
    let mut mesh = Mesh::read(&world, MESH)?.refined(1)?;
    world.on_root(|| println!("unknowns  iterations   estimate        energy"));
    loop {
        let space = Space::h1(&mesh, order)?;
        let system = Form::new(&space).grad_grad(1.0).source(1.0).essential(Boundary::All, 0.0).assemble()?;
        let (u, report) = Solver::new().solve(&system)?;
        let (estimate, energy) = (u.estimate(1.0)?, u.integral()?);
        let (unknowns, iterations) = (space.unknowns(), report.iterations);
        world.on_root(|| println!("{unknowns:8}  {iterations:10}  {:.3e}  {energy:.10}", estimate.total()));
        if unknowns >= enough {
            return Output::new(&mesh).field("u", &u).write("adaptive.h5");
        }
        mesh = estimate.refined(share)?;
    }
}
