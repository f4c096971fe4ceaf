//! A result with many steps.

use std::path::{Path, PathBuf};

use halogrid_comm::{Comm, Result};
use halogrid_discretization::result::restore;
use halogrid_discretization::{Field, Space};
use halogrid_io::result::{SeriesWriter, Table};
use halogrid_mesh::Mesh;

use super::{Domain, Output};

/// A result with many steps, in the making. Viewers can read it while it grows, and a run that fails keeps the steps
/// that it has saved. All its calls are collective.
pub struct Series<D: Domain = Mesh> {
    comm: Comm,
    path: PathBuf,
    writer: SeriesWriter,
    points: Option<D::Points>,
}

impl<D: Domain> Series<D> {
    /// Prepares a series at `path`, which will [record](Self::record) the `tables` of these names. An earlier result
    /// there stays until a step after step 0 is saved.
    pub fn begin(comm: &Comm, path: impl AsRef<Path>, tables: &[&str]) -> Result<Self> {
        let writer = SeriesWriter::begin(comm, path.as_ref(), tables)?;
        Ok(Self { comm: comm.clone(), path: path.as_ref().into(), writer, points: None })
    }

    /// Adds rows to the tables. They are in the CSV files at once, and in HDF5 with the next step.
    pub fn record(&mut self, rows: &[Table]) -> Result<()> {
        self.writer.record(rows)
    }

    /// Saves the state after `number` time steps. The mesh or the grid is stored once, so it must not change.
    pub fn save(&mut self, output: &Output<D>, number: u64, time: f64) -> Result<()> {
        self.comm.together(|| {
            let points = self.points.take().map_or_else(|| D::points(output, true), Ok)?;
            self.writer.save(&D::data(output, self.points.insert(points))?, number, time)
        })
    }

    /// Completes the series, and deletes the results whose place it took.
    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}

impl Series<Mesh> {
    /// Goes on after the steps of the series that is there, on any number of ranks. Given the name, the space and the
    /// number of [components](Output::components) of some `fields`, it returns the components of each in the last
    /// step. The tables must keep their columns, which `sample` shows.
    ///
    /// The first step that a run saves must have a field in each space that is asked for here.
    pub fn resume_fields(&mut self, fields: &[(&str, &Space, usize)], sample: &[Table]) -> Result<Vec<Vec<Field>>> {
        let (fields, is_same_order) = restore(&self.comm, &self.path, fields)?;
        self.writer.resume(sample, is_same_order).map(|()| fields)
    }

    /// [`Series::resume_fields`] for one field of one component.
    pub fn resume(&mut self, space: &Space, name: &str, sample: &[Table]) -> Result<Field> {
        Ok(self.resume_fields(&[(name, space, 1)], sample)?.remove(0).remove(0))
    }
}
