//! A complex matrix as a real one of twice the size, in which `a + ib` is the block `[a −b; b a]`.
//!
//! The real and imaginary parts of a vector then alternate, as they do in memory. A Hermitian matrix becomes a symmetric
//! one with the same eigenvalues. Day and Heroux, SISC 23 (2001), call this the K formulation.

use halogrid_comm::{Comm, Result, Scalar};
use halogrid_linalg::Arrays;

/// The real matrix's entries. Those of the caller's entry `k` are `4k..4k + 4`.
pub(super) struct RealForm {
    row_count: usize,
    block_size: usize,
    rows: Vec<u64>,
    columns: Vec<u64>,
    values: Vec<f64>,
}

impl RealForm {
    /// Checks the arrays in the caller's own terms first.
    pub(super) fn new<T: Scalar>(comm: &Comm, arrays: Arrays<T>) -> Result<Self> {
        let sizes = sizes(arrays.values());
        let checked = arrays.with_values(&sizes).checked(comm)?;
        let (mut rows, mut columns) = (vec![[0; 4]; sizes.len()], vec![[0; 4]; sizes.len()]);
        for (row, i) in checked.layout.owned().enumerate() {
            for entry in checked.entries(row) {
                let j = checked.column(entry);
                rows[entry] = [2 * i, 2 * i, 2 * i + 1, 2 * i + 1];
                columns[entry] = [2 * j, 2 * j + 1, 2 * j, 2 * j + 1];
            }
        }
        Ok(Self {
            row_count: 2 * checked.layout.owned_len(),
            block_size: 2 * checked.block_size,
            rows: rows.into_flattened(),
            columns: columns.into_flattened(),
            values: blocks(arrays.values()),
        })
    }

    pub(super) fn arrays(&self) -> Arrays<'_> {
        Arrays::coo(self.row_count, &self.rows, &self.columns, &self.values).block_size(self.block_size)
    }
}

/// The block of each value, row by row.
pub(super) fn blocks<T: Scalar>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.parts()).flat_map(|[a, b]| [a, -b, b, a]).collect()
}

/// The modulus of each value, which is finite only if both of its parts are.
pub(super) fn sizes<T: Scalar>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.parts()).map(|[a, b]| a.hypot(b)).collect()
}

/// `i x`, for a vector whose parts alternate.
pub(super) fn times_i(x: &[f64]) -> Vec<f64> {
    x.chunks_exact(2).flat_map(|parts| [-parts[1], parts[0]]).collect()
}
