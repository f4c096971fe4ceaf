//! The solutions of a matrix, which have no mesh.

use std::path::Path;

use halogrid_comm::{Comm, Layout, Result};

use super::array::{Array, RowOrder};
use super::{ResultFiles, ResultPaths, store};
use crate::Guard;
use crate::replacement::delete_stale;

pub(crate) fn admit(guard: &mut Guard, path: &Path) -> Result<()> {
    ResultFiles::Vectors.admit(guard, path)
}

/// Writes vectors of one length as the columns of the dataset `x`, at `path` or at what that links to.
pub(crate) fn write(path: &Path, vectors: &[Vec<f64>]) -> Result<()> {
    admit(&mut Guard::default(), path)?;
    let (comm, stale) = (Comm::alone(), ResultPaths::new(path)?.stale_companions(&[]));
    let fill = |i: usize, row: &mut [f64]| row.iter_mut().zip(vectors).for_each(|(entry, vector)| *entry = vector[i]);
    let x = Array::computed("x", RowOrder::ByOwner(Layout::new(&comm, vectors[0].len())?), vectors.len(), fill);
    if let Some(file) = store(&comm, &path.canonicalize().unwrap_or_else(|_| path.into()), &[&x], &[])? {
        file.commit()?;
    }
    delete_stale(&stale)
}
