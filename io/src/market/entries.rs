//! The body of a file: entries with their places, or bare values.

use std::collections::HashSet;

use halogrid_comm::Result;

use super::header::{Header, Symmetry};
use super::text::{Fault, Text, Words, quoted, real};

/// A matrix's entries in any order, counted from 0. A place may repeat.
#[derive(Default)]
#[allow(missing_docs, reason = "one list of triples")]
pub struct Entries {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

type Entry = (u32, u32, f64);

impl Entries {
    pub(super) fn extend(&mut self, entries: impl Iterator<Item = Entry> + Clone) {
        self.rows.extend(entries.clone().map(|entry| entry.0));
        self.columns.extend(entries.clone().map(|entry| entry.1));
        self.values.extend(entries.map(|entry| entry.2));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Entry> + Clone {
        self.rows.iter().zip(&self.columns).zip(&self.values).map(|((&row, &column), &value)| (row, column, value))
    }

    /// All entries that the header announces, with those that symmetry implies.
    pub(super) fn read(text: &mut Text, header: &Header) -> Result<Self> {
        let (mut entries, announced) = (Self::default(), header.entries);
        let found = if header.is_array {
            let values = read_values(text, announced)?;
            let first_row = |column| match header.symmetry {
                Symmetry::General => 0,
                Symmetry::Symmetric => column,
                Symmetry::Skew => column + 1,
            };
            let places =
                (0..header.columns as u32).flat_map(|j| (first_row(j)..header.rows as u32).map(move |i| (i, j)));
            entries
                .extend(values.iter().zip(places).map(|(&value, (i, j))| (i, j, value)).filter(|entry| entry.2 != 0.0));
            values.len()
        } else {
            let parse = |words: &mut Words, parsed: &mut Vec<_>| entry(words, header).map(|entry| parsed.push(entry));
            text.items(announced, parse, |parsed| entries.extend(parsed.iter().copied()))?
        };
        if found != announced {
            let fault = format!("{announced} entries are announced, but {found} were found");
            return Err(text.error(fault + "; copy the file again, or correct its line of sizes"));
        }
        entries.mirror(header).map_err(|fault| text.error(fault))?;
        Ok(entries)
    }

    /// Adds the other triangle. Blocks on the diagonal are listed whole.
    fn mirror(&mut self, header: &Header) -> Result<(), Fault> {
        let sign = match header.symmetry {
            Symmetry::General => return Ok(()),
            Symmetry::Symmetric => 1.0,
            Symmetry::Skew => -1.0,
        };
        let block = header.block_size as u32;
        let off_diagonal = self.iter().filter(|&(i, j, _)| i / block != j / block);
        let mirrored = Vec::from_iter(off_diagonal.map(|(i, j, value)| (j, i, sign * value)));
        let places = mirrored.iter().filter(|entry| entry.2 != 0.0).map(|&(i, j, _)| (i, j));
        if places.clone().any(|(i, j)| i < j) {
            let others = HashSet::<_>::from_iter(places.clone().filter(|(i, j)| i > j));
            if let Some((i, j)) = places.clone().find(|&(i, j)| others.contains(&(j, i))) {
                let [i, j] = [i, j].map(|index| u64::from(index) + header.base);
                return Err(format!(
                    "a symmetric file lists one triangle, but this one has both ({i}, {j}) and ({j}, {i}); \
                     write `general` in its banner if it holds the whole matrix"
                ));
            }
        }
        self.extend(mirrored.iter().copied());
        Ok(())
    }
}

#[inline]
fn entry(words: &mut Words, header: &Header) -> Result<Entry, Fault> {
    let misshapen = |how| {
        let parts = if header.is_pattern { "a row and a column" } else { "a row, a column and a value" };
        format!("an entry is {parts} with blanks between, but this line has {how}")
    };
    let mut index = || words.whole().ok_or_else(|| misshapen("less"))?;
    let (row, column) = (index()?, index()?);
    let value = if header.is_pattern { 1.0 } else { words.real().ok_or_else(|| misshapen("less"))?? };
    if words.next().is_some() {
        return Err(misshapen("more"));
    }
    let [i, j] = [row, column].map(|index| index.wrapping_sub(header.base));
    if i >= header.rows as u64 || j >= header.columns as u64 {
        if row.min(column) < header.base {
            let cure = "add 1 to all indices, or put the line `%%AMGX base0` below the banner";
            return Err(format!("index 0 is used, but Matrix Market counts from 1; {cure}"));
        }
        return Err(format!("row {row}, column {column} is outside the size {} x {}", header.rows, header.columns));
    }
    if !value.is_finite() {
        return Err(format!("the value at row {row}, column {column} is {value}; every value must be finite"));
    }
    if header.symmetry == Symmetry::Skew && i == j && value != 0.0 {
        return Err(format!("a skew-symmetric matrix has a zero diagonal, but row {row} has {value:e} there"));
    }
    Ok((i as u32, j as u32, value))
}

/// Bare values, any number a line, until there are `count` or the file ends.
pub(super) fn read_values(text: &mut Text, count: usize) -> Result<Vec<f64>> {
    let parse = |words: &mut Words, parsed: &mut Vec<f64>| {
        words.try_for_each(|word| match real(word)? {
            value if value.is_finite() => {
                parsed.push(value);
                Ok(())
            }
            _ => Err(format!("the value is {}; every value must be finite", quoted(word))),
        })
    };
    let mut values = Vec::new();
    text.items(count, parse, |parsed| values.extend_from_slice(parsed))?;
    Ok(values)
}

/// Refuses anything but comments in the rest of the file.
pub(super) fn ensure_end(text: &mut Text, header: &Header) -> Result<()> {
    let announced = header.entries;
    let fault = || format!("the file goes on after all that it announces ({announced} entries); correct its header");
    text.items::<()>(1, |_, _| Err(fault()), |_| ()).map(drop)
}
