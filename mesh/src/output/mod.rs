//! Result files: one HDF5 file for all ranks, and an XDMF file that describes it to viewers.

mod array;
mod contents;
mod destination;
mod digest;
mod drawing;
mod files;
mod heap;
mod notes;
mod prisms;
mod read;
mod series;
mod table;
mod vectors;
mod xdmf;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use halogrid_comm::{Comm, Guard, Result};

use crate::{Grid, Mesh, Region};
use array::Array;
use destination::delete_stale;
use files::{Names, Staged, portable};
use notes::{FORMAT_VERSION, Note};

pub use destination::ResultFiles;
pub use digest::mix;
pub use drawing::Drawing;
pub use prisms::split_prism;
pub use read::{ResultFile, Step};
pub use series::Series;
pub use table::Table;
pub use vectors::write_vectors;
pub use xdmf::xml_text;

/// A mesh or a grid, with fields to be written beside it.
#[must_use = "nothing is written until `write` is called"]
pub struct Output<'a> {
    domain: Domain<'a>,
    fields: Vec<Field<'a>>,
    /// Plain lists with their paths, of which each rank has a part.
    lists: Vec<(String, Cow<'a, [f64]>)>,
    keys: Option<&'a [u64]>,
    residuals: &'a [f64],
    notes: Vec<(String, Note)>,
    history: &'a [Table],
    inputs: Vec<PathBuf>,
    material_tables: Vec<(String, Option<Region>)>,
}

#[derive(Clone, Copy)]
enum Domain<'a> {
    Grid(&'a Grid),
    Cells(&'a dyn Drawing),
}

/// What a field has one value for.
#[derive(Clone, Copy, PartialEq)]
enum Centre {
    Point,
    Cell,
}

struct Field<'a> {
    name: String,
    centre: Centre,
    components: usize,
    values: Cow<'a, [f64]>,
}

impl<'a> Output<'a> {
    /// The mesh, with each cell's material and owner.
    pub fn on_mesh(mesh: &'a Mesh) -> Self {
        Self::on_drawing(mesh)
    }

    /// The pieces that show a field of high order.
    #[doc(hidden)]
    pub fn on_drawing(drawing: &'a dyn Drawing) -> Self {
        Self::on(Domain::Cells(drawing))
    }

    /// The grid, with each point's owner.
    pub fn on_grid(grid: &'a Grid) -> Self {
        Self::on(Domain::Grid(grid))
    }

    fn on(domain: Domain<'a>) -> Self {
        let (fields, lists, notes, inputs, material_tables) = Default::default();
        Self { domain, fields, lists, keys: None, residuals: &[], notes, history: &[], inputs, material_tables }
    }

    /// Adds a field with 1 or 3 consecutive values for each owned vertex or grid point.
    pub fn point_field(self, name: &str, components: usize, values: impl Into<Cow<'a, [f64]>>) -> Self {
        self.with(Field { name: name.into(), centre: Centre::Point, components, values: values.into() })
    }

    /// Adds a field with 1 or 3 consecutive values for each owned cell, or piece of one.
    pub fn cell_field(self, name: &str, components: usize, values: impl Into<Cow<'a, [f64]>>) -> Self {
        self.with(Field { name: name.into(), centre: Centre::Cell, components, values: values.into() })
    }

    fn with(mut self, field: Field<'a>) -> Self {
        self.fields.push(field);
        self
    }

    /// Adds the solver's residual at each iteration, as rank 0 gives it.
    pub fn residuals(self, residuals: &'a [f64]) -> Self {
        Self { residuals, ..self }
    }

    /// Adds a field's coefficients in the reference basis of a space, for one owned cell after the other.
    pub fn coefficients(mut self, name: &str, space: &str, order: usize, values: Vec<f64>) -> Self {
        let group = format!("coefficients/{}", portable(name));
        self.notes.push((format!("{group}/space"), Note::Text(space.into())));
        self.notes.push((format!("{group}/order"), Note::Integer(order as i64)));
        self.lists.push((format!("{group}/values"), values.into()));
        self
    }

    /// Adds the owned unknowns of a field, where those are not its values at the points.
    pub fn unknowns(mut self, name: &str, values: &'a [f64]) -> Self {
        self.lists.push((format!("unknowns/{}", portable(name)), values.into()));
        self
    }

    /// Adds a number for each owned unknown by which other ranks can know it.
    pub fn keys(self, keys: &'a [u64]) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Adds the text of a case file, and the settings that override it.
    pub fn case(mut self, text: &str, overrides: &[String]) -> Self {
        self.notes.push(("case/text".into(), Note::Text(text.into())));
        self.notes.push(("case/overrides".into(), Note::Texts(overrides.into())));
        self
    }

    /// Adds the paths of the files from which it was computed, so that no export of it replaces them.
    pub fn inputs(self, inputs: &[PathBuf]) -> Self {
        Self { inputs: inputs.into(), ..self }
    }

    /// Adds which of a case's tables of materials counts in each cell: the last whose region holds it, or else the
    /// first. The regions must be in the mesh.
    pub fn material_tables(self, material_tables: Vec<(String, Option<Region>)>) -> Self {
        Self { material_tables, ..self }
    }

    /// Adds a list of integers, as rank 0 gives it.
    pub fn integers(mut self, path: &str, values: &[i64]) -> Self {
        self.notes.push((path.into(), Note::Integers(values.into())));
        self
    }

    /// Adds tables to what [`Output::write`] writes. A [`Series`] keeps its own.
    pub fn history(self, history: &'a [Table]) -> Self {
        Self { history, ..self }
    }

    /// Fails if a result could not be put at `path`, and leaves nothing behind. Collective.
    pub fn check_path(comm: &Comm, path: impl AsRef<Path>) -> Result<()> {
        comm.broadcast(|| ResultFiles::Steady(&[]).admit(&mut Guard::default(), path.as_ref()))
    }

    /// Writes `FILE.h5` and `FILE.xdmf`. They appear complete or not at all, and replace only an earlier
    /// result, with its tables. Collective.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let comm = match self.domain {
            Domain::Grid(grid) => grid.comm(),
            Domain::Cells(drawing) => drawing.point_layout().comm(),
        };
        comm.together(|| {
            let (names, view) = (Names::new(path.as_ref())?, self.view()?);
            let tables = Vec::from_iter(self.history.iter().map(|table| table.name.as_str()));
            let admit = || ResultFiles::Steady(&tables).admit(&mut Guard::default(), &names.path);
            comm.broadcast(admit)?;
            let mut contents = self.contents(comm, &names, view.as_ref())?;
            contents.notes.extend(self.history.iter().flat_map(Table::notes));
            let Some(result) = store(comm, &names.path, &contents.arrays(), &contents.notes)? else { return Ok(()) };

            let grid = xdmf::grid(&contents, [&*names.reference(&portable(&names.name)); 2], None);
            let mut files = vec![result, Staged::text(&names.beside("xdmf"), &xdmf::document(&grid))?];
            let mut endings = vec!["xdmf".into()];
            for table in self.history {
                files.push(Staged::text(&names.table(&table.name), &table.csv())?);
                endings.push(Table::ending(&table.name));
            }
            // Writing may have taken long enough for another job to start there.
            admit()?;
            let stale = names.stale_companions(&endings);
            names.link_portably()?;
            files.into_iter().try_for_each(|file| file.commit().map(drop))?;
            delete_stale(&stale)
        })
    }
}

/// Writes an HDF5 file, which rank 0 gets to commit. Collective.
fn store(comm: &Comm, path: &Path, arrays: &[&Array], notes: &[(String, Note)]) -> Result<Option<Staged>> {
    // Rank 0 never waits for an empty rank's rows, so it would not learn of its error.
    comm.all_reduce((), |(), ()| ())?;
    if !comm.is_root() {
        return array::serve(comm, arrays).map(|()| None);
    }
    let staged = Staged::new(path)?;
    let offsets = staged.lay_out(|file| {
        Note::Attribute(FORMAT_VERSION).write(file, "format_version")?;
        notes.iter().try_for_each(|(path, note)| note.write(file, path))?;
        arrays.iter().map(|array| array.reserve(file)).collect::<hdf5::Result<Vec<_>>>()
    })?;
    array::collect(comm, arrays, |index, at, bytes| staged.write_at(offsets[index] + at, bytes))?;
    Ok(Some(staged))
}
