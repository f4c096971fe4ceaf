//! Matrix Market files, plain or in gzip, with AMGX's extensions.
//!
//! Memory follows what a file holds, never what it announces.

mod entries;
mod header;
mod text;
mod write;

use std::path::Path;

use halogrid_comm::{Comm, Result, Scalar};

pub use self::entries::Entries;
use self::entries::{ensure_end, read_values};
use self::header::{Header, Symmetry};
use self::text::{Fault, Text};
pub use self::write::{Rows, write_system};
pub(crate) use self::write::{VECTORS_FILE, write_vectors};

/// A square matrix, and the vectors that AMGX's form may hold.
pub struct System<T = f64> {
    /// The number of rows.
    pub size: usize,
    /// How many consecutive rows belong together.
    pub block_size: usize,
    /// Both triangles, and the diagonal.
    pub entries: Entries<T>,
    /// The right-hand side.
    pub rhs: Option<Vec<T>>,
    /// A start for the iteration.
    pub guess: Option<Vec<T>>,
}

impl<T: Scalar> System<T> {
    /// Takes what follows the entries in AMGX's form: the diagonal blocks, then each vector after its length.
    fn append(&mut self, header: &Header, mut values: &[f64]) -> Result<(), Fault> {
        let (size, block) = (self.size, self.block_size);
        let parts = header.parts();
        let mut take = |count: usize, what: &str| {
            let fault = format!("{what} should have {count} values, but {} were found; copy it again", values.len());
            values.split_off(..count).ok_or(fault)
        };
        if header.has_diagonal {
            let places = (0..size).flat_map(|i| (0..block).map(move |k| (i as u32, (i - i % block + k) as u32)));
            let diagonal = header.values(take(size * block * parts, "the diagonal")?).zip(places);
            self.entries.extend(diagonal.map(|(value, (i, j))| (i, j, value)));
        }
        let vectors = [
            (header.has_rhs, "the right-hand side", &mut self.rhs),
            (header.has_guess, "the starting guess", &mut self.guess),
        ];
        for (_, what, vector) in vectors.into_iter().filter(|vector| vector.0) {
            match take(1, &format!("the length of {what}"))?[0] {
                0.0 => {}
                length if length == size as f64 => *vector = Some(header.values(take(size * parts, what)?).collect()),
                length => return Err(format!("{what} must begin with its length, {size}, but begins with {length}")),
            }
        }
        if values.is_empty() { Ok(()) } else { Err("more values follow the entries than the banner announces".into()) }
    }
}

/// Reads the matrix of a real linear system.
pub fn read_system(path: &Path) -> Result<System> {
    Reader::open(path)?.system()
}

/// Reads real vectors of `size` values: the columns of a matrix, or its only row.
pub fn read_vectors(path: &Path, size: usize) -> Result<Vec<Vec<f64>>> {
    Reader::open(path)?.vectors(size)
}

/// A file whose header has been read. Its values can be taken as complex ones, or as real ones if they are.
pub struct Reader {
    text: Text,
    header: Header,
}

impl Reader {
    /// Reads the header.
    pub fn open(path: &Path) -> Result<Self> {
        let mut text = Text::open(path)?;
        Header::read(&mut text).map(|header| Self { text, header })
    }

    /// Whether its values are complex.
    pub fn is_complex(&self) -> bool {
        self.header.is_complex
    }

    fn ensure_fits<T: Scalar>(&self) -> Result<()> {
        if self.is_complex() && !T::IS_COMPLEX {
            return Err(self.text.error("its values are complex, but real ones are needed here"));
        }
        Ok(())
    }

    /// Reads the matrix of a linear system.
    pub fn system<T: Scalar>(mut self) -> Result<System<T>> {
        self.ensure_fits::<T>()?;
        let (text, header) = (&mut self.text, self.header);
        let Header { rows: size, columns, block_size, .. } = header;
        if size != columns {
            return Err(text.error(format!("the matrix is {size} x {columns}; that of a linear system must be square")));
        }
        let mut system = System { size, block_size, entries: Entries::read(text, &header)?, rhs: None, guess: None };
        let vectors = usize::from(header.has_rhs) + usize::from(header.has_guess);
        let diagonal = if header.has_diagonal { size * block_size * header.parts() } else { 0 };
        let values = read_values(text, diagonal + vectors * (1 + size * header.parts()))?;
        system.append(&header, &values).map_err(|fault| text.error(fault))?;
        ensure_end(text, &header)?;

        // With fewer entries than rows, the size is a mere claim, and nothing that large is allocated.
        let rows = &system.entries.rows;
        if rows.len() < size {
            let mut is_used = vec![false; rows.len() + 1];
            for &row in rows.iter().filter(|&&row| row as usize <= rows.len()) {
                is_used[row as usize] = true;
            }
            let (row, count) = (is_used.iter().take_while(|&&is_used| is_used).count() + 1, rows.len());
            let fault = format!("row {row} is empty, as the {size} rows have only {count} entries");
            return Err(text.error(fault + ", so the matrix is singular; check the line of sizes"));
        }
        if header.symmetry == Symmetry::General && system.entries.is_one_triangle() {
            tracing::warn!(
                "{} has entries on one side of its diagonal only, and is taken as a triangular matrix; if it is half of a \
             symmetric one, replace `general` in its banner by `symmetric`",
                text.name()
            );
        }
        Ok(system)
    }

    /// Reads vectors of `size` values: the columns of a matrix, or its only row.
    pub fn vectors<T: Scalar>(mut self, size: usize) -> Result<Vec<Vec<T>>> {
        /// More vectors than this, and than there are entries, are taken for a damaged line of sizes.
        const EMPTY_VECTORS: usize = 64;
        self.ensure_fits::<T>()?;
        let (text, header) = (&mut self.text, self.header);
        let Header { rows, columns, .. } = header;
        let is_row = (rows, columns) == (1, size);
        if rows != size && !is_row {
            return Err(
                text.error(format!("it has {rows} rows, but the matrix has {size}; give each vector as a column"))
            );
        }
        let (entries, count) = (Entries::<T>::read(text, &header)?, if is_row { 1 } else { columns });
        ensure_end(text, &header)?;
        if count > header.entries.max(EMPTY_VECTORS) {
            return Err(
                text.error(format!("{count} vectors have only {} entries; check the line of sizes", header.entries))
            );
        }
        let bytes = size_of::<T>() as f64 * size as f64 * count as f64;
        Comm::alone().ensure_memory(bytes, &format!("reading {}", text.name()))?;
        let mut vectors = vec![vec![T::zeroed(); size]; count];
        for (i, j, value) in entries.iter() {
            let (vector, row) = if is_row { (i, j) } else { (j, i) };
            vectors[vector as usize][row as usize] += value;
        }
        Ok(vectors)
    }
}
