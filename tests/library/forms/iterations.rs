//! The iterations that preconditioners take.

use halogrid::{Boundary, Comm, Evolution, Mesh, Result, Selection, Shape, Space, WeakForm};

use super::{solve, solver, unit};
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
