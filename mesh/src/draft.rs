//! A mesh as a file lists it, and the checks and repairs that make it fit for use.

use halogrid_comm::{Comm, Error, Result, ensure_input};
use rayon::prelude::*;

use crate::connect::sorted_key;
use crate::geometry::{condition_number, jacobian, mean};
use crate::groups::{Groups, Label};
use crate::mesh::CellPoints;
use crate::read::ONE_DIMENSION;
use crate::{Mesh, Shape, hilbert};

/// The most cells before refinement, so that all their edges and neighbours have 32-bit indices.
pub(crate) const MAX_CELLS: usize = 1 << 28;

/// A cell is flat if it is this many times wider than it is thick.
const FLAT: f64 = 1e10;

/// A cell or a facet.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub(crate) shape: Shape,
    /// Whether the file has it in the opposite orientation.
    pub(crate) mirrored: bool,
    pub(crate) label: Label,
    pub(crate) number: u64,
    corners: [u32; Shape::MAX_VERTICES],
}

impl Element {
    pub(crate) fn new(shape: Shape, vertices: impl IntoIterator<Item = u32>, label: Label, number: u64) -> Self {
        let mut corners = [0; Shape::MAX_VERTICES];
        corners.iter_mut().zip(vertices).for_each(|(corner, vertex)| *corner = vertex);
        Self { shape, mirrored: false, label, number, corners }
    }

    pub(crate) fn vertices(&self) -> &[u32] {
        &self.corners[..self.shape.vertices().len()]
    }

    pub(crate) fn vertices_mut(&mut self) -> &mut [u32] {
        &mut self.corners[..self.shape.vertices().len()]
    }

    /// Some of its vertices, by their local numbers.
    pub(crate) fn select(&self, corners: &[u8]) -> impl Iterator<Item = u32> {
        corners.iter().map(|&corner| self.corners[usize::from(corner)])
    }

    /// Moves vertex `order[i]` to place `i`.
    pub(crate) fn permute(&mut self, order: &[u8]) {
        self.corners = Self::new(self.shape, self.select(order), 0, 0).corners;
    }

    /// Exchanges its first two axes.
    fn mirror(&mut self) {
        self.mirrored = true;
        self.permute(match self.shape {
            Shape::Quadrilateral | Shape::Hexahedron => &[0, 3, 2, 1, 4, 7, 6, 5],
            _ => &[0, 2, 1, 3, 5, 4],
        });
    }
}

/// The elements of one dimension.
#[derive(Default)]
pub(crate) struct Elements {
    pub(crate) list: Vec<Element>,
    pub(crate) groups: Groups,
}

impl Elements {
    /// Makes one of those with the same vertices: Gmsh 2.2 lists an element once for each group.
    fn merge_repeats(&mut self) {
        let key = |element: &Element| sorted_key::<8>(element.vertices().iter().copied());
        let mut keys: Vec<_> = self.list.par_iter().map(key).enumerate().collect();
        keys.par_sort_unstable_by_key(|&(index, key)| (key, index));
        let mut repeated = vec![false; keys.len()];
        for same in keys.chunk_by(|a, b| a.1 == b.1).filter(|same| same.len() > 1) {
            let labels = same.iter().map(|&(index, _)| self.list[index].label);
            self.list[same[0].0].label = self.groups.union(labels);
            same[1..].iter().for_each(|&(index, _)| repeated[index] = true);
        }
        let mut repeated = repeated.into_iter();
        self.list.retain(|_| repeated.next() == Some(false));
    }

    fn tag_if_untagged(&mut self) {
        if self.groups.tags.iter().all(Vec::is_empty) {
            let label = self.groups.default_label();
            self.list.iter_mut().for_each(|element| element.label = label);
        }
    }
}

/// Points and elements. The elements' vertices are valid indices of points.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) points: Vec<[f64; 3]>,
    pub(crate) cells: Elements,
    pub(crate) facets: Elements,
}

/// "element 7", or "elements 7, 8, 9", with the first few of many.
pub(crate) fn name_elements(mut numbers: Vec<u64>) -> String {
    const SHOWN: usize = 10;
    numbers.sort_unstable();
    numbers.dedup();
    let shown: Vec<_> = numbers.iter().take(SHOWN).map(u64::to_string).collect();
    match numbers.len() {
        1 => format!("element {}", shown[0]),
        ..=SHOWN => format!("elements {}", shown.join(", ")),
        count => format!("elements {} and {} more", shown.join(", "), count - SHOWN),
    }
}

impl Draft {
    /// The whole mesh on the one rank of `comm`. Messages begin with `name`.
    pub(crate) fn finish(mut self, comm: &Comm, name: &str) -> Result<Mesh> {
        let in_file = |error| Error::Input(format!("{name}: {error}"));
        self.prepare().map_err(in_file)?;
        let mirrored = self.cells.list.iter().filter(|cell| cell.mirrored).count();
        let mesh = self.connect(comm).map_err(in_file)?;
        if mirrored > 0 {
            tracing::warn!("{name}: {mirrored} cells were listed in mirror image, and are reoriented");
        }
        Ok(mesh)
    }

    pub(crate) fn dimension(&self) -> usize {
        self.cells.list[0].shape.dimension()
    }

    fn prepare(&mut self) -> Result<()> {
        let count = self.cells.list.len();
        ensure_input!(count > 0, "there are no cells; mesh the geometry before saving it");
        ensure_input!(
            count <= MAX_CELLS,
            "{count} cells are more than the limit of {MAX_CELLS}; start coarser and refine"
        );
        ensure_input!(
            self.dimension() >= 2,
            "{ONE_DIMENSION} (in Gmsh, put its surfaces or volumes in a physical group)"
        );
        for elements in [&mut self.cells, &mut self.facets] {
            elements.merge_repeats();
            elements.tag_if_untagged();
        }
        self.order_along_curve()?;
        self.orient()
    }

    /// The cells for which `is_faulty` holds, named for a message.
    fn faulty(&self, is_faulty: impl Fn(&Element, &[[f64; 3]]) -> bool + Sync) -> Option<String> {
        let cells = self.cells.list.par_iter();
        let faulty = cells.filter(|cell| is_faulty(cell, &CellPoints::gather(&self.points, cell.vertices())));
        let numbers: Vec<_> = faulty.map(|cell| cell.number).collect();
        (!numbers.is_empty()).then(|| name_elements(numbers))
    }

    /// Sorts the cells along a Hilbert curve and numbers the vertices as the cells first use them,
    /// which drops unused ones. Lays a plane mesh at z = 0.
    fn order_along_curve(&mut self) -> Result<()> {
        let (mut low, mut high) = ([f64::MAX; 3], [f64::MIN; 3]);
        for &vertex in self.cells.list.iter().flat_map(Element::vertices) {
            for (axis, &x) in self.points[vertex as usize].iter().enumerate() {
                (low[axis], high[axis]) = (low[axis].min(x), high[axis].max(x));
            }
        }
        let size = (0..3).map(|axis| high[axis] - low[axis]).fold(0.0, f64::max);
        let dimension = self.dimension();
        if dimension == 2 {
            ensure_input!(
                high[2] - low[2] <= size / FLAT,
                "surface meshes are not supported; a 2D mesh must lie in a plane of constant z (if \
                 this is the skin of a Gmsh solid, mesh the volume and put it in a physical group)"
            );
            self.points.iter_mut().for_each(|point| point[2] = 0.0);
        }

        self.cells.list.par_sort_by_cached_key(|cell| {
            let centre = mean(&CellPoints::gather(&self.points, cell.vertices()));
            hilbert::position([0, 1, 2].map(|axis| (centre[axis] - low[axis]) / size), dimension)
        });
        let (mut renumbered, mut points) = (vec![u32::MAX; self.points.len()], Vec::new());
        for &vertex in self.cells.list.iter().flat_map(Element::vertices) {
            if renumbered[vertex as usize] == u32::MAX {
                renumbered[vertex as usize] = points.len() as u32;
                points.push(self.points[vertex as usize]);
            }
        }
        self.renumber(points, &renumbered);
        Ok(())
    }

    /// Replaces the points; vertex `v` becomes `renumbered[v]`.
    pub(crate) fn renumber(&mut self, points: Vec<[f64; 3]>, renumbered: &[u32]) {
        self.points = points;
        self.cells.list.par_iter_mut().chain(&mut self.facets.list).for_each(|element| {
            element.vertices_mut().iter_mut().for_each(|vertex| *vertex = renumbered[*vertex as usize]);
        });
    }

    /// Gives each cell a positive Jacobian determinant, at its centre and at its corners.
    fn orient(&mut self) -> Result<()> {
        let at_centre = |shape: Shape, points: &[_]| jacobian(shape, points, mean(shape.vertices()));
        let flat = self.faulty(|cell, points| {
            let repeats = |(i, point)| points[..i].contains(point);
            points.iter().enumerate().any(repeats) || condition_number(&at_centre(cell.shape, points)) > FLAT
        });
        if let Some(cells) = flat {
            return Err(Error::Input(format!(
                "the mesh is tangled: degenerate cells have zero volume or a repeated vertex \
                 ({cells}); mesh that part again"
            )));
        }

        self.cells.list.par_iter_mut().for_each(|cell| {
            let points = CellPoints::gather(&self.points, cell.vertices());
            if at_centre(cell.shape, &points).determinant() < 0.0 {
                cell.mirror();
            }
        });
        let twisted = self.faulty(|cell, points| {
            let shape = cell.shape;
            let folds = |&corner| {
                let jacobian = jacobian(shape, points, corner);
                jacobian.determinant() < 0.0 && condition_number(&jacobian) < FLAT
            };
            !shape.is_simplex() && shape.vertices().iter().any(folds)
        });
        twisted.map_or(Ok(()), |cells| {
            Err(Error::Input(format!(
                "the mesh is tangled: cells are inverted at a corner ({cells}); check the order of \
                 their vertices, or mesh that part again"
            )))
        })
    }
}
