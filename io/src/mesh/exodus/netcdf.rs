//! netCDF's classic format, with 32-bit or 64-bit offsets or counts (CDF-1, CDF-2 and CDF-5).

use std::cell::Cell;
use std::collections::HashMap;

use halogrid_comm::{Error, Result};

use super::Container;
use crate::mesh::Scanner;
use crate::mesh::numbers::NumberType::{self, Float, Signed, Unsigned};

/// By their codes, from 1. The second is that of characters.
const TYPES: [NumberType; 11] = [
    Signed(1),
    Unsigned(1),
    Signed(2),
    Signed(4),
    Float(4),
    Float(8),
    Unsigned(1),
    Unsigned(2),
    Unsigned(4),
    Signed(8),
    Unsigned(8),
];

pub(super) struct Netcdf<'a> {
    bytes: &'a [u8],
    variables: HashMap<&'a [u8], Variable<'a>>,
    /// The bytes from one record to the next.
    record_size: usize,
    /// How many more bytes may be read. Variables do not overlap.
    budget: Cell<usize>,
}

/// Each as its name and its bytes.
type Attributes<'a> = Vec<[&'a [u8]; 2]>;

struct Variable<'a> {
    shape: Vec<usize>,
    /// Whether its rows are spread over the records at the end of the file.
    is_in_records: bool,
    attributes: Attributes<'a>,
    number: NumberType,
    start: usize,
}

impl Variable<'_> {
    fn row_size(&self) -> usize {
        self.shape.iter().skip(1).copied().fold(self.number.size(), usize::saturating_mul)
    }
}

struct Header<'a> {
    scanner: Scanner<'a>,
    version: u8,
}

impl<'a> Header<'a> {
    fn integer(&mut self, size: usize) -> Result<usize> {
        Ok(Unsigned(size).value(self.scanner.bytes(size, "a number of the header")?, true) as usize)
    }

    fn length(&mut self) -> Result<usize> {
        self.integer(if self.version == 5 { 8 } else { 4 })
    }

    fn count(&mut self) -> Result<usize> {
        let count = self.length()?;
        self.scanner.plausible(count as u64, "items")
    }

    /// A count, and that many items of this `size`, padded to four bytes.
    fn padded(&mut self, size: usize) -> Result<&'a [u8]> {
        let len = self.count()? * size;
        Ok(&self.scanner.bytes(len.next_multiple_of(4), "a name or a value")?[..len])
    }

    /// A tag, a count, and that many items.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.integer(4)?;
        (0..self.count()?).map(|_| item(self)).collect()
    }

    /// The entry of `table` whose index, counted from `first`, was just read.
    fn entry<T: Copy>(&self, table: &[T], index: usize, first: usize) -> Result<T> {
        let entry = index.checked_sub(first).and_then(|index| table.get(index)).copied();
        entry.ok_or_else(|| self.scanner.error("the netCDF header is damaged; copy or save the file again"))
    }

    fn number_type(&mut self) -> Result<NumberType> {
        let code = self.integer(4)?;
        self.entry(&TYPES, code, 1)
    }

    fn attributes(&mut self) -> Result<Attributes<'a>> {
        self.list(|header| {
            let (name, number) = (header.padded(1)?, header.number_type()?);
            Ok([name, header.padded(number.size())?])
        })
    }

    /// The dimension of length 0 counts the `records`.
    fn variable(&mut self, lengths: &[usize], records: usize) -> Result<(&'a [u8], Variable<'a>)> {
        let (name, rank) = (self.padded(1)?, self.count()?);
        let shape = (0..rank).map(|_| self.length().and_then(|dimension| self.entry(lengths, dimension, 0)));
        let mut shape = shape.collect::<Result<Vec<_>>>()?;
        let is_in_records = shape.first() == Some(&0);
        if is_in_records {
            shape[0] = records;
        }
        let (attributes, number, _size) = (self.attributes()?, self.number_type()?, self.length()?);
        let start = self.integer(if self.version == 1 { 4 } else { 8 })?;
        Ok((name, Variable { shape, is_in_records, attributes, number, start }))
    }
}

impl<'a> Netcdf<'a> {
    pub(super) fn new(mut scanner: Scanner<'a>) -> Result<Self> {
        scanner.binary = true;
        let (bytes, [.., version]) = (scanner.rest(), scanner.raw::<4>("the version")?);
        let mut header = Header { scanner, version };
        let records = header.length()?;
        let lengths = header.list(|header| header.padded(1).and_then(|_name| header.length()))?;
        header.attributes()?;
        let variables = header.list(|header| header.variable(&lengths, records))?;
        let rows = variables.iter().filter(|(_, own)| own.is_in_records).map(|(_, own)| own.row_size());
        let record_size = match Vec::from_iter(rows)[..] {
            [only] => only,
            ref rows => rows.iter().map(|row| row.div_ceil(4).saturating_mul(4)).fold(0, usize::saturating_add),
        };
        Ok(Self { bytes, variables: variables.into_iter().collect(), record_size, budget: bytes.len().into() })
    }

    /// The bytes of a variable, or of its last row.
    fn data(&self, name: &str, only_last: bool) -> Result<(&'a [u8], NumberType)> {
        let find = || {
            let variable = self.variables.get(name.as_bytes())?;
            let (rows, size) = (variable.shape.first().copied().unwrap_or(1), variable.row_size());
            let stride = if variable.is_in_records { self.record_size } else { size };
            let skipped = if only_last { rows.saturating_sub(1) } else { 0 };
            let (start, len) = (skipped.checked_mul(stride)?, (rows - skipped).checked_mul(size)?);
            if len == 0 {
                return Some((&[][..], variable.number));
            }
            let is_contiguous = stride == size || rows - skipped == 1;
            self.budget.set(self.budget.get().checked_sub(len).filter(|_| is_contiguous)?);
            Some((self.bytes.get(variable.start..)?.get(start..)?.get(..len)?, variable.number))
        };
        find().ok_or_else(|| Error::Input(format!("`{name}` is missing or cut short; copy or save the file again")))
    }
}

impl Container for Netcdf<'_> {
    fn shape(&self, name: &str) -> Option<Vec<usize>> {
        Some(self.variables.get(name.as_bytes())?.shape.clone())
    }

    fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.data(name, false).map(|(bytes, number)| number.decode(bytes, true))
    }

    fn last_row(&self, name: &str) -> Result<Vec<f64>> {
        self.data(name, true).map(|(bytes, number)| number.decode(bytes, true))
    }

    fn characters(&self, name: &str) -> Result<Vec<u8>> {
        self.data(name, false).map(|(bytes, _)| bytes.into())
    }

    fn attribute(&self, name: &str, key: &str) -> Option<Vec<u8>> {
        let attributes = &self.variables.get(name.as_bytes())?.attributes;
        attributes.iter().find(|[own, _]| *own == key.as_bytes()).map(|[_, value]| value.to_vec())
    }
}
