//! Smooth fields and estimates of the error.

use halogrid::{Boundary, Monitor, Shape};

use super::{assert_near, elastic, halved, norm, on_one_and_three, scalar, solve, unit};

#[test]
fn a_smooth_stress_keeps_its_jump_between_materials() {
    on_one_and_three(|comm| {
        let mesh = halved(unit(comm, Shape::Tetrahedron, 2)?)?;
        let form =
            elastic(&mesh, 2)?.define("lame", 0.0).material("left", [("mu", 1.0)]).material("right", [("mu", 5.0)]);
        let form = form.essential("ymin", "u", 0.0).essential("ymax", "u", [0.0, 1.0, 0.0]).smooth("stress");
        let solution = solve(&form.define("size", "norm(stress)").smooth("size"))?.0;
        assert_near(solution.measure(Monitor::max("size").within("left"))?[0], 2.0, 1e-7);
        assert_near(solution.measure(Monitor::min("stress.yy").within("right"))?[0], 10.0, 1e-7);
        let values = solution.field("size")?[0].at(&[[0.49, 0.3, 0.3], [0.51, 0.3, 0.3]])?;
        assert_near(values[0], 2.0, 1e-7);
        assert_near(values[1], 10.0, 1e-7);
        Ok(())
    });
}

#[test]
fn averaging_gives_the_slope_at_a_node() {
    on_one_and_three(|comm| {
        let form =
            scalar(&unit(comm, Shape::Quadrilateral, 4)?, 1)?.residual("dot(grad(u), grad(test(u))) + 2*test(u)");
        let solution =
            solve(&form.essential(Boundary::All, "u", "x^2").define("slope", "grad(u).x").smooth("slope"))?.0;
        assert_near(solution.measure(Monitor::value("slope", [0.3, 0.4, 0.0]))?[0], 0.6, 1e-8);
        Ok(())
    });
}

#[test]
fn the_estimate_is_near_the_error() {
    on_one_and_three(|comm| {
        for (shape, order) in [(Shape::Triangle, 1), (Shape::Quadrilateral, 2)] {
            let form = scalar(&unit(comm, shape, 6)?, order)?.define("exact", "exp(2*x)*sin(2*y)");
            let form = form.residual("9*dot(grad(u), grad(test(u)))").essential(Boundary::All, "u", "exact");
            let solution = solve(&form)?.0;
            let (estimate, error) = (solution.estimate()?, norm(&solution, "3*grad(u - exact)")?);
            assert!((0.7..4.0).contains(&(estimate.total() / error)), "{} for {error}", estimate.total());
            assert_near(estimate.total() / estimate.relative(), norm(&solution, "3*grad(u)")?, 1e-9);
        }
        Ok(())
    });
}

#[test]
fn refining_by_the_estimate_follows_a_corner_and_keeps_a_jump() {
    on_one_and_three(|comm| {
        let (mut mesh, mut errors) = (halved(unit(comm, Shape::Quadrilateral, 4)?)?, Vec::new());
        for _ in 0..4 {
            let form = scalar(&mesh, 1)?.material("left", [("k", 1.0)]).material("right", [("k", 100.0)]);
            let form = form.define("q", "k*grad(u)").smooth("q").residual("dot(q, grad(test(u)))");
            let solution = solve(&form.essential("ymin", "u", 0.0).essential("ymax", "u", "1 + exp(-10*x)"))?.0;
            let [left, right] = [0.49, 0.51].map(|x| solution.measure(Monitor::value("q.y", [x, 0.1, 0.0])));
            assert_near(right?[0] / left?[0], 100.0, 0.05);
            let estimate = solution.estimate()?;
            errors.push(estimate.relative());
            mesh = estimate.refined(0.5)?;
        }
        assert!(errors[3] < 0.7 * errors[0] && mesh.cell_count() < 200, "{errors:?} in {mesh:?}");
        Ok(())
    });
}
