//! Finding the cell that holds a point: a tree of boxes offers cells, and Newton's method tries them.

use std::fmt;

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;

use super::AXES;
use super::sheet::{DIGITS, shown};
use crate::Point;
use crate::io::StoredMesh;

/// How far outside a cell a point may lie, as a share of the cell's size.
pub(super) const SLACK: f64 = 1e-7;
/// How far a curved cell may bulge beyond its nodes, likewise.
const BULGE: f64 = 0.15;
const LEAF_CELLS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct BoundingBox {
    pub(super) low: Point,
    pub(super) high: Point,
}

/// The cells of a mesh that reach into some region.
pub(super) struct Locator<'a> {
    mesh: &'a StoredMesh,
    cells: Vec<BoxedCell>,
    tree: BoxTree,
}

struct BoxedCell {
    index: usize,
    bounds: BoundingBox,
    is_curved: bool,
}

/// The box around some cells, and the trees of their first and their second half.
struct BoxTree(BoundingBox, Option<Box<[BoxTree; 2]>>);

impl BoundingBox {
    pub(super) fn around(points: impl IntoIterator<Item = Point>) -> Self {
        let empty = Self { low: [f64::INFINITY; 3], high: [f64::NEG_INFINITY; 3] };
        points.into_iter().fold(empty, |Self { low, high }, point| Self {
            low: std::array::from_fn(|axis| low[axis].min(point[axis])),
            high: std::array::from_fn(|axis| high[axis].max(point[axis])),
        })
    }

    pub(super) fn side(&self, axis: usize) -> f64 {
        self.high[axis] - self.low[axis]
    }

    fn size(&self) -> f64 {
        self.side(0).max(self.side(1)).max(self.side(2))
    }

    fn meets(&self, other: &Self) -> bool {
        (0..3).all(|axis| self.low[axis] <= other.high[axis] && other.low[axis] <= self.high[axis])
    }
}

impl fmt::Display for BoundingBox {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let side = |axis: usize| match [self.low[axis], self.high[axis]].map(|end| shown(end, DIGITS)) {
            [low, high] if low == high => format!("{} = {low}", AXES[axis]),
            [low, high] => format!("{} = {low} to {high}", AXES[axis]),
        };
        f.write_str(&[0, 1, 2].map(side).join(", "))
    }
}

impl<'a> Locator<'a> {
    pub(super) fn new(mesh: &'a StoredMesh, region: &BoundingBox) -> Self {
        let cells = mesh.curved().into_par_iter().enumerate().map(|(index, is_curved)| {
            let nodes = BoundingBox::around(mesh.points_of(index));
            let room = nodes.size() * if is_curved { BULGE } else { SLACK };
            let bounds = BoundingBox { low: nodes.low.map(|x| x - room), high: nodes.high.map(|x| x + room) };
            BoxedCell { index, bounds, is_curved }
        });
        let mut cells: Vec<_> = cells.filter(|cell| cell.bounds.meets(region)).collect();
        Self { mesh, tree: BoxTree::new(&mut cells), cells }
    }

    /// For each point of the region a cell that holds it, and its place in the reference cell. Points
    /// come in runs that share a cell, so the last one is tried first.
    pub(super) fn find(&self, points: &[Point]) -> impl Iterator<Item = Option<(usize, Point)>> {
        let mut last = None;
        points.iter().map(move |&point| {
            let point = &BoundingBox { low: point, high: point };
            let found = last.and_then(|cell| self.try_cell(cell, point));
            let (cell, at) = found.or_else(|| self.search(&self.tree, &self.cells, point))?;
            last = Some(cell);
            Some((cell.index, at))
        })
    }

    fn try_cell<'c>(&self, cell: &'c BoxedCell, point: &BoundingBox) -> Option<(&'c BoxedCell, Point)> {
        cell.bounds.meets(point).then(|| Some((cell, self.invert(cell, point.low.into())?)))?
    }

    fn search<'c>(
        &self,
        BoxTree(bounds, halves): &BoxTree,
        cells: &'c [BoxedCell],
        point: &BoundingBox,
    ) -> Option<(&'c BoxedCell, Point)> {
        if !bounds.meets(point) {
            return None;
        }
        let Some([first, second]) = halves.as_deref() else {
            return cells.iter().find_map(|cell| self.try_cell(cell, point));
        };
        let (below, above) = cells.split_at(cells.len() / 2);
        self.search(first, below, point).or_else(|| self.search(second, above, point))
    }

    /// Each step solves least squares, as a cell may have fewer dimensions than the space.
    fn invert(&self, cell: &BoxedCell, target: Vector3<f64>) -> Option<Point> {
        let (shape, mut corners) = (self.mesh.shapes()[cell.index], [[0.0; 3]; 8]);
        corners.iter_mut().zip(self.mesh.points_of(cell.index)).for_each(|(corner, point)| *corner = point);
        let mut at = Vector3::repeat(0.25);
        at.rows_range_mut(shape.dimension()..).fill(0.0);
        for _ in 0..30 {
            let (point, tangents) =
                if cell.is_curved { self.mesh.map(cell.index, at.into()) } else { shape.map(&corners, at.into()) };
            let (jacobian, miss) = (Matrix3::from(tangents), target - Vector3::from(point));
            let mut metric = jacobian.tr_mul(&jacobian);
            (shape.dimension()..3).for_each(|axis| metric[(axis, axis)] = 1.0);
            let step = metric.try_inverse()? * jacobian.tr_mul(&miss);
            at += step;
            if step.norm() < SLACK {
                let is_on_cell = (miss - jacobian * step).norm() <= SLACK * cell.bounds.size();
                return (is_on_cell && shape.contains(at.into(), SLACK)).then_some(at.into());
            }
        }
        None
    }
}

impl BoxTree {
    /// Splits the cells at their median along the longest side of their box.
    fn new(cells: &mut [BoxedCell]) -> Self {
        let bounds = BoundingBox::around(cells.iter().flat_map(|cell| [cell.bounds.low, cell.bounds.high]));
        if cells.len() <= LEAF_CELLS {
            return Self(bounds, None);
        }
        let (axis, middle) = ((0..3).position(|axis| bounds.side(axis) == bounds.size()).unwrap_or(0), cells.len() / 2);
        let key = |cell: &BoxedCell| cell.bounds.low[axis] + cell.bounds.high[axis];
        cells.select_nth_unstable_by(middle, |a, b| key(a).total_cmp(&key(b)));
        let (below, above) = cells.split_at_mut(middle);
        Self(bounds, Some(Box::new(rayon::join(|| Self::new(below), || Self::new(above)).into())))
    }
}
