//! Diffusion that is ten times as fast along fibres b: −div((I + 9 b bᵀ) ∇u) = f.
//! `grad_grad` would take this tensor as it is. Here it is a cell kernel, to show how a program adds its own term.
//!
//!     cargo run --release --example kernel

use halogrid::{Boundary, Cell, CellMatrix, Comm, Form, Mesh, Output, Point, Result, Shape, Solver, Space};

const FIBRE: Point = [0.6, 0.8, 0.0];

/// Adds ∫ 9 (b · ∇u)(b · ∇v).
fn along_fibres(cell: &Cell, matrix: &mut CellMatrix) {
    let slope = |i, q| cell.derivative(i, q).iter().zip(FIBRE).map(|(d, b)| d * b).sum::<f64>();
    for (q, weight) in cell.weights().iter().enumerate() {
        for i in 0..cell.dofs() {
            for j in 0..cell.dofs() {
                matrix[(i, j)] += 9.0 * weight * slope(i, q) * slope(j, q);
            }
        }
    }
}

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mesh = Mesh::cuboid(&world, Shape::Tetrahedron, [6; 3], [1.0; 3])?;

    // Quadratic elements hold this solution exactly.
    let exact = |[x, y, z]: Point| x * y + z * z;
    let system = Form::new(&Space::h1(&mesh, 2)?)
        .grad_grad(1.0)
        .kernel(along_fibres)
        .source(-2.0 - 18.0 * FIBRE[0] * FIBRE[1])
        .essential(Boundary::All, exact)
        .assemble()?;
    let (u, report) = Solver::new().solve(&system)?;

    let error = u.l2_error(exact)?;
    world.on_root(|| println!("{report}\nL2 error   {error:e}"));
    Output::new(&mesh).field("u", &u).report(&report).write("kernel.h5")
}
