//! Numbers that are followed through time, such as probes.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use halogrid_comm::{Result, ensure_input};
use serde::{Deserialize, Serialize};

use super::entry::Entry;

/// A table of a result's history. It is also written as `STEM.NAME.csv`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    /// A plain word.
    pub name: String,
    /// The first is the time.
    pub columns: Vec<String>,
    /// Row after row.
    pub values: Vec<f64>,
}

impl Table {
    /// A table of one row.
    pub fn row<'a>(name: &str, time: f64, entries: impl IntoIterator<Item = (&'a str, f64)>) -> Self {
        let (columns, values) = [("time", time)].into_iter().chain(entries).map(|(c, v)| (c.to_string(), v)).unzip();
        Self { name: name.into(), columns, values }
    }

    /// The last row, with the names of its columns and without the time.
    pub fn last(&self) -> impl Iterator<Item = (&str, f64)> {
        let row = self.values.rchunks(self.columns.len()).next().unwrap_or_default();
        self.columns.iter().map(String::as_str).zip(row.iter().copied()).skip(1)
    }

    pub(super) fn check(&self) -> Result<()> {
        let (name, columns, values) = (&self.name, self.columns.len(), self.values.len());
        ensure_input!(
            columns > 0 && values.is_multiple_of(columns),
            "the table `{name}` has {columns} columns and {values} values; give whole rows, each with its time first"
        );
        Ok(())
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks(self.columns.len())
    }

    /// Adds its rows to the table of its name, each value to the column of its name, or else itself to the list.
    pub(super) fn append_to(&self, tables: &mut Vec<Self>) {
        let Some(table) = tables.iter_mut().find(|table| table.name == self.name) else {
            return tables.push(self.clone());
        };
        if table.columns == self.columns {
            return table.values.extend(&self.values);
        }
        let places = Vec::from_iter(table.columns.iter().map(|name| self.columns.iter().position(|own| own == name)));
        for row in self.rows() {
            table.values.extend(places.iter().map(|place| place.map_or(f64::NAN, |place| row[place])));
        }
    }

    pub(super) fn entries(&self) -> [(String, Entry); 2] {
        let rows = Entry::Numbers(self.values.clone(), Some(self.columns.len()));
        [("columns", Entry::Texts(self.columns.clone())), ("rows", rows)]
            .map(|(part, entry)| (format!("history/{}/{part}", self.name), entry))
    }

    pub(super) fn ending(name: &str) -> String {
        format!("{name}.csv")
    }

    /// The whole table as CSV.
    pub fn csv(&self) -> String {
        self.csv_header() + "\n" + &self.csv_rows()
    }

    pub(super) fn csv_header(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|name| Self::csv_text(name))).join(",")
    }

    /// The first `rows` rows of a file, if they are just as [`Table::csv`] writes them. The names of the columns keep
    /// their apostrophes.
    pub(super) fn read_csv(name: &str, path: &Path, rows: usize) -> Option<Self> {
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let mut lines = BufReader::new(file).lines();
        let columns = Self::csv_entries(&lines.next()?.ok()?);
        let number = |text: &str| text.parse().ok().filter(|value: &f64| format!("{value:?}") == text);
        let mut values = Vec::new();
        for line in lines.take(rows) {
            let row: Option<Vec<f64>> = line.ok()?.split(',').map(number).collect();
            match row {
                Some(row) if row.len() == columns.len() => values.extend(row),
                // A run that was killed may have left a part of a row.
                _ => break,
            }
        }
        (columns[0] == "time" && !values.is_empty()).then(|| Self { name: name.into(), columns, values })
    }

    /// The entries in a line of CSV, without their quotes.
    pub fn csv_entries(line: &str) -> Vec<String> {
        let (mut entries, mut entry, mut is_quoted) = (Vec::new(), String::new(), false);
        let mut characters = line.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '"' if is_quoted && characters.next_if_eq(&'"').is_some() => entry.push('"'),
                '"' => is_quoted = !is_quoted,
                ',' if !is_quoted => entries.push(std::mem::take(&mut entry)),
                _ => entry.push(character),
            }
        }
        entries.push(entry);
        entries
    }

    /// A name as an entry of CSV. An apostrophe keeps a spreadsheet from taking it for a formula.
    pub fn csv_text(name: &str) -> String {
        let guard = if name.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        if name.contains([',', ';', '"', '\n', '\r']) {
            format!("\"{guard}{}\"", name.replace('"', "\"\""))
        } else {
            format!("{guard}{name}")
        }
    }

    pub(super) fn csv_rows(&self) -> String {
        let line = |row: &[f64]| Vec::from_iter(row.iter().map(|value| format!("{value:?}"))).join(",") + "\n";
        self.rows().map(line).collect()
    }
}
