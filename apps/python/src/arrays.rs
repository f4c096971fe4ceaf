//! Python's arrays, on the host or on a CUDA device.
#![allow(unsafe_code)]

use std::ptr;

use halogrid::linalg::compressed::{Blocks, ColumnMap, Columns, Compressed, on_rank};
use halogrid::linalg::{Buffer, Element, Matrix, SystemMatrix};
use halogrid::{Arrays, Comm, Device, Error, Layout, Result};
use pyo3::prelude::*;

/// The address and the size in bytes of a contiguous, aligned array. Only `_arrays.py` makes these,
/// and the caller keeps the array until the call returns.
#[derive(Clone, Copy, FromPyObject)]
pub(crate) struct Span(usize, usize);

impl Span {
    pub(crate) fn import<T: Element>(self, device: &Device) -> Result<Buffer<T>> {
        // SAFETY: the type's contract.
        unsafe { Buffer::import(device, ptr::with_exposed_provenance(self.0), self.1 / size_of::<T>()) }
    }

    pub(crate) fn to_vec(self) -> Result<Vec<f64>> {
        self.on_host()
    }

    fn on_host<T: Element>(self) -> Result<Vec<T>> {
        self.import(&Device::cpu())?.into_vec()
    }

    pub(crate) fn export<T: Element>(self, values: &Buffer<T>) -> Result<()> {
        assert_eq!(self.1, values.len() * size_of::<T>());
        // SAFETY: the type's contract, and the size is right.
        unsafe { values.export(ptr::with_exposed_provenance_mut(self.0)) }
    }
}

/// `_matrices.Csr`: a rank's rows of a matrix, with 32-bit offsets and global columns.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Csr {
    offsets: Span,
    columns: Span,
    values: Span,
    /// Whether the columns have 64 bits, and not 32.
    is_wide: bool,
    /// Whether each value is the 2 × 2 block of a complex number.
    is_complex: bool,
}

impl Csr {
    /// The real numbers in one of its numbers.
    pub(crate) fn parts(&self) -> usize {
        if self.is_complex { 2 } else { 1 }
    }

    /// Copies a square one to the device, and there checks it, sorts its rows and adds up repeated entries.
    pub(crate) fn import(&self, comm: &Comm, device: &Device) -> Result<SystemMatrix> {
        let offsets = self.offsets.import(device)?;
        let layout = Layout::new(comm, offsets.len() - 1)?;
        let columns = Columns { words: self.columns.import(device)?, is_wide: self.is_wide };
        let own = ColumnMap { range: layout.owned(), listed: Vec::new() };
        let (rows, size) = (Compressed::new(device, comm, offsets, columns, own)?, layout.global_len());
        if let Some(&column) = rows.ghosts().iter().find(|&&column| column as u64 >= size) {
            let (entry, row) = rows.find(column)?;
            let fault = format!(
                "entry {entry}, in row {row}, has the column {column}, but the matrix has {size} columns, from 0"
            );
            return Err(on_rank(comm, Error::Input(fault)));
        }
        let ghosts = Vec::from_iter(rows.ghosts().iter().map(|&column| column as u64));
        let blocks = Blocks { size: self.parts(), ..Blocks::NONE };
        let matrix = SystemMatrix::from(rows.into_matrix(comm, &ghosts, blocks, self.values.import(device)?)?.1);
        Ok(if self.is_complex { matrix.complex() } else { matrix })
    }

    /// Copies a real one to the host. Errors call it by its `name`.
    pub(crate) fn rectangular(&self, name: &str, layout: &Layout) -> Result<Matrix> {
        let (offsets, values) = (self.offsets.on_host::<i32>()?, self.values.to_vec()?);
        let matrix = if self.is_wide {
            Matrix::rectangular(&Arrays::csr(&offsets, &self.columns.on_host::<i64>()?, &values), layout)
        } else {
            Matrix::rectangular(&Arrays::csr(&offsets, &self.columns.on_host::<i32>()?, &values), layout)
        };
        matrix.map_err(|error| match error {
            Error::Input(fault) => Error::Input(format!("in {name}, {fault}")),
            other => other,
        })
    }
}
