//! Systems of equations: block operators, their preconditioners, and block CSR.

use halogrid::linalg::{
    BlockOperator, Identity, Matrix, MatrixFree, Operator, PackedMatrix, Precondition, Symmetry, SystemMatrix, Terms,
};
use halogrid::{Comm, Device, Layout, Result, Solver, Vector};

use crate::{on_ranks, refusal};

fn devices(comm: &Comm) -> Result<Vec<Device>> {
    Ok(Device::cuda(comm).into_iter().chain([Device::cpu(), Device::opencl(comm)?]).collect())
}

fn share(comm: &Comm, count: usize, size: usize) -> Result<Layout> {
    let start = |rank: usize| count * rank / comm.size();
    Layout::new(comm, size * (start(comm.rank() + 1) - start(comm.rank())))
}

fn matrix(rows: &Layout, columns: &Layout, row: impl Fn(u64) -> Vec<(u64, f64)> + Sync) -> Result<Matrix> {
    let is_column = |entry: &(u64, f64)| entry.0 < columns.global_len();
    Matrix::from_fn(rows, columns, |i, all| {
        all.extend(row(rows.owned().start + i as u64).into_iter().filter(is_column))
    })
}

/// Mixed Poisson on a line, `[I Dᵀ; D 0]`. With the exact Schur complement, MINRES takes three iterations under the
/// block diagonal, and GMRES two under the block triangle (Murphy, Golub and Wathen, SISC 21 (2000)).
#[test]
fn a_saddle_point_takes_the_iterations_that_theory_gives() {
    for ranks in [1, 3] {
        on_ranks(ranks, |comm| {
            let (faces, cells) = (share(comm, 41, 1)?, share(comm, 40, 1)?);
            let divergence = matrix(&cells, &faces, |i| vec![(i, -1.0), (i + 1, 1.0)])?;
            let gradient = matrix(&faces, &cells, |i| vec![(i.wrapping_sub(1), 1.0), (i, -1.0)])?;
            let schur = |sign: f64| {
                matrix(&cells, &cells, move |i| vec![(i.wrapping_sub(1), -sign), (i, 2.0 * sign), (i + 1, -sign)])
            };
            let mass = matrix(&faces, &faces, |i| vec![(i, 1.0)])?;
            let [u, p] = [&faces, &cells].map(|field| Vec::from_iter(field.owned().map(|i| (i as f64).sin())));
            let first = Vec::from_iter(u.iter().zip(gradient.times(&p)?).map(|(u, gradient)| u + gradient));
            let (b, exact) = ([first, divergence.times(&u)?].concat(), [u, p].concat());

            for device in devices(comm)? {
                let packed = |a: &Matrix| PackedMatrix::new(&a.upload(&device)?);
                let a = BlockOperator::new(&device, &[&faces, &cells])?.block(0, 0, packed(&mass)?)?;
                let a = a.block(0, 1, packed(&gradient)?)?.block(1, 0, packed(&divergence)?)?;
                let solver = Solver::new().on(device.clone()).rtol(1e-10);
                let inverses = |sign| -> Result<Vec<Box<dyn Precondition>>> {
                    let direct = solver.clone().preconditioner(halogrid::Preconditioner::Direct);
                    Ok(vec![Box::new(Identity), Box::new(direct.set_up(&schur(sign)?)?)])
                };
                for (m, symmetry, iterations) in [
                    (a.diagonal_preconditioner(inverses(1.0)?)?, Symmetry::Symmetric, 3),
                    (a.triangular_preconditioner(inverses(-1.0)?)?, Symmetry::Unknown, 2),
                ] {
                    let system = MatrixFree::new(&device, a.layout(), a.clone()).preconditioned_by(m);
                    let (x, report) = solver.solve(&(&SystemMatrix::from(system).symmetry(symmetry), &b[..]))?;
                    assert_eq!(report.iterations, iterations, "{report}");
                    assert!(x.iter().zip(&exact).all(|(x, exact)| (x - exact).abs() < 1e-8), "{report}");
                }
            }
            Ok(())
        });
    }
}

#[test]
fn block_csr_gives_the_product_of_the_entries() {
    for (ranks, size) in [(1, 3), (3, 2), (2, 5)] {
        on_ranks(ranks, |comm| {
            let rows = share(comm, 70, size)?;
            let a =
                matrix(&rows, &rows, |i| (0..i % 40).map(|k| ((i + k * k) % 400, (i + k) as f64 - 90.0)).collect())?;
            let x = Vec::from_iter(rows.owned().map(|i| (i % 7) as f64));
            let expected = Vec::from_iter(a.times(&x)?.iter().zip(&x).map(|(product, x)| x - product));
            for device in devices(comm)? {
                let (x, mut y) = (Vector::upload(&device, &x)?, Vector::upload(&device, &vec![f64::NAN; x.len()])?);
                PackedMatrix::blocked(&a.upload(&device)?, size)?.apply_fused(&x, &Terms::residual(&x), &mut y)?;
                assert_eq!(y.into_vec()?, expected, "{device}");
            }
            Ok(())
        });
    }
}

#[test]
fn blocks_that_do_not_fit_are_refused_on_every_rank() {
    let blocked = |comm: &Comm| {
        let rows = share(comm, 7, 1)?;
        PackedMatrix::<f64>::blocked(&matrix(&rows, &rows, |i| vec![(i, 1.0)])?, 3)
    };
    assert!(refusal(2, blocked).contains("blocks of 3"));
}
