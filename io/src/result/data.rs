//! What a result holds at one time, as plain data.

use std::borrow::Cow;
use std::path::PathBuf;

use halogrid_comm::Layout;

use super::{Table, Tessellation};

/// A mesh or a grid with its fields: a steady result, or one step of a series.
pub struct ResultData<'a> {
    /// Where the values lie.
    pub topology: Topology<'a>,
    /// Viewers show the first at once.
    pub fields: Vec<FieldData<'a>>,
    /// How they were computed.
    pub metadata: Metadata<'a>,
}

/// The points of a result, and how they are connected.
#[derive(Clone, Copy)]
pub enum Topology<'a> {
    /// A regular grid.
    Grid(&'a GridPoints),
    /// The cells of a mesh.
    Cells(&'a dyn Tessellation),
}

/// The points of a regular grid. The first lies one spacing from the origin.
pub struct GridPoints {
    /// Their number along each axis.
    pub shape: [usize; 3],
    /// Their distance along each axis.
    pub spacing: [f64; 3],
    /// Who owns which.
    pub layout: Layout,
    /// The global id of a point, and how many consecutive ids run from it along x.
    #[allow(clippy::type_complexity)]
    pub row_from: Box<dyn Fn([usize; 3]) -> (u64, usize) + Send + Sync>,
}

/// What a field has one value for.
#[derive(Clone, Copy, PartialEq)]
pub enum Centre {
    /// A point of the mesh or the grid.
    Point,
    /// A piece of a cell.
    Cell,
}

/// A rank's values of a field.
pub struct FieldData<'a> {
    pub(super) name: String,
    pub(super) centre: Centre,
    pub(super) components: usize,
    pub(super) values: Cow<'a, [f64]>,
    /// For a field that those values do not determine: the name of its space, the order, and the coefficients in the
    /// reference basis of one owned cell after the other. Each has a value for each [given](Self::given) component.
    pub coefficients: Option<(String, usize, Cow<'a, [f64]>)>,
    /// The owned unknowns from which it can be restored, where those are not its values at the points, likewise.
    pub unknowns: Option<Cow<'a, [f64]>>,
    /// The number of scalar fields that it was made of, or 1.
    pub given: usize,
}

impl<'a> FieldData<'a> {
    /// A field with 1, 3 or 9 consecutive values for each owned point or piece.
    pub fn new(name: &str, centre: Centre, components: usize, values: impl Into<Cow<'a, [f64]>>) -> Self {
        Self {
            name: name.into(),
            centre,
            components,
            values: values.into(),
            coefficients: None,
            unknowns: None,
            given: 1,
        }
    }
}

/// How a result was computed, as rank 0 gives it.
#[derive(Clone, Copy, Default)]
pub struct Metadata<'a> {
    /// The solver's residual at each iteration.
    pub residuals: &'a [f64],
    /// The tables of a steady result. A series keeps its own.
    pub history: &'a [Table],
    /// The files that were read, which no export of the result may replace.
    pub inputs: &'a [PathBuf],
    /// The case file, if there was one.
    pub case: Option<&'a CaseRecord>,
}

/// What a result records of the case file that made it.
#[derive(Clone, Debug, Default)]
pub struct CaseRecord {
    /// The text of the file.
    pub text: String,
    /// The settings that override it.
    pub overrides: Vec<String>,
    /// The names of its tables of materials.
    pub materials: Vec<String>,
    /// For each of this rank's cells, the index of the table that counts there, or −1.
    pub material_of_cell: Vec<i32>,
    /// For each of them, the tag to show as its `material` in place of its lowest one. It may be empty.
    pub shown_tags: Vec<Option<i32>>,
    /// In a series, the hashes of the mesh, which a run must compare with its own before it resumes.
    pub mesh_digests: Option<[i64; 3]>,
    /// Likewise, a hash of the numbers that the case takes from other files.
    pub data_digest: Option<i64>,
    /// In a series, the time steps between two that are saved.
    pub save_interval: Option<u64>,
}
