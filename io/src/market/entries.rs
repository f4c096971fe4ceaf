//! The body of a file: entries with their places, or bare values.

use std::collections::HashSet;

use halogrid_comm::{Result, Scalar};

use super::header::{Header, Symmetry};
use super::text::{Fault, Text, Words, quoted, real};

/// A matrix's entries in any order, counted from 0. A place may repeat.
#[derive(Default)]
#[allow(missing_docs, reason = "one list of triples")]
pub struct Entries<T = f64> {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

type Entry<T> = (u32, u32, T);

/// The imaginary part on a Hermitian matrix's diagonal may be this share of the real part.
const ROUND_OFF: f64 = 1e-12;

impl<T: Scalar> Entries<T> {
    pub(super) fn extend(&mut self, entries: impl Iterator<Item = Entry<T>> + Clone) {
        self.rows.extend(entries.clone().map(|entry| entry.0));
        self.columns.extend(entries.clone().map(|entry| entry.1));
        self.values.extend(entries.map(|entry| entry.2));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Entry<T>> + Clone {
        self.rows.iter().zip(&self.columns).zip(&self.values).map(|((&row, &column), &value)| (row, column, value))
    }

    /// All entries that the header announces, with those that symmetry implies.
    pub(super) fn read(text: &mut Text, header: &Header) -> Result<Self> {
        let (mut entries, announced) =
            (Self { rows: Vec::new(), columns: Vec::new(), values: Vec::new() }, header.entries);
        let found = if header.is_array {
            let numbers = read_values(text, announced * header.parts())?;
            let first_row = |column| match header.symmetry {
                Symmetry::General => 0,
                Symmetry::Symmetric | Symmetry::Hermitian => column,
                Symmetry::Skew => column + 1,
            };
            let places =
                (0..header.columns as u32).flat_map(|j| (first_row(j)..header.rows as u32).map(move |i| (i, j)));
            let all = header.values(&numbers).zip(places).map(|(value, (i, j))| (i, j, value));
            entries.extend(all.filter(|entry| entry.2 != T::zeroed()));
            if numbers.len() % header.parts() != 0 {
                return Err(text.error("the last value has no imaginary part; copy the file again"));
            }
            entries.iter().try_for_each(|entry| check_diagonal(entry, header)).map_err(|fault| text.error(fault))?;
            numbers.len() / header.parts()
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

    /// Whether there are entries on one side of the diagonal, and none on the other.
    pub(super) fn is_one_triangle(&self) -> bool {
        self.iter().any(|(i, j, _)| i < j) != self.iter().any(|(i, j, _)| i > j)
    }

    /// Adds the other triangle. Blocks on the diagonal are listed whole.
    fn mirror(&mut self, header: &Header) -> Result<(), Fault> {
        let image: fn(T) -> T = match header.symmetry {
            Symmetry::General => return Ok(()),
            Symmetry::Symmetric => |value| value,
            Symmetry::Skew => |value| -value,
            Symmetry::Hermitian => T::conjugate,
        };
        let block = header.block_size as u32;
        let off_diagonal = self.iter().filter(|&(i, j, _)| i / block != j / block);
        let mirrored = Vec::from_iter(off_diagonal.map(|(i, j, value)| (j, i, image(value))));
        let places = mirrored.iter().filter(|entry| entry.2 != T::zeroed()).map(|&(i, j, _)| (i, j));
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
fn entry<T: Scalar>(words: &mut Words, header: &Header) -> Result<Entry<T>, Fault> {
    let misshapen = |how| {
        let parts = if header.is_pattern {
            "a row and a column"
        } else if header.is_complex {
            "a row, a column, a real part and an imaginary part"
        } else {
            "a row, a column and a value"
        };
        format!("an entry is {parts} with blanks between, but this line has {how}")
    };
    let mut index = || words.whole().ok_or_else(|| misshapen("less"))?;
    let (row, column) = (index()?, index()?);
    let mut number = || words.real().ok_or_else(|| misshapen("less"))?;
    let real = if header.is_pattern { 1.0 } else { number()? };
    let imaginary = if T::IS_COMPLEX && header.is_complex { number()? } else { 0.0 };
    let value = T::from_parts(real, imaginary);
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
    if !(real.is_finite() && imaginary.is_finite()) {
        return Err(format!("the value at row {row}, column {column} is {value}; every value must be finite"));
    }
    let entry = (i as u32, j as u32, value);
    check_diagonal(entry, header).map(|()| entry)
}

/// Refuses a value on the diagonal that the symmetry rules out.
#[inline]
fn check_diagonal<T: Scalar>((i, j, value): Entry<T>, header: &Header) -> Result<(), Fault> {
    let ([real, imaginary], row) = (value.parts(), u64::from(i) + header.base);
    match header.symmetry {
        Symmetry::Skew if i == j && value != T::zeroed() => {
            Err(format!("a skew-symmetric matrix has a zero diagonal, but row {row} has {value} there"))
        }
        Symmetry::Hermitian if i == j && imaginary.abs() > ROUND_OFF * real.abs() => Err(format!(
            "a Hermitian matrix has a real diagonal, but row {row} has {value} there; write `symmetric` in the banner \
             if the other triangle is not conjugated"
        )),
        _ => Ok(()),
    }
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
