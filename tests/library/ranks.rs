//! The number of ranks chooses no method, and hardly changes the iterations.

use halogrid::{
    Boundary, Comm, Device, Form, Formula, Grid, Launch, Mesh, Point, Preconditioner, Report, Result, Shape, Solver,
    Space, Stencil,
};

fn assert_alike(what: &str, solve: impl Fn(&Comm) -> Result<Report> + Sync) -> Report {
    let reports = [1, 2, 6, 16].map(|ranks| Launch::new().ranks(ranks).run(&solve).unwrap().remove(0));
    let iterations = reports.each_ref().map(|report| report.iterations);
    assert!(iterations.iter().max().unwrap() - iterations.iter().min().unwrap() <= 2, "{what}: {iterations:?}");
    for report in &reports {
        assert_eq!(report.method, reports[0].method, "{what} on {} ranks", report.ranks);
        assert!((report.solution_norm2 / reports[0].solution_norm2 - 1.0).abs() < 1e-7, "{what}");
    }
    reports[0].clone()
}

fn solver() -> Solver {
    Solver::new().on(Device::cpu())
}

#[test]
fn grids_take_structured_multigrid_unless_amg_is_asked_for() {
    for (coefficient, is_algebraic) in [("1", false), ("2 + x^2 + sin(5*y*z)", false), ("1 + x", true)] {
        let solve = |comm: &Comm, solver: Solver| {
            let stencil = Stencil::new(&Grid::new(comm, [83, 90, 75])?).coefficient(coefficient.parse::<Formula>()?);
            Ok(solver.algebraic(is_algebraic).solve(&stencil.source(1.0).assemble()?)?.1)
        };
        assert!(assert_alike(coefficient, |comm| solve(comm, solver())).method.contains("structured"));
        if is_algebraic {
            let report = solve(&Comm::alone(), solver().preconditioner(Preconditioner::Amg)).unwrap();
            assert!(report.method.contains("smoothed-aggregation AMG"), "{}", report.method);
        }
    }
}

#[test]
fn finite_elements_take_the_same_multigrid() {
    let mesh = |comm: &Comm, shape, times| Mesh::cuboid(comm, shape, [2; 3], [1.0; 3])?.refined(times);
    for (shape, times, order) in [(Shape::Tetrahedron, 4, 1), (Shape::Hexahedron, 3, 2)] {
        assert_alike("H1", |comm| {
            let form = Form::new(&Space::h1(&mesh(comm, shape, times)?, order)?).grad_grad(1.0).source(1.0);
            Ok(solver().solve(&form.essential(Boundary::All, 0.0).assemble()?)?.1)
        });
    }
    for (shape, times, order) in [(Shape::Hexahedron, 4, 1), (Shape::Tetrahedron, 2, 1), (Shape::Prism, 3, 2)] {
        assert_alike("H(div)", |comm| {
            let form = Form::new(&Space::hdiv(&mesh(comm, shape, times)?, order)?).div_div(1.0).mass(1.0);
            let form = form.source(|[x, y, z]: Point| [y * z, x * x, x * y]).essential(Boundary::All, 0.0);
            Ok(solver().solve(&form.assemble()?)?.1)
        });
    }
}

/// Three moments of one structured cycle, applied to a rough vector.
fn moments(
    comm: &Comm,
    device: Device,
    shape: [usize; 3],
    coefficient: &str,
    anisotropy: [f64; 3],
) -> Result<[f64; 3]> {
    let grid = Grid::new(comm, shape)?;
    let system = Stencil::new(&grid).coefficient(coefficient.parse::<Formula>()?).anisotropy(anisotropy).assemble()?;
    let rough = |seed: usize| {
        let points = (0..grid.layout().owned_len()).map(|slot| grid.index(slot));
        Vec::from_iter(points.map(|[i, j, k]| ((seed + i * i + 3 * j * j + 7 * k * k + i * j * k) as f64).sin()))
    };
    let z = Solver::new().on(device).set_up(&system)?.precondition(&rough(0))?;
    let moment = |weights: &[f64]| comm.sum(z.iter().zip(weights).map(|(z, weight)| z * weight).sum());
    Ok([moment(&rough(0))?, moment(&rough(1))?, moment(&z)?])
}

#[test]
fn a_structured_cycle_is_the_same_map_on_any_bricks_and_devices() {
    let cases = [
        ([70, 62, 66], "1 + x*y + z^2", [1.0; 3], 8),
        ([61, 59, 55], "2", [1.0; 3], 6),
        ([9, 90, 130], "1 + y", [1e-3, 1e-3, 1.0], 3),
    ];
    for (shape, coefficient, anisotropy, ranks) in cases {
        let expected = moments(&Comm::alone(), Device::cpu(), shape, coefficient, anisotropy).unwrap();
        let on_ranks = Launch::new().ranks(ranks).run(|comm| {
            for device in [Device::cpu(), Device::opencl(comm)?].into_iter().chain(Device::cuda(comm)) {
                let found = moments(comm, device.clone(), shape, coefficient, anisotropy)?;
                let is_close = |k: usize| (found[k] / expected[k] - 1.0).abs() < 2e-6;
                assert!((0..3).all(is_close), "{shape:?} on {device}: {found:?} is not {expected:?}");
            }
            Ok(())
        });
        on_ranks.unwrap();
    }
}
