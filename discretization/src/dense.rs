//! The inner loops over a cell's small arrays.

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

/// Runs `work(n)`, which is compiled apart for the sizes of the lowest order, so that its short loops unroll.
#[inline(always)]
pub(crate) fn unrolled<T>(n: usize, work: impl FnOnce(usize) -> T) -> T {
    match n {
        4 => work(4),
        6 => work(6),
        8 => work(8),
        _ => work(n),
    }
}
