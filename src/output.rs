//! Writing fields for viewers and scripts.

use std::path::{Path, PathBuf};

use halogrid_comm::{Comm, Result, ensure_input};
use halogrid_discretization::{Field, GridField, Lattice};
use halogrid_mesh::{Grid, Mesh, Output as Arrays};

use crate::Report;

/// A result file in the making: a [`Mesh`] with [`Field`]s, or a [`Grid`] with [`GridField`]s.
///
/// A field in H1 is drawn at its nodes, and any other in the pieces of the cells between them. All
/// are stored exactly.
#[must_use = "nothing is written until `write` is called"]
pub struct Output<'a, D: Domain> {
    domain: &'a D,
    fields: Vec<(String, &'a D::Field)>,
    residuals: &'a [f64],
    inputs: &'a [PathBuf],
}

/// What an [`Output`] is drawn on: a [`Mesh`] or a [`Grid`].
pub trait Domain: Drawn {}

/// Public in a private module, so that only this crate can name or implement it.
#[allow(unreachable_pub, missing_docs)]
pub trait Drawn {
    type Field;

    fn comm(&self) -> &Comm;
    fn write(
        &self,
        fields: &[(String, &Self::Field)],
        residuals: &[f64],
        inputs: &[PathBuf],
        path: &Path,
    ) -> Result<()>;
}

impl<'a, D: Domain> Output<'a, D> {
    /// The mesh or the grid, with the rank that owns each part of it.
    pub fn new(domain: &'a D) -> Self {
        Self { domain, fields: Vec::new(), residuals: &[], inputs: &[] }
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

    /// Names the files from which it was computed, so that no export of it replaces them.
    #[doc(hidden)]
    pub fn inputs(self, inputs: &'a [PathBuf]) -> Self {
        Self { inputs, ..self }
    }

    /// Writes `FILE.h5` for all ranks, and `FILE.xdmf`. They appear complete or not at all. They may replace an
    /// earlier steady result, but no other file.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.domain.comm().together(|| self.domain.write(&self.fields, self.residuals, self.inputs, path.as_ref()))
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

    fn write(&self, fields: &[(String, &Field)], residuals: &[f64], inputs: &[PathBuf], path: &Path) -> Result<()> {
        for (name, field) in fields {
            ensure_input!(
                field.space().mesh().is(self),
                "the field `{name}` lives on another mesh; give `Output::new` the mesh of its space"
            );
        }
        let lattice = Lattice::new(self, &Vec::from_iter(fields.iter().map(|(_, field)| field.space())))?;
        let arrays = Arrays::on_drawing(&lattice).residuals(residuals).inputs(inputs);
        fields.iter().try_fold(arrays, |arrays, (name, field)| lattice.add(arrays, name, field))?.write(path)
    }
}

impl Drawn for Grid {
    type Field = GridField;

    fn comm(&self) -> &Comm {
        self.comm()
    }

    fn write(&self, fields: &[(String, &GridField)], residuals: &[f64], inputs: &[PathBuf], path: &Path) -> Result<()> {
        let mut arrays = Arrays::on_grid(self).residuals(residuals).inputs(inputs);
        for (name, field) in fields {
            ensure_input!(
                field.grid().shape() == self.shape(),
                "the field `{name}` lives on another grid; give `Output::new` the grid of its stencil"
            );
            arrays = arrays.point_field(name, 1, field.values());
        }
        arrays.write(path)
    }
}
