//! Telling a system of equations from a single one, by a sample of its rows.
//!
//! A system such as elasticity has dense blocks, and maps the constant of each component to zero. So in a row, the
//! entries of each other component cancel. High orders and discontinuous elements give a single equation dense blocks
//! too, but there only the whole row cancels.

use std::ops::Range;

use halogrid_comm::Result;

use super::Checked;
use crate::Matrix;

/// The sizes that are tried, in this order.
const SIZES: [usize; 4] = [6, 4, 3, 2];
/// The sample has runs of this many rows, which are whole nodes of each size.
const RUN: u64 = 12;
const RUNS: u64 = 16;
/// Entries cancel if this share of them is left, which allows for a file with six digits.
const CANCELLED: f64 = 1e-5;
/// The least share of the blocks' places that have entries. A scalar stencil fills half of them at most.
const LEAST_FILL: f64 = 0.55;
/// With fewer entries in a row, it is no system in two dimensions or more.
pub(super) const FEWEST_ENTRIES: f64 = 8.0;

/// A row's id, with its `(column, value)`.
pub(super) type Row = (u64, Vec<(u64, f64)>);

impl Matrix {
    /// The unknowns of a node, or 1 if it does not look like a system whose nodes are each on one rank. Collective.
    pub(crate) fn block_size(&self) -> Result<usize> {
        let (rows, owned) = (self.row_layout(), self.row_layout().owned());
        if self.global_entries()? < FEWEST_ENTRIES * rows.global_len() as f64 {
            return Ok(1);
        }
        let ids = sample(rows.global_len(), owned.clone());
        let picked = self.pick_rows(&Vec::from_iter(ids.iter().map(|id| (id - owned.start) as u32)))?;
        let own = Vec::from_iter(ids.into_iter().enumerate().map(|(k, id)| (id, picked.row(k).collect())));
        let is_whole = |size: usize| (0..rows.comm().size()).all(|rank| rows.range_of(rank).end % size as u64 == 0);
        Ok(likely_size(&self.comm().all_gather(own)?, is_whole))
    }
}

impl Checked<'_> {
    /// The unknowns of a node if this rank has all rows, or 1 if they do not look like those of a system.
    pub fn likely_block_size(&self, values: &[f64]) -> usize {
        let entries = |row: u64| self.entries(row as usize).map(|entry| (self.column(entry), values[entry])).collect();
        let (size, owned) = (self.layout.global_len(), self.layout.owned());
        let rows = Vec::from_iter(sample(size, owned).into_iter().map(|row| (row, entries(row))));
        likely_size(&rows, |block| size % block as u64 == 0)
    }
}

/// The rows of the sample that are among the `owned` ones. The runs are spread evenly over all `rows`.
pub(super) fn sample(rows: u64, owned: Range<u64>) -> Vec<u64> {
    let all_runs = rows.div_ceil(RUN);
    let mut runs = Vec::from_iter((0..RUNS).map(|k| (2 * k + 1) * all_runs / (2 * RUNS)));
    runs.dedup();
    runs.into_iter().flat_map(|run| RUN * run..RUN * (run + 1)).filter(|row| owned.contains(row)).collect()
}

fn likely_size(rows: &[Row], is_whole: impl Fn(usize) -> bool) -> usize {
    let cancels = |size| mostly_cancel(rows, size, |id| id as usize % size);
    SIZES.into_iter().find(|&size| is_whole(size) && cancels(size) && fill(rows, size) >= LEAST_FILL).unwrap_or(1)
}

/// Whether the other components cancel in over a third of the rows. Essential conditions spoil the sums next to them.
pub(super) fn mostly_cancel(rows: &[Row], count: usize, component: impl Fn(u64) -> usize) -> bool {
    3 * rows.iter().filter(|row| other_components_cancel(row, count, &component)).count() > rows.len()
}

/// Whether a row has entries in other components than its own, and those of each sum to zero.
fn other_components_cancel((id, entries): &Row, count: usize, component: impl Fn(u64) -> usize) -> bool {
    let (own, mut sums, mut coupling, mut whole) = (component(*id), vec![0.0; count], 0.0, 0.0);
    for &(column, value) in entries {
        whole += value.abs();
        if component(column) != own {
            sums[component(column)] += value;
            coupling += value.abs();
        }
    }
    coupling > CANCELLED * whole && sums.iter().all(|sum| sum.abs() <= CANCELLED * coupling)
}

/// The share of the places in their blocks that the rows have entries in.
fn fill(rows: &[Row], size: usize) -> f64 {
    let distinct = |size: u64| {
        let of_row = |(id, entries): &Row| Vec::from_iter(entries.iter().map(|entry| (id / size, entry.0 / size)));
        let mut blocks = Vec::from_iter(rows.iter().flat_map(of_row));
        blocks.sort_unstable();
        blocks.dedup();
        blocks.len() as f64
    };
    distinct(1) / (distinct(size as u64) * (size * size) as f64)
}
