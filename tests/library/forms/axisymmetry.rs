//! Bodies of revolution.

use std::f64::consts::PI;

use halogrid::{Boundary, Comm, Monitor, Shape, Space, WeakForm};

use super::{assert_near, elastic, norm, on_one_and_three, refusal, scalar, solve, unit};

#[test]
fn a_heated_cylinder_gives_off_all_its_heat() {
    on_one_and_three(|comm| {
        let form = scalar(&unit(comm, Shape::Triangle, 3)?, 2)?.axisymmetric().with_material(None, [("q", 4.0)]);
        let form = form.residual("dot(grad(u), grad(test(u))) - q*test(u)").essential("xmax", "u", 0.0);
        let solution = solve(&form)?.0;
        assert!(norm(&solution, "u - (1 - x^2)")? < 1e-9);
        assert_near(solution.reactions()?[0][0], -4.0 * PI, 1e-9);
        assert_near(form.volumes()?[0], PI, 1e-13);
        assert_near(form.area("xmax")?, 2.0 * PI, 1e-13);
        // A source that the rule would miss: 2π ∫ x exp(−(x − ½)² / ε²) dx.
        let thin = solution.measure(Monitor::integral("exp(-((x - 0.5)/0.01)^2)"))?[0];
        assert_near(thin, PI * 0.01 * PI.sqrt(), 1e-5);
        Ok(())
    });
}

#[test]
fn a_squeezed_cylinder_has_its_hoop_stress_also_on_the_axis() {
    on_one_and_three(|comm| {
        let form = elastic(&unit(comm, Shape::Quadrilateral, 3)?, 2)?.axisymmetric().held("u");
        let form = form.residual_on("xmax", "6*dot(normal, test(u))");
        assert!(refusal(&form).contains("a translation along (0, 1);"), "{}", refusal(&form));
        let solution = solve(&form.essential("ymin", "u.y", 0.0).slide("ymax", "u"))?.0;
        assert!(norm(&solution, "u + [x, 0]")? < 1e-8);
        assert_near(solution.measure(Monitor::value("stress.zz", [0.0, 0.5, 0.0]))?[0], -6.0, 1e-7);
        assert_near(solution.measure(Monitor::mean("dot(stress*normal, normal)").on("xmax"))?[0], -6.0, 1e-7);
        assert_near(solution.reactions()?[1][1], -4.0 * PI, 1e-8);
        Ok(())
    });
}

#[test]
fn an_azimuthal_current_gives_an_axial_field() {
    on_one_and_three(|comm| {
        let form = scalar(&unit(comm, Shape::Triangle, 3)?, 2)?.axisymmetric().essential("xmin", "u", 0.0);
        let solution = solve(&form.residual("dot(curl(u), curl(test(u))) - 3*test(u)"))?.0;
        assert!(norm(&solution, "curl(u) - [0, 3*(1 - x)]")? < 1e-8);
        assert!(norm(&solution, "curl([0, 3*(1 - x)]) - 3")? < 1e-12);
        Ok(())
    });
}

#[test]
fn a_mixed_form_conserves_what_flows_through_rings() {
    on_one_and_three(|comm| {
        let mesh = unit(comm, Shape::Quadrilateral, 3)?;
        let form =
            WeakForm::new(&mesh).axisymmetric().field("q", &Space::hdiv(&mesh, 1)?).field("p", &Space::l2(&mesh, 1)?);
        let form = form.residual("dot(q, test(q)) - p*div(test(q)) - (div(q) - 2)*test(p)");
        let closed = Boundary::OuterExcept(vec!["xmax".into(), "ymax".into()]);
        let solution = solve(&form.essential(closed, "q", 0.0).essential("ymax", "q", -1.0))?.0;
        assert_near(solution.measure(Monitor::flow("dot(q, normal)").on("xmax"))?[0], 3.0 * PI, 1e-8);
        Ok(())
    });
}

#[test]
fn a_solid_is_no_section() -> halogrid::Result<()> {
    let form = scalar(&unit(&Comm::alone(), Shape::Hexahedron, 1)?, 1)?.axisymmetric().residual("u*test(u)");
    assert!(refusal(&form).contains("needs a 2D mesh"));
    Ok(())
}
