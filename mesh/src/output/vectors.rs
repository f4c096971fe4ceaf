//! The solutions of a matrix, which have no mesh.

use std::os::unix::fs::FileExt;
use std::path::Path;

use halogrid_comm::{Guard, Result, replace_file};
use hdf5::dataset::{AllocTime, FillTime};

use super::destination::{RESULT_FILE, ResultFiles, delete_stale};
use super::files::{Names, lay_out};
use super::notes::{FORMAT_VERSION, Note};

/// Writes vectors of one length as the columns of the dataset `x`.
pub fn write_vectors(path: &Path, vectors: &[Vec<f64>]) -> Result<()> {
    ResultFiles::Vectors.admit(&mut Guard::default(), path)?;
    let stale = Names::new(path)?.stale_companions(&[]);
    let rows = vectors[0].len();
    let shape = if vectors.len() == 1 { vec![rows] } else { vec![rows, vectors.len()] };
    let reserve = |file: &hdf5::File| {
        Note::Attribute(FORMAT_VERSION).write(file, "format_version")?;
        let builder = file.new_dataset::<f64>().shape(shape).no_chunk();
        let offset = builder.alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never).create("x")?.offset();
        offset.ok_or_else(|| "the vectors are empty".into())
    };
    let values = Vec::from_iter((0..rows).flat_map(|row| vectors.iter().map(move |vector| vector[row])));
    replace_file(path, &RESULT_FILE, |file| {
        file.as_file().write_all_at(bytemuck::cast_slice(&values), lay_out(file, reserve)?)
    })?;
    delete_stale(&stale)
}
