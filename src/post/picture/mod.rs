//! Pictures, which plotters draws in memory with a font that is built in.
//!
//! Lengths are in samples, and rows count from the top. A pixel is the mean of 2 × 2 samples, which smooths the lines.

mod chart;
mod figure;
mod file;
mod scale;

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::register_font;

pub use self::chart::Chart;
pub(super) use self::figure::{Arrow, Figure, Frame};
pub(super) use self::file::PNG_FILE;
pub(super) use self::scale::Scale;

pub(super) type Colour = [u8; 3];
type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
type Drawn<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub(super) const INK: Colour = [32; 3];
const MARGIN: i32 = 40;
/// The height of a line of text, and of a title.
const LINE: i32 = 44;
const TITLE: i32 = 52;
/// The length of a tick. Its label is as far again from it.
const TICK: i32 = 10;
/// With this font, plotters sets a label too high by this much.
const LABEL_DROP: i32 = 7;
/// Text is cut off after this many letters.
const LONGEST_TEXT: usize = 100;

/// A view of a field or a chart, in pixels.
pub struct Picture {
    width: usize,
    pixels: Vec<Colour>,
}

impl Picture {
    /// What `draw` puts in an area of `size`, between a title and some lines of notes.
    fn drawn(title: &str, notes: &[String], size: [i32; 2], draw: impl FnOnce(&Area) -> Drawn) -> Self {
        let (title, notes) = (shortened(title), Vec::from_iter(notes.iter().map(|note| shortened(note))));
        let widths = notes.iter().map(|note| text_width(note, LINE)).chain([text_width(&title, TITLE), size[0]]);
        let (inner, top) = (widths.max().unwrap_or(0), 2 * MARGIN + TITLE);
        let outer = [inner + 2 * MARGIN, top + size[1] + notes.len() as i32 * (LINE + TICK) + MARGIN];
        let [width, height] = outer.map(|length| (length as usize).div_ceil(2));

        let mut samples = vec![[255; 3]; 4 * width * height];
        let backend = BitMapBackend::with_buffer(samples.as_flattened_mut(), (2 * width as u32, 2 * height as u32));
        let paint = |whole: Area| {
            whole.draw_text(&title, &font(TITLE), (MARGIN + (inner - text_width(&title, TITLE)) / 2, MARGIN))?;
            for (line, note) in (0..).zip(&notes) {
                whole.draw_text(note, &font(LINE), (MARGIN, top + size[1] + 2 * TICK + line * (LINE + TICK)))?;
            }
            // The area starts at an even sample, so that an image in it can line up with the pixels.
            draw(&whole.shrink((MARGIN + (inner - size[0]) / 4 * 2, top), (size[0], size[1])))
        };
        paint(backend.into_drawing_area()).expect("the buffer has the right size, and the font is there");

        let mean = |pixel: usize| {
            let first = 4 * width * (pixel / width) + 2 * (pixel % width);
            let block = [0, 1, 2 * width, 2 * width + 1].map(|offset| samples[first + offset]);
            [0, 1, 2].map(|c| ((block.iter().map(|sample| u16::from(sample[c])).sum::<u16>() + 2) / 4) as u8)
        };
        Self { width, pixels: (0..width * height).map(mean).collect() }
    }
}

fn rgb([red, green, blue]: Colour) -> RGBColor {
    RGBColor(red, green, blue)
}

fn font(height: i32) -> TextStyle<'static> {
    const NAME: &str = "DejaVu Sans";
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| assert!(register_font(NAME, FontStyle::Normal, dejavu::sans::regular()).is_ok()));
    (NAME, height).into_font().color(&rgb(INK))
}

fn text_width(text: &str, height: i32) -> i32 {
    font(height).font.box_size(text).map_or(0, |(width, _)| width as i32)
}

fn shortened(text: &str) -> String {
    let letters = text.chars().take(LONGEST_TEXT).map(|c| if c.is_control() { ' ' } else { c });
    letters.chain(text.chars().nth(LONGEST_TEXT).map(|_| '…')).collect()
}

/// Two labelled axes beside a plot of `size`.
struct Axes<'a> {
    scales: [Scale; 2],
    names: [&'a str; 2],
    size: [i32; 2],
}

impl<'a> Axes<'a> {
    fn new([across, up]: [Scale; 2], names: [&'a str; 2], size: [i32; 2]) -> Self {
        Self { scales: [across.marked_across(size[0]), up.marked_up(size[1])], names, size }
    }

    /// The room that their labels take on the left and at the bottom.
    fn room(&self) -> [i32; 2] {
        let name = if self.names[1].is_empty() { 0 } else { LINE + 2 * TICK };
        [self.scales[1].label_room() + name, 2 * LINE + 2 * TICK]
    }

    /// Draws them in the upper left of `area`, with a `grid` if there is a colour for it, and returns the plot.
    fn draw<'b>(&self, area: &Area<'b>, grid: Option<Colour>) -> Drawn<Area<'b>> {
        let ([left, bottom], [width, height], [across, up]) = (self.room(), self.size, self.scales.clone());
        let area = area.clone().shrink((0, 0), (left + width, height + bottom));
        let mut builder = ChartBuilder::on(&area);
        let mut chart = builder.y_label_area_size(left).x_label_area_size(bottom).build_cartesian_2d(across, up)?;
        let mut mesh = chart.configure_mesh();
        match grid {
            Some(colour) => mesh.bold_line_style(rgb(colour).stroke_width(2)),
            None => mesh.disable_mesh(),
        };
        mesh.axis_style(rgb(INK).stroke_width(2)).set_all_tick_mark_size(TICK).label_style(font(LINE));
        mesh.y_label_offset(LABEL_DROP).x_desc(shortened(self.names[0])).y_desc(shortened(self.names[1])).draw()?;
        Ok(chart.plotting_area().strip_coord_spec())
    }
}
