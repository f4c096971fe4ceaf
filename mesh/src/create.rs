//! The ways to get a mesh. Rank 0 makes it whole, and the others get only their parts.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use halogrid_cell::arrays::tabulate;
use halogrid_cell::{Element, Elements};
use halogrid_comm::{Comm, Result, ensure_input};
use rayon::prelude::*;

use crate::data::FileData;
use crate::distribute::distribute;
use crate::draft::Draft;
use crate::mesh::{MeshLevel, Origin};
use crate::{Mesh, MeshBuilder, Periodic, Shape};

impl Mesh {
    /// Reads a Gmsh, MFEM, VTK, VTU, XDMF, Exodus II, Abaqus, Nastran or Medit file, or has the program `gmsh` mesh a
    /// `.geo` or STEP file. Only rank 0 opens it.
    ///
    /// Parts that touch or overlap without sharing faces are refused, and faces that the file pairs as
    /// periodic are joined. A [`MeshBuilder`] has other choices.
    pub fn read(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        MeshBuilder::new().read(comm, path)
    }

    /// Like [`Mesh::read`], from the contents of a mesh file that refers to no others. Messages call it `name`.
    pub fn parse(comm: &Comm, name: &str, bytes: &[u8]) -> Result<Self> {
        MeshBuilder::new().parse(comm, name, bytes)
    }

    /// A mesh of the cells that rank 0 gives, each as a shape and indices of `points`.
    ///
    /// All cells and outer faces get the tag 1. Messages count the cells from 0.
    pub fn from_cells<V: AsRef<[usize]>>(
        comm: &Comm,
        points: &[[f64; 3]],
        cells: impl IntoIterator<Item = (Shape, V)>,
    ) -> Result<Self> {
        MeshBuilder::new().cells(comm, points, cells)
    }

    /// The box from the origin to `size`, as `counts` blocks that are each cut into cells of
    /// `shape`. Entries beyond its dimension are ignored. The walls are named `xmin` to `zmax`.
    pub fn cuboid(comm: &Comm, shape: Shape, counts: [usize; 3], size: [f64; 3]) -> Result<Self> {
        distribute(comm, |root| Draft::cuboid(shape, counts, size)?.into_mesh(root, "the box", &Periodic::Joined))
    }

    /// The same unrefined mesh with all coordinates times `factor`: 0.001 takes millimetres to metres.
    pub fn scaled(&self, factor: f64) -> Result<Self> {
        ensure_input!(self.refinements() == 0, "scale a mesh before refining it");
        ensure_input!((1e-20..=1e20).contains(&factor), "a mesh cannot be scaled by {factor}; give 1e-20 to 1e20");
        Ok(self.times(factor))
    }

    /// It shares all large arrays with this mesh but those that hold coordinates.
    fn times(&self, factor: f64) -> Self {
        let (level, mut file) = (&*self.0, self.unrefined().clone());
        file.curves.par_iter_mut().flatten_iter().for_each(|curve| curve.scale([factor; 3]));
        file.whole = file.whole.map(|whole| whole.times(factor));
        Self(Arc::new(MeshLevel {
            halos: level.halos.clone(),
            tables: level.tables.clone(),
            numberings: Vec::new(),
            shapes: level.shapes.clone(),
            points: tabulate(level.points.len(), |vertex| level.points[vertex].map(|x| x * factor)),
            sides: level.sides.clone(),
            sides_by_label: OnceLock::new(),
            hanging: level.hanging.clone(),
            properties: level.properties,
            origin: Origin::Unrefined(Box::new(file)),
        }))
    }

    /// The same unrefined mesh with its vertices and cells in random order, and each cell's own
    /// vertices rotated at random: a test of whatever must not depend on numbering.
    pub fn with_shuffled_vertices(&self, seed: u64) -> Result<Self> {
        ensure_input!(self.refinements() == 0, "shuffle a mesh before refining it");
        distribute(self.comm(), |root| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut draft = self.whole().draft();
            let mut renumbered = Vec::from_iter(0..draft.points.len() as u32);
            random.shuffle(&mut renumbered);
            let mut points = draft.points.clone();
            renumbered.iter().zip(&draft.points).for_each(|(&to, &point)| points[to as usize] = point);
            draft.renumber(points, &renumbered);
            let mut cells = Vec::from_iter(draft.cells.take().into_iter().zip(std::mem::take(&mut draft.data.indices)));
            random.shuffle(&mut cells);
            for (mut cell, index) in cells {
                draft.data.indices.push(index);
                for rotation in rotations(cell.shape).iter().cycle().take(8) {
                    (0..random.u8(..12)).for_each(|_| cell.permute(rotation));
                }
                draft.cells.push(cell);
            }
            draft.connect(root)
        })
    }

    /// The elements of a whole, unrefined mesh.
    pub(crate) fn draft(&self) -> Draft {
        let file = self.unrefined();
        let mut draft = Draft { points: self.points().to_vec(), properties: self.0.properties, ..Draft::default() };
        (draft.midpoints, draft.ties) = (file.midpoints.clone(), file.ties.clone());
        draft.facets.groups = file.facet_groups.clone();
        draft.cells = Elements {
            shapes: self.0.shapes.clone(),
            connectivity: self.connectivity(0).clone(),
            labels: file.labels.to_vec(),
            numbers: file.numbers.to_vec(),
            curves: file.curves.clone(),
            groups: file.cell_groups.clone(),
        };
        draft.data = FileData::clone(&file.data);
        draft.marked = file.marks.elements(&draft.cells);
        draft.facets.extend(
            self.0
                .sides
                .iter()
                .filter_map(|side| Some(Element::new(self.side_shape(side), self.side_vertices(side), side.label?, 0))),
        );
        draft
    }
}

/// Permutations of a shape's vertices that generate all its rotations.
fn rotations(shape: Shape) -> &'static [&'static [u8]] {
    match shape {
        Shape::Triangle => &[&[1, 2, 0]],
        Shape::Quadrilateral => &[&[1, 2, 3, 0]],
        Shape::Tetrahedron => &[&[1, 2, 0, 3], &[0, 2, 3, 1]],
        Shape::Hexahedron => &[&[1, 2, 3, 0, 5, 6, 7, 4], &[0, 3, 7, 4, 1, 2, 6, 5]],
        Shape::Pyramid => &[&[1, 2, 3, 0, 4]],
        Shape::Prism => &[&[1, 2, 0, 4, 5, 3], &[3, 5, 4, 0, 2, 1]],
        _ => &[],
    }
}
