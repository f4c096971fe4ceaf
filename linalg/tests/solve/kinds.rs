//! With no options, each kind of awkward matrix and their combinations get the right answer. They
//! have too many rows for a search for null vectors, and get no exact factors, as if they were large.

use halogrid_comm::{Comm, Error, Result};
use halogrid_linalg::{Convergence, Method, NearNull, Outcome, Preconditioner, Solve, SystemMatrix};

use crate::systems::{Sparse, distance, remove, wavy};

const SIDE: usize = 104;
const ROWS: usize = SIDE * SIDE;

fn iterative(solve: Solve) -> Solve {
    Solve { direct_patience: 0.0, ..solve }
}

/// Checks that the first choice was `method`, and took no more than `most` iterations.
#[track_caller]
fn assert_solved(a: &Sparse, exact: &[f64], method: &str, most: usize) -> Convergence {
    let [_, last] = [1, 3].map(|ranks| {
        a.recover(ranks, &iterative(Solve::default()), exact);
        let found = a.recover(ranks, &iterative(Solve::new(1e-10)), exact);
        let (name, iterations) = (&found.method, found.history.len());
        assert!(name.starts_with(method) && iterations <= most, "{name} took {iterations}: {:?}", found.notes);
        found
    });
    last
}

fn failure(a: &Sparse, solve: &Solve, b: &[f64]) -> String {
    let automatic = Solve { stop: Solve::default().stop, ..solve.clone() };
    let reasons = [solve, &automatic].map(|solve| match a.solve(3, solve, b) {
        Err(Error::Input(why)) => why,
        outcome => outcome.unwrap().1.failure.expect("there is no solution").message,
    });
    assert_eq!(reasons[0].split(':').next(), reasons[1].split(':').next());
    reasons[0].clone()
}

fn uneven(i: usize) -> f64 {
    [1e8, 1.0, -1e-8, 1e4][i / 50 % 4]
}

/// One wall gets rows with this diagonal, and keeps this share of their other entries.
fn walled(mut a: Sparse, diagonal: f64, kept: f64) -> Sparse {
    (0..SIDE).for_each(|i| a.0[i].iter_mut().for_each(|entry| entry.1 *= kept));
    (0..SIDE).for_each(|i| a.0[i].push((i, diagonal)));
    a
}

/// `wavy`, with a mean of zero between each pair of rows.
fn centred(rows: usize, pieces: &[[usize; 2]]) -> Vec<f64> {
    let mut x = wavy(rows);
    pieces.iter().for_each(|&[start, end]| remove(&mut x[start..end], &vec![1.0; end - start]));
    x
}

#[test]
fn dirichlet_rows_of_any_form_leave_cg() {
    for sign in [1.0, -1e5] {
        let a = || Sparse::insulated(SIDE, 0.0).scaled(|_, _| sign);
        for (diagonal, kept) in
            [(1.0, 0.0), (-1e-7, 0.0), (1e30, 1.0), (1e60, 1.0), (1e10 * sign, 1.0), (1e6 * sign, 1.0)]
        {
            assert_solved(&walled(a(), diagonal, kept), &wavy(ROWS), "CG", 45);
        }
    }
    let mut exact = wavy(ROWS);
    exact[..SIDE].fill(1e-30);
    assert_solved(&walled(Sparse::insulated(SIDE, 0.0), 1e30, 1.0), &exact, "CG", 25);
}

#[test]
fn scaled_rows_cannot_fake_convergence() {
    for a in [Sparse::held(SIDE, 0.0), Sparse::held(SIDE, 5.0), walled(Sparse::insulated(SIDE, 1.0), 1e30, 1.0)] {
        assert_solved(&a.scaled(|i, _| uneven(i)), &wavy(ROWS), "GMRES with non-symmetric AMG", 60);
    }
}

#[test]
fn unknowns_in_large_units_are_no_penalty_rows() {
    let unit = |i: usize| if i % 7 == 3 { 1e10 } else { 1.0 };
    let exact = Vec::from_iter(wavy(900).iter().enumerate().map(|(i, x)| x / unit(i)));
    Sparse::held(30, 0.0).scaled(|i, j| unit(i) * unit(j)).recover(2, &Solve::new(1e-10), &exact);
}

#[test]
fn each_floating_piece_gets_a_mean_of_zero() {
    let pieces = Sparse::insulated(SIDE, 0.0).beside(Sparse::held(9, 0.0)).beside(Sparse::insulated(2, 0.0));
    let a = pieces.beside(Sparse(vec![vec![(0, 7.0)]])).beside(Sparse::insulated(30, 0.0));
    let exact = centred(a.len(), &[[0, ROWS], [ROWS + 81, ROWS + 85], [ROWS + 86, a.len()]]);
    assert!(assert_solved(&a, &exact, "CG", 35).notes.concat().contains("3 pieces float"));
    assert_solved(&a.clone().scaled(|_, _| -1.0), &exact, "CG", 35);
    assert_solved(&a.clone().scaled(|i, _| uneven(i)), &exact, "GMRES", 100);

    let mut b = a.times(&exact);
    b[ROWS + 82] += 1e-4;
    let why = failure(&a, &Solve::new(1e-10), &b);
    assert!(
        why.contains("incompatible") && (82..=85).any(|row| why.contains(&format!("row {};", ROWS + row))),
        "{why}"
    );
}

#[test]
fn a_singular_matrix_without_symmetry_gets_its_least_norm_solution() {
    let a = Sparse::insulated(SIDE, 0.02);
    assert_solved(&a, &centred(ROWS, &[[0, ROWS]]), "GMRES", 60);
    assert!(failure(&a, &Solve::new(1e-10), &[1.0; ROWS]).contains("incompatible"));

    // Only the columns sum to zero, and the null vector has to be computed.
    let weights = wavy(ROWS).iter().map(|w| 4.0 + w).collect::<Vec<_>>();
    let a = Sparse::insulated(SIDE, 0.0).scaled(|i, _| 1.0 / weights[i]).transposed();
    let mut exact = wavy(ROWS);
    remove(&mut exact, &weights);
    assert_solved(&a, &exact, "GMRES", 400);
    assert!(failure(&a, &Solve::new(1e-10), &[1.0; ROWS]).contains("incompatible"));
}

#[test]
fn a_loose_truss_is_cleared_of_the_rigid_motions_that_it_is_given() -> Result<()> {
    let (side, mut a) = (52, Sparse(vec![Vec::new(); 2 * 52 * 52]));
    let places = Vec::from_iter((0..side * side).flat_map(|node| [(node % side) as f64, (node / side) as f64]));
    for (node, [x, y]) in (0..side * side).flat_map(|node| [[1, 0], [0, 1], [1, 1]].map(|step| (node, step))) {
        if node % side + x < side && node / side + y < side {
            let (other, [x, y]) = (node + x + side * y, [x as f64, y as f64]);
            let bar = [(2 * node, x), (2 * node + 1, y), (2 * other, -x), (2 * other + 1, -y)];
            bar.iter().for_each(|&(i, weight)| a.0[i].extend(bar.map(|(j, value)| (j, weight * value))));
        }
    }
    let (mut exact, rows) = (wavy(a.len()), 0..a.len());
    let turn = Vec::from_iter(rows.clone().map(|i| (places[i ^ 1] - 25.5) * [-1.0, 1.0][i % 2]));
    let shifts = [0, 1].map(|axis| Vec::from_iter(rows.clone().map(|i| f64::from(i % 2 == axis))));
    shifts.iter().chain([&turn]).for_each(|motion| remove(&mut exact, motion));
    let given = |a: &Sparse| {
        Ok::<_, Error>(SystemMatrix::from(a.matrix(&Comm::alone())?).near_null(NearNull::rigid_body(2, &places)))
    };

    // On rollers, it has a null vector that no floating piece gives away.
    let mut on_rollers = a.clone();
    (0..side).map(|y| 2 * side * y).for_each(|row| on_rollers.0[row].push((row, 1.0)));
    for solve in [Solve::new(1e-10), Solve::default()] {
        let found = solve.run(given(&on_rollers)?, &on_rollers.times(&exact).into())?.convergence;
        assert!(
            found.method.contains("AMG") && found.relative_residual <= 1e-10,
            "{}: {:?}",
            found.method,
            found.notes
        );
    }

    let Outcome { x, convergence, .. } = Solve::new(1e-10).run(given(&a)?, &a.times(&exact).into())?;
    assert!(
        distance(&x, &exact) < 1e-5 && convergence.notes.concat().contains("dimension 3"),
        "{:?}",
        convergence.notes
    );
    Ok(())
}

#[test]
fn a_large_saddle_point_system_gets_a_block_preconditioner() {
    let (open, fluxes) = Sparse::darcy(64, true);
    assert_solved(&open, &wavy(open.len()), "MINRES", 90);
    assert_solved(&open.clone().scaled(|_, _| -1.0), &wavy(open.len()), "MINRES", 90);
    assert_solved(&open.clone().scaled(|i, _| if i < fluxes { 1.0 } else { -1.0 }), &wavy(open.len()), "GMRES", 200);
    for preconditioner in [Preconditioner::Jacobi, Preconditioner::Chebyshev, Preconditioner::Amg] {
        let why = failure(&open, &Solve { preconditioner, ..Solve::new(1e-10) }, &wavy(open.len()));
        assert!(why.contains(&format!("row {} has no diagonal", fluxes + 1)), "{why}");
    }

    let (closed, fluxes) = Sparse::darcy(64, false);
    assert_solved(&closed, &centred(closed.len(), &[[fluxes, closed.len()]]), "MINRES", 120);
    assert!(failure(&closed, &Solve::new(1e-10), &wavy(closed.len())).contains("incompatible"));
}

#[test]
fn a_method_that_fails_is_followed_by_another_unless_it_was_forced() -> Result<()> {
    let helmholtz = Sparse::held(30, 0.0).scaled(|i, j| if i == j { 0.9 } else { 1.0 });
    let found = helmholtz.recover(2, &Solve::new(1e-10), &wavy(900));
    assert!(found.method.contains("direct") && found.notes.concat().contains("gave up CG"), "{:?}", found.notes);
    let cg = Solve { method: Method::Cg, ..Solve::new(1e-10) };
    let why = failure(&helmholtz, &cg, &wavy(900));
    assert!(why.contains("positive definite") && why.contains("leave the choice"), "{why}");
    Ok(())
}

#[test]
fn exact_factors_are_taken_when_they_are_cheaper_than_iterations() {
    let method = |a: &Sparse, ranks| {
        let found = a.recover(ranks, &Solve::default(), &wavy(a.len()));
        (found.method, found.notes.concat())
    };
    let helmholtz = Sparse::held(SIDE, 0.0).scaled(|i, j| if i == j { 0.99 } else { 1.0 });
    // The square of a Laplacian is definite, but beyond AMG.
    let plate = Sparse::held(24, 0.0);
    let squared = |row: &Vec<(usize, f64)>| {
        row.iter().flat_map(|&(k, a)| plate.0[k].iter().map(move |&(j, b)| (j, a * b))).collect()
    };
    let plate = Sparse(plate.0.iter().map(squared).collect());
    for ranks in [1, 3] {
        assert!(method(&Sparse::held(SIDE, 0.0), ranks).0.starts_with("CG"));
        assert!(method(&helmholtz, ranks).0.contains("direct LDLT"));
        let (name, notes) = method(&Sparse::darcy(32, true).0, ranks);
        assert!(name.contains("direct LDLT") && !notes.contains("gave up"), "{name}: {notes}");
        let (name, notes) = method(&plate, ranks);
        assert!(name.contains("direct Cholesky") && notes.contains("exact factors are faster"), "{name}: {notes}");
    }
}

#[test]
fn a_bad_row_is_named() {
    for (row, cause) in [(vec![], "is empty"), (vec![(3, 0.0)], "is empty"), (vec![(3, f64::NAN)], "not finite")] {
        let mut a = Sparse::held(5, 0.0);
        a.0[17] = row;
        let why = failure(&a, &Solve::new(1e-10), &wavy(25));
        assert!(why.contains("row 18") && why.contains(cause), "{why}");
    }
}
