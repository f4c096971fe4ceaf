//! Curves over one axis.

use colorous::CATEGORY10;
use plotters::prelude::*;

use super::{Area, Axes, Colour, Drawn, LINE, MARGIN, Picture, Scale, TICK, font, rgb, shortened, text_width};
use crate::{Error, Result, ensure_input};

const SIZE: [i32; 2] = [1720, 1080];
const GRID: Colour = [228; 3];
/// The length of a curve's sample in the legend.
const SAMPLE: i32 = 60;
/// A curve of no more points has a dot at each.
const MOST_DOTS: usize = 61;

/// Curves over one axis.
pub struct Chart {
    /// The text above it.
    pub title: String,
    /// Whether the horizontal and the vertical axis are logarithmic. Values that are not positive are then left out.
    pub is_logarithmic: [bool; 2],
    pub(crate) x: (String, Vec<f64>),
    /// A curve has a gap where it has no finite value.
    pub(crate) curves: Vec<(String, Vec<f64>)>,
}

impl Chart {
    /// Draws it, with a legend if it has several curves.
    pub fn draw(&self) -> Result<Picture> {
        let (count, most) = (self.curves.len(), 2 * CATEGORY10.len());
        ensure_input!(count <= most, "{count} curves cannot be told apart; choose {most} with --column or --field");
        let across = Scale::around(self.x.1.iter().copied(), self.is_logarithmic[0]);
        let up = Scale::around(self.curves.iter().flat_map(|(_, values)| values).copied(), self.is_logarithmic[1]);
        let (Some(across), Some(up)) = (across, up) else {
            let kind = if self.is_logarithmic.contains(&true) { "positive values" } else { "values" };
            let title = &self.title;
            return Err(Error::Input(format!(
                "there are no {kind} to plot in {title}; the solver may have had nothing to do, or the scale \
                 must be linear"
            )));
        };

        // A single curve gives its name to the axis, and needs no legend.
        let (name, legend) = if count == 1 { (&*self.curves[0].0, &[][..]) } else { ("", &self.curves[..]) };
        let axes = Axes::new([across.padded(0.01), up.padded(0.04)], [&self.x.0, name], SIZE);
        let left = axes.room()[0] + SIZE[0] + MARGIN;
        let width = legend.iter().map(|(name, _)| SAMPLE + 2 * TICK + text_width(&shortened(name), LINE)).max();
        let size = [left + width.unwrap_or(MARGIN), SIZE[1] + axes.room()[1]];
        Ok(Picture::drawn(&self.title, &[], size, |area| {
            let plot = axes.draw(area, Some(GRID))?;
            for (k, (_, values)) in self.curves.iter().enumerate() {
                self.draw_curve(&plot, &axes.scales, values, colour(k))?;
            }
            for (k, (name, _)) in legend.iter().enumerate() {
                let top = k as i32 * (LINE + TICK);
                area.draw(&Rectangle::new([(left, top + 16), (left + SAMPLE, top + 24)], colour(k).filled()))?;
                area.draw_text(&shortened(name), &font(LINE), (left + SAMPLE + 2 * TICK, top))?;
            }
            Ok(())
        }))
    }

    fn draw_curve(&self, plot: &Area, [across, up]: &[Scale; 2], values: &[f64], colour: RGBColor) -> Drawn {
        let place = |(x, y): (&f64, &f64)| {
            let is_shown = (0.0..=1.0).contains(&across.share(*x)) && (0.0..=1.0).contains(&up.share(*y));
            is_shown.then(|| (across.map(x, (0, SIZE[0] - 1)), up.map(y, (SIZE[1] - 1, 0))))
        };
        let mut places = Vec::from_iter(self.x.1.iter().zip(values).map(place));
        places.dedup();
        for run in places.split(Option::is_none) {
            // Single segments with round joints avoid the spikes that a path has at its sharp corners.
            let run = Vec::from_iter(run.iter().flatten().copied());
            for ends in run.windows(2) {
                plot.draw(&PathElement::new(ends, colour.stroke_width(4)))?;
            }
            let radius = if values.len() <= MOST_DOTS || run.len() == 1 { 7 } else { 2 };
            for &point in &run {
                plot.draw(&Circle::new(point, radius, colour.filled()))?;
            }
        }
        Ok(())
    }
}

/// Ten colours, and then their tints.
fn colour(curve: usize) -> RGBColor {
    let full = CATEGORY10[curve % CATEGORY10.len()].into_array();
    rgb(if curve < CATEGORY10.len() { full } else { full.map(|channel| 128 + channel / 2) })
}
