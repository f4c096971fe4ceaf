//! Result files: one HDF5 file for all ranks, and an XDMF file that describes it to viewers.

mod array;
mod drawing;
mod files;
mod xdmf;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use halogrid_comm::{Comm, Result, ensure_input};

use crate::{Grid, Mesh, Shape};
use array::{Array, Rows};
use files::{Files, portable};

pub use drawing::Drawing;

/// A mesh or a grid, with fields to be written beside it.
#[must_use = "nothing is written until `write` is called"]
pub struct Output<'a> {
    domain: Domain<'a>,
    fields: Vec<Field<'a>>,
    residuals: &'a [f64],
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

/// The arrays of a result file.
struct Contents<'a> {
    geometry: Geometry<'a>,
    /// The arrays that viewers offer, by name.
    attributes: Vec<(&'a str, Centre, Array<'a>)>,
}

enum Geometry<'a> {
    Grid(&'a Grid),
    /// The one shape of the cells if they have one, their count, and the points and the cells.
    Cells {
        shape: Option<Shape>,
        count: u64,
        arrays: Box<[Array<'a>; 2]>,
    },
}

impl Contents<'_> {
    fn arrays(&self) -> Vec<&Array<'_>> {
        let geometry = match &self.geometry {
            Geometry::Grid(_) => &[][..],
            Geometry::Cells { arrays, .. } => &arrays[..],
        };
        geometry.iter().chain(self.attributes.iter().map(|(_, _, array)| array)).collect()
    }
}

impl<'a> Output<'a> {
    /// The mesh, with each cell's material and owner.
    pub fn on_mesh(mesh: &'a Mesh) -> Self {
        Self::on_drawing(mesh)
    }

    /// Any linear cells, such as the pieces that show a field of high order.
    #[doc(hidden)]
    pub fn on_drawing(drawing: &'a dyn Drawing) -> Self {
        Self { domain: Domain::Cells(drawing), fields: Vec::new(), residuals: &[] }
    }

    /// The grid, with each point's owner.
    pub fn on_grid(grid: &'a Grid) -> Self {
        Self { domain: Domain::Grid(grid), fields: Vec::new(), residuals: &[] }
    }

    /// Adds a field with 1 or 3 consecutive values for each owned vertex or grid point.
    pub fn point_field(self, name: &str, components: usize, values: impl Into<Cow<'a, [f64]>>) -> Self {
        self.with(Field { name: name.into(), centre: Centre::Point, components, values: values.into() })
    }

    /// Adds a field with 1 or 3 consecutive values for each owned cell.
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

    /// Fails if a result could not be put at `path`, and leaves nothing behind. Collective.
    pub fn check_path(comm: &Comm, path: impl AsRef<Path>) -> Result<()> {
        comm.broadcast(|| Files::begin(path.as_ref()).map(drop))
    }

    /// Writes `FILE.h5` and `FILE.xdmf`. They appear complete or not at all. Collective.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let comm = match self.domain {
            Domain::Grid(grid) => grid.comm(),
            Domain::Cells(drawing) => drawing.point_layout().comm(),
        };
        comm.together(|| {
            let contents = self.contents(comm)?;
            let arrays = contents.arrays();
            // Rank 0 never waits for an empty rank's rows, so it would not learn of its error.
            comm.all_reduce((), |(), ()| ())?;
            if !comm.is_root() {
                return array::serve(comm, &arrays);
            }
            let files = Files::begin(path.as_ref())?;
            let offsets = files.lay_out(|file| {
                self.describe(file, comm)?;
                arrays.iter().map(|array| array.reserve(file)).collect::<hdf5::Result<Vec<_>>>()
            })?;
            array::collect(comm, &arrays, |index, at, bytes| files.write_at(offsets[index] + at, bytes))?;
            let description = xdmf::describe(&contents, &files.reference());
            files.finish(&description)
        })
    }

    /// Writes what is small: the attributes of the file, and the residuals.
    fn describe(&self, file: &hdf5::File, comm: &Comm) -> hdf5::Result<()> {
        /// Grows when a reader of the previous version would misread a file.
        const FORMAT_VERSION: i32 = 1;
        for (name, value) in [("format_version", FORMAT_VERSION), ("ranks", comm.size() as i32)] {
            file.new_attr::<i32>().create(name)?.write_scalar(&value)?;
        }
        if let Domain::Grid(grid) = self.domain {
            file.new_attr_builder().with_data(&grid.spacing()).create("spacing")?;
        }
        file.new_dataset_builder().with_data(self.residuals).create("residuals").map(drop)
    }

    fn rows(&self, centre: Centre) -> Rows<'a> {
        match (self.domain, centre) {
            (Domain::Grid(grid), _) => Rows::Lexicographic(grid),
            (Domain::Cells(drawing), Centre::Point) => Rows::ByOwner(drawing.point_layout().clone()),
            (Domain::Cells(drawing), Centre::Cell) => Rows::ByOwner(drawing.cell_layout().clone()),
        }
    }

    fn contents(&self, comm: &Comm) -> Result<Contents<'_>> {
        let centre = if let Domain::Grid(_) = self.domain { Centre::Point } else { Centre::Cell };
        let (path, rows, rank) = ("mesh/rank", self.rows(centre), comm.rank());
        let owners = match comm.size() {
            ..=256 => Array::computed(path, rows, 1, move |_, row| row[0] = rank as u8),
            _ => Array::computed(path, rows, 1, move |_, row| row[0] = rank as i32),
        };
        let mut attributes = vec![("rank", centre, owners)];
        let geometry = match self.domain {
            Domain::Grid(grid) => Geometry::Grid(grid),
            Domain::Cells(drawing) => {
                let material = |cell, row: &mut [_]| row[0] = drawing.material(cell);
                let materials = Array::computed("mesh/material", self.rows(centre), 1, material);
                attributes.push(("material", centre, materials));
                let point = |point, row: &mut [_]| row.copy_from_slice(&drawing.point(point));
                let points = Array::computed("mesh/points", self.rows(Centre::Point), 3, point);
                let shape = drawing::common_shape(drawing)?;
                let arrays = Box::new([points, drawing::cells(drawing, shape)?]);
                Geometry::Cells { shape, count: drawing.cell_layout().global_len(), arrays }
            }
        };

        let mut names: BTreeSet<_> = attributes.iter().map(|(name, ..)| name.to_string()).collect();
        for Field { name, centre, components, values } in &self.fields {
            ensure_input!(
                !name.is_empty() && !name.contains(char::is_control) && names.insert(portable(name)),
                "a field cannot be called {name:?}: give each a printable name of its own, other \
                 than `rank` and `material`"
            );
            let (group, items) = match centre {
                Centre::Point => ("point_fields", "points"),
                Centre::Cell => ("cell_fields", "cells"),
            };
            ensure_input!(
                matches!(self.domain, Domain::Cells(_)) || *centre == Centre::Point,
                "a grid has no cells; give `{name}` as a point field"
            );
            let rows = self.rows(*centre);
            let owned = rows.layout().owned_len();
            ensure_input!(
                [1, 3].contains(components) && values.len() == owned * components,
                "the field `{name}` has {components} components and {} values on rank {rank}; give \
                 1 or 3 components for each of the {owned} {items} that it owns",
                values.len()
            );
            let array = Array::stored(&format!("{group}/{}", portable(name)), rows, *components, &values[..]);
            attributes.push((name, *centre, array));
        }
        Ok(Contents { geometry, attributes })
    }
}
