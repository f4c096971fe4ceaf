//! Axis-aligned boxes, and a packed R-tree of them.
//!
//! Kamel and Faloutsos, "On packing R-trees", CIKM (1993): items that follow a Hilbert curve need
//! no sorting, as each run of them is compact. The cells of a mesh are in that order already.

use std::ops::Range;

use nalgebra::Vector3;
use rayon::prelude::*;

/// The children of a node.
const FAN_OUT: usize = 8;

/// An axis-aligned box.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    low: [f64; 3],
    high: [f64; 3],
}

impl Bounds {
    pub(super) const EMPTY: Self = Self { low: [f64::INFINITY; 3], high: [f64::NEG_INFINITY; 3] };

    pub(super) fn around(points: &[[f64; 3]]) -> Self {
        points.iter().map(|&point| Self { low: point, high: point }).fold(Self::EMPTY, Self::union)
    }

    pub(super) fn union(mut self, other: Self) -> Self {
        for axis in 0..3 {
            self.low[axis] = self.low[axis].min(other.low[axis]);
            self.high[axis] = self.high[axis].max(other.high[axis]);
        }
        self
    }

    pub(super) fn padded(self, margin: f64) -> Self {
        Self { low: self.low.map(|x| x - margin), high: self.high.map(|x| x + margin) }
    }

    pub(super) fn longest_side(&self) -> f64 {
        (Vector3::from(self.high) - Vector3::from(self.low)).max()
    }

    pub(super) fn meets(&self, other: &Self) -> bool {
        (0..3).all(|axis| self.low[axis] <= other.high[axis] && other.low[axis] <= self.high[axis])
    }
}

/// Finds the items whose boxes meet a given one.
pub(super) struct Tree {
    /// The items' boxes come first. Each box of a later level holds `FAN_OUT` of the level before.
    levels: Vec<Vec<Bounds>>,
}

impl Tree {
    pub(super) fn new(items: Vec<Bounds>) -> Self {
        let mut levels = vec![items];
        while let Some(level) = levels.last().filter(|level| level.len() > FAN_OUT) {
            let parent = |children: &[Bounds]| children.iter().copied().fold(Bounds::EMPTY, Bounds::union);
            levels.push(level.par_chunks(FAN_OUT).map(parent).collect());
        }
        Self { levels }
    }

    pub(super) fn item(&self, index: usize) -> &Bounds {
        &self.levels[0][index]
    }

    /// The indices of the items that meet `bounds`, ascending.
    pub(super) fn meeting(&self, bounds: &Bounds) -> Vec<usize> {
        let mut found = Vec::new();
        self.search(self.levels.len() - 1, 0..FAN_OUT, bounds, &mut found);
        found
    }

    fn search(&self, level: usize, nodes: Range<usize>, bounds: &Bounds, found: &mut Vec<usize>) {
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
