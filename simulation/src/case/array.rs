//! Numbers for the cells of a mesh, from a NumPy file or from text.

use std::path::Path;

use encoding_rs::UTF_8;
use halogrid::{DataArray, Error, Result};

use super::sheet::{number, read_bytes};

const MAGIC: &[u8] = b"\x93NUMPY";
/// A file may take this much for each cell, and a mebibyte more.
const MAX_BYTES_PER_CELL: u64 = 512;

/// One number for each of so many `cells`, or a row of them for each. Whether the count fits is left to the mesh.
pub(super) fn read(path: &Path, cells: usize) -> Result<DataArray> {
    let (name, bytes) = (path.display().to_string(), read_bytes(path, (1 << 20) + MAX_BYTES_PER_CELL * cells as u64)?);
    let parsed = match bytes.strip_prefix(MAGIC) {
        Some(rest) => {
            npy(rest).ok_or_else(|| " is damaged, or is no array of real numbers; save one with `numpy.save`".into())
        }
        None => text(&UTF_8.decode(&bytes).0, cells),
    };
    let (rows, values) = parsed.map_err(|cause| Error::Input(format!("{name}{cause}")))?;
    if let Some(index) = values.iter().position(|value| !value.is_finite()) {
        return Err(Error::Input(format!("{name} has {} as number {}; all must be finite", values[index], index + 1)));
    }
    let has_rows = rows == cells && [2, 3, 4, 9].iter().any(|components| components * cells == values.len());
    Ok(DataArray { name, components: if has_rows { values.len() / cells } else { 1 }, values })
}

/// The length of the first axis, and the values with the last index fastest.
fn npy(bytes: &[u8]) -> Option<(usize, Vec<f64>)> {
    let (length, rest) = bytes.get(2..)?.split_at_checked(if bytes[0] == 1 { 2 } else { 4 })?;
    let (header, data) = rest.split_at_checked(length.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte)))?;
    let after =
        |key: &str| Some(str::from_utf8(header).ok()?.split_once(key)?.1.trim_start_matches(['\'', ':', ' ', '(']));
    let sides = after("shape")?.split_once(')')?.0.split(',').map(str::trim).filter(|side| !side.is_empty());
    let shape = sides.map(|side| side.parse().ok()).collect::<Option<Vec<usize>>>()?;
    let (order, kind) = after("descr")?.split_once('\'')?.0.split_at_checked(1)?;
    let size = kind.get(1..)?.parse().ok().filter(|size| [1, 2, 4, 8].contains(size))?;
    if shape.iter().try_fold(size, |product: usize, &side| product.checked_mul(side))? != data.len() {
        return None;
    }
    let value = |item: &[u8]| {
        let shifted = |bits, &byte| bits << 8 | u64::from(byte);
        let bits = if order == ">" { item.iter().fold(0, shifted) } else { item.iter().rfold(0, shifted) };
        match (&kind[..1], size) {
            ("f", 8) => Some(f64::from_bits(bits)),
            ("f", 4) => Some(f32::from_bits(bits as u32).into()),
            ("i", _) => Some(((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64),
            ("u" | "b", _) => Some(bits as f64),
            _ => None,
        }
    };
    let mut values = data.chunks(size).map(value).collect::<Option<Vec<_>>>()?;
    if after("fortran_order")?.starts_with("True") {
        let stored =
            |index: usize| shape.iter().rfold((0, index), |(at, rest), side| (at * side + rest % side, rest / side)).0;
        values = (0..values.len()).map(|index| values[stored(index)]).collect();
    }
    Some((shape.first().copied().unwrap_or(1), values))
}

/// The lines with numbers, and those numbers. A title and comments are left out.
fn text(text: &str, cells: usize) -> Result<(usize, Vec<f64>), String> {
    fn words(line: &str, has_decimal_commas: bool) -> impl Iterator<Item = &str> {
        let is_gap =
            move |own: char| own.is_whitespace() || own == ';' || own == '"' || own == ',' && !has_decimal_commas;
        line.split(is_gap).filter(|word| !word.is_empty())
    }
    let lines = (1..).zip(text.split(if text.contains('\n') { '\n' } else { '\r' }));
    let lines = lines.map(|(count, line)| (count, line.split('#').next().unwrap_or_default()));
    let lines = lines.skip_while(|(_, line)| words(line, false).next().and_then(number).is_none());
    // Commas are decimal ones if that gives a number for each cell, or if semicolons part the numbers.
    let has_decimal_commas = text.contains(',')
        && lines.clone().all(|(_, line)| !line.contains('.') && !line.contains(", "))
        && (text.contains(';') || lines.clone().flat_map(|(_, line)| words(line, false)).count() != cells);
    let (mut rows, mut values) = (0, Vec::new());
    for (count, line) in lines {
        let before = values.len();
        for word in words(line, has_decimal_commas) {
            values.push(number(word).ok_or_else(|| format!(":{count} has `{word}` where a finite number should be"))?);
        }
        rows += usize::from(values.len() > before);
    }
    Ok((rows, values))
}
