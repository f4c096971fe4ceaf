//! The operations on a GPU, as launches of the kernels in `kernels/`, and the steps that such launches share.

mod aggregation;
mod arrays;
mod blocks;
mod classify;
mod factor;
mod hash_tables;
mod multiply;
mod nodes;
mod packed;
mod program;
mod sparse;
mod stencil;
mod vector;

use halogrid_comm::Result;
use halogrid_gpu::{Argument, Arguments, GROUP_SIZE, Gpu, RESULT_BYTES, Results, Threads, launch, per_item};

pub(crate) use self::packed::Sliced;
pub(crate) use self::program::{Packing, Program};
pub use self::program::{SLICE, kernel_sources};
pub use self::vector::reducing;
use crate::backend::{Buffer, Memory, Real};
use crate::{Csr, checked_entries};

/// The most groups in a reduction. It does not depend on the device, and so neither do the bits.
pub const MAX_PARTS: usize = 2048;
const _: () = assert!(2 * MAX_PARTS * size_of::<u64>() <= RESULT_BYTES);

/// About the threads that a large GPU runs at once.
const RESIDENT_THREADS: usize = 1 << 18;

/// The base-2 logarithm of a team with about `lanes` lanes.
pub fn team_shift(lanes: f64) -> usize {
    (lanes.ceil() as usize).clamp(1, SLICE).next_power_of_two().ilog2() as usize
}

fn mean_row_length(a: &Csr) -> f64 {
    a.entries() as f64 / a.rows().max(1) as f64
}

/// Exclusive prefix sums.
pub struct Scan {
    /// One more than there were counts; only valid if `total` fits 32 bits.
    pub offsets: Buffer<u32>,
    /// The sum of the counts.
    pub total: u64,
    largest: u32,
}

/// Numbers in the precision `T` of a kernel.
pub struct Factors<T, const N: usize>([T; N]);

impl<T: Real, const N: usize> Factors<T, N> {
    /// Rounds them.
    pub fn new(factors: [f64; N]) -> Self {
        Self(factors.map(T::round_from))
    }
}

impl<T: Real, const N: usize> Argument for Factors<T, N> {
    fn append_to(&self, arguments: &mut Arguments) {
        self.0.into_iter().for_each(|factor| arguments.push(factor));
    }
}

/// The teams of a kernel that folds along rows: a lane has a few entries, so that neighbouring
/// lanes read neighbouring memory. Returns their size's logarithm, and the launch.
fn row_teams(gpu: &Gpu, a: &Csr) -> (usize, Threads) {
    teams_for(gpu, a.rows(), mean_row_length(a))
}

fn teams_for(gpu: &Gpu, rows: usize, length: f64) -> (usize, Threads) {
    let shift = if gpu.has_warps() { team_shift(length / 7.0) } else { 0 };
    (shift, per_item(rows << shift))
}

fn identity(gpu: &Gpu, rows: usize) -> Result<Csr> {
    let mut identity = unfilled(gpu, rows, rows, rows)?;
    launch!(gpu, Program::Sparse, per_item(rows); fill_identity(rows, &mut identity)).map(|()| identity)
}

/// Sums the `counts` before each.
pub fn scan(gpu: &Gpu, counts: &Buffer<u32>) -> Result<Scan> {
    let count = counts.len();
    if count == 0 {
        return Ok(Scan { offsets: gpu.zeros(1)?, total: 0, largest: 0 });
    }
    let span = count.div_ceil(MAX_PARTS).next_multiple_of(8 * GROUP_SIZE);
    let grid = Threads { groups: count.div_ceil(span), ..per_item(0) };
    let (mut sums, mut offsets) = (gpu.unset::<u32>(grid.groups)?, gpu.unset(count + 1)?);
    launch!(gpu, Program::Indexing, grid; sum_spans(count, span, counts, &mut sums, Results))?;
    launch!(gpu, Program::Indexing, grid; scan_spans(count, span, counts, &sums, &mut offsets))?;
    let parts = gpu.results::<[u64; 2]>(grid.groups)?;
    let (total, largest) = parts.iter().fold((0, 0), |(total, largest), part| (total + part[0], part[1].max(largest)));
    Ok(Scan { offsets, total, largest: largest as u32 })
}

/// A matrix that a kernel is about to fill, all but its first offset.
fn unfilled(gpu: &Gpu, rows: usize, entries: usize, column_count: usize) -> Result<Csr> {
    Ok(Csr { offsets: gpu.zeros(rows + 1)?, columns: gpu.unset(entries)?, values: gpu.unset(entries)?, column_count })
}

/// A matrix with the scanned row lengths, whose entries a kernel is about to fill.
pub fn unset_rows(gpu: &Gpu, lengths: Scan, column_count: usize) -> Result<Csr> {
    let entries = checked_entries(lengths.total)?;
    Ok(Csr { offsets: lengths.offsets, columns: gpu.unset(entries)?, values: gpu.unset(entries)?, column_count })
}
