//! The cards of Nastran's bulk data, in small, large and free fields.

use halogrid_comm::{Error, Result};

use crate::mesh::Scanner;
use crate::mesh::numbers;
use crate::mesh::scanner::text;

/// The width of a small field, and the distance between tab stops.
const SMALL: usize = 8;

/// A card with all its continuation lines.
#[derive(Default)]
pub(super) struct Card<'a> {
    /// In upper case, without the `*` of large fields.
    pub(super) name: Vec<u8>,
    /// Those after the name, without the continuation marks and without blanks at their ends.
    fields: Vec<&'a [u8]>,
    /// The mark at the end of the last line.
    mark: &'a [u8],
    /// Whether a continuation line has another mark than the line before.
    pub(super) is_out_of_order: bool,
}

/// In a short line this is faster than `contains`, as the processor tests many bytes at once.
#[inline]
fn has(line: &[u8], byte: u8) -> bool {
    line.iter().fold(false, |has, &own| has | (own == byte))
}

/// Whether a line, which is not blank, continues a card.
pub(super) fn is_continuation(line: &[u8]) -> bool {
    matches!(line, [b'+' | b'*' | b',' | b'\t', ..]) || {
        let indent = line.len() - line.trim_ascii_start().len();
        indent >= SMALL || line[..indent].contains(&b'\t') || matches!(line[indent], b'+' | b',')
    }
}

/// The next line that holds data, without its comment. `note` gets the comments that have lines of their own.
pub(super) fn next_line<'a>(scanner: &mut Scanner<'a>, mut note: impl FnMut(&[u8])) -> Option<&'a [u8]> {
    loop {
        let line = scanner.raw_line()?;
        match line.trim_ascii_start() {
            [] | [b'#', ..] | [b'/', b'/', ..] => {}
            [b'$', comment @ ..] => note(comment),
            _ if has(line, b'$') => return line.split(|&byte| byte == b'$').next(),
            _ => return Some(line),
        }
    }
}

impl<'a> Card<'a> {
    /// Makes this the card that begins with `line`.
    pub(super) fn start(&mut self, line: &'a [u8]) {
        self.fields.clear();
        self.is_out_of_order = false;
        let name = self.split(line);
        self.name.clear();
        self.name.extend(name.strip_suffix(b"*").unwrap_or(name).trim_ascii().iter().map(u8::to_ascii_uppercase));
    }

    pub(super) fn add_line(&mut self, line: &'a [u8]) {
        let (expected, found) = (self.mark, self.split(line));
        let plain = |mark: &'a [u8]| mark.strip_prefix(b"+").or(mark.strip_prefix(b"*")).unwrap_or(mark).trim_ascii();
        let (expected, found) = (plain(expected), plain(found));
        self.is_out_of_order |= !expected.is_empty() && !found.is_empty() && !expected.eq_ignore_ascii_case(found);
    }

    /// Adds the eight small or four large fields of a line, and returns the one before them.
    fn split(&mut self, line: &'a [u8]) -> &'a [u8] {
        let is_large = |head: &[u8]| head.starts_with(b"*") || head.ends_with(b"*");
        if has(&line[..line.len().min(9 * SMALL)], b',') {
            let mut fields = line.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            let (head, start) = (fields.next().unwrap_or_default(), self.fields.len());
            let count = if is_large(head) { 4 } else { 8 };
            self.fields.extend(fields);
            self.fields.truncate(self.len().max(start));
            // The field after the data is a mark, unless the line goes on with more data.
            let has_mark = self.fields.len() == start + count + 1
                && !self.fields[start + count].first().is_some_and(u8::is_ascii_digit);
            self.mark = if has_mark { self.fields.pop().unwrap_or_default() } else { b"" };
            self.fields.resize(start + (self.fields.len() - start).max(1).next_multiple_of(count), b"");
            return head;
        }
        let (mut rest, has_tabs) = (line, has(line, b'\t'));
        let mut next = |width: usize| {
            let len = if has_tabs { bytes_in_columns(rest, width) } else { width.min(rest.len()) };
            rest.split_off(..len).unwrap_or_default().trim_ascii()
        };
        let head = next(SMALL);
        let (count, width) = if is_large(head) { (4, 2 * SMALL) } else { (8, SMALL) };
        for _ in 0..count {
            self.fields.push(next(width));
        }
        self.mark = next(SMALL);
        head
    }

    /// How many fields there are up to the last that is not blank.
    pub(super) fn len(&self) -> usize {
        self.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
    }

    /// A field, counted from 0 after the name.
    pub(super) fn field(&self, index: usize) -> &'a [u8] {
        self.fields.get(index).copied().unwrap_or_default()
    }

    /// A whole number, or `None` for a blank.
    #[inline(always)]
    pub(super) fn id(&self, index: usize) -> Result<Option<u32>> {
        match self.field(index) {
            [] => Ok(None),
            field => numbers::id(field).map(Some).ok_or_else(|| self.unexpected(index, "a whole number")),
        }
    }

    #[inline(always)]
    pub(super) fn required_id(&self, index: usize) -> Result<u32> {
        self.id(index)?.ok_or_else(|| self.unexpected(index, "a whole number"))
    }

    /// Three real numbers. A blank is 0, and an exponent may begin with its sign alone, as in `1.5-3`.
    pub(super) fn point(&self, first: usize) -> Result<[f64; 3]> {
        let real = |index: usize| {
            let field = self.field(index);
            let with_e = || {
                let sign = 1 + field[1..].iter().position(|byte| b"+-".contains(byte))?;
                numbers::real(&[&field[..sign], b"e", &field[sign..]].concat())
            };
            let value = if field.is_empty() { Some(0.0) } else { numbers::real(field).or_else(with_e) };
            value.ok_or_else(|| self.unexpected(index, "a number"))
        };
        Ok([real(first)?, real(first + 1)?, real(first + 2)?])
    }

    #[cold]
    fn unexpected(&self, index: usize, wanted: &str) -> Error {
        let (name, found) = (text(&self.name), text(self.field(index)));
        if found.starts_with(['=', '*']) {
            return replication();
        }
        Error::Input(format!(
            "field {} of this {name} is `{found}` where {wanted} should be; correct it, and align fields in columns of \
             8 or 16 or separate them by commas",
            index + 2
        ))
    }
}

pub(super) fn replication() -> Error {
    Error::Input("cards that are replicated with `=` or `*` are not supported; write them out".into())
}

/// How many bytes fill so many columns. A tab fills those up to the next stop.
fn bytes_in_columns(rest: &[u8], width: usize) -> usize {
    let (mut column, mut len) = (0_usize, 0);
    while column < width && len < rest.len() {
        column = if rest[len] == b'\t' { (column + 1).next_multiple_of(SMALL) } else { column + 1 };
        len += 1;
    }
    len
}
