//! Whole solves with algebraic and structured multigrid.

use super::*;

/// A 7-point diffusion matrix on `n³` points whose coefficient jumps from link to link,
/// with a `mass` on its diagonal.
fn rough_diffusion(comm: &Comm, n: usize, mass: f64) -> Result<Matrix> {
    // The last of several ranks owns nothing.
    let workers = (comm.size() - 1).max(1);
    let start = |rank: usize| n.pow(3) * rank.min(workers) / workers;
    let rows = Layout::new(comm, start(comm.rank() + 1) - start(comm.rank()))?;
    Matrix::from_fn(&rows, &rows, |row, entries| {
        let i = start(comm.rank()) + row;
        entries.push((i as u64, mass));
        for stride in [1, n, n * n] {
            let position = i / stride % n;
            for j in [(position > 0).then(|| i - stride), (position + 1 < n).then_some(i + stride)] {
                let k = j.map_or(1.0, |j| 1.0 + random(i * j + i + j, 20) as f64);
                entries.push((i as u64, k));
                entries.extend(j.map(|j| (j as u64, -k)));
            }
        }
    })
}

/// The solution, and the residuals, which the same hierarchy gives to its round-off.
fn flattened_outcome(outcome: &Outcome) -> Result<Vec<f64>> {
    let history = outcome.convergence.history.iter().map(|residual| 1e-6 * residual.ln());
    Ok(outcome.x.download()?.into_iter().chain(history).collect())
}

fn solved(on: &Device, a: &Matrix) -> Result<Vec<f64>> {
    let b = on.upload(&vec![1.0; a.row_layout().owned_len()])?;
    flattened_outcome(&Solve::new(1e-10).run(SystemMatrix::from(a.upload(on)?), &b)?)
}

pub(super) fn cores(on: &Device, a: &Csr) -> Result<Vec<f64>> {
    let a = a.upload(on)?;
    Ok(on
        .label_cores(&a, &on.summarize(&a)?.strongest, Roots::MostLinked)?
        .download()?
        .into_iter()
        .map(f64::from)
        .collect())
}

/// In a chain, roots that are three to five links apart leave at most two rows between their cores.
#[test]
fn roots_are_as_dense_as_their_distance_allows() -> Result<()> {
    let row = |i: u32| [(i.wrapping_sub(1), -1.0), (i, 2.0), (i + 1, -1.0)].into_iter().filter(|entry| entry.0 < 5000);
    let a = Csr::from_rows((0..5000).map(row), 5000)?;
    let labels = cores(&Device::cpu(), &a)?;
    let roots = Vec::from_iter((0..5000).filter(|&i| labels[i] == i as f64));
    assert!(roots.len() >= 1000 && roots.windows(2).all(|pair| (3..=5).contains(&(pair[1] - pair[0]))));
    assert_same!(0.0, cores(&a));
    Ok(())
}

#[test]
fn amg_builds_the_same_hierarchy_everywhere() -> Result<()> {
    for ranks in [1, 4] {
        Launch::new().ranks(ranks).run(|comm| {
            let a = rough_diffusion(comm, 24, 1e-3)?;
            assert_same!(1e-8, solved(&a));
            Ok(())
        })?;
    }
    Ok(())
}

fn solved_by_amg(on: &Device, a: &Matrix) -> Result<Vec<f64>> {
    let (b, solve) = (on.upload(&vec![1.0; a.row_layout().owned_len()])?, Solve::new(1e-10));
    let solve = Solve { preconditioner: Preconditioner::Amg, ..solve };
    flattened_outcome(&solve.run(SystemMatrix::from(a.upload(on)?), &b)?)
}

/// The least mass term keeps a matrix from being a stencil.
#[test]
fn amg_converges_alike_with_a_stencil_and_with_its_entries() -> Result<()> {
    let [stencil, entries] = [0.0, 1e-7].map(|mass| rough_diffusion(&Comm::alone(), 14, mass));
    let (stencil, cpu) = (stencil?, Device::cpu());
    let (found, expected) = (solved_by_amg(&cpu, &stencil)?, solved_by_amg(&cpu, &entries?)?);
    assert_eq!(found.len(), expected.len(), "the iterations differ");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
    }
    assert_same!(1e-8, solved_by_amg(&stencil));
    Ok(())
}

#[test]
fn a_solve_gives_the_same_bits_again() -> Result<()> {
    let a = rough_diffusion(&Comm::alone(), 24, 1e-3)?;
    for gpu in gpus()? {
        assert!(solved(&gpu, &a)? == solved(&gpu, &a)?, "{}", gpu);
    }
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

fn solved_on_stencil(on: &Device, shape: [usize; 3], is_varying: bool) -> Result<Vec<f64>> {
    let mild =
        |axis| Vec::from_iter(random_vector(axis, volume(link_shape(shape, axis))).iter().map(|noise| 4.0 + noise));
    let links = match is_varying {
        true => Links::Varying(for_axes(|axis| on.upload(&mild(axis)))?),
        false => Links::Uniform([1.0, 0.01, 0.7]),
    };
    let outcome =
        Solve::new(1e-10).run(on_stencil(on, shape, links)?, &on.upload(&random_vector(1, volume(shape)))?)?;
    assert!(outcome.convergence.method.contains("structured"));
    flattened_outcome(&outcome)
}

#[test]
fn structured_multigrid_agrees_on_odd_even_and_thin_boxes() -> Result<()> {
    for shape in [[16, 16, 16], [21, 30, 11], [37, 1, 6]] {
        assert_same!(1e-8, solved_on_stencil(shape, false));
        assert_same!(1e-8, solved_on_stencil(shape, true));
    }
    Ok(())
}

fn stencil_links(on: &Device, a: &Csr, shape: [usize; 3]) -> Result<Vec<f64>> {
    match on.extract_links(&a.upload(on)?, shape, None)? {
        Some([x, y, z]) => Ok([x.download()?, y.download()?, z.download()?].concat()),
        _ => Ok(Vec::new()),
    }
}

#[test]
fn a_stencil_is_found_only_where_there_is_one() -> Result<()> {
    for (mass, shape, links) in [(0.0, [6, 6, 6], 3 * 7 * 36), (0.1, [6, 6, 6], 0), (0.0, [6, 4, 9], 0)] {
        let a = rough_diffusion(&Comm::alone(), 6, mass)?;
        let a = Csr::from_rows((0..216).map(|row| a.row(row).map(|(column, value)| (column as u32, value))), 216)?;
        assert_eq!(stencil_links(&Device::cpu(), &a, shape)?.len(), links);
        assert_same!(1e-12, stencil_links(&a, shape));
    }
    Ok(())
}
