//! Words and numbers from the bytes of a file, and errors that say where they are.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use halogrid_comm::{Error, Result};
use rayon::prelude::*;

use super::numbers;

/// Lines are counted ahead in pages of this many bytes.
const PAGE: usize = 1 << 12;

#[derive(Clone)]
pub(super) struct Scanner<'a> {
    name: &'a str,
    bytes: &'a [u8],
    /// The number of lines that end before each page, and in the whole file.
    lines_before: Arc<[usize]>,
    position: usize,
    /// Where the last item began.
    mark: usize,
    /// Whether the file has binary data, and therefore no meaningful lines.
    pub(super) binary: bool,
}

pub(super) fn ends_line(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Whether `bytes` begin with `start`, in any letter case.
#[inline]
pub(super) fn starts_with(bytes: &[u8], start: &str) -> bool {
    bytes.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()))
}

/// A name without the blanks or zeros that pad it. What is not UTF-8 is taken for Latin-1.
pub(super) fn text(bytes: &[u8]) -> String {
    let whole = String::from_utf8(bytes.into()).unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect());
    whole.trim_matches(|letter: char| letter.is_ascii_whitespace() || letter == '\0').into()
}

/// The processor tests a whole chunk at once.
#[inline]
fn line_length(bytes: &[u8]) -> usize {
    let has_no_end = |chunk: &&[u8; 16]| !chunk.iter().fold(false, |has_end, &byte| has_end | ends_line(byte));
    let start = 16 * bytes.as_chunks().0.iter().take_while(has_no_end).count();
    start + bytes[start..].iter().take_while(|&&byte| !ends_line(byte)).count()
}

/// The sums of up to 255 bytes fit a byte, so the processor adds many at once.
fn count_lines(bytes: &[u8]) -> usize {
    bytes.chunks(128).map(|bytes| usize::from(bytes.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>())).sum()
}

impl<'a> Scanner<'a> {
    pub(super) fn new(name: &'a str, bytes: &'a [u8]) -> Self {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut lines: Vec<_> = bytes.par_chunks(PAGE).with_min_len(64).map(count_lines).chain([0]).collect();
        lines.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        Self { name, bytes, lines_before: lines.into(), position: 0, mark: 0, binary: false }
    }

    pub(super) fn file_name(&self) -> &'a str {
        self.name
    }

    /// Where the last item or line began.
    pub(super) fn mark(&self) -> usize {
        self.mark
    }

    /// The line that holds a byte, counted from 0.
    fn line_of(&self, byte: usize) -> usize {
        self.lines_before[byte / PAGE] + count_lines(&self.bytes[byte / PAGE * PAGE..byte])
    }

    /// Passes `count` records, which have this many `bytes` in a binary file, and else a line each.
    pub(super) fn skip_records(&mut self, count: usize, bytes: usize) {
        if self.binary {
            self.position = self.bytes.len().min(self.position.saturating_add(count.saturating_mul(bytes)));
        } else if count > 0 {
            self.skip_blanks();
            let line = self.line_of(self.position) + count;
            let page = self.lines_before.partition_point(|&lines| lines < line) - 1;
            self.position = self.bytes.len().min(page * PAGE);
            (self.lines_before[page]..line).for_each(|_| self.end_line());
        }
    }

    /// Where the next item begins.
    pub(super) fn next_item(&mut self) -> usize {
        if !self.binary {
            self.skip_blanks();
        }
        self.position
    }

    /// An error at the last item.
    #[cold]
    pub(super) fn error(&self, message: impl Display) -> Error {
        self.error_at(self.mark, message)
    }

    pub(super) fn error_at(&self, byte: usize, message: impl Display) -> Error {
        let place = if self.binary {
            format!("byte {byte}")
        } else {
            format!("line {}", 1 + self.line_of(byte.min(self.bytes.len())))
        };
        Error::Input(format!("{}, {place}: {message}", self.name))
    }

    /// An error whose message names its own place.
    pub(super) fn in_file(&self, message: impl Display) -> Error {
        Error::Input(format!("{}: {message}", self.name))
    }

    pub(super) fn warn(&self, message: &str) {
        tracing::warn!("{}: {message}", self.name);
    }

    #[cold]
    pub(super) fn unexpected(&self, found: &[u8], wanted: &str) -> Error {
        if found.is_empty() {
            return self.error(format!("the file ends where {wanted} should be; copy or save it again"));
        }
        let found = String::from_utf8_lossy(&found[..found.len().min(40)]);
        self.error(format!(
            "found `{}` where {wanted} should be; correct it, or the count that leads up to it",
            found.escape_debug()
        ))
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let len = rest.iter().position(|&byte| !belongs(byte)).unwrap_or(rest.len());
        self.position += len;
        &rest[..len]
    }

    /// Passes blanks and `#` comments.
    fn skip_blanks(&mut self) {
        self.take_while(|byte| byte.is_ascii_whitespace());
        while self.rest().starts_with(b"#") {
            self.take_while(|byte| !ends_line(byte));
            self.take_while(|byte| byte.is_ascii_whitespace());
        }
        self.mark = self.position;
    }

    /// The next word, which is empty at the end of the file. `=` and `:` end a word like a blank.
    pub(super) fn word(&mut self) -> &'a [u8] {
        self.skip_blanks();
        let is_separator = |byte| matches!(byte, b'=' | b':');
        if self.take_while(is_separator).len() == 1 {
            self.skip_blanks();
        }
        self.take_while(|byte| !byte.is_ascii_whitespace() && !is_separator(byte) && byte != b'#')
    }

    /// All up to the next blank.
    pub(super) fn name(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte.is_ascii_whitespace());
        self.take_while(|byte| !byte.is_ascii_whitespace())
    }

    /// The rest of the line without blanks at its ends, unless the file has ended.
    #[inline]
    pub(super) fn line(&mut self) -> Option<&'a [u8]> {
        self.raw_line().map(<[u8]>::trim_ascii)
    }

    /// The same with its blanks.
    #[inline]
    pub(super) fn raw_line(&mut self) -> Option<&'a [u8]> {
        let rest = self.rest();
        let line = &rest[..line_length(rest)];
        (self.mark, self.position) = (self.position, self.position + line.len());
        let end = if self.rest().starts_with(b"\r\n") { 2 } else { self.rest().len().min(1) };
        self.position += end;
        (line.len() + end > 0).then_some(line)
    }

    /// How many words the next line that is not blank has, before any comment.
    pub(super) fn words_in_next_line(&self) -> usize {
        let mut ahead = self.clone();
        ahead.skip_blanks();
        let line = ahead.take_while(|byte| !ends_line(byte) && byte != b'#');
        line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).count()
    }

    /// Passes all up to the next word that begins with a letter.
    pub(super) fn skip_to_word(&mut self) {
        self.skip_blanks();
        while self.rest().first().is_some_and(|byte| !byte.is_ascii_alphabetic()) {
            self.name();
            self.skip_blanks();
        }
    }

    /// Takes the next word if it is `keyword`, in any letter case.
    pub(super) fn accept(&mut self, keyword: &str) -> bool {
        let position = self.position;
        let found = self.word().eq_ignore_ascii_case(keyword.as_bytes());
        if !found {
            self.position = position;
        }
        found
    }

    /// Like [`Scanner::accept`], but leaves the word.
    pub(super) fn is_next(&mut self, keyword: &str) -> bool {
        let position = self.position;
        let found = self.accept(keyword);
        self.position = position;
        found
    }

    pub(super) fn expect(&mut self, keyword: &str) -> Result<()> {
        let word = self.word();
        if word.eq_ignore_ascii_case(keyword.as_bytes()) {
            Ok(())
        } else {
            Err(self.unexpected(word, &format!("`{keyword}`")))
        }
    }

    /// Passes the rest of the line, and its end.
    pub(super) fn end_line(&mut self) {
        self.take_while(|byte| byte != b'\n');
        self.position = self.bytes.len().min(self.position + 1);
    }

    /// Passes everything up to and including `marker`.
    pub(super) fn skip_past(&mut self, marker: &[u8]) -> Result<()> {
        let found = self.rest().windows(marker.len()).position(|text| text.eq_ignore_ascii_case(marker));
        let wanted = || self.unexpected(b"", &format!("`{}`", marker.escape_ascii()));
        self.position += found.ok_or_else(wanted)? + marker.len();
        Ok(())
    }

    /// A name in double quotes, or else all up to a byte that `ends` it.
    pub(super) fn quoted(&mut self, ends: impl Fn(u8) -> bool) -> Result<String> {
        self.skip_blanks();
        let Some(rest) = self.rest().strip_prefix(b"\"") else { return Ok(text(self.take_while(|byte| !ends(byte)))) };
        let name = rest.split(|&byte| byte == b'"' || ends_line(byte)).next().unwrap_or_default();
        if rest.get(name.len()) != Some(&b'"') {
            return Err(self.unexpected(name, "a name in double quotes"));
        }
        self.position += name.len() + 2;
        Ok(text(name))
    }

    /// A number in text.
    pub(super) fn number<T: FromStr>(&mut self, wanted: &str) -> Result<T> {
        let word = self.word();
        let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
        number.ok_or_else(|| self.unexpected(word, wanted))
    }

    /// The same for a real number, whose exponent may begin with Fortran's `D`.
    #[inline(always)]
    pub(super) fn real(&mut self, wanted: &str) -> Result<f64> {
        self.take_while(|byte| byte.is_ascii_whitespace());
        if let Some((value, len)) = numbers::leading_real(self.rest()) {
            (self.mark, self.position) = (self.position, self.position + len);
            return Ok(value);
        }
        let word = self.word();
        numbers::real(word).ok_or_else(|| self.unexpected(word, wanted))
    }

    /// The same for a whole number, and much faster if that is plain digits between blanks.
    #[inline(always)]
    pub(super) fn whole<T: FromStr + TryFrom<u64>>(&mut self, wanted: &str) -> Result<T> {
        const MAX_DIGITS: usize = 19;
        self.take_while(|byte| byte.is_ascii_whitespace());
        let (start, mut value) = (self.position, 0u64);
        let mut end = start;
        while let Some(digit @ b'0'..=b'9') = self.bytes.get(end) {
            (value, end) = (value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')), end + 1);
        }
        match T::try_from(value) {
            Ok(value) if end - start <= MAX_DIGITS && self.bytes.get(end).is_some_and(u8::is_ascii_whitespace) => {
                (self.mark, self.position) = (start, end);
                Ok(value)
            }
            _ => self.number(wanted),
        }
    }

    /// `N` bytes of binary data.
    #[inline]
    pub(super) fn raw<const N: usize>(&mut self, wanted: &str) -> Result<[u8; N]> {
        self.bytes(N, wanted).map(|bytes| std::array::from_fn(|i| bytes[i]))
    }

    /// `count` bytes of binary data.
    #[inline]
    pub(super) fn bytes(&mut self, count: usize, wanted: &str) -> Result<&'a [u8]> {
        self.mark = self.position;
        let bytes = self.rest().get(..count).ok_or_else(|| self.unexpected(b"", wanted))?;
        self.position += count;
        Ok(bytes)
    }

    /// Accepts a count of `items` only if the rest of the file could hold them.
    pub(super) fn plausible(&self, count: u64, items: &str) -> Result<usize> {
        self.at_most(self.rest().len(), count, items)
    }

    /// The same for items anywhere in the file.
    pub(super) fn within_size(&self, count: u64, items: &str) -> Result<usize> {
        self.at_most(self.bytes.len(), count, items)
    }

    fn at_most(&self, bytes: usize, count: u64, items: &str) -> Result<usize> {
        if count > bytes.min(u32::MAX as usize) as u64 {
            return Err(
                self.error(format!("{count} {items} are announced, more than the file holds; copy or save it again"))
            );
        }
        Ok(count as usize)
    }

    /// A count of `items` in text.
    pub(super) fn count(&mut self, items: &str) -> Result<usize> {
        let count = self.number(&format!("the number of {items}"))?;
        self.plausible(count, items)
    }

    /// A finite number in text.
    pub(super) fn coordinate(&mut self) -> Result<f64> {
        let coordinate = self.real("a coordinate")?;
        self.finite(coordinate)
    }

    pub(super) fn finite(&self, coordinate: f64) -> Result<f64> {
        if coordinate.is_finite() {
            Ok(coordinate)
        } else {
            Err(self.error(format!("the coordinate {coordinate} is not finite; correct it")))
        }
    }
}
