//! Solves without a matrix, against those with one.

use halogrid::{Boundary, Comm, Device, Form, Mesh, Point, Preconditioner, Result, Shape, Solver, Space};

use crate::common::{assert_close, in_checkout};
use crate::{on_ranks, refusal};

const FAMILIES: [&str; 3] = ["H1", "H(curl)", "H(div)"];

/// Both terms of a family and a source, times `unit`.
fn form(mesh: &Mesh, family: &str, order: usize, [unit, mass]: [f64; 2]) -> Result<Form<'static>> {
    let (scalar, vector) = (|[x, y, _]: Point| 1.0 + x * y, |[x, y, z]: Point| [y * z, (x + y).sin(), 1.0]);
    let source = move |point| vector(point).map(|value| unit * value);
    let form = match family {
        "H1" => Form::new(&Space::h1(mesh, order)?).grad_grad(unit).source(unit).essential(Boundary::All, scalar),
        "H(curl)" => {
            Form::new(&Space::hcurl(mesh, order)?).curl_curl(unit).source(source).essential(Boundary::All, 0.0)
        }
        _ => Form::new(&Space::hdiv(mesh, order)?).div_div(unit).source(source).essential(Boundary::All, 0.0),
    };
    Ok(form.mass(unit * mass))
}

/// Solves in all three ways, and returns the most iterations without a matrix.
fn iterations(form: &Form, solver: &Solver, case: &str) -> Result<usize> {
    let expected = solver.clone().on(Device::cpu()).solve(&form.assemble()?)?.1;
    let mut most = 0;
    for system in [form.assemble_partially()?, form.assemble_cells()?] {
        let report = solver.solve(&system)?.1;
        assert!(report.method.contains("matrix-free"), "{case}: {report}");
        assert_close(report.solution_norm2, expected.solution_norm2, 1e-6, case);
        most = most.max(report.iterations);
    }
    Ok(most)
}

fn read(comm: &Comm, name: &str) -> Result<Mesh> {
    Mesh::read(comm, in_checkout("data").join(name))
}

#[test]
fn multigrid_keeps_its_pace_in_all_spaces_and_on_all_cells() {
    for ranks in [1, 3] {
        on_ranks(ranks, |comm| {
            let cuboid = |shape| Mesh::cuboid(comm, shape, [2; 3], [1.0; 3])?.with_shuffled_vertices(5);
            let corner = read(comm, "fichera.mesh")?.refined(1)?;
            let cases = [
                ("quadrilaterals", read(comm, "star.mesh")?.refined(2)?, &[1, 3, 6][..], 20),
                ("hexahedra", corner.clone(), &[1, 2, 3], 12),
                ("hanging nodes", corner.refined_where(|[x, y, z]| x + y + z < -1.0)?, &[1, 2], 13),
                ("tetrahedra", cuboid(Shape::Tetrahedron)?.refined(1)?, &[1, 2], 26),
                ("prisms", cuboid(Shape::Prism)?, &[1, 3], 26),
                ("pyramids", cuboid(Shape::Pyramid)?, &[1, 2], 26),
            ];
            for (name, mesh, orders, limit) in cases {
                for (family, &order) in
                    FAMILIES.iter().flat_map(|family| orders.iter().map(move |order| (family, order)))
                {
                    let case = format!("{name}, {family} of order {order}, {ranks} ranks");
                    let count = iterations(&form(&mesh, family, order, [1.0; 2])?, &Solver::new(), &case)?;
                    assert!(count <= limit, "{case}: {count}");
                }
            }
            Ok(())
        });
    }
}

#[test]
fn units_do_not_matter_and_a_small_mass_gets_double_precision() -> Result<()> {
    let mesh = read(&Comm::alone(), "fichera.mesh")?.refined(1)?;
    let count =
        |factors| iterations(&form(&mesh, "H(div)", 2, factors)?, &Solver::new().rtol(1e-7), &format!("{factors:?}"));
    let plain = count([1.0; 2])?;
    for factors in [[1e-60, 1.0], [1e60, 1.0], [1.0, 1e-6], [1.0, 1e6]] {
        assert!(count(factors)? <= plain + 3, "{factors:?}");
    }
    // Without a mass the matrix is singular, and a gradient is in its range.
    let singular =
        Form::new(&Space::hdiv(&mesh, 2)?).div_div(1.0).source([1.0, 0.0, 0.0]).essential(Boundary::All, 0.0);
    for system in [singular.assemble_partially()?, singular.assemble_cells()?] {
        let report = Solver::new().rtol(1e-8).solve(&system)?.1;
        assert!(report.method.contains("double") && report.iterations <= 2 * plain, "{report}");
    }
    Ok(())
}

#[test]
fn a_kept_set_up_solves_for_any_right_hand_side() {
    on_ranks(2, |comm| {
        let system = form(&read(comm, "star.mesh")?.refined(1)?, "H(curl)", 2, [1.0; 2])?.assemble_partially()?;
        let x = Vec::from_iter(system.space().layout().owned().map(|id| (id as f64).sin()));
        let (found, _) = Solver::new().rtol(1e-12).set_up(&system)?.solve(&system.times(&x)?)?;
        assert!(found.iter().zip(x).all(|(found, x)| (found - x).abs() < 1e-7));
        Ok(())
    });
}

#[test]
fn what_needs_the_matrix_is_refused() {
    let system = |comm: &Comm| form(&read(comm, "star.mesh")?, "H1", 2, [1.0; 2])?.assemble_partially();
    let refused = |solver: fn(Solver) -> Solver| refusal(2, |comm| solver(Solver::new()).solve(&system(comm)?));
    assert!(refused(|solver| solver.algebraic(true)).contains("need the matrix"));
    assert!(refused(|solver| solver.preconditioner(Preconditioner::Ilu0)).contains("`ilu0` is not available"));
    assert!(
        refusal(2, |comm| Solver::new().set_up(&system(comm)?)?.update(&system(comm)?)).contains("need the matrix")
    );
    assert!(refusal(1, |comm| system(comm)?.times(&[1.0])).contains("length 1"));
}

#[test]
fn gpus_give_the_answers_of_the_cpu() {
    for ranks in [1, 2] {
        on_ranks(ranks, |comm| {
            let (mixed, cube) = (read(comm, "hex-prism-v41-binary.msh")?, read(comm, "fichera.mesh")?.refined(1)?);
            for device in Device::cuda(comm).into_iter().chain([Device::opencl(comm)?]) {
                for (mesh, family, order) in [(&mixed, "H(div)", 2), (&cube, "H(curl)", 1), (&cube, "H1", 3)] {
                    let (form, case) = (form(mesh, family, order, [1.0; 2])?, format!("{family} on {device}"));
                    let on = |device| iterations(&form, &Solver::new().on(device), &case);
                    assert!(on(device.clone())?.abs_diff(on(Device::cpu())?) <= 2, "{case}");
                }
            }
            Ok(())
        });
    }
}
