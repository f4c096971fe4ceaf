//! How the components of a vector or a tensor lie in the rows of a dataset.

use std::borrow::Cow;

use halogrid_cell::arrays::{GRAIN, tabulate};
use rayon::prelude::*;

/// The numbers of components that a field may have.
pub(super) const COUNTS: [usize; 5] = [1, 2, 3, 4, 9];

/// The columns that viewers want for `count` components: 1, 3 for a vector, or 9 for a tensor.
pub(super) fn padded(count: usize) -> usize {
    match count {
        2 => 3,
        4 => 9,
        _ => count,
    }
}

/// The column of each of `count` components in rows of `width`, which is that count or the [`padded`] one.
pub(super) fn columns(count: usize, width: usize) -> &'static [usize] {
    if (count, width) == (4, 9) { &[0, 1, 3, 4] } else { &[0, 1, 2, 3, 4, 5, 6, 7, 8][..count] }
}

/// Rows of `width` from the values of each component. A lone one is kept as it is.
pub(super) fn interleave(mut components: Vec<Cow<'_, [f64]>>, width: usize) -> Cow<'_, [f64]> {
    if components.len() == 1 {
        return components.remove(0);
    }
    let (mut rows, columns) = (tabulate(components[0].len() * width, |_| 0.0), columns(components.len(), width));
    rows.par_chunks_mut(width).with_min_len(GRAIN).enumerate().for_each(|(item, row)| {
        components.iter().zip(columns).for_each(|(values, &column)| row[column] = values[item]);
    });
    rows.into()
}
