//! Compressed sparse rows on one device.

use std::ops::Range;

use halogrid_comm::{Error, Result};
use halogrid_gpu::{Argument, Arguments};
use rayon::prelude::*;

use crate::backend::{Buffer, Memory};
use crate::cpu::blocks::{Block, join};

/// A rank's rows. No row names a column twice. Only on the host can they be read one by one.
pub struct Csr {
    /// Where each row starts, and where the last one ends.
    pub offsets: Buffer<u32>,
    /// The entries' columns.
    pub columns: Buffer<u32>,
    /// The entries' values.
    pub values: Buffer<f64>,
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

impl Csr {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of entries.
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    /// Copies the matrix to the host.
    pub fn download(&self) -> Result<Csr> {
        Ok(Csr {
            offsets: self.offsets.download()?.into(),
            columns: self.columns.download()?.into(),
            values: self.values.download()?.into(),
            column_count: self.column_count,
        })
    }

    /// These rows and then `more`, which are on the host, with its count of columns.
    pub fn with_rows(&self, more: &Self) -> Result<Self> {
        let entries = self.entries();
        checked_entries((entries + more.entries()) as u64)?;
        let offsets: Vec<u32> = more.offsets.iter().map(|offset| offset + entries as u32).collect();
        Ok(Self {
            offsets: self.offsets.extended(self.rows(), &offsets)?,
            columns: self.columns.extended(entries, &more.columns)?,
            values: self.values.extended(entries, &more.values)?,
            column_count: more.column_count,
        })
    }

    /// A small matrix, from its rows' `(column, value)`.
    pub fn from_rows<R: IntoIterator<Item = (u32, f64)>>(
        rows: impl IntoIterator<Item = R>,
        column_count: usize,
    ) -> Result<Self> {
        join(vec![Block::of_rows(rows)], column_count)
    }

    /// The same from consecutive runs of rows, each of which a thread goes through.
    pub fn from_runs<R: IntoIterator<Item = (u32, f64)>>(
        runs: impl ParallelIterator<Item: IntoIterator<Item = R>>,
        column_count: usize,
    ) -> Result<Self> {
        join(runs.map(Block::of_rows).collect(), column_count)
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
    pub fn upload(&self, device: &impl Memory) -> Result<Self> {
        Ok(Csr {
            offsets: device.upload(&self.offsets)?,
            columns: device.upload(&self.columns)?,
            values: device.upload(&self.values)?,
            column_count: self.column_count,
        })
    }
}

impl Argument for Csr {
    fn append_to(&self, arguments: &mut Arguments) {
        self.offsets.append_to(arguments);
        self.columns.append_to(arguments);
        self.values.append_to(arguments);
    }
}
