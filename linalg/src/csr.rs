//! Compressed sparse rows on one device.

use std::ops::Range;

use halogrid_comm::{Error, Result};
use rayon::prelude::*;

use crate::Cpu;
use crate::backend::{Counted, Memory};

/// A rank's rows. No row names a column twice.
pub struct Csr<B: Memory> {
    /// Where each row starts, and where the last one ends.
    pub offsets: B::Buffer<u32>,
    /// The entries' columns.
    pub columns: B::Buffer<u32>,
    /// The entries' values.
    pub values: B::Buffer<f64>,
    /// The number of columns.
    pub column_count: usize,
}

/// Refuses a count of entries that one rank's 32-bit offsets cannot hold.
pub fn checked_entries(entries: u64) -> Result<usize> {
    const LIMIT: u64 = 4_000_000_000;
    if entries > LIMIT {
        return Err(Error::Input(format!(
            "a matrix would have {entries} entries on one rank, more than the limit of {LIMIT}; use more ranks"
        )));
    }
    Ok(entries as usize)
}

impl<B: Memory> Csr<B> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.count() - 1
    }

    /// The number of entries.
    pub fn entries(&self) -> usize {
        self.values.count()
    }

    /// Copies the matrix to the host.
    pub fn download(&self, backend: &B) -> Result<Csr<Cpu>> {
        Ok(Csr {
            offsets: backend.download(&self.offsets)?,
            columns: backend.download(&self.columns)?,
            values: backend.download(&self.values)?,
            column_count: self.column_count,
        })
    }

    /// These rows and then those of `more`, with its count of columns.
    pub(crate) fn with_rows(&self, backend: &B, more: &Csr<Cpu>) -> Result<Self> {
        let entries = self.entries();
        checked_entries((entries + more.entries()) as u64)?;
        let offsets: Vec<u32> = more.offsets.iter().map(|offset| offset + entries as u32).collect();
        Ok(Self {
            offsets: backend.extended(&self.offsets, self.rows(), &offsets)?,
            columns: backend.extended(&self.columns, entries, &more.columns)?,
            values: backend.extended(&self.values, entries, &more.values)?,
            column_count: more.column_count,
        })
    }
}

/// Consecutive rows, as one thread makes them.
#[derive(Default)]
pub(crate) struct Block<C> {
    pub(crate) ends: Vec<usize>,
    pub(crate) columns: Vec<C>,
    pub(crate) values: Vec<f64>,
}

impl<C> Block<C> {
    pub(crate) fn push_row(&mut self, entries: impl IntoIterator<Item = (C, f64)>) {
        for (column, value) in entries {
            self.columns.push(column);
            self.values.push(value);
        }
        self.ends.push(self.values.len());
    }
}

/// Runs `fill` for each of `rows` in parallel, with a scratch value that threads do not share.
pub(crate) fn fill_blocks<K: Default + Send, S>(
    rows: usize,
    scratch: impl Fn() -> S + Sync + Send,
    fill: impl Fn(&mut S, usize, &mut K) + Sync,
) -> Vec<K> {
    const BLOCK_ROWS: usize = 512;
    let starts = (0..rows).into_par_iter().step_by(BLOCK_ROWS);
    let blocks = starts.map_init(scratch, |scratch, start| {
        let mut block = K::default();
        (start..rows.min(start + BLOCK_ROWS)).for_each(|row| fill(scratch, row, &mut block));
        block
    });
    blocks.collect()
}

impl Csr<Cpu> {
    /// Joins blocks in parallel, numbering their columns with `slot`.
    pub(crate) fn from_blocks<C: Copy + Send>(
        blocks: Vec<Block<C>>,
        column_count: usize,
        slot: impl Fn(C) -> u32 + Sync,
    ) -> Result<Self> {
        let entries = checked_entries(blocks.iter().map(|block| block.values.len() as u64).sum())?;
        let (mut offsets, mut columns, mut values) =
            (vec![0], vec![0; entries], vec![0.0; entries]);
        let (mut columns_left, mut values_left) = (&mut columns[..], &mut values[..]);
        let mut parts = Vec::with_capacity(blocks.len());
        for block in blocks {
            let start = entries - values_left.len();
            offsets.extend(block.ends.iter().map(|end| (start + end) as u32));
            let (columns, values);
            (columns, columns_left) = columns_left.split_at_mut(block.values.len());
            (values, values_left) = values_left.split_at_mut(block.values.len());
            parts.push((block, columns, values));
        }
        parts.into_par_iter().for_each(|(block, columns, values)| {
            columns.iter_mut().zip(block.columns).for_each(|(column, id)| *column = slot(id));
            values.copy_from_slice(&block.values);
        });
        Ok(Self { offsets, columns, values, column_count })
    }

    /// A small matrix, from its rows' `(column, value)`.
    pub fn from_rows<R: IntoIterator<Item = (u32, f64)>>(
        rows: impl IntoIterator<Item = R>,
        column_count: usize,
    ) -> Result<Self> {
        let mut block = Block::default();
        rows.into_iter().for_each(|row| block.push_row(row));
        Self::from_blocks(vec![block], column_count, |column| column)
    }

    #[inline]
    pub(crate) fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// A row's `(column, value)`.
    #[inline]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let columns = self.columns[self.span(row)].iter().map(|&column| column as usize);
        columns.zip(self.values[self.span(row)].iter().copied())
    }

    /// Copies the matrix to a device.
    pub fn upload<B: Memory>(&self, backend: &B) -> Result<Csr<B>> {
        Ok(Csr {
            offsets: backend.upload(&self.offsets)?,
            columns: backend.upload(&self.columns)?,
            values: backend.upload(&self.values)?,
            column_count: self.column_count,
        })
    }
}
