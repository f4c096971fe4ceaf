//! VTU: arrays in text, in base64 or appended, compressed with zlib or not.

use std::collections::HashMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::ZlibDecoder;
use halogrid_comm::{Comm, Error, Result, ensure_input};
use quick_xml::events::{BytesStart, Event};

use super::{NumberType, UnstructuredGrid};
use crate::mesh::{DataArray, Listing, Scanner};

/// The attributes of an XML element.
#[derive(Default)]
struct Attributes(HashMap<Vec<u8>, Vec<u8>>);

impl Attributes {
    fn of(element: &BytesStart) -> Self {
        Self(element.attributes().flatten().map(|pair| (pair.key.0.into(), pair.value.into())).collect())
    }

    fn get(&self, key: &str) -> &[u8] {
        self.0.get(key.as_bytes()).map_or(&[], |value| value.trim_ascii())
    }

    fn count(&self, key: &str) -> Option<usize> {
        str::from_utf8(self.get(key)).ok()?.parse().ok()
    }
}

struct Array {
    /// Its place in the file.
    byte: usize,
    /// The name of the element that holds it.
    section: Vec<u8>,
    attributes: Attributes,
    text: Vec<u8>,
}

#[derive(Default)]
struct Document<'a> {
    file: Attributes,
    pieces: Vec<Attributes>,
    arrays: Vec<Array>,
    /// Where the appended arrays begin, ascending.
    offsets: Vec<usize>,
    /// What follows the `_` of the appended data, which is not XML, and whether it is in base64.
    appended: (&'a [u8], bool),
}

pub(in crate::mesh) fn parse(scanner: &Scanner) -> Result<Listing> {
    let mut document = Document::read(scanner)?;
    document.offsets = document.arrays.iter().filter_map(|array| array.attributes.count("offset")).collect();
    document.offsets.sort_unstable();
    let mut arrays = UnstructuredGrid::default();
    for array in &document.arrays {
        let values = || document.values(array).map_err(|error| scanner.error_at(array.byte, error));
        match (&array.section[..], array.attributes.get("Name")) {
            (b"Points", _) => arrays.coordinates = values()?,
            (b"Cells", b"connectivity") => arrays.connectivity = values()?,
            (b"Cells", b"offsets") => arrays.ends = values()?,
            (b"Cells", b"types") => arrays.types = values()?,
            (section @ (b"CellData" | b"PointData"), name) => {
                let Some(number) = NumberType::named(array.attributes.get("type")) else { continue };
                let components = array.attributes.count("NumberOfComponents").unwrap_or(1);
                let array = DataArray { name: String::from_utf8_lossy(name).into(), components, values: values()? };
                arrays.add_array(section == b"CellData", number, array);
            }
            _ => {}
        }
    }
    let check = || {
        let [piece] = &document.pieces[..] else {
            return Err(Error::Input(format!("the grid has {} pieces; save it as one", document.pieces.len())));
        };
        let found = [arrays.coordinates.len() / 3, arrays.types.len()];
        ensure_input!(
            ["NumberOfPoints", "NumberOfCells"].map(|key| piece.count(key)) == found.map(Some),
            "the arrays hold {} points and {} cells, which is not what the piece announces; save the file again",
            found[0],
            found[1]
        );
        arrays.into_listing()
    };
    check().map_err(|error| scanner.in_file(error))
}

impl<'a> Document<'a> {
    fn read(scanner: &Scanner<'a>) -> Result<Self> {
        let (mut document, mut reader) = (Self::default(), quick_xml::Reader::from_reader(scanner.rest()));
        let (mut section, mut is_in_array) = (Vec::new(), false);
        loop {
            let event = reader.read_event();
            let byte = reader.buffer_position() as usize;
            let event =
                event.map_err(|error| scanner.error_at(byte, format!("{error}; copy or save the file again")))?;
            let was_in_array = std::mem::take(&mut is_in_array);
            let element = match event {
                Event::Start(element) | Event::Empty(element) => element,
                Event::Text(text) if was_in_array => {
                    if let Some(array) = document.arrays.last_mut() {
                        array.text = text.to_vec();
                    }
                    continue;
                }
                Event::Eof => return Ok(document),
                _ => continue,
            };
            let attributes = Attributes::of(&element);
            match element.name().0 {
                b"VTKFile" if attributes.get("type") != b"UnstructuredGrid" => {
                    return Err(scanner
                        .error_at(byte, "this VTK dataset is not supported; save it as one unstructured grid (.vtu)"));
                }
                b"VTKFile" => document.file = attributes,
                b"Piece" => document.pieces.push(attributes),
                b"AppendedData" => {
                    let data = scanner.rest()[byte..].splitn(2, |&byte| byte == b'_').nth(1).unwrap_or_default();
                    document.appended = (data, attributes.get("encoding") != b"raw");
                    return Ok(document);
                }
                b"DataArray" => {
                    document.arrays.push(Array { byte, section: section.clone(), attributes, text: Vec::new() });
                    is_in_array = true;
                }
                name @ (b"Points" | b"Cells" | b"CellData" | b"PointData" | b"FieldData") => section = name.into(),
                _ => {}
            }
        }
    }

    fn values(&self, Array { attributes, text, .. }: &Array) -> Result<Vec<f64>> {
        let number = NumberType::named(attributes.get("type")).ok_or_else(damaged)?;
        let bytes = match attributes.get("format") {
            b"binary" => self.unpack(&from_base64(text)?)?,
            b"appended" => {
                // Each array ends where the next begins, so no byte is decoded twice.
                let start = attributes.count("offset").ok_or_else(damaged)?;
                let next = self.offsets.get(self.offsets.partition_point(|&offset| offset < start) + 1);
                let data = self.appended.0.get(start..next.copied().unwrap_or(self.appended.0.len()));
                let data = data.ok_or_else(damaged)?;
                if self.appended.1 { self.unpack(&from_base64(data)?)? } else { self.unpack(data)? }
            }
            _ => {
                let words = str::from_utf8(text).map_err(|_| damaged())?.split_ascii_whitespace();
                return words.map(|word| word.parse().map_err(|_| damaged())).collect();
            }
        };
        Ok(number.decode(&bytes, self.is_big_endian()))
    }

    fn is_big_endian(&self) -> bool {
        self.file.get("byte_order") == b"BigEndian"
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
