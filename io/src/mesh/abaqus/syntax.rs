//! The keywords, the data lines and the types of elements of an Abaqus deck.

use halogrid_cell::Shape::{self, Hexahedron, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_comm::{Error, Result};

use crate::mesh::model::Member;
use crate::mesh::scanner::text;
use crate::mesh::{Scanner, numbers};

/// A line that begins with `*`. Blanks and letter case do not matter in its name and in those of its parameters.
pub(super) struct Keyword {
    pub(super) name: String,
    parameters: Vec<[String; 2]>,
}

impl Keyword {
    /// After a comma at the end of the `line`, the parameters may go on in the next.
    pub(super) fn read(line: &[u8], scanner: &mut Scanner) -> Self {
        let mut whole = line.to_vec();
        while whole.ends_with(b",") {
            let mut ahead = scanner.clone();
            let Some(next) = ahead.line().filter(|next| !next.starts_with(b"*") && next.contains(&b'=')) else { break };
            whole.extend(next);
            *scanner = ahead;
        }
        let plain = |word: &[u8]| text(word).replace(char::is_whitespace, "").to_ascii_uppercase();
        let mut fields = quoted_fields(&whole);
        let name = plain(fields.next().unwrap_or_default());
        let parameter = |field: &[u8]| {
            let (key, value) = field.split_at(field.iter().position(|&byte| byte == b'=').unwrap_or(field.len()));
            [plain(key), label(value.get(1..).unwrap_or_default())]
        };
        Self { name, parameters: fields.map(parameter).collect() }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.parameters.iter().find(|[own, _]| own == key).map(|[_, value]| value.as_str())
    }

    pub(super) fn require(&self, key: &str) -> Result<&str> {
        let missing = || Error::Input(format!("`*{}` lacks its parameter {key}; add that", self.name));
        self.get(key).filter(|value| !value.is_empty()).ok_or_else(missing)
    }

    pub(super) fn has(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }
}

/// The fields between commas that stand outside quotes.
pub(super) fn quoted_fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let ends_field = move |&byte: &u8| {
        is_quoted ^= byte == b'"';
        byte == b',' && !is_quoted
    };
    line.split(ends_field).map(<[u8]>::trim_ascii)
}

/// A name without its quotes.
pub(super) fn label(field: &[u8]) -> String {
    text(field).replace('"', "")
}

/// The fields of a line of numbers.
#[inline]
pub(super) fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

#[inline]
pub(super) fn id(field: &[u8]) -> Result<u32> {
    numbers::id(field).ok_or_else(|| unexpected(field, "a whole number"))
}

/// Pushes the whole numbers of a line. Blank fields do not count.
#[inline]
pub(super) fn push_ids(mut line: &[u8], ids: &mut Vec<u32>) -> Result<()> {
    // Nearly all fields are digits between blanks and a comma, and need only one pass.
    while let Some((id, len)) = numbers::leading_id(line) {
        let ([b',', rest @ ..] | rest @ []) = &line[len..] else { break };
        ids.push(id);
        line = rest.trim_ascii_start();
    }
    fields(line).filter(|field| !field.is_empty()).try_for_each(|field| id(field).map(|id| ids.push(id)))
}

/// The next `N` numbers. A field that is blank or missing is 0.
#[inline]
pub(super) fn reals<'a, const N: usize>(fields: impl Iterator<Item = &'a [u8]>) -> Result<[f64; N]> {
    let mut values = [0.0; N];
    for (value, field) in values.iter_mut().zip(fields).filter(|(_, field)| !field.is_empty()) {
        *value = numbers::real(field).ok_or_else(|| unexpected(field, "a number"))?;
    }
    Ok(values)
}

#[cold]
fn unexpected(field: &[u8], wanted: &str) -> Error {
    let found = text(&field[..field.len().min(40)]);
    let cure = if found.starts_with('<') { "put in the parameter's value" } else { "separate numbers by commas" };
    Error::Input(format!("found `{}` where {wanted} should be; {cure}", found.escape_debug()))
}

/// What a type of elements is to us.
#[derive(Clone, Copy)]
pub(super) struct ElementType {
    pub(super) shape: Shape,
    pub(super) nodes: usize,
    /// Whether it is a surface with a front and a back.
    pub(super) is_shell: bool,
}

/// How the names of types begin. The number of nodes follows, and then letters for the formulation.
const SOLIDS: [&str; 11] = ["C3D", "DC3D", "DCC3D", "AC3D", "EC3D", "EMC3D", "Q3D", "QEC3D", "COH3D", "SC", "CSS"];
const PLANES: [&str; 12] =
    ["CPS", "CPE", "CPEG", "CAX", "CGAX", "DC2D", "DCAX", "DCC2D", "AC2D", "ACAX", "EMC2D", "COH2D"];
const SHELLS: [&str; 7] = ["S", "STRI", "DS", "US", "M3D", "R3D", "SFM3D"];
const TRUSSES: [&str; 7] = ["T2D", "T3D", "DC1D", "AC1D", "R2D", "RB2D", "RB3D"];
/// These are followed by the dimension and the order.
const BEAMS: [&str; 2] = ["B", "PIPE"];

impl ElementType {
    /// `None` for springs, masses, connectors and users' own elements.
    pub(super) fn named(name: &str) -> Option<Self> {
        let number_after = |families: &[&str]| {
            families.iter().find_map(|family| {
                let rest = name.strip_prefix(family)?;
                rest[..rest.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(rest.len())].parse::<usize>().ok()
            })
        };
        let of = |shape, nodes, is_shell| Some(Self { shape, nodes, is_shell });
        // Abaqus's F3D4 is a quadrilateral, and CalculiX's a tetrahedron.
        if let Some(nodes) = number_after(&SOLIDS).or(number_after(&["F3D"]).filter(|&nodes| nodes > 4)) {
            return match nodes {
                4 | 10 => of(Tetrahedron, nodes, false),
                5 | 13 => of(Pyramid, nodes, false),
                6 | 15 => of(Prism, nodes, false),
                8 | 20 | 27 => of(Hexahedron, nodes, false),
                _ => None,
            };
        }
        let in_shell = number_after(&SHELLS).map(|nodes| if nodes == 65 { 6 } else { nodes });
        match (number_after(&PLANES).or(in_shell), number_after(&TRUSSES), number_after(&BEAMS)) {
            (Some(nodes @ (3 | 6)), ..) => of(Triangle, nodes, in_shell.is_some()),
            (Some(nodes @ (4 | 8 | 9)), ..) => of(Quadrilateral, nodes, in_shell.is_some()),
            (_, Some(3), _) | (.., Some(22 | 32)) => of(Segment, 3, false),
            (_, Some(2), _) | (.., Some(21 | 23 | 31 | 33)) => of(Segment, 2, false),
            _ => None,
        }
    }

    /// What a surface means by a `face` of such an element, in upper case.
    pub(super) fn face(self, face: &str) -> Option<Member> {
        let facets: &[u8] = match self.shape {
            Hexahedron => &[0, 5, 1, 2, 3, 4],
            Tetrahedron => &[3, 2, 0, 1],
            Prism | Pyramid => &[0, 1, 2, 3, 4],
            _ => &[0, 1, 2, 3][..self.shape.vertices().len()],
        };
        let first = match face.as_bytes() {
            b"" if !self.is_shell && self.shape != Segment => return Some(Member::FreeFacets),
            b"" | b"SPOS" | b"SNEG" | b"SP" | b"SN" if self.shape.dimension() < 3 => return Some(Member::Whole),
            // CalculiX counts a shell's front and back as its first two faces.
            b"S1" | b"S2" if self.is_shell => return Some(Member::Whole),
            [b'S', _] if self.is_shell => 3,
            [b'S' | b'E', _] | [b'E', b'N', b'D', _] => 1,
            _ => return None,
        };
        let number = usize::from(face.as_bytes().last()?.checked_sub(b'0' + first)?);
        facets.get(number).map(|&facet| Member::Facet(facet))
    }
}
