//! The entries of `[data]`: given fields, from the mesh's file, from arrays, from earlier results and from the program.

use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use halogrid::io::ResultFile;
use halogrid::post::Snapshot;
use halogrid::{Comm, Field, Formula, Mesh, Result, WeakForm, mix};

use super::form::NAME_RULE;
use super::mesh::file_path;
use super::tree::Entry;
use super::{Named, array, named};
use crate::Supplied;

pub(crate) enum Source {
    Cells(String),
    Points(String),
    Array(PathBuf),
    Result { path: PathBuf, field: String },
    Supplied(String),
}

/// A field of a result, to be taken onto a mesh.
struct Stored {
    path: PathBuf,
    field: String,
    mesh: Mesh,
}

/// Those of the whole case at `path`.
pub(super) fn sources(root: &Entry, path: &Path) -> Result<Vec<Named<Source>>> {
    named(root.find("data"), |entry| {
        if !Formula::is_free_name(&entry.key) {
            return Err(entry.place().error(format!("cannot be data: {NAME_RULE}")));
        }
        if let Some([key]) = entry.entries().ok().filter(|_| entry.find("supplied").is_some()) {
            return Ok(Source::Supplied(key.word()?.into()));
        }
        Ok(match entry.pick(["cells", "points", "file", "result", "field"])? {
            [Some(name), None, None, None, None] => Source::Cells(name.word()?.into()),
            [None, Some(name), None, None, None] => Source::Points(name.word()?.into()),
            [None, None, Some(file), None, None] => Source::Array(file_path(path, file)?),
            [None, None, None, Some(file), Some(field)] => {
                Source::Result { path: file_path(path, file)?, field: field.word()?.into() }
            }
            _ => {
                return Err(entry
                    .place()
                    .error("needs one of `cells`, `points` and `file`, or else `result` with `field`"));
            }
        })
    })
}

impl Source {
    pub(super) fn file(&self) -> Option<&PathBuf> {
        if let Self::Array(path) | Self::Result { path, .. } = self { Some(path) } else { None }
    }

    /// The times of its steps, if it is a series. Collective.
    pub(crate) fn times(&self, comm: &Comm) -> Result<Option<Vec<f64>>> {
        let Self::Result { path, .. } = self else { return Ok(None) };
        comm.broadcast(|| {
            let result = ResultFile::open(path)?;
            let times = Vec::from_iter(result.steps()?.iter().map(|step| step.time));
            Ok((times.len() > 1).then_some(times))
        })
    }

    /// A hash of its numbers that is the same on any ranks. A result has none, as a series may have grown. Collective.
    pub(crate) fn digest(&self, mesh: &Mesh, supplied: &Supplied) -> Result<u64> {
        let mesh = successors(Some(mesh), |mesh| mesh.coarser()).last().unwrap_or(mesh);
        let (array, dimension) = match self {
            Self::Cells(name) => (mesh.cell_data(name)?, mesh.dimension()),
            Self::Array(path) => {
                (mesh.distribute_cell_data(|| array::read(path, mesh.file_cell_count()))?, mesh.dimension())
            }
            Self::Points(name) => (mesh.point_data(name)?, 0),
            Self::Result { .. } => return Ok(0),
            Self::Supplied(key) => match supplied.datum(key)?.in_cells(mesh)? {
                Some(array) => (array, mesh.dimension()),
                None => return Ok(0),
            },
        };
        let of_item = |item: usize| {
            let place =
                if dimension == 0 { mesh.points()[item..=item].to_vec() } else { mesh.cell_points(item).to_vec() };
            place.as_flattened().iter().chain(array.item(item)).fold(0, |key, number| mix(key, number.to_bits()))
        };
        let own = (0..mesh.entities(dimension).layout().owned_len()).map(of_item).fold(0, u64::wrapping_add);
        mesh.comm().all_reduce(own, u64::wrapping_add)
    }

    /// Whether it is a supplied function of the time.
    pub(crate) fn is_function_of_time(&self, supplied: &Supplied) -> bool {
        matches!(self, Self::Supplied(key) if supplied.datum(key).is_ok_and(|datum| datum.is_time_dependent()))
    }

    /// Gives it to a form whose fields have at most this `order`. A series is followed through these `times`, or else
    /// its last step counts. Collective.
    pub(crate) fn add_to(
        &self,
        form: WeakForm,
        name: &str,
        times: Option<Vec<f64>>,
        supplied: &Supplied,
        order: usize,
    ) -> Result<WeakForm> {
        let mesh = &form.mesh().clone();
        let of_cells = |array: halogrid::DataArray| Field::of_cells(mesh, &array.values, array.components);
        let components = match self {
            Self::Supplied(key) => return supplied.datum(key)?.add_to(form, name, order),
            Self::Cells(array) => of_cells(mesh.cell_data(array)?)?,
            Self::Points(array) => {
                let array = mesh.point_data(array)?;
                Field::of_vertices(mesh, &array.values, array.components)?
            }
            Self::Array(path) => of_cells(mesh.distribute_cell_data(|| array::read(path, mesh.file_cell_count()))?)?,
            Self::Result { path, field } => {
                let stored = Stored { path: path.clone(), field: field.clone(), mesh: mesh.clone() };
                match times {
                    Some(times) => return Ok(form.data_in_time(name, stored.in_time(times)?)),
                    None => stored.at(None)?,
                }
            }
        };
        Ok(form.data(name, &fitted(components, mesh)))
    }
}

/// Files have three entries in each vector, whatever the mesh.
fn fitted(mut components: Vec<Field>, mesh: &Mesh) -> Vec<Field> {
    if components.len() == 3 {
        components.truncate(mesh.space_dimension());
    }
    components
}

impl Stored {
    fn at(&self, time: Option<f64>) -> Result<Vec<Field>> {
        let read = || Snapshot::open(&self.path, time)?.field_on(&self.field, &self.mesh);
        self.mesh.comm().together(read).map(|components| fitted(components, &self.mesh))
    }

    /// Straight lines between its steps, and constant beyond the first and the last.
    fn in_time(self, times: Vec<f64>) -> Result<impl Fn(f64) -> Result<Vec<Field>> + Send + Sync + 'static> {
        // The steps that were last read, by their numbers.
        let kept = Mutex::new(vec![(0, self.at(Some(times[0]))?)]);
        Ok(move |time: f64| {
            let next = times.partition_point(|&own| own < time).clamp(1, times.len() - 1);
            let share = ((time - times[next - 1]) / (times[next] - times[next - 1])).clamp(0.0, 1.0);
            let mut kept = kept.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            let step = |number: usize| match kept.iter().find(|(own, _)| *own == number) {
                Some((_, fields)) => Ok(fields.clone()),
                None => self.at(Some(times[number])),
            };
            let (before, after) = (step(next - 1)?, step(next)?);
            let blend = |(a, b): (&Field, &Field)| {
                Field::new(a.space(), a.values().iter().zip(b.values()).map(|(a, b)| a + share * (b - a)).collect())
            };
            let blended = before.iter().zip(&after).map(blend).collect();
            *kept = vec![(next - 1, before), (next, after)];
            blended
        })
    }
}
