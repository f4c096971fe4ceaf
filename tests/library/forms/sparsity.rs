//! The size of a Jacobian, as it is told before assembly.

use halogrid::linalg::{Assembler, State};
use halogrid::{Comm, Device, Mesh, Result, Shape, Space, WeakForm};

#[test]
fn the_entries_of_a_form_are_those_that_a_growing_mesh_gains() -> Result<()> {
    type Family = fn(&Mesh, usize) -> Result<Space>;
    let stokes = "inner(grad(u) - p*identity, grad(test(u))) - div(u)*test(p)";
    let mixed = "dot(u, test(u)) + (p + u.x)*test(p)";
    let forms: [(Family, usize, Family, &str); 3] =
        [(Space::h1, 3, Space::h1, stokes), (Space::hcurl, 1, Space::l2, mixed), (Space::hdiv, 1, Space::h1, mixed)];
    for shape in [Shape::Tetrahedron, Shape::Hexahedron] {
        for (first, components, second, residual) in forms {
            // The third difference over boxes of 1 or 2 blocks along each axis leaves out the boundary's share.
            let (mut counted, mut estimated) = (0.0, 0.0);
            for corner in 0..8u32 {
                let counts = [0, 1, 2].map(|axis| 2 - (corner >> axis & 1) as usize);
                let mesh = Mesh::cuboid(&Comm::alone(), shape, counts, [1.0; 3])?;
                let form = WeakForm::new(&mesh).vector_field("u", &first(&mesh, 2)?, components);
                let form = form.field("p", &second(&mesh, 1)?).residual(residual);
                let assembler = Assembler::new(&form, &Device::cpu(), false)?;
                let blocks = assembler.jacobian(State::steady(&assembler.initial()?))?;
                let sign = if corner.count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
                counted += sign * blocks.iter().map(|block| block.matrix.local_entries()).sum::<usize>() as f64;
                estimated += sign * form.jacobian_size(false)?[1];
            }
            assert!((estimated - counted).abs() < 1e-6, "{shape}, {residual}: {estimated} for {counted}");
        }
    }
    Ok(())
}
