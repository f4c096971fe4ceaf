//! Sparse products, transposes and other operations on compressed rows.

use super::multigrid::cores;
use super::products::fused_product;
use super::*;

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

fn multiplied(on: &Device, a: &Csr, b: &Csr, width: usize) -> Result<Vec<f64>> {
    let (mut a, b) = (a.upload(on)?, b.upload(on)?);
    let mut c = on.multiply(&a, &b, width, Order::Sorted)?;
    let mut numbers = flattened(&c)?;
    if width == 1 {
        a.values = on.upload(&random_vector(9, a.entries()))?;
        on.refill(&a, &b, [1; 3], Order::Sorted, &mut c)?;
        numbers.extend(flattened(&c)?);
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

/// A sample of the rows meets none of the few that hold most of the product.
#[test]
fn a_product_finds_room_for_more_entries_than_its_sample_has() -> Result<()> {
    let a =
        Csr::from_rows((0..50_000).map(|i| [(if i % 20_000 == 7 { 0 } else { 1 + i % 9 }, 1.0 + f64::from(i))]), 10)?;
    let b = Csr::from_rows((0..10).map(|i| (i..if i == 0 { 9000 } else { i + 1 }).map(|j| (j, f64::from(j)))), 9000)?;
    assert_same!(0.0, multiplied(&a, &b, 1));
    Ok(())
}

#[test]
fn a_strong_part_keeps_what_is_strong_on_either_side_and_raises_the_diagonal() -> Result<()> {
    let rows = [[20.0, -10.0, -1.0, 2.0], [-10.0, 20.0, 0.0, -5.0], [-1.0, 0.0, 2.0, 0.2], [2.0, -5.0, 0.2, 9.0]];
    let a = Csr::from_rows(rows.map(|row| (0..).zip(row)), 4)?;
    let part = |on: &Device, most| on.strong_part(&a.upload(on)?, &on.summarize(&a.upload(on)?)?.strongest, most);
    let expected = [[20.0, -10.0, -1.0, 2.0], [-10.0, 20.0, 0.0, -5.0], [-1.0, 0.0, 2.05, 0.0], [2.0, -5.0, 0.0, 9.05]];
    let expected = Csr::from_rows(expected.map(|row| (0..).zip(row).filter(|entry| entry.1 != 0.0)), 4)?;
    assert_eq!(flattened(&part(&Device::cpu(), 12)?.unwrap())?, flattened(&expected)?);
    assert!(part(&Device::cpu(), 11)?.is_none());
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
    let first = nonzeros(&c)?;
    a.values.scale(-2.0)?;
    on.refill(&a, &b, sizes, Order::Sorted, &mut c)?;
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
    let labels = on.spread_labels(&a, &summary.strongest, &on.label_cores(&a, &summary.strongest, Roots::Random)?)?;
    let thresholds = Thresholds { fixed: 1e-8, balanced: 1e-12 };
    let classes = on.classify_rows(&a, 0, &on.zeros(0)?, None, thresholds)?;
    numbers.extend([labels.download()?, classes.kinds.download()?].concat().into_iter().map(f64::from));
    numbers.extend(flattened(&on.transpose(&a, rows)?)?);
    numbers.extend(flattened(&on.strong_part(&a, &summary.radius, usize::MAX)?.unwrap())?);
    for values in [summary.radius, summary.strongest, summary.sum, r, classes.sizes] {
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
