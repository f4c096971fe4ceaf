//! What each sample of a camera sees, and the values of a field there.

use halogrid_discretization::locate::Place;
use halogrid_mesh::BoundingBox;
use nalgebra::Vector3;
use rayon::prelude::*;

use super::camera::Camera;
use super::style::Plane;
use crate::Point;
use crate::post::field::{BATCH, SavedField};

/// How far outside a triangle a sample may lie, as a share of the triangle. It closes the gaps that round-off leaves.
const OVERLAP: f64 = 1e-7;

pub(super) struct Image<'a> {
    pub(super) camera: &'a Camera,
    /// Row after row, from the top.
    pub(super) hits: Vec<Option<Hit>>,
}

/// The nearest point of the body on the line of sight of a sample.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    pub(super) place: Place,
    /// Its coordinate towards the viewer.
    pub(super) nearness: f64,
    /// The unit normal on the viewer's side, in the camera's axes.
    pub(super) normal: Vector3<f32>,
}

impl<'a> Image<'a> {
    pub(super) fn new(camera: &'a Camera) -> Self {
        Self { camera, hits: vec![None; camera.size[0] * camera.size[1]] }
    }

    /// Puts a plane in front of all else, wherever `find` gives its points a place.
    pub(super) fn add_plane(
        &mut self,
        Plane { axis, level }: Plane,
        find: impl Fn(&[Point]) -> Vec<Option<Place>> + Sync,
    ) {
        let camera = self.camera;
        let normal = facing_viewer(camera.rotation.column(axis).into());
        self.hits.par_chunks_mut(BATCH).enumerate().for_each(|(batch, hits)| {
            let (mut samples, mut points) = (Vec::new(), Vec::new());
            for k in 0..hits.len() {
                let nearness = (level - camera.point(batch * BATCH + k, 0.0)[axis]) / camera.rotation[(2, axis)];
                let mut point = camera.point(batch * BATCH + k, nearness);
                point[axis] = level;
                if camera.zoom.meets(&BoundingBox::around([point])) {
                    samples.push((k, nearness));
                    points.push(point);
                }
            }
            for ((k, nearness), place) in samples.into_iter().zip(find(&points)) {
                hits[k] = place.map(|place| Hit { place, nearness, normal }).or(hits[k]);
            }
        });
    }

    /// Adds a triangle of a cell, as far as it is in `zoom` and not hidden. Each corner is a point of the reference
    /// cell with its position.
    pub(super) fn add_triangle(&mut self, cell: usize, corners: [(Point, Point); 3], zoom: &BoundingBox) {
        let camera = self.camera;
        let [a, b, c] = corners.map(|(_, point)| camera.project(point));
        let area = (b - a).xy().perp(&(c - a).xy());
        let [columns, rows] = [0, 1].map(|axis| {
            let (low, high) = (a[axis].min(b[axis]).min(c[axis]), a[axis].max(b[axis]).max(c[axis]));
            (low - OVERLAP).ceil() as usize..((high + OVERLAP + 1.0) as usize).min(camera.size[axis])
        });
        if columns.is_empty() || rows.is_empty() || area.abs() < OVERLAP {
            return;
        }
        let [p, q, r] = corners.map(|(_, point)| Vector3::from(point));
        let normal = facing_viewer(camera.rotation * (q - p).cross(&(r - p)).normalize());
        let [u, v, w] = corners.map(|(at, _)| Vector3::from(at));
        for (column, row) in rows.flat_map(|row| columns.clone().map(move |column| (column, row))) {
            let offset = nalgebra::Vector2::new(column as f64, row as f64) - a.xy();
            let (s, t) = (offset.perp(&(c - a).xy()) / area, (b - a).xy().perp(&offset) / area);
            if s.min(t).min(1.0 - s - t) < -OVERLAP {
                continue;
            }
            let (hit, nearness) = (&mut self.hits[row * camera.size[0] + column], a.z + s * (b - a).z + t * (c - a).z);
            let spot = BoundingBox::around([Point::from(p + s * (q - p) + t * (r - p))]);
            if hit.is_none_or(|hit| hit.nearness < nearness) && zoom.meets(&spot) {
                *hit =
                    Some(Hit { place: Place { cell, at: (u + s * (v - u) + t * (w - u)).into() }, nearness, normal });
            }
        }
    }

    /// A field's [scalar](SavedField::scalar) at each sample, or NaN where that sees nothing.
    ///
    /// It is evaluated at every other sample of every other row. A sample between those takes their mean if all see
    /// the same cell and the same plane of it, and is else evaluated too.
    pub(super) fn values(&self, field: &SavedField) -> Vec<f64> {
        field.warn_if_inexact();
        let [width, height] = self.camera.size;
        let between = |sample: usize| {
            let (hit, column, row) = (self.hits[sample].as_ref()?, sample % width, sample / width);
            let (across, down) = (column % 2, row % 2);
            if across + down == 0 || column + across == width || row + down == height {
                return None;
            }
            let first = sample - down * width - across;
            let around = [0, 2 * across, 2 * down * width, 2 * (down * width + across)].map(|offset| first + offset);
            let is_alike = |other: &Hit| other.place.cell == hit.place.cell && other.normal.dot(&hit.normal) > 0.99;
            around.iter().all(|&other| self.hits[other].as_ref().is_some_and(is_alike)).then_some(around)
        };
        let mut exact = vec![f64::NAN; self.hits.len()];
        exact.par_chunks_mut(BATCH).enumerate().for_each(|(batch, values)| {
            let samples = (batch * BATCH..).take(values.len());
            let places =
                samples.map(|sample| self.hits[sample].filter(|_| between(sample).is_none()).map(|hit| hit.place));
            for (value, reading) in values.iter_mut().zip(field.in_places(&Vec::from_iter(places))) {
                *value = reading.map_or(f64::NAN, |reading| field.scalar(&reading.value));
            }
        });
        let mean = |around: [usize; 4]| around.iter().map(|&sample| exact[sample] / 4.0).sum();
        (0..exact.len()).into_par_iter().map(|sample| between(sample).map_or(exact[sample], mean)).collect()
    }
}

fn facing_viewer(normal: Vector3<f64>) -> Vector3<f32> {
    (normal * normal.z.signum()).cast()
}
