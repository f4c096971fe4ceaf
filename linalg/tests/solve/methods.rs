//! The iterations and preconditioners, the rules for stopping, and a set-up that is kept.

use std::rc::Rc;
use std::sync::mpsc::channel;

use halogrid_comm::{Comm, Error, Launch, Result};
use halogrid_linalg::Method::{self, Bicgstab, Cg, Gmres, Minres, Richardson};
use halogrid_linalg::Preconditioner::{self, Amg, Chebyshev, Direct, Ilu0, Ilut, Jacobi};
use halogrid_linalg::{Norm, Solve, Stop, Tolerance, Vector};

use crate::systems::{Sparse, distance, norm, wavy};

fn forced(method: Method, preconditioner: Preconditioner) -> Solve {
    Solve { method, preconditioner, ..Solve::new(1e-10) }
}

#[test]
fn every_method_works_with_every_preconditioner_that_suits_it() {
    let plain = [Preconditioner::None, Jacobi, Chebyshev, Amg, Ilu0, Direct];
    for (flow, methods) in [(0.0, &[Cg, Minres, Gmres, Bicgstab][..]), (3.0, &[Gmres, Bicgstab])] {
        let a = Sparse::held(16, flow);
        let pairs = methods.iter().flat_map(|&method| plain.map(|preconditioner| (method, preconditioner)));
        for (index, (method, preconditioner)) in pairs.chain([(Gmres, Ilut), (Richardson, Amg)]).enumerate() {
            let found = a.recover(1 + 2 * (index % 2), &forced(method, preconditioner), &wavy(a.len()));
            assert!(found.method.to_lowercase().starts_with(&method.to_string()), "{}", found.method);
        }
    }
}

#[test]
fn a_matrix_with_four_eigenvalues_takes_four_iterations() {
    for (method, second) in [(Cg, 5.0), (Minres, -5.0), (Gmres, -5.0), (Bicgstab, 5.0)] {
        let pair = |i: usize| vec![(i, if i < 20 { 2.0 } else { second }), (i ^ 1, 1.0)];
        let a = Sparse((0..40).map(pair).collect());
        assert_eq!(a.recover(2, &forced(method, Preconditioner::None), &wavy(40)).history.len(), 4, "{method}");
    }
}

#[test]
fn the_recurrences_follow_the_true_residual() -> Result<()> {
    let (a, b) = (Sparse::held(12, 0.0), wavy(144));
    for method in [Cg, Minres, Gmres, Bicgstab, Richardson] {
        let limited = |limit| {
            let mut solve = Solve { restart: 4, ..forced(method, Jacobi) };
            solve.stop.max_iterations = Some(limit);
            a.solve(1, &solve, &b)
        };
        let ((x, short), (_, long)) = (limited(6)?, limited(9)?);
        let residual = distance(&a.times(&x), &b);
        assert!(short.failure.is_some_and(|why| why.contains("limit of 6")) && short.norms.len() == 7);
        assert!(
            (short.norms[6] / residual - 1.0).abs() < 1e-10 && (long.norms[6] / residual - 1.0).abs() < 1e-8,
            "{method}"
        );
    }
    Ok(())
}

#[test]
fn each_rule_for_stopping_is_met_and_not_by_far() -> Result<()> {
    let (a, b, guess) = (Sparse::held(20, 0.0), wavy(400), vec![1e5; 400]);
    let mut setup = a.set_up(&Comm::alone(), &forced(Cg, Amg))?;
    for kind in [Norm::L2, Norm::L1, Norm::Max] {
        let residual = |x: &[f64]| {
            let r = Vec::from_iter(a.times(x).iter().zip(&b).map(|(ax, b)| (b - ax).abs()));
            match kind {
                Norm::L1 => r.iter().sum(),
                Norm::Max => r.into_iter().fold(0.0, f64::max),
                _ => norm(&r),
            }
        };
        let first = residual(&guess);
        let rules = [
            (Tolerance::Absolute(1e-3), 1e-3),
            (Tolerance::RelativeToInitial(1e-3), 1e-3 * first),
            (Tolerance::Relative(1e-3), 1e-3 * residual(&[0.0; 400])),
        ];
        for (tolerance, goal) in rules {
            let mut x = guess.clone().into();
            setup.stop_at(Stop { tolerance, norm: kind, max_iterations: None })?;
            let norms = setup.improve(&b.clone().into(), &mut x)?.norms;
            assert!((0.01 * goal..goal).contains(&residual(&x)), "{kind:?} {tolerance:?}");
            assert!(
                (norms[0] / first - 1.0).abs() < 1e-10 && (norms[norms.len() - 1] / residual(&x) - 1.0).abs() < 1e-5
            );
        }
    }
    Ok(())
}

#[test]
fn the_preconditioner_is_linear_and_is_one_step_of_richardson() -> Result<()> {
    let mut solve = forced(Richardson, Amg);
    solve.stop = Stop { tolerance: Tolerance::Absolute(0.0), max_iterations: Some(1), ..solve.stop };
    for a in [Sparse::held(20, 0.0), Sparse::insulated(20, 0.0).scaled(|_, _| -1e9), Sparse::held(20, 2.0)] {
        let mut setup = a.set_up(&Comm::alone(), &solve)?;
        let (u, v) = (wavy(400), Vec::from_iter((0..400).map(|i| f64::from(i % 7))));
        let sum = |u: &[f64], v: &[f64]| Vec::from_iter(u.iter().zip(v).map(|(u, v)| 1e20 * (u - 3.0 * v)));
        let mut images = [(); 3].map(|()| Vector::from(vec![0.0; 400]));
        [&u, &v, &sum(&u, &v)]
            .into_iter()
            .zip(&mut images)
            .try_for_each(|(r, z)| setup.precondition(&r.clone().into(), z))?;
        assert!(distance(&sum(&images[0], &images[1]), &images[2]) < 1e-4 * norm(&images[2]));
        assert!(distance(&setup.solve(&u.into())?.x, &images[0]) < 1e-4 * norm(&images[0]));
    }
    Ok(())
}

#[test]
fn new_values_are_solved_for_whatever_has_changed() -> Result<()> {
    let drifted = |flow| Sparse::held(18, flow).scaled(|i, j| if i == j { 1.0 + 1e-3 * (i % 5) as f64 } else { 1.0 });
    let same_pattern = [drifted(0.0), Sparse::held(18, 2.0), drifted(3.0), drifted(0.0).scaled(|_, _| -1.0)];
    let other_pattern = Sparse::held(15, 1.0).beside(Sparse((0..99).map(|i| vec![(i, 2.0), (98 - i, 1.0)]).collect()));
    Launch::new().ranks(2).run(|comm| {
        for preconditioner in [Preconditioner::Auto, Ilu0, Ilut, Direct] {
            let solve = Solve { expects_updates: true, ..forced(Method::Auto, preconditioner) };
            let mut setup = Sparse::held(18, 0.0).set_up(comm, &solve)?;
            for a in same_pattern.iter().chain([&other_pattern]) {
                let b = Sparse::part(comm, &a.times(&wavy(324))).into();
                setup.update(&a.matrix(comm)?.into())?;
                let (updated, fresh) = (setup.solve(&b)?, a.set_up(comm, &solve)?.solve(&b)?.convergence);
                assert!(distance(&comm.all_gather(updated.x.into_vec()?)?, &wavy(324)) < 1e-5, "{preconditioner}");
                assert!(updated.convergence.history.len() <= fresh.history.len() * 5 / 4 + 2, "{preconditioner}");
            }
        }
        Ok(())
    })?;
    let mut setup = Sparse::held(4, 0.0).set_up(&Comm::alone(), &Solve::new(1e-10))?;
    assert!(matches!(setup.update(&Sparse::held(5, 0.0).matrix(&Comm::alone())?.into()), Err(Error::Input(_))));
    Ok(())
}

#[test]
fn a_transpose_is_solved_before_and_after_an_update() -> Result<()> {
    // Identity rows beside stiff ones, whose columns have been left as they were.
    let mut fixed = Sparse::held(16, 0.0).scaled(|_, _| 1e4);
    (0..16).for_each(|row| fixed.0[row] = vec![(row, 1.0)]);
    for (a, method) in [(fixed, "CG"), (Sparse::held(16, 0.0), "CG"), (Sparse::held(16, 3.0), "GMRES")] {
        let (b, stiffer) = (wavy(256), a.clone().scaled(|i, j| if i == j { 1.5 } else { 1.0 }));
        let check = |comm: &Comm| {
            let mut setup = a.set_up(comm, &Solve::new(1e-10))?;
            for a in [&a, &stiffer] {
                setup.update(&a.matrix(comm)?.into())?;
                for is_transposed in [true, false, true] {
                    setup.use_transpose(is_transposed)?;
                    let outcome = setup.solve(&Sparse::part(comm, &b).into())?;
                    outcome.convergence.ensure_converged()?;
                    assert!(outcome.convergence.method.contains(method), "{}", outcome.convergence.method);
                    let x = comm.all_gather(outcome.x.into_vec()?)?;
                    let image = if is_transposed { a.transposed().times(&x) } else { a.times(&x) };
                    assert!(distance(&image, &b) <= 2e-10 * norm(&b));
                }
            }
            Ok(())
        };
        [1, 3].into_iter().try_for_each(|ranks| Launch::new().ranks(ranks).run(check).map(drop))?;
    }
    Ok(())
}

#[test]
fn an_observer_sees_the_iterates_whose_residuals_are_reported() -> Result<()> {
    let (a, b) = (Sparse::held(20, 0.0), wavy(400));
    for method in [Cg, Minres, Gmres, Bicgstab, Richardson] {
        let (mut setup, (sender, iterates)) = (a.set_up(&Comm::alone(), &forced(method, Amg))?, channel());
        setup.observe(Some(Rc::new(move |x: &Vector| x.download().map(|x| sender.send(x).unwrap()))));
        let norms = setup.solve(&b.clone().into())?.convergence.norms;
        let seen = Vec::from_iter(iterates.try_iter().map(|x| distance(&a.times(&x), &b)));
        assert_eq!(seen.len(), norms.len() - 1);
        assert!(seen.iter().zip(&norms[1..]).all(|(seen, told)| (seen / told - 1.0).abs() < 1e-2), "{method}");
    }
    Ok(())
}

#[test]
fn a_set_up_serves_again_after_one_rank_has_broken_off_a_solve() -> Result<()> {
    let (a, b) = (Sparse::held(20, 0.0), wavy(400));
    let check =
        |comm: &Comm| {
            let (mut setup, part) = (a.set_up(comm, &Solve::new(1e-10))?, Sparse::part(comm, &b).into());
            let stops = comm.rank() == 1;
            setup.observe(Some(Rc::new(move |_: &Vector| {
                if stops { Err(halogrid_comm::Error::Input("enough".into())) } else { Ok(()) }
            })));
            assert!(setup.solve(&part).is_err_and(|error| error.to_string().contains("enough")));
            setup.observe(None);
            let x = comm.all_gather(setup.solve(&part)?.x.into_vec()?)?;
            assert!(distance(&a.times(&x), &b) <= 2e-10 * norm(&b));
            Ok(())
        };
    Launch::new().ranks(3).run(check).map(drop)
}
