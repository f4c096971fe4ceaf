//! Eigenvalues with known values.

use std::f64::consts::PI;

use halogrid::{Boundary, Comm, Mesh, Monitor, Result, Shape, Space, WeakForm};

use super::{scalar, solver, unit};
use crate::common::{assert_close, in_checkout};
use crate::{on_ranks, refusal};

fn eigenvalues(form: &WeakForm, count: usize, near: Option<f64>) -> Result<Vec<f64>> {
    Ok(solver().modes(form, count, near)?.0.iter().map(|mode| mode.eigenvalue).collect())
}

fn assert_all_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    found
        .iter()
        .zip(expected)
        .for_each(|(&own, &expected)| assert_close(own, expected, tolerance, &format!("{found:?}")));
}

#[test]
fn a_membrane_has_its_double_eigenvalues_also_near_a_given_one() {
    let [lowest, near, negative] = on_ranks(3, |comm| {
        let form = scalar(&unit(comm, Shape::Quadrilateral, 6)?, 4)?.essential(Boundary::All, "u", 0.0);
        let form = form.residual("dot(grad(u), grad(test(u)))/pi^2 + dt(u)*test(u)");
        let (modes, _) = solver().modes(&form, 1, None)?;
        assert_close(modes[0].shape.measure(Monitor::value("u", [0.5, 0.5, 0.0]))?[0], 2.0, 1e-5, "the amplitude");
        let in_well = form.clone().residual("-40*u*test(u)");
        Ok([eigenvalues(&form, 4, None)?, eigenvalues(&form, 3, Some(17.4))?, eigenvalues(&in_well, 2, None)?])
    });
    assert_all_close(&lowest, &[2.0, 5.0, 5.0, 8.0], 1e-6);
    assert_all_close(&near, &[17.0, 17.0, 18.0], 1e-4);
    assert_all_close(&negative, &[-38.0, -35.0], 1e-6);
}

#[test]
fn a_free_bar_has_its_rigid_motions_and_then_bends() {
    let found = on_ranks(2, |comm| {
        let mesh = Mesh::cuboid(comm, Shape::Quadrilateral, [20, 1, 1], [1.0, 0.005, 1.0])?;
        let form = WeakForm::new(&mesh).vector_field("u", &Space::h1(&mesh, 3)?, 2);
        eigenvalues(&form.residual("210e9*inner(sym(grad(u)), grad(test(u))) + 7850*dot(dt(u), test(u))"), 4, None)
    });
    // Euler and Bernoulli: λ = (βL)⁴ EI / ρA L⁴.
    assert_close(found[3], 4.730_040_745f64.powi(4) * 210e9 * 0.005f64.powi(2) / 12.0 / 7850.0, 1e-3, "bending");
    assert!(found[..3].iter().all(|value| value.abs() < 1e-5 * found[3]), "{found:?}");
}

#[test]
fn no_field_without_a_curl_is_a_mode_of_a_cavity() {
    let maxwell = |mesh: &Mesh, order| {
        let form = WeakForm::new(mesh).field("E", &Space::hcurl(mesh, order)?);
        Ok::<_, halogrid::Error>(form.residual("inner(curl(E), curl(test(E))) + dot(dt(E), test(E))"))
    };
    let [closed, open, holed] = on_ranks(2, |comm| {
        let (cube, square) = (unit(comm, Shape::Hexahedron, 3)?, unit(comm, Shape::Triangle, 4)?);
        let plate = Mesh::read(comm, in_checkout("data/plate-hole-2d-v22-ascii.msh"))?;
        // In the plane, Maxwell's eigenvalues are the positive ones of Neumann's problem.
        let neumann =
            eigenvalues(&scalar(&plate, 3)?.residual("dot(grad(u), grad(test(u))) + dt(u)*test(u)"), 3, None)?;
        let holed = eigenvalues(&maxwell(&plate, 3)?.essential(Boundary::OuterExcept(Vec::new()), "E", 0.0), 2, None)?;
        assert_all_close(&holed, &neumann[1..], 2e-3);
        Ok([
            eigenvalues(&maxwell(&cube, 3)?.essential(Boundary::All, "E", 0.0), 4, None)?,
            eigenvalues(&maxwell(&square, 3)?, 1, None)?,
            holed,
        ])
    });
    assert_all_close(&closed, &[2.0, 2.0, 2.0, 3.0].map(|k| k * PI * PI), 1e-4);
    assert_all_close(&open, &[2.0 * PI * PI], 1e-4);
    assert!(holed[0] > 1e-3);
}

#[test]
fn no_flux_without_a_divergence_is_a_mode_of_a_room() {
    let found = on_ranks(2, |comm| {
        let mesh = unit(comm, Shape::Hexahedron, 3)?;
        let form = WeakForm::new(&mesh).field("u", &Space::hdiv(&mesh, 3)?).essential(Boundary::All, "u", 0.0);
        eigenvalues(&form.residual("div(u)*div(test(u))/pi^2 + dot(dt(u), test(u))"), 4, None)
    });
    assert_all_close(&found, &[1.0, 1.0, 1.0, 2.0], 1e-4);
}

#[test]
fn the_modes_of_stokes_flow_keep_their_constraint() -> Result<()> {
    let mesh = unit(&Comm::alone(), Shape::Quadrilateral, 8)?;
    let form = WeakForm::new(&mesh)
        .vector_field("u", &Space::h1(&mesh, 3)?, 2)
        .field("p", &Space::h1(&mesh, 2)?)
        .residual("dot(dt(u), test(u)) + inner(grad(u) - p*identity, grad(test(u))) - div(u)*test(p)")
        .essential(Boundary::All, "u", 0.0);
    // That of the buckling of a clamped square plate.
    assert_all_close(&eigenvalues(&form, 1, None)?, &[52.344_691], 1e-4);
    Ok(())
}

#[test]
fn forms_without_real_modes_are_refused() {
    for (residual, count, expected) in [
        ("grad(u)*grad(test(u))", 1, "the form has no mass"),
        ("grad(u)*grad(test(u)) + (dt(u) + grad(u))*test(u)", 1, "not symmetric"),
        ("grad(u)*grad(test(u)) + dt(u)*test(u)", 9, "fewer than 9 modes"),
    ] {
        let message = refusal(2, |comm| {
            eigenvalues(&scalar(&unit(comm, Shape::Segment, 4)?, 1)?.residual(residual), count, None)
        });
        assert!(message.contains(expected), "{message}");
    }
}
