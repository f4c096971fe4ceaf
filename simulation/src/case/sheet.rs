//! Two columns of a CSV file, as spreadsheets save it.

use std::fs::File;
use std::io::Read;
use std::mem::take;
use std::path::Path;

use csv_core::{ReadFieldResult, ReaderBuilder};
use encoding_rs::UTF_8;
use halogrid::{Error, Result, ensure_input};

use super::nearest;

const MAX_BYTES: u64 = 64 << 20;
/// A comma may also be in a number, so it is tried last.
const SEPARATORS: [u8; 3] = [b';', b'\t', b','];

/// The number of a line, and its entries without the empty ones at its end.
type Row = (u64, Vec<String>);

/// All of a file that has at most `limit` bytes.
pub(super) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::Input(format!("{name} cannot be read: {error}; check its path")))?;
    ensure_input!(bytes.len() as u64 <= limit, "{name} is larger than the limit of {} MiB", limit >> 20);
    Ok(bytes)
}

/// A finite number, with a decimal point or a decimal comma.
pub(super) fn number(text: &str) -> Option<f64> {
    let value = text.parse().or_else(|_| text.replace(',', ".").replace('−', "-").parse());
    value.ok().filter(|value: &f64| value.is_finite())
}

/// The pairs in the columns of these `names`, or else in the only two. Whatever stands above their header is a title.
pub(super) fn read(path: &Path, names: Option<&[String; 2]>) -> Result<Vec<[f64; 2]>> {
    let (file, bytes) = (path.display(), read_bytes(path, MAX_BYTES)?);
    let (text, ..) = UTF_8.decode(&bytes);
    let found = SEPARATORS.into_iter().find_map(|separator| {
        let rows = rows(&text, separator);
        Some((start(&rows, names)?, rows, separator))
    });
    let Some(((first, columns), rows, separator)) = found else {
        return Err(Error::Input(format!("{file} {}", lacking(&text, names))));
    };
    let width = if names.is_some() { rows[first - 1].1.len() } else { 2 };
    let (mut points, mut cells) = (Vec::new(), Vec::new());
    for (line, entries) in &rows[first..] {
        ensure_input!(
            entries.len() <= width,
            "{file}:{line} has {} entries for {width} columns; with decimal commas, separate the columns by semicolons",
            entries.len()
        );
        let pair = columns.map(|column| entries.get(column).map_or("", String::as_str));
        if pair == ["", ""] {
            continue;
        }
        let [x, y] = pair.map(|cell| {
            let given = if cell.is_empty() { "nothing".into() } else { format!("`{cell}`") };
            number(cell).ok_or_else(|| {
                Error::Input(format!("{file}:{line} has {given} where a number should be; give a plain, finite one"))
            })
        });
        points.push([x?, y?]);
        cells.extend(pair.map(|cell| (line, cell)));
    }
    // A mark before exactly three digits may group thousands.
    let is_grouped = |cell: &str, mark| {
        let (whole, rest) = cell.trim_start_matches('-').split_once(mark).unwrap_or_default();
        (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3 && rest.parse::<u16>().is_ok()
    };
    let [commas, dots] = [',', '.'].map(|mark| Vec::from_iter(cells.iter().filter(|(_, cell)| cell.contains(mark))));
    let is_ambiguous = separator != b';' && commas.iter().all(|(_, cell)| is_grouped(cell, ','));
    let grouped = commas.iter().find(|(_, cell)| is_grouped(cell, ',') && (is_ambiguous || !dots.is_empty()));
    let grouped = grouped.or_else(|| dots.iter().find(|(_, cell)| is_grouped(cell, '.') && !commas.is_empty()));
    match grouped {
        Some((line, cell)) => Err(Error::Input(format!(
            "{file}:{line} has `{cell}`, whose mark may be a decimal one or may group thousands; save the numbers \
             without grouping, and all with one decimal mark"
        ))),
        None => Ok(points),
    }
}

/// Those that are neither blank nor comments.
fn rows(text: &str, separator: u8) -> Vec<Row> {
    let mut reader = ReaderBuilder::new().delimiter(separator).build();
    let (mut rest, mut field, mut line) = (text.as_bytes(), vec![0; text.len() + 1], 1);
    let (mut rows, mut entries, mut length) = (Vec::new(), Vec::<String>::new(), 0);
    loop {
        let (result, read, written) = reader.read_field(rest, &mut field[length..]);
        let ends_line = rest[..read].ends_with(b"\n");
        line += rest[..read].iter().filter(|&&byte| byte == b'\n').count() as u64;
        (rest, length) = (&rest[read..], length + written);
        let record_end = match result {
            ReadFieldResult::Field { record_end } => record_end,
            ReadFieldResult::InputEmpty => continue,
            ReadFieldResult::End | ReadFieldResult::OutputFull => return rows,
        };
        entries.push(String::from_utf8_lossy(&field[..take(&mut length)]).trim().trim_matches('"').into());
        if record_end {
            entries.truncate(entries.iter().rposition(|entry| !entry.is_empty()).map_or(0, |last| last + 1));
            if entries.first().is_some_and(|first| !first.starts_with('#') || entries.len() > 1) {
                rows.push((line - u64::from(ends_line), take(&mut entries)));
            }
            entries.clear();
        }
    }
}

/// The first row of numbers, and the two columns.
fn start(rows: &[Row], names: Option<&[String; 2]>) -> Option<(usize, [usize; 2])> {
    let Some(names) = names else {
        let is_pair = |(_, entries): &Row| entries.len() == 2 && entries.iter().all(|entry| number(entry).is_some());
        let first = rows.iter().position(|(_, entries)| number(&entries[0]).is_some())?;
        return is_pair(&rows[first]).then_some((first, [0, 1]));
    };
    rows.iter().enumerate().find_map(|(row, (_, entries))| {
        let headings = || entries.iter().map(|entry| entry.trim_start_matches(['#', '\'']).trim());
        let column = |name: &str| {
            let exact = headings().position(|own| own == name);
            exact.or_else(|| headings().position(|own| is_spelt_like(own, name.trim())))
        };
        Some((row + 1, [column(&names[0])?, column(&names[1])?]))
    })
}

/// In any letter case. A letter that the file has in a code page, such as the ° of a unit, stands for any.
fn is_spelt_like(heading: &str, name: &str) -> bool {
    let is_like =
        |(own, given): (char, char)| own == char::REPLACEMENT_CHARACTER || own.to_lowercase().eq(given.to_lowercase());
    heading.chars().count() == name.chars().count() && heading.chars().zip(name.chars()).all(is_like)
}

/// Why a text has no such columns.
fn lacking(text: &str, names: Option<&[String; 2]>) -> String {
    let Some([first, second]) = names else {
        return "is not two columns of numbers; name those to take, as in `columns = [\"time\", \"power\"]`".into();
    };
    let rows = SEPARATORS.map(|separator| rows(text, separator)).concat();
    let headers = rows.iter().filter(|(_, entries)| entries.len() > 1 && number(&entries[0]).is_none());
    let headings = headers.flat_map(|(_, entries)| entries).map(String::as_str);
    let missing = if headings.clone().any(|own| own.eq_ignore_ascii_case(first)) { second } else { first };
    format!("has no column `{missing}`, between commas, semicolons or tabs; {}", nearest(missing, headings))
}
