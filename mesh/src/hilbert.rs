//! Sorting points along Hilbert's space-filling curve.

use std::ops::Range;

use halogrid_cell::arrays::concatenate;
use rayon::prelude::*;

use crate::BoundingBox;
use crate::buckets::Buckets;

/// The bits of each coordinate.
const BITS: u32 = 21;

/// So many points go through each step together, in vector instructions.
const LANES: usize = 64;

/// The buckets of the sort get about this many points, and are bounded by a sample of every `SAMPLE_STEP`-th.
const POINTS_PER_BUCKET: usize = 1 << 13;
const SAMPLE_STEP: usize = 1 << 9;

/// The indices of `count` points within `bounds`, in the order of the curve. Ties keep their order.
pub(crate) fn order(
    count: usize,
    dimension: usize,
    bounds: BoundingBox,
    point: impl Fn(usize) -> [f64; 3] + Sync,
) -> Vec<u32> {
    // The points are fetched in a loop of their own, in which their loads overlap.
    let positions = |indices: Range<usize>, step: usize| {
        positions(&Vec::from_iter(indices.step_by(step).map(&point)), dimension, bounds)
    };
    let of_sample = |first: usize| positions(first..count.min(first + LANES * SAMPLE_STEP), SAMPLE_STEP);
    let mut sample =
        (0..count).into_par_iter().step_by(LANES * SAMPLE_STEP).map(of_sample).collect::<Vec<_>>().concat();
    sample.sort_unstable();
    let splitters = Vec::from_iter(sample.into_iter().step_by(POINTS_PER_BUCKET / SAMPLE_STEP).skip(1));

    let buckets = Buckets::new(count, splitters.len() + 1, |run, listed| {
        for first in run.clone().step_by(LANES) {
            let indices = first..run.end.min(first + LANES);
            for (position, index) in positions(indices.clone(), 1).into_iter().zip(indices) {
                let bucket = splitters.partition_point(|&splitter| splitter <= position);
                listed.push((bucket as u32, u128::from(position) << 64 | index as u128));
            }
        }
    });
    let sort = |mut keys: Vec<u128>| {
        keys.sort_unstable();
        Vec::from_iter(keys.iter().map(|&key| key as u32))
    };
    concatenate(&buckets.all().map(sort).collect::<Vec<_>>())
}

/// How far along the curve each of up to `LANES` points lies. It fills the cube on the longest side of `bounds`.
///
/// Skilling, "Programming the Hilbert curve", AIP Conference Proceedings 707 (2004).
fn positions(points: &[[f64; 3]], dimension: usize, bounds: BoundingBox) -> Vec<u64> {
    let (mut digits, size) = ([[0; LANES]; 3], bounds.longest_side());
    for (axis, digits) in digits[..dimension].iter_mut().enumerate() {
        for (digits, x) in digits.iter_mut().zip(points) {
            *digits = (((x[axis] - bounds.low[axis]) / size * f64::from(1 << BITS)) as u32).min((1 << BITS) - 1);
        }
    }
    let [first, others @ ..] = &mut digits;
    // Turn the finer bits into the frame of each sub-cube: a reflection in its upper half, or else a swap of axes.
    for bit in (1..BITS).rev() {
        let below = (1 << bit) - 1;
        let if_upper = |digits: u32| (digits >> bit & 1).wrapping_neg() & below;
        first.iter_mut().for_each(|first| *first ^= if_upper(*first));
        for other in &mut others[..dimension - 1] {
            for (first, other) in first.iter_mut().zip(other) {
                let reflected = if_upper(*other);
                let swapped = (*first ^ *other) & (below ^ reflected);
                (*first, *other) = (*first ^ (swapped | reflected), *other ^ swapped);
            }
        }
    }
    let position = |lane: usize| {
        let gray = spread(digits[0][lane], dimension) << (dimension - 1)
            | spread(digits[1][lane], dimension) << dimension.saturating_sub(2)
            | spread(digits[2][lane], dimension);
        [1, 2, 4, 8, 16, 32].iter().fold(gray, |binary, shift| binary ^ binary >> shift)
    };
    (0..points.len()).map(position).collect()
}

/// Moves bit i to bit `dimension` × i.
#[inline]
fn spread(digits: u32, dimension: usize) -> u64 {
    #[rustfmt::skip]
    const MASKS: [[u64; 5]; 3] = [
        [u64::MAX; 5],
        [0x0000_ffff_0000_ffff, 0x00ff_00ff_00ff_00ff, 0x0f0f_0f0f_0f0f_0f0f, 0x3333_3333_3333_3333, 0x5555_5555_5555_5555],
        [0x001f_0000_0000_ffff, 0x001f_0000_ff00_00ff, 0x100f_00f0_0f00_f00f, 0x10c3_0c30_c30c_30c3, 0x1249_2492_4924_9249],
    ];
    let steps = [16, 8, 4, 2, 1].into_iter().zip(MASKS[dimension - 1]);
    steps.fold(digits.into(), |bits, (shift, mask)| (bits | bits << (shift * (dimension - 1))) & mask)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_curve_steps_from_each_box_to_a_neighbour() {
        for (dimension, side) in [(1, 1 << 15), (2, 256), (3, 32)] {
            let mut boxes =
                Vec::from_iter((0..i32::pow(side, dimension)).map(|i| [i % side, i / side % side, i / side / side]));
            fastrand::Rng::with_seed(1).shuffle(&mut boxes);
            let centre = |index: usize| boxes[index].map(|i| f64::from(i) + 0.5);
            let bounds = super::BoundingBox { low: [0.0; 3], high: [side.into(); 3] };
            let order = super::order(boxes.len(), dimension as usize, bounds, centre);
            assert_eq!(order.len(), boxes.len());
            for pair in order.windows(2) {
                let [from, to] = [pair[0], pair[1]].map(|index| boxes[index as usize]);
                assert_eq!((0..3).map(|i| (from[i] - to[i]).abs()).sum::<i32>(), 1);
            }
        }
    }
}
