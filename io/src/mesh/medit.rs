//! Medit's format, which libMeshb, MMG and FreeFEM also use: `.mesh` in text, and `.meshb` in binary.

use std::ops::RangeInclusive;

use halogrid_cell::Shape::{self, Hexahedron, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_comm::{Error, Result};

use super::model::{Model, node_index};
use super::numbers::NumberType;
use super::scanner::starts_with;
use super::{Listing, Scanner, node_order};

#[derive(Clone, Copy)]
enum Section {
    Dimension,
    Vertices,
    /// With this many nodes.
    Elements(Shape, usize),
    End,
    Other,
}

/// The keyword of each section in text, and its code in binary.
const SECTIONS: [(&str, u8, Section); 17] = [
    ("Dimension", 3, Section::Dimension),
    ("Vertices", 4, Section::Vertices),
    ("Edges", 5, Section::Elements(Segment, 2)),
    ("Triangles", 6, Section::Elements(Triangle, 3)),
    ("Quadrilaterals", 7, Section::Elements(Quadrilateral, 4)),
    ("Tetrahedra", 8, Section::Elements(Tetrahedron, 4)),
    ("Prisms", 9, Section::Elements(Prism, 6)),
    ("Hexahedra", 10, Section::Elements(Hexahedron, 8)),
    ("Pyramids", 49, Section::Elements(Pyramid, 5)),
    ("EdgesP2", 25, Section::Elements(Segment, 3)),
    ("TrianglesP2", 24, Section::Elements(Triangle, 6)),
    ("QuadrilateralsQ2", 27, Section::Elements(Quadrilateral, 9)),
    ("TetrahedraP2", 30, Section::Elements(Tetrahedron, 10)),
    ("PrismsP2", 86, Section::Elements(Prism, 18)),
    ("HexahedraQ2", 33, Section::Elements(Hexahedron, 27)),
    ("PyramidsP2", 87, Section::Elements(Pyramid, 14)),
    ("End", 54, Section::End),
];

/// The codes of the elements of order 3 and 4.
const HIGHER_ORDERS: [RangeInclusive<f64>; 2] = [88.0..=93.0, 96.0..=103.0];

struct Reader<'a> {
    scanner: Scanner<'a>,
    is_big_endian: bool,
    /// In binary, it tells the sizes of numbers.
    version: u8,
    dimension: usize,
    model: Model,
}

pub(super) fn parse(scanner: Scanner, is_binary: bool) -> Result<Listing> {
    let is_big_endian = scanner.rest().starts_with(&[0]);
    let mut reader = Reader { scanner, is_big_endian, version: 1, dimension: 3, model: Model::default() };
    if is_binary {
        reader.scanner.binary = true;
        reader.scanner.bytes(4, "the number 1")?;
        reader.version = reader.binary(NumberType::Signed(4))? as u8;
        while reader.binary_section()? {}
    } else {
        while reader.text_section()? {}
    }
    reader.model.into_listing(reader.scanner.file_name()).map_err(|error| reader.scanner.in_file(error))
}

impl Reader<'_> {
    /// Reads one section, or passes one word of a section that is not needed. Tells whether more follows.
    fn text_section(&mut self) -> Result<bool> {
        let word = self.scanner.word();
        let is_keyword = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        let section = match SECTIONS.iter().find(|known| is_keyword(known.0)) {
            Some(known) => known.2,
            None if word.is_empty() => Section::End,
            None if is_keyword("Pentahedra") => Section::Elements(Prism, 6),
            None if is_keyword("Hexaedra") => Section::Elements(Hexahedron, 8),
            None if matches!(word, [.., b'P' | b'p' | b'Q' | b'q', b'3' | b'4']) => {
                if SECTIONS.iter().any(|known| starts_with(word, known.0)) {
                    return Err(self.higher_order());
                }
                Section::Other
            }
            None if word[0].is_ascii_alphabetic() => Section::Other,
            None => return Err(self.scanner.unexpected(word, "a keyword such as `Vertices`")),
        };
        if let Section::Other = section {
            self.scanner.skip_to_word();
        }
        self.read(section)
    }

    /// Each section tells where the next one begins.
    fn binary_section(&mut self) -> Result<bool> {
        let code = self.binary(NumberType::Signed(4))?;
        let section = SECTIONS.iter().find(|known| f64::from(known.1) == code).map_or(Section::Other, |known| known.2);
        if let Section::End = section {
            return Ok(false);
        }
        let next = self.binary(NumberType::Unsigned(if self.version < 3 { 4 } else { 8 }))?;
        if HIGHER_ORDERS.iter().any(|codes| codes.contains(&code)) {
            return Err(self.higher_order());
        }
        if let Section::Other = section {
            let len = (next as usize).saturating_sub(self.scanner.next_item());
            self.scanner.bytes(len, "a section")?;
        }
        self.read(section)
    }

    fn higher_order(&self) -> Error {
        self.scanner.error("Medit's elements above order 2 are not supported; save the mesh in Gmsh's format")
    }

    fn read(&mut self, section: Section) -> Result<bool> {
        match section {
            Section::Dimension => {
                let dimension = if self.scanner.binary { self.binary(NumberType::Signed(4)) } else { self.integer() }?;
                if !(1.0..=3.0).contains(&dimension) {
                    return Err(self.scanner.error(format!("the dimension is {dimension}; it must be 1, 2 or 3")));
                }
                self.dimension = dimension as usize;
            }
            Section::Vertices => {
                for _ in 0..self.count("vertices")? {
                    let mut point = [0.0; 3];
                    for x in &mut point[..self.dimension] {
                        *x = self.coordinate()?;
                    }
                    self.integer()?;
                    self.model.points.push(point);
                }
            }
            Section::Elements(shape, nodes) => self.elements(shape, nodes)?,
            Section::End => return Ok(false),
            Section::Other => {}
        }
        Ok(true)
    }

    /// Each has its nodes and its reference, which is its tag. Messages count those of a section from 1.
    fn elements(&mut self, shape: Shape, mut width: usize) -> Result<()> {
        let count = self.count("elements")?;
        if !self.scanner.binary {
            // Gmsh lists some quadratic elements under the keyword of the linear ones.
            let listed = self.scanner.words_in_next_line().saturating_sub(1);
            if listed > width && node_order::is_known(shape, listed) {
                width = listed;
            }
        }
        let mut nodes = vec![0; width];
        for number in 1..=count as u64 {
            for node in &mut nodes {
                *node = node_index(self.integer()?, 1.0);
            }
            let tag = self.integer()? as i32;
            self.model.elements.push(shape, nodes.iter().copied(), number, tag);
        }
        Ok(())
    }

    fn count(&mut self, items: &str) -> Result<usize> {
        let count = self.integer()?;
        self.scanner.plausible(count as u64, items)
    }

    #[inline]
    fn integer(&mut self) -> Result<f64> {
        if self.scanner.binary {
            self.binary(NumberType::Signed(if self.version < 4 { 4 } else { 8 }))
        } else {
            self.scanner.whole::<i32>("a whole number").map(f64::from)
        }
    }

    #[inline]
    fn coordinate(&mut self) -> Result<f64> {
        if self.scanner.binary {
            self.binary(NumberType::Float(if self.version < 2 { 4 } else { 8 }))
        } else {
            self.scanner.coordinate()
        }
    }

    fn binary(&mut self, number: NumberType) -> Result<f64> {
        Ok(number.value(self.scanner.bytes(number.size(), "a number")?, self.is_big_endian))
    }
}
