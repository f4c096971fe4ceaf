//! Incomplete factorizations against the host's.

use halogrid_linalg::factor::Ilu;
use halogrid_linalg::{Ordering, Precondition};

use super::*;

/// Unsymmetric, with a dominant diagonal but for some rows that have none, and a few long rows.
fn scattered(comm: &Comm, size: usize, seed: usize) -> Result<Matrix> {
    let (pattern, start) = (random_matrix(size, size, 6)?, |rank: usize| size * rank / comm.size());
    let rows = Layout::new(comm, start(comm.rank() + 1) - start(comm.rank()))?;
    Matrix::from_fn(&rows, &rows, |row, entries| {
        let i = start(comm.rank()) + row;
        entries.extend(pattern.row(i).map(|(j, value)| (j as u64, value + 1e-4 * random(seed + i + j, 999) as f64)));
        entries.extend((i % 50 != 9).then_some((i as u64, 2.0 + entries.len() as f64)));
    })
}

/// The size of the factors and their effect, before and after new values.
fn factored(on: &Device, a: [&Matrix; 2], ordering: Ordering, fill_limit: Option<f64>) -> Result<Vec<f64>> {
    let rows = a[0].row_layout().owned_len();
    let (b, mut x) = (on.upload(&random_vector(3, rows))?, on.zeros(rows)?);
    let mut ilu = Ilu::new(&a[0].upload(on)?, ordering, fill_limit)?;
    ilu.apply(&b, &mut x)?;
    let first = x.download()?;
    ilu.refactor(&a[1].upload(on)?)?;
    ilu.apply(&b, &mut x)?;
    Ok([vec![ilu.entries() as f64], first, x.download()?].concat())
}

#[test]
fn incomplete_factors_agree() -> Result<()> {
    for (ranks, size) in [(1, 3000), (2, 400), (2, 1)] {
        Launch::new().ranks(ranks).run(|comm| {
            let a = [&scattered(comm, size, 1)?, &scattered(comm, size, 2)?];
            for (ordering, fill_limit) in
                [(Ordering::None, None), (Ordering::Amd, Some(2.0)), (Ordering::Rcm, Some(3.0))]
            {
                assert_same!(1e-8, factored(a, ordering, fill_limit));
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn incomplete_factors_give_the_same_bits_and_free_their_memory() -> Result<()> {
    let a = [&scattered(&Comm::alone(), 2000, 1)?, &scattered(&Comm::alone(), 2000, 2)?];
    for gpu in gpus()? {
        let run = || {
            factored(&gpu, a, Ordering::Amd, Some(2.0)).map(|numbers| (numbers, gpu.gpu().map(|gpu| gpu.peak_bytes())))
        };
        assert!(run()? == run()?, "{gpu}");
    }
    Ok(())
}

#[test]
fn overflow_names_its_row() -> Result<()> {
    let rows = Layout::new(&Comm::alone(), 2)?;
    let a = Matrix::from_fn(&rows, &rows, |row, entries| entries.extend([(0, [1e289, 1e300][row]), (1, 1e300)]))?;
    for gpu in gpus()? {
        assert!(
            Ilu::new(&a.upload(&gpu)?, Ordering::None, None).is_err_and(|error| error.to_string().contains("row 2"))
        );
    }
    Ok(())
}
