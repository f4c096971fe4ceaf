//! The banners, and the line of sizes.

use halogrid_comm::{Layout, Result, Scalar};

use super::text::{Fault, Text, quoted, whole};

/// Rank 0 holds all entries of a file, and counts them in 32 bits.
const MAX_ENTRIES: u64 = 4_000_000_000;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Symmetry {
    #[default]
    General,
    Symmetric,
    Skew,
    Hermitian,
}

#[derive(Default)]
pub(super) struct Header {
    pub(super) is_array: bool,
    pub(super) is_pattern: bool,
    pub(super) is_complex: bool,
    pub(super) symmetry: Symmetry,
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// How many entries the file lists.
    pub(super) entries: usize,
    // The rest comes from AMGX's banner.
    pub(super) block_size: usize,
    pub(super) base: u64,
    pub(super) has_diagonal: bool,
    pub(super) has_rhs: bool,
    pub(super) has_guess: bool,
}

const BANNER: &str = "`%%MatrixMarket matrix coordinate real general`";

impl Header {
    pub(super) fn read(text: &mut Text) -> Result<Self> {
        let (mut header, mut has_banner) = (Self { block_size: 1, base: 1, ..Self::default() }, false);
        while let Some(line) = text.next_line()? {
            let line = line.trim_start_matches('\u{feff}').to_ascii_lowercase();
            let words = Vec::from_iter(line.trim_start_matches('%').split_ascii_whitespace().take(16));
            match words[..] {
                _ if line.is_empty() => Ok(()),
                ["matrixmarket", ref words @ ..] if line.starts_with('%') && !has_banner => {
                    has_banner = true;
                    header.set_form(words)
                }
                ["amgx" | "nvamg", ref words @ ..] if line.starts_with("%%") => header.set_extensions(words),
                _ if line.starts_with('%') => Ok(()),
                _ if !has_banner => break,
                _ => {
                    let sizes = words.split(|word| word.starts_with('%')).next().unwrap_or_default();
                    return header.set_sizes(sizes).map(|()| header).map_err(|fault| text.error_here(fault));
                }
            }
            .map_err(|fault| text.error_here(fault))?;
        }
        if has_banner {
            return Err(text.error("it ends before its line of sizes; copy it again"));
        }
        Err(text.error(format!(
            "this is not Matrix Market, which begins with a line like {BANNER}; give a text file in UTF-8, plain or in \
             gzip, and not in an archive"
        )))
    }

    /// How many numbers make a value.
    pub(super) fn parts(&self) -> usize {
        if self.is_complex { 2 } else { 1 }
    }

    /// The values that these numbers make.
    pub(super) fn values<T: Scalar>(&self, numbers: &[f64]) -> impl Iterator<Item = T> + Clone {
        numbers.chunks_exact(self.parts()).map(|parts| T::from_parts(parts[0], parts.get(1).copied().unwrap_or(0.0)))
    }

    fn set_form(&mut self, words: &[&str]) -> Result<(), Fault> {
        for &word in words {
            match word {
                "matrix" | "coordinate" | "real" | "double" | "integer" | "unsigned-integer" | "general" => {}
                "array" => self.is_array = true,
                "pattern" => self.is_pattern = true,
                "symmetric" => self.symmetry = Symmetry::Symmetric,
                "hermitian" => self.symmetry = Symmetry::Hermitian,
                "skew-symmetric" => self.symmetry = Symmetry::Skew,
                "complex" => self.is_complex = true,
                _ => return Err(format!("{} is unknown; a banner reads like {BANNER}", quoted(word.as_bytes()))),
            }
        }
        if self.is_array && self.is_pattern {
            Err("an array has values, so it cannot be a pattern; write `real`".into())
        } else if self.is_complex && self.is_pattern {
            Err("a pattern has no values, so it cannot be complex; write one of the two".into())
        } else {
            Ok(())
        }
    }

    fn set_extensions(&mut self, words: &[&str]) -> Result<(), Fault> {
        let mut block_sizes = Vec::new();
        for &word in words {
            match word {
                "diagonal" => self.has_diagonal = true,
                "rhs" => self.has_rhs = true,
                "solution" => self.has_guess = true,
                "base0" => self.base = 0,
                // Like AMGX, pass over other words. `sorted` is one, as any order will do.
                _ => block_sizes.extend(word.parse::<usize>()),
            }
        }
        match block_sizes[..] {
            [] => {}
            [size, ..] if size > 0 && block_sizes.iter().all(|&other| other == size) => self.block_size = size,
            _ => return Err(format!("the block sizes are {block_sizes:?}; blocks must be square, and not empty")),
        }
        Ok(())
    }

    fn set_sizes(&mut self, words: &[&str]) -> Result<(), Fault> {
        let (count, names) = if self.is_array { (2, "rows and columns") } else { (3, "rows, columns and entries") };
        if words.len() != count {
            return Err(format!("{} should be the numbers of {names}", quoted(words.join(" ").as_bytes())));
        }
        let size = |word: &str, what: &str, limit: u64| match whole(word.as_bytes())? {
            size if size <= limit => Ok(size as usize),
            _ => Err(format!(
                "the size {} is too large: a file may have {limit} {what}; if it is right, give each rank its own \
                 rows through the library",
                quoted(word.as_bytes())
            )),
        };
        let rows = size(words[0], "rows", Layout::MAX_OWNED as u64)?;
        let columns = size(words[1], "columns", Layout::MAX_OWNED as u64)?;
        self.entries = match self.symmetry {
            _ if !self.is_array => size(words[2], "entries", MAX_ENTRIES)?,
            Symmetry::General => rows * columns,
            Symmetry::Symmetric | Symmetry::Hermitian => rows * (rows + 1) / 2,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
        };
        (self.rows, self.columns) = (rows, columns);
        if rows == 0 || columns == 0 || (self.symmetry != Symmetry::General && rows != columns) {
            return Err(format!("the size is {rows} x {columns}; it cannot be empty, and if symmetric must be square"));
        }
        match rows % self.block_size {
            0 => Ok(()),
            _ => Err(format!("{rows} rows are no whole number of blocks of {}; check the banner", self.block_size)),
        }
    }
}
