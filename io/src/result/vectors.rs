//! The solutions of a matrix, which have no mesh.

use std::path::Path;

use halogrid_comm::{Comm, Layout, Result, Scalar};

use super::array::{Array, RowOrder};
use super::{ResultFiles, ResultPaths, store};
use crate::Guard;
use crate::replacement::delete_stale;

pub(crate) fn admit(guard: &mut Guard, path: &Path) -> Result<()> {
    ResultFiles::Vectors.admit(guard, path)
}

/// Writes vectors of one length as the columns of the dataset `x`, at `path` or at what that links to. Complex ones
/// make the datasets `x_real` and `x_imag`.
pub(crate) fn write<T: Scalar>(path: &Path, vectors: &[Vec<T>]) -> Result<()> {
    admit(&mut Guard::default(), path)?;
    let (comm, stale) = (Comm::alone(), ResultPaths::new(path)?.stale_companions(&[]));
    let layout = Layout::new(&comm, vectors[0].len())?;
    let array = |(part, name): (usize, &&str)| {
        let fill = move |i: usize, row: &mut [f64]| {
            row.iter_mut().zip(vectors).for_each(|(entry, vector)| *entry = vector[i].parts()[part]);
        };
        Array::computed(name, RowOrder::ByOwner(layout.clone()), vectors.len(), fill)
    };
    let names: &[&str] = if T::IS_COMPLEX { &["x_real", "x_imag"] } else { &["x"] };
    let arrays = Vec::from_iter(names.iter().enumerate().map(array));
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    if let Some(file) = store(&comm, &target, &Vec::from_iter(&arrays), &[])? {
        file.commit()?;
    }
    delete_stale(&stale)
}
