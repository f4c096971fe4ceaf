//! Typed forms on the best device: the assembly of a scalar matrix, and Newton's method for hyperelasticity.
//!
//!     cargo bench --bench forms -- [CUBES OF TETRAHEDRA] [HEXAHEDRA]
//!
//! Both counts are along an edge. The tetrahedra are refined twice, so 27 gives 7.6 million.

use std::time::Instant;

use halogrid::linalg::{Assembler, State};
use halogrid::{Boundary, Comm, Device, Mesh, Result, Shape, Solver, Space, WeakForm};

fn main() -> Result<()> {
    let mut sizes = std::env::args().filter_map(|word| word.parse().ok());
    let (world, cubes, hexahedra) = (Comm::alone(), sizes.next().unwrap_or(10), sizes.next().unwrap_or(10));
    let device = Device::best(&world)?;
    println!("{device}");
    diffusion(&Mesh::cuboid(&world, Shape::Tetrahedron, [cubes; 3], [1.0; 3])?.refined(2)?, &device)?;
    hyperelasticity(&Mesh::cuboid(&world, Shape::Hexahedron, [hexahedra; 3], [1.0; 3])?, &device)
}

/// The result of `work`, and its seconds up to an idle device.
fn timed<T>(device: &Device, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let (start, result) = (Instant::now(), work()?);
    device.gpu().map_or(Ok(()), |gpu| gpu.wait())?;
    Ok((result, start.elapsed().as_secs_f64()))
}

fn diffusion(mesh: &Mesh, device: &Device) -> Result<()> {
    let form = WeakForm::new(mesh)
        .field("u", &Space::h1(mesh, 1)?)
        .residual("dot(grad(u), grad(test(u))) - test(u)")
        .essential(Boundary::All, "u", 0.0);
    let (_, first) = timed(device, || Assembler::new(&form, device, true))?;
    let (assembler, prepared) = timed(device, || Assembler::new(&form, device, true))?;
    let u = assembler.initial()?;
    // Each has another factor, or the matrix would be kept.
    let matrix = |factor: u32| {
        timed(device, || assembler.jacobian(State { factors: [factor.into(), 0.0], ..State::steady(&u) }))
    };
    let residual = |_| timed(device, || assembler.residual(State::steady(&u)));
    let matrices = (1..5).map(|run| matrix(run).map(|own| own.1)).collect::<Result<Vec<_>>>()?;
    let residuals = (1..5).map(|run| residual(run).map(|own| own.1)).collect::<Result<Vec<_>>>()?;
    let best = |seconds: &[f64]| 1e3 * seconds.iter().copied().fold(f64::MAX, f64::min);
    println!("diffusion on {} linear tetrahedra", mesh.cell_count());
    println!("  geometry and restrictions  {:.1} ms, at first {:.1}", 1e3 * prepared, 1e3 * first);
    println!("  matrix with its pattern    {:.1} ms, at first {:.1}", best(&matrices), 1e3 * matrices[0]);
    println!("  residual                   {:.1} ms", best(&residuals));
    Ok(())
}

fn hyperelasticity(mesh: &Mesh, device: &Device) -> Result<()> {
    let form = WeakForm::new(mesh)
        .vector_field("u", &Space::h1(mesh, 2)?, 3)
        .define("F", "identity + grad(u)")
        .energy("(inner(F, F) - 3)/2 - log(det(F)) + 0.75*log(det(F))^2")
        .essential("xmin", "u", 0.0)
        .essential("xmax", "u", [0.2, 0.1, 0.0]);
    let solver = Solver::new().on(device.clone()).rtol(1e-8);
    let (_, first) = timed(device, || solver.solve_form(&form))?;
    let (_, prepared) = timed(device, || Assembler::new(&form, device, false))?;
    let ((_, report), whole) = timed(device, || solver.solve_form(&form))?;
    let step = (whole - prepared) / report.newton_iterations.unwrap_or(1) as f64;
    println!("hyperelasticity on {} quadratic hexahedra\n{report}", mesh.cell_count());
    println!(
        "  whole solve                {whole:.2} s, at first {first:.2}, of which {prepared:.2} come before the steps"
    );
    println!(
        "  a step with its solve      {step:.3} s, or {:.2} million unknowns a second",
        1e-6 * report.unknowns as f64 / step
    );
    Ok(())
}
