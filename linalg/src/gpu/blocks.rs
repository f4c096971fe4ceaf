//! Products and transposes of matrices that consist of dense blocks; see `kernels/blocks.cu`.
//!
//! If its blocks are full and in ascending order, a matrix in compressed rows is one in block CSR too: its values lie
//! node after node, and within a node row after row. So only the graph of the blocks has to be found. The operations on
//! single entries work on that graph, which is smaller by the size of a block, and one kernel then brings the values.

use halogrid_comm::Result;
use halogrid_gpu::{GROUP_SIZE, Gpu, launch, per_item};

use super::multiply::{Product, Right};
use super::program::Program;
use super::{identity, mean_row_length, row_teams, team_shift, unfilled};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Order};
use crate::{Csr, checked_entries};

/// The most rows and columns of a block whose sums a thread holds.
const TALLEST: usize = 8;
const WIDEST: usize = 3;
/// Blocks are not filled up with zeros if that multiplies the entries by more than this.
const MOST_FILL: usize = 4;
/// A row of a product costs the blocks of its left factor times its own, so longer rows are left to hash tables.
const MOST_BLOCKS: usize = 1024;

struct Blocks<'a> {
    /// An entry for each block.
    graph: Csr,
    given: &'a Buffer<f64>,
    /// The values with zeros among them, if the given blocks are not full.
    filled: Option<Buffer<f64>>,
}

/// The graph of the blocks, whose values count them, if they are full and in ascending order.
fn full_blocks(gpu: &Gpu, a: &Csr, [height, width]: [usize; 2]) -> Result<Option<Csr>> {
    let ((shift, teams), rows) = (row_teams(gpu, a), a.rows());
    if !rows.is_multiple_of(height) || !a.entries().is_multiple_of(height * width) {
        return Ok(None);
    }
    let mut graph = unfilled(gpu, rows / height, a.entries() / (height * width), a.column_count.div_ceil(width))?;
    let mut fault = gpu.zeros::<u32>(1)?;
    launch!(gpu, Program::Blocks, teams; find_blocks(
        rows, shift, &a.offsets, &a.columns, height, width, &mut graph, &mut fault,
    ))?;
    Ok((fault.download()? == [0]).then_some(graph))
}

impl<'a> Blocks<'a> {
    /// `None` if they would be mostly zeros.
    fn new(gpu: &Gpu, a: &'a Csr, [height, width]: [usize; 2]) -> Result<Option<Self>> {
        if let Some(graph) = full_blocks(gpu, a, [height, width])? {
            return Ok(Some(Self { graph, given: &a.values, filled: None }));
        }
        let (rows, entries, columns) = (a.rows(), a.entries(), a.column_count.div_ceil(width));
        let mut named = Csr {
            offsets: gpu.zeros(rows.div_ceil(height) + 1)?,
            columns: gpu.unset(entries)?,
            values: gpu.zeros(entries)?,
            column_count: columns,
        };
        launch!(gpu, Program::Blocks, per_item(entries.max(rows)); name_blocks(
            entries, rows, &a.offsets, &a.columns, height, width, &mut named.offsets, &mut named.columns,
        ))?;
        let graph = gpu.multiply(&named, &identity(gpu, columns)?, 1, Order::Sorted)?;
        drop(named);
        let places = graph.entries() * height * width;
        if places > MOST_FILL * entries || checked_entries(places as u64).is_err() {
            return Ok(None);
        }
        let ((shift, teams), mut values) = (row_teams(gpu, a), gpu.zeros(places)?);
        launch!(gpu, Program::Blocks, teams; fill_blocks(
            rows, shift, a, height, width, &graph.offsets, &graph.columns, &mut values,
        ))?;
        Ok(Some(Self { graph, given: &a.values, filled: Some(values) }))
    }

    fn values(&self) -> &Buffer<f64> {
        self.filled.as_ref().unwrap_or(self.given)
    }
}

/// The largest divisor of a node's size, up to `most`. Full blocks of the whole are also full blocks of that.
fn part_of(size: usize, most: usize) -> usize {
    (1..=most).rfind(|&part| size.is_multiple_of(part)).unwrap_or(1)
}

/// `AB` with sorted rows, or `None` if blocks of these `sizes` do not pay.
pub(super) fn multiply(gpu: &Gpu, a: &Csr, b: &Csr, sizes: [usize; 3]) -> Result<Option<Csr>> {
    let [height, inner, width] = sizes.map(|size| part_of(size, TALLEST));
    if height * inner * width == 1 || !a.rows().is_multiple_of(height) || !b.column_count.is_multiple_of(width) {
        return Ok(None);
    }
    let Some(left) = Blocks::new(gpu, a, [height, inner])? else { return Ok(None) };
    let Some(right) = Blocks::new(gpu, b, [inner, width])? else { return Ok(None) };
    let graph = Product { gpu, a: &left.graph, b: Right::Compressed(&right.graph), width: 1 }.compute()?;
    if graph.longest_row() > MOST_BLOCKS {
        return Ok(None);
    }
    let graph = graph.compressed(gpu, Order::Sorted)?;

    let entries = checked_entries((graph.entries() * height * width) as u64)?;
    let (nodes, mut c) = (graph.rows(), unfilled(gpu, a.rows(), entries, b.column_count)?);
    let span = part_of(width, WIDEST);
    let shift =
        ((mean_row_length(&graph) * (width / span) as f64) as usize).next_power_of_two().min(GROUP_SIZE).ilog2();
    launch!(gpu, Program::MultiplyBlocks { height, inner, span }, per_item(nodes << shift); multiply_blocks(
        nodes, shift, width, &left.graph.offsets, &left.graph.columns, left.values(),
        &right.graph.offsets, &right.graph.columns, right.values(), &graph.offsets, &graph.columns, &mut c,
    ))?;
    Ok(Some(c))
}

/// The transpose of the first `owned` columns, or `None` unless the blocks are full.
pub(super) fn transpose(gpu: &Gpu, a: &Csr, owned: usize, [height, width]: [usize; 2]) -> Result<Option<Csr>> {
    if height * width == 1 || !owned.is_multiple_of(width) {
        return Ok(None);
    }
    let Some(graph) = full_blocks(gpu, a, [height, width])? else { return Ok(None) };
    let transposed = gpu.transpose(&graph, owned / width)?;
    let mut t = unfilled(gpu, owned, transposed.entries() * height * width, a.rows())?;
    let shift = team_shift(mean_row_length(&t) / 2.0);
    launch!(gpu, Program::Blocks, per_item(owned << shift); transpose_blocks(
        owned, shift, &graph.offsets, &a.values, height, width, &transposed, &mut t,
    ))?;
    Ok(Some(t))
}

/// The graph of the nodes with only the strongest entry between two, or `None` unless the blocks are full.
pub(super) fn node_graph(gpu: &Gpu, a: &Csr, inverse: &Buffer<f64>, size: usize) -> Result<Option<Csr>> {
    let Some(mut graph) = full_blocks(gpu, a, [size; 2])? else { return Ok(None) };
    let (nodes, shift) = (graph.rows(), team_shift(mean_row_length(&graph)));
    launch!(gpu, Program::Blocks, per_item(nodes << shift); weigh_blocks(
        nodes, shift, size, &graph.offsets, &mut graph.columns, &a.values, inverse, &mut graph.values,
    ))?;
    Ok(Some(Csr { column_count: nodes, ..graph }))
}
