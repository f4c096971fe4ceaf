//! Finding the cell that holds a point: a tree of boxes offers cells, and Newton's method tries them.

use halogrid_mesh::{BoundingBox, BoxTree};
use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;

use crate::Point;
use crate::io::StoredMesh;

/// How far outside a cell a point may lie, as a share of the cell's size.
pub(super) const SLACK: f64 = 1e-7;
/// How far a curved cell may bulge beyond its nodes, likewise.
const BULGE: f64 = 0.15;

/// The cells of a mesh that reach into some region.
pub(super) struct Locator<'a> {
    mesh: &'a StoredMesh,
    /// The index of each, and whether it is curved.
    cells: Vec<(usize, bool)>,
    /// Their boxes. A result has the cells of each rank in the order of its mesh, which suits the tree.
    tree: BoxTree,
}

impl<'a> Locator<'a> {
    pub(super) fn new(mesh: &'a StoredMesh, region: &BoundingBox) -> Self {
        let cells = mesh.curved().into_par_iter().enumerate().map(|(cell, is_curved)| {
            let nodes = BoundingBox::around(mesh.points_of(cell));
            ((cell, is_curved), nodes.padded(nodes.longest_side() * if is_curved { BULGE } else { SLACK }))
        });
        let (cells, boxes) = cells.filter(|(_, bounds)| bounds.meets(region)).unzip();
        Self { mesh, cells, tree: BoxTree::new(boxes) }
    }

    /// For each point of the region a cell that holds it, and its place in the reference cell. Points
    /// come in runs that share a cell, so the last one is tried first.
    pub(super) fn find(&self, points: &[Point]) -> impl Iterator<Item = Option<(usize, Point)>> {
        let mut last = None;
        points.iter().map(move |&point| {
            let spot = BoundingBox::around([point]);
            let try_item = |item| Some((item, self.invert(item, point.into())?));
            let found = last.filter(|&item| self.tree.item(item).meets(&spot)).and_then(try_item);
            let (item, at) = found.or_else(|| self.tree.meeting(&spot).into_iter().find_map(try_item))?;
            last = Some(item);
            Some((self.cells[item].0, at))
        })
    }

    /// Each step solves least squares, as a cell may have fewer dimensions than the space.
    fn invert(&self, item: usize, target: Vector3<f64>) -> Option<Point> {
        let (cell, is_curved) = self.cells[item];
        let (shape, mut corners) = (self.mesh.shapes()[cell], [[0.0; 3]; 8]);
        corners.iter_mut().zip(self.mesh.points_of(cell)).for_each(|(corner, point)| *corner = point);
        let mut at = Vector3::repeat(0.25);
        at.rows_range_mut(shape.dimension()..).fill(0.0);
        for _ in 0..30 {
            let (point, tangents) =
                if is_curved { self.mesh.map(cell, at.into()) } else { shape.map(&corners, at.into()) };
            let (jacobian, miss) = (Matrix3::from(tangents), target - Vector3::from(point));
            let mut metric = jacobian.tr_mul(&jacobian);
            (shape.dimension()..3).for_each(|axis| metric[(axis, axis)] = 1.0);
            let step = metric.try_inverse()? * jacobian.tr_mul(&miss);
            at += step;
            if step.norm() < SLACK {
                let is_on_cell = (miss - jacobian * step).norm() <= SLACK * self.tree.item(item).longest_side();
                return (is_on_cell && shape.contains(at.into(), SLACK)).then_some(at.into());
            }
        }
        None
    }
}
