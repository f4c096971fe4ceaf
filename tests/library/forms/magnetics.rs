//! Eddy currents, and iron.

use std::f64::consts::PI;

use halogrid::{Boundary, Mesh, Monitor, Selection, Shape, Space, WeakForm};

use super::{assert_near, halved, norm, on_one_and_three, refusal, solve};

#[test]
fn a_field_decays_and_lags_in_a_slab() {
    on_one_and_three(|comm| {
        // Air lies left of x = ½. Right of it A = c sinh(k (1 − x)), with k² = iωσ = 2i.
        let mesh = Mesh::cuboid(comm, Shape::Hexahedron, [6, 1, 1], [1.0; 3])?;
        let form = WeakForm::new(&halved(mesh)?);
        let space = Space::hcurl(form.mesh(), 3)?;
        let form = form.field("A", &space).harmonic(1.0 / PI).define("sigma", 0.0).material("right", [("sigma", 1.0)]);
        let form = form.residual("dot(curl(A), curl(test(A))) + sigma*dot(dt(A), test(A))").define("B", "curl(A)");
        let walls = Boundary::OuterExcept(vec!["xmin".into(), "zmin".into(), "zmax".into()]);
        let form = form.essential(walls, "A", 0.0).residual_on("xmin", "test(A).y").smooth("B");
        let solution = solve(&form)?.0;

        // B = cosh(k (1 − x)) / cosh(k / 2), where cosh(k / 2) = a + ib.
        let (a, b) = (0.5f64.cosh() * 0.5f64.cos(), 0.5f64.sinh() * 0.5f64.sin());
        let at_end = |of: &str| Ok::<_, halogrid::Error>(solution.measure(Monitor::value(of, [1.0, 0.5, 0.5]))?[0]);
        assert_near(at_end("real(B.z)")?, a / (a * a + b * b), 1e-3);
        assert_near(at_end("imag(conj(B)).z")?, b / (a * a + b * b), 1e-3);
        assert_near(at_end("real(1/B.z)")?, a, 1e-3);
        assert_near(at_end("abs(B.z)")?, 1.0 / a.hypot(b), 1e-3);
        // The loss is the power that enters.
        let loss = solution.measure(Monitor::integral("sigma*norm(dt(A))^2/2"))?[0];
        assert_near(loss, solution.measure(Monitor::integral("-real(dt(A.y))/2").on("xmin"))?[0], 1e-7);
        let names = Vec::from_iter(solution.fields()?.into_iter().map(|(name, _)| name));
        assert_eq!(names, ["A_real", "A_imag", "B_real", "B_imag"]);
        assert!(refusal(&form.clone().monitor("m", Monitor::mean("B"))).contains("is complex"));
        assert!(refusal(&form.residual("norm(A)*test(A).x")).contains("must be linear"));
        Ok(())
    });
}

#[test]
fn loads_and_values_may_be_complex() {
    on_one_and_three(|comm| {
        let mesh = Mesh::cuboid(comm, Shape::Triangle, [3, 3, 3], [1.0; 3])?;
        let form = WeakForm::new(&mesh).field("u", &Space::h1(&mesh, 2)?).define("exact", "complex(x^2, 3*y^2 - x)");
        let form = form.residual("dot(grad(u), grad(test(u))) + (dt(u) + complex(2, 6) - complex(0, 2)*exact)*test(u)");
        let form = form.essential(Boundary::OuterExcept(vec!["xmax".into()]), "u", "exact");
        let form = form.residual_on("xmax", "-complex(2, -1)*test(u)");
        assert!(refusal(&form).contains("has no frequency"), "{}", refusal(&form));
        let form = form.harmonic(1.0 / PI);
        assert!(norm(&solve(&form)?.0, "u - exact")? < 1e-8);
        assert!(refusal(&form.residual("complex(0, 1)*u*test(u)")).contains("only loads may be complex"));
        Ok(())
    });
}

#[test]
fn a_core_around_a_wire_takes_few_iterations_also_at_a_low_frequency() {
    on_one_and_three(|comm| {
        let distance = |[x, y, _]: [f64; 3]| f64::max((x - 0.04).abs(), (y - 0.04).abs());
        let mesh = Mesh::cuboid(comm, Shape::Hexahedron, [8, 8, 4], [0.08, 0.08, 0.04])?.with_groups(&[
            Selection::cells("wire", |point| distance(point) < 0.01),
            Selection::cells("core", |point| {
                (0.02..0.03).contains(&distance(point)) && (0.01..0.03).contains(&point[2])
            }),
        ])?;
        let form = WeakForm::new(&mesh).field("A", &Space::hcurl(&mesh, 1)?).essential(Boundary::All, "A", 0.0);
        let form = form.define("H", "curl(A)/(4e-7*pi*mur)").define("mur", 1.0).material("core", [("mur", 1e4)]);
        let form = form.residual("dot(H, curl(test(A)))").residual_in("wire", "-2500*test(A).z");
        for form in [form.clone(), form.residual_in("core", "1e3*dot(dt(A), test(A))").harmonic(1.0)] {
            let (solution, report) = solve(&form)?;
            assert!(report.iterations < 60, "{report}");
            // By Ampère's law, H is about the current of 1 over the core's mean length.
            assert_near(solution.measure(Monitor::mean("norm(H)").within("core"))?[0], 1.0 / 0.2, 0.1);
        }
        Ok(())
    });
}
