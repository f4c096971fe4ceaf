//! VTU: arrays in text, in base64 or appended, compressed with zlib or not.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::ZlibDecoder;
use halogrid_comm::{Comm, Error, Result, ensure_input};

use super::UnstructuredGrid;
use crate::mesh::numbers::{self, NumberType};
use crate::mesh::xml::{Node, unescaped};
use crate::mesh::{DataArray, Listing, Scanner};

/// What is needed to decode an array.
struct Document<'a> {
    file: &'a Node<'a>,
    /// What follows the `_` of the appended data.
    appended: &'a [u8],
    is_appended_raw: bool,
    /// Where the appended arrays begin, ascending.
    offsets: Vec<usize>,
}

pub(in crate::mesh) fn parse(scanner: &Scanner, file: &Node) -> Result<Listing> {
    if !file.has("type", "UnstructuredGrid") {
        let kind = unescaped(file.get("type"));
        let message = format!("VTK's `{kind}` is not supported; save it as one unstructured grid (.vtu)");
        return Err(scanner.error_at(file.byte, message));
    }
    let pieces = Vec::from_iter(file.children.iter().chain([file]).flat_map(|grid| grid.all("Piece")));
    let [piece] = pieces[..] else {
        return Err(scanner.in_file(format!("the grid has {} pieces; save it as one", pieces.len())));
    };
    let arrays =
        || piece.children.iter().flat_map(|section| section.all("DataArray").map(move |array| (section, array)));
    let mut offsets = Vec::from_iter(arrays().filter_map(|(_, array)| array.count("offset")));
    offsets.sort_unstable();
    let appended = file.all("AppendedData").next();
    let document = Document {
        file,
        appended: appended.and_then(|data| data.text.splitn(2, |&byte| byte == b'_').nth(1)).unwrap_or_default(),
        is_appended_raw: appended.is_some_and(|data| data.has("encoding", "raw")),
        offsets,
    };

    let mut grid = UnstructuredGrid::default();
    for (section, array) in arrays() {
        let values = || document.values(array).map_err(|error| scanner.error_at(array.byte, error));
        let is_part_of_cells = |name| section.is("Cells") && array.has("Name", name);
        if section.is("Points") {
            grid.coordinates = values()?;
        } else if is_part_of_cells("connectivity") {
            grid.connectivity = values()?;
        } else if is_part_of_cells("offsets") {
            grid.ends = values()?;
        } else if is_part_of_cells("types") {
            grid.types = values()?;
        } else if section.is("CellData") || section.is("PointData") {
            let Some(number) = NumberType::named(array.get("type")) else { continue };
            let (name, components) = (unescaped(array.get("Name")), array.count("NumberOfComponents").unwrap_or(1));
            match values() {
                Ok(values) => grid.add_array(section.is("CellData"), number, DataArray { name, components, values }),
                // A mesh is of use without its fields, but not without its tags.
                Err(error) if section.is("CellData") && number.is_integer() => return Err(error),
                Err(error) => tracing::warn!("{error}; `{name}` is left out"),
            }
        }
    }
    let check = || {
        let found = [grid.coordinates.len() / 3, grid.types.len()];
        ensure_input!(
            ["NumberOfPoints", "NumberOfCells"].map(|key| piece.count(key)) == found.map(Some),
            "the arrays hold {} points and {} cells, which is not what the piece announces; save the file again",
            found[0],
            found[1]
        );
        grid.into_listing()
    };
    check().map_err(|error| scanner.in_file(error))
}

impl Document<'_> {
    fn values(&self, array: &Node) -> Result<Vec<f64>> {
        let number = NumberType::named(array.get("type")).ok_or_else(damaged)?;
        let bytes = if array.has("format", "binary") {
            self.unpack(&from_base64(array.text)?)?
        } else if array.has("format", "appended") {
            // Each array ends where the next begins, so no byte is decoded twice.
            let start = array.count("offset").ok_or_else(damaged)?;
            let next = self.offsets.get(self.offsets.partition_point(|&offset| offset < start) + 1);
            let data = self.appended.get(start..next.copied().unwrap_or(self.appended.len())).ok_or_else(damaged)?;
            if self.is_appended_raw { self.unpack(data)? } else { self.unpack(&from_base64(data)?)? }
        } else {
            return numbers::reals(array.text).ok_or_else(damaged);
        };
        Ok(number.decode(&bytes, self.is_big_endian()))
    }

    fn is_big_endian(&self) -> bool {
        self.file.has("byte_order", "BigEndian")
    }

    /// The bytes of an array, from its header and its data.
    fn unpack(&self, mut data: &[u8]) -> Result<Vec<u8>> {
        let word = NumberType::named(self.file.get("header_type")).unwrap_or(NumberType::Unsigned(4));
        let mut take = |bytes: f64| data.split_off(..bytes as usize).ok_or_else(damaged);
        let mut header = |words: f64| Ok(word.decode(take(words * word.size() as f64)?, self.is_big_endian()));
        match self.file.get("compressor") {
            b"" => {
                let size = header(1.0)?[0];
                Ok(take(size)?.into())
            }
            b"vtkZLibDataCompressor" => {
                let counts: Vec<f64> = header(3.0)?;
                let (sizes, block) = (header(counts[0])?, counts[1]);
                let expanded = counts[0] * block * (1 + size_of::<f64>()) as f64;
                Comm::alone().ensure_memory(expanded, "this compressed array")?;
                let mut bytes = Vec::new();
                for size in sizes {
                    ZlibDecoder::new(take(size)?).take(block as u64).read_to_end(&mut bytes).map_err(|_| damaged())?;
                }
                Ok(bytes)
            }
            other => Err(Error::Input(format!(
                "the compressor `{}` is not supported; save the file with zlib, or uncompressed",
                other.escape_ascii()
            ))),
        }
    }
}

fn damaged() -> Error {
    Error::Input("this array is damaged or cut short; copy or save the file again".into())
}

/// Up to the next tag. Headers and data may be encoded apart, so padding may come in between.
fn from_base64(text: &[u8]) -> Result<Vec<u8>> {
    let text = text.iter().copied().take_while(|&byte| byte != b'<');
    let (text, mut bytes) = (Vec::from_iter(text.filter(|byte| !byte.is_ascii_whitespace())), Vec::new());
    for piece in text.chunk_by(|&a, &b| a != b'=' || b == b'=') {
        BASE64_STANDARD.decode_vec(piece, &mut bytes).map_err(|_| damaged())?;
    }
    Ok(bytes)
}
