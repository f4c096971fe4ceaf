//! The text of MFEM's meshes and grid functions. The caller has put the values in the order of MFEM's unknowns.

use std::fs::File;
use std::path::Path;

use halogrid_cell::Shape;
use halogrid_comm::{Comm, Result};

use crate::{first_lines, is_marked};

const MESH_START: &str = "MFEM mesh v1.0\n\ndimension\n";
const FIELD_START: &str = "FiniteElementSpace\n";
const ORDERING: &str = "\nOrdering: 1\n\n";

/// A text, in the parts that parallel tasks have made.
pub type Parts = Vec<String>;

/// A finite element field, which MFEM can show.
pub trait ToMfem {
    /// Its ranks, and this one's texts of a mesh and of a grid function on it. Collective.
    fn to_mfem(&self) -> Result<(Comm, [Parts; 2])>;
}

/// The text of a mesh, given the number and the text of each list. The `vertices` are the number of coordinates and
/// then their values, or else `nodes` and a grid function.
pub fn mesh(dimension: usize, cells: (usize, Parts), boundary: (usize, Parts), vertices: (usize, Parts)) -> Parts {
    let mut parts = vec![format!("{MESH_START}{dimension}\n")];
    for (section, (count, lines)) in [("elements", cells), ("boundary", boundary), ("vertices", vertices)] {
        parts.push(format!("\n{section}\n{count}\n"));
        parts.extend(lines);
    }
    parts
}

/// The head of a grid function with `width` components in the finite element collection of this name.
pub fn field_header(collection: &str, width: usize) -> String {
    format!("{FIELD_START}FiniteElementCollection: {collection}\nVDim: {width}{ORDERING}")
}

/// Adds the line of an element. MFEM's attributes are positive, so lower tags become 1.
pub fn push_element(text: &mut String, tag: i32, shape: Shape, vertices: impl Iterator<Item = u32>) {
    let mut digits = itoa::Buffer::new();
    text.push_str(digits.format(tag.max(1)));
    for number in [shape as u32].into_iter().chain(vertices) {
        text.push(' ');
        text.push_str(digits.format(number));
    }
    text.push('\n');
}

/// Adds a line of numbers, with the fewest digits that read back to the same bits.
#[inline]
pub fn push_values(text: &mut String, values: &[f64]) {
    for (k, &value) in (1..).zip(values) {
        text.push_str(zmij::Buffer::new().format(value));
        text.push(if k < values.len() { ' ' } else { '\n' });
    }
}

/// Whether we wrote a mesh. MFEM itself puts a comment after the first line. A mesh that someone typed may lack that
/// comment too, but it has neither our mark nor a field of ours beside it.
pub(crate) fn is_own_mesh(path: &Path) -> bool {
    let field = path.with_file_name("sol").with_extension(path.extension().unwrap_or_default());
    first_lines(File::open(path)).starts_with(MESH_START)
        && (is_marked(path) == Some(true) || field.is_file() && is_own_field(&field))
}

/// Whether we wrote a field. MFEM orders by nodes unless it is told otherwise, and prints fewer digits.
pub(crate) fn is_own_field(path: &Path) -> bool {
    let start = first_lines(File::open(path));
    let Some((header, values)) = start.split_once(ORDERING) else { return false };
    let has_all_digits = |number: &str| number.bytes().filter(u8::is_ascii_digit).count() >= 15;
    header.starts_with(FIELD_START) && (is_marked(path) != Some(false) || values.split_whitespace().any(has_all_digits))
}
