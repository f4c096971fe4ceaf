//! A mesh as a file lists it, and the checks and repairs that make it fit for use.

mod orient;
mod pairs;
mod periodic;

use std::collections::HashMap;

use halogrid_comm::{Comm, Error, Result, ensure_input};
use nalgebra::Vector3;
use rayon::prelude::*;

use self::orient::FLAT;
pub(crate) use self::pairs::Pairing;
pub(crate) use self::periodic::joined_vertices;
use crate::connect::sorted_key;
use crate::curve::{Curve, Frame};
use crate::geometry::{Geometry, mean};
use crate::groups::{Groups, Label};
use crate::hanging::Midpoints;
use crate::mesh::Traits;
use crate::quadrature::rule;
use crate::{Mesh, MeshBuilder, Periodic, Shape, Touching, hilbert};

/// The most cells before refinement, so that all their edges and neighbours have 32-bit indices.
pub(crate) const MAX_CELLS: usize = 1 << 28;

/// The most memory that a cell takes while it is being connected.
pub(crate) const BYTES_PER_CELL: f64 = 400.0;

/// A cell or a facet.
#[derive(Clone)]
pub(crate) struct Element {
    pub(crate) shape: Shape,
    /// Whether the file has it in the opposite orientation.
    pub(crate) mirrored: bool,
    pub(crate) label: Label,
    pub(crate) number: u64,
    /// Its map, unless the points of its vertices determine it.
    pub(crate) curve: Option<Box<Curve>>,
    corners: [u32; Shape::MAX_VERTICES],
}

impl Element {
    pub(crate) fn new(shape: Shape, vertices: impl IntoIterator<Item = u32>, label: Label, number: u64) -> Self {
        let mut corners = [0; Shape::MAX_VERTICES];
        corners.iter_mut().zip(vertices).for_each(|(corner, vertex)| *corner = vertex);
        Self { shape, mirrored: false, label, number, curve: None, corners }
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

    pub(crate) fn geometry(&self, points: &[[f64; 3]]) -> Geometry<'_> {
        Geometry::new(self.shape, self.curve.as_deref().map(Curve::whole), points, self.vertices())
    }

    /// Moves vertex `order[i]` to place `i`, by a symmetry of the shape.
    pub(crate) fn permute(&mut self, order: &[u8]) {
        self.corners = Self::new(self.shape, self.select(order), 0, 0).corners;
        if let Some(curve) = &mut self.curve {
            curve.restrict(&Frame::onto(self.shape, |corner| self.shape.vertices()[usize::from(order[corner])]));
        }
    }

    /// Exchanges its first two axes, or the ends of a segment.
    pub(crate) fn mirror(&mut self) {
        self.permute(match self.shape {
            Shape::Segment => &[1, 0],
            Shape::Quadrilateral | Shape::Hexahedron | Shape::Pyramid => &[0, 3, 2, 1, 4, 7, 6, 5],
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
    pub(crate) fn merge_repeats(&mut self) {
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
    /// The surfaces that may be joined to make a periodic mesh.
    pub(crate) pairings: Vec<Pairing>,
    /// In a non-conforming mesh, how the vertices came about.
    pub(crate) midpoints: Midpoints,
    pub(crate) traits: Traits,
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
    /// The elements of the highest dimension are the cells, and those of the next the facets.
    pub(crate) fn of_highest_dimension(points: Vec<[f64; 3]>, mut by_dimension: [Elements; 4]) -> Self {
        let top = by_dimension.iter().rposition(|elements| !elements.list.is_empty()).unwrap_or(0).max(1);
        let [cells, facets] = [top, top - 1].map(|d| std::mem::take(&mut by_dimension[d]));
        Self { points, cells, facets, ..Self::default() }
    }

    /// The whole mesh on the one rank of `comm`, joined as `builder` says. Messages begin with `name`.
    pub(crate) fn finish(mut self, comm: &Comm, name: &str, builder: &MeshBuilder) -> Result<Mesh> {
        self.traits.may_touch = builder.touching == Some(Touching::Apart);
        let mesh = self.into_mesh(comm, name, &builder.periodic)?;
        mesh.settle_contacts(comm, builder.touching).map_err(|error| Error::Input(format!("{name}: {error}")))
    }

    /// The same for cells that are known not to touch without sharing faces.
    pub(crate) fn into_mesh(mut self, comm: &Comm, name: &str, periodic: &Periodic) -> Result<Mesh> {
        let in_file = |error| Error::Input(format!("{name}: {error}"));
        self.prepare(periodic).map_err(in_file)?;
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

    fn prepare(&mut self, periodic: &Periodic) -> Result<()> {
        let count = self.cells.list.len();
        ensure_input!(count > 0, "there are no cells; mesh the geometry before saving it");
        ensure_input!(
            count <= MAX_CELLS,
            "{count} cells are more than the limit of {MAX_CELLS}; start coarser and refine"
        );
        ensure_input!(self.dimension() > 0, "points are not cells; give segments, faces or solids");
        self.traits.is_periodic = self.has_seams();
        ensure_input!(
            !self.traits.is_periodic || *periodic != Periodic::Apart,
            "its periodic faces are one in the file, and cannot be left apart; give a mesh that is not periodic"
        );
        if !self.traits.is_periodic {
            self.cells.merge_repeats();
        }
        self.drop_untagged_interfaces();
        self.cells.tag_if_untagged();
        self.facets.tag_if_untagged();
        let pairs = self.chosen_pairs(periodic)?;
        if !pairs.is_empty() {
            self.join_pairs(pairs)?;
            self.traits.is_periodic = true;
        }
        if self.traits.is_periodic {
            self.ensure_periods_are_wide()?;
        } else {
            self.cells.list.iter_mut().for_each(|cell| drop(cell.curve.take_if(|curve| curve.order() == 1)));
        }
        self.traits.order =
            self.cells.list.iter().flat_map(|cell| &cell.curve).fold(1, |order, curve| curve.order().max(order));
        self.traits.has_pyramids = self.cells.list.iter().any(|cell| cell.shape == Shape::Pyramid);
        self.facets.merge_repeats();
        let [low, high] = self.bounds();
        let size = (high - low).max();
        ensure_input!(size.is_finite(), "the coordinates are too large to compute with; scale the mesh");
        self.flatten(self.space_dimension([low, high]));
        self.order_along_curve(low, size);
        self.number_vertices();
        self.orient()
    }

    /// Gmsh saves all surfaces of a model that has no groups. Those between its volumes are no boundary.
    /// Converters to VTK give them a tag of 0 or −1.
    fn drop_untagged_interfaces(&mut self) {
        let tags = &self.facets.groups.tags;
        let is_untagged = |facet: &Element| tags[facet.label as usize].iter().all(|&tag| tag <= 0);
        let untagged = Vec::from_iter(self.facets.list.iter().filter(|facet| is_untagged(facet)));
        if untagged.is_empty() {
            return;
        }
        let uses = self.facets_among(untagged.into_iter().flat_map(Element::vertices).copied());
        let is_interior = |facet: &Element| {
            uses.get(&sorted_key(facet.vertices().iter().copied())).is_some_and(|uses| uses.len() > 1)
        };
        self.facets.list.retain(|facet| !(is_untagged(facet) && is_interior(facet)));
    }

    /// The facets that have only some of `vertices`, each with its uses as (cell, local facet).
    fn facets_among(&self, vertices: impl Iterator<Item = u32>) -> HashMap<[u32; 4], Vec<(usize, usize)>> {
        let mut is_among = vec![false; self.points.len()];
        vertices.for_each(|vertex| is_among[vertex as usize] = true);
        let (is_among, d) = (&is_among, self.dimension() - 1);
        let found = self.cells.list.par_iter().enumerate().flat_map_iter(|(index, cell)| {
            let facets = cell.shape.entities(d).iter().enumerate();
            let facets = facets.filter(|(_, corners)| cell.select(corners).all(|vertex| is_among[vertex as usize]));
            facets.map(move |(facet, corners)| (sorted_key(cell.select(corners)), (index, facet)))
        });
        let mut uses = HashMap::<_, Vec<_>>::new();
        found.collect::<Vec<_>>().into_iter().for_each(|(key, using)| uses.entry(key).or_default().push(using));
        uses
    }

    /// The lowest and highest coordinates of the corners, and of enough points inside curved cells.
    fn bounds(&self) -> [Vector3<f64>; 2] {
        let rules = Shape::ALL.map(|shape| rule(shape, 2 * self.traits.order));
        let join = |[low, high]: [Vector3<f64>; 2], [from, to]: [Vector3<f64>; 2]| [low.inf(&from), high.sup(&to)];
        let empty = || [f64::MAX, f64::MIN].map(Vector3::repeat);
        let of_cell = |cell: &Element| {
            let cell = cell.geometry(&self.points);
            let inner = if cell.is_curved() { &rules[cell.shape as usize][..] } else { &[] };
            let points = inner.iter().map(|&(x, _)| cell.map(x.into()).0).chain(cell.corners.iter().copied());
            points.map(|point| [point.into(); 2]).fold(empty(), join)
        };
        self.cells.list.par_iter().map(of_cell).reduce(empty, join)
    }

    /// The number of coordinates that vary within these bounds, or that come before one that does.
    fn space_dimension(&self, [low, high]: [Vector3<f64>; 2]) -> usize {
        let extent = (high - low) / (high - low).max();
        (self.dimension()..3).rfind(|&axis| extent[axis] > FLAT.recip()).map_or(self.dimension(), |axis| axis + 1)
    }

    /// Keeps that many `axes`: it lays a mesh of constant z at z = 0, and a line of constant y on the x axis.
    fn flatten(&mut self, axes: usize) {
        self.traits.space_dimension = axes;
        self.points.iter_mut().for_each(|point| point[axes..].fill(0.0));
        self.cells
            .list
            .iter_mut()
            .flat_map(|cell| &mut cell.curve)
            .for_each(|curve| curve.scale([0, 1, 2].map(|axis| f64::from(axis < axes))));
    }

    /// Sorts the cells along a Hilbert curve.
    fn order_along_curve(&mut self, low: Vector3<f64>, size: f64) {
        self.cells.list.par_sort_by_cached_key(|cell| {
            let centre = Vector3::from(mean(&cell.geometry(&self.points).corners));
            hilbert::position(((centre - low) / size).into(), self.traits.space_dimension)
        });
    }

    /// Numbers the vertices as the cells first use them, which drops unused ones.
    pub(crate) fn number_vertices(&mut self) {
        let (mut renumbered, mut points) = (vec![u32::MAX; self.points.len()], Vec::new());
        for &vertex in self.cells.list.iter().flat_map(Element::vertices) {
            if renumbered[vertex as usize] == u32::MAX {
                renumbered[vertex as usize] = points.len() as u32;
                points.push(self.points[vertex as usize]);
            }
        }
        self.renumber(points, &renumbered);
    }

    /// Replaces the points; vertex `v` becomes `renumbered[v]`.
    pub(crate) fn renumber(&mut self, points: Vec<[f64; 3]>, renumbered: &[u32]) {
        self.points = points;
        self.cells.list.par_iter_mut().chain(&mut self.facets.list).for_each(|element| {
            element.vertices_mut().iter_mut().for_each(|vertex| *vertex = renumbered[*vertex as usize]);
        });
        let kept = |vertex: u32| renumbered.get(vertex as usize).copied().filter(|&new| new != u32::MAX);
        let moved =
            |([a, b], middle): ([u32; 2], u32)| Some((sorted_key([kept(a)?, kept(b)?].into_iter()), kept(middle)?));
        self.midpoints = self.midpoints.drain().filter_map(moved).collect();
    }
}
