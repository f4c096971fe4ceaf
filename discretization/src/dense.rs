//! The inner loops over a cell's small arrays, and the joining of those.

use rayon::iter::repeat_n;
use rayon::prelude::*;

/// Σ aᵢbᵢ, in four independent sums so that it vectorizes.
#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    let sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    a_rest.iter().zip(b_rest).fold(sum, |sum, (a, b)| sum + a * b)
}

/// y ← y + ax
#[inline(always)]
pub(crate) fn add_scaled(y: &mut [f64], a: f64, x: &[f64]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += a * x;
    }
}

/// Makes `buffer` hold `len` zeros.
#[inline]
pub(crate) fn zeroed(buffer: &mut Vec<f64>, len: usize) -> &mut [f64] {
    buffer.clear();
    buffer.resize(len, 0.0);
    buffer
}

/// The entries of a sparse row, as (index, value).
pub(crate) type Terms = Vec<(usize, f64)>;

/// Frees a number of size about 1 from round-off, if it is close to 0, ±1, ±½ or the like.
pub(crate) fn snapped(value: f64) -> f64 {
    let dyadic = (value * 4096.0).round() / 4096.0;
    if (value - dyadic).abs() < 1e-11 { dyadic } else { value }
}

/// The entries that are not zero once [`snapped`], numbered from `first`.
pub(crate) fn sparse<'a>(first: usize, values: impl IntoIterator<Item = &'a f64>) -> Terms {
    (first..).zip(values.into_iter().map(|&value| snapped(value))).filter(|t| t.1 != 0.0).collect()
}

/// Joins `rows` of one `width`. It runs on all threads.
pub(crate) fn in_rows<T: Default + Copy + Send>(
    rows: impl IndexedParallelIterator<Item = impl Iterator<Item = T>>,
    width: usize,
) -> Vec<T> {
    let mut all: Vec<T> = repeat_n(T::default(), rows.len() * width).collect();
    all.par_chunks_mut(width)
        .zip(rows)
        .for_each(|(row, values)| row.iter_mut().zip(values).for_each(|(to, from)| *to = from));
    all
}

/// Joins parts of any lengths in the same way.
pub(crate) fn concatenated<T: Default + Copy + Send + Sync>(parts: &[Vec<T>]) -> Vec<T> {
    let mut all: Vec<T> = repeat_n(T::default(), parts.iter().map(Vec::len).sum()).collect();
    let mut rest = &mut all[..];
    let pieces = Vec::from_iter(parts.iter().map(|part| rest.split_off_mut(..part.len()).unwrap_or_default()));
    pieces.into_par_iter().zip(parts).for_each(|(piece, part)| piece.copy_from_slice(part));
    all
}
