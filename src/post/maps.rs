//! The maps of a result's cells, in a form that is quick to evaluate at one point after another.

use std::ops::Range;
use std::sync::OnceLock;

use halogrid_cell::{CellPoints, Curve, Interpolator};
use halogrid_discretization::locate::{Cells, Image};
use halogrid_mesh::BoundingBox;

use crate::io::StoredMesh;
use crate::{Point, Shape};

/// How far a curved cell may bulge beyond its nodes, as a share of its size.
pub(super) const BULGE: f64 = 0.15;

pub(super) struct CellMaps<'a> {
    mesh: &'a StoredMesh,
    /// Above order 1, for each cell that has been used: its map, if it is curved.
    curves: Vec<OnceLock<Option<Box<Curve>>>>,
    interpolators: [OnceLock<Interpolator>; Shape::ALL.len()],
}

impl<'a> CellMaps<'a> {
    pub(super) fn new(mesh: &'a StoredMesh) -> Self {
        let count = if mesh.order() > 1 { mesh.shapes().len() } else { 0 };
        Self { mesh, curves: vec![OnceLock::new(); count], interpolators: Default::default() }
    }

    fn curve(&self, cell: usize) -> Option<&Curve> {
        let fit = || {
            let (mesh, shape) = (self.mesh, self.shape(cell));
            let new = || Interpolator::new(shape, mesh.order(), mesh.reference_nodes(shape));
            self.interpolators[shape as usize].get_or_init(new).through(mesh.points_of(cell))
        };
        self.curves.get(cell)?.get_or_init(|| self.mesh.is_curved(cell).then(fit)).as_deref()
    }
}

impl Cells for CellMaps<'_> {
    fn count(&self) -> usize {
        self.mesh.shapes().len()
    }

    fn shape(&self, cell: usize) -> Shape {
        self.mesh.shapes()[cell]
    }

    fn bounds(&self, cells: Range<usize>) -> BoundingBox {
        let nodes = BoundingBox::around(cells.clone().flat_map(|cell| self.mesh.points_of(cell)));
        // It would take long to ask each of many cells.
        let may_bulge = self.mesh.order() > 1 && (cells.len() > 1 || self.mesh.is_curved(cells.start));
        if may_bulge { nodes.padded(BULGE * nodes.longest_side()) } else { nodes }
    }

    fn map(&self, cell: usize) -> impl Fn(Point) -> Image {
        let shape = self.shape(cell);
        // The element of a pyramid has functions that a curve lacks, so the mesh evaluates such a cell itself.
        let is_curved_pyramid = shape == Shape::Pyramid && self.mesh.is_curved(cell);
        let curve = if shape == Shape::Pyramid { None } else { self.curve(cell) };
        let corners = CellPoints::from_iter(self.mesh.points_of(cell).take(shape.vertices().len()));
        move |at| match curve {
            Some(curve) => curve.whole().map(at),
            None if is_curved_pyramid => self.mesh.map(cell, at),
            None => shape.map(&corners, at),
        }
    }
}

/// Some cells, numbered by their place in the list.
pub(super) struct Listed<'a>(pub(super) &'a CellMaps<'a>, pub(super) &'a [usize]);

impl Cells for Listed<'_> {
    fn count(&self) -> usize {
        self.1.len()
    }

    fn shape(&self, item: usize) -> Shape {
        self.0.shape(self.1[item])
    }

    fn bounds(&self, items: Range<usize>) -> BoundingBox {
        let boxes = self.1[items].iter().map(|&cell| self.0.bounds(cell..cell + 1));
        BoundingBox::around(boxes.flat_map(|bounds| [bounds.low, bounds.high]))
    }

    fn map(&self, item: usize) -> impl Fn(Point) -> Image {
        self.0.map(self.1[item])
    }
}
