//! Fields in H(curl) and H(div) without a mass.

use halogrid::{Boundary, Comm, Evolution, Mesh, Monitor, Result, Selection, Shape, Space, WeakForm};

use super::{norm, solve, solver, unit};
use crate::common::assert_close;
use crate::{on_ranks, refusal};

/// `exact` has no divergence, and its curl has the curl `4 exact`.
fn magnetic(comm: &Comm, source: &str) -> Result<WeakForm> {
    let mesh = unit(comm, Shape::Tetrahedron, 2)?;
    let form = WeakForm::new(&mesh).field("A", &Space::hcurl(&mesh, 3)?).define("J", source);
    let form = form.define("exact", "[sin(2*y), sin(2*z), sin(2*x)]");
    Ok(form.residual("dot(curl(A), curl(test(A))) - dot(J, test(A))"))
}

#[test]
fn a_current_that_returns_has_its_field_in_coulombs_gauge() {
    let errors = on_ranks(2, |comm| {
        let form = magnetic(comm, "4*exact")?;
        let (closed, _) = solve(&form.clone().essential(Boundary::All, "A", "exact"))?;
        let (open, _) = solve(&form.residual_on(Boundary::All, "dot(cross(normal, curl(exact)), test(A))"))?;
        Ok([
            norm(&closed, "A - exact")?,
            norm(&closed, "curl(A) - curl(exact)")?,
            norm(&open, "curl(A) - curl(exact)")?,
        ])
    });
    assert!(errors.iter().all(|&error| error < 2e-2), "{errors:?}");
}

#[test]
fn a_current_that_does_not_return_is_refused() {
    let diverging =
        refusal(2, |comm| solve(&magnetic(comm, "[x, 0, 0]")?.essential(Boundary::All, "A", 0.0)).map(drop));
    let leaking = refusal(1, |comm| solve(&magnetic(comm, "[1, 0, 0]")?).map(drop));
    for message in [diverging, leaking] {
        assert!(message.contains("is not divergence-free, or its current does not return"), "{message}");
    }
}

#[test]
fn a_mass_that_a_formula_switches_off_counts_as_none() {
    let error = on_ranks(2, |comm| {
        let form =
            magnetic(comm, "(4 + mass)*exact")?.define("mass", "if(x > 0.5, 3, 0)").residual("mass*dot(A, test(A))");
        norm(&solve(&form.essential(Boundary::All, "A", "exact"))?.0, "curl(A) - curl(exact)")
    });
    assert!(error < 2e-2, "{error}");
}

#[test]
fn a_flux_without_a_mass_needs_a_gradient_for_its_source() {
    let error = |comm: &Comm, source: &str| {
        let mesh = unit(comm, Shape::Hexahedron, 2)?;
        let form = WeakForm::new(&mesh).field("u", &Space::hdiv(&mesh, 3)?).define("f", source);
        let form = form.define("exact", "[sin(x), sin(y), sin(z)]").essential(Boundary::All, "u", "exact");
        norm(&solve(&form.residual("div(u)*div(test(u)) - dot(f, test(u))"))?.0, "u - exact")
    };
    assert!(on_ranks(2, |comm| error(comm, "exact")) < 1e-3);
    assert!(refusal(2, |comm| error(comm, "[y, 0, 0]")).contains("is not a gradient"));
}

#[test]
fn a_field_diffuses_from_air_into_a_conductor_until_its_source_goes_wrong() {
    let stepped = |comm: &Comm, end: u32| {
        let mesh = Mesh::cuboid(comm, Shape::Quadrilateral, [8, 2, 1], [2.0, 1.0, 1.0])?;
        let mesh = mesh.with_groups(&[Selection::cells("metal", |[x, ..]: [f64; 3]| x > 1.0)])?;
        let form = WeakForm::new(&mesh)
            .field("A", &Space::hcurl(&mesh, 4)?)
            .define("exact", "[0, t*x*(2 - x)]")
            .residual("curl(A)*curl(test(A)) - dot([max(t - 2, 0)*x, 2*t], test(A))")
            .residual_in("metal", "dot(dt(A - exact), test(A))")
            .essential(Boundary::All, "A", "exact");
        let mut evolution = Evolution::new(&form, &solver())?;
        (1..=end).try_for_each(|step| evolution.step_to(step.into(), 1.0))?;
        Ok(evolution.solution()?.measure(Monitor::value("A.y", [0.6, 0.4, 0.0]))?[0])
    };
    assert_close(on_ranks(2, |comm| stepped(comm, 2)), 2.0 * 0.6 * 1.4, 1e-7, "the potential in the air");
    assert!(refusal(2, |comm| stepped(comm, 3)).contains("is not divergence-free"));
}
