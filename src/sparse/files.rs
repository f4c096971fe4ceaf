//! Systems and vectors in files. Rank 0 reads and writes them.

use std::path::Path;

use halogrid_comm::{Comm, Result, Scalar, ensure_input};
use halogrid_linalg::Arrays;

use super::{SparseMatrix, ensure_length, joined_on_root};
use crate::io::{Guard, market};

/// A Matrix Market file, plain or in gzip, of which rank 0 has read the header. It is for a program that takes both real
/// and complex files. A real file can be read as a complex one too.
pub struct MarketFile {
    comm: Comm,
    reader: Option<market::Reader>,
    is_complex: bool,
}

impl MarketFile {
    /// Reads the header.
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        let mut reader = None;
        let is_complex = comm.broadcast(|| Ok(reader.insert(market::Reader::open(path.as_ref())?).is_complex()))?;
        Ok(Self { comm: comm.clone(), reader, is_complex })
    }

    /// Whether its values are complex.
    pub fn is_complex(&self) -> bool {
        self.is_complex
    }

    /// Reads a square matrix, with AMGX's blocks and vectors if it has them.
    pub fn matrix<T: Scalar>(self) -> Result<MatrixFile<T>> {
        let mut system = None;
        let (has_rhs, has_guess) = self.comm.broadcast(|| {
            let system = system.insert(self.reader.expect("rank 0 has opened the file").system()?);
            Ok((system.rhs.is_some(), system.guess.is_some()))
        })?;
        Ok(MatrixFile { system, has_rhs, has_guess })
    }

    /// Reads the columns as vectors for `matrix`. Each rank gets the rows that it gave.
    pub fn vectors<T: Scalar>(self, matrix: &SparseMatrix<T>) -> Result<Vec<Vec<T>>> {
        let (comm, mut vectors) = (matrix.comm(), Vec::new());
        comm.together(|| {
            let count = comm.broadcast(|| {
                vectors = self.reader.expect("rank 0 has opened the file").vectors(matrix.size() as usize)?;
                Ok(vectors.len())
            })?;
            if !comm.is_root() {
                return (0..count).map(|_| comm.receive_vec(0)).collect();
            }
            for vector in &mut vectors {
                for rank in 1..comm.size() {
                    let rows = matrix.given.range_of(rank);
                    comm.send_slice(rank, &vector[rows.start as usize / T::PARTS..rows.end as usize / T::PARTS])?;
                }
                vector.truncate(matrix.rows());
            }
            Ok(vectors)
        })
    }
}

/// The system in a Matrix Market file. Rank 0 has all rows of it, and the other ranks none.
pub struct MatrixFile<T = f64> {
    system: Option<market::System<T>>,
    has_rhs: bool,
    has_guess: bool,
}

impl MatrixFile {
    /// Reads a real square matrix. This is short for [`MarketFile::matrix`], which also reads complex ones.
    pub fn read(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        MarketFile::open(comm, path)?.matrix()
    }
}

impl<T: Scalar> MatrixFile<T> {
    /// The matrix, for [`SparseMatrix::new`].
    pub fn arrays(&self) -> Arrays<'_, T> {
        let Some(market::System { size, block_size, entries, .. }) = &self.system else {
            return Arrays::none().with_values(&[]);
        };
        Arrays::coo(*size, &entries.rows, &entries.columns, &entries.values).block_size(*block_size)
    }

    /// The number of rows that this rank holds.
    pub fn rows(&self) -> usize {
        self.system.as_ref().map_or(0, |system| system.size)
    }

    /// The right-hand side, if the file has one.
    pub fn rhs(&self) -> Option<&[T]> {
        self.has_rhs.then(|| self.system.as_ref().and_then(|system| system.rhs.as_deref()).unwrap_or_default())
    }

    /// The starting guess, if the file has one.
    pub fn guess(&self) -> Option<&[T]> {
        self.has_guess.then(|| self.system.as_ref().and_then(|system| system.guess.as_deref()).unwrap_or_default())
    }
}

impl SparseMatrix {
    /// Writes the system as one Matrix Market file, which `halogrid solve` reads. A name that ends
    /// in `.gz` is compressed. With blocks or a right-hand side, it is in AMGX's form.
    pub fn write(&self, path: impl AsRef<Path>, rhs: Option<&[f64]>) -> Result<()> {
        self.comm().together(|| {
            self.ensure_same_count(rhs.iter().len())?;
            let rhs = rhs.map(|rhs| self.kept("the right-hand side", rhs)).transpose()?;
            market::write_system(path.as_ref(), &self.matrix, self.block_size, [rhs.as_deref(), None])
        })
    }

    /// Asks `guard` to admit what [`SparseMatrix::write_vectors`] would write at `path`.
    pub fn admit_vectors(guard: &mut Guard, path: &Path) -> Result<()> {
        halogrid_io::vectors::admit(guard, path)
    }
}

impl<T: Scalar> SparseMatrix<T> {
    /// Reads the columns of a Matrix Market file as vectors for this matrix.
    pub fn read_vectors(&self, path: impl AsRef<Path>) -> Result<Vec<Vec<T>>> {
        MarketFile::open(self.comm(), path)?.vectors(self)
    }

    /// Writes vectors as the columns of an array: in Matrix Market if the name ends in `.mtx` or
    /// `.gz`, and else in HDF5, as the dataset `x`, or as `x_real` and `x_imag`. The file appears complete or not at
    /// all, and replaces only an earlier one of Halogrid.
    pub fn write_vectors(&self, path: impl AsRef<Path>, vectors: &[impl AsRef<[T]>]) -> Result<()> {
        let (comm, path) = (self.comm(), path.as_ref());
        comm.together(|| {
            self.ensure_same_count(vectors.len())?;
            ensure_input!(!vectors.is_empty(), "there are no vectors to write to {}", path.display());
            let whole = |vector| {
                ensure_length(comm, self.rows(), "a vector", vector).and_then(|()| joined_on_root(comm, vector))
            };
            let vectors = vectors.iter().map(|vector| whole(vector.as_ref())).collect::<Result<Vec<_>>>()?;
            comm.broadcast(|| halogrid_io::vectors::write(path, &vectors))
        })
    }
}
