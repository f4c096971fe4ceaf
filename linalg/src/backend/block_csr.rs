//! Block compressed sparse rows: one column index serves a dense square block.

use halogrid_comm::Result;
use halogrid_gpu::{launch, per_item};
use rayon::prelude::*;

use super::{Buffer, Memory, Real};
use crate::cpu::CHUNK;
use crate::gpu::{Factors, Packing, Program, team_shift};
use crate::{Csr, Terms, checked_entries};

/// A node is `size` consecutive rows or columns. The values of a node's rows lie one row after the other, so that
/// the threads which share a row read neighbouring numbers.
pub(super) struct BlockCsr<T> {
    size: usize,
    /// Where the blocks of each node start.
    offsets: Buffer<u32>,
    /// The node of each block's columns.
    columns: Buffer<u32>,
    values: Buffer<T>,
}

impl<T: Real> BlockCsr<T> {
    /// The first `owned` columns of `a`. A block that has any entry is filled up with zeros.
    pub(super) fn new(a: &Csr, owned: usize, size: usize) -> Result<Self> {
        let (device, a) = (a.offsets.device(), a.download()?);
        let entries = |row| a.row(row).filter(|&(column, _)| column < owned);
        let node = |node: usize| {
            let rows = node * size..(node + 1) * size;
            let mut columns = Vec::from_iter(rows.clone().flat_map(entries).map(|(column, _)| (column / size) as u32));
            columns.sort_unstable();
            columns.dedup();
            let mut values = vec![T::round_from(0.0); columns.len() * size * size];
            for (i, row) in rows.enumerate() {
                for (column, value) in entries(row) {
                    let block = columns.partition_point(|&other| (other as usize) < column / size);
                    values[(i * columns.len() + block) * size + column % size] = T::round_from(value);
                }
            }
            (columns, values)
        };
        let (columns, values): (Vec<_>, Vec<_>) = (0..a.rows() / size).into_par_iter().map(node).unzip();
        let mut offsets = vec![0];
        columns.iter().for_each(|blocks| offsets.push(offsets[offsets.len() - 1] + blocks.len() as u32));
        checked_entries(values.iter().map(|values| values.len() as u64).sum())?;
        let [offsets, columns] = [device.upload(&offsets)?, device.upload(&columns.concat())?];
        Ok(Self { size, offsets, columns, values: device.upload(&values.concat())? })
    }

    pub(super) fn product<X: Real>(&self, x: &Buffer<X>, terms: &Terms<T>, y: &mut Buffer<T>) -> Result<()> {
        let (&Self { size, ref offsets, ref columns, ref values }, rows) = (self, y.len());
        terms.start(x, y)?;
        if let Some(gpu) = y.device().gpu() {
            let shift = if gpu.has_warps() { team_shift(values.len() as f64 / (8 * rows.max(1)) as f64) } else { 0 };
            let (program, factor) =
                (Program::product::<T, X>(1, Packing::Span(1)), Factors::<T, _>::new([terms.product]));
            return launch!(gpu, program, per_item(rows << shift); add_blocks(
                rows, shift, size, offsets, columns, values, x, factor, y,
            ));
        }
        let (offsets, columns, values, x) = (&offsets[..], &columns[..], &values[..], &x[..]);
        y.par_iter_mut().enumerate().with_min_len(CHUNK / 8).for_each(|(row, y)| {
            let (start, end) = (offsets[row / size] as usize, offsets[row / size + 1] as usize);
            let values = values[(start * size + row % size * (end - start)) * size..].chunks_exact(size);
            let mut sum = 0.0;
            for (values, &node) in values.zip(&columns[start..end]) {
                sum += values.iter().zip(&x[node as usize * size..]).map(|(&a, &x)| a.into() * x.into()).sum::<f64>();
            }
            *y += T::round_from(terms.product * sum);
        });
        Ok(())
    }
}
