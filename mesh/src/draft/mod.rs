//! A mesh as a file lists it, and the checks and repairs that make it fit for use.

mod orient;
mod pairs;
mod periodic;

use std::collections::HashMap;

use halogrid_cell::quadrature::rule;
use halogrid_cell::{Element, Elements, Midpoints, Pairing, mean, sorted_key};
use halogrid_comm::{Comm, Error, Result, ensure_input};
use halogrid_io::mesh::{Listing, MeshFile};
use nalgebra::Vector3;
use rayon::prelude::*;

use self::orient::FLAT;
pub(crate) use self::periodic::joined_vertices;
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
    /// The surfaces that may be joined to make a periodic mesh.
    pub(crate) pairings: Vec<Pairing>,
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
    /// Reads the contents of a mesh file. Messages call it `name`.
    pub(crate) fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        match MeshFile::parse(name, bytes)? {
            MeshFile::Listed(listing) => {
                let Listing { points, cells, facets, pairings, midpoints, is_nurbs, is_anisotropic } = *listing;
                let properties = Properties { is_nurbs, is_anisotropic, ..Properties::default() };
                Ok(Self { points, cells, facets, pairings, midpoints, properties })
            }
            MeshFile::Cuboid { shape, counts, size } => {
                Self::cuboid(shape, counts, size).map_err(|error| Error::Input(format!("{name}: {error}")))
            }
        }
    }

    /// The whole mesh on the one rank of `comm`, joined as `builder` says. Messages begin with `name`.
    pub(crate) fn finish(mut self, comm: &Comm, name: &str, builder: &MeshBuilder) -> Result<Mesh> {
        self.properties.may_touch = builder.touching == Some(Touching::Apart);
        let mesh = self.into_mesh(comm, name, &builder.periodic)?;
        mesh.resolve_contacts(comm, builder.touching).map_err(|error| Error::Input(format!("{name}: {error}")))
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
        self.properties.is_periodic = self.has_seams();
        ensure_input!(
            !self.properties.is_periodic || *periodic != Periodic::Apart,
            "its periodic faces are one in the file, and cannot be left apart; give a mesh that is not periodic"
        );
        if !self.properties.is_periodic {
            self.cells.merge_repeats();
        }
        self.drop_untagged_interfaces();
        self.cells.tag_if_untagged();
        self.facets.tag_if_untagged();
        let pairs = self.chosen_pairs(periodic)?;
        if !pairs.is_empty() {
            self.join_pairs(pairs)?;
            self.properties.is_periodic = true;
        }
        if self.properties.is_periodic {
            self.ensure_periods_are_wide()?;
        } else {
            // The points of its vertices determine a straight cell.
            for cell in &mut self.cells.list {
                cell.curve.take_if(|curve| curve.order() == 1);
            }
        }
        self.properties.order =
            self.cells.list.iter().flat_map(|cell| &cell.curve).fold(1, |order, curve| curve.order().max(order));
        self.properties.has_pyramids = self.cells.list.iter().any(|cell| cell.shape == Shape::Pyramid);
        self.facets.merge_repeats();
        let bounds = self.bounds();
        let size = bounds.longest_side();
        ensure_input!(size.is_finite(), "the coordinates are too large to compute with; scale the mesh");
        self.flatten(self.space_dimension(bounds));
        self.order_along_curve(bounds.low.into(), size);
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
        let is_interior = |facet: &Element| uses.get(&facet.key()).is_some_and(|uses| uses.len() > 1);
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

    /// The box around the corners, and around enough points inside curved cells.
    fn bounds(&self) -> BoundingBox {
        let rules = Shape::ALL.map(|shape| rule(shape, 2 * self.properties.order));
        let of_cell = |cell: &Element| {
            let cell = cell.geometry(&self.points);
            let inner = if cell.is_curved() { &rules[cell.shape as usize][..] } else { &[] };
            BoundingBox::around(inner.iter().map(|&(x, _)| cell.map(x.into()).0).chain(cell.corners.iter().copied()))
        };
        self.cells.list.par_iter().map(of_cell).reduce(|| BoundingBox::EMPTY, BoundingBox::union)
    }

    /// The number of coordinates that vary within these bounds, or that come before one that does.
    fn space_dimension(&self, bounds: BoundingBox) -> usize {
        let varies = |&axis: &usize| bounds.side(axis) / bounds.longest_side() > FLAT.recip();
        (self.dimension()..3).rfind(varies).map_or(self.dimension(), |axis| axis + 1)
    }

    /// Keeps that many `axes`: it lays a mesh of constant z at z = 0, and a line of constant y on the x axis.
    fn flatten(&mut self, axes: usize) {
        self.properties.space_dimension = axes;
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
            hilbert::position(((centre - low) / size).into(), self.properties.space_dimension)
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
