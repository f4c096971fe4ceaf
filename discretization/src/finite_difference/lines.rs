//! Walking a rank's points in lines along x, and sampling formulas on them.
//!
//! Places are counted in half steps from the wall, so that a link's midpoint has the same bits
//! from both of its ends, on whichever ranks those are.

use std::ops::Range;

use halogrid_mesh::Grid;
use rayon::prelude::*;

use crate::formula::{Formula, Sweep};

/// The points in one task. It is fixed, so that sums do not depend on the number of threads.
pub(super) const CHUNK: usize = 1 << 14;

/// Points that are consecutive both along x and in their slots.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// The index of the first point.
    pub(super) start: [usize; 3],
    pub(super) len: usize,
    /// The first point's place in its chunk.
    pub(super) offset: usize,
}

impl Line {
    /// The line's part of its chunk.
    pub(super) fn span(&self) -> Range<usize> {
        self.offset..self.offset + self.len
    }

    /// The place of the first point, moved by `halves` along `axis`.
    pub(super) fn place(&self, axis: usize, halves: isize) -> [usize; 3] {
        let mut place = self.start.map(|index| 2 * (index + 1));
        place[axis] = place[axis].wrapping_add_signed(halves);
        place
    }
}

/// The lines of each chunk of this rank's slots.
pub(super) fn chunks(grid: &Grid) -> impl IndexedParallelIterator<Item = impl Iterator<Item = Line> + Send> {
    let owned = grid.layout().owned_len();
    (0..owned).into_par_iter().step_by(CHUNK).map(move |first| {
        let line_from = move |offset: usize| {
            let left = CHUNK.min(owned - first) - offset;
            (left > 0).then(|| {
                let start = grid.index(first + offset);
                Line { start, len: grid.row_from(start).1.min(left), offset }
            })
        };
        std::iter::successors(line_from(0), move |line| line_from(line.span().end))
    })
}

/// The position of a place in a grid of this `shape`.
pub(super) fn position(shape: [usize; 3], place: [usize; 3]) -> [f64; 3] {
    [0, 1, 2].map(|axis| place[axis] as f64 / (2 * (shape[axis] + 1)) as f64)
}

/// A formula's values along the lines of a grid.
pub(super) struct Sampler<'a> {
    sweep: Sweep<'a>,
    shape: [usize; 3],
    /// The abscissas of the last line, and the place of the first.
    xs: Vec<f64>,
    first: usize,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(grid: &Grid, formula: &'a Formula) -> Self {
        Self { sweep: Sweep::new(formula), shape: grid.shape(), xs: Vec::new(), first: 0 }
    }

    /// The values at `len` places a whole step apart along x, beginning with `place`.
    pub(super) fn starting_at(&mut self, place: [usize; 3], len: usize) -> &[f64] {
        if (self.first, self.xs.len()) != (place[0], len) {
            let abscissa = |i| position(self.shape, [place[0] + 2 * i, 0, 0])[0];
            (self.first, self.xs) = (place[0], (0..len).map(abscissa).collect());
        }
        let [_, y, z] = position(self.shape, place);
        self.sweep.along(&self.xs, y, z)
    }

    /// The values at the points of `line`.
    pub(super) fn on(&mut self, line: &Line) -> &[f64] {
        self.starting_at(line.place(0, 0), line.len)
    }
}
