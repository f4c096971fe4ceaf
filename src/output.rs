//! Writing fields for viewers and scripts.

use std::path::Path;

use halogrid_comm::{Comm, Result, ensure_input};
use halogrid_discretization::{Field, GridField};
use halogrid_mesh::{Grid, Mesh, Output as Arrays};

use crate::Report;

/// A result file in the making: a [`Mesh`] with [`Field`]s, or a [`Grid`] with [`GridField`]s.
///
/// A field in H1 is stored at the vertices, and any other at the centres of the cells.
#[must_use = "nothing is written until `write` is called"]
pub struct Output<'a, D: Domain> {
    domain: &'a D,
    fields: Vec<(String, &'a D::Field)>,
    residuals: &'a [f64],
}

/// What an [`Output`] is drawn on: a [`Mesh`] or a [`Grid`].
pub trait Domain: Drawn {}

/// Public in a private module, so that only this crate can name or implement it.
#[allow(unreachable_pub, missing_docs)]
pub trait Drawn {
    type Field;

    fn comm(&self) -> &Comm;
    fn arrays(&self) -> Arrays<'_>;
    fn add<'a>(&self, arrays: Arrays<'a>, name: &str, field: &'a Self::Field) -> Result<Arrays<'a>>;
}

impl<'a, D: Domain> Output<'a, D> {
    /// The mesh or the grid, with the rank that owns each part of it.
    pub fn new(domain: &'a D) -> Self {
        Self { domain, fields: Vec::new(), residuals: &[] }
    }

    /// Adds a field, under a name of its own.
    pub fn field(mut self, name: &str, field: &'a D::Field) -> Self {
        self.fields.push((name.into(), field));
        self
    }

    /// Adds the history of the solver's residual.
    pub fn report(self, report: &'a Report) -> Self {
        Self { residuals: &report.residual_history, ..self }
    }

    /// Writes `FILE.h5` for all ranks, and `FILE.xdmf`. They appear complete or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.domain.comm().together(|| {
            let mut arrays = self.domain.arrays().residuals(self.residuals);
            for (name, field) in &self.fields {
                arrays = self.domain.add(arrays, name, field)?;
            }
            arrays.write(path)
        })
    }
}

/// Fails if [`Output::write`] could not put a result at `path`. Ask before a long solve.
pub fn check_output_path(comm: &Comm, path: impl AsRef<Path>) -> Result<()> {
    Arrays::check_path(comm, path)
}

impl Domain for Mesh {}
impl Domain for Grid {}

impl Drawn for Mesh {
    type Field = Field;

    fn comm(&self) -> &Comm {
        self.comm()
    }

    fn arrays(&self) -> Arrays<'_> {
        Arrays::on_mesh(self)
    }

    fn add<'a>(&self, arrays: Arrays<'a>, name: &str, field: &'a Field) -> Result<Arrays<'a>> {
        ensure_input!(
            field.space().mesh().is(self),
            "the field `{name}` lives on another mesh; give `Output::new` the mesh of its space"
        );
        if field.space().is_continuous() {
            return Ok(arrays.point_field(name, 1, field.vertex_values()?));
        }
        let values = field.cell_values()?;
        Ok(match field.space().components() {
            // Viewers know vectors of three components only.
            2 => arrays.cell_field(name, 3, Vec::from_iter(values.chunks(2).flat_map(in_space))),
            components => arrays.cell_field(name, components, values),
        })
    }
}

fn in_space(in_plane: &[f64]) -> [f64; 3] {
    [in_plane[0], in_plane[1], 0.0]
}

impl Drawn for Grid {
    type Field = GridField;

    fn comm(&self) -> &Comm {
        self.comm()
    }

    fn arrays(&self) -> Arrays<'_> {
        Arrays::on_grid(self)
    }

    fn add<'a>(&self, arrays: Arrays<'a>, name: &str, field: &'a GridField) -> Result<Arrays<'a>> {
        ensure_input!(
            field.grid().shape() == self.shape(),
            "the field `{name}` lives on another grid; give `Output::new` the grid of its stencil"
        );
        Ok(arrays.point_field(name, 1, field.values()))
    }
}
