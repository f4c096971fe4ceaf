//! A caller's arrays.

use super::*;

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
