//! A mesh as a file lists it, and the checks and repairs that make it fit for use.

mod node_sets;
mod orient;
mod pairs;
mod periodic;
mod repeats;
mod ties;

use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::{GRAIN, gather, tabulate};
use halogrid_cell::quadrature::rule;
use halogrid_cell::{Elements, Midpoints, Pairing, mean, sorted_key};
use halogrid_comm::{Comm, Error, Result, ensure_input};
use halogrid_io::mesh::{MeshFile, NodeSet};
use nalgebra::Vector3;
use rayon::prelude::*;

use self::orient::FLAT;
pub(crate) use self::periodic::joined_vertices;
pub(crate) use self::repeats::merge_repeats;
pub(crate) use self::ties::Tie;
use crate::buckets::{atomics, indices, into_plain, lower};
use crate::data::FileData;
use crate::incidences::{Bucket, Cells, Incidences};
use crate::marks::MarkedElements;
use crate::mesh::Properties;
use crate::{BoundingBox, Mesh, MeshBuilder, Periodic, Shape, Touching, hilbert};

/// The most cells before refinement, so that all their edges and neighbours have 32-bit indices.
pub(crate) const MAX_CELLS: usize = 1 << 28;

/// The most memory that a cell takes while it is being connected.
pub(crate) const BYTES_PER_CELL: f64 = 400.0;

/// Points and elements. The elements' vertices are valid indices of points.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) points: Vec<[f64; 3]>,
    pub(crate) cells: Elements,
    pub(crate) facets: Elements,
    pub(crate) marked: MarkedElements,
    /// The groups that are still to be made of sets of nodes.
    pub(crate) node_sets: Vec<NodeSet>,
    pub(crate) data: FileData,
    /// Once the cells are oriented, whether the file has each in mirror image.
    pub(crate) mirrored: Vec<bool>,
    /// The surfaces that may be joined to make a periodic mesh.
    pub(crate) pairings: Vec<Pairing>,
    /// The periodic faces that hang on their images.
    pub(crate) ties: Vec<Tie>,
    /// In a non-conforming mesh, how the vertices came about.
    pub(crate) midpoints: Midpoints,
    pub(crate) properties: Properties,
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
    /// Messages call the file `name`.
    pub(crate) fn new(file: MeshFile, name: &str) -> Result<Self> {
        match file {
            MeshFile::Listed(file) => Ok(Self {
                points: file.points,
                cells: file.cells,
                facets: file.facets,
                marked: MarkedElements::new(file.marked),
                data: FileData { indices: Vec::new(), cell_arrays: file.cell_arrays, point_arrays: file.point_arrays },
                node_sets: file.node_sets,
                mirrored: Vec::new(),
                ties: Vec::new(),
                pairings: file.pairings,
                midpoints: file.midpoints,
                properties: Properties {
                    is_nurbs: file.is_nurbs,
                    is_anisotropic: file.is_anisotropic,
                    ..Properties::default()
                },
            }),
            MeshFile::Cuboid { shape, counts, size } => Self::cuboid(shape, counts, size).map_err(in_file(name)),
        }
    }

    /// The whole mesh on the one rank of `comm`, joined as `builder` says. Messages begin with `name`.
    pub(crate) fn finish(mut self, comm: &Comm, name: &str, builder: &MeshBuilder) -> Result<Mesh> {
        self.properties.may_touch = builder.touching == Some(Touching::Apart);
        let mesh = self.into_mesh(comm, name, &builder.periodic)?;
        mesh.resolve_contacts(comm, builder.touching).map_err(in_file(name))
    }

    /// The same for cells that are known not to touch without sharing faces.
    pub(crate) fn into_mesh(mut self, comm: &Comm, name: &str, periodic: &Periodic) -> Result<Mesh> {
        self.prepare(periodic).map_err(in_file(name))?;
        let mirrored = self.count_mirrored();
        let mesh = self.connect(comm).map_err(in_file(name))?;
        if mirrored > 0 {
            tracing::warn!("{name}: {mirrored} cells were listed in mirror image, and are reoriented");
        }
        Ok(mesh)
    }

    pub(crate) fn dimension(&self) -> usize {
        self.cells.shapes[0].dimension()
    }

    pub(crate) fn count_mirrored(&self) -> usize {
        self.mirrored.par_iter().with_min_len(GRAIN).filter(|&&is_mirrored| is_mirrored).count()
    }

    fn prepare(&mut self, periodic: &Periodic) -> Result<()> {
        let count = self.cells.len().max(self.facets.len());
        ensure_input!(!self.cells.is_empty(), "there are no cells; mesh the geometry before saving it");
        ensure_input!(
            count <= MAX_CELLS,
            "{count} cells are more than the limit of {MAX_CELLS}; start coarser and refine"
        );
        ensure_input!(self.dimension() > 0, "points are not cells; give segments, faces or solids");
        self.properties.is_periodic = self.has_seams();
        ensure_input!(
            !self.properties.is_periodic || *periodic != Periodic::Apart,
            "its periodic faces are one in the file, and cannot be left apart; give a mesh that is not periodic"
        );
        if !self.properties.is_periodic {
            let (count, repeats) = (self.cells.len(), merge_repeats(&mut self.cells));
            self.data.drop_repeats(count, &repeats);
        }
        self.properties.file_cells = self.cells.len();
        self.drop_untagged_interfaces();
        self.add_node_sets();
        self.cells.tag_if_untagged();
        self.facets.tag_if_untagged();
        let ties = self.chosen_pairs(periodic)?;
        if !ties.is_empty() {
            self.join_pairs(ties)?;
            self.properties.is_periodic = true;
        }
        if self.properties.is_periodic {
            self.ensure_periods_are_wide()?;
        } else {
            // The points of its vertices determine a straight cell.
            for curve in &mut self.cells.curves {
                curve.take_if(|curve| curve.order() == 1);
            }
        }
        self.properties.order =
            self.cells.curves.par_iter().flatten_iter().map(|curve| curve.order()).reduce(|| 1, usize::max);
        self.properties.has_pyramids =
            self.cells.shapes.par_chunks(GRAIN).any(|shapes| shapes.contains(&Shape::Pyramid));
        merge_repeats(&mut self.facets);
        let bounds = self.bounds();
        let size = bounds.longest_side();
        ensure_input!(size.is_finite(), "the coordinates are too large to compute with; scale the mesh");
        self.flatten(self.space_dimension(bounds));
        self.order_along_curve(bounds);
        self.number_vertices();
        self.orient()
    }

    /// Gmsh saves all surfaces of a model that has no groups. Those between its volumes are no boundary.
    /// Converters to VTK give them a tag of 0 or −1.
    fn drop_untagged_interfaces(&mut self) {
        let is_untagged = Vec::from_iter(self.facets.groups.tags.iter().map(|tags| tags.iter().all(|&tag| tag <= 0)));
        let is_untagged = |facet: usize| is_untagged[self.facets.labels[facet] as usize];
        let mut is_on_untagged = vec![false; self.points.len()];
        for facet in (0..self.facets.len()).filter(|&facet| is_untagged(facet)) {
            self.facets.vertices(facet).iter().for_each(|&vertex| is_on_untagged[vertex as usize] = true);
        }
        if !is_on_untagged.contains(&true) {
            return;
        }
        let cells = Cells::of(&self.cells, self.points.len());
        let facets = Incidences::among(cells, self.dimension() - 1, |vertex| is_on_untagged[vertex as usize]);
        let interfaces = |(facets, listed): (Bucket<4>, Bucket<4>)| {
            let interior =
                listed.uses().filter(|(_, listed)| facets.find(&listed.key).is_some_and(|facet| facet.uses > 1));
            Vec::from_iter(interior.map(|(using, _)| using.cell() as u32).filter(|&facet| is_untagged(facet as usize)))
        };
        let dropped: Vec<_> =
            facets.buckets().zip(self.listed_incidences().buckets()).flat_map_iter(interfaces).collect();
        self.facets.remove(&dropped);
    }

    /// The box around the corners, and around enough points inside curved cells.
    fn bounds(&self) -> BoundingBox {
        let all = BoundingBox::around_many(&self.points);
        if self.cells.curves.is_empty() && self.reaches_all_sides_of(all) {
            return all;
        }
        let rules = Shape::ALL.map(|shape| rule(shape, 2 * self.properties.order));
        let of_cell = |cell| {
            let cell = self.cells.geometry(cell, &self.points);
            let inner = if cell.is_curved() { &rules[cell.shape as usize][..] } else { &[] };
            BoundingBox::around(inner.iter().map(|&(x, _)| cell.map(x.into()).0).chain(cell.corners.iter().copied()))
        };
        indices(self.cells.len()).map(of_cell).reduce(|| BoundingBox::EMPTY, BoundingBox::union)
    }

    /// Whether the cells have a vertex on each side of the box around all points, as they do unless the file has stray
    /// points. A byte for each vertex misses the cache far less often than its point would.
    fn reaches_all_sides_of(&self, all: BoundingBox) -> bool {
        let sides = tabulate(self.points.len(), |vertex| {
            let x = self.points[vertex];
            (0..3).fold(0, |sides, i| sides << 2 | u8::from(x[i] == all.low[i]) << 1 | u8::from(x[i] == all.high[i]))
        });
        let of_cell =
            |cell| self.cells.vertices(cell).iter().fold(0, |of_cell, &vertex| of_cell | sides[vertex as usize]);
        indices(self.cells.len()).map(of_cell).reduce(|| 0, |a, b| a | b) == 0b11_11_11
    }

    /// The number of coordinates that vary within these bounds, or that come before one that does.
    fn space_dimension(&self, bounds: BoundingBox) -> usize {
        let varies = |&axis: &usize| bounds.side(axis) / bounds.longest_side() > FLAT.recip();
        (self.dimension()..3).rfind(varies).map_or(self.dimension(), |axis| axis + 1)
    }

    /// Keeps that many `axes`: it lays a mesh of constant z at z = 0, and a line of constant y on the x axis.
    fn flatten(&mut self, axes: usize) {
        self.properties.space_dimension = axes;
        if axes < 3 {
            self.points.par_iter_mut().with_min_len(GRAIN).for_each(|point| point[axes..].fill(0.0));
            let factors = [0, 1, 2].map(|axis| f64::from(axis < axes));
            self.cells.curves.par_iter_mut().flatten_iter().for_each(|curve| curve.scale(factors));
        }
    }

    /// Sorts the cells along a Hilbert curve.
    fn order_along_curve(&mut self, bounds: BoundingBox) {
        let order = hilbert::order(self.cells.len(), self.properties.space_dimension, bounds, |cell| {
            if self.cells.curve(cell).is_some() {
                return mean(&self.cells.geometry(cell, &self.points).corners);
            }
            let corners = self.cells.vertices(cell).iter().map(|&vertex| Vector3::from(self.points[vertex as usize]));
            (corners.clone().sum::<Vector3<f64>>() / corners.len() as f64).into()
        });
        self.cells.select(&order);
        self.data.indices = order;
    }

    /// Numbers the vertices as the cells first use them, which drops unused ones.
    pub(crate) fn number_vertices(&mut self) {
        let first_uses = atomics(self.points.len(), u32::MAX);
        indices(self.cells.len()).for_each(|cell| {
            for (&vertex, place) in self.cells.vertices(cell).iter().zip(cell * Shape::MAX_VERTICES..) {
                lower(&first_uses[vertex as usize], place as u32);
            }
        });
        let mut used =
            tabulate(self.points.len(), |vertex| u64::from(first_uses[vertex].load(Relaxed)) << 32 | vertex as u64);
        used.par_sort_unstable();
        let count = used.partition_point(|&key| key >> 32 < u32::MAX.into());
        let used = tabulate(count, |new| used[new] as u32);
        let renumbered = atomics(self.points.len(), u32::MAX);
        indices(count).for_each(|new| renumbered[used[new] as usize].store(new as u32, Relaxed));
        self.renumber(gather(&self.points, &used), &into_plain(renumbered));
    }

    /// Replaces the points; vertex `v` becomes `renumbered[v]`.
    pub(crate) fn renumber(&mut self, points: Vec<[f64; 3]>, renumbered: &[u32]) {
        self.points = points;
        self.cells.renumber(renumbered);
        self.facets.renumber(renumbered);
        self.marked.by_dimension.iter_mut().for_each(|elements| elements.renumber(renumbered));
        let tied = self.ties.iter_mut().flat_map(|tie| tie.0.as_flattened_mut());
        tied.for_each(|vertex| *vertex = renumbered[*vertex as usize]);
        self.data.renumber_vertices(self.points.len(), renumbered);
        let kept = |vertex: u32| renumbered.get(vertex as usize).copied().filter(|&new| new != u32::MAX);
        let moved =
            |([a, b], middle): ([u32; 2], u32)| Some((sorted_key([kept(a)?, kept(b)?].into_iter()), kept(middle)?));
        self.midpoints = self.midpoints.drain().filter_map(moved).collect();
    }
}

/// Puts a file's name before the message of an error in its contents.
fn in_file(name: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Input(message) => Error::Input(format!("{name}: {message}")),
        other => other,
    }
}
