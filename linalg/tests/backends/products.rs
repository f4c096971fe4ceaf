//! Products of packed matrices with vectors.

use super::*;

pub(super) fn fused_product<T: Real>(
    on: &Device,
    a: &Csr,
    owned: usize,
    width: usize,
    is_scaled: bool,
) -> Result<Vec<f64>> {
    let factors = on.upload(&random_vector(3, a.rows()))?;
    let scaling = Scaling { rows: is_scaled.then_some(&factors), columns: is_scaled.then_some(&factors) };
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

#[test]
fn large_systems_agree_in_spans_and_where_one_entry_breaks_those() -> Result<()> {
    for (span, longest, shift) in [(3, 2, 0), (2, 24, 0), (3, 2, 1)] {
        let nodes = 2_600_000 / (span * span * (4 + longest / 2));
        let row = |row: usize| {
            let length = if row == 77 { 9000 } else { 4 + random(row / span, longest + 1) };
            let columns = (0..length).flat_map(move |k| (0..span).map(move |s| (row / span + k) % nodes * span + s));
            let moved = columns.enumerate().map(move |(k, j)| if (row, k) == (5000, 1) { j + 600 * shift } else { j });
            moved.map(move |j| (j as u32, random(1009 * row + j, 100_000) as f64 / 1e5 - 0.5))
        };
        let a = Csr::from_rows((0..span * nodes).map(row), span * nodes)?;
        assert_same!(1e-12, fused_product::<f64>(&a, span * (nodes - 7), 1, true));
    }
    Ok(())
}
