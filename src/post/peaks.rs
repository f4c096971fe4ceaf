//! The extremes of a field of high order, which may lie anywhere in a cell.

use crate::{Point, Shape};

/// How many of the cells with the highest samples are searched. More than meet at most vertices.
const CANDIDATES: usize = 64;
/// Below this step in the reference cell, only the best few are followed.
const FINE_STEP: f64 = 4e-3;
const FINALISTS: usize = 3;
const LAST_STEP: f64 = 1e-9;
/// The most moves with one length of step.
const MOST_MOVES: usize = 20;
/// A relative gain below this is none.
const ROUND_OFF: f64 = 1e-13;

/// The highest sample in a cell.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub(super) cell: usize,
    /// Its number among the cell's samples.
    pub(super) sample: usize,
    pub(super) value: f64,
}

/// The best place so far in a cell.
struct Peak {
    cell: usize,
    place: Point,
    value: f64,
    /// How much lower its neighbours at the last step were at most, which bounds what is left to gain.
    drop: f64,
}

/// The maximum of a function in the cells of `starts`, by a pattern search that begins with `step`. `place` tells
/// where a start lies in its reference cell, and `values` gives the function at such places of a cell.
pub(super) fn maximum(
    mut starts: Vec<Start>,
    shapes: &[Shape],
    mut step: f64,
    mut place: impl FnMut(&Start) -> Point,
    values: impl Fn(usize, &[Point]) -> Vec<f64>,
) -> f64 {
    starts.sort_by(|a, b| b.value.total_cmp(&a.value));
    let first = |start: &Start| Peak { cell: start.cell, place: place(start), value: start.value, drop: f64::INFINITY };
    let mut peaks = Vec::from_iter(starts.iter().take(CANDIDATES).map(first));
    let mut highest = f64::NEG_INFINITY;
    while !peaks.is_empty() {
        peaks.sort_by(|a, b| b.value.total_cmp(&a.value));
        highest = highest.max(peaks[0].value);
        peaks.retain(|peak| step > LAST_STEP && peak.value + peak.drop > highest + ROUND_OFF * highest.abs());
        if step < FINE_STEP {
            peaks.truncate(FINALISTS);
        }
        for peak in &mut peaks {
            peak.climb(shapes[peak.cell], step, &values);
        }
        step /= 2.0;
    }
    highest
}

impl Peak {
    /// Moves to the highest neighbour as long as there is a higher one, which along a ridge may be often.
    fn climb(&mut self, shape: Shape, step: f64, values: impl Fn(usize, &[Point]) -> Vec<f64>) {
        for _ in 0..MOST_MOVES {
            let (places, before) = (neighbours(shape, self.place, step), self.value);
            let mut lowest = before;
            for (&place, value) in places.iter().zip(values(self.cell, &places)) {
                lowest = lowest.min(value);
                if value > self.value + ROUND_OFF * self.value.abs() {
                    (self.place, self.value) = (place, value);
                }
            }
            self.drop = self.value - lowest;
            if self.value == before {
                return;
            }
        }
    }
}

/// A place in a reference cell, and those in it that are a step away along any of the axes.
fn neighbours(shape: Shape, place: Point, step: f64) -> Vec<Point> {
    let mut places = vec![place];
    for axis in 0..shape.dimension() {
        for index in 0..places.len() {
            for change in [-step, step] {
                let mut moved = places[index];
                moved[axis] += change;
                places.push(moved);
            }
        }
    }
    places.retain(|&own| own == place || shape.contains(own, 1e-14));
    places
}
