//! Axis-aligned boxes, and a packed R-tree of them.
//!
//! Kamel and Faloutsos, "On packing R-trees", CIKM (1993): items that follow a Hilbert curve need
//! no sorting, as each run of them is compact. The cells of a mesh are in that order already.

use std::borrow::Borrow;
use std::ops::Range;

use halogrid_cell::arrays::{GRAIN, gather};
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
    #[inline]
    pub fn around(points: impl IntoIterator<Item = impl Borrow<[f64; 3]>>) -> Self {
        points.into_iter().map(|x| Self { low: *x.borrow(), high: *x.borrow() }).fold(Self::EMPTY, Self::union)
    }

    /// The same, by all threads.
    pub(crate) fn around_many(points: &[[f64; 3]]) -> Self {
        points.par_chunks(GRAIN).map(Self::around).reduce(|| Self::EMPTY, Self::union)
    }

    #[inline]
    pub(crate) fn union(mut self, other: Self) -> Self {
        for axis in 0..3 {
            // Unlike `f64::min`, a comparison is one instruction.
            self.low[axis] = if other.low[axis] < self.low[axis] { other.low[axis] } else { self.low[axis] };
            self.high[axis] = if other.high[axis] > self.high[axis] { other.high[axis] } else { self.high[axis] };
        }
        self
    }

    /// The smallest that holds these boxes.
    #[inline]
    fn enclosing(boxes: &[Self]) -> Self {
        boxes.iter().copied().fold(Self::EMPTY, Self::union)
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
        (0..3).fold(true, |meets, axis| {
            meets & (self.low[axis] <= other.high[axis]) & (other.low[axis] <= self.high[axis])
        })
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
        let indices = Vec::from_iter((0..points.len()).filter(|&i| points[i].iter().all(|x| x.is_finite())));
        let bounds_of = |&index: &usize| BoundingBox::around([points[index]]);
        let all = indices.iter().map(bounds_of).fold(BoundingBox::EMPTY, BoundingBox::union);
        let indices = gather(&indices, &hilbert::order(indices.len(), 3, all, |i| points[indices[i]]));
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
            levels.push(level.par_chunks(FAN_OUT).with_min_len(GRAIN).map(BoundingBox::enclosing).collect());
        }
        Self { levels }
    }

    /// The box of an item.
    #[inline]
    pub fn item(&self, index: usize) -> &BoundingBox {
        &self.levels[0][index]
    }

    /// The indices of the items that meet `bounds`, ascending.
    pub fn meeting(&self, bounds: &BoundingBox) -> Vec<usize> {
        let mut found = Vec::new();
        self.search(self.levels.len() - 1, 0..FAN_OUT, bounds, &mut found);
        found
    }

    /// The boxes of all items.
    pub(crate) fn items(&self) -> &[BoundingBox] {
        &self.levels[0]
    }

    /// Calls `visit(index, items)` for each of `boxes` that meets any items. It searches the tree once, and then shares
    /// out what it has found among ever shorter runs of the boxes, which should lie near each other.
    pub(crate) fn meeting_each(&self, boxes: &[BoundingBox], mut visit: impl FnMut(usize, &[usize])) {
        self.share_out(boxes, 0, &mut self.meeting(&BoundingBox::enclosing(boxes)), &mut visit);
    }

    /// `boxes` begin at index `first`, and meet no items but `near`, which end up in any order.
    fn share_out(
        &self,
        boxes: &[BoundingBox],
        first: usize,
        near: &mut [usize],
        visit: &mut impl FnMut(usize, &[usize]),
    ) {
        if near.is_empty() {
            return;
        }
        if boxes.len() == 1 {
            return visit(first, near);
        }
        let length = boxes.len().div_ceil(4);
        for (run, first) in boxes.chunks(length).zip((first..).step_by(length)) {
            let (bounds, mut count) = (BoundingBox::enclosing(run), 0);
            for i in 0..near.len() {
                let meets = self.item(near[i]).meets(&bounds);
                near.swap(count, i);
                count += usize::from(meets);
            }
            self.share_out(run, first, &mut near[..count], visit);
        }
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
