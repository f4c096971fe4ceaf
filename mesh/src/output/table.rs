//! Numbers that are followed through time, such as probes.

use serde::{Deserialize, Serialize};

use super::notes::Note;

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

    /// Adds its rows to the table of its name, or itself to the list.
    pub(super) fn append_to(&self, tables: &mut Vec<Self>) {
        match tables.iter_mut().find(|table| table.name == self.name) {
            Some(table) => table.values.extend(&self.values),
            None => tables.push(self.clone()),
        }
    }

    pub(super) fn notes(&self) -> [(String, Note); 2] {
        let rows = Note::Numbers(self.values.clone(), Some(self.columns.len()));
        [("columns", Note::Texts(self.columns.clone())), ("rows", rows)]
            .map(|(part, note)| (format!("history/{}/{part}", self.name), note))
    }

    pub(super) fn ending(&self) -> String {
        format!("{}.csv", self.name)
    }

    /// The whole table as CSV.
    pub fn csv(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|name| Self::csv_text(name))).join(",") + "\n" + &self.csv_rows()
    }

    /// A name as an entry of CSV. An apostrophe keeps a spreadsheet from taking it for a formula.
    pub fn csv_text(name: &str) -> String {
        let guard = if name.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        match name.contains([',', ';', '"', '\n', '\r']) {
            true => format!("\"{guard}{}\"", name.replace('"', "\"\"")),
            false => format!("{guard}{name}"),
        }
    }

    pub(super) fn csv_rows(&self) -> String {
        let line = |row: &[f64]| Vec::from_iter(row.iter().map(|value| format!("{value:?}"))).join(",") + "\n";
        self.values.chunks(self.columns.len()).map(line).collect()
    }
}
