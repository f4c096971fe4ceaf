//! Compressed sparse rows on one device.

use std::ops::Range;

use halogrid_comm::{Error, Result};

use crate::Cpu;
use crate::backend::{Counted, Memory};
use crate::cpu::blocks::{Block, join};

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

pub(crate) const MAX_ENTRIES: u64 = 4_000_000_000;

/// Refuses a count of entries that one rank's 32-bit offsets cannot hold.
pub fn checked_entries(entries: u64) -> Result<usize> {
    if entries > MAX_ENTRIES {
        return Err(Error::Input(format!(
            "a matrix would have {entries} entries on one rank, more than the limit of {MAX_ENTRIES}; use more ranks"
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

impl Csr<Cpu> {
    /// A small matrix, from its rows' `(column, value)`.
    pub fn from_rows<R: IntoIterator<Item = (u32, f64)>>(
        rows: impl IntoIterator<Item = R>,
        column_count: usize,
    ) -> Result<Self> {
        let mut block = Block::default();
        rows.into_iter().for_each(|row| block.push_row(row));
        join(vec![block], column_count)
    }

    #[inline]
    pub(crate) fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// A row's `(column, value)`.
    #[inline]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let span = self.span(row);
        let columns = self.columns[span.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[span].iter().copied())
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
