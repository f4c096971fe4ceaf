use halogrid::{Comm, Formula, Grid, Launch, Result, Solver, Stencil};

use crate::common::assert_close;
use crate::{on_ranks, refusal};

#[test]
fn the_stencil_is_exact_for_a_quadratic_and_a_linear_coefficient() {
    for (ranks, shape) in [(1, [1, 1, 1]), (1, [9, 4, 6]), (5, [2, 1, 1]), (4, [23, 41, 37])] {
        let (error, integral) = on_ranks(ranks, |comm| {
            let exact: Formula = "x^2 + 2*y^2 + x*z".parse()?;
            let system = Stencil::new(&Grid::new(comm, shape)?)
                .coefficient("1 + x".parse::<Formula>()?)
                .anisotropy([1.0, 3.0, 0.5])
                .source("-(2 + 4*x + z) - 12*(1 + x)".parse::<Formula>()?)
                .essential(&exact)
                .assemble()?;
            let (u, _) = Solver::new().rtol(1e-13).solve(&system)?;
            Ok((u.l2_error(exact)?, u.integral()?))
        });
        assert!(error < 1e-11, "{shape:?} on {ranks} ranks: {error}");
        // The trapezoidal rule gives 1/3 + h²/6 for x², and is exact for xz.
        let [x_squared, y_squared, _] = shape.map(|n| 1.0 / 3.0 + (n as f64 + 1.0).powi(-2) / 6.0);
        assert_close(integral, x_squared + 2.0 * y_squared + 0.25, 1e-10, "integral");
    }
}

#[test]
fn a_jump_at_grid_points_keeps_the_flux_continuous() {
    let error = on_ranks(2, |comm| {
        let exact: Formula = "if(z < 0.5, 100*z, 49.5 + z)".parse()?;
        let k: Formula = "if(z < 0.5, 1, 100)".parse()?;
        let stencil = Stencil::new(&Grid::new(comm, [6, 5, 15])?).coefficient(k).essential(&exact);
        Solver::new().rtol(1e-13).solve(&stencil.assemble()?)?.0.l2_error(exact)
    });
    assert!(error < 1e-9, "{error}");
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let solve = |comm: &Comm| {
        let k: Formula = "exp(sin(7*x) * y - z)".parse()?;
        let stencil = Stencil::new(&Grid::new(comm, [50, 40, 37])?).coefficient(&k).source(&k);
        let (u, report) = Solver::new().solve(&stencil.essential(&k).assemble()?)?;
        Ok((u.integral()?, report.solution_norm2, report.residual_history))
    };
    let [one, three] = [1, 3].map(|n| Launch::new().ranks(2).threads(n).run(solve).unwrap());
    assert_eq!(one, three);
}

#[test]
fn bad_data_are_refused_with_their_place() {
    let refused = |change: fn(Stencil, Formula) -> Stencil, formula: &str| {
        refusal(3, |comm| -> Result<_> { change(Stencil::new(&Grid::new(comm, [9; 3])?), formula.parse()?).assemble() })
    };
    // Each of these is wrong on a single link, which ends on a wall.
    for (link, place) in [
        ("x > 0.93 and y == 0.5 and z == 0.5", "(0.9500, 0.5000, 0.5000)"),
        ("x == 0.5 and y < 0.07 and z == 0.5", "(0.5000, 0.0500, 0.5000)"),
        ("x == 0.5 and y == 0.5 and z > 0.93", "(0.5000, 0.5000, 0.9500)"),
    ] {
        let message = refused(Stencil::coefficient, &format!("if({link}, 0, 1)"));
        assert!(message.contains(&format!("coefficient is 0.000e0 at {place}")), "{message}");
    }
    assert!(refused(Stencil::coefficient, "sqrt(x - 2)").contains("coefficient is NaN at"));
    assert!(refused(Stencil::coefficient, "-1").contains("must be positive"));
    assert!(refused(Stencil::source, "1 / (x - 0.5)").contains("inf at (0.5000,"));
    assert!(refused(Stencil::essential, "log(x)").contains("-inf at (0.1000,"));
}
