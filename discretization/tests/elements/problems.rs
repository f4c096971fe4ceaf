//! Assembled problems have the right solutions.

use std::collections::HashMap;

use halogrid_comm::{Launch, Result};
use halogrid_discretization::{Cell, CellMatrix, Coefficient, Form, Point, Space, System};
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::cases::{Wave, distance, dot, for_each_case, mixed, noise, on_ranks, solve, unit_box};

/// The errors in H1, H(curl) and H(div), for `u` or, in H1, for `scalar`.
fn errors(mesh: &Mesh, order: usize, scalar: Wave, u: Wave, is_natural: bool) -> Result<[f64; 3]> {
    let h1 = Form::new(&Space::h1(mesh, order)?).grad_grad(1.0).mass(1.0);
    let h1 = h1.source(|x| scalar.h1_source(x)).essential(Boundary::All, |x| scalar.scalar(x));
    let hcurl = Form::new(&Space::hcurl(mesh, order)?).curl_curl(1.0).source(|x| u.hcurl_source(x));
    let hdiv = Form::new(&Space::hdiv(mesh, order)?).div_div(1.0).source(|x| u.hdiv_source(x));
    let vectors = if is_natural {
        let curl: Coefficient = if mesh.dimension() == 3 { (|x| u.curl(x)).into() } else { (|x| u.curl(x)[2]).into() };
        [hcurl.natural(Boundary::All, curl), hdiv.natural(Boundary::All, |x| u.divergence(x))]
    } else {
        [hcurl, hdiv].map(|form| form.essential(Boundary::All, |x| u.vector(x)))
    };
    let [hcurl, hdiv] = vectors.map(|form| solve(&form.mass(1.0).assemble()?)?.l2_error(|x| u.vector(x)));
    Ok([solve(&h1.assemble()?)?.l2_error(|x| scalar.scalar(x))?, hcurl?, hdiv?])
}

#[test]
fn polynomials_that_the_space_holds_are_found_exactly() -> Result<()> {
    for_each_case(|case| {
        // On a warped cell the maps of vectors use up a degree for each direction.
        let lost = if case.is_affine { 1 } else { case.mesh.dimension() };
        let Some(degree) = case.order.checked_sub(lost) else { return Ok(()) };
        let [scalar, u] = [case.order, degree].map(|degree| Wave::new(&case.mesh, Some(degree)));
        let is_natural = case.mesh.comm().size() % 3 == case.order % 2;
        let errors = errors(&case.mesh, case.order, scalar, u, is_natural)?;
        assert!(errors.iter().all(|&error| error < 1e-8), "{case}: {errors:?}");
        Ok(())
    })
}

#[test]
fn errors_fall_at_the_optimal_rate() -> Result<()> {
    let plane = (1..=4).map(|order| (2, order, 1));
    for (dimension, order, coarse) in plane.chain([(3, 1, 2), (3, 2, 1), (3, 3, 0), (3, 4, 0)]) {
        on_ranks(1 + 2 * (order % 2), |comm| {
            let coarse = mixed(comm, dimension, 0.02)?.refined(coarse)?;
            let u = Wave::new(&coarse, None);
            let before = errors(&coarse, order, u, u, false)?;
            let after = errors(&coarse.refined(1)?, order, u, u, false)?;
            for (space, optimal) in [order + 1, order, order].into_iter().enumerate() {
                let rate = (before[space] / after[space]).log2();
                assert!(rate > 0.9 * optimal as f64, "{dimension}D, {order}: {before:?} {after:?}");
            }
            Ok(())
        })?;
    }
    Ok(())
}

pub(crate) const WALL: &str = "MFEM mesh v1.0
dimension 2
elements 3
1 3 0 1 4 3
2 2 1 2 5
2 2 1 5 4
boundary 3
3 1 1 4
1 1 0 3
2 1 2 5
vertices 6 2
0 0  1 0  2 0  0 1  1 1  2 1
";

#[test]
fn heat_crosses_a_wall_of_two_materials() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = Mesh::parse(comm, "the wall", WALL.as_bytes())?.refined(2)?;
        let form = Form::new(&Space::h1(&mesh, 2)?)
            .grad_grad(Coefficient::by_material([(1, 2.0), (2, 0.5)]))
            .essential(1, 10.0)
            .natural(2, 3.0);
        let exact = |[x, _, _]: Point| 10.0 + 1.5 * x.min(1.0) + 6.0 * (x - 1.0).max(0.0);
        assert!(solve(&form.assemble()?)?.l2_error(exact)? < 1e-9);
        Ok(())
    })
}

#[test]
fn fluxes_through_named_walls_fix_a_solution() -> Result<()> {
    for shape in [Shape::Tetrahedron, Shape::Hexahedron, Shape::Prism] {
        on_ranks(3, |comm| {
            let mesh = unit_box(comm, shape, [2, 2, 2])?;
            let u = Wave::new(&mesh, Some(2));
            let mut form = Form::new(&Space::h1(&mesh, 2)?).grad_grad(1.0).mass(1.0);
            for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
                form = form
                    .natural(&*format!("{name}min"), move |x| -u.gradient(x)[axis])
                    .natural(&*format!("{name}max"), move |x| u.gradient(x)[axis]);
            }
            let solution = solve(&form.source(|x| u.h1_source(x)).assemble()?)?;
            assert!(solution.l2_error(|x| u.scalar(x))? < 1e-9, "{shape}");
            Ok(())
        })?;
    }
    Ok(())
}

fn times_noise(system: &System) -> Result<Vec<f64>> {
    system.matrix().times(&noise(system.space().layout().owned()))
}

#[test]
fn tensors_quadrature_and_a_kernel_of_ones_own_agree() -> Result<()> {
    let kernel = |cell: &Cell, matrix: &mut CellMatrix| {
        for (q, weight) in cell.weights().iter().enumerate() {
            for (i, j) in (0..cell.dofs()).flat_map(|i| (0..cell.dofs()).map(move |j| (i, j))) {
                let curls = dot(cell.derivative(i, q), cell.derivative(j, q));
                matrix[(i, j)] += weight * (2.0 * curls + dot(cell.value(i, q), cell.value(j, q)));
            }
        }
    };
    on_ranks(3, |comm| {
        for (dimension, warp) in [(2, 0.0), (2, 0.08), (3, 0.0), (3, 0.08)] {
            let space = Space::hcurl(&mixed(comm, dimension, warp)?, 2)?;
            let expected = times_noise(&Form::new(&space).curl_curl(2.0).mass(1.0).assemble()?)?;
            let by_points = Form::new(&space).curl_curl(|_: Point| 2.0).mass(|_: Point| 1.0);
            for form in [by_points, Form::new(&space).kernel(kernel)] {
                assert!(distance(comm, &times_noise(&form.assemble()?)?, &expected)? < 1e-11);
            }
        }
        Ok(())
    })
}

#[test]
fn a_large_div_div_term_leaves_the_mass_intact() -> Result<()> {
    on_ranks(1, |comm| {
        let mesh = mixed(comm, 3, 0.08)?;
        let hcurl = Space::hcurl(&mesh, 1)?;
        let flux = hcurl.curl()?.apply(&crate::cases::random_field(&hcurl)?)?;
        let product = |a| Form::new(flux.space()).div_div(a).mass(1.0).assemble()?.matrix().times(flux.values());
        assert!(distance(comm, &product(1e9)?, &product(0.0)?)? < 1e-4);
        Ok(())
    })
}

#[test]
fn any_number_of_threads_gives_the_same_symmetric_matrix() -> Result<()> {
    let assemble = |threads| {
        Launch::new().threads(threads).run(|comm| {
            let mesh = mixed(comm, 3, 0.08)?.refined(2)?;
            let u = Wave::new(&mesh, None);
            let form = Form::new(&Space::hcurl(&mesh, 2)?.with_quadrature_degree(4)?);
            let form = form.curl_curl(1.0).mass(1.0).source(|x| u.vector(x));
            let system = form.essential(Boundary::All, |x| u.vector(x)).assemble()?;
            let rows = (0..system.rhs().len()).map(|i| system.matrix().row(i).collect::<HashMap<_, _>>());
            Ok((rows.collect::<Vec<_>>(), system.rhs().to_vec()))
        })
    };
    let alone = assemble(1)?;
    assert!(alone == assemble(5)?);
    let rows = &alone[0].0;
    for (i, row) in (0..).zip(rows) {
        assert!(row.iter().all(|(&j, value)| rows[j as usize].get(&i) == Some(value)), "row {i}");
    }
    Ok(())
}
