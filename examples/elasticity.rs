//! A steel beam that is clamped at one end and sags under its own weight, on quadratic tetrahedra.
//!
//!     cargo run --release --example elasticity

use halogrid::{Comm, Mesh, Monitor, Output, Result, Shape, Solver, Space, WeakForm};

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::cuboid(&world, Shape::Tetrahedron, [40, 2, 2], [2.0, 0.1, 0.1])?;

    let form = WeakForm::new(&mesh)
        .vector_field("u", &Space::h1(&mesh, 2)?, 3)
        .define("young", 210e9)
        .define("poisson", 0.3)
        .define("mu", "young / (2*(1 + poisson))")
        .define("lame", "2*mu*poisson / (1 - 2*poisson)")
        .define("stress", "2*mu*sym(grad(u)) + lame*div(u)*identity")
        .define("weight", [0.0, 0.0, -7850.0 * 9.81])
        .residual("inner(stress, grad(test(u))) - dot(weight, test(u))")
        .essential("xmin", "u", 0.0)
        .output("stress", "stress");
    let (solution, report) = Solver::new().solve_form(&form)?;

    let support = &solution.reactions()?[0];
    let tip = solution.measure(Monitor::mean("u.z").on("xmax"))?[0];
    world.on_root(|| println!("{report}\nsupport    {support:.3?}\ntip        {tip:e}"));

    let (u, stress) = (solution.field("u")?, solution.field("stress")?);
    Output::new(&mesh).components("u", &u).components("stress", &stress).write("elasticity.h5")
}
