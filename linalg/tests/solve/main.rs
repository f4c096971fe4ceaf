//! Solves against known solutions, and the ways in which a solve may refuse.

mod accuracy;
mod kinds;
mod methods;
mod random;
mod systems;

use std::f64::consts::PI;
use std::rc::Rc;

use halogrid_comm::{BrickLayout, Cause, Comm, Error, Launch, Layout, Result};
use halogrid_linalg::backend::Device;
use halogrid_linalg::stencil::{Links, Stencil, StencilOperator, volume};
use halogrid_linalg::{Deferred, Matrix, MatrixFree, Outcome, Setup, Solve, Stop, Symmetry, SystemMatrix};

/// `−div(k grad u) + mass · u` on a box with unit spacing, in slabs, with `k` at the links' middles.
fn diffusion(comm: &Comm, shape: [usize; 3], mass: f64, k: impl Fn([f64; 3], usize) -> f64 + Sync) -> Result<Matrix> {
    let start = |rank: usize| volume(shape) * rank / comm.size();
    let rows = Layout::new(comm, start(comm.rank() + 1) - start(comm.rank()))?;
    Matrix::from_fn(&rows, &rows, |row, entries| {
        let (i, strides) = (start(comm.rank()) + row, [1, shape[0], shape[0] * shape[1]]);
        let point = [0, 1, 2].map(|axis| i / strides[axis] % shape[axis]);
        entries.push((i as u64, mass));
        for axis in 0..3 {
            let before = (point[axis] > 0).then(|| i - strides[axis]);
            let after = (point[axis] + 1 < shape[axis]).then(|| i + strides[axis]);
            for (offset, neighbour) in [(-0.5, before), (0.5, after)] {
                let mut middle = point.map(|index| index as f64);
                middle[axis] += offset;
                entries.push((i as u64, k(middle, axis)));
                entries.extend(neighbour.map(|j| (j as u64, -k(middle, axis))));
            }
        }
    })
}

/// Solves for a known rough solution, and checks the error and the reported residual.
fn solve_for_known(a: &Matrix) -> Result<Outcome> {
    let exact = Vec::from_iter(a.row_layout().owned().map(|i| 1.0 + (i as f64).sin()));
    let b = a.times(&exact)?.into();
    let outcome = Solve::new(1e-10).run(SystemMatrix::from(a.upload(&Device::cpu())?), &b)?;
    let distance = |x: &[f64], y: &[f64]| {
        a.row_layout().comm().sum(x.iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum()).map(f64::sqrt)
    };
    let zero = vec![0.0; b.len()];
    let residual = distance(&a.times(&outcome.x)?, &b)? / distance(&b, &zero)?;
    assert!(residual <= 1e-10 && (residual - outcome.convergence.relative_residual).abs() < 1e-14, "{residual:e}");
    assert!(distance(&outcome.x, &exact)? < 1e-4 * distance(&exact, &zero)?);
    Ok(outcome)
}

#[test]
fn amg_is_one_global_hierarchy() -> Result<()> {
    let iterations = |ranks, n| {
        let counts = Launch::new().ranks(ranks).run(|comm| {
            let outcome = solve_for_known(&diffusion(comm, [n; 3], 1e-6, |_, _| 1.0)?)?;
            assert!(!outcome.convergence.method.contains("structured"));
            Ok(outcome.convergence.history.len())
        });
        counts.map(|counts| counts[0])
    };
    let base = iterations(1, 20)?;
    assert!(base <= 14, "{base}");
    for (ranks, n) in [(1, 56), (3, 56), (16, 56), (16, 7), (9, 2)] {
        assert!(iterations(ranks, n)? <= base + 2, "{ranks} ranks, {n}³ points");
    }
    Ok(())
}

#[test]
fn jumps_leave_the_structured_path_for_amg() -> Result<()> {
    let islands = |x: [f64; 3], _| if x.iter().all(|x| (x / 7.0).fract() > 0.5) { 1e4 } else { 1.0 };
    let outcome = solve_for_known(&diffusion(&Comm::alone(), [30; 3], 0.0, islands)?)?;
    assert!(
        !outcome.convergence.method.contains("structured") && outcome.convergence.history.len() <= 35,
        "{}",
        outcome.convergence.history.len()
    );
    Ok(())
}

#[test]
fn a_preconditioner_that_is_only_applied_also_leaves_the_structured_path() -> Result<()> {
    let islands = |x: [f64; 3], _| if x.iter().all(|x| (x / 7.0).fract() > 0.5) { 1e4 } else { 1.0 };
    let (a, b) = (diffusion(&Comm::alone(), [30; 3], 0.0, islands)?, vec![1.0; 27_000].into());
    let mut setup = Setup::new(&Solve::new(1e-8), SystemMatrix::from(a))?;
    setup.precondition(&b, &mut vec![0.0; 27_000].into())?;
    setup.stop_at(Stop { max_iterations: Some(1), ..Solve::new(1e-8).stop })?;
    assert!(setup.solve(&b)?.convergence.method.contains("AMG"));
    Ok(())
}

#[test]
fn the_users_units_do_not_matter() -> Result<()> {
    for mass in [0.0, 0.01] {
        let iterations = |unit: f64| {
            solve_for_known(&diffusion(&Comm::alone(), [18; 3], mass * unit, |_, _| unit)?)
                .map(|outcome| outcome.convergence.history.len())
        };
        assert_eq!([iterations(1e-60)?, iterations(1e60)?], [iterations(1.0)?; 2]);
    }
    Ok(())
}

#[test]
fn a_stencil_gives_its_eigenvector_on_any_box() -> Result<()> {
    let boxes = [[1, 1, 1], [2, 3, 1], [1, 1, 200], [31, 31, 31], [32, 45, 18], [70, 64, 1]];
    for (shape, links) in boxes.into_iter().flat_map(|shape| [[1.0; 3], [1.0, 30.0, 1e-3]].map(|links| (shape, links)))
    {
        let angle = |axis: usize| PI / (shape[axis] + 1) as f64;
        let wave = |i: usize| {
            let point = [i % shape[0], i / shape[0] % shape[1], i / (shape[0] * shape[1])];
            (0..3).map(|axis| (angle(axis) * (point[axis] + 1) as f64).sin()).product::<f64>()
        };
        let eigenvalue: f64 = (0..3).map(|axis| links[axis] * (2.0 - 2.0 * angle(axis).cos())).sum();
        let b = Vec::from_iter((0..volume(shape)).map(|i| eigenvalue * wave(i)));
        let outcome = Solve::new(1e-10).run(on_stencil(&Device::cpu(), shape, Links::Uniform(links))?, &b.into())?;
        assert!(outcome.convergence.method.contains("structured"));
        assert!(outcome.convergence.history.len() <= 11, "{shape:?} {links:?}: {}", outcome.convergence.history.len());
        assert!(outcome.x.iter().enumerate().all(|(i, x)| (x - wave(i)).abs() < 1e-8), "{shape:?}");
    }
    Ok(())
}

#[test]
fn what_cannot_be_solved_is_named_on_every_rank() -> Result<()> {
    Launch::new().ranks(3).run(|comm| {
        let solve = |mass, rtol, value| {
            let a = diffusion(comm, [12; 3], mass, |_, _| 1.0)?;
            Solve::new(rtol).run(
                SystemMatrix::from(a.upload(&Device::cpu())?).symmetry(Symmetry::Definite),
                &vec![value; a.row_layout().owned_len()].into(),
            )
        };
        assert!(matches!(solve(-2.0, 1e-8, 1.0), Err(Error::NotConverged(why)) if why.cause == Cause::Breakdown && why.contains("positive definite")));
        assert!(matches!(solve(0.0, 1e-30, 1.0), Err(Error::NotConverged(why)) if why.cause == Cause::Precision && why.contains("stalls")));
        assert!(matches!(solve(0.0, 1e-8, f64::NAN), Err(Error::Input(why)) if why.contains("not finite")));
        assert!(matches!(solve(0.0, 1e-8, 1e-170), Err(Error::Input(why)) if why.contains("units")));
        assert!(solve(0.0, 1e-8, 0.0)?.x.iter().all(|&x| x == 0.0));
        Ok(())
    })?;
    Ok(())
}

/// The stencil with its structured multigrid, and no other.
fn on_stencil(device: &Device, shape: [usize; 3], links: Links<f64>) -> Result<SystemMatrix> {
    let bricks = BrickLayout::new(&Comm::alone(), shape, 1)?;
    let (layout, operator) =
        (bricks.layout().clone(), Rc::new(StencilOperator::new(device, Stencil { bricks, links })?));
    let stencil = operator.clone();
    let single: Deferred<_> = Rc::new(move || stencil.multigrid());
    let matrix =
        MatrixFree { device: device.clone(), layout, operator, single: Some(single), double: None, entries: None };
    Ok(SystemMatrix::from(matrix).symmetry(Symmetry::Definite))
}
