//! A parallel projection onto the samples of an image.

use halogrid_mesh::BoundingBox;
use nalgebra::{Matrix3, Vector2, Vector3};

use super::body::{Body, overlap};
use super::style::Plane;
use crate::post::extremes;
use crate::post::picture::Frame;
use crate::{Point, Result, ensure_input};

/// The most pixels across and up, and the fewest, to which a slender slice is stretched.
const LARGEST: [f64; 2] = [900.0, 700.0];
const SMALLEST: f64 = 100.0;
/// The room around a surface or a deformed slice, as a share of its size.
const BORDER: f64 = 0.02;
/// The default direction to the viewer, along the two axes after the upright one, and along that.
const OBLIQUE: [f64; 3] = [1.0, -1.5, 1.0];

pub(super) struct Camera {
    /// Its rows point right, up and to the viewer.
    pub(super) rotation: Matrix3<f64>,
    /// The ranges that it sees to the right and upward.
    window: [[f64; 2]; 2],
    /// The samples across and up: two for each pixel.
    pub(super) size: [usize; 2],
    /// It sees only what lies in this box, whose sides may be infinite.
    pub(super) zoom: BoundingBox,
    /// If it sees a slice.
    pub(super) plane: Option<Plane>,
}

impl Camera {
    /// One that sees all that `bodies` have in `zoom` on a plane, or `None` if that has no area.
    pub(super) fn facing(bodies: &[&Body], zoom: BoundingBox, plane: Plane) -> Option<Self> {
        let (axes, mut bounds) = (other_axes(plane.axis), bounds_of(bodies));
        if bodies.len() > 1 {
            bounds = bounds.padded(BORDER * bounds.side(axes[0]).max(bounds.side(axes[1])));
        }
        let bounds = overlap(&bounds, &zoom);
        let rotation =
            Matrix3::from_rows(&[axes[0], axes[1], plane.axis].map(|axis| Vector3::ith(axis, 1.0).transpose()));
        let window = axes.map(|axis| [bounds.low[axis], bounds.high[axis]]);
        let size = pixels(window)?.map(|pixels| 2 * pixels.max(SMALLEST).round() as usize);
        Some(Self { rotation, window, size, zoom, plane: Some(plane) })
    }

    /// The same for their surface, as [`View::Surface`](super::View::Surface) describes it.
    pub(super) fn outside(
        bodies: &[&Body],
        zoom: BoundingBox,
        from: Option<Point>,
        up: Option<usize>,
    ) -> Result<Option<Self>> {
        let whole = bounds_of(bodies);
        let (bounds, rotation) = (overlap(&whole, &zoom), rotation(from, up, whole.side(2) == 0.0)?);
        let clamped =
            |point: &Point| Vector3::from_fn(|axis, _| point[axis].clamp(bounds.low[axis], bounds.high[axis]));
        let mut points = Vec::new();
        if (bounds.low, bounds.high) == (whole.low, whole.high) {
            bodies.iter().for_each(|body| body.for_each_point(|point| points.push(rotation * clamped(point))));
        } else {
            points.extend(corners(&bounds).map(|corner| rotation * Vector3::from(corner)));
        }
        let window = [0, 1].map(|axis| extremes(points.iter().map(|point| point[axis])));
        if pixels(window).is_none() {
            return Ok(None);
        }
        let border = BORDER * f64::max(window[0][1] - window[0][0], window[1][1] - window[1][0]);
        let window = window.map(|[low, high]| [low - border, high + border]);
        let size = pixels(window).map(|size| size.map(|pixels| 2 * pixels.round() as usize));
        Ok(size.map(|size| Self { rotation, window, size, zoom, plane: None }))
    }

    /// The distance between samples, across and up.
    pub(super) fn spacing(&self) -> [f64; 2] {
        [0, 1].map(|axis| (self.window[axis][1] - self.window[axis][0]) / self.size[axis] as f64)
    }

    /// The column and the row of a point, which are whole at the samples, and its nearness to the viewer.
    pub(super) fn project(&self, point: Point) -> Vector3<f64> {
        let (turned, [across, up]) = (self.rotation * Vector3::from(point), self.spacing());
        Vector3::new((turned.x - self.window[0][0]) / across - 0.5, (self.window[1][1] - turned.y) / up - 0.5, turned.z)
    }

    /// The inverse of that, at a sample.
    pub(super) fn point(&self, sample: usize, nearness: f64) -> Point {
        let ([column, row], [across, up]) = ([sample % self.size[0], sample / self.size[0]], self.spacing());
        let (x, y) = (self.window[0][0] + (column as f64 + 0.5) * across, self.window[1][1] - (row as f64 + 0.5) * up);
        self.rotation.tr_mul(&Vector3::new(x, y, nearness)).into()
    }

    /// The image of a vector, with rows counting down. It has the length of the vector's part in the image's plane.
    pub(super) fn direction(&self, vector: Point) -> Vector2<f64> {
        let (turned, [across, up]) = ((self.rotation * Vector3::from(vector)).xy(), self.spacing());
        let stretched = Vector2::new(turned.x / across, -turned.y / up);
        stretched.try_normalize(0.0).map_or(stretched, |unit| unit * turned.norm())
    }

    pub(super) fn frame(&self) -> Frame {
        match self.plane {
            Some(plane) => Frame::Axes([0, 1].map(|k| (other_axes(plane.axis)[k], self.window[k]))),
            None => Frame::Triad([0, 1, 2].map(|axis| self.direction(Vector3::ith(axis, 1.0).into()))),
        }
    }
}

/// The rows of a camera that lies in the direction `from`. A plane body is by default seen from above.
fn rotation(from: Option<Point>, up: Option<usize>, is_plane: bool) -> Result<Matrix3<f64>> {
    ensure_input!(up.is_none_or(|axis| axis < 3), "there is no such axis to point up; give 0, 1 or 2 for x, y or z");
    let oblique = |up: usize| std::array::from_fn(|axis| OBLIQUE[(axis + 2 - up) % 3]);
    let from = from.unwrap_or(if is_plane && up != Some(2) { [0.0, 0.0, 1.0] } else { oblique(up.unwrap_or(2)) });
    let toward = Vector3::from(from).normalize();
    ensure_input!(toward.norm() > 0.5, "{from:?} is no direction; give --from one such as 1,-1,1");
    let right = |up: usize| Vector3::ith(up, 1.0).cross(&toward).try_normalize(1e-6);
    let right = up.map_or_else(|| right(2).or_else(|| right(1)), right).unwrap_or_default();
    ensure_input!(right != Vector3::zeros(), "the axis of --up points at the viewer; give another");
    Ok(Matrix3::from_rows(&[right, toward.cross(&right), toward].map(|row| row.transpose())))
}

/// The pixels across and up that show a window to scale, unless it has no area.
fn pixels(window: [[f64; 2]; 2]) -> Option<[f64; 2]> {
    let sides = window.map(|[low, high]| high - low);
    let scale = (LARGEST[0] / sides[0]).min(LARGEST[1] / sides[1]);
    sides.iter().all(|&side| side > 0.0 && side.is_finite()).then(|| sides.map(|side| side * scale))
}

fn other_axes(axis: usize) -> [usize; 2] {
    [[1, 2], [0, 2], [0, 1]][axis]
}

fn bounds_of(bodies: &[&Body]) -> BoundingBox {
    BoundingBox::around(bodies.iter().flat_map(|body| [body.bounds.low, body.bounds.high]))
}

pub(super) fn corners(bounds: &BoundingBox) -> [Point; 8] {
    std::array::from_fn(|k| [0, 1, 2].map(|axis| if k >> axis & 1 == 0 { bounds.low[axis] } else { bounds.high[axis] }))
}
