//! Words and numbers from the bytes of a file, and errors that say where they are.

use std::fmt::Display;
use std::str::FromStr;

use halogrid_comm::{Error, Result};

pub(super) struct Scanner<'a> {
    name: &'a str,
    bytes: &'a [u8],
    position: usize,
    /// Where the last item began.
    mark: usize,
    /// Whether the file has binary data, and therefore no meaningful lines.
    pub(super) binary: bool,
}

fn ends_line(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl<'a> Scanner<'a> {
    pub(super) fn new(name: &'a str, bytes: &'a [u8]) -> Self {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        Self { name, bytes, position: 0, mark: 0, binary: false }
    }

    /// An error at the last item.
    pub(super) fn error(&self, message: impl Display) -> Error {
        self.error_at(self.mark, message)
    }

    pub(super) fn error_at(&self, byte: usize, message: impl Display) -> Error {
        let place = if self.binary {
            format!("byte {byte}")
        } else {
            format!("line {}", self.bytes[..byte.min(self.bytes.len())].split(|&byte| byte == b'\n').count())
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
    pub(super) fn line(&mut self) -> Option<&'a [u8]> {
        let line = self.take_while(|byte| !ends_line(byte));
        let end = if self.rest().starts_with(b"\r\n") { 2 } else { self.rest().len().min(1) };
        self.position += end;
        (line.len() + end > 0).then(|| line.trim_ascii())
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

    /// A name in double quotes.
    pub(super) fn quoted(&mut self) -> Result<String> {
        self.skip_blanks();
        let quote = |text: &[u8]| text.first() == Some(&b'"');
        let line = self.rest();
        if quote(line) {
            self.position += 1;
            let name = self.take_while(|byte| byte != b'"' && !ends_line(byte));
            if quote(self.rest()) {
                self.position += 1;
                return Ok(String::from_utf8_lossy(name).into_owned());
            }
        }
        let line = line.split(|&byte| ends_line(byte)).next().unwrap_or_default();
        Err(self.unexpected(line, "a name in double quotes"))
    }

    /// A number in text.
    pub(super) fn number<T: FromStr>(&mut self, wanted: &str) -> Result<T> {
        let word = self.word();
        let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
        number.ok_or_else(|| self.unexpected(word, wanted))
    }

    /// `N` bytes of binary data.
    pub(super) fn raw<const N: usize>(&mut self, wanted: &str) -> Result<[u8; N]> {
        self.bytes(N, wanted).map(|bytes| std::array::from_fn(|i| bytes[i]))
    }

    /// `count` bytes of binary data.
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
        let coordinate = self.number("a coordinate")?;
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
