//! A rank's part of an unstructured mesh.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use halogrid_cell::{AffineMap, CellCurve, CellPoints, Connectivity, Curve, Geometry, Groups, Label, Midpoints};
use halogrid_comm::{Comm, Halo, Result};
use serde::{Deserialize, Serialize};

use crate::data::FileData;
use crate::draft::Tie;
use crate::groups::Side;
use crate::hanging::Hanging;
use crate::marks::Marks;
use crate::refine::{Numbering, Template};
use crate::{Joins, Shape};

/// A mesh of one to three dimensions, spread over ranks. Cloning it is cheap.
///
/// A rank holds the cells that it owns, then as ghosts those that touch one of their vertices,
/// and those on which they hang.
/// A vertex, edge or face belongs to the lowest rank that owns a cell containing it.
#[derive(Clone)]
pub struct Mesh(pub(crate) Arc<MeshLevel>);

pub(crate) struct MeshLevel {
    /// The entities of each dimension, from vertices to cells. A whole mesh finds its edges and faces on first use.
    pub(crate) halos: Arc<[OnceLock<Halo>]>,
    /// The entities of each cell, for each dimension below the mesh's.
    pub(crate) tables: Arc<[OnceLock<Connectivity>]>,
    /// What fills those tables on first use, if this rank refined its part itself.
    pub(crate) numberings: Vec<Numbering>,
    pub(crate) shapes: Vec<Shape>,
    pub(crate) points: Vec<[f64; 3]>,
    /// Ordered by cell.
    pub(crate) sides: Vec<Side>,
    /// The indices of the sides with each label, from their first use.
    pub(crate) sides_by_label: OnceLock<Vec<Vec<u32>>>,
    /// Those of the owned cells.
    pub(crate) hanging: Vec<Hanging>,
    pub(crate) properties: Properties,
    pub(crate) origin: Origin,
}

/// What holds for the mesh as a whole, on all ranks and levels.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Properties {
    pub(crate) space_dimension: usize,
    /// The number of cells in the file.
    pub(crate) file_cells: usize,
    /// The highest degree of a cell's map.
    pub(crate) order: usize,
    pub(crate) is_periodic: bool,
    pub(crate) is_nurbs: bool,
    pub(crate) has_hanging_nodes: bool,
    /// Whether the file halved some solid cells along fewer than three axes.
    pub(crate) is_anisotropic: bool,
    pub(crate) has_pyramids: bool,
    /// Whether it is a surface like the Möbius strip.
    pub(crate) is_one_sided: bool,
    /// Whether parts were allowed to touch without sharing faces.
    pub(crate) may_touch: bool,
    pub(crate) joins: Joins,
}

impl Properties {
    /// Whether some cells need more than the points of their vertices.
    #[inline]
    pub(crate) fn has_curves(&self) -> bool {
        self.order > 1 || self.is_periodic
    }
}

/// Where the cells come from.
pub(crate) enum Origin {
    Unrefined(Box<Unrefined>),
    Refinement { coarser: Mesh, parents: Vec<u32>, embeddings: Vec<u8> },
}

/// What only the unrefined mesh stores.
#[derive(Clone, Default)]
pub(crate) struct Unrefined {
    pub(crate) cell_groups: Groups,
    pub(crate) facet_groups: Groups,
    pub(crate) marks: Marks,
    pub(crate) labels: Arc<Vec<Label>>,
    /// For each cell if [`Properties::has_curves`], and else empty.
    pub(crate) curves: Vec<Option<Box<Curve>>>,
    /// The numbers by which the file knows the cells.
    pub(crate) numbers: Arc<Vec<u64>>,
    /// In the whole mesh, the order and the arrays of the file.
    pub(crate) data: Arc<FileData>,
    /// In a part, where each cell is in the whole mesh.
    pub(crate) places: Arc<Vec<u32>>,
    /// In the whole mesh, what local refinement goes on from.
    pub(crate) midpoints: Midpoints,
    /// In the whole mesh, the periodic faces that hang on their images.
    pub(crate) ties: Vec<Tie>,
    /// On rank 0 of several, the mesh before it was split.
    pub(crate) whole: Option<Mesh>,
    /// In the whole mesh, the time that has gone into splitting it and sending out the parts.
    pub(crate) partition_seconds: Arc<Mutex<f64>>,
}

impl Mesh {
    /// The ranks that share the mesh.
    pub fn comm(&self) -> &Comm {
        self.entities(0).layout().comm()
    }

    /// That of the cells: 1, 2 or 3.
    #[inline]
    pub fn dimension(&self) -> usize {
        self.0.tables.len()
    }

    /// The number of coordinates: more than [`Mesh::dimension`] for a surface or a curve in space.
    #[inline]
    pub fn space_dimension(&self) -> usize {
        self.0.properties.space_dimension
    }

    /// The number of cells on all ranks.
    pub fn cell_count(&self) -> u64 {
        self.cells().layout().global_len()
    }

    /// The least and the greatest coordinate of any vertex along each axis. Collective.
    pub fn bounding_box(&self) -> Result<[[f64; 2]; 3]> {
        let join = |a: [[f64; 2]; 3], b: [[f64; 2]; 3]| [0, 1, 2].map(|i| [a[i][0].min(b[i][0]), a[i][1].max(b[i][1])]);
        let corners = self.points().iter().map(|point| point.map(|x| [x, x]));
        self.comm().all_reduce(corners.fold([[f64::MAX, f64::MIN]; 3], join), join)
    }

    /// How often the file's mesh was refined to give this one.
    pub fn refinements(&self) -> usize {
        self.levels().count() - 1
    }

    /// This mesh and all coarser ones, finest first.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |mesh| mesh.coarser())
    }

    pub(crate) fn unrefined(&self) -> &Unrefined {
        match &self.0.origin {
            Origin::Unrefined(file) => file,
            Origin::Refinement { coarser, .. } => coarser.unrefined(),
        }
    }

    /// The unrefined mesh with all its cells. Only rank 0 has it.
    pub(crate) fn whole(&self) -> &Self {
        match &self.0.origin {
            Origin::Unrefined(file) => file.whole.as_ref().unwrap_or(self),
            Origin::Refinement { coarser, .. } => coarser.whole(),
        }
    }

    #[inline(always)]
    pub(crate) fn geometry(&self, cell: usize) -> Geometry<'_> {
        Geometry::new(self.shape(cell), self.curve(cell), self.points(), self.cell_entities(cell, 0))
    }

    fn inherited_curve(&self, cell: usize) -> Option<CellCurve<'_>> {
        let Some(coarser) = self.coarser() else { return self.unrefined().curves[cell].as_deref().map(Curve::whole) };
        let (parent, corners) = self.parent(cell);
        let embedding = AffineMap::onto(self.shape(cell), |corner| corners[corner]);
        Some(embedding.pull_back(coarser.inherited_curve(parent as usize)?))
    }
}

/// This rank's cells and their vertices, edges and faces. Each is named by its *slot*, a local index in which the owned
/// ones come first, and then the ghosts.
impl Mesh {
    /// Whether this is a clone of `other`.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The local entities of dimension `d`, from 0 for vertices to the mesh's own for cells.
    ///
    /// Edges and faces may be worked out at the first call, without communication.
    #[inline]
    pub fn entities(&self, d: usize) -> &Halo {
        self.0.halos[d].get().unwrap_or_else(|| self.deferred_entities(d))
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
    /// Edges and faces may be worked out at the first call, without communication.
    #[inline]
    pub fn cell_entities(&self, cell: usize, d: usize) -> &[u32] {
        self.connectivity(d).row(cell, self.shape(cell), d)
    }

    /// The positions of the local vertices; z = 0 in the plane. A periodic vertex has one of its own.
    #[inline]
    pub fn points(&self) -> &[[f64; 3]] {
        &self.0.points
    }

    /// The positions of a cell's corners. The cell is positively oriented.
    #[inline]
    pub fn cell_points(&self, cell: usize) -> CellPoints {
        if self.is_periodic() {
            self.geometry(cell).corners
        } else {
            CellPoints::gather(self.points(), self.cell_entities(cell, 0))
        }
    }

    /// A cell's map, unless the [points](Mesh::points) of its vertices determine it.
    #[inline]
    pub fn curve(&self, cell: usize) -> Option<CellCurve<'_>> {
        if self.0.properties.has_curves() { self.inherited_curve(cell) } else { None }
    }

    /// The images of points of a cell's reference cell.
    pub fn place(&self, cell: usize, points: &[[f64; 3]]) -> impl Iterator<Item = [f64; 3]> {
        let geometry = self.geometry(cell);
        points.iter().map(move |&x| geometry.map(x).0)
    }

    /// The highest degree of a cell's map: 1 if all are straight-sided.
    pub fn geometry_order(&self) -> usize {
        self.0.properties.order
    }

    /// Whether opposite sides are joined, so that some unknowns stand for several points.
    #[inline]
    pub fn is_periodic(&self) -> bool {
        self.0.properties.is_periodic
    }

    /// Whether some cells are pyramids. Their ten children differ in shape, and their functions
    /// are not among their children's.
    pub fn has_pyramids(&self) -> bool {
        self.0.properties.has_pyramids
    }

    /// Whether the file gave NURBS patches.
    pub fn is_nurbs(&self) -> bool {
        self.0.properties.is_nurbs
    }

    /// Whether this is a surface with no continuous normal.
    pub fn is_one_sided(&self) -> bool {
        self.0.properties.is_one_sided
    }

    /// The mesh of which this is the refinement. It holds the parents of all local cells, as
    /// further ghosts if need be.
    pub fn coarser(&self) -> Option<&Self> {
        match &self.0.origin {
            Origin::Unrefined(_) => None,
            Origin::Refinement { coarser, .. } => Some(coarser),
        }
    }

    /// Whether each rank has made its cells from its own cells of [`Mesh::coarser`], so that they follow their parents'
    /// order. A mesh that was split after it was refined is not.
    pub fn is_refined_in_place(&self) -> bool {
        !self.0.numberings.is_empty()
    }

    /// A cell's parent in [`Mesh::coarser`], and its vertices in the parent's reference cell.
    /// A cell of an unrefined mesh is its own parent.
    #[inline]
    pub fn parent(&self, cell: usize) -> (u32, &'static [[f64; 3]]) {
        match &self.0.origin {
            Origin::Unrefined(_) => (cell as u32, self.shape(cell).vertices()),
            Origin::Refinement { coarser, parents, embeddings } => {
                (parents[cell], &Template::embedded(coarser.shape(parents[cell] as usize), embeddings[cell]).1.vertices)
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
