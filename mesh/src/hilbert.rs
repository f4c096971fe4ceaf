//! Hilbert's space-filling curve.

/// The bits of each coordinate.
const BITS: u32 = 21;

/// How far along the curve through the unit square or cube the point `x` lies.
///
/// Skilling, "Programming the Hilbert curve", AIP Conference Proceedings 707 (2004).
pub(crate) fn position(x: [f64; 3], dimension: usize) -> u64 {
    let mut digits = x.map(|x| ((x * f64::from(1 << BITS)) as u32).min((1 << BITS) - 1));
    let digits = &mut digits[..dimension];
    let mut gray = 0u64;
    for bit in (0..BITS).rev() {
        let below = (1 << bit) - 1;
        for axis in 0..dimension {
            let upper_half = digits[axis] >> bit & 1;
            gray = gray << 1 | u64::from(upper_half);
            // Turn the finer bits into the frame of the sub-cube: a reflection, or a swap of axes.
            let swapped = (digits[0] ^ digits[axis]) & below & upper_half.wrapping_sub(1);
            digits[0] ^= swapped | (below * upper_half);
            digits[axis] ^= swapped;
        }
    }
    [1, 2, 4, 8, 16, 32].iter().fold(gray, |binary, shift| binary ^ binary >> shift)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_curve_steps_from_each_box_to_a_neighbour() {
        for dimension in [2, 3] {
            let mut boxes: Vec<[i32; 3]> = (0..8i32.pow(dimension)).map(|i| [i % 8, i / 8 % 8, i / 64]).collect();
            let centre = |index: &[i32; 3]| index.map(|i| (f64::from(i) + 0.5) / 8.0);
            boxes.sort_by_key(|index| super::position(centre(index), dimension as usize));
            for pair in boxes.windows(2) {
                assert_eq!((0..3).map(|i| (pair[0][i] - pair[1][i]).abs()).sum::<i32>(), 1);
            }
        }
    }
}
