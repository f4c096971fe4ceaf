//! Steady problems that are hard for a solver, or have no solution.

use halogrid::{Boundary, Cause, Comm, Mesh, Monitor, Result, Selection, Shape, Space, WeakForm};

use super::{norm, scalar, solve, unit};
use crate::common::assert_close;
use crate::{on_ranks, refusal};

#[test]
fn a_body_between_two_seals_has_its_level_and_its_flow() {
    for seal in [1e-3, 1e-9] {
        let [level, flow] = on_ranks(2, |comm| {
            let is_seal = |[x, ..]: [f64; 3]| x.floor() % 2.0 == 1.0;
            let mesh = Mesh::cuboid(comm, Shape::Tetrahedron, [20, 4, 4], [5.0, 1.0, 1.0])?;
            let form = scalar(&mesh.with_groups(&[Selection::cells("seal", is_seal)])?, 1)?
                .define("k", 400.0)
                .material("seal", [("k", seal)])
                .residual("k*dot(grad(u), grad(test(u)))")
                .essential("xmin", "u", 1273.0)
                .essential("xmax", "u", 1274.0);
            let (solution, _) = solve(&form)?;
            Ok([solution.measure(Monitor::value("u - 1273", [2.5, 0.5, 0.5]))?[0], solution.reactions()?[1][0]])
        });
        assert_close(level, 0.5, 1e-6, "the middle");
        assert_close(flow, 1.0 / (2.0 / seal + 3.0 / 400.0), 1e-5, "the flow");
    }
}

#[test]
fn a_source_that_is_small_beside_its_cell_is_not_lost() {
    for source in
        ["exp(-((x - 0.51)^2 + (y - 0.53)^2)/1e-7) / (pi*1e-7)", "if((x - 0.51)^2 + (y - 0.53)^2 < 1e-6, 1e6/pi, 0)"]
    {
        let [flow, integral] = on_ranks(2, |comm| {
            let form =
                scalar(&unit(comm, Shape::Triangle, 8)?, 1)?.define("f", source).essential(Boundary::All, "u", 0.0);
            let (solution, _) = solve(&form.residual("dot(grad(u), grad(test(u))) + (1e-9*u^3 - f)*test(u)"))?;
            Ok([solution.reactions()?[0][0], solution.measure(Monitor::integral("2*f - 1e-9*u"))?[0]])
        });
        assert_close(integral, 2.0, 1e-2, source);
        assert_close(flow, -1.0, 1e-2, source);
    }
}

#[test]
fn a_free_body_is_centred_if_its_loads_balance_and_refused_if_not() {
    let pulled = |comm: &Comm, other_end: f64| {
        let mesh = unit(comm, Shape::Hexahedron, 3)?;
        let form = WeakForm::new(&mesh)
            .vector_field("u", &Space::h1(&mesh, 1)?, 3)
            .energy("inner(sym(grad(u)), sym(grad(u)))");
        let (solution, _) = solve(&form.energy_on("xmax", "-u.x").energy_on("xmin", format!("{other_end}*u.x")))?;
        norm(&solution, "u - [(x - 0.5)/2, 0, 0]")
    };
    assert!(on_ranks(2, |comm| pulled(comm, 1.0)) < 1e-8);
    assert!(refusal(2, |comm| pulled(comm, 0.9)).contains("the loads on it do not balance"));
}

#[test]
fn each_of_two_floating_bodies_has_a_mean_of_zero() -> Result<()> {
    let points = [0.0, 0.5, 1.0, 2.0, 2.5, 3.0].map(|x| [x, 0.0, 0.0]);
    let mesh =
        Mesh::from_cells(&Comm::alone(), &points, [[0, 1], [1, 2], [3, 4], [4, 5]].map(|ends| (Shape::Segment, ends)))?;
    let (solution, _) = solve(&scalar(&mesh, 1)?.residual("dot(grad(u) - 1, grad(test(u)))").initial("u", 7.0))?;
    assert!(norm(&solution, "u - x + if(x < 1.5, 0.5, 2.5)")? < 1e-9);
    Ok(())
}

#[test]
fn a_field_whose_solution_is_zero_converges() {
    let speed = on_ranks(2, |comm| {
        let mesh = unit(comm, Shape::Quadrilateral, 6)?;
        let form = WeakForm::new(&mesh)
            .vector_field("u", &Space::h1(&mesh, 2)?, 2)
            .field("p", &Space::h1(&mesh, 1)?)
            .residual("inner(1e-3*grad(u) - p*identity, grad(test(u))) + div(u)*test(p) + 9810*test(u).y")
            .essential(Boundary::All, "u", 0.0);
        let (solution, _) = solve(&form)?;
        assert!(norm(&solution, "p + 9810*(y - 0.5)")? < 1e-5);
        norm(&solution, "u")
    });
    assert!(speed < 1e-8, "{speed}");
}

#[test]
fn a_load_that_would_turn_cells_inside_out_is_applied_in_steps() -> Result<()> {
    let mesh = unit(&Comm::alone(), Shape::Quadrilateral, 2)?;
    let form = WeakForm::new(&mesh)
        .vector_field("u", &Space::h1(&mesh, 1)?, 2)
        .define("F", "identity + grad(u)")
        .energy("inner(F, F)/2 - log(det(F)) + 50*log(det(F))^2")
        .essential("xmin", "u.x", 0.0)
        .essential("ymin", "u.y", 0.0)
        .essential("xmax", "u.x", 2.0);
    let (solution, report) = solve(&form)?;
    // The free side has no stress: b² − 1 + 100 log(3b) = 0 for its stretch b.
    let stretch = 1.0 + solution.measure(Monitor::mean("u.y").on("ymax"))?[0];
    assert!((stretch * stretch - 1.0 + 100.0 * (3.0 * stretch).ln()).abs() < 1e-7, "{stretch}");
    assert!(report.notes.iter().any(|note| note.contains("in steps")), "{report}");
    Ok(())
}

#[test]
fn exact_factors_take_over_where_multigrid_fails() {
    let (error, method) = on_ranks(2, |comm| {
        let form = scalar(&unit(comm, Shape::Quadrilateral, 24)?, 3)?
            .define("exact", "x^3 * y")
            .residual("dot(grad(u), grad(test(u))) + (6*x*y - 3600*(u - exact))*test(u)")
            .essential(Boundary::All, "u", "exact");
        let (solution, report) = solve(&form)?;
        Ok((norm(&solution, "u - exact")?, report.method))
    });
    assert!(error < 1e-8 && method.contains("direct"), "{error} by {method}");
}

#[test]
fn a_failure_says_what_was_seen() -> Result<()> {
    let form = scalar(&unit(&Comm::alone(), Shape::Segment, 8)?, 2)?.essential(Boundary::All, "u", 0.0);
    let failure = |residual: &str| solve(&form.clone().residual(residual)).err().expect(residual);
    // Bratu's problem has no solution beyond 3.51.
    let beyond = failure("grad(u)*grad(test(u)) - 4*exp(u)*test(u)");
    assert!(
        beyond.cause() != Cause::Input && beyond.to_string().contains("With the load in steps it got to"),
        "{beyond}"
    );
    let undefined = failure("grad(u)*grad(test(u)) + log(u)*test(u)").to_string();
    assert!(undefined.contains("is not finite in the equation of `u`, around"), "{undefined}");
    Ok(())
}
