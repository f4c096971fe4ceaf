//! The iterations that preconditioners take.

use halogrid::{Boundary, Comm, Evolution, Mesh, Monitor, Result, Selection, Shape, Space, WeakForm};

use super::{assert_near, halved, on_one_and_three, scalar, solve, solver, unit};
use crate::on_ranks;

const VISCOUS: &str = "1e-3*inner(grad(u), grad(test(u)))";
const REST: &str = "dot([0, 1e4*z*x, 7e4], test(u)) - p*div(test(u)) - div(u)*test(p)";

fn taylor_hood(mesh: &Mesh) -> Result<WeakForm> {
    let form = WeakForm::new(mesh).vector_field("u", &Space::h1(mesh, 2)?, 3).field("p", &Space::h1(mesh, 1)?);
    Ok(form.essential(Boundary::All, "u", 0.0))
}

#[test]
fn terms_by_regions_get_the_preconditioner_of_their_sum() {
    let [whole, split] = on_ranks(2, |comm| {
        let halves = [
            Selection::cells("left", |[x, ..]: [f64; 3]| x < 0.5),
            Selection::cells("right", |[x, ..]: [f64; 3]| x > 0.5),
        ];
        let form = taylor_hood(&unit(comm, Shape::Tetrahedron, 4)?.with_groups(&halves)?)?.residual(REST);
        let split = form.clone().residual_in("left", VISCOUS).residual_in("right", VISCOUS);
        Ok([solve(&form.residual(VISCOUS))?.1.iterations, solve(&split)?.1.iterations])
    });
    assert!(split.abs_diff(whole) <= 1, "{split} for {whole}");
}

#[test]
fn a_smooth_history_gives_each_step_a_good_start() -> Result<()> {
    let form = taylor_hood(&unit(&Comm::alone(), Shape::Tetrahedron, 2)?)?;
    let form = form.residual(VISCOUS).residual(REST).residual("1e-3*dot(dt(u), test(u))");
    let (mut evolution, mut totals) = (Evolution::new(&form, &solver())?, Vec::new());
    for step in 1..=40 {
        evolution.step_to(f64::from(step) * 1e-3, 1e-3)?;
        totals.push(evolution.report()?.iterations);
    }
    assert!(3 * (totals[39] - totals[38]) < 2 * totals[0], "{totals:?}");
    Ok(())
}

#[test]
fn transport_with_streamline_diffusion_needs_no_exact_factors() {
    on_one_and_three(|comm| {
        let form = scalar(&unit(comm, Shape::Triangle, 16)?, 1)?.define("v", [1.0, 0.4]);
        let form = form
            .define("tau", "0.5/sqrt(dot(v, cell_metric*v))")
            .essential("xmin", "u", 1.0)
            .essential("ymin", "u", 0.0);
        let (solution, report) = solve(
            &form.residual("1e-6*dot(grad(u), grad(test(u))) + dot(v, grad(u))*(test(u) + tau*dot(v, grad(test(u))))"),
        )?;
        assert!(report.iterations < 50 && report.notes.is_empty(), "{report}");
        assert_near(solution.measure(Monitor::mean("u"))?[0], 0.8, 0.05);
        Ok(())
    });
}

#[test]
fn rubber_beside_steel_does_not_lock() {
    on_one_and_three(|comm| {
        let mesh = halved(unit(comm, Shape::Triangle, 4)?)?;
        let form = WeakForm::new(&mesh).vector_field("u", &Space::h1(&mesh, 2)?, 2);
        let form =
            form.field("p", &Space::h1(&mesh, 1)?.cut_between(&["left".into()])?).define("lame", "2*mu*nu/(1 - 2*nu)");
        let form = form.material("left", [("mu", 1e6), ("nu", 0.4999)]).material("right", [("mu", 8e10), ("nu", 0.3)]);
        let form = form.residual("inner(2*mu*sym(grad(u)) - p*identity, grad(test(u))) - (div(u) + p/lame)*test(p)");
        let form = form.slide("xmin", "u").slide("ymin", "u").slide("ymax", "u").residual_on("xmax", "1e6*test(u).x");
        let (solution, report) = solve(&form)?;
        assert!(report.iterations < 80 && report.notes.is_empty(), "{report}");
        // Each half is strained by the load over its λ + 2μ.
        assert_near(solution.measure(Monitor::min("u.x"))?[0], -0.5e6 / 5.001e9 - 0.5e6 / 2.8e11, 1e-6);
        Ok(())
    });
}
