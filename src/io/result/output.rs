//! Writing fields for viewers and scripts.

use std::path::{Path, PathBuf};

use halogrid_comm::{Comm, Result, ensure_input};
use halogrid_discretization::result::Lattice;
use halogrid_discretization::{Coefficient, Field, GridField};
use halogrid_io::Guard;
use halogrid_io::result::{
    CaseRecord, Centre, FieldData, GridPoints, Metadata, ResultData, ResultFiles, Table, Topology,
};
use halogrid_mesh::{Grid, Mesh};

use crate::Report;

/// A result file in the making: a [`Mesh`] with [`Field`]s, or a [`Grid`] with [`GridField`]s.
///
/// A field in H1 is drawn at its nodes, and any other in the pieces of the cells between them. All
/// are stored exactly.
#[must_use = "nothing is written until `write` is called"]
pub struct Output<'a, D: Domain> {
    domain: &'a D,
    /// Each with its components.
    fields: Vec<(String, &'a [D::Field])>,
    fluxes: Vec<(String, &'a Field, &'a Coefficient<'a>)>,
    metadata: Metadata<'a>,
}

/// What an [`Output`] is drawn on: a [`Mesh`] or a [`Grid`].
pub trait Domain: Sealed {}

/// Public in a private module, so that only this crate can name or implement it.
#[allow(unreachable_pub, missing_docs)]
pub trait Sealed: Sized {
    type Field;
    /// The points at which fields are stored. A series keeps them for all its steps.
    type Points;

    fn comm(&self) -> &Comm;
    fn points(output: &Output<Self>, is_series: bool) -> Result<Self::Points>
    where
        Self: Domain;
    fn data<'a>(output: &'a Output<Self>, points: &'a Self::Points) -> Result<ResultData<'a>>
    where
        Self: Domain;
}

impl<'a, D: Domain> Output<'a, D> {
    /// The mesh or the grid, with the rank that owns each part of it.
    pub fn new(domain: &'a D) -> Self {
        Self { domain, fields: Vec::new(), fluxes: Vec::new(), metadata: Metadata::default() }
    }

    /// Adds a field, under a name of its own.
    pub fn field(mut self, name: &str, field: &'a D::Field) -> Self {
        self.fields.push((name.into(), std::slice::from_ref(field)));
        self
    }

    /// Adds the history of the solver's residual.
    pub fn report(mut self, report: &'a Report) -> Self {
        self.metadata.residuals = &report.residual_history;
        self
    }

    /// Adds tables, which are also written as `STEM.NAME.csv`. A [`Series`](super::Series) keeps its own instead.
    pub fn tables(mut self, tables: &'a [Table]) -> Self {
        self.metadata.history = tables;
        self
    }

    /// Names the files from which it was computed, so that no export of it replaces them.
    pub fn inputs(mut self, inputs: &'a [PathBuf]) -> Self {
        self.metadata.inputs = inputs;
        self
    }

    /// Writes `FILE.h5` for all ranks, and `FILE.xdmf`. They appear complete or not at all. They may replace an
    /// earlier steady result, but no other file.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.domain.comm().together(|| D::data(self, &D::points(self, false)?)?.write(path.as_ref()))
    }
}

impl<'a> Output<'a, Mesh> {
    /// Adds a field by its components, which are scalars in one space of H1 or L2. Two or three are a vector, and
    /// four or nine are a tensor, row after row. A single one is the same as a [field](Self::field), in any space.
    pub fn components(mut self, name: &str, components: &'a [Field]) -> Self {
        self.fields.push((name.into(), components));
        self
    }

    /// Adds −k ∇u at the centres of the pieces, for `u` in H1.
    pub fn flux(mut self, name: &str, u: &'a Field, k: &'a Coefficient<'a>) -> Self {
        self.fluxes.push((name.into(), u, k));
        self
    }

    /// The name and the components of each field so far, without the fluxes.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &[Field])> {
        self.fields.iter().map(|(name, components)| (&**name, *components))
    }

    /// Adds the case file that made the result.
    pub fn case(mut self, case: &'a CaseRecord) -> Self {
        self.metadata.case = Some(case);
        self
    }
}

/// Fails if [`Output::write`] could not put a result at `path`. Ask before a long solve.
pub fn check_output_path(comm: &Comm, path: impl AsRef<Path>) -> Result<()> {
    comm.broadcast(|| ResultFiles::Steady(&[]).admit(&mut Guard::default(), path.as_ref()))
}

impl Domain for Mesh {}
impl Domain for Grid {}

impl Sealed for Mesh {
    type Field = Field;
    type Points = Lattice;

    fn comm(&self) -> &Comm {
        self.comm()
    }

    fn points(output: &Output<Self>, is_series: bool) -> Result<Lattice> {
        let fields = output
            .fields
            .iter()
            .flat_map(|&(_, components)| components)
            .chain(output.fluxes.iter().map(|&(_, u, _)| u));
        let spaces = Vec::from_iter(fields.map(|field| field.space()).filter(|space| space.mesh().is(output.domain)));
        let lattice = Lattice::new(output.domain, &spaces)?;
        Ok(if is_series { lattice.restorable(&spaces) } else { lattice })
    }

    fn data<'a>(output: &'a Output<Self>, lattice: &'a Lattice) -> Result<ResultData<'a>> {
        let fields = output.fields.iter().map(|(name, components)| lattice.field(name, components));
        let fluxes = output.fluxes.iter().map(|(name, u, k)| lattice.flux(name, u, k));
        let fields = fields.chain(fluxes).collect::<Result<_>>()?;
        Ok(ResultData { topology: Topology::Cells(lattice), fields, metadata: output.metadata })
    }
}

impl Sealed for Grid {
    type Field = GridField;
    type Points = GridPoints;

    fn comm(&self) -> &Comm {
        self.comm()
    }

    fn points(output: &Output<Self>, _: bool) -> Result<GridPoints> {
        let grid = output.domain.clone();
        let (shape, spacing, layout) = (grid.shape(), grid.spacing(), grid.layout().clone());
        Ok(GridPoints { shape, spacing, layout, row_from: Box::new(move |index| grid.row_from(index)) })
    }

    fn data<'a>(output: &'a Output<Self>, points: &'a GridPoints) -> Result<ResultData<'a>> {
        let mut fields = Vec::new();
        for (name, components) in &output.fields {
            let field = &components[0];
            ensure_input!(
                field.grid().shape() == points.shape,
                "the field `{name}` lives on another grid; give `Output::new` the grid of its stencil, and keep that \
                 grid for all steps of a series"
            );
            fields.push(FieldData::new(name, Centre::Point, 1, field.values()));
        }
        Ok(ResultData { topology: Topology::Grid(points), fields, metadata: output.metadata })
    }
}
