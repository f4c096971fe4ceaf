//! VTK's legacy format, in text and in binary, up to version 5.1.

use halogrid_comm::Result;

use super::{NumberType, UnstructuredGrid};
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
        return Err(scanner.error("this VTK dataset is not supported; save it as an unstructured grid"));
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
                self.arrays.coordinates = self.typed(3 * count)?;
            }
            b"CELLS" => self.cells()?,
            b"CELL_TYPES" => {
                let count = self.scanner.count("cells")?;
                self.arrays.types = self.values(NumberType::Signed(4), count)?;
            }
            b"CELL_DATA" | b"POINT_DATA" => self.data = (self.scanner.count("values")?, keyword == b"CELL_DATA"),
            b"SCALARS" => {
                let (name, number) = (self.scanner.name(), self.number_type()?);
                let mut components = 1;
                if !self.scanner.accept("LOOKUP_TABLE") {
                    components = self.scanner.count("components")?;
                    self.scanner.expect("LOOKUP_TABLE")?;
                }
                self.scanner.name();
                self.array(name, number, components, self.data.0)?;
            }
            b"VECTORS" | b"NORMALS" => self.attribute(3)?,
            b"TENSORS" => self.attribute(9)?,
            b"TENSORS6" => self.attribute(6)?,
            b"GLOBAL_IDS" | b"PEDIGREE_IDS" => self.attribute(1)?,
            b"FIELD" => {
                self.scanner.name();
                for _ in 0..self.scanner.count("arrays")? {
                    let name = self.scanner.name();
                    let (components, count) = (self.scanner.count("components")?, self.scanner.count("values")?);
                    let number = self.number_type()?;
                    self.array(name, number, components, count)?;
                }
            }
            _ => return Err(self.scanner.unexpected(word, "a section such as `POINTS`, `CELLS` or `SCALARS`")),
        }
        Ok(true)
    }

    /// Reads `count` items, and keeps them if there is one for each of the present points or cells.
    fn array(&mut self, name: &[u8], number: NumberType, components: usize, count: usize) -> Result<()> {
        let values = self.values(number, components * count)?;
        if count == self.data.0 {
            let name = String::from_utf8_lossy(name).replace("%20", " ");
            self.arrays.add_array(self.data.1, number, DataArray { name, components, values });
        }
        Ok(())
    }

    /// A name, a type, and the values.
    fn attribute(&mut self, components: usize) -> Result<()> {
        let (name, number) = (self.scanner.name(), self.number_type()?);
        self.array(name, number, components, self.data.0)
    }

    /// Version 5 has two arrays. Before that, each cell's points follow their count.
    fn cells(&mut self) -> Result<()> {
        let (count, size) = (self.scanner.count("cells")?, self.scanner.count("indices")?);
        if self.scanner.accept("OFFSETS") {
            self.arrays.ends = self.typed(count)?.into_iter().skip(1).collect();
            self.scanner.expect("CONNECTIVITY")?;
            self.arrays.connectivity = self.typed(size)?;
            return Ok(());
        }
        let mut values = self.values(NumberType::Signed(4), size)?.into_iter();
        while let Some(points) = values.next() {
            self.arrays.connectivity.extend(values.by_ref().take(points as usize));
            self.arrays.ends.push(self.arrays.connectivity.len() as f64);
        }
        Ok(())
    }

    fn number_type(&mut self) -> Result<NumberType> {
        let name = self.scanner.word();
        NumberType::named(name).ok_or_else(|| self.scanner.unexpected(name, "a type of numbers"))
    }

    /// A type, and the values.
    fn typed(&mut self, count: usize) -> Result<Vec<f64>> {
        let number = self.number_type()?;
        self.values(number, count)
    }

    fn values(&mut self, number: NumberType, count: usize) -> Result<Vec<f64>> {
        let count = self.scanner.plausible(count as u64, "values")?;
        let values = if self.scanner.binary {
            self.scanner.end_line();
            number.decode(self.scanner.bytes(count * number.size(), "an array")?, true)
        } else {
            (0..count).map(|_| self.scanner.number("a number")).collect::<Result<_>>()?
        };
        if self.scanner.accept("METADATA") {
            self.scanner.line();
            while self.scanner.line().is_some_and(|line| !line.is_empty()) {}
        }
        Ok(values)
    }
}
