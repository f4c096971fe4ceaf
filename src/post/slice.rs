//! A picture of a field on a plane. The field is evaluated at every pixel.

use colorous::VIRIDIS;

use super::picture::{Axis, BLACK, Frame, Picture, Side};
use super::sheet::{DIGITS, shown};
use super::snapshot::Snapshot;
use super::{AXES, extremes};
use crate::{Result, ensure_input};

/// The most pixels across and up, and the fewest, to which a slender domain is stretched.
const LARGEST: [f64; 2] = [900.0, 700.0];
const SMALLEST: f64 = 100.0;
/// The gap before the colour bar, its width and its least height.
const BAR: [usize; 3] = [44, 28, 260];

/// A plane across one of the axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plane {
    /// 0, 1 or 2 for x, y or z.
    pub axis: usize,
    /// The coordinate along it.
    pub level: f64,
}

impl Snapshot {
    /// Draws a scalar, or the norm of a vector or a tensor, with the borders between materials.
    ///
    /// The `plane` is by default the one through the middle, across the shortest side. The `range` of the colour bar
    /// is by default that of the values in the picture.
    pub fn slice(&self, name: &str, plane: Option<Plane>, range: Option<[f64; 2]>) -> Result<Picture> {
        let (bounds, field) = (self.bounds, self.field(name)?);
        let Plane { axis, level } = plane.unwrap_or_else(|| {
            let axis = (0..3).rev().min_by(|&a, &b| bounds.side(a).total_cmp(&bounds.side(b))).unwrap_or(2);
            Plane { axis, level: bounds.low[axis] + bounds.side(axis) / 2.0 }
        });
        ensure_input!(axis < 3, "there is no axis {axis}; give 0, 1 or 2 for x, y or z");
        let (axes, place) = ([[1, 2], [0, 2], [0, 1]][axis], format!("{} = {}", AXES[axis], shown(level, DIGITS)));
        let sides = axes.map(|axis| bounds.side(axis));
        ensure_input!(
            sides.iter().all(|&side| side > 0.0),
            "{self} has no area in the plane {place}, as it spans {}; take another --plane, or a `line`",
            self.extent()
        );
        let scale = (LARGEST[0] / sides[0]).min(LARGEST[1] / sides[1]);
        let [width, height] = sides.map(|side| (side * scale).max(SMALLEST).round() as usize);

        let pixels = (0..width * height).map(|pixel| [pixel % width, pixel / width]);
        let points = pixels.clone().map(|[column, row]| {
            let mut point = [level; 3];
            point[axes[0]] = bounds.low[axes[0]] + sides[0] * (column as f64 + 0.5) / width as f64;
            point[axes[1]] = bounds.high[axes[1]] - sides[1] * (row as f64 + 0.5) / height as f64;
            point
        });
        let readings = field.at(&Vec::from_iter(points));
        let found = extremes(readings.iter().flatten().map(|reading| field.scalar(&reading.value)));
        if found[0] > found[1] {
            return Err(self.outside(format!("the plane {place}")));
        }

        let [across, up] = axes.map(|axis| Axis::linear([bounds.low[axis], bounds.high[axis]]));
        let (colours, time) = (Axis::linear(range.unwrap_or(found)), self.time.map(|time| shown(time, DIGITS)));
        let title =
            [Some(field.scalar_name()), (bounds.side(axis) > 0.0).then_some(place), time.map(|t| format!("t = {t}"))];
        let title = Vec::from_iter(title.into_iter().flatten()).join(", ");
        let title = format!("{title}: {} to {}", shown(found[0], 4), shown(found[1], 4));
        let frame = Frame::beside(&up, [width, height]);
        let bar = Frame { left: frame.left + width + BAR[0], size: [BAR[1], height.max(BAR[2])], ..frame };
        let right = bar.left + BAR[1] + colours.label_room(bar.size[1]);
        let mut canvas = Picture::titled(&title, right, frame.bottom().max(bar.bottom() - 50));

        let material = |pixel: usize| readings[pixel].map(|reading| reading.part);
        for (pixel, [column, row]) in pixels.enumerate() {
            let is_border = (column > 0 && material(pixel - 1) != material(pixel))
                || (row > 0 && material(pixel - width) != material(pixel));
            let colour = readings[pixel].map(|reading| colour(colours.share(field.scalar(&reading.value))));
            if let Some(colour) = if is_border { Some(BLACK) } else { colour } {
                canvas.fill([frame.left + column, frame.top + row], [1, 1], colour);
            }
        }
        frame.draw(&mut canvas, [(&across, AXES[axes[0]]), (&up, AXES[axes[1]])]);
        for row in 0..bar.size[1] {
            canvas.fill([bar.left, bar.top + row], [BAR[1], 1], colour(1.0 - (row as f64 + 0.5) / bar.size[1] as f64));
        }
        bar.outline(&mut canvas);
        bar.mark(&mut canvas, &colours, Side::Right);
        Ok(canvas)
    }
}

/// Viridis is perceptually uniform, and keeps its order in grey.
fn colour(share: f64) -> [u8; 3] {
    VIRIDIS.eval_continuous(share.clamp(0.0, 1.0)).into_array()
}
