//! Random sparse systems against the singular value decomposition: a solve may refuse, but an
//! answer that it calls converged is right.

use fastrand::Rng;
use halogrid_comm::Error;
use halogrid_linalg::{Method, Preconditioner, Solve, Tolerance};
use nalgebra::{DMatrix, DVector};

use crate::systems::{Sparse, distance, norm};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Definite,
    Indefinite,
    Unsymmetric,
    /// The Laplacian of a graph, which may be in pieces.
    Floating,
    /// Some rows are combinations of others.
    Deficient,
    /// `GᵀG`, for a `G` with fewer rows than columns.
    Semidefinite,
}
use Kind::*;

fn random_matrix(rng: &mut Rng, kind: Kind, size: usize) -> DMatrix<f64> {
    let mut g = DMatrix::zeros(size, size);
    for i in 0..size {
        (0..rng.usize(1..4)).for_each(|_| g[(i, rng.usize(..size))] = 2.0 * rng.f64() - 1.0);
    }
    let mut diagonal = |low: f64| DMatrix::from_diagonal(&DVector::from_fn(size, |_, _| low + 3.0 * rng.f64()));
    match kind {
        Definite => g.transpose() * &g + diagonal(0.01),
        Indefinite => g.transpose() + &g + diagonal(-1.5).map(|value| if value.abs() < 0.3 { 0.0 } else { value }),
        Unsymmetric => g + diagonal(-0.5),
        Floating => {
            let links = DMatrix::from_fn(size, size, |i, j| match (i % 3 == j % 3, i.abs_diff(j)) {
                (true, 3) => 1.0,
                (true, _) => g[(i, j)].abs() + g[(j, i)].abs(),
                (false, _) => 0.0,
            });
            DMatrix::from_diagonal(&links.column_sum()) - links
        }
        Deficient => {
            g += diagonal(1.0);
            g.set_row(0, &(g.row(1) - 2.0 * g.row(size - 1)));
            g
        }
        Semidefinite => {
            let wide = (g + diagonal(1.0)).remove_rows(0, 2);
            wide.transpose() * wide
        }
    }
}

/// Whether the solver converged, and whether it should have.
fn check(seed: u64, mut solve: Solve) -> [bool; 2] {
    let rng = &mut Rng::with_seed(seed);
    let kind = [Definite, Indefinite, Unsymmetric, Floating, Deficient, Semidefinite][seed as usize % 6];
    let size = if rng.u8(..8) == 0 { rng.usize(130..160) } else { rng.usize(6..50) };
    let dense = random_matrix(rng, kind, size) * [1.0, -1.0][rng.usize(..2)];
    let svd = dense.clone().svd(true, true);
    let (top, is_singular) = (svd.singular_values.max(), svd.singular_values.min() < 1e-13 * svd.singular_values.max());
    let condition = top / svd.singular_values.iter().filter(|&&value| value > 1e-13 * top).fold(top, |a, &b| a.min(b));
    let mut b = DVector::from_fn(size, |_, _| rng.f64() - 0.3);
    let is_in_range = rng.u8(..4) > 0;
    if is_in_range {
        b = &dense * b;
    }
    let exact = svd.solve(&b, 1e-13 * top).unwrap();
    let is_solvable = is_in_range || !is_singular;
    if (svd.recompose().unwrap() - &dense).norm() > 1e-12 * top {
        return [false; 2]; // Now and then the reference is not accurate.
    }

    // The least-norm solution depends on the units of the unknowns.
    let (of_rows, of_columns) = (rng.bool(), rng.u8(..4) == 0 && !is_singular);
    let mut units = |is_scaled, most: i32| {
        Vec::from_iter((0..size).map(|_| if is_scaled { 10_f64.powi(rng.i32(-most..=most)) } else { 1.0 }))
    };
    let (rows, columns) = (units(of_rows, 9), units(of_columns, 3));
    let entries = |i: usize| Vec::from_iter(dense.row(i).iter().copied().enumerate().filter(|entry| entry.1 != 0.0));
    let a = Sparse((0..size).map(entries).collect()).scaled(|i, j| rows[i] * columns[j]);
    let b = Vec::from_iter(b.iter().zip(&rows).map(|(b, unit)| b * unit));

    let is_forced = !is_singular && rng.u8(..3) == 0;
    if is_forced {
        solve.method = rng.choice(Method::NAMES).unwrap().parse().unwrap();
        solve.preconditioner = rng.choice(Preconditioner::NAMES).unwrap().parse().unwrap();
        solve.stop.max_iterations = Some(300);
    }
    let has_empty_row = a.0.iter().any(Vec::is_empty);
    let should_converge = is_solvable && !is_forced && !has_empty_row && condition < 1e4;
    let (x, found) = match a.solve(if seed.is_multiple_of(5) { 3 } else { 1 }, &solve, &b) {
        Ok((x, found)) if found.failure.is_none() => (x, found),
        Ok(_) | Err(Error::Input(_) | Error::NotConverged(_)) => return [false, should_converge],
        Err(error) => panic!("seed {seed}: {error}"),
    };
    let case = format!("seed {seed}, {kind:?} of size {size}, {}, {:?}", found.method, found.notes);
    let is_automatic = solve.stop.tolerance == Tolerance::Automatic;
    assert!(is_solvable && (is_automatic || distance(&a.times(&x), &b) <= 2e-10 * norm(&b)), "{case}");
    let x = Vec::from_iter(x.iter().zip(&columns).map(|(x, unit)| x * unit));
    let error = distance(&x, exact.as_slice()) / exact.norm();
    assert!(error <= condition * if of_rows || of_columns { 1e-6 } else { 1e-8 }, "{case}: error {error:e}");
    [true, should_converge]
}

#[test]
fn no_wrong_answer_is_called_converged() {
    let seeds = std::env::var("HALOGRID_SEEDS").map_or(300, |count| count.parse().unwrap());
    for solve in [Solve::new(1e-10), Solve::default()] {
        let outcomes = Vec::from_iter((0..seeds).map(|seed| check(seed, solve.clone())));
        let [missed, due] =
            [false, true].map(|any| outcomes.iter().filter(|&&[converged, due]| due && (any || !converged)).count());
        assert!(
            2 * due > outcomes.len() && 100 * missed <= due,
            "{missed} of {due} well-conditioned systems were refused"
        );
    }
}
