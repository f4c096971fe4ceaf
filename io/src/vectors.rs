//! The solutions of a matrix: in Matrix Market if the file's name ends in `.mtx` or `.gz`, and else in HDF5.

use std::path::Path;

use halogrid_comm::{Result, Scalar};

#[cfg(feature = "hdf5")]
use crate::result::vectors as binary;
use crate::{Guard, market};

/// Asks `guard` to admit what [`write()`] would write at `path`.
pub fn admit(guard: &mut Guard, path: &Path) -> Result<()> {
    if is_text(path) { guard.admit(path, &market::VECTORS_FILE) } else { binary::admit(guard, path) }
}

/// Writes vectors of one length as the columns of an array.
pub fn write<T: Scalar>(path: &Path, vectors: &[Vec<T>]) -> Result<()> {
    if is_text(path) { market::write_vectors(path, vectors) } else { binary::write(path, vectors) }
}

fn is_text(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("mtx") || ending.eq_ignore_ascii_case("gz"))
}

#[cfg(not(feature = "hdf5"))]
mod binary {
    use super::{Guard, Path, Result};

    pub(super) fn admit(_: &mut Guard, path: &Path) -> Result<()> {
        Err(crate::guard::unwritable(path, "without the feature `hdf5`, its name must end in `.mtx` or `.gz`"))
    }

    pub(super) fn write<T>(path: &Path, _: &[Vec<T>]) -> Result<()> {
        admit(&mut Guard::default(), path)
    }
}
