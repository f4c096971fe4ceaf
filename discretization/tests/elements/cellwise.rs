//! Matrices that are applied cell by cell, against the assembled ones.

use halogrid_comm::Result;
use halogrid_discretization::{Coefficient, Form, Point, Space};
use halogrid_mesh::Shape::{Hexahedron, Quadrilateral};
use halogrid_mesh::{Boundary, Mesh};

use crate::cases::{Family, distance, for_each_case, noise, on_ranks, unit_box};

const FAMILIES: [Family; 3] = [Space::h1, Space::hcurl, Space::hdiv];

/// A form with both terms of a family, whose coefficients are constant or not.
fn form(family: usize, space: &Space, varies: bool) -> Form<'static> {
    let terms = [Form::grad_grad, Form::curl_curl, Form::div_div];
    let (scalar, vector) = (|[x, y, z]: Point| 3.0 + x * y - z / 2.0, |[x, y, z]: Point| [y, x * z, 1.0 + x]);
    let tensor = |[x, y, _]: Point| [[2.0 + x * x, 0.5, 0.1], [0.5, 1.0 + y * y, -0.2], [0.1, -0.2, 3.0]];
    let form = terms[family](Form::new(space), if varies { scalar.into() } else { Coefficient::from(2.0) });
    match (family, varies) {
        (0, _) => form.mass(0.7).source(scalar).essential(Boundary::All, scalar),
        (_, false) => form.mass(tensor([0.0; 3])).source(vector).essential(Boundary::All, vector),
        (_, true) => form.mass(tensor).mass(0.3).source(vector),
    }
}

fn assert_same(form: &Form, name: &str) -> Result<()> {
    let whole = form.assemble()?;
    let (comm, x) = (whole.space().mesh().comm(), noise(whole.space().layout().owned()));
    let product = whole.matrix().times(&x)?;
    for cells in [form.assemble_partially()?, form.assemble_cells()?] {
        for (found, expected) in [(&cells.times(&x)?[..], &product[..]), (cells.rhs(), whole.rhs())] {
            let (gap, size) = (distance(comm, found, expected)?, distance(comm, expected, &vec![0.0; x.len()])?);
            assert!(gap <= 1e-11 * size, "{name}, {:?}: {gap:e} beside {size:e}", whole.space());
        }
    }
    Ok(())
}

#[test]
fn products_and_loads_are_those_of_the_assembled_system() -> Result<()> {
    for_each_case(|case| {
        for (family, new) in FAMILIES.iter().enumerate().filter(|_| case.order < 4 || !case.is_solid()) {
            // On so small a mesh the rule would have so many points that every cell kept its matrix.
            let space = new(&case.mesh, case.order)?.with_quadrature_degree(2 * case.order)?;
            [false, true]
                .into_iter()
                .try_for_each(|varies| assert_same(&form(family, &space, varies), &case.to_string()))?;
        }
        Ok(())
    })
}

#[test]
fn curved_periodic_and_hanging_cells_are_factorized_too() -> Result<()> {
    on_ranks(2, |comm| {
        for name in ["bent-p2-v22-binary.msh", "channel-v41-ascii.msh", "quarter-ring.mesh", "hanging.mesh"] {
            let mesh = Mesh::read(comm, format!("../data/curved/{name}"))?;
            for (family, new) in FAMILIES.iter().enumerate() {
                assert_same(&form(family, &new(&mesh, 3)?.with_quadrature_degree(8)?, true), name)?;
            }
        }
        Ok(())
    })
}

#[test]
fn high_orders_single_terms_and_boundary_terms_agree() -> Result<()> {
    on_ranks(2, |comm| {
        let (square, cube) = (unit_box(comm, Quadrilateral, [7, 5, 1])?, unit_box(comm, Hexahedron, [2, 1, 1])?);
        for (mesh, order) in [(&square, 6), (&cube, 4)] {
            for (family, new) in FAMILIES.iter().enumerate() {
                assert_same(&form(family, &new(mesh, order)?, true), "a high order")?;
            }
        }
        let (h1, hdiv) = (Space::h1(&square, 2)?, Space::hdiv(&cube, 2)?);
        assert_same(&Form::new(&h1).grad_grad(1.0).robin(1, 2.0, 3.0).natural(2, 1.0).essential(3, 1.0), "Robin")?;
        assert_same(&Form::new(&hdiv).div_div(1.0).natural(Boundary::All, |[x, ..]: Point| x), "no mass")?;
        assert_same(&Form::new(&Space::l2(&cube, 3)?).mass(2.0).source(1.0), "L2")?;
        assert_same(&Form::new(&h1).mass(1.0).kernel(|_, matrix| matrix[(4, 4)] += 1.0), "a kernel")
    })
}

#[test]
fn a_cell_keeps_only_what_its_geometry_and_coefficients_need() -> Result<()> {
    on_ranks(1, |comm| {
        let space = Space::hdiv(&unit_box(comm, Hexahedron, [4, 2, 2])?, 3)?.with_quadrature_degree(6)?;
        let (uniform, varying) = (form(2, &space, false), form(2, &space, true));
        let systems = [uniform.assemble_partially()?, varying.assemble_partially()?, uniform.assemble_cells()?];
        assert_eq!(systems.map(|system| system.stored_numbers() / 16), [7, 7 * 64, 108 * 109 / 2]);
        Ok(())
    })
}
