//! A rank's part of an unstructured mesh.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock};

use halogrid_comm::{Comm, Halo};
use serde::{Deserialize, Serialize};

use crate::Shape;
use crate::groups::{Groups, Label, Side};
use crate::refine::{self, Numbering, Template};

/// A conforming mesh in two or three dimensions, spread over ranks. Cloning it is cheap.
///
/// A rank holds the cells that it owns, then as ghosts those that touch one of their vertices.
/// A vertex, edge or face belongs to the lowest rank that owns a cell containing it.
#[derive(Clone)]
pub struct Mesh(pub(crate) Arc<Level>);

pub(crate) struct Level {
    /// The entities of each dimension, from vertices to cells.
    pub(crate) halos: Vec<Halo>,
    /// The entities of each cell, for each dimension below the mesh's.
    pub(crate) tables: Vec<OnceLock<Table>>,
    /// What fills those tables on first use, if this rank refined its part itself.
    pub(crate) numberings: Vec<Numbering>,
    pub(crate) shapes: Vec<Shape>,
    pub(crate) points: Vec<[f64; 3]>,
    /// Ordered by cell.
    pub(crate) sides: Vec<Side>,
    pub(crate) origin: Origin,
}

/// Where the cells come from.
pub(crate) enum Origin {
    File(Box<File>),
    Refinement { coarser: Mesh, parents: Vec<u32>, embeddings: Vec<u8> },
}

/// What only the unrefined mesh stores.
pub(crate) struct File {
    pub(crate) cell_groups: Groups,
    pub(crate) facet_groups: Groups,
    pub(crate) labels: Vec<Label>,
    /// The numbers by which the file knows the cells.
    pub(crate) numbers: Vec<u64>,
    /// On rank 0 of several, the mesh before it was split.
    pub(crate) whole: Option<Mesh>,
    /// In the whole mesh, the time that has gone into splitting it and sending out the parts.
    pub(crate) partition_seconds: Mutex<f64>,
}

/// A row of slots for each cell. Rows are as long as the mesh's largest shape needs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Table {
    pub(crate) stride: usize,
    pub(crate) slots: Vec<u32>,
}

/// The positions of a cell's vertices.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct CellPoints {
    points: [[f64; 3]; Shape::MAX_VERTICES],
    len: usize,
}

impl CellPoints {
    #[inline]
    pub(crate) fn gather(points: &[[f64; 3]], vertices: &[u32]) -> Self {
        let mut cell = Self { points: Default::default(), len: vertices.len() };
        for (point, &vertex) in cell.points.iter_mut().zip(vertices) {
            *point = points[vertex as usize];
        }
        cell
    }
}

impl Deref for CellPoints {
    type Target = [[f64; 3]];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.points[..self.len]
    }
}

impl Mesh {
    /// The ranks that share the mesh.
    pub fn comm(&self) -> &Comm {
        self.0.halos[0].layout().comm()
    }

    /// 2 or 3.
    #[inline]
    pub fn dimension(&self) -> usize {
        self.0.tables.len()
    }

    /// The number of cells on all ranks.
    pub fn cell_count(&self) -> u64 {
        self.cells().layout().global_len()
    }

    /// How often the file's mesh was refined to give this one.
    pub fn refinements(&self) -> usize {
        self.levels().count() - 1
    }

    /// This mesh and all coarser ones, finest first.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |mesh| mesh.coarser())
    }

    pub(crate) fn file(&self) -> &File {
        match &self.0.origin {
            Origin::File(file) => file,
            Origin::Refinement { coarser, .. } => coarser.file(),
        }
    }

    /// The unrefined mesh with all its cells. Only rank 0 has it.
    pub(crate) fn whole(&self) -> &Self {
        match &self.0.origin {
            Origin::File(file) => file.whole.as_ref().unwrap_or(self),
            Origin::Refinement { coarser, .. } => coarser.whole(),
        }
    }

    #[inline]
    pub(crate) fn table(&self, d: usize) -> &Table {
        self.0.tables[d].get_or_init(|| refine::table_on_demand(self, d))
    }

    pub(crate) fn stride(&self, d: usize) -> usize {
        self.0.tables[d].get().map_or_else(|| self.0.numberings[d].stride, |table| table.stride)
    }
}

/// Cells and other entities are named by their slots: owned ones first, then ghosts.
#[doc(hidden)]
impl Mesh {
    /// Whether this is a clone of `other`.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The local entities of dimension `d`, from 0 for vertices to the mesh's own for cells.
    #[inline]
    pub fn entities(&self, d: usize) -> &Halo {
        &self.0.halos[d]
    }

    /// The local cells.
    #[inline]
    pub fn cells(&self) -> &Halo {
        self.entities(self.dimension())
    }

    /// A cell's shape.
    #[inline]
    pub fn shape(&self, cell: usize) -> Shape {
        self.0.shapes[cell]
    }

    /// A cell's entities of dimension `d`, in the order of [`Shape::entities`].
    ///
    /// A refined mesh works out its edges and faces at the first call, without communication.
    #[inline]
    pub fn cell_entities(&self, cell: usize, d: usize) -> &[u32] {
        let table = self.table(d);
        &table.slots[cell * table.stride..][..self.shape(cell).entities(d).len()]
    }

    /// The positions of the local vertices; z = 0 in two dimensions.
    #[inline]
    pub fn points(&self) -> &[[f64; 3]] {
        &self.0.points
    }

    /// The positions of a cell's vertices. The cell is positively oriented.
    #[inline]
    pub fn cell_points(&self, cell: usize) -> CellPoints {
        CellPoints::gather(self.points(), self.cell_entities(cell, 0))
    }

    /// The mesh of which this is the refinement. It holds the parents of all local cells, as
    /// further ghosts if need be.
    pub fn coarser(&self) -> Option<&Self> {
        match &self.0.origin {
            Origin::File(_) => None,
            Origin::Refinement { coarser, .. } => Some(coarser),
        }
    }

    /// A cell's parent in [`Mesh::coarser`], and its vertices in the parent's reference cell.
    /// A cell of an unrefined mesh is its own parent.
    #[inline]
    pub fn parent(&self, cell: usize) -> (u32, &'static [[f64; 3]]) {
        match &self.0.origin {
            Origin::File(_) => (cell as u32, self.shape(cell).vertices()),
            Origin::Refinement { parents, embeddings, .. } => {
                (parents[cell], &Template::embedded(self.shape(cell), embeddings[cell]).1.vertices)
            }
        }
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Mesh")
            .field("dimension", &self.dimension())
            .field("cells", &self.cell_count())
            .field("refinements", &self.refinements())
            .finish()
    }
}
