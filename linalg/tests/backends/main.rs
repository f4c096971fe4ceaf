//! Runs every kernel against the host's back end: through OpenCL, and through CUDA if there is a GPU.

use std::collections::BTreeSet;
use std::rc::Rc;

use halogrid_comm::{BrickLayout, Comm, Launch, Layout, Result};
use halogrid_linalg::arrays::{ArrayOps, Blocks, ColumnMap, Columns, Sorted};
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::backend::{Device, Memory, Order, Packed, Real, Scaling};
use halogrid_linalg::classify::Thresholds;
use halogrid_linalg::classify::kind::FREE;
use halogrid_linalg::stencil::{Links, Stencil, StencilOperator, for_axes, link_shape, volume};
use halogrid_linalg::{
    Csr, Deferred, Matrix, MatrixFree, Outcome, Preconditioner, Solve, Symmetry, SystemMatrix, Terms,
};

fn gpus() -> Result<Vec<Device>> {
    Ok(Device::cuda(&Comm::alone()).into_iter().chain([Device::opencl(&Comm::alone())?]).collect())
}

/// A seeded number in `0..limit` (SplitMix64's finalizer).
fn random(seed: usize, limit: usize) -> usize {
    let x = (seed as u64).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % limit
}

fn random_vector(seed: usize, count: usize) -> Vec<f64> {
    (0..count).map(|i| random(seed + 31 * i, 2001) as f64 / 1000.0 - 1.0).collect()
}

/// Rows of up to `longest` entries, some empty, and every hundredth thirty times as long.
fn random_matrix(rows: usize, columns: usize, longest: usize) -> Result<Csr> {
    let row = |i: usize| {
        let length = if i % 100 == 7 { 30 * longest } else { random(i, longest + 1) };
        let mut picked = Vec::from_iter((0..length).map(|k| random(1000 * i + k, columns) as u32));
        picked.sort_unstable();
        picked.dedup();
        picked.into_iter().zip(random_vector(i, length))
    };
    Csr::from_rows((0..rows).map(row), columns)
}

/// Runs a generic function on the host and on each GPU, and compares the numbers that it returns.
macro_rules! assert_same {
    ($tolerance:expr, $function:ident $(::<$type:ty>)? ($($argument:expr),*)) => {{
        let expected = $function$(::<$type>)?(&Device::cpu(), $($argument),*)?;
        for gpu in gpus()? {
            let found = $function$(::<$type>)?(&gpu, $($argument),*)?;
            assert_eq!(found.len(), expected.len(), "{}", gpu);
            for (i, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let is_close = (found - expected).abs() <= $tolerance * expected.abs().max(1.0);
                assert!(is_close, "{}: value {i} is {found}, not {expected}", gpu);
            }
        }
    }};
}

mod factor;

fn flattened(a: &Csr) -> Result<Vec<f64>> {
    let a = a.download()?;
    Ok(a.offsets.iter().chain(&a.columns).map(|&i| f64::from(i)).chain(a.values.to_vec()).collect())
}

fn vector_operations<T: Real>(on: &Device, count: usize) -> Result<Vec<f64>> {
    let [q, weights] = [on.upload(&random_vector(1, count))?, on.upload(&random_vector(2, count))?];
    let (mut r, mut p, mut z) = (on.zeros::<f64>(count)?, on.noise::<T>(5, &weights)?, on.zeros::<T>(count)?);
    on.axpby(2.0, &p, 0.0, &mut r)?;
    let squared = on.update_residual(0.5, &q, &mut r, 0.3, Some(&weights), &mut z)?;
    on.update_direction(0.7, &mut r, &z, -0.2, &mut p)?;
    on.axpby(-1.5, &z, 0.5, &mut p)?;
    let indices = Vec::from_iter((0..count as u32 / 3).step_by(5).rev());
    let (gathered, indices) = (on.upload(&z.gather(&indices, 3)?)?, on.upload(&indices)?);
    on.scatter(&gathered, None, Some(&indices), 3, 1.0, &mut p)?;
    on.scatter(&p, Some(&indices), None, 2, 0.0, &mut r)?;
    on.scale(0.5, &mut r)?;
    let sums = [squared, on.dot(None, &r, &p)?, on.dot(Some(&weights), &p, &z)?, on.largest(&r)?];
    Ok(p.download()?.into_iter().map(T::into).chain(r.download()?).chain(sums).collect())
}

#[test]
fn vector_operations_agree() -> Result<()> {
    for count in [0, 1, 1_100_003] {
        assert_same!(1e-4, vector_operations::<f32>(count));
        assert_same!(1e-11, vector_operations::<f64>(count));
    }
    Ok(())
}

fn batched_operations(on: &Device, count: usize) -> Result<Vec<f64>> {
    let vectors = (0..11).map(|seed| on.upload(&random_vector(seed, count))).collect::<Result<Vec<_>>>()?;
    let mut w = on.upload(&random_vector(20, count))?;
    on.weigh(2.0, &vectors[0], &vectors[1], -0.5, &mut w)?;
    let squared = on.combine(&Vec::from_iter(random_vector(21, 11).into_iter().zip(&vectors)), &mut w)?;
    Ok([on.dots(&vectors, &w)?, vec![squared, on.absolute_sum(&w)?], w.download()?].concat())
}

#[test]
fn batched_vector_operations_agree() -> Result<()> {
    for count in [0, 1, 70_001] {
        assert_same!(1e-10, batched_operations(count));
    }
    Ok(())
}

/// Rows that cancel but for terms far below the round-off of their others.
fn precise_operations(on: &Device) -> Result<Vec<f64>> {
    let near_one = |i: u32| 1.0 + f64::from(i) * f64::EPSILON;
    let row = |i: u32| [(0, 3.0), (i + 2, near_one(i)), (1, -near_one(2 * i))];
    let a = Csr::from_rows((0..1000).map(row), 1002)?.upload(on)?;
    let x = on.upload(&Vec::from_iter([-1e-40, 1.0].into_iter().chain((0..1000).map(near_one))))?;
    let (mut r, mut again) = (on.zeros(1000)?, on.zeros(1000)?);
    on.precise_residual(&a, None, &x, &mut r)?;
    on.precise_residual(&a, Some(&r), &x, &mut again)?;
    let bounds = on.extremes(&again, 0.0)?;
    Ok(r.download()?.into_iter().chain([bounds.least, bounds.most, bounds.smallest]).map(|x| 1e40 * x).collect())
}

#[test]
fn a_precise_residual_keeps_what_a_plain_one_loses() -> Result<()> {
    let exact = |i: usize| 3.0 - 1e40 * (i as f64 * f64::EPSILON).powi(2);
    let expected = (0..1000).map(exact).chain([2.0 * exact(999), 6.0, 6.0]);
    assert!(
        precise_operations(&Device::cpu())?
            .iter()
            .zip(expected)
            .all(|(found, exact)| (found / exact - 1.0).abs() < 1e-6)
    );
    assert_same!(1e-6, precise_operations());
    Ok(())
}

fn surveyed(on: &Device, a: &Csr) -> Result<Vec<f64>> {
    let (a, scale) = (a.upload(on)?, Vec::from_iter((0..1010).map(|slot| random(slot, 4) as f64)));
    let (scale, ghost_ids) = (on.upload(&scale)?, on.upload(&Vec::from_iter(0..10))?);
    let mut numbers = flattened(&on.scale_and_eliminate(&a, &scale, 7.0)?)?;
    let thresholds = Thresholds { fixed: 0.5, balanced: 1e-12 };
    for scale in [None, Some(&scale)] {
        let classes = on.classify_rows(&a, 10, &ghost_ids, scale, thresholds)?;
        numbers.extend(classes.tally.sums.into_iter().chain(classes.tally.maxima.map(|top| top.min(1e300))));
        numbers.extend(on.row_factors(&classes, FREE, 1, FREE)?.download()?);
        numbers.extend(
            [classes.kinds.download()?, on.balanced_pieces(&a, &classes.kinds)?].concat().into_iter().map(f64::from),
        );
        numbers.push(f64::from(
            on.are_equal(&classes.kinds, &on.classify_rows(&a, 10, &ghost_ids, None, thresholds)?.kinds)?,
        ));
    }
    Ok(numbers)
}

#[test]
fn surveys_agree_on_random_rows_and_on_floating_pieces() -> Result<()> {
    // Each row is tied to another of its residue modulo 7, and one residue is held.
    let row =
        |i: u32| [(i, if i == 3 { 2.0 } else { 1.0 }), ((i + 7 * (1 + random(i as usize, 99) as u32)) % 994, -1.0)];
    for a in [random_matrix(1000, 1010, 3)?, random_matrix(1000, 1010, 20)?, Csr::from_rows((0..1000).map(row), 1010)?]
    {
        assert_same!(1e-10, surveyed(&a));
    }
    Ok(())
}

fn fused_product<T: Real>(on: &Device, a: &Csr, owned: usize, width: usize, is_scaled: bool) -> Result<Vec<f64>> {
    let factors = on.upload(&random_vector(3, a.rows()))?;
    let scaling = Scaling { rows: is_scaled.then_some(&factors), row_group: 2, columns: is_scaled.then_some(&factors) };
    let a = &a.upload(on)?;
    let plain = Packed::<f64>::new(None, a, owned, &Scaling::NONE)?;
    let rescaled = plain.rescaled::<T>(a, owned, &factors)?;
    let repacked = Packed::new(Some(&Packed::new(None, a, owned, &Scaling::NONE)?), a, owned, &scaling)?;
    let vector =
        |seed| on.upload(&Vec::from_iter(random_vector(seed, width * a.rows()).into_iter().map(T::round_from)));
    let (x, b, mut y) = (vector(4)?, vector(5)?, vector(6)?);
    for packed in [rescaled, repacked, Packed::new(None, a, owned, &scaling)?] {
        packed.product(&x, width, &Terms { product: 0.5, x: -2.0, b: Some((3.0, &b)), y: 0.25 }, &mut y)?;
    }
    Ok(y.download()?.into_iter().map(T::into).collect())
}

#[test]
fn products_agree_for_short_and_long_rows() -> Result<()> {
    for (rows, longest, width) in [(1, 1, 1), (1003, 4, 1), (517, 40, 2), (301, 400, 3)] {
        let a = random_matrix(rows, rows, longest)?;
        assert_same!(1e-5, fused_product::<f32>(&a, rows * 9 / 10, width, true));
        assert_same!(1e-13, fused_product::<f64>(&a, rows, width, true));
    }
    Ok(())
}

#[test]
fn products_agree_for_dense_rows_among_short_ones() -> Result<()> {
    let row = |i: usize| {
        (0..9000).skip(i % 50).step_by(if i % 4000 == 3 { 1 } else { 3000 }).map(move |j| (j, f64::from(j % 7) - 3.0))
    };
    let a = Csr::from_rows((0..9000).map(row), 9000)?;
    assert_same!(1e-4, fused_product::<f32>(&a, 8000, 3, true));
    assert_same!(1e-12, fused_product::<f64>(&a, 9000, 1, false));
    Ok(())
}

#[test]
fn large_matrices_agree_with_few_values_and_with_many() -> Result<()> {
    let rows = 250_000;
    for (kinds, width) in [(5, 1), (40, 3), (100_000, 1)] {
        let entry =
            move |row: usize, k: usize| (((row + 97 * k) % rows) as u32, 1.0 / (1 + random(9 * row + k, kinds)) as f64);
        // The first rows are shorter: too few for their slices to keep a depth of their own, or enough.
        let length = |row: usize| if row < 500 * kinds.min(99) { 4 } else { 9 };
        let a = Csr::from_rows((0..rows).map(|row| (0..length(row)).map(move |k| entry(row, k))), rows)?;
        assert_same!(1e-5, fused_product::<f32>(&a, rows - 7, width, false));
        assert_same!(1e-13, fused_product::<f64>(&a, rows, width, false));
    }
    Ok(())
}

fn multiplied(on: &Device, a: &Csr, b: &Csr, width: usize) -> Result<Vec<f64>> {
    let (mut a, b) = (a.upload(on)?, b.upload(on)?);
    let mut c = on.multiply(&a, &b, width, Order::Sorted)?;
    let (mut numbers, longest) = (flattened(&c)?, on.longest_row(&c)?);
    if width == 1 {
        a.values = on.upload(&random_vector(9, a.entries()))?;
        on.refill(&a, &b, [1; 3], &mut c, longest)?;
        numbers.extend(flattened(&c)?.into_iter().chain([longest as f64]));
    }
    Ok(numbers)
}

#[test]
fn sparse_products_agree_from_empty_rows_to_rows_beyond_shared_memory() -> Result<()> {
    for (rows, columns, longest, width) in [(0, 5, 3, 1), (5000, 700, 3, 1), (300, 90, 6, 3), (40, 30_000, 25, 1)] {
        let (a, b) = (random_matrix(rows, 2000, longest)?, random_matrix(2000 * width, columns, longest)?);
        assert_same!(1e-13, multiplied(&a, &b, width));
    }
    Ok(())
}

/// Rows of up to `longest` blocks of this shape, without every `gap`th entry.
fn random_blocks(nodes: [usize; 2], longest: usize, [height, width]: [usize; 2], gap: usize) -> Result<Csr> {
    let graph = random_matrix(nodes[0], nodes[1], longest)?;
    let row = |i: usize| {
        let columns = graph.row(i / height).flat_map(|(node, _)| node * width..(node + 1) * width);
        let kept = columns.filter(move |j| (i + j) % gap != gap - 1);
        kept.map(move |j| (j as u32, random(1009 * i + j, 19) as f64 - 9.0))
    };
    Csr::from_rows((0..nodes[0] * height).map(row), nodes[1] * width)
}

/// Where the entries are that are not zero, and their values.
fn nonzeros(a: &Csr) -> Result<Vec<f64>> {
    let a = a.download()?;
    let of_row = |i| a.row(i).filter(|entry| entry.1 != 0.0).flat_map(move |(j, value)| [i as f64, j as f64, value]);
    Ok((0..a.rows()).flat_map(of_row).collect())
}

fn multiplied_in_blocks(on: &Device, a: &Csr, b: &Csr, sizes: [usize; 3]) -> Result<Vec<f64>> {
    let (mut a, b) = (a.upload(on)?, b.upload(on)?);
    let mut c = on.multiply_blocks(&a, &b, sizes)?;
    let (first, longest) = (nonzeros(&c)?, on.longest_row(&c)?);
    a.values.scale(-2.0)?;
    on.refill(&a, &b, sizes, &mut c, longest)?;
    let transposed = on.transpose_blocks(&b, b.column_count - 2 * sizes[2], [sizes[1], sizes[2]])?;
    Ok([first, nonzeros(&c)?, flattened(&transposed)?].concat())
}

#[test]
fn products_of_blocks_agree_whether_or_not_those_are_full() -> Result<()> {
    for (sizes @ [height, inner, width], gap) in [([6, 3, 6], usize::MAX), ([6, 3, 6], 5), ([12, 3, 2], usize::MAX)] {
        let a = random_blocks([110, 70], 4, [height, inner], gap)?;
        assert_same!(0.0, multiplied_in_blocks(&a, &random_blocks([70, 50], 3, [inner, width], gap)?, sizes));
    }
    Ok(())
}

/// A symmetric band of uneven rows, with two dense rows and columns.
fn with_dense_rows(rows: usize) -> Result<Csr> {
    let dense = [5, rows / 2];
    let row = |i: usize| {
        let band = (i.saturating_sub(9)..rows.min(i + 10)).filter(|&j| i == j || random(i * j + i + j, 2) == 0);
        let columns: BTreeSet<_> = if dense.contains(&i) { (0..rows).collect() } else { band.chain(dense).collect() };
        columns.into_iter().map(move |j| (j as u32, if i == j { 30.0 } else { -1.0 - random(i + j, 3) as f64 }))
    };
    Csr::from_rows((0..rows).map(row), rows)
}

fn row_operations(on: &Device, a: &Csr) -> Result<Vec<f64>> {
    let (rows, mut numbers) = (a.rows(), cores(on, a)?);
    let a = a.upload(on)?;
    let (summary, mut r) = (on.summarize(&a)?, on.zeros(rows)?);
    on.precise_residual(&a, Some(&summary.diagonal), &summary.radius, &mut r)?;
    let labels = on.spread_labels(&a, &summary.strongest, &on.label_cores(&a, &summary.strongest)?)?;
    let thresholds = Thresholds { fixed: 1e-8, balanced: 1e-12 };
    let classes = on.classify_rows(&a, 0, &on.zeros(0)?, None, thresholds)?;
    numbers.extend([labels.download()?, classes.kinds.download()?].concat().into_iter().map(f64::from));
    numbers.extend(flattened(&on.transpose(&a, rows)?)?);
    for values in [summary.radius, summary.strongest, r, classes.sizes] {
        numbers.extend(values.download()?);
    }
    Ok(numbers)
}

#[test]
fn dense_rows_agree_in_all_operations() -> Result<()> {
    let a = with_dense_rows(7000)?;
    let pairs = Csr::from_rows((0..7000).map(|i| [(i / 2, 1.0), (i / 2 + 1, 0.5)]), 3501)?;
    assert_same!(1e-12, row_operations(&a));
    assert_same!(1e-12, multiplied(&a, &pairs, 1));
    Ok(())
}

/// Large enough for CUDA's slices to be jagged.
#[test]
fn products_agree_for_uneven_rows() -> Result<()> {
    let a = with_dense_rows(150_001)?;
    assert_same!(1e-9, fused_product::<f64>(&a, 199_000, 1, false));
    assert_same!(1e-9, fused_product::<f64>(&random_matrix(30_000, 30_000, 60)?, 30_000, 2, true));
    Ok(())
}

fn rearranged(on: &Device, a: &Csr, owned: usize) -> Result<Vec<f64>> {
    let mut a = a.upload(on)?;
    on.scale_diagonal(&mut a, 3.0)?;
    let summary = on.summarize(&a)?;
    let ghost_columns = on.upload(&Vec::from_iter((owned as u32..a.rows() as u32).rev()))?;
    let energies = on.energies(&a, &a, &ghost_columns)?;
    let mut all = [flattened(&on.transpose(&a, owned)?)?, flattened(&on.interleave(&a, 3)?)?].concat();
    let border = on.rows_with_ghosts(&a, owned)?;
    all.extend(flattened(&on.ghost_entries(&a, &on.upload(&border)?, owned, a.column_count - owned)?)?);
    all.extend(border.into_iter().map(f64::from));
    for values in
        [summary.diagonal, summary.inverse, summary.radius, summary.strongest, energies.diagonal, energies.cancellation]
    {
        all.extend(values.download()?);
    }
    Ok(all)
}

#[test]
fn transposes_and_diagonals_agree() -> Result<()> {
    for (rows, longest) in [(3, 2), (90, 30), (6000, 5)] {
        assert_same!(1e-9, rearranged(&random_matrix(rows, rows, longest)?, rows * 5 / 6));
    }
    Ok(())
}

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

fn cores(on: &Device, a: &Csr) -> Result<Vec<f64>> {
    let a = a.upload(on)?;
    Ok(on.label_cores(&a, &on.summarize(&a)?.strongest)?.download()?.into_iter().map(f64::from).collect())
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

/// Sorts and sums blocks whose columns are in any order, repeat, and are partly listed or unknown.
fn callers_rows(on: &Device, blocks: Blocks, is_wide: bool) -> Result<Vec<f64>> {
    let a = random_matrix(500, 1000, 9)?;
    let ids = (0..a.entries()).map(|entry| random(entry, 90) as i64 - 5);
    let words =
        Vec::from_iter(ids.flat_map(|id| [id as u32, (id >> 32) as u32].into_iter().take(1 + usize::from(is_wide))));
    let (offsets, columns) = (on.upload(&a.offsets)?, Columns { words: on.upload(&words)?, is_wide });
    let mut known = ColumnMap { range: 20..60, listed: vec![(3, 41), (70, 40)] };
    let mut unknown = on.slots(&columns, &known)?.1;
    unknown.sort_unstable();
    known.listed = (-5..85).map(|id: i64| (id as u64, (id + 45) as u32)).collect();
    known.listed.sort_unstable();
    let slots = on.slots(&columns, &known)?.0;

    let Sorted { offsets: rows, columns, sources } = on.sort_rows(&offsets, &slots, blocks)?;
    let values = on.sum_sources(&sources, &on.upload(&random_vector(1, (a.entries() + 500) * blocks.size.pow(2)))?)?;
    let checks = [
        on.offsets_are_sound(&offsets, a.entries())?,
        !on.offsets_are_sound(&offsets, a.entries() + 1)?,
        !on.offsets_are_sound(&on.upload(&[0, 2, 1, 3])?, 3)?,
        !on.rows_ascend(&offsets, &slots)?,
        on.rows_ascend(&rows, &columns)?,
    ];
    assert_eq!(checks, [true; 5]);
    let component = on.component(&values, 3, 1)?.download()?;
    let sorted = flattened(&Csr { offsets: rows, columns, values, column_count: 0 })?;
    Ok(unknown.into_iter().map(|id| id as f64).chain(sorted).chain(component).collect())
}

#[test]
fn callers_rows_agree() -> Result<()> {
    for (size, has_diagonal, is_transposed) in [(1, false, false), (2, true, false), (3, false, true)] {
        assert_same!(0.0, callers_rows(Blocks { size, has_diagonal, is_transposed }, size == 2));
    }
    Ok(())
}
