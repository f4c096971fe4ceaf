//! The automatic tolerance: the error is small wherever the residual is blind, or lies at round-off.

use halogrid_comm::Result;
use halogrid_linalg::{Convergence, Method, Preconditioner, Solve, Stop};

use crate::systems::{Sparse, distance, norm, wavy};

/// Cells in `width` rows, each of which is a chain of these links between a wall at 1 and a wall at 0. With
/// powers of two as links, no entry is rounded. Returns the matrix, the right-hand side and the solution.
fn layered(links: &[f64], width: usize) -> (Sparse, Vec<f64>, Vec<f64>) {
    let length = links.len() - 1;
    let (mut a, mut b) = (Sparse(vec![Vec::new(); length * width]), vec![0.0; length * width]);
    let mut join = |i: usize, j: usize, k: f64| {
        a.0[i].extend([(i, k), (j, -k)]);
        a.0[j].extend([(j, k), (i, -k)]);
    };
    for cell in 0..length * width {
        let place = cell % length;
        if place > 0 {
            join(cell - 1, cell, links[place]);
        }
        if cell >= length {
            join(cell - length, cell, links[place].max(links[place + 1]));
        }
    }
    for first in (0..width).map(|row| row * length) {
        a.0[first].push((first, links[0]));
        a.0[first + length - 1].push((first + length - 1, links[length]));
        b[first] = links[0];
    }
    let resistance = |links: &[f64]| links.iter().map(|k| k.recip()).sum::<f64>();
    let exact = (0..length * width).map(|cell| resistance(&links[cell % length + 1..]) / resistance(links)).collect();
    (a, b, exact)
}

/// Runs of `run` strong links, with `seal` weak ones between them.
fn sealed(bodies: usize, run: usize, seal: usize, exponent: i32) -> Vec<f64> {
    let links = 0..bodies * (run + seal) + run;
    links.map(|link| if link % (run + seal) < run { 1.0 } else { 2_f64.powi(-exponent) }).collect()
}

#[track_caller]
fn assert_right((a, b, exact): &(Sparse, Vec<f64>, Vec<f64>), ranks: usize, solve: &Solve) -> Convergence {
    let (x, found) = a.solve(ranks, solve, b).unwrap();
    let error = x.iter().zip(exact).map(|(x, exact)| (x - exact).abs()).fold(0.0, f64::max);
    let about = format!("{}, error {error:.1e}, {:?}, {:?}", found.method, found.failure, found.notes);
    assert!(found.failure.is_none() && error < 1e-5 && found.error_estimate < Some(1e-5), "{about}");
    assert!(!about.contains("is singular"), "{about}");
    found
}

#[test]
fn a_body_between_seals_gets_its_level() {
    for (exponent, seal) in [(20, 1), (33, 1), (33, 5), (44, 3)] {
        for (width, ranks) in [(12, 1), (12, 3), (180, 1), (180, 3)] {
            assert_right(&layered(&sealed(2, 20, seal, exponent), width), ranks, &Solve::default());
        }
    }
}

#[test]
fn the_estimate_does_not_understate_the_error_in_a_long_body() -> Result<()> {
    for (run, exponent) in [(2000, 36), (2000, 40), (2000, 44), (20_000, 40)] {
        let (a, b, exact) = layered(&sealed(2, run, 1, exponent), 1);
        let (x, found) = a.solve(1, &Solve::default(), &b)?;
        let error = x.iter().zip(exact).map(|(x, exact)| (x - exact).abs()).fold(0.0, f64::max);
        let estimate = found.error_estimate.filter(|_| found.failure.is_none()).unwrap();
        assert!(error < 1e-4 && error < 100.0 * estimate.max(1e-10), "{run}, {exponent}: {error:e}, {estimate:e}");
    }
    Ok(())
}

#[test]
fn a_chain_of_weak_links_is_not_singular() {
    for ranks in [1, 3] {
        assert_right(&layered(&sealed(19, 8, 2, 40), 1), ranks, &Solve::default());
    }
}

#[test]
fn a_weak_preconditioner_does_not_miss_the_body_either() {
    use Preconditioner::{Chebyshev, Ilu0, Ilut, Jacobi};
    for preconditioner in [Preconditioner::None, Jacobi, Chebyshev, Ilu0, Ilut] {
        let solve = Solve { preconditioner, restart: 200, ..Solve::default() };
        assert_right(&layered(&sealed(2, 10, 1, 37), 4), 1, &solve);
    }
}

#[test]
fn a_given_tolerance_is_kept_and_the_estimate_tells_of_the_error() -> Result<()> {
    let (a, b, exact) = layered(&sealed(2, 20, 1, 40), 180);
    for rtol in [1e-4, 1e-8, 1e-10] {
        let (x, found) = a.solve(1, &Solve::new(rtol), &b)?;
        let error = distance(&x, &exact) / norm(&exact);
        assert!(found.failure.is_none() && found.relative_residual <= rtol);
        assert!(error < 1e-3 || found.error_estimate > Some(1e-3), "{error:e}, {:?}", found.error_estimate);
    }
    Ok(())
}

#[test]
fn a_residual_that_round_off_holds_up_is_no_failure() -> Result<()> {
    // A uniform source in a body with a weak, uniform reaction.
    let (side, reaction) = (110, 2_f64.powi(-30));
    let mut a = Sparse::insulated(side, 0.0);
    a.0.iter_mut().flatten().for_each(|entry| entry.1 = (entry.1 * 1024.0).round() / 1024.0);
    a.0.iter_mut().enumerate().for_each(|(i, row)| row.push((i, reaction)));
    let b = vec![0.3 * reaction; a.len()];
    assert!(a.solve(1, &Solve::new(1e-10), &b)?.1.failure.is_some_and(|why| why.contains("round-off")));
    let exact = vec![0.3; a.len()];
    assert_right(&(a, b, exact), 2, &Solve::default());
    Ok(())
}

#[test]
fn a_small_reaction_makes_a_floating_matrix_regular() {
    let (mut a, _, _) = layered(&[[0.0].as_slice(), &[1.0; 79], &[0.0]].concat(), 80);
    a.0.iter_mut().enumerate().for_each(|(i, row)| row.push((i, 2_f64.powi(-41))));
    let (b, exact) = (vec![2_f64.powi(-41); a.len()], vec![1.0; a.len()]);
    assert_right(&(a, b, exact), 1, &Solve::default());
}

#[test]
fn an_easy_problem_takes_at_most_one_more_iteration() {
    let (saddle, _) = Sparse::darcy(64, true);
    for a in [Sparse::held(104, 0.0), Sparse::held(104, 5.0), Sparse::held(20, 0.0), saddle] {
        for exact in [wavy(a.len()), vec![1.0; a.len()]] {
            let [given, automatic] = [Solve::new(1e-10), Solve::default()].map(|solve| a.recover(1, &solve, &exact));
            assert!(automatic.history.len() <= given.history.len() + 1, "{}", automatic.method);
        }
    }
}

/// The bending of a beam that is clamped at one end. CG's residual rises for long before it falls.
fn beam(nodes: usize) -> Sparse {
    let mut a = Sparse(vec![Vec::new(); nodes]);
    for last in 0..nodes {
        let terms = [(0, 1.0), (1, -2.0), (2, 1.0)].map(|(back, weight)| Some((last.checked_sub(back)?, weight)));
        for &(i, one) in terms.iter().flatten() {
            a.0[i].extend(terms.iter().flatten().map(|&(j, other)| (j, one * other)));
        }
    }
    a
}

#[test]
fn a_limit_on_the_iterations_does_not_change_their_course() -> Result<()> {
    let (a, b) = (beam(400), vec![1.0; 400]);
    let solve = Solve { method: Method::Cg, ..Solve::new(1e-4) };
    let (x, unlimited) = a.solve(1, &solve, &b)?;
    let limit = unlimited.history.len() + 1;
    assert!(unlimited.failure.is_none() && limit > 25, "{limit}");
    let (y, limited) = a.solve(1, &Solve { stop: Stop { max_iterations: Some(limit), ..solve.stop }, ..solve }, &b)?;
    assert!(limited.failure.is_none() && x == y);
    Ok(())
}

#[test]
fn a_failed_solve_returns_nothing_worse_than_its_guess() -> Result<()> {
    let helmholtz = Sparse::held(30, 0.0).scaled(|i, j| if i == j { 0.9 } else { 1.0 });
    let (b, guess) = (helmholtz.times(&wavy(900)), Vec::from_iter(wavy(900).iter().map(|x| x + 1e-4)));
    for method in [Method::Cg, Method::Richardson] {
        let solve = Solve { method, preconditioner: Preconditioner::Amg, ..Solve::default() };
        let mut x = guess.clone().into();
        let found = helmholtz.set_up(&halogrid_comm::Comm::alone(), &solve)?.improve(&b.clone().into(), &mut x)?;
        let residual = |x: &[f64]| distance(&helmholtz.times(x), &b);
        assert!(found.failure.is_some() && residual(&x) <= residual(&guess), "{method}");
    }
    Ok(())
}
