use std::collections::BTreeMap;

use halogrid_comm::{Comm, Error, Launch, Layout, Result};

use super::ordering::rows_and_columns;
use super::{Direct, Ilu};
use crate::backend::{Device, scramble};
use crate::{Matrix, Ordering, Precondition, Vector};

const ORDERINGS: [Ordering; 3] = [Ordering::None, Ordering::Amd, Ordering::Rcm];

type Entries = Vec<(usize, f64)>;

fn matrix(comm: &Comm, size: usize, row: impl Fn(usize) -> Entries + Sync) -> Result<Matrix> {
    let start = |rank: usize| size * rank / comm.size();
    let rows = Layout::new(comm, start(comm.rank() + 1) - start(comm.rank()))?;
    Matrix::from_fn(&rows, &rows, |i, entries| {
        entries.extend(row(start(comm.rank()) + i).into_iter().map(|(j, value)| (j as u64, value)));
    })
}

fn alone(size: usize, row: impl Fn(usize) -> Entries + Sync) -> Result<Matrix> {
    matrix(&Comm::alone(), size, row)
}

/// A seeded number between −1 and 1.
fn random(seed: usize) -> f64 {
    f64::from(scramble(seed as u32 + 1)) / f64::from(1 << 30) - 1.0
}

/// A row with a dominant diagonal, of a matrix whose pattern is not symmetric.
fn scattered(size: usize, i: usize, seed: usize) -> Entries {
    let others = (0..i % 7).map(|k| (scramble((7 * i + k) as u32) as usize % size, random(seed + 7 * i + k)));
    others.chain([(i, 7.0)]).collect()
}

/// The neighbours of a point of a square grid.
fn neighbours(side: usize, i: usize) -> impl Iterator<Item = usize> {
    let (x, y) = (i % side, i / side);
    let steps = [(x > 0, -1), (x + 1 < side, 1), (y > 0, -(side as isize)), (y + 1 < side, side as isize)];
    steps.into_iter().filter(|step| step.0).map(move |step| i.wrapping_add_signed(step.1))
}

fn laplacian(side: usize, i: usize) -> Entries {
    neighbours(side, i).map(|j| (j, -1.0)).chain([(i, 4.0)]).collect()
}

/// `max |M⁻¹ A x − x|` for a rough `x`.
fn error(a: &Matrix, apply: impl FnOnce(&Vector, &mut Vector) -> Result<()>) -> Result<f64> {
    let exact = Vec::from_iter(a.row_layout().owned().map(|i| 1.0 + random(i as usize)));
    let mut x = Vector::from(vec![f64::NAN; exact.len()]);
    apply(&a.times(&exact)?.into(), &mut x)?;
    assert!(x.iter().all(|x| x.is_finite()));
    a.comm().max(x.iter().zip(exact).fold(0.0, |largest, (x, exact)| f64::max(largest, (x - exact).abs())))
}

fn ilu_error(a: &Matrix, ordering: Ordering, fill_limit: Option<f64>) -> Result<f64> {
    error(a, |b, x| Ilu::new(a, ordering, fill_limit)?.apply(b, x))
}

/// `(LU)⁻¹ b` by Saad's Algorithm 10.4, on the rank's block in the given order.
fn sequential_ilu0(a: &Matrix, order: &[u32], b: &[f64]) -> Vec<f64> {
    let places = super::ops::inverse(order);
    let row = |&i: &u32| a.local().row(i as usize).filter_map(|(j, value)| Some((*places.get(j)? as usize, value)));
    let mut lu: Vec<BTreeMap<usize, f64>> = order.iter().map(|i| row(i).collect()).collect();
    let mut x = Vec::from_iter(order.iter().map(|&i| b[i as usize]));
    for i in 0..lu.len() {
        for k in Vec::from_iter(lu[i].range(..i).map(|(&k, _)| k)) {
            let factor = lu[i][&k] / lu[k][&k];
            for (j, value) in lu[k].clone().split_off(&(k + 1)) {
                lu[i].entry(j).and_modify(|entry| *entry -= factor * value);
            }
            x[i] -= factor * x[k];
        }
    }
    for i in (0..lu.len()).rev() {
        x[i] = (x[i] - lu[i].range(i + 1..).map(|(&j, value)| value * x[j]).sum::<f64>()) / lu[i][&i];
    }
    places.iter().map(|&place| x[place as usize]).collect()
}

#[test]
fn ilu0_is_the_sequential_one_also_with_new_values() -> Result<()> {
    for (ranks, size) in [(1, 20_000), (1, 40), (3, 200), (4, 3)] {
        Launch::new().ranks(ranks).threads(3).run(|comm| {
            let [old, new] = [1, 2].map(|seed| matrix(comm, size, |i| scattered(size, i, seed)));
            let (old, new) = (old?, new?);
            let b = Vector::from_iter((0..old.local().rows()).map(random));
            for ordering in ORDERINGS {
                let ([order, _], mut x) = (rows_and_columns(&Device::cpu(), old.local(), ordering)?, b.try_clone()?);
                let mut ilu = Ilu::new(&old, ordering, None)?;
                for a in [&old, &new] {
                    ilu.apply(&b, &mut x)?;
                    assert!(x.iter().zip(sequential_ilu0(a, &order, &b)).all(|(x, y)| (x - y).abs() < 1e-14));
                    ilu.refactor(&new)?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn ilut_uses_its_fill_limit_and_ends_in_the_exact_factors() -> Result<()> {
    // All fill of one kind is equal here, so the threshold must split ties.
    let a = alone(120 * 120, |i| laplacian(120, i))?;
    for ordering in ORDERINGS {
        let mut last = f64::INFINITY;
        for limit in [1.0, 1.3, 2.0, 4.0] {
            let mut ilu = Ilu::new(&a, ordering, Some(limit))?;
            let used = ilu.entries() as f64 / a.local_entries() as f64 / limit;
            assert!((0.97..=1.0).contains(&used), "{ordering:?} uses {used} of {limit}");
            let error = error(&a, |b, x| ilu.apply(b, x))?;
            assert!(error < 1.05 * last, "{ordering:?} {limit}: {error} after {last}");
            last = error;
        }
        assert!(ilu_error(&alone(80, |i| scattered(80, i, 0))?, ordering, Some(1e3))? < 1e-13);
    }
    for limit in [0.5, f64::NAN, f64::INFINITY] {
        assert!(matches!(Ilu::new(&a, Ordering::Amd, Some(limit)), Err(Error::Input(_))));
    }
    Ok(())
}

#[test]
fn rows_without_a_diagonal_get_a_pivot() -> Result<()> {
    // Constraints first, each on two unknowns; and a dominant matrix whose rows are rotated.
    let saddle = alone(60, |i| match i {
        0..20 => vec![(20 + 2 * i, 1.0), (21 + 2 * i, -1.0)],
        _ => vec![(i, 3.0), (i ^ 2, 1.0), (i / 2 - 10, if i % 2 == 0 { 1.0 } else { -1.0 })],
    })?;
    let rotated = alone(60, |i| scattered(60, (i + 11) % 60, 0))?;
    for (a, ordering) in [&saddle, &rotated].into_iter().flat_map(|a| ORDERINGS.map(|ordering| (a, ordering))) {
        assert!(ilu_error(a, ordering, Some(1e3))? < 1e-12);
        assert!(ilu_error(a, ordering, None)? < 2.0);
    }
    Ok(())
}

#[test]
fn zero_pivots_are_replaced_and_overflow_names_its_row() -> Result<()> {
    let singular = alone(4, |i| if i == 2 { vec![] } else { vec![(0, 1.0), (1, 1.0), (3, 1.0)] })?;
    for ordering in ORDERINGS {
        assert!(ilu_error(&singular, ordering, None)? < 10.0 && ilu_error(&singular, ordering, Some(2.0))? < 10.0);
    }
    let errors = Launch::new().ranks(2).run(|comm| {
        let rows = [vec![(0, 1e300)], vec![(1, 1e300)], vec![(2, 1e289), (3, 1e300)], vec![(2, 1e300), (3, 1e300)]];
        Ok(Ilu::new(&matrix(comm, 4, |i| rows[i].clone())?, Ordering::None, None).err())
    })?;
    assert!(errors.iter().all(|error| matches!(error, Some(Error::NotConverged(text)) if text.contains("row 4"))));
    Ok(())
}

#[test]
fn a_dense_row_and_column_neither_fill_nor_slow_the_factors() -> Result<()> {
    const SIZE: usize = 50_000;
    let hub = |_| (0..SIZE).map(|j| (j, if j == 0 { SIZE as f64 } else { 1.0 })).collect();
    let arrow = alone(SIZE, |i| if i == 0 { hub(i) } else { vec![(0, 1.0), (i, 2.0)] })?;
    assert_eq!(Ilu::new(&arrow, Ordering::None, Some(2.0))?.entries(), arrow.local_entries());
    assert!(ilu_error(&arrow, Ordering::Amd, Some(2.0))? < 1e-9);
    Ok(())
}

/// The entries below the diagonal of the Cholesky factor, by walks up the elimination tree.
fn cholesky_entries(a: &Matrix, order: &[u32]) -> usize {
    let (places, mut entries) = (super::ops::inverse(order), 0);
    let (mut parents, mut visits) = (vec![usize::MAX; order.len()], vec![usize::MAX; order.len()]);
    for (i, &row) in order.iter().enumerate() {
        for mut k in a.local().row(row as usize).map(|(j, _)| places[j] as usize) {
            while k < i && visits[k] != i {
                (visits[k], parents[k], entries) = (i, parents[k].min(i), entries + 1);
                k = parents[k];
            }
        }
    }
    entries
}

#[test]
fn amd_fills_as_little_as_suitesparse_on_any_threads() -> Result<()> {
    // From `amd_order` of SuiteSparse 5.12.0 with its default controls.
    for (side, reference) in [(30, 9_331), (100, 196_332), (201, 1_011_808)] {
        let orders = [1, 5].map(|threads| {
            Launch::new().threads(threads).run(|comm| {
                let a = matrix(comm, side * side, |i| laplacian(side, i))?;
                let [order, _] = rows_and_columns(&Device::cpu(), a.local(), Ordering::Amd)?;
                let ratio = cholesky_entries(&a, &order) as f64 / f64::from(reference);
                assert!((0.9..1.1).contains(&ratio), "side {side}: {ratio}");
                Ok(order)
            })
        });
        assert!(orders[0].is_ok() && orders[0] == orders[1]);
    }
    Ok(())
}

#[test]
fn rcm_finds_the_band_of_shuffled_grids() -> Result<()> {
    // Two separate grids, of which only the upper triangle is stored.
    let shuffled = |i: usize| i * 337 % 800;
    let a = alone(800, |row| {
        let i = (0..800).find(|&i| shuffled(i) == row).unwrap_or_default();
        laplacian(20, i % 400).iter().map(|&(j, v)| (shuffled(i / 400 * 400 + j), v)).filter(|e| e.0 >= row).collect()
    })?;
    let places = super::ops::inverse(&rows_and_columns(&Device::cpu(), a.local(), Ordering::Rcm)?[0]);
    assert!((0..800).all(|i| a.local().row(i).all(|(j, _)| places[i].abs_diff(places[j]) <= 21)));
    Ok(())
}

#[test]
fn the_direct_method_pivots_scales_and_takes_new_values_on_any_ranks() -> Result<()> {
    for (ranks, size) in [(1, 900), (3, 100), (4, 3)] {
        Launch::new().ranks(ranks).run(|comm| {
            let row = |i: usize, seed| {
                let scale = 1e20_f64.powf(random(i));
                scattered(size, (i + 1) % size, seed).into_iter().map(|(j, value)| (j, scale * value)).collect()
            };
            let (old, new) = (matrix(comm, size, |i| row(i, 1))?, matrix(comm, size, |i| row(i, 2))?);
            let mut direct = Direct::new(&old)?;
            assert!(error(&old, |b, x| direct.apply(b, x))? < 1e-12);
            direct.refactor(&new)?;
            assert!(error(&new, |b, x| direct.apply(b, x))? < 1e-12);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn the_direct_method_refuses_singular_and_large_matrices_on_all_ranks() -> Result<()> {
    Launch::new().ranks(2).run(|comm| {
        let assert_refused = |a: Matrix, cause: &str| {
            assert!(matches!(Direct::new(&a), Err(Error::NotConverged(text)) if text.contains(cause)), "{cause}");
        };
        for side in [2, 7, 60] {
            let links = |i| neighbours(side, i).map(move |j| (j, 1.1 + random(i * j)));
            assert_refused(
                matrix(comm, side * side, |i| links(i).flat_map(|(j, k)| [(j, -k), (i, k)]).collect())?,
                "singular",
            );
        }
        assert_refused(matrix(comm, 3, |i| vec![(i.min(1), 1.0)])?, "singular");
        assert_refused(matrix(comm, 3, |_| vec![])?, "singular");
        // A random graph fills in nearly all of its factors.
        assert_refused(matrix(comm, 100_000, |i| scattered(100_000, i, 0))?, "too large");
        Ok(())
    })?;
    Ok(())
}

#[test]
fn each_matrix_gets_the_cheapest_factors_that_are_stable() -> Result<()> {
    const SIDE: usize = 24;
    const SIZE: usize = SIDE * SIDE;
    let with = |mut row: Entries, more: Entries| {
        row.extend(more);
        row
    };
    let scaled = |i: usize| laplacian(SIDE, i).into_iter().map(|(j, value)| (j, value * (3.0 + random(i)))).collect();
    // The real form of a complex symmetric matrix.
    let complex = |i: usize| {
        let real = laplacian(SIDE, i / 2).into_iter().map(|(j, value)| (2 * j + i % 2, value)).collect();
        with(real, vec![(i, -0.5), (i ^ 1, [-1e-3, 1e-3][i % 2])])
    };
    // Each constraint ties two neighbours.
    let saddle = |i: usize| match i.checked_sub(SIZE) {
        Some(k) => vec![(2 * k, 1.0), (2 * k + 1, -1.0)],
        None => with(laplacian(SIDE, i), vec![(SIZE + i / 2, [1.0, -1.0][i % 2])]),
    };
    // The first pivots of this one are tiny, and lie in other supernodes than their partners.
    let unstable = |i: usize| neighbours(SIDE, i).map(|j| (j, 2.0 + random(i * j))).chain([(i, 1e-13)]).collect();
    type Rows<'a> = &'a (dyn Fn(usize) -> Entries + Sync);
    let kinds: [(&str, usize, Rows); 7] = [
        ("Cholesky", SIZE, &|i| laplacian(SIDE, i)),
        ("Cholesky", SIZE, &scaled),
        ("LDLT", SIZE, &|i| with(laplacian(SIDE, i), vec![(i, -0.5)])),
        ("LDLT", 2 * SIZE, &complex),
        ("LDLT", SIZE + SIZE / 2, &saddle),
        ("LU", SIZE, &unstable),
        ("LU", SIZE, &|i| scattered(SIZE, i, 0)),
    ];
    for (index, (kind, size, row)) in kinds.into_iter().enumerate() {
        let a = alone(size, row)?;
        let mut direct = Direct::new(&a)?;
        assert_eq!(direct.kind(), Some(kind), "matrix {index}");
        assert!(error(&a, |b, x| direct.apply(b, x))? < 1e-9, "matrix {index}");
    }
    Ok(())
}

#[test]
fn a_dense_row_and_column_do_not_fill_exact_factors() -> Result<()> {
    const SIDE: usize = 70;
    const SIZE: usize = SIDE * SIDE;
    // The sparse part is singular, and the last row fixes the mean. Full factors would take seconds.
    for (flow, kind) in [(0.0, "LDLT"), (0.5, "LU")] {
        let a = alone(SIZE + 1, |i| {
            let links = neighbours(SIDE, i).map(|j| (j, 1.0 + flow * random(5 * i + j)));
            match i {
                SIZE => (0..SIZE).map(|j| (j, 1.0)).collect(),
                _ => links.flat_map(|(j, k)| [(j, -k), (i, k)]).chain([(SIZE, 1.0)]).collect(),
            }
        })?;
        let mut direct = Direct::unfactored(a.device(), a.row_layout());
        assert!(direct.factor(&a, 1e-3).is_err_and(|refusal| refusal.to_string().contains("too large")));
        direct.factor(&a, 0.2)?;
        assert_eq!(direct.kind(), Some(kind));
        assert!(error(&a, |b, x| direct.apply(b, x))? < 1e-7, "{kind}");
    }
    Ok(())
}
