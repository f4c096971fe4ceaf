//! Data that are much smaller than a cell keep their integrals and their places.

use std::f64::consts::PI;

use halogrid_comm::Result;
use halogrid_discretization::{Coefficient, Field, Form, Formula, Point, Space};
use halogrid_mesh::Boundary;
use halogrid_mesh::Shape::{Hexahedron, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};

use crate::cases::{on_ranks, unit_box};

const CENTRE: Point = [0.61, 0.29, 0.43];

/// A Gaussian around [`CENTRE`] in the first coordinates, whose integral is 1.
fn spot(dimension: usize, radius: f64) -> Formula {
    let squares = ["x", "y", "z"].iter().zip(CENTRE).take(dimension).map(|(x, centre)| format!("({x} - {centre})^2"));
    let size = (PI.sqrt() * radius).powi(dimension as i32);
    format!("exp(-({}) / {radius}^2) / {size}", Vec::from_iter(squares).join(" + ")).parse().unwrap()
}

/// l(v) of a form, for a function v of its space.
fn load<'a>(space: &Space, form: Form, v: impl Into<Coefficient<'a>>) -> Result<f64> {
    let (system, v) = (form.mass(1.0).assemble()?, space.interpolate(v)?);
    space.mesh().comm().sum(system.rhs().iter().zip(v.values()).map(|(load, v)| load * v).sum())
}

#[track_caller]
fn assert_near(found: f64, exact: f64, tolerance: f64, what: impl std::fmt::Debug) {
    assert!((found / exact - 1.0).abs() < tolerance, "{what:?}: {found} for {exact}");
}

#[test]
fn a_spot_keeps_its_power_and_its_centre_in_all_shapes() -> Result<()> {
    on_ranks(1, |comm| {
        for shape in [Segment, Triangle, Quadrilateral, Tetrahedron, Hexahedron, Prism, Pyramid] {
            let space = Space::h1(&unit_box(comm, shape, [2; 3])?, 1)?;
            let form = Form::new(&space).source(spot(shape.dimension(), 1e-4));
            assert_near(load(&space, form, |x: Point| 2.0 - x[0])?, 2.0 - CENTRE[0], 1e-3, shape);
        }
        Ok(())
    })
}

#[test]
fn jumps_layers_and_singularities_are_integrated_alike_on_any_ranks() -> Result<()> {
    for (text, exact) in [
        ("(x - 0.3)^2 + (y - 0.7)^2 < 1e-8", PI * 1e-8),
        ("max(0, 1 - ((x - 0.5)^2 + (y - 0.5)^2) / 1e-6)", PI * 0.5e-6),
        ("exp(-x / 1e-7)", 1e-7),
        ("abs(x + 0.3*y - 0.6) < 1e-3", 2e-3),
        ("if(x^2 + y^2 < 1e-4, 1 / sqrt(x^2 + y^2), 0)", PI * 0.5e-2),
    ] {
        let integrals = std::sync::Mutex::new(Vec::new());
        for ranks in [1, 3] {
            on_ranks(ranks, |comm| {
                let space = Space::h1(&unit_box(comm, Triangle, [4; 3])?, 2)?;
                let integral = load(&space, Form::new(&space).source(text.parse::<Formula>()?), 1.0)?;
                integrals.lock().unwrap().push(integral);
                Ok(())
            })?;
        }
        let integrals = integrals.into_inner().unwrap();
        assert_near(integrals[0], exact, 2e-3, text);
        assert_near(integrals[1], integrals[0], 1e-12, text);
    }
    Ok(())
}

#[test]
fn vector_sources_fluxes_and_films_are_found() -> Result<()> {
    on_ranks(2, |comm| {
        let plane = unit_box(comm, Triangle, [3; 3])?;
        for space in [Space::hcurl(&plane, 1)?, Space::hdiv(&plane, 2)?] {
            let form = Form::new(&space).source([spot(2, 1e-3), spot(2, 1e-3) * 3.0, 0.0.into()]);
            assert_near(load(&space, form, [1.0, 1.0, 0.0])?, 4.0, 1e-3, &space);
        }
        // The spot lies on the bottom and on the top.
        let space = Space::h1(&unit_box(comm, Prism, [2; 3])?, 1)?;
        let form = || Form::new(&space).robin(Boundary::All, spot(2, 1e-3), spot(2, 1e-3) * 300.0);
        assert_near(load(&space, form(), |x: Point| x[1])?, 600.0 * CENTRE[1], 1e-3, "the flux");
        let system = form().grad_grad(1.0).assemble()?;
        let at_ambient = system.matrix().times(&vec![300.0; system.rhs().len()])?;
        assert!(at_ambient.iter().zip(system.rhs()).all(|(film, flux)| (film - flux).abs() < 1e-9));
        Ok(())
    })
}

#[test]
fn a_resolved_formula_gives_the_bits_of_a_closure() -> Result<()> {
    on_ranks(1, |comm| {
        let space = Space::h1(&unit_box(comm, Hexahedron, [4; 3])?, 1)?.with_quadrature_degree(2)?;
        let formula: Formula = "sin(pi*x) * exp(-y^2) / (1 + z) + (x < 0.5)".parse()?;
        let one = Field::new(&space, vec![1.0; space.layout().owned_len()])?;
        assert_eq!(one.inner_product(&formula)?, one.inner_product(|x: Point| formula.at(x))?);
        Ok(())
    })
}
