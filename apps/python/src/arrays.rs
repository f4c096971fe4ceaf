//! Python's arrays, on the host or on a CUDA device.
#![allow(unsafe_code)]

use std::ptr;

use halogrid::linalg::compressed::{Blocks, ColumnMap, Columns, Compressed};
use halogrid::linalg::{Buffer, Element, SystemMatrix};
use halogrid::{Comm, Device, Error, Result};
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
        self.import(&Device::cpu())?.into_vec()
    }

    pub(crate) fn export<T: Element>(self, values: &Buffer<T>) -> Result<()> {
        assert_eq!(self.1, values.len() * size_of::<T>());
        // SAFETY: the type's contract, and the size is right.
        unsafe { values.export(ptr::with_exposed_provenance_mut(self.0)) }
    }
}

/// A square matrix with 32-bit offsets, and columns of 32 or 64 bits.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Csr {
    offsets: Span,
    columns: Span,
    values: Span,
    size: u64,
}

impl Csr {
    /// Copies it to the device, and there checks it, sorts its rows and adds up repeated entries.
    pub(crate) fn import(&self, device: &Device) -> Result<SystemMatrix> {
        let (comm, size) = (Comm::alone(), self.size);
        let columns = Columns { words: self.columns.import(device)?, is_wide: self.columns.1 == self.values.1 };
        let own = ColumnMap { range: 0..size, listed: Vec::new() };
        let rows = Compressed::new(device, &comm, self.offsets.import(device)?, columns, own)?;
        if let Some(&column) = rows.ghosts().first() {
            let (entry, row) = rows.find(column)?;
            return Err(Error::Input(format!(
                "entry {entry}, in row {row}, has the column {column}, but the matrix has {size} columns, from 0"
            )));
        }
        let (_, matrix) = rows.into_matrix(&comm, &[], Blocks::NONE, self.values.import(device)?)?;
        Ok(matrix.into())
    }
}
