//! The maps of a result's cells, in a form that is quick to evaluate at one point after another.

use halogrid_cell::{CellPoints, Curve, Interpolator};

use crate::io::StoredMesh;
use crate::{Point, Shape};

pub(super) struct CellMaps<'a> {
    mesh: &'a StoredMesh,
    is_curved: Vec<bool>,
    /// For each shape that has curved cells.
    interpolators: [Option<Interpolator>; Shape::ALL.len()],
}

/// The map from a reference cell onto a cell.
pub(super) struct CellMap<'a> {
    pub(super) shape: Shape,
    form: Form<'a>,
}

enum Form<'a> {
    Straight(CellPoints),
    Curved(Box<Curve>),
    /// The element of a pyramid has functions that a [`Curve`] lacks, so the mesh evaluates this cell itself.
    CurvedPyramid(&'a StoredMesh, usize),
}

impl<'a> CellMaps<'a> {
    pub(super) fn new(mesh: &'a StoredMesh) -> Self {
        let is_curved = if mesh.order() > 1 { mesh.curved() } else { vec![false; mesh.shapes().len()] };
        let interpolators = Shape::ALL.map(|shape| {
            let mut cells = mesh.shapes().iter().zip(&is_curved);
            let is_needed = shape != Shape::Pyramid && cells.any(|(&own, &is_curved)| is_curved && own == shape);
            is_needed.then(|| Interpolator::new(shape, mesh.order(), mesh.reference_nodes(shape)))
        });
        Self { mesh, is_curved, interpolators }
    }

    pub(super) fn is_curved(&self, cell: usize) -> bool {
        self.is_curved[cell]
    }

    pub(super) fn of(&self, cell: usize) -> CellMap<'a> {
        let (shape, points) = (self.mesh.shapes()[cell], self.mesh.points_of(cell));
        let form = match &self.interpolators[shape as usize] {
            _ if !self.is_curved[cell] => Form::Straight(points.take(shape.vertices().len()).collect()),
            Some(interpolator) => Form::Curved(interpolator.through(points)),
            None => Form::CurvedPyramid(self.mesh, cell),
        };
        CellMap { shape, form }
    }
}

impl CellMap<'_> {
    /// The image of a reference point, and its derivatives along the reference axes.
    pub(super) fn at(&self, at: Point) -> (Point, [Point; 3]) {
        match &self.form {
            Form::Straight(corners) => self.shape.map(corners, at),
            Form::Curved(curve) => curve.whole().map(at),
            Form::CurvedPyramid(mesh, cell) => mesh.map(*cell, at),
        }
    }

    pub(super) fn is_affine(&self) -> bool {
        self.shape.is_simplex() && matches!(self.form, Form::Straight(_))
    }
}
