//! Tables for the terminal and for CSV.

use std::fmt;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use halogrid_io::{are_own_numbers, is_marked};

use super::{AXES, ENTRIES, Snapshot};
use crate::Result;
use crate::io::{FileKind, Table, first_lines, replace_file};

/// The significant digits on the terminal.
pub(super) const DIGITS: usize = 9;

/// The columns of `integrals` and of `diff`.
pub(super) const INTEGRALS: [&str; 8] =
    ["field", "material", "volume", "integral", "mean", "l2_norm", "minimum", "maximum"];
pub(super) const DIFFERENCES: [&str; 4] = ["field", "l2_difference", "relative", "largest"];
/// What the programs call their fields.
const USUAL_FIELDS: [&str; 5] = ["temperature", "flux", "pressure", "u", "F"];

/// A table. Displayed, it has aligned columns and nine significant digits.
#[derive(Clone, Debug)]
pub struct Sheet {
    /// The headings of the names, and then of the numbers.
    pub columns: Vec<String>,
    /// Its rows.
    pub rows: Vec<Row>,
    /// The fields of its result, by which a file that it may replace is recognized.
    fields: Vec<String>,
}

/// A row of a [`Sheet`].
#[derive(Clone, Debug)]
pub struct Row {
    /// The first entries, such as a field and a material.
    pub names: Vec<String>,
    /// The others. One that is missing is NaN, and is left blank.
    pub numbers: Vec<f64>,
}

impl Snapshot {
    pub(super) fn sheet(&self, columns: &[&str], rows: Vec<Row>) -> Result<Sheet> {
        Ok(Sheet { columns: columns.iter().map(|&name| name.into()).collect(), rows, fields: self.file.fields()? })
    }
}

impl Sheet {
    /// Writes it with all digits.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        write_csv(path.as_ref(), &self.fields, &self.columns, self.rows.iter().cloned())
    }
}

impl Row {
    pub(super) fn of(numbers: impl IntoIterator<Item = f64>) -> Self {
        Self { names: Vec::new(), numbers: numbers.into_iter().collect() }
    }

    fn entries(&self, name: impl Fn(&str) -> String, number: impl Fn(f64) -> String) -> Vec<String> {
        let numbers = self.numbers.iter().map(|&value| if value.is_nan() { String::new() } else { number(value) });
        self.names.iter().map(|text| name(text)).chain(numbers).collect()
    }
}

impl fmt::Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rows = self.rows.iter().map(|row| row.entries(str::to_string, |number| shown(number, DIGITS)));
        let lines = Vec::from_iter([self.columns.clone()].into_iter().chain(rows));
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..self.columns.len()).map(width));
        let line = |entries: &Vec<String>| {
            let padded = entries.iter().zip(&widths).map(|(entry, width)| format!("{entry:width$}  "));
            String::from_iter(padded).trim_end().to_string()
        };
        f.write_str(&Vec::from_iter(lines.iter().map(line)).join("\n"))
    }
}

/// Writes a table of a result that has these `fields`.
pub(super) fn write_csv(
    path: &Path,
    fields: &[String],
    columns: &[String],
    rows: impl Iterator<Item = Row>,
) -> Result<()> {
    replace_file(path, &FileKind { name: "table", is_own: &|path| is_own_csv(path, fields) }, |file| {
        let mut file = BufWriter::new(file);
        for row in [Row { names: columns.into(), numbers: Vec::new() }].into_iter().chain(rows) {
            writeln!(file, "{}", row.entries(Table::csv_text, |number| format!("{number:?}")).join(","))?;
        }
        file.flush()
    })
}

/// Whether [`write_csv`] wrote a file: of integrals, of differences, or of values of the usual or of these `fields`.
pub(super) fn is_own_csv(path: &Path, fields: &[String]) -> bool {
    let start = first_lines(File::open(path));
    let Some((header, rows)) = start.split_once('\n') else { return false };
    if header == INTEGRALS.join(",") || header == DIFFERENCES.join(",") {
        return true;
    }
    let columns = Table::csv_entries(header.strip_prefix("distance,").unwrap_or(header));
    let Some((place, values)) = columns.split_at_checked(AXES.len()) else { return false };
    let is_field = |column: &String| {
        let is_component = |(_, ending): &(&str, &str)| AXES.contains(ending) || ENTRIES.contains(ending);
        let whole = column.rsplit_once('.').filter(is_component).map_or(&**column, |split| split.0);
        let mut known = fields.iter().map(String::as_str).chain(USUAL_FIELDS);
        known.any(|name| name == column || name == whole || Some(name) == whole.strip_prefix('\''))
    };
    let numbers = Vec::from_iter(rows.split([',', '\n']).filter(|entry| !entry.is_empty()));
    // The columns of expressions may have any names, so only the mark tells those.
    let has_own_columns = is_marked(path) == Some(true) || !values.is_empty() && values.iter().all(is_field);
    place == AXES && has_own_columns && are_own_numbers(path, &numbers)
}

/// The shortest text for a number that is rounded to `digits`.
pub(super) fn shown(number: f64, digits: usize) -> String {
    match format!("{number:.*e}", digits - 1).parse().unwrap_or(number) {
        0.0 => "0".into(),
        rounded if (1e-4..1e6).contains(&f64::abs(rounded)) => rounded.to_string(),
        rounded => format!("{rounded:e}"),
    }
}
