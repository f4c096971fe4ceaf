//! Matrix Market files, plain or in gzip, with AMGX's extensions. [`MatrixFile`](crate::MatrixFile) and
//! [`SparseMatrix`](crate::SparseMatrix) make these calls for all ranks.

use std::path::Path;

use halogrid_comm::Result;
use halogrid_io::market::{self, Rows};
pub use halogrid_io::market::{Entries, Reader, System, read_system, read_vectors};
use halogrid_linalg::Matrix;

/// Writes a matrix in the user's order, and in AMGX's form if it has blocks, a right-hand side or a guess. Each rank
/// gives the values of its rows. Collective.
pub fn write_system(path: &Path, matrix: &Matrix, block_size: usize, vectors: [Option<&[f64]>; 2]) -> Result<()> {
    let layout = matrix.row_layout();
    let numbers = Vec::from_iter((0..layout.owned_len()).map(|row| matrix.row_name(row)));
    let columns = [&numbers[..], &matrix.halo().fetch(|row| numbers[row])?].concat();
    let entries = |row| matrix.local().row(row).map(|(slot, value)| (columns[slot], value));
    market::write_system(path, Rows { layout, numbers: &numbers, entries }, block_size, vectors)
}
