//! Saving the steps of a user's program.

use std::path::Path;

use crate::io::{Lattice, RawOutput, Series};
use crate::{Field, Result, Space, ensure_input};

/// Writes fields at several times as one result, which viewers and [`post`](crate::post) can read while it grows.
pub struct SeriesWriter {
    series: Series,
    space: Space,
    lattice: Lattice,
}

impl SeriesWriter {
    /// Begins a series at `path`, for fields on the mesh of `space` and of at most its order. It may replace an
    /// earlier result, but no other file.
    pub fn begin(space: &Space, path: impl AsRef<Path>) -> Result<Self> {
        let (mesh, comm) = (space.mesh(), space.mesh().comm());
        let (series, lattice) =
            comm.together(|| Ok((Series::begin(comm, path, &[])?, Lattice::new(mesh, &[space])?)))?;
        Ok(Self { series, space: space.clone(), lattice })
    }

    /// Saves `fields` under their names, as the step with this `number`.
    pub fn save(&mut self, number: u64, time: f64, fields: &[(&str, &Field)]) -> Result<()> {
        self.space.mesh().comm().together(|| {
            let mut output = RawOutput::on_drawing(&self.lattice);
            for (name, field) in fields {
                ensure_input!(
                    field.space().mesh().is(self.space.mesh()) && field.space().order() <= self.space.order(),
                    "the field `{name}` has another mesh or a higher order than the series; begin that with its space"
                );
                output = self.lattice.add(output, name, field)?;
            }
            self.series.save(&output, number, time)
        })
    }

    /// Completes the series.
    pub fn finish(self) -> Result<()> {
        self.series.finish()
    }
}
