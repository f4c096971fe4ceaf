use halogrid::{
    Boundary, Comm, Device, Error, Form, Formula, Grid, Mesh, Point, Report, Result, Shape, Solver, Space, Stencil,
};

use crate::common::assert_close;
use crate::{on_ranks, refusal};

fn on_grid(comm: &Comm, solver: Solver) -> Result<Report> {
    let system = Stencil::new(&Grid::new(comm, [12; 3])?).source(1.0).assemble()?;
    Ok(solver.solve(&system)?.1)
}

fn on_mesh(comm: &Comm, solver: Solver, is_hdiv: bool) -> Result<Report> {
    let mesh = Mesh::cuboid(comm, Shape::Tetrahedron, [2; 3], [1.0; 3])?.refined(2)?;
    let form = match is_hdiv {
        true => Form::new(&Space::hdiv(&mesh, 1)?).div_div(1.0),
        false => Form::new(&Space::hcurl(&mesh, 1)?).curl_curl(1.0),
    };
    let form = form.mass(1.0).source(|[x, y, z]: Point| [y * z, x, 1.0]);
    Ok(solver.solve(&form.essential(Boundary::All, 0.0).assemble()?)?.1)
}

#[test]
fn opencl_gives_the_answers_of_the_cpu() {
    for ranks in [1, 3] {
        let reports = |device: fn(&Comm) -> Result<Device>| {
            on_ranks(ranks, |comm| {
                let solver = Solver::new().on(device(comm)?);
                let mut reports = vec![on_grid(comm, solver.clone())?];
                for (is_hdiv, algebraic) in [(true, false), (true, true), (false, false), (false, true)] {
                    reports.push(on_mesh(comm, solver.clone().algebraic(algebraic), is_hdiv)?);
                }
                Ok(reports)
            })
        };
        for (gpu, cpu) in reports(Device::opencl).iter().zip(reports(|_| Ok(Device::cpu()))) {
            assert!(gpu.device.starts_with("opencl ") && cpu.device.starts_with("cpu "));
            assert!(gpu.peak_device_bytes > Some(8 * gpu.unknowns), "{gpu}");
            assert!(gpu.iterations.abs_diff(cpu.iterations) <= 2, "{gpu}\n{cpu}");
            assert_close(gpu.solution_norm2, cpu.solution_norm2, 1e-8, &gpu.method);
        }
    }
}

#[test]
fn the_report_names_the_method() {
    let method =
        |algebraic, is_hdiv| on_mesh(&Comm::alone(), Solver::new().algebraic(algebraic), is_hdiv).unwrap().method;
    assert!(method(true, true).contains("ADS") && method(true, false).contains("AMS"));
    assert!(method(false, true).contains("3 nested spaces"));
}

#[test]
fn repeats_start_from_nothing() {
    let run = |runs| on_ranks(2, |comm| on_mesh(comm, Solver::new().repeat(runs), true));
    assert_eq!(run(1).residual_history, run(3).residual_history);
    assert!(refusal(2, |comm| on_grid(comm, Solver::new().repeat(0))).contains("at least once"));
}

#[test]
fn a_tolerance_below_round_off_is_not_called_converged() {
    let outcome = on_ranks(2, |comm| Ok(on_grid(comm, Solver::new().rtol(1e-20))));
    assert!(matches!(outcome, Err(Error::NotConverged(_))), "{outcome:?}");
}

#[test]
fn one_set_up_serves_many_solves_and_new_values() {
    for device in [|_: &Comm| Ok(Device::cpu()), Device::opencl] {
        on_ranks(2, |comm| {
            let system = |k: f64| Stencil::new(&Grid::new(comm, [12; 3])?).coefficient(k).source(1.0).assemble();
            let (first, solver) = (system(1.0)?, Solver::new().on(device(comm)?));
            let (mut setup, b) = (solver.set_up(&first)?, first.rhs());
            let ((mut x, report), (again, later)) = (setup.solve(b)?, setup.solve(b)?);
            assert!(x == again && report.seconds.setup > 0.0 && later.seconds.setup == 0.0);
            assert_eq!(report.residual_history, solver.solve(&first)?.1.residual_history);
            assert_eq!(setup.improve(b, &mut x)?.iterations, 0);
            setup.update(&system(4.0)?)?;
            assert_close(4.0 * setup.improve(b, &mut x)?.solution_norm2, report.solution_norm2, 1e-9, "k = 4");
            Ok(())
        });
    }
}

#[test]
fn the_limit_of_iterations_leaves_the_iterate_and_a_report() -> Result<()> {
    let system = Stencil::new(&Grid::new(&Comm::alone(), [12; 3])?).source(1.0).assemble()?;
    let (_, report) = Solver::new().on(Device::cpu()).max_iterations(2).attempt(&system)?;
    assert!(!report.converged && report.iterations == 2 && (1e-6..0.1).contains(&report.relative_residual));
    assert!(matches!(report.ensure_converged(), Err(Error::NotConverged(why)) if why.contains("limit")));
    assert_eq!(report.cause, Some(halogrid::Cause::IterationLimit));
    Ok(())
}

#[test]
fn formulas_serve_as_scalar_and_vector_coefficients() -> Result<()> {
    let mesh = Mesh::cuboid(&Comm::alone(), Shape::Prism, [2; 3], [1.0; 3])?;
    let (potential, space) = ("x*y - z^2".parse::<Formula>()?, Space::h1(&mesh, 2)?);
    let gradient = space.gradient()?.apply(&space.interpolate(&potential)?)?;
    assert!(gradient.l2_error(potential.gradient())? < 1e-12);
    Ok(())
}
