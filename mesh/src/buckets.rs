//! The parallel passes from which a mesh is connected. Their results do not depend on the number of threads.

use std::mem::replace;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::{GRAIN, tabulate};
use rayon::prelude::*;

/// The most runs into which the indices are cut. Each has a start for every bucket.
const MAX_RUNS: usize = 256;

/// Items in numbered buckets, in the order in which they were listed.
///
/// Each task lists the items of a run of indices, and sorts them by counting. A bucket then has a slice in each run.
pub(crate) struct Buckets<T> {
    count: usize,
    runs: Vec<Run<T>>,
}

struct Run<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy + Default + Send + Sync> Buckets<T> {
    /// `list` pushes the (bucket, item) of a run of the indices below `len`. There are `count` buckets.
    pub(crate) fn new(len: usize, count: usize, list: impl Fn(Range<usize>, &mut Vec<(u32, T)>) + Sync) -> Self {
        let length = len.div_ceil(MAX_RUNS).max(GRAIN);
        let sort_run = |listed: &mut Vec<(u32, T)>, first: usize| {
            listed.clear();
            list(first..len.min(first + length), listed);
            let mut starts = vec![0; count + 1];
            listed.iter().for_each(|&(bucket, _)| starts[bucket as usize + 1] += 1);
            starts.iter_mut().fold(0, |start, count| start + replace(count, start));
            let mut items = vec![T::default(); listed.len()];
            for &(bucket, item) in &*listed {
                let next = &mut starts[bucket as usize + 1];
                items[*next as usize] = item;
                *next += 1;
            }
            Run { starts, items }
        };
        Self { count, runs: (0..len).into_par_iter().step_by(length).map_init(Vec::new, sort_run).collect() }
    }

    /// The items of one bucket.
    pub(crate) fn get(&self, bucket: usize) -> Vec<T> {
        let slices =
            self.runs.iter().map(|run| &run.items[run.starts[bucket] as usize..run.starts[bucket + 1] as usize]);
        Vec::from_iter(slices).concat()
    }

    /// The items of each bucket.
    pub(crate) fn all(&self) -> impl IndexedParallelIterator<Item = Vec<T>> {
        (0..self.count).into_par_iter().map(|bucket| self.get(bucket))
    }
}

/// A set of indices that tells at once how many of its members lie below an index.
pub(crate) struct RankedSet {
    /// For every 32 indices, their bits, and the number of members before them.
    words: Vec<(u32, u32)>,
    len: usize,
}

impl RankedSet {
    /// The indices below `end` for which `is_member` holds.
    pub(crate) fn new(end: usize, is_member: impl Fn(usize) -> bool + Sync) -> Self {
        let mut words = tabulate(end.div_ceil(32), |word| {
            let indices = 32 * word..end.min(32 * word + 32);
            let bits = indices.fold(0, |bits, index| bits | u32::from(is_member(index)) << (index % 32));
            (bits, bits.count_ones())
        });
        let len = words.iter_mut().fold(0, |before, (_, count)| before + replace(count, before));
        Self { words, len: len as usize }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn below(&self, index: u32) -> u32 {
        let (bits, before) = self.words[index as usize / 32];
        before + (bits & ((1 << (index % 32)) - 1)).count_ones()
    }
}

/// An array that all threads may write anywhere.
pub(crate) fn atomics(len: usize, value: u32) -> Vec<AtomicU32> {
    tabulate(len, |_| AtomicU32::new(value))
}

/// The same array, once it is written.
pub(crate) fn into_plain(array: Vec<AtomicU32>) -> Vec<u32> {
    array.into_iter().map(AtomicU32::into_inner).collect()
}

/// Lowers `entry` to `value`. Most calls change nothing, and those only read.
#[inline]
pub(crate) fn lower(entry: &AtomicU32, value: u32) {
    if entry.load(Relaxed) > value {
        entry.fetch_min(value, Relaxed);
    }
}

/// The indices below `len`, in tasks of a useful size.
pub(crate) fn indices(len: usize) -> impl IndexedParallelIterator<Item = usize> + Clone {
    (0..len).into_par_iter().with_min_len(GRAIN)
}
