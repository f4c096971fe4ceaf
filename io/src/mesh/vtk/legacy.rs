//! VTK's legacy format, in text and in binary, up to version 5.1.

use halogrid_comm::Result;

use super::UnstructuredGrid;
use crate::mesh::numbers::NumberType;
use crate::mesh::scanner::text;
use crate::mesh::{DataArray, Listing, Scanner};

struct Reader<'a, 'b> {
    scanner: &'b mut Scanner<'a>,
    arrays: UnstructuredGrid,
    /// How many points or cells the present data are for, and whether they are cells.
    data: (usize, bool),
}

pub(in crate::mesh) fn parse(scanner: &mut Scanner) -> Result<Listing> {
    // The title before the encoding may be anything, or nothing.
    scanner.binary = loop {
        match &scanner.line().ok_or_else(|| scanner.unexpected(b"", "`ASCII` or `BINARY`"))?.to_ascii_uppercase()[..] {
            b"ASCII" => break false,
            b"BINARY" => break true,
            _ => {}
        }
    };
    scanner.expect("DATASET")?;
    if !scanner.accept("UNSTRUCTURED_GRID") {
        let kind = text(scanner.word());
        return Err(scanner.error(format!("VTK's `{kind}` is not supported; save it as an unstructured grid")));
    }
    let mut reader = Reader { scanner, arrays: UnstructuredGrid::default(), data: (0, false) };
    while reader.section()? {}
    reader.arrays.into_listing().map_err(|error| scanner.in_file(error))
}

impl Reader<'_, '_> {
    /// Reads one section, if there is another.
    fn section(&mut self) -> Result<bool> {
        let word = self.scanner.word();
        let keyword = word.to_ascii_uppercase();
        match &keyword[..] {
            b"" => return Ok(false),
            b"POINTS" => {
                let count = self.scanner.count("points")?;
                self.arrays.coordinates = self.typed(3, count)?;
            }
            b"CELLS" => self.cells()?,
            b"CELL_TYPES" => {
                let count = self.scanner.count("cells")?;
                self.arrays.types = self.values(NumberType::Signed(4), count)?;
            }
            b"CELL_DATA" | b"POINT_DATA" => self.data = (self.count("values")?, keyword == b"CELL_DATA"),
            b"SCALARS" => {
                let (name, number) = (self.scanner.name(), self.scanner.word());
                let mut components = 1;
                if !self.scanner.accept("LOOKUP_TABLE") {
                    components = self.scanner.count("components")?;
                    self.scanner.expect("LOOKUP_TABLE")?;
                }
                self.scanner.name();
                self.array(name, number, components, self.data.0)?;
            }
            b"COLOR_SCALARS" | b"LOOKUP_TABLE" => {
                self.scanner.name();
                let count = self.scanner.count("colours")? * if keyword == b"LOOKUP_TABLE" { 4 } else { self.data.0 };
                self.values(NumberType::Unsigned(1), count)?;
                self.skip_metadata()?;
            }
            b"TEXTURE_COORDINATES" => {
                let (name, components) = (self.scanner.name(), self.scanner.count("components")?);
                let number = self.scanner.word();
                self.array(name, number, components, self.data.0)?;
            }
            b"VECTORS" | b"NORMALS" => self.attribute(3)?,
            b"TENSORS" => self.attribute(9)?,
            b"TENSORS6" => self.attribute(6)?,
            b"GLOBAL_IDS" | b"PEDIGREE_IDS" | b"EDGE_FLAGS" => self.attribute(1)?,
            b"FIELD" => {
                self.scanner.name();
                for _ in 0..self.scanner.count("arrays")? {
                    let name = self.scanner.name();
                    if name == b"NULL_ARRAY" {
                        continue;
                    }
                    let (components, count) = (self.scanner.count("components")?, self.count("values")?);
                    let number = self.scanner.word();
                    self.array(name, number, components, count)?;
                }
            }
            _ => return Err(self.scanner.unexpected(word, "a section such as `POINTS`, `CELLS` or `SCALARS`")),
        }
        Ok(true)
    }

    /// A count of `items` that may be bits, or have no array at all.
    fn count(&mut self, items: &str) -> Result<usize> {
        let count = self.scanner.number(&format!("the number of {items}"))?;
        self.scanner.within_size(count, items)
    }

    /// Reads `count` items of a type, and keeps them if they are numbers for the present points or cells.
    fn array(&mut self, name: &[u8], kind: &[u8], components: usize, count: usize) -> Result<()> {
        let len = components * count;
        match &kind.to_ascii_lowercase()[..] {
            b"bit" => {
                drop(self.values(NumberType::Unsigned(1), if self.scanner.binary { len.div_ceil(8) } else { len })?)
            }
            b"string" | b"utf8_string" => self.skip_strings(len)?,
            _ => {
                let number = self.number_type(kind)?;
                let values = self.values(number, len)?;
                if count == self.data.0 {
                    let name = text(name).replace("%20", " ");
                    self.arrays.add_array(self.data.1, number, DataArray { name, components, values });
                }
            }
        }
        self.skip_metadata()?;
        Ok(())
    }

    /// In text each has a line. In binary it follows its length, whose first two bits tell if that takes 8, 4, 2 bytes or 1.
    fn skip_strings(&mut self, count: usize) -> Result<()> {
        self.scanner.end_line();
        for _ in 0..self.scanner.plausible(count as u64, "strings")? {
            if self.scanner.binary {
                let [first] = self.scanner.raw("a string")?;
                let rest = self.scanner.bytes((8 >> (first >> 6)) - 1, "a string")?;
                let len = rest.iter().fold(usize::from(first & 0x3f), |len, &byte| len << 8 | usize::from(byte));
                self.scanner.bytes(len, "a string")?;
            } else {
                self.scanner.line();
            }
        }
        Ok(())
    }

    /// The names of an array's components, and keys that each have a line `NAME` and a line `DATA`. VTK ends it with a
    /// blank line, but a name may be blank too.
    fn skip_metadata(&mut self) -> Result<()> {
        if !self.scanner.accept("METADATA") {
            return Ok(());
        }
        self.skip_single_words();
        if self.scanner.words_in_next_line() == 2 && self.scanner.accept("INFORMATION") {
            for _ in 0..self.scanner.count("keys")? {
                for start in ["NAME", "DATA"] {
                    self.scanner.expect(start)?;
                    self.scanner.line();
                }
                self.skip_single_words();
            }
        }
        Ok(())
    }

    /// Passes names and texts, which have a line each and no blanks. All that begins an array has several words.
    fn skip_single_words(&mut self) {
        while self.scanner.words_in_next_line() == 1 && !self.scanner.is_next("NULL_ARRAY") {
            self.scanner.next_item();
            self.scanner.line();
        }
    }

    /// A name, a type, and the values.
    fn attribute(&mut self, components: usize) -> Result<()> {
        let (name, number) = (self.scanner.name(), self.scanner.word());
        self.array(name, number, components, self.data.0)
    }

    /// Version 5 has two arrays. Before that, each cell's points follow their count.
    fn cells(&mut self) -> Result<()> {
        let (count, size) = (self.scanner.count("cells")?, self.scanner.count("indices")?);
        if self.scanner.accept("OFFSETS") {
            self.arrays.ends = self.typed(1, count)?.into_iter().skip(1).collect();
            self.scanner.expect("CONNECTIVITY")?;
            self.arrays.connectivity = self.typed(1, size)?;
            return Ok(());
        }
        let (mut values, mut from, mut to) = (self.values(NumberType::Signed(4), size)?, 0, 0);
        self.arrays.ends.clear();
        while let Some(&points) = values.get(from) {
            let len = (points as usize).min(size - from - 1);
            values.copy_within(from + 1..from + 1 + len, to);
            (from, to) = (from + 1 + len, to + len);
            self.arrays.ends.push(to as f64);
        }
        self.arrays.connectivity = values;
        Ok(())
    }

    fn number_type(&self, name: &[u8]) -> Result<NumberType> {
        NumberType::named(name).ok_or_else(|| self.scanner.unexpected(name, "a type of numbers"))
    }

    /// A type, and the values.
    fn typed(&mut self, components: usize, count: usize) -> Result<Vec<f64>> {
        let name = self.scanner.word();
        let values = self.values(self.number_type(name)?, components * count)?;
        self.skip_metadata()?;
        Ok(values)
    }

    fn values(&mut self, number: NumberType, count: usize) -> Result<Vec<f64>> {
        let count = self.scanner.plausible(count as u64, "values")?;
        if self.scanner.binary {
            self.scanner.end_line();
            Ok(number.decode(self.scanner.bytes(count * number.size(), "an array")?, true))
        } else {
            (0..count).map(|_| self.scanner.real("a number")).collect()
        }
    }
}
