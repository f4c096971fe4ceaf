//! The steps of incomplete factorizations; see `kernels/factor.cu`.

use halogrid_comm::Result;
use halogrid_gpu::{GROUP_SIZE, Gpu, NULL, Threads, launch, per_item};

use super::program::Program::Factor;
use super::program::SLICE;
use super::{mean_row_length, row_teams, scan, team_shift, unset_rows};
use crate::Csr;
use crate::backend::{Buffer, Memory, Order, SparseOps};
use crate::factor::ops::{FactorOps, Factors, Part, Permutation};

/// Launches a kernel once to count the entries of `$rows` rows, and once more to fill them in.
macro_rules! build {
    ($gpu:expr, $grid:expr, $columns:expr; $kernel:ident($rows:expr, $($argument:expr),*)) => {{
        let mut counts = $gpu.unset::<u32>($rows)?;
        launch!($gpu, Factor, $grid; $kernel($rows, $($argument,)* &mut counts, NULL, NULL, NULL))?;
        let mut c = unset_rows($gpu, scan($gpu, &counts)?, $columns)?;
        launch!($gpu, Factor, $grid; $kernel($rows, $($argument,)* NULL, &c.offsets, &mut c.columns, &mut c.values))?;
        c
    }};
}

/// One launch of a kernel that goes level by level.
struct Stage {
    first: usize,
    levels: usize,
    shift: usize,
    grid: Threads,
}

/// The logarithm of a team with about `lanes` lanes, where there are warps.
fn warp_team(gpu: &Gpu, lanes: f64) -> usize {
    if gpu.has_warps() { team_shift(lanes) } else { 0 }
}

/// A wide level gets a launch of its own. A run of narrow ones shares one group, whose barrier
/// costs less than a launch. The narrower a level, the more lanes a row gets, from `lanes` on.
fn stages(gpu: &Gpu, factors: &Factors, lanes: f64) -> Vec<Stage> {
    /// About as many threads as a GPU runs at once.
    const RESIDENT: f64 = 131_072.0;
    let narrow_shift = warp_team(gpu, (4.0 * lanes).max(4.0));
    let members = if narrow_shift > 0 { 2 * GROUP_SIZE } else { GROUP_SIZE };
    let is_narrow = |rows: usize| rows << narrow_shift <= members;

    let widths = Vec::from_iter(factors.levels().map(|rows| rows.len()).enumerate());
    let stage = |run: &[(usize, usize)]| {
        let (first, rows) = run[0];
        if is_narrow(rows) {
            return Stage { first, levels: run.len(), shift: narrow_shift, grid: Threads { members, ..per_item(1) } };
        }
        let shift = warp_team(gpu, (RESIDENT / 2.0 / rows as f64).clamp(lanes, lanes + SLICE as f64 / 2.0));
        Stage { first, levels: 1, shift, grid: per_item(rows << shift) }
    };
    widths.chunk_by(|a, b| is_narrow(a.1) && is_narrow(b.1)).map(stage).collect()
}

impl FactorOps for Gpu {
    fn permute(&self, a: &Csr, permutation: &Permutation, part: Part) -> Result<Csr> {
        Ok(build!(self, per_item(a.rows()), a.rows(); permute(
            a.rows(), a, &permutation.rows, &permutation.places, part != Part::Upper, part != Part::Lower
        )))
    }

    fn pivots(&self, a: &Csr, w: &Csr) -> Result<Buffer<f64>> {
        let mut pivots = self.unset(a.rows())?;
        launch!(self, Factor, per_item(a.rows()); find_pivots(a.rows(), a, w, &mut pivots))?;
        Ok(pivots)
    }

    fn sweep(&self, a: &Csr, w: &Csr, pivots: &Buffer<f64>, longest: usize) -> Result<Csr> {
        let (rows, shift) = (w.rows(), warp_team(self, mean_row_length(w) / 4.0));
        let left = build!(self, per_item(rows << shift), 2 * rows; sweep_left(rows, shift, w, pivots));
        let right = build!(self, per_item((2 * rows) << shift), rows; sweep_right(2 * rows, shift, a, w, longest));
        self.multiply(&left, &right, 1, Order::Sorted)
    }

    fn weigh_fill(&self, a: &Csr, w: &Csr, pivots: &Buffer<f64>) -> Result<Buffer<u32>> {
        let ((shift, teams), mut weights) = (row_teams(self, w), self.unset(w.entries())?);
        launch!(self, Factor, teams; weigh_fill(w.rows(), shift, a, w, pivots, &mut weights))?;
        Ok(weights)
    }

    fn select(&self, w: &Csr, weights: &Buffer<u32>, bound: u32) -> Result<Csr> {
        Ok(build!(self, per_item(w.rows()), w.column_count; select_entries(w.rows(), w, weights, bound)))
    }

    fn eliminate(&self, a: &Csr, permutation: &Permutation, factors: &mut Factors) -> Result<Vec<u8>> {
        let mut states = self.unset(a.rows())?;
        for Stage { first, levels, shift, grid } in stages(self, factors, mean_row_length(&factors.upper) / 2.0) {
            launch!(self, Factor, grid; eliminate(
                first, levels, shift, &factors.device_starts, a.rows(), a, &permutation.rows, &permutation.places,
                &mut factors.lower, &mut factors.upper, &mut states,
            ))?;
        }
        states.download()
    }

    fn substitute(&self, factors: &Factors, x: &mut Buffer<f64>) -> Result<()> {
        let stages = stages(self, factors, mean_row_length(&factors.upper) / 4.0);
        let upwards = stages.iter().map(|stage| (stage, false, &factors.lower));
        let downwards = stages.iter().rev().map(|stage| (stage, true, &factors.upper));
        upwards.chain(downwards).try_for_each(|(&Stage { first, levels, shift, grid }, is_upper, triangle)| {
            launch!(self, Factor, grid; substitute(first, levels, shift, &factors.device_starts, is_upper, triangle, x))
        })
    }
}
