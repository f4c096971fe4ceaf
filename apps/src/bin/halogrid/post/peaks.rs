//! The extremes of a field of high order, which may lie anywhere in a cell.

use halogrid::{Point, Shape};

/// How many of the cells with the highest samples are searched. More than meet at most vertices.
const CANDIDATES: usize = 64;
/// Below this step in the reference cell, only the best few are followed.
const FINE_STEP: f64 = 1e-3;
const FINALISTS: usize = 3;
const LAST_STEP: f64 = 1e-10;

/// The best place so far in a cell.
struct Peak {
    cell: usize,
    place: Point,
    value: f64,
    /// How much lower its neighbours at the last step were at most, which bounds what is left to gain.
    drop: f64,
}

/// The maximum of a function over `cells`, of which each comes with its highest sample, by a pattern search.
/// `values` gives the function at reference points of a cell, and `samples` those that were taken in a shape.
pub(super) fn maximum(
    mut cells: Vec<(usize, f64)>,
    shapes: &[Shape],
    samples: impl Fn(Shape) -> Vec<Point>,
    values: impl Fn(usize, &[Point]) -> Vec<f64>,
) -> f64 {
    cells.sort_by(|a, b| b.1.total_cmp(&a.1));
    let best_of = |cell: usize, places: Vec<Point>| {
        let values = values(cell, &places);
        let best = (0..places.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0);
        let lowest = values.iter().copied().fold(f64::INFINITY, f64::min);
        Peak { cell, place: places[best], value: values[best], drop: values[best] - lowest }
    };
    let mut peaks =
        Vec::from_iter(cells.iter().take(CANDIDATES).map(|&(cell, _)| best_of(cell, samples(shapes[cell]))));
    let (mut step, mut highest) = (0.25, f64::NEG_INFINITY);
    while !peaks.is_empty() {
        peaks.sort_by(|a, b| b.value.total_cmp(&a.value));
        highest = highest.max(peaks[0].value);
        peaks.retain(|peak| step > LAST_STEP && peak.value + peak.drop > highest + 1e-13 * highest.abs());
        if step < FINE_STEP {
            peaks.truncate(FINALISTS);
        }
        for peak in &mut peaks {
            // It may have to go a long way along a ridge.
            for _ in 0..50 {
                let before = peak.value;
                *peak = best_of(peak.cell, neighbours(shapes[peak.cell], peak.place, step));
                if peak.value <= before {
                    break;
                }
            }
        }
        step /= 2.0;
    }
    highest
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
