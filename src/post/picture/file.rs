//! The PNG file of a picture.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use super::{INK, Picture};
use crate::Result;
use crate::io::{FileKind, replace_file};

/// The keyword and the text by which a file names its writer.
const SOFTWARE: (&str, &str) = ("Software", "Halogrid");

pub(crate) const PNG_FILE: FileKind = FileKind { name: "picture", is_own: &|path| is_own_png(path).unwrap_or(false) };

/// Ours name their writer right after their header. Those of release 0.1.0 have their pixels there, of which 16 rows
/// are white and the next 24 have a title in our ink.
fn is_own_png(path: &Path) -> Option<bool> {
    let (mut file, mut start) = (File::open(path).ok()?, [0; 58]);
    file.read_exact(&mut start).and_then(|()| file.rewind()).ok()?;
    if start.ends_with(format!("tEXt{}\0{}", SOFTWARE.0, SOFTWARE.1).as_bytes()) {
        return Some(true);
    }
    let mut reader = png::Decoder::new(BufReader::new(file)).read_info().ok()?;
    if !start[..41].ends_with(b"IDAT") || reader.output_color_type() != (png::ColorType::Rgb, png::BitDepth::Eight) {
        return Some(false);
    }
    let mut darkest = Vec::new();
    for _ in 0..16 + 24 {
        darkest.push(reader.next_row().ok()??.data().iter().copied().min()?);
    }
    let (margin, title) = darkest.split_at(16);
    Some(margin.iter().all(|&shade| shade == 255) && title.iter().min() == Some(&INK[0]))
}

impl Picture {
    /// Writes it as a PNG file.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path.as_ref(), &PNG_FILE, |file| {
            let mut encoder = png::Encoder::new(file, self.width as u32, (self.pixels.len() / self.width) as u32);
            encoder.set_color(png::ColorType::Rgb);
            encoder.add_text_chunk(SOFTWARE.0.into(), SOFTWARE.1.into())?;
            let mut writer = encoder.write_header()?;
            writer.write_image_data(self.pixels.as_flattened())?;
            Ok(writer.finish()?)
        })
    }
}
