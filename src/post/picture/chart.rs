//! Curves over one axis.

use colorous::CATEGORY10;

use super::axis::{Axis, Frame, Side};
use super::canvas::{Colour, LETTER, MARGIN, Picture, text_width};
use crate::post::extremes;
use crate::{Result, ensure_input};

const SIZE: [usize; 2] = [860, 520];
const GRID: Colour = [228; 3];
/// The length of a curve's sample in the legend.
const SAMPLE: usize = 30;
/// A curve of no more points has a dot at each.
const MOST_DOTS: usize = 61;

pub(crate) struct Chart {
    pub(crate) title: String,
    pub(crate) x: (String, Vec<f64>),
    /// A curve has a gap where it has no finite value.
    pub(crate) curves: Vec<(String, Vec<f64>)>,
    pub(crate) is_logarithmic: bool,
}

impl Chart {
    pub(crate) fn draw(&self) -> Result<Picture> {
        let (count, most) = (self.curves.len(), 2 * CATEGORY10.len());
        ensure_input!(count <= most, "{count} curves cannot be told apart; choose {most} with --column or --field");
        let values = self.curves.iter().flat_map(|(_, values)| values).copied();
        let [low, high] = extremes(values.filter(|&value| value > 0.0 || !self.is_logarithmic));
        ensure_input!(
            low <= high,
            "there are no values to plot in {}; the solver may have had nothing to do",
            self.title
        );
        let room = 0.04 * (high - low);
        let up =
            if self.is_logarithmic { Axis::logarithmic([low, high]) } else { Axis::linear([low - room, high + room]) };
        let (across, frame) = (Axis::linear(extremes(self.x.1.iter().copied())), Frame::beside(&up, SIZE));

        // A single curve gives its name to the axis, and needs no legend.
        let (name, legend) = if count == 1 { (&*self.curves[0].0, &[][..]) } else { ("", &self.curves[..]) };
        let left = frame.left + SIZE[0] + 2 * MARGIN;
        let width = legend.iter().map(|(name, _)| SAMPLE + MARGIN + text_width(name)).max().unwrap_or(0);
        let mut canvas = Picture::titled(&self.title, left + width, frame.bottom());
        for (value, _) in up.ticks(SIZE[1], Side::Left) {
            canvas.fill(frame.place([0.0, up.share(value)]).map(|at| at as usize), [SIZE[0], 1], GRID);
        }
        frame.draw(&mut canvas, [(&across, &self.x.0), (&up, name)]);
        for (k, (_, values)) in self.curves.iter().enumerate() {
            let points = self.x.1.iter().zip(values).map(|(&x, &y)| frame.place([across.share(x), up.share(y)]));
            for run in Vec::from_iter(points).split(|point| !(point[0] + point[1]).is_finite()) {
                run.windows(2).for_each(|ends| canvas.line([ends[0], ends[1]], 1.0, colour(k)));
                if values.len() <= MOST_DOTS || run.len() == 1 {
                    run.iter().for_each(|&point| canvas.line([point; 2], 2.6, colour(k)));
                }
            }
        }
        for (k, (name, _)) in legend.iter().enumerate() {
            let top = frame.top + k * (LETTER[1] + 2);
            canvas.fill([left, top + LETTER[1] / 2 - 2], [SAMPLE, 4], colour(k));
            canvas.text([left + SAMPLE + MARGIN, top], name);
        }
        Ok(canvas)
    }
}

/// Ten colours, and then their tints.
fn colour(curve: usize) -> Colour {
    let full = CATEGORY10[curve % CATEGORY10.len()].into_array();
    if curve < CATEGORY10.len() { full } else { full.map(|channel| 128 + channel / 2) }
}
