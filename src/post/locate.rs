//! Finding the cell that holds a point: a tree of boxes offers cells, and Newton's method tries them.

use std::sync::OnceLock;

use halogrid_mesh::{BoundingBox, BoxTree};
use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;

use super::maps::{CellMap, CellMaps};
use crate::Point;
use crate::io::StoredMesh;

/// How far outside a cell a point may lie, as a share of the cell's size.
pub(super) const SLACK: f64 = 1e-7;
/// How far a curved cell may bulge beyond its nodes, likewise.
pub(super) const BULGE: f64 = 0.15;

/// A point of a reference cell. A grid is one cell, in which a point is given by its position.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) cell: usize,
    pub(super) at: Point,
}

/// The cells of a mesh that reach into some region.
pub(super) struct Locator<'a> {
    maps: CellMaps<'a>,
    /// The index of each, and its map once it has been tried.
    cells: Vec<(usize, OnceLock<Box<CellMap<'a>>>)>,
    /// Their boxes. A result has the cells of each rank in the order of its mesh, which suits the tree.
    tree: BoxTree,
}

impl<'a> Locator<'a> {
    /// Where two of `cells` meet, the earlier one is found.
    pub(super) fn new(mesh: &'a StoredMesh, cells: impl ParallelIterator<Item = usize>, region: &BoundingBox) -> Self {
        let maps = CellMaps::new(mesh);
        let cells = cells.map(|cell| {
            let nodes = BoundingBox::around(mesh.points_of(cell));
            (cell, nodes.padded(nodes.longest_side() * if maps.is_curved(cell) { BULGE } else { SLACK }))
        });
        let cells = cells.filter(|(_, bounds)| bounds.meets(region));
        let (cells, boxes) = cells.map(|(cell, bounds)| ((cell, OnceLock::new()), bounds)).unzip();
        Self { maps, cells, tree: BoxTree::new(boxes) }
    }

    /// The place of each point of the region. Points come in runs that share a cell, so the last one is tried first.
    pub(super) fn find(&self, points: &[Point]) -> Vec<Option<Place>> {
        let mut last = None;
        let find = |&point: &Point| {
            let spot = BoundingBox::around([point]);
            let try_item = |item| Some((item, self.invert(item, point.into())?));
            let found = last.filter(|&item| self.tree.item(item).meets(&spot)).and_then(try_item);
            let (item, at) = found.or_else(|| self.tree.meeting(&spot).into_iter().find_map(try_item))?;
            last = Some(item);
            Some(Place { cell: self.cells[item].0, at })
        };
        points.iter().map(find).collect()
    }

    /// Each step solves least squares, as a cell may have fewer dimensions than the space.
    fn invert(&self, item: usize, target: Vector3<f64>) -> Option<Point> {
        let (cell, map) = &self.cells[item];
        let map = map.get_or_init(|| Box::new(self.maps.of(*cell)));
        let shape = map.shape;
        let mut at = Vector3::repeat(0.25);
        at.rows_range_mut(shape.dimension()..).fill(0.0);
        for _ in 0..30 {
            let (point, tangents) = map.at(at.into());
            let (jacobian, miss) = (Matrix3::from(tangents), target - Vector3::from(point));
            let mut metric = jacobian.tr_mul(&jacobian);
            (shape.dimension()..3).for_each(|axis| metric[(axis, axis)] = 1.0);
            let step = metric.try_inverse()? * jacobian.tr_mul(&miss);
            at += step;
            if step.norm() < SLACK || map.is_affine() {
                let is_on_cell = (miss - jacobian * step).norm() <= SLACK * self.tree.item(item).longest_side();
                return (is_on_cell && shape.contains(at.into(), SLACK)).then_some(at.into());
            }
        }
        None
    }
}
