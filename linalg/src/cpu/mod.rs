//! The back end on the host's cores, through rayon.

pub(crate) mod accumulator;
mod aggregation;
mod blocked;
pub mod blocks;
mod classify;
mod factor;
mod nodes;
pub(crate) mod operand;
mod packed;
mod sparse;
mod stencil;
pub(crate) mod union_find;
mod vector;

use multiversion::multiversion;
use rayon::prelude::*;

pub use self::sparse::positive_inverse;

/// The elements in one task. It is fixed, so that sums do not depend on the number of threads.
pub const CHUNK: usize = 8192;

/// The host's cores.
#[derive(Clone, Copy, Debug)]
pub struct Cpu;

/// `(0..count).map(value)`, in parallel.
pub fn tabulate<T: Send>(count: usize, value: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    (0..count).into_par_iter().with_min_len(CHUNK / 8).map(value).collect()
}

/// Where rows of these lengths start, and where the last ends.
pub(crate) fn offsets_of(lengths: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut end = 0;
    let ends = lengths.map(|length| {
        end += length;
        end
    });
    std::iter::once(0).chain(ends).collect()
}

/// `value` or zero, without a branch.
#[inline(always)]
fn value_if(condition: bool, value: f64) -> f64 {
    f64::from_bits(value.to_bits() & u64::from(condition).wrapping_neg())
}

/// For each key, how many others are smaller. `u32::MAX` pads them. To sort a few by this vectorizes.
#[inline(always)]
fn ranks<const MOST: usize>(keys: &[u32; MOST]) -> [u32; MOST] {
    let mut ranks = [0; MOST];
    for &other in keys.iter().take_while(|&&key| key != u32::MAX) {
        for (rank, &key) in ranks.iter_mut().zip(keys) {
            *rank += u32::from(other < key);
        }
    }
    ranks
}

/// Runs `work` with AVX2 where the processor has it, if `work` is inlined here. Rust neither fuses
/// nor reorders arithmetic, so the bits are the same either way. Arm's vectors need no check.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    work()
}
