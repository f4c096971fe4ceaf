//! Random forms on random meshes: the Jacobian, its product and the devices agree.

use fastrand::Rng;
use halogrid::linalg::{Assembler, State};
use halogrid::{Boundary, Comm, Device, LookupTable, Mesh, Result, Shape, Space, Vector, WeakForm};

use super::unit;
use crate::common::in_checkout;
use crate::on_ranks;

fn mesh(comm: &Comm, random: &mut Rng) -> Result<Mesh> {
    use Shape::*;
    let kind = random.usize(..9);
    let Some(&shape) = [Triangle, Quadrilateral, Tetrahedron, Hexahedron, Prism, Pyramid].get(kind) else {
        let names = ["plate-hole-2d-v22-ascii.msh", "star.mesh", "fichera-tet.mesh"];
        return Mesh::read(comm, in_checkout("data").join(names[kind - 6]));
    };
    let mesh = unit(comm, shape, if shape == Pyramid { 1 } else { 2 })?.with_shuffled_vertices(random.u64(..))?;
    if random.bool() && shape != Pyramid { mesh.refined_where(|[x, y, _]| x + y < 0.9) } else { Ok(mesh) }
}

/// A smooth scalar of the `parts`.
fn function(random: &mut Rng, parts: &[&str], depth: usize) -> String {
    if depth == 0 {
        return parts[random.usize(..parts.len())].into();
    }
    let [a, b] = [(); 2].map(|()| function(random, parts, depth - 1));
    match random.usize(..7) {
        0 => format!("({a} + {b})"),
        1 => format!("({a} * {b})"),
        2 => format!("sin({a} - {b})"),
        3 => format!("({a} / (2 + cos({b})))"),
        4 => format!("log1p({a}^2)*{b}"),
        5 => format!("atan2({a}, 2 + tanh({b}))"),
        _ => format!("if(x > 0.3, {a}, table({b}))"),
    }
}

/// A form in time with a field of each kind. All ranks draw the same one.
fn form(comm: &Comm, seed: u64) -> Result<WeakForm> {
    let random = &mut Rng::with_seed(seed);
    let mesh = mesh(comm, random)?;
    let mut order = || if mesh.cell_count() < 40 { random.usize(1..=2) } else { 1 };
    let mut form = WeakForm::new(&mesh)
        .field("a", &Space::h1(&mesh, order())?)
        .vector_field("v", &Space::h1(&mesh, order())?, mesh.dimension())
        .field("E", &Space::hcurl(&mesh, order())?)
        .field("q", &Space::hdiv(&mesh, order())?)
        .field("p", &Space::l2(&mesh, order())?)
        .table("table", &LookupTable::linear(&[[-1e3, -2e3], [1e3, 2e3]])?)
        .essential(Boundary::All, "v.y", 0.0);
    let parts = [
        "a",
        "p",
        "y",
        "t",
        "cell_size",
        "grad(a).x",
        "v.x",
        "div(v)",
        "det(identity + grad(v)/100)",
        "dot(E, q)",
        "inner(curl(E), curl(E))/100",
        "div(q)/10",
        "dt(a)",
        "dt(grad(v)).xy",
        "trace(inv(identity + outer(v, v)))",
    ];
    let products = [
        "dot(grad(a), grad(test(a)))",
        "inner(sym(grad(v)), grad(test(v)))",
        "inner(curl(E), curl(test(E)))",
        "dot(dt(E), test(E))",
        "p*div(test(q))",
        "dot(q, test(q))",
        "test(p)",
        "dot(q, test(v))",
    ];
    for product in products {
        form = form.residual(format!("{} * {product}", function(random, &parts, 2)));
    }
    let on_faces = format!("{} * dot(normal, test(q) + test(v))", function(random, &parts, 1));
    Ok(form
        .residual_on(Boundary::OuterExcept(Vec::new()), on_faces)
        .energy(format!("a*{}", function(random, &parts[..9], 1))))
}

/// The residual, the product of the Jacobian with a direction, and that of its matrix, in the free rows.
fn evaluated(form: &WeakForm, device: &Device, step: f64) -> Result<[Vec<f64>; 3]> {
    let assembler = Assembler::new(form, device, true)?;
    let (layout, factors) = (assembler.layout(), [0.7, 1.3]);
    let noise = |k: u64| {
        Vector::random(device, layout.owned().start + k * layout.global_len(), layout.owned_len())?.rounded(0.02)
    };
    let (mut u, mut rate, direction): (Vector, _, _) = (noise(0)?, noise(1)?, noise(2)?.weighed(assembler.mask())?);
    u.axpby(step * factors[0], &direction, 1.0)?;
    rate.axpby(step * factors[1], &direction, 1.0)?;
    let state = State { u: &u, rate: Some(&rate), time: 0.4, factors };

    let (fields, given, mut by_matrix) = (assembler.structure(), direction.download()?, vec![0.0; u.len()]);
    for block in assembler.jacobian(state)? {
        let product = block.matrix.times(&given[fields[block.column].range.clone()])?;
        by_matrix[fields[block.row].range.clone()].iter_mut().zip(product).for_each(|(sum, term)| *sum += term);
    }
    let free = |vector: Vector| vector.weighed(assembler.mask())?.into_vec();
    Ok([free(assembler.residual(state)?)?, free(assembler.product(state, &direction)?)?, by_matrix])
}

fn assert_near(comm: &Comm, found: &[f64], expected: &[f64], tolerance: f64, what: &str) -> Result<()> {
    let error = comm.max(found.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max))?;
    let size = comm.max(expected.iter().map(|value| value.abs()).fold(0.0, f64::max))?;
    assert!(
        found.iter().all(|value| value.is_finite()) && size > 0.0 && error <= tolerance * size,
        "{what}: {error:e} of {size:e}"
    );
    Ok(())
}

#[test]
fn the_jacobian_agrees_with_differences_and_its_matrix_with_its_product() {
    for seed in 0..12 {
        on_ranks(1 + seed as usize % 3, |comm| {
            let (form, step) = (form(comm, seed)?, 1e-5);
            let [_, product, by_matrix] = evaluated(&form, &Device::cpu(), 0.0)?;
            assert_near(comm, &by_matrix, &product, 1e-11, &format!("the matrix of seed {seed}"))?;
            let ([ahead, ..], [behind, ..]) =
                (evaluated(&form, &Device::cpu(), step)?, evaluated(&form, &Device::cpu(), -step)?);
            let differences =
                Vec::from_iter(ahead.iter().zip(behind).map(|(ahead, behind)| (ahead - behind) / (2.0 * step)));
            assert_near(comm, &product, &differences, 1e-6, &format!("the Jacobian of seed {seed}"))
        });
    }
}

#[test]
fn a_device_agrees_with_the_cpu_and_gives_the_same_bits_each_time() {
    on_ranks(2, |comm| {
        // A GPU if there is one.
        let device = Device::best(comm)?;
        let (device, seeds) = if device.gpu().is_some() { (device, 0..2) } else { (Device::opencl(comm)?, 0..1) };
        for seed in seeds {
            let form = form(comm, seed)?;
            let (found, expected) = (evaluated(&form, &device, 0.0)?, evaluated(&form, &Device::cpu(), 0.0)?);
            for (found, expected) in found.iter().zip(&expected) {
                assert_near(comm, found, expected, 1e-11, &format!("seed {seed} on {device}"))?;
            }
            assert_eq!(found, evaluated(&form, &device, 0.0)?);
        }
        Ok(())
    });
}
