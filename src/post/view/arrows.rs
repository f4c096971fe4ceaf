//! Arrows for a vector, evenly spread over an image.

use nalgebra::{Vector2, Vector3};

use super::image::Image;
use crate::post::field::SavedField;
use crate::post::picture::Arrow;
use crate::post::sheet::shown;

/// The side of the square of samples that gets one arrow, and the length of the longest and of the shortest.
const TILE: usize = 64;
const LONGEST: f64 = 56.0;
const SHORTEST: f64 = 8.0;
/// This share of the arrows is drawn to scale. The others are cut short, as a singularity would leave no room.
const TO_SCALE: f64 = 0.9;
/// A vector below this share of the largest is taken for zero.
const NOISE: f64 = 1e-10;

/// The arrows, of which a note tells the scale. With `is_uniform` they show only the direction.
pub(super) fn arrows(image: &Image, vector: &SavedField, is_uniform: bool, notes: &mut Vec<String>) -> Vec<Arrow> {
    vector.warn_if_inexact();
    let [width, height] = image.camera.size;
    let tiles = (0..height).step_by(TILE).flat_map(|top| (0..width).step_by(TILE).map(move |left| [left, top]));
    let samples = Vec::from_iter(tiles.filter_map(|corner| centre(image, corner)));
    let places =
        Vec::from_iter(samples.iter().map(|&[column, row]| image.hits[row * width + column].map(|hit| hit.place)));
    let mut found = Vec::new();
    for (sample, reading) in samples.into_iter().zip(vector.in_places(&places)) {
        let value = reading.map(|reading| Vector3::from_column_slice(&reading.value[..3]));
        found.extend(value.filter(|value| value.norm().is_normal()).map(|value| (sample, value)));
    }
    found.sort_by(|a, b| a.1.norm().total_cmp(&b.1.norm()));
    let largest = found.last().map_or(0.0, |(_, value)| value.norm());
    found.retain(|(_, value)| value.norm() > NOISE * largest);
    let Some(full) = found.get((TO_SCALE * found.len() as f64) as usize).map(|(_, value)| value.norm()) else {
        notes.push(format!("Arrows: {} is zero here", vector.name));
        return Vec::new();
    };
    notes.push(match is_uniform {
        true => format!("Arrows: the direction of {}", vector.name),
        false => format!("Arrows: {}, at full length from {}", vector.name, shown(full, 3)),
    });

    let arrow = |([column, row], value): ([usize; 2], Vector3<f64>)| {
        let size = if is_uniform { value.norm() } else { value.norm().max(full) };
        let (centre, way) =
            (Vector2::new(column as f64, row as f64), image.camera.direction((value / size).into()) * LONGEST);
        (way.norm() >= SHORTEST).then(|| Arrow { tail: centre - way / 2.0, tip: centre + way / 2.0 })
    };
    found.into_iter().filter_map(arrow).collect()
}

/// The centre of what the body covers of a tile, if that is a good part of it. So thin walls get arrows too.
fn centre(image: &Image, [left, top]: [usize; 2]) -> Option<[usize; 2]> {
    let [width, height] = image.camera.size;
    let samples =
        (top..height.min(top + TILE)).flat_map(|row| (left..width.min(left + TILE)).map(move |column| (column, row)));
    let covered = samples.filter(|(column, row)| image.hits[row * width + column].is_some());
    let [count, columns, rows] =
        covered.fold([0; 3], |sums, (column, row)| [sums[0] + 1, sums[1] + column, sums[2] + row]);
    (3 * count >= TILE * TILE).then(|| [columns / count, rows / count])
}
