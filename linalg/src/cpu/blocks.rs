//! Building a matrix in parallel: each task makes a block of rows, and the blocks are joined.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use halogrid_comm::Result;
use rayon::prelude::*;
use sharded_vec_writer::VecWriter;

use super::{ranks, vectorized};
use crate::csr::{Csr, checked_entries};

/// Consecutive rows, as one task makes them.
#[derive(Clone, Default)]
pub struct Block<C = u32> {
    pub(crate) ends: Vec<usize>,
    pub(crate) columns: Vec<C>,
    pub(crate) values: Vec<f64>,
}

impl<C> Block<C> {
    #[inline]
    /// Appends a row of `(column, value)`.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (C, f64)>) {
        for (column, value) in entries {
            self.columns.push(column);
            self.values.push(value);
        }
        self.ends.push(self.values.len());
    }

    /// Where a row's entries are.
    #[inline]
    pub(crate) fn span(&self, row: usize) -> Range<usize> {
        row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]
    }

    /// A row's `(column, value)`.
    #[inline]
    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = (C, f64)>
    where
        C: Copy,
    {
        self.columns[self.span(row)].iter().copied().zip(self.values[self.span(row)].iter().copied())
    }
}

impl Block {
    pub(crate) fn of_rows<R: IntoIterator<Item = (u32, f64)>>(rows: impl IntoIterator<Item = R>) -> Self {
        let mut block = Self::default();
        rows.into_iter().for_each(|row| block.push_row(row));
        block
    }

    /// Appends a row with distinct columns, in their ascending order, and clears `entries`.
    #[inline]
    pub(crate) fn push_sorted(&mut self, entries: &mut Vec<(u32, f64)>) {
        match entries.len() {
            0..=4 => self.push_ranked::<4>(entries),
            5..=12 => self.push_ranked::<12>(entries),
            13..=32 => vectorized(
                #[inline(always)]
                || self.push_ranked::<32>(entries),
            ),
            _ => {
                entries.sort_unstable_by_key(|&(column, _)| column);
                self.push_row(entries.iter().copied());
            }
        }
        entries.clear();
    }

    #[inline(always)]
    fn push_ranked<const MOST: usize>(&mut self, entries: &[(u32, f64)]) {
        let mut columns = [u32::MAX; MOST];
        columns.iter_mut().zip(entries).for_each(|(column, entry)| *column = entry.0);
        let (start, end) = (self.values.len(), self.values.len() + entries.len());
        self.columns.extend_from_slice(&[0; MOST]);
        self.values.extend_from_slice(&[0.0; MOST]);
        let row = (&mut self.columns[start..][..MOST], &mut self.values[start..][..MOST]);
        for (&entry, &rank) in entries.iter().zip(&ranks(&columns)) {
            (row.0[rank as usize], row.1[rank as usize]) = entry;
        }
        self.columns.truncate(end);
        self.values.truncate(end);
        self.ends.push(end);
    }
}

/// Scratch values that tasks borrow in turn, so that no more are made than there are threads.
/// Rayon's `map_init` makes one for each split, which is too many where one is as long as a vector.
pub struct Scratch<S>(Mutex<Vec<S>>);

impl<S> Default for Scratch<S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S> Scratch<S> {
    /// Runs `work` with an idle value, or else with a new one.
    pub fn with<R>(&self, new: impl FnOnce() -> S, work: impl FnOnce(&mut S) -> R) -> R {
        let idle = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let borrowed = idle().pop();
        let mut scratch = borrowed.unwrap_or_else(new);
        let result = work(&mut scratch);
        idle().push(scratch);
        result
    }
}

/// Runs `fill` for each of `rows` in parallel, with a scratch value that threads do not share.
pub fn fill_blocks<C: Clone + Default + Send, S: Send>(
    rows: usize,
    new_scratch: impl Fn() -> S + Sync,
    fill: impl Fn(&mut S, usize, &mut Block<C>) + Sync,
) -> Vec<Block<C>> {
    const BLOCK_ROWS: usize = 256;
    let (pool, new) = (Scratch::default(), || (new_scratch(), Block::default()));
    // Rows differ much in their cost, so each block is dealt out alone.
    let blocks = (0..rows).into_par_iter().step_by(BLOCK_ROWS).with_max_len(1).map(|start| {
        // The block grows in the cache, and is then copied at its exact size.
        pool.with(new, |(scratch, block)| {
            block.ends.clear();
            block.columns.clear();
            block.values.clear();
            (start..rows.min(start + BLOCK_ROWS)).for_each(|row| fill(scratch, row, block));
            block.clone()
        })
    });
    blocks.collect()
}

/// Splits an array with an item for each entry into the parts of `rows` rows, to be written in parallel.
pub(crate) fn by_entries<'a, T: Send>(
    offsets: &[u32],
    rows: usize,
    mut items: &'a mut [T],
) -> impl IndexedParallelIterator<Item = (Range<usize>, &'a mut [T])> + use<'a, T> {
    let count = offsets.len() - 1;
    let parts = (0..count).step_by(rows).map(|first| {
        let end = count.min(first + rows);
        (first..end, items.split_off_mut(..(offsets[end] - offsets[first]) as usize).unwrap_or_default())
    });
    Vec::from_iter(parts).into_par_iter()
}

/// The matrix of these blocks. Each of its arrays is written once, by all threads.
pub fn join(blocks: Vec<Block>, column_count: usize) -> Result<Csr> {
    let mut matrix =
        Csr { offsets: vec![0].into(), columns: Vec::new().into(), values: Vec::new().into(), column_count };
    append(&mut matrix, blocks, 0).map(|()| matrix)
}

/// Adds the rows of these blocks. If the arrays must grow, they get room for `all_rows` like those so far.
pub(crate) fn append(matrix: &mut Csr, blocks: Vec<Block>, all_rows: usize) -> Result<()> {
    /// The first rows may be short ones, at a boundary. Room that is never written costs no memory.
    const SLACK: f64 = 1.3;
    let entries = blocks.iter().map(|block| block.values.len() as u64).sum::<u64>();
    let entries = checked_entries(matrix.entries() as u64 + entries)?;
    let rows = matrix.rows() + blocks.iter().map(|block| block.ends.len()).sum::<usize>();
    let (offsets, columns, values) = (matrix.offsets.as_vec(), matrix.columns.as_vec(), matrix.values.as_vec());
    offsets.reserve_exact(rows.max(all_rows) + 1 - offsets.len());
    if entries > columns.capacity().min(values.capacity()) {
        let to_come = SLACK * entries as f64 / rows as f64 * all_rows.saturating_sub(rows) as f64;
        let more = entries + to_come as usize - values.len();
        columns.reserve_exact(more);
        values.reserve_exact(more);
    }
    let mut all = (VecWriter::new(offsets), VecWriter::new(columns), VecWriter::new(values));
    let parts = Vec::from_iter(blocks.into_iter().map(|block| {
        let (rows, entries) = (block.ends.len(), block.values.len());
        (block, all.0.take_shard(rows), all.1.take_shard(entries), all.2.take_shard(entries))
    }));
    let parts = parts.into_par_iter().map(|(block, mut offsets, mut columns, mut values)| {
        let start = values.output_offset();
        block.ends.iter().for_each(|end| _ = offsets.push((start + end) as u32));
        block.columns.iter().for_each(|&column| _ = columns.push(column));
        block.values.iter().for_each(|&value| _ = values.push(value));
        (offsets, columns, values)
    });
    for (offsets, columns, values) in parts.collect::<Vec<_>>() {
        all.0.return_shard(offsets);
        all.1.return_shard(columns);
        all.2.return_shard(values);
    }
    Ok(())
}
