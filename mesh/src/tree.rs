//! Axis-aligned boxes, and a packed R-tree of them.
//!
//! Kamel and Faloutsos, "On packing R-trees", CIKM (1993): items that follow a Hilbert curve need
//! no sorting, as each run of them is compact. The cells of a mesh are in that order already.

use std::borrow::Borrow;
use std::ops::Range;

use nalgebra::Vector3;
use rayon::prelude::*;

use crate::hilbert;

/// The children of a node.
const FAN_OUT: usize = 8;

/// An axis-aligned box.
#[derive(Clone, Copy)]
pub struct BoundingBox {
    /// The lowest coordinates.
    pub low: [f64; 3],
    /// The highest.
    pub high: [f64; 3],
}

impl BoundingBox {
    pub(crate) const EMPTY: Self = Self { low: [f64::INFINITY; 3], high: [f64::NEG_INFINITY; 3] };

    /// The smallest that holds these points.
    pub fn around(points: impl IntoIterator<Item = impl Borrow<[f64; 3]>>) -> Self {
        points.into_iter().map(|x| Self { low: *x.borrow(), high: *x.borrow() }).fold(Self::EMPTY, Self::union)
    }

    #[inline]
    pub(crate) fn union(mut self, other: Self) -> Self {
        for axis in 0..3 {
            self.low[axis] = self.low[axis].min(other.low[axis]);
            self.high[axis] = self.high[axis].max(other.high[axis]);
        }
        self
    }

    /// With a margin on all sides.
    pub fn padded(self, margin: f64) -> Self {
        Self { low: self.low.map(|x| x - margin), high: self.high.map(|x| x + margin) }
    }

    /// Its length along an axis.
    pub fn side(&self, axis: usize) -> f64 {
        self.high[axis] - self.low[axis]
    }

    /// Its greatest length along any axis.
    pub fn longest_side(&self) -> f64 {
        (Vector3::from(self.high) - Vector3::from(self.low)).max()
    }

    /// Whether the two have a point in common.
    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        (0..3).all(|axis| self.low[axis] <= other.high[axis] && other.low[axis] <= self.high[axis])
    }
}

/// A search tree of points in any order. It sorts them along a Hilbert curve, and leaves out those that are not finite.
pub struct PointTree {
    indices: Vec<usize>,
    tree: BoxTree,
}

impl PointTree {
    /// The tree of these points.
    pub fn new(points: &[[f64; 3]]) -> Self {
        let mut indices = Vec::from_iter((0..points.len()).filter(|&i| points[i].iter().all(|x| x.is_finite())));
        let bounds_of = |&index: &usize| BoundingBox::around([points[index]]);
        let all = indices.iter().map(bounds_of).fold(BoundingBox::EMPTY, BoundingBox::union);
        let in_unit_cube = |point: [f64; 3]| (Vector3::from(point) - Vector3::from(all.low)) / all.longest_side();
        indices.par_sort_by_cached_key(|&index| hilbert::position(in_unit_cube(points[index]).into(), 3));
        Self { tree: BoxTree::new(indices.iter().map(bounds_of).collect()), indices }
    }

    /// The indices of the points in the box from `low` to `high`.
    pub fn within(&self, low: [f64; 3], high: [f64; 3]) -> impl Iterator<Item = usize> {
        self.tree.meeting(&BoundingBox { low, high }).into_iter().map(|item| self.indices[item])
    }
}

/// Finds the items whose boxes meet a given one.
pub struct BoxTree {
    /// The items' boxes come first. Each box of a later level holds `FAN_OUT` of the level before.
    levels: Vec<Vec<BoundingBox>>,
}

impl BoxTree {
    /// The tree of these boxes, of which neighbours in the list should be near each other.
    pub fn new(items: Vec<BoundingBox>) -> Self {
        let mut levels = vec![items];
        while let Some(level) = levels.last().filter(|level| level.len() > FAN_OUT) {
            let parent =
                |children: &[BoundingBox]| children.iter().copied().fold(BoundingBox::EMPTY, BoundingBox::union);
            levels.push(level.par_chunks(FAN_OUT).map(parent).collect());
        }
        Self { levels }
    }

    /// The box of an item.
    pub fn item(&self, index: usize) -> &BoundingBox {
        &self.levels[0][index]
    }

    /// The indices of the items that meet `bounds`, ascending.
    pub fn meeting(&self, bounds: &BoundingBox) -> Vec<usize> {
        let mut found = Vec::new();
        self.search(self.levels.len() - 1, 0..FAN_OUT, bounds, &mut found);
        found
    }

    fn search(&self, level: usize, nodes: Range<usize>, bounds: &BoundingBox, found: &mut Vec<usize>) {
        let boxes = &self.levels[level];
        for node in nodes.take_while(|&node| node < boxes.len()).filter(|&node| boxes[node].meets(bounds)) {
            if level == 0 {
                found.push(node);
            } else {
                self.search(level - 1, node * FAN_OUT..(node + 1) * FAN_OUT, bounds, found);
            }
        }
    }
}
