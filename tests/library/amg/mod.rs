//! AMG beyond the scalar Laplacian, inside a plain Krylov method of the test's own. With `--nocapture` the tests
//! print their iteration counts.

mod cycles;
mod models;
mod scattered;

use std::sync::Arc;

use halogrid::{Arrays, Comm, Device, Form, Mesh, Method, Report, Shape, Solver, Space, SparseMatrix};
use halogrid_comm::{Error, Layout, Result};
use halogrid_linalg::multigrid::{Amg, AmgKind, LevelMatrix};
use halogrid_linalg::{Csr, Matrix, NearNull};

use self::models::{arrow, elasticity, expander, transport, vortex};
use crate::on_ranks;

/// The steps of GCR, which are those of GMRES, that solve `Ax = 1` to a true residual of 10⁻⁸.
fn iterations_of(amg: &mut Amg, a: &Matrix) -> Result<usize> {
    let rows = a.row_layout();
    let mut cycle = rows.comm().together(|| amg.set_up::<f32>(&LevelMatrix::new(a, 1)?))?;
    let dot = |x: &[f64], y: &[f64]| rows.comm().sum(x.iter().zip(y).map(|(x, y)| x * y).sum());
    let add = |y: &mut [f64], factor: f64, x: &[f64]| y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
    let own = |(row, id)| a.row(row).find(|entry| entry.0 == id).map_or(0.0, |entry| entry.1);
    let diagonal = Vec::from_iter(rows.owned().enumerate().map(own));
    let (mut x, mut r) = (vec![0.0; rows.owned_len()], vec![1.0; rows.owned_len()]);
    let (goal, mut steps) = (1e-16 * rows.global_len() as f64, Vec::<(Vec<f64>, Vec<f64>, f64)>::new());
    while dot(&r, &r)? > goal {
        assert!(steps.len() < 80);
        let mut z = vec![0.0; r.len()].into();
        cycle.apply(&r.iter().zip(&diagonal).map(|(r, d)| (r / d) as f32).collect(), &mut z)?;
        let mut z = Vec::from_iter(z.iter().map(|&z| f64::from(z)));
        let mut q = a.times(&z)?;
        for (old_z, old_q, square) in &steps {
            let share = dot(old_q, &q)? / square;
            add(&mut z, -share, old_z);
            add(&mut q, -share, old_q);
        }
        let square = dot(&q, &q)?;
        let step = dot(&q, &r)? / square;
        add(&mut x, step, &z);
        add(&mut r, -step, &q);
        steps.push((z, q, square));
    }
    let r = Vec::from_iter(a.times(&x)?.iter().map(|image| 1.0 - image));
    assert!(dot(&r, &r)? <= 1.5 * goal);
    Ok(steps.len())
}

fn iterations(kind: AmgKind, a: &Matrix) -> Result<usize> {
    iterations_of(&mut Amg::new(kind, false), a)
}

fn blocks(vectors: NearNull) -> AmgKind {
    AmgKind::Blocks(Arc::new(vectors))
}

/// For a vortex and an oblique flow at several cell Péclet numbers.
fn transport_counts(ranks: usize, grid: (usize, usize)) -> Vec<usize> {
    let flows = [(true, 0.01), (true, 1.0), (true, 10.0), (true, 1e4), (false, 10.0), (false, f64::INFINITY)];
    let counts = Vec::from_iter(flows.map(|(turns, peclet)| {
        let flow = |x| if turns { vortex(x) } else { [0.8, 0.5, 0.3] };
        on_ranks(ranks, |comm| iterations(AmgKind::Nonsymmetric, &transport(comm, grid, |_| 1.0 / peclet, flow)?))
    }));
    println!("{grid:?} on {ranks}: {counts:?}");
    counts
}

#[test]
fn a_few_rows_on_each_of_many_ranks_are_merged() {
    for (kind, flow) in [(AmgKind::Symmetric, [0.0; 3]), (AmgKind::Nonsymmetric, [0.8, 0.5, 0.0])] {
        let count =
            |ranks| on_ranks(ranks, |comm| iterations(kind.clone(), &transport(comm, (66, 2), |_| 1.0, |_| flow)?));
        let [one, many] = [1, 24].map(count);
        assert!(many <= one + 3, "{one} and {many} iterations");
    }
}

#[test]
fn transport_takes_few_iterations_at_any_peclet_number() {
    for (ranks, grid) in [(1, (64, 2)), (1, (192, 2)), (5, (192, 2)), (1, (16, 3)), (1, (40, 3))] {
        let counts = transport_counts(ranks, grid);
        assert!(counts.iter().zip([15, 15, 20, 35, 18, 28]).all(|(&count, most)| count <= most), "{counts:?}");
    }
}

/// A clamped cube of `n³` cells, with the rigid-body modes or the translations alone.
fn elasticity_count(ranks: usize, n: usize, rotates: bool) -> usize {
    let count = on_ranks(ranks, |comm| {
        let (a, coordinates) = elasticity(comm, [n; 3], |_| 1.0)?;
        iterations(blocks(if rotates { NearNull::rigid_body(3, &coordinates) } else { NearNull::constants(3) }), &a)
    });
    println!("{n}³ cells on {ranks}, rotations {rotates}: {count}");
    count
}

#[test]
fn elasticity_grows_by_less_than_half_over_three_refinements() {
    let counts = [4, 8, 16, 32].map(|n| elasticity_count(1, n, true));
    assert!(counts[0] <= 14 && counts.iter().all(|&count| 2 * count <= 3 * counts[0]), "{counts:?}");
    for (n, count) in [4, 8, 16].into_iter().zip(counts) {
        assert!(elasticity_count(5, n, true) <= count + 4);
        assert!(elasticity_count(1, n, false) > count);
    }
}

/// The report of a solve with the arrays that rank 0 has of `whole`.
fn solved_from_arrays(comm: &Comm, whole: &Matrix, block_size: usize) -> Result<Report> {
    let Csr { offsets, columns, values, .. } = whole.local();
    let arrays = if comm.is_root() { Arrays::csr(offsets, columns, values) } else { Arrays::none() };
    let a = SparseMatrix::new(comm, arrays.block_size(block_size))?;
    let b = vec![1.0; if comm.is_root() { offsets.len() - 1 } else { 0 }];
    Ok(Solver::new().method(Method::Cg).rtol(1e-8).on(Device::cpu()).solve(&(&a, &b[..]))?.1)
}

#[test]
fn a_block_size_is_found_in_a_system_and_not_in_a_single_equation() -> Result<()> {
    let solid = elasticity(&Comm::alone(), [14, 6, 6], |_| 1.0)?.0;
    for ranks in [1, 3] {
        let [found, given] = [1, 3].map(|size| on_ranks(ranks, |comm| solved_from_arrays(comm, &solid, size)));
        assert!(found.method == given.method && found.iterations == given.iterations, "{found}\n{given}");
    }
    // Cubic elements have pairs of unknowns with the same neighbours.
    let space = Space::h1(&Mesh::cuboid(&Comm::alone(), Shape::Hexahedron, [3; 3], [1.0; 3])?, 3)?;
    let system = Form::new(&space).grad_grad(1.0).mass(1.0).assemble()?;
    let report = solved_from_arrays(&Comm::alone(), system.matrix(), 1)?;
    assert!(report.method.contains("smoothed-aggregation"), "{report}");
    Ok(())
}

#[test]
fn components_are_found_where_they_form_no_blocks() -> Result<()> {
    let (solid, coordinates) = elasticity(&Comm::alone(), [14, 6, 6], |_| 1.0)?;
    let rows = 0..coordinates.len();
    let by_component = Vec::from_iter((0..3).flat_map(|axis| rows.clone().skip(axis).step_by(3)));
    let on_rollers = Vec::from_iter(rows.clone().filter(|&row| row % 3 != 1 || coordinates[row] > 0.0));
    assert!(on_rollers.len() < rows.len());
    let given = solved_from_arrays(&Comm::alone(), &solid, 3)?.iterations;
    for kept in [by_component, on_rollers] {
        let mut places = vec![None; rows.len()];
        kept.iter().zip(0_u64..).for_each(|(&row, place)| places[row] = Some(place));
        let layout = Layout::new(&Comm::alone(), kept.len())?;
        let a = Matrix::from_fn(&layout, &layout, |row, entries| {
            entries.extend(solid.row(kept[row]).filter_map(|(column, value)| Some((places[column as usize]?, value))));
        })?;
        for ranks in [1, 3] {
            let found = on_ranks(ranks, |comm| solved_from_arrays(comm, &a, 1));
            assert!(found.method.contains("near-null") && found.iterations <= 2 * given, "{given} against {found}");
        }
    }
    Ok(())
}

#[test]
fn near_null_vectors_may_be_dependent_and_badly_scaled() {
    on_ranks(1, |comm| {
        let (a, coordinates) = elasticity(comm, [16, 4, 4], |_| 1.0)?;
        // About a far point, in other units, and each rotation twice.
        let mode = |k: usize| {
            let turned = |x: &[f64]| [0, 1, 2].map(|i| [0.0, -x[(i + 2) % 3], x[(i + 1) % 3]][(k + 3 - i) % 3]);
            let moved = |x: &[f64]| if k < 3 { [0, 1, 2].map(|i| f64::from(i == k)) } else { turned(x) };
            Vec::from_iter(coordinates.chunks(3).flat_map(|x| moved(&[x[0] + 1e3, x[1], x[2]])).map(|u| 1e-9 * u))
        };
        let expected = iterations(blocks(NearNull::rigid_body(3, &coordinates)), &a)?;
        let found = iterations(blocks(NearNull::new(3, &Vec::from_iter((0..9).map(mode)))), &a)?;
        // Dependent vectors leave empty coarse rows, which count in a level's size and so may add a level.
        assert!(found <= expected + 4, "{found} against {expected}");
        Ok(())
    });
}

#[test]
fn near_null_vectors_that_do_not_fit_are_named_on_every_rank() {
    on_ranks(3, |comm| {
        let (a, x) = elasticity(comm, [3; 3], |_| 1.0)?;
        for (vectors, cause) in [
            (NearNull::constants(5), "whole number of blocks"),
            (NearNull::constants(0), "whole number of blocks"),
            (NearNull::constants(1 + comm.rank()), "same numbers on every rank"),
            (NearNull::rigid_body(4, &x), "2 or 3 dimensions"),
            (NearNull::new(3, &[&x[..], &[1.0]]), "vector 2 has 1 values"),
            (NearNull::new(3, &[vec![f64::NAN; x.len()]]), "not finite"),
            (NearNull::new(3, &[&x; 65]), "1 to 64"),
        ] {
            let result = iterations(blocks(vectors), &a);
            assert!(matches!(&result, Err(Error::Input(why)) if why.contains(cause)), "{result:?}");
        }
        Ok(())
    });
}

#[test]
fn new_values_converge_like_a_new_set_up_however_they_change() {
    let coefficient = |step: usize, x: [f64; 3]| {
        let islands = if x.iter().all(|x| (2.7 * x).fract() < 0.6) { 100.0 } else { 1.0 };
        [1.0, 1e6 * (1.0 + x[0]), (7.0 * x[1]).exp(), islands, 0.01][step]
    };
    on_ranks(3, |comm| {
        let solid = blocks(NearNull::rigid_body(3, &elasticity(comm, [8; 3], |_| 1.0)?.1));
        for kind in [AmgKind::Symmetric, AmgKind::Nonsymmetric, solid] {
            let mut kept = Amg::new(kind.clone(), true);
            for step in 0..5 {
                let k = |x| coefficient(step, x);
                let a = match kind {
                    AmgKind::Symmetric => transport(comm, (24, 3), k, |_| [0.0; 3])?,
                    AmgKind::Nonsymmetric => transport(comm, (96, 2), k, vortex)?,
                    AmgKind::Blocks(_) => elasticity(comm, [8; 3], k)?.0,
                };
                let (updated, fresh) = (iterations_of(&mut kept, &a)?, iterations(kind.clone(), &a)?);
                assert!(2 * updated <= 3 * fresh, "step {step}: {updated} iterations against {fresh}");
            }
        }
        Ok(())
    });
}

/// A dense row that spread to the others would make 10⁹ entries here.
#[test]
fn matrices_that_are_no_meshes_are_solved() {
    for ranks in [1, 4] {
        on_ranks(ranks, |comm| {
            let rows = &Layout::new(comm, 20_000 * ((comm.rank() + 1) % 3))?;
            let diagonal = Matrix::from_fn(rows, rows, |i, row| row.push((rows.owned().start + i as u64, 2.0)))?;
            for a in [arrow(comm, 20_000, 0.0)?, arrow(comm, 60_000, 100.0)?, expander(comm, 5)?, diagonal] {
                for kind in [AmgKind::Symmetric, AmgKind::Nonsymmetric, blocks(NearNull::constants(1))] {
                    assert!(iterations(kind, &a)? <= 40);
                }
            }
            Ok(())
        });
    }
}
