//! A matrix of the user's own.

mod files;
mod placement;
mod spread;

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::sync::Arc;

use halogrid_comm::{Comm, Error, Layout, Result, ensure_input};
use halogrid_linalg::arrays::Pattern;
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Arrays, Cpu, Matrix, NearNull};

pub use self::files::MatrixFile;
pub(crate) use self::placement::Placement;
use self::spread::Spread;
use crate::system::Parts;
use crate::{Footprint, Solvable};

/// A square sparse matrix, made from a caller's [`Arrays`].
///
/// Rows stay on the ranks that gave them, unless rank 0 gave all: then METIS spreads them. Either
/// way, each rank gives and gets the values of a vector for the rows that it gave, in their order.
///
/// ```
/// use halogrid::{Arrays, Comm, Solver, SparseMatrix};
///
/// let arrays = Arrays::csr(&[0, 2, 4], &[0, 1, 0, 1], &[2.0, -1.0, -1.0, 2.0]);
/// let a = SparseMatrix::new(&Comm::alone(), arrays)?;
/// let (x, _) = Solver::new().solve(&(&a, &[3.0, 0.0][..]))?;
/// assert!((x[0] - 2.0).abs() < 1e-9);
/// # Ok::<(), halogrid::Error>(())
/// ```
pub struct SparseMatrix {
    matrix: Matrix,
    pattern: Pattern,
    /// Who gave which rows.
    given: Layout,
    placement: Placement,
    block_size: usize,
    near_null: Option<NearNull>,
}

impl SparseMatrix {
    /// Checks the arrays and copies them.
    pub fn new(comm: &Comm, arrays: Arrays) -> Result<Self> {
        comm.together(|| {
            let checked = arrays.checked(comm)?;
            let (given, block_size) = (checked.layout.clone(), checked.block_size);
            let (spread, (pattern, matrix)) = match comm.size() > 1 && given.range_of(0).end == given.global_len() {
                true => Spread::new(&checked, arrays.values()).map(|(spread, part)| (Some(Arc::new(spread)), part))?,
                false => (None, Pattern::new(&checked, arrays.values())?),
            };
            let near_null = (block_size > 1).then(|| NearNull::constants(block_size));
            Ok(Self { matrix, pattern, given, placement: Placement(spread), block_size, near_null })
        })
    }

    /// Adds vectors that the matrix nearly annihilates, such as rigid-body modes, for AMG to keep.
    pub fn near_null(self, vectors: &[impl AsRef<[f64]>]) -> Result<Self> {
        let kept: Vec<_> = self.comm().together(|| {
            self.ensure_same_count(vectors.len())?;
            vectors.iter().map(|vector| self.kept("a near-null vector", vector.as_ref())).collect()
        })?;
        Ok(if kept.is_empty() { self } else { Self { near_null: Some(NearNull::new(self.block_size, &kept)), ..self } })
    }

    /// Takes the translations and rotations of elasticity as those vectors. The block size is the
    /// dimension, and the coordinates come node by node: `x₀, y₀, z₀, x₁, …`.
    pub fn rigid_body(self, coordinates: &[f64]) -> Result<Self> {
        let kept = self.comm().together(|| self.kept("the list of coordinates", coordinates))?;
        Ok(Self { near_null: Some(NearNull::rigid_body(self.block_size, &kept)), ..self })
    }

    /// Replaces the values. They come in the order of the arrays that the matrix was made from.
    pub fn set_values(&mut self, values: &[f64]) -> Result<()> {
        self.matrix = self.comm().together(|| {
            let values =
                self.placement.0.as_ref().map_or_else(|| Cpu.upload(values), |spread| spread.values(values))?;
            self.pattern.refilled(&self.matrix, values)
        })?;
        Ok(())
    }

    /// The number of rows on all ranks.
    pub fn size(&self) -> u64 {
        self.layout().global_len()
    }

    /// The product with a vector.
    pub fn times(&self, x: &[f64]) -> Result<Vec<f64>> {
        let placement = &self.placement;
        self.comm().together(|| placement.returned(self.matrix.times(&placement.placed("the vector", x)?)?))
    }

    fn comm(&self) -> &Comm {
        self.given.comm()
    }

    fn ensure_same_count(&self, vectors: usize) -> Result<()> {
        let (rank, most) = (self.comm().rank(), self.comm().all_reduce(vectors, Ord::max)?);
        ensure_input!(vectors == most, "rank {rank} gave {vectors} vectors and another {most}; give as many on each");
        Ok(())
    }

    /// A caller's vector that is to be stored, where its rows now are.
    fn kept(&self, what: &str, vector: &[f64]) -> Result<Vec<f64>> {
        ensure_length(self.comm(), self.given.owned_len(), what, vector)?;
        if let Some(row) = vector.iter().position(|value| !value.is_finite()) {
            let (value, row) = (vector[row], self.given.owned().start + row as u64 + 1);
            return Err(Error::Input(format!("{what} is {value} in row {row}; every value must be finite")));
        }
        self.placement.placed(what, vector).map(Cow::into_owned)
    }
}

impl fmt::Debug for SparseMatrix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SparseMatrix({} rows)", self.size())
    }
}

impl Solvable for (&SparseMatrix, &[f64]) {
    type Solution = Vec<f64>;

    fn parts(&self) -> &dyn Parts {
        self.0
    }

    fn rhs(&self) -> &[f64] {
        self.1
    }

    fn solution(&self, x: Vec<f64>, _: Option<Vec<f64>>) -> Result<(Vec<f64>, f64)> {
        let (x, norm) = (&self.0.matrix, self.1).solution(x, None)?;
        Ok((self.0.placement.returned(x)?, norm))
    }
}

impl Parts for SparseMatrix {
    fn layout(&self) -> &Layout {
        self.matrix.row_layout()
    }

    fn placement(&self) -> Placement {
        self.placement.clone()
    }

    fn cells(&self) -> Option<u64> {
        None
    }

    fn footprint(&self) -> Result<Footprint> {
        self.matrix.footprint()
    }

    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>> {
        Ok(Box::new(&self.matrix))
    }

    fn is_definite(&self) -> bool {
        false
    }

    fn near_null(&self) -> Option<NearNull> {
        self.near_null.clone()
    }
}

fn ensure_length(comm: &Comm, rows: usize, what: &str, vector: &[f64]) -> Result<()> {
    let (rank, given) = (comm.rank(), vector.len());
    ensure_input!(given == rows, "rank {rank} gave {rows} rows, but {what} has {given} values there");
    Ok(())
}

/// On rank 0 the ranks' values, joined in their order; on the others nothing.
fn joined_on_root(comm: &Comm, values: &[f64]) -> Result<Vec<f64>> {
    if !comm.is_root() {
        return comm.send_slice(0, values).map(|()| Vec::new());
    }
    let mut joined = values.to_vec();
    (1..comm.size()).try_for_each(|rank| comm.receive_vec::<f64>(rank).map(|part| joined.extend(part)))?;
    Ok(joined)
}
