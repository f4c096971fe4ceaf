//! The back end's operations, as launches of the kernels.

mod aggregation;
mod arrays;
mod cellwise;
mod factor;
mod fluxes;
mod load;
mod multiply;
mod nodes;
mod packed;
mod sparse;
mod stencil;
mod survey;
mod vector;

use halogrid_comm::Result;
use halogrid_linalg::backend::{Counted, Memory};
use halogrid_linalg::{Csr, checked_entries};

use crate::Gpu;
use crate::driver::{Grid, RESULT_BYTES};
use crate::launch::{Results, launch, per_item};
use crate::memory::Buffer;
use crate::program::{GROUP_SIZE, Program, SLICE};

/// The most groups in a reduction. It does not depend on the device, and so neither do the bits.
const MAX_PARTS: usize = 2048;
const _: () = assert!(2 * MAX_PARTS * size_of::<u64>() <= RESULT_BYTES);

/// The base-2 logarithm of a team with about `lanes` lanes.
fn team_shift(lanes: f64) -> usize {
    (lanes.ceil() as usize).clamp(1, SLICE).next_power_of_two().ilog2() as usize
}

fn mean_row_length(a: &Csr<Gpu>) -> f64 {
    a.entries() as f64 / a.rows().max(1) as f64
}

/// Exclusive prefix sums.
struct Scan {
    /// One more than there were counts; only valid if `total` fits 32 bits.
    offsets: Buffer<u32>,
    total: u64,
    largest: u32,
}

impl Gpu {
    /// The teams of a kernel that folds along rows: a lane has a few entries, so that neighbouring
    /// lanes read neighbouring memory. Returns their size's logarithm, and the launch.
    fn row_teams(&self, a: &Csr<Self>) -> (usize, Grid) {
        let has_warps = self.state().driver.description().has_warps;
        let shift = if has_warps { team_shift(mean_row_length(a) / 7.0) } else { 0 };
        (shift, per_item(a.rows() << shift))
    }

    fn scan(&self, counts: &Buffer<u32>) -> Result<Scan> {
        let count = counts.count();
        if count == 0 {
            return Ok(Scan { offsets: self.zeros(1)?, total: 0, largest: 0 });
        }
        let span = count.div_ceil(MAX_PARTS).next_multiple_of(8 * GROUP_SIZE);
        let grid = Grid { groups: count.div_ceil(span), ..per_item(0) };
        let (mut sums, mut offsets) = (self.unset::<u32>(grid.groups)?, self.unset(count + 1)?);
        launch!(self, Program::Indexing, grid; sum_spans(count, span, counts, &mut sums, Results))?;
        launch!(self, Program::Indexing, grid; scan_spans(count, span, counts, &sums, &mut offsets))?;
        let parts = self.results::<[u64; 2]>(grid.groups)?;
        let (total, largest) =
            parts.iter().fold((0, 0), |(total, largest), part| (total + part[0], part[1].max(largest)));
        Ok(Scan { offsets, total, largest: largest as u32 })
    }

    /// A matrix that a kernel is about to fill, all but its first offset.
    fn unfilled(&self, rows: usize, entries: usize, column_count: usize) -> Result<Csr<Self>> {
        Ok(Csr {
            offsets: self.zeros(rows + 1)?,
            columns: self.unset(entries)?,
            values: self.unset(entries)?,
            column_count,
        })
    }

    /// A matrix with the scanned row lengths, whose entries a kernel is about to fill.
    fn unset_rows(&self, lengths: Scan, column_count: usize) -> Result<Csr<Self>> {
        let entries = checked_entries(lengths.total)?;
        Ok(Csr { offsets: lengths.offsets, columns: self.unset(entries)?, values: self.unset(entries)?, column_count })
    }
}
