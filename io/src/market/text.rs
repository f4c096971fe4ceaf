//! The lines of a file, read a window at a time and parsed on all threads.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use halogrid_comm::{Error, Result};
use rayon::prelude::*;

/// What one task parses.
const PIECE_BYTES: usize = 1 << 16;
/// What is read at once, and so the longest line.
const WINDOW_BYTES: usize = 32 * PIECE_BYTES;

/// Why a line cannot be read.
pub(super) type Fault = String;

pub(super) struct Text {
    name: String,
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// `buffer[start..end]` holds whole lines that are yet to be parsed.
    start: usize,
    end: usize,
    /// The number of the line at `start`.
    line: u64,
}

impl Text {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let open = || -> std::io::Result<Box<dyn Read>> {
            let mut file = BufReader::new(File::open(path)?);
            let is_gzip = file.fill_buf()?.starts_with(b"\x1f\x8b");
            Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
        };
        let source = open().map_err(|error| Error::Input(format!("{name} cannot be read: {error}")))?;
        Ok(Self { name, source, buffer: Vec::new(), start: 0, end: 0, line: 1 })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// An error about the whole file.
    pub(super) fn error(&self, fault: impl Display) -> Error {
        Error::Input(format!("{}: {fault}", self.name))
    }

    /// An error about the line at which reading has stopped.
    pub(super) fn error_here(&self, fault: impl Display) -> Error {
        Error::Input(format!("{}, line {}: {fault}", self.name, self.line))
    }

    /// Whether any text is left. If so, the window holds some.
    fn fill(&mut self) -> Result<bool> {
        if self.start == self.end {
            self.buffer.drain(..self.end);
            let read = self.source.by_ref().take(WINDOW_BYTES as u64).read_to_end(&mut self.buffer);
            let read =
                read.map_err(|error| self.error(format!("it is damaged or cut short ({error}); copy it again")))?;
            let whole =
                if read < WINDOW_BYTES { Some(self.buffer.len()) } else { self.buffer.iter().rposition(ends_line) };
            let too_long =
                || self.error_here(format!("a line is longer than {WINDOW_BYTES} bytes; is this a text file?"));
            (self.start, self.end) = (0, whole.filter(|&end| end > 0 || read == 0).ok_or_else(too_long)?);
        }
        Ok(self.start < self.end)
    }

    fn advance(&mut self, bytes: usize) {
        self.line += self.buffer[self.start..][..bytes].iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.start += bytes;
    }

    /// The next line that is not blank. Reading stops at its end.
    pub(super) fn next_line(&mut self) -> Result<Option<String>> {
        while self.fill()? {
            let window = &self.buffer[self.start..self.end];
            let rest = window.trim_ascii_start();
            let line = rest.split(ends_line).next().unwrap_or_default();
            let (bytes, line) = (window.len() - rest.len() + line.len(), String::from_utf8_lossy(line).into_owned());
            self.advance(bytes);
            if !line.is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Hands `keep` what `parse` makes of each line, until there are `count` items or the file ends.
    /// Returns their number, which is larger if the last line holds several.
    pub(super) fn items<T: Send>(
        &mut self,
        count: usize,
        parse: impl Fn(&mut Words, &mut Vec<T>) -> Result<(), Fault> + Sync,
        mut keep: impl FnMut(&[T]),
    ) -> Result<usize> {
        let mut found = 0;
        while found < count && self.fill()? {
            let (pieces, most) = (pieces(&self.buffer[self.start..self.end]), count - found);
            let parsed: Vec<_> = pieces.into_par_iter().map(|piece| Parsed::new(piece, most, &parse)).collect();
            for mut parsed in parsed {
                if parsed.items.len() > count - found {
                    parsed = Parsed::new(&self.buffer[self.start..self.end], count - found, &parse);
                }
                keep(&parsed.items);
                found += parsed.items.len();
                (self.start, self.line) = (self.start + parsed.bytes, self.line + parsed.lines);
                if found >= count {
                    break;
                }
                parsed.fault.map_or(Ok(()), |fault| Err(self.error_here(fault)))?;
            }
        }
        Ok(found)
    }
}

fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn pieces(mut window: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while !window.is_empty() {
        let beyond = window.iter().skip(PIECE_BYTES).position(ends_line);
        let piece;
        (piece, window) = window.split_at(beyond.map_or(window.len(), |beyond| PIECE_BYTES + beyond));
        pieces.push(piece);
    }
    pieces
}

/// The items of a piece, up to its end, a count or a fault; and the bytes and lines before that.
struct Parsed<T> {
    items: Vec<T>,
    bytes: usize,
    lines: u64,
    fault: Option<Fault>,
}

impl<T> Parsed<T> {
    fn new(piece: &[u8], most: usize, parse: impl Fn(&mut Words, &mut Vec<T>) -> Result<(), Fault>) -> Self {
        let (mut words, mut items, mut lines, mut fault) = (Words(piece), Vec::new(), 0, None);
        while items.len() < most && fault.is_none() {
            match words.0 {
                [] => break,
                [b'%', ..] => _ = words.take_until(ends_line),
                [blank, rest @ ..] if blank.is_ascii_whitespace() => {
                    (words.0, lines) = (rest, lines + u64::from(*blank == b'\n'));
                }
                line => {
                    fault = parse(&mut words, &mut items).err();
                    if fault.is_some() {
                        words.0 = line;
                    }
                }
            }
        }
        Self { items, bytes: piece.len() - words.0.len(), lines, fault }
    }
}

/// The words that are left on a line.
pub(super) struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    #[inline]
    fn take_until(&mut self, stop: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().position(stop).unwrap_or(self.0.len()));
        taken
    }

    /// The next word as a [`whole`] number.
    #[inline]
    pub(super) fn whole(&mut self) -> Option<Result<u64, Fault>> {
        const MOST_DIGITS: usize = 19;
        let digits = |bytes: &[u8]| {
            let digits = bytes.iter().take(MOST_DIGITS).take_while(|byte| byte.is_ascii_digit());
            Some(digits.fold((0, 0), |(number, count), digit| (10 * number + u64::from(digit - b'0'), count + 1)))
        };
        self.number(digits, whole)
    }

    /// The next word as a [`real`] number.
    #[inline]
    pub(super) fn real(&mut self) -> Option<Result<f64, Fault>> {
        self.number(|bytes| fast_float2::parse_partial(bytes).ok(), real)
    }

    /// `quick` reads a plain number and finds its length in one pass. Any other word goes to `general`.
    #[inline]
    fn number<T>(
        &mut self,
        quick: impl Fn(&[u8]) -> Option<(T, usize)>,
        general: fn(&[u8]) -> Result<T, Fault>,
    ) -> Option<Result<T, Fault>> {
        self.take_until(|&byte| byte != b' ');
        match quick(self.0) {
            Some((number, length @ 1..)) if self.0.get(length).is_some_and(u8::is_ascii_whitespace) => {
                self.0 = &self.0[length..];
                Some(Ok(number))
            }
            _ => self.next().map(general),
        }
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.take_until(|byte| !byte.is_ascii_whitespace() || ends_line(byte));
        let word = self.take_until(u8::is_ascii_whitespace);
        if let [] | [b'%', ..] = word {
            self.take_until(ends_line);
            return None;
        }
        Some(word)
    }
}

/// A word of the file, for a message.
pub(super) fn quoted(word: &[u8]) -> String {
    const MOST: usize = 40;
    format!("`{}{}`", word[..word.len().min(MOST)].escape_ascii(), if word.len() > MOST { "..." } else { "" })
}

/// A real number, also with Fortran's exponent `D`.
pub(super) fn real(word: &[u8]) -> Result<f64, Fault> {
    let fault = |_| format!("{} is not a number; write numbers like -1.5e3, with blanks between", quoted(word));
    fast_float2::parse(word)
        .or_else(|_| String::from_utf8_lossy(word).replacen(['D', 'd'], "e", 1).parse().map_err(fault))
}

/// A whole number, also in the form of a real one, as tools that save only those write it.
pub(super) fn whole(word: &[u8]) -> Result<u64, Fault> {
    let number = real(word).ok().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64);
    number.ok_or_else(|| format!("{} is not an index or a count, which is a whole number", quoted(word)))
}
