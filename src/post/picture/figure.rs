//! The image of a field, with its axes, its arrows and its colour bar.

use nalgebra::Vector2;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Area, Axes, Colour, Drawn, INK, LABEL_DROP, LINE, MARGIN, Picture, Scale, TICK, font, rgb};
use crate::post::AXES;

/// The gap before the colour bar, its width and its least height.
const BAR_GAP: i32 = 90;
const BAR_WIDTH: i32 = 56;
const BAR_HEIGHT: i32 = 560;
/// The length of an axis of a triad, and the side of the square that it needs with its letters.
const ARM: f64 = 90.0;
const TRIAD: i32 = 260;

pub(crate) struct Figure<'a> {
    pub(crate) title: String,
    pub(crate) notes: Vec<String>,
    /// The colours of `size` samples, row after row.
    pub(crate) image: Vec<Colour>,
    pub(crate) size: [usize; 2],
    pub(crate) frame: Frame,
    pub(crate) arrows: Vec<Arrow>,
    /// The scale of the colour bar, its colour for a value, and the values at which it has lines.
    pub(crate) scale: Scale,
    pub(crate) colour: &'a dyn Fn(f64) -> Colour,
    pub(crate) levels: &'a [f64],
}

/// What tells the coordinates in an image.
pub(crate) enum Frame {
    /// The axis that runs across it and the one that runs up, each with its range.
    Axes([(usize, [f64; 2]); 2]),
    /// The image of each unit vector, in a length of 1 if it lies in the plane of the image.
    Triad([Vector2<f64>; 3]),
}

pub(crate) struct Arrow {
    pub(crate) tail: Vector2<f64>,
    pub(crate) tip: Vector2<f64>,
}

impl Figure<'_> {
    pub(crate) fn draw(&self) -> Picture {
        let size @ [width, height] = self.size.map(|length| length as i32);
        let axes = match self.frame {
            Frame::Axes(axes) => {
                Some(Axes::new(axes.map(|(_, ends)| Scale::new(ends, false)), axes.map(|(axis, _)| AXES[axis]), size))
            }
            Frame::Triad(_) => None,
        };
        let [left, bottom] = axes.as_ref().map_or([TRIAD, 0], Axes::room);
        let bar_height = height.max(BAR_HEIGHT);
        let scale = match self.levels {
            [_, _, ..] => self.scale.clone().marked_at(self.levels, bar_height),
            _ => self.scale.clone().marked_up(bar_height),
        };
        let (bar_left, bar_width) = (left + width + BAR_GAP, BAR_WIDTH + scale.label_room());
        let whole = [bar_left + bar_width, (height + bottom).max(bar_height + MARGIN)];

        Picture::drawn(&self.title, &self.notes, whole, |area| {
            let plot = area.clone().shrink((left, 0), (width, height));
            let image = BitMapElement::with_ref((0, 0), (width as u32, height as u32), self.image.as_flattened());
            plot.draw(&image.ok_or("the image does not have its size")?)?;
            for arrow in &self.arrows {
                arrow.draw(&plot, [255; 3])?;
            }
            if let Some(axes) = &axes {
                outline(&axes.draw(area, None)?)?;
            }
            if let Frame::Triad(directions) = self.frame {
                draw_triad(&area.clone().shrink((0, bar_height - TRIAD), (TRIAD, TRIAD)), directions)?;
            }
            self.draw_bar(&area.clone().shrink((bar_left, 0), (bar_width, bar_height)), scale)
        })
    }

    fn draw_bar(&self, area: &Area, scale: Scale) -> Drawn {
        let mut builder = ChartBuilder::on(area);
        let mut chart = builder.right_y_label_area_size(scale.label_room()).build_cartesian_2d(0..1, scale.clone())?;
        let (bar, last) = (chart.plotting_area().strip_coord_spec(), area.dim_in_pixel().1 as i32 - 1);
        let stripe = |row, colour| bar.draw(&Rectangle::new([(0, row), (BAR_WIDTH, row + 1)], rgb(colour).filled()));
        for row in 0..=last {
            stripe(row, (self.colour)(scale.value(1.0 - f64::from(row) / f64::from(last))))?;
        }
        for level in self.levels {
            stripe(scale.map(level, (last, 0)), INK)?;
        }
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh().axis_style(rgb(INK).stroke_width(2)).set_all_tick_mark_size(TICK);
        mesh.y_label_offset(LABEL_DROP).label_style(font(LINE)).draw()?;
        outline(&bar)
    }
}

fn outline(area: &Area) -> Drawn {
    let (width, height) = area.dim_in_pixel();
    Ok(area.draw(&Rectangle::new([(0, 0), (width as i32 - 1, height as i32 - 1)], rgb(INK).stroke_width(2)))?)
}

/// An axis that points at the viewer, or nearly so, is left out.
fn draw_triad(area: &Area, directions: [Vector2<f64>; 3]) -> Drawn {
    let (centre, letter) =
        (Vector2::repeat(f64::from(TRIAD / 2)), font(LINE).pos(Pos::new(HPos::Center, VPos::Center)));
    for (name, direction) in AXES.into_iter().zip(directions).filter(|(_, direction)| direction.norm() > 0.15) {
        let tip = centre + ARM * direction;
        Arrow { tail: centre, tip }.draw(area, INK)?;
        area.draw_text(name, &letter, rounded(tip + 0.6 * f64::from(LINE) * direction.normalize()))?;
    }
    Ok(())
}

impl Arrow {
    /// It has a dark rim, and so shows on any colour.
    fn draw(&self, area: &Area, fill: Colour) -> Drawn {
        let length = (self.tip - self.tail).norm();
        let (along, head) = ((self.tip - self.tail) / length, f64::min(0.5 * length, 20.0));
        let (across, neck) = (Vector2::new(-along.y, along.x), self.tip - head * along);
        let [shaft, barb] = [0.13, 0.45].map(|share| share * head * across);
        let corners =
            [self.tail + shaft, neck + shaft, neck + barb, self.tip, neck - barb, neck - shaft, self.tail - shaft];
        let corners = corners.map(rounded);
        area.draw(&Polygon::new(corners, rgb(fill)))?;
        Ok(area.draw(&PathElement::new([&corners[..], &corners[..1]].concat(), rgb(INK)))?)
    }
}

fn rounded(point: Vector2<f64>) -> (i32, i32) {
    (point.x.round() as i32, point.y.round() as i32)
}
