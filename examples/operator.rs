//! Solves with an operator of one's own, on any device and any ranks, with Halogrid's multigrid as its preconditioner.
//!
//! A heater's controller reads the mean temperature: −Δu + g ∫u = 1, with u = 0 on the walls. The discrete operator is
//! `K + g m mᵀ`, where `m` holds the integrals of the basis functions. It is dense, but its product is cheap.

use halogrid::linalg::{MatrixFree, Operator, PackedMatrix, Symmetry, SystemMatrix};
use halogrid::{Boundary, Comm, Device, Form, Mesh, Result, Shape, Solver, Space, Vector};

struct Feedback {
    comm: Comm,
    conduction: PackedMatrix,
    weights: Vector,
    gain: f64,
}

impl Operator for Feedback {
    fn apply(&self, x: &Vector, y: &mut Vector) -> Result<()> {
        self.conduction.apply(x, y)?;
        y.axpby(self.gain * self.weights.dot(x, &self.comm)?, &self.weights, 1.0)
    }
}

fn main() -> Result<()> {
    let world = Comm::world()?;
    let device = Device::best(&world)?;
    let mesh = Mesh::cuboid(&world, Shape::Hexahedron, [4; 3], [1.0; 3])?.refined(3)?;
    let heat = Form::new(&Space::h1(&mesh, 1)?).grad_grad(1.0).source(1.0).essential(Boundary::All, 0.0).assemble()?;

    let conduction = PackedMatrix::new(&heat.matrix().upload(&device)?)?;
    let feedback =
        Feedback { comm: world.clone(), conduction, weights: Vector::upload(&device, heat.rhs())?, gain: 50.0 };
    let solver = Solver::new().on(device.clone());
    let a = MatrixFree::new(&device, heat.space().layout(), feedback).preconditioned_by(solver.set_up(&heat)?);
    let (x, report) = solver.solve(&(&SystemMatrix::from(a).symmetry(Symmetry::Definite), heat.rhs()))?;

    let mean = heat.field(x)?.integral()?;
    world.on_root(|| println!("{report}\nmean       {mean:.6}"));
    Ok(())
}
