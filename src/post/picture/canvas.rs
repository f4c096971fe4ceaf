//! Rectangles, lines and text, and the PNG file of them. Rows count from the top.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use nalgebra::Vector2;
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use crate::Result;
use crate::io::{FileKind, replace_file};

pub(crate) type Colour = [u8; 3];

pub(crate) const BLACK: Colour = [32; 3];
const FONT: RasterHeight = RasterHeight::Size24;
/// The width and the height of a letter.
pub(super) const LETTER: [usize; 2] = [get_raster_width(FontWeight::Regular, FONT), FONT.val()];
pub(super) const MARGIN: usize = 16;
/// Text is cut off after this many letters.
const LONGEST_TEXT: usize = 120;
/// Half the width of a line.
const PEN: f64 = 1.25;

pub(crate) const PNG_FILE: FileKind = FileKind { name: "picture", is_own: &|path| is_own_png(path).unwrap_or(false) };

/// A slice or a plot, in pixels.
pub struct Picture {
    width: usize,
    pixels: Vec<Colour>,
}

pub(super) fn text_width(text: &str) -> usize {
    text.chars().count().min(LONGEST_TEXT) * LETTER[0]
}

/// Ours have nothing between their header and their pixels, a white margin, and below that a title in our ink.
fn is_own_png(path: &Path) -> Option<bool> {
    let (mut file, mut start) = (File::open(path).ok()?, [0; 41]);
    file.read_exact(&mut start).and_then(|()| file.rewind()).ok()?;
    let mut reader = png::Decoder::new(BufReader::new(file)).read_info().ok()?;
    if !start.ends_with(b"IDAT") || reader.output_color_type() != (png::ColorType::Rgb, png::BitDepth::Eight) {
        return Some(false);
    }
    let mut darkest = Vec::new();
    for _ in 0..MARGIN + LETTER[1] {
        darkest.push(reader.next_row().ok()??.data().iter().copied().min()?);
    }
    let (margin, title) = darkest.split_at(MARGIN);
    Some(margin.iter().all(|&shade| shade == 255) && title.iter().min() == Some(&BLACK[0]))
}

impl Picture {
    /// A white one, with room for labels below what reaches to `right` and `bottom`.
    pub(crate) fn titled(title: &str, right: usize, bottom: usize) -> Self {
        let width = right.max(MARGIN + text_width(title)) + MARGIN;
        let mut canvas = Self { width, pixels: vec![[255; 3]; width * (bottom + 2 * (LETTER[1] + MARGIN))] };
        canvas.text([(width - text_width(title)) / 2, MARGIN], title);
        canvas
    }

    pub(crate) fn fill(&mut self, [left, top]: [usize; 2], [width, height]: [usize; 2], colour: Colour) {
        for row in top..top + height {
            (left..left + width).for_each(|column| self.blend([column, row], colour, 1.0));
        }
    }

    /// Letters beyond the Latin ones become question marks.
    pub(super) fn text(&mut self, [left, top]: [usize; 2], text: &str) {
        let raster = |letter| get_raster(letter, FontWeight::Regular, FONT);
        for (k, letter) in text.chars().take(LONGEST_TEXT).flat_map(|c| raster(c).or(raster('?'))).enumerate() {
            for (pixel, &ink) in letter.pixels().iter().enumerate() {
                let at = [left + k * LETTER[0] + pixel % LETTER[0], top + pixel / LETTER[0]];
                self.blend(at, BLACK, f64::from(ink) / 255.0);
            }
        }
    }

    /// With round ends, so that one of no length is a dot. `weight` scales its width.
    pub(super) fn line(&mut self, ends: [[f64; 2]; 2], weight: f64, colour: Colour) {
        let ([from, to], reach) = (ends.map(Vector2::from), weight * PEN + 0.5);
        let span =
            |axis: usize| (from[axis].min(to[axis]) - reach) as usize..=(from[axis].max(to[axis]) + reach) as usize;
        for (column, row) in span(1).flat_map(|row| span(0).map(move |column| (column, row))) {
            let (offset, along) = (Vector2::new(column as f64 + 0.5, row as f64 + 0.5) - from, to - from);
            let nearest = along * (offset.dot(&along) / along.norm_squared().max(f64::EPSILON)).clamp(0.0, 1.0);
            self.blend([column, row], colour, (reach - (offset - nearest).norm()).clamp(0.0, 1.0));
        }
    }

    fn blend(&mut self, [column, row]: [usize; 2], colour: Colour, cover: f64) {
        if let Some(pixel) = self.pixels.get_mut(row * self.width + column).filter(|_| column < self.width) {
            *pixel =
                [0, 1, 2].map(|c| (f64::from(pixel[c]) * (1.0 - cover) + f64::from(colour[c]) * cover).round() as u8);
        }
    }

    /// Writes it as a PNG file.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path.as_ref(), &PNG_FILE, |file| {
            let mut encoder = png::Encoder::new(file, self.width as u32, (self.pixels.len() / self.width) as u32);
            encoder.set_color(png::ColorType::Rgb);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(self.pixels.as_flattened())?;
            Ok(writer.finish()?)
        })
    }
}
