//! Boxes around runs of cells, by which few evaluations of a formula's bounds find where it is rough.

use std::array::from_fn;
use std::ops::Range;

use halogrid_mesh::Mesh;
use rayon::prelude::*;

use super::Density;
use super::patch::{Part, open_box};
use crate::formula::Interval;
use crate::geometry::bounds;
use crate::space::runs;

/// The cells in a run, and the runs that make a longer one.
const FAN_OUT: usize = 32;

/// A box around some cells, and the most that one of them extends along each axis.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub(super) region: [Interval; 3],
    pub(super) cell: [f64; 3],
}

impl Batch {
    const EMPTY: Self = Self { region: [Interval::EMPTY; 3], cell: [0.0; 3] };

    #[inline]
    pub(super) fn single(region: [Interval; 3]) -> Self {
        Self { region, cell: region.map(Interval::width) }
    }

    #[inline]
    fn around(mesh: &Mesh, cell: usize) -> Self {
        Self::single(open_box(bounds(mesh, cell)))
    }

    #[inline]
    fn joined(self, other: Self) -> Self {
        Self {
            region: from_fn(|axis| self.region[axis].hull(other.region[axis])),
            cell: from_fn(|axis| self.cell[axis].max(other.cell[axis])),
        }
    }
}

/// The boxes of the runs of some cells, then of the runs of those, and so on up to a single one.
pub(crate) struct Boxes {
    count: usize,
    levels: Vec<Vec<Batch>>,
}

impl Boxes {
    /// For `count` items, each in some `cell`.
    pub(crate) fn new(mesh: &Mesh, count: usize, cell: impl Fn(usize) -> usize + Sync) -> Self {
        let around =
            |run: Range<usize>| run.map(|item| Batch::around(mesh, cell(item))).fold(Batch::EMPTY, Batch::joined);
        let mut levels = vec![runs(count, FAN_OUT).map(around).collect::<Vec<_>>()];
        while let Some(last) = levels.last().filter(|last| last.len() > 1) {
            let runs = last.chunks(FAN_OUT).map(|run| run.iter().copied().fold(Batch::EMPTY, Batch::joined));
            levels.push(runs.collect());
        }
        Self { count, levels }
    }

    /// The shortest runs that are wanted, as are all the longer ones around them.
    pub(super) fn runs(&self, is_wanted: impl Fn(&Batch) -> bool + Sync) -> Vec<Range<usize>> {
        let mut runs = vec![Range { start: 0, end: 1 }];
        for level in self.levels.iter().rev() {
            let numbers = runs.into_par_iter().flat_map_iter(|run| run.start..run.end.min(level.len()));
            let wanted = numbers.filter(|&number| is_wanted(&level[number]));
            runs = wanted.map(|number| number * FAN_OUT..(number + 1) * FAN_OUT).collect();
        }
        runs.into_iter().map(|run| run.start..run.end.min(self.count)).collect()
    }
}

/// Some parts of a mesh, with the boxes around them.
pub(super) struct PartTree {
    pub(super) parts: Vec<Part>,
    pub(super) boxes: Boxes,
}

impl PartTree {
    pub(super) fn new(mesh: &Mesh, parts: Vec<Part>) -> Self {
        Self { boxes: Boxes::new(mesh, parts.len(), |number| parts[number].0 as usize), parts }
    }

    /// The numbers of the parts in whose cells a density is rough, ascending. They do not depend on
    /// how the parts fall into runs.
    pub(super) fn rough_parts(&self, mesh: &Mesh, density: &Density) -> Vec<usize> {
        let numbers = self.boxes.runs(|batch| density.is_rough(batch)).into_par_iter().flat_map_iter(|run| run);
        numbers.filter(|&number| density.is_rough(&Batch::around(mesh, self.parts[number].0 as usize))).collect()
    }
}
