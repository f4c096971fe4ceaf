//! A matrix of the user's own.

mod complex;
mod files;
mod spread;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use halogrid_comm::{Comm, Error, Layout, Result, Scalar, ensure_input};
use halogrid_discretization::{AsSystem, LinearSystem, Placement};
use halogrid_linalg::arrays::{Pattern, check_values};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Arrays, Cpu, Matrix, NearNull, SystemMatrix};

use self::complex::RealForm;
pub use self::files::{MarketFile, MatrixFile};
use self::spread::Spread;
use crate::setup::placed;

/// A square sparse matrix of `f64` or [`Complex64`](crate::Complex64), made from a caller's [`Arrays`].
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
pub struct SparseMatrix<T = f64> {
    /// If it is complex, its real form.
    matrix: Matrix,
    pattern: Pattern,
    /// Who gave which rows of that.
    given: Layout,
    /// If rank 0 gave all rows.
    spread: Option<Arc<Spread>>,
    block_size: usize,
    near_null: Option<NearNull>,
    /// How many values this rank gave.
    entries: usize,
    scalar: PhantomData<T>,
}

impl SparseMatrix {
    /// Takes the translations and rotations of elasticity as [near-null vectors](Self::near_null). The block size is the
    /// dimension, and the coordinates come node by node: `x₀, y₀, z₀, x₁, …`.
    pub fn rigid_body(self, coordinates: &[f64]) -> Result<Self> {
        let kept = self.comm().together(|| self.kept("the list of coordinates", coordinates))?;
        Ok(Self { near_null: Some(NearNull::rigid_body(self.block_size, &kept)), ..self })
    }
}

impl<T: Scalar> SparseMatrix<T> {
    /// Checks the arrays and copies them.
    pub fn new(comm: &Comm, arrays: Arrays<T>) -> Result<Self> {
        comm.together(|| {
            let entries = arrays.values().len();
            let real_form = T::IS_COMPLEX.then(|| RealForm::new(comm, arrays)).transpose()?;
            let arrays = real_form.as_ref().map_or(arrays.with_values(T::as_reals(arrays.values())), RealForm::arrays);
            let checked = arrays.checked(comm)?;
            let (given, block_size) = (checked.layout.clone(), checked.block_size);
            let (spread, (pattern, mut matrix)) = match comm.size() > 1 && given.range_of(0).end == given.global_len() {
                true => Spread::new(&checked, arrays.values()).map(|(spread, part)| (Some(Arc::new(spread)), part))?,
                false => (None, Pattern::new(checked, arrays.values())?),
            };
            if T::IS_COMPLEX {
                // Messages name the complex row.
                let ids = (0..matrix.local().rows()).map(|row| (matrix.row_name(row) - 1) / 2).collect();
                matrix = matrix.renumbered_from(ids);
            }
            let near_null = (block_size > 1).then(|| NearNull::constants(block_size));
            Ok(Self { matrix, pattern, given, spread, block_size, near_null, entries, scalar: PhantomData })
        })
    }

    /// Adds vectors that the matrix nearly annihilates, such as rigid-body modes, for AMG to keep.
    pub fn near_null(self, vectors: &[impl AsRef<[T]>]) -> Result<Self> {
        let mut kept: Vec<_> = self.comm().together(|| {
            self.ensure_same_count(vectors.len())?;
            vectors.iter().map(|vector| self.kept("a near-null vector", vector.as_ref())).collect()
        })?;
        if T::IS_COMPLEX {
            kept = kept.into_iter().flat_map(|vector| [complex::times_i(&vector), vector]).collect();
        }
        Ok(if kept.is_empty() { self } else { Self { near_null: Some(NearNull::new(self.block_size, &kept)), ..self } })
    }

    /// Replaces the values. They come in the order of the arrays that the matrix was made from.
    pub fn set_values(&mut self, values: &[T]) -> Result<()> {
        self.matrix = self.comm().together(|| {
            let values = if T::IS_COMPLEX {
                check_values(self.comm(), &complex::sizes(values).into(), self.entries)?;
                &complex::blocks(values)
            } else {
                T::as_reals(values)
            };
            let values = self
                .spread
                .as_ref()
                .map_or_else(|| Cpu.upload(values), |spread| spread.values(values).map(Into::into))?;
            self.pattern.refilled(&self.matrix, values)
        })?;
        Ok(())
    }

    /// The number of rows on all ranks.
    pub fn size(&self) -> u64 {
        self.given.global_len() / T::PARTS as u64
    }

    /// The product with a vector.
    pub fn times(&self, x: &[T]) -> Result<Vec<T>> {
        self.comm().together(|| {
            let product = self.matrix.times(&placed(&self.placement(), "the vector", T::as_reals(x))?)?;
            Ok(T::from_reals(if let Some(spread) = &self.spread { spread.gather(&product)? } else { product }))
        })
    }

    /// The number of rows that this rank gave.
    fn rows(&self) -> usize {
        self.given.owned_len() / T::PARTS
    }

    fn placement(&self) -> Option<Arc<dyn Placement>> {
        self.spread.clone().map(|spread| spread as Arc<dyn Placement>)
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
    fn kept(&self, what: &str, vector: &[T]) -> Result<Vec<f64>> {
        ensure_length(self.comm(), self.rows(), what, vector)?;
        let reals = T::as_reals(vector);
        if let Some(place) = reals.iter().position(|value| !value.is_finite()) {
            let (value, row) = (vector[place / T::PARTS], (self.given.owned().start as usize + place) / T::PARTS + 1);
            return Err(Error::Input(format!("{what} is {value} in row {row}; every value must be finite")));
        }
        placed(&self.placement(), what, reals).map(Cow::into_owned)
    }
}

impl<T: Scalar> fmt::Debug for SparseMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SparseMatrix({} rows)", self.size())
    }
}

impl<T: Scalar> AsSystem for SparseMatrix<T> {
    fn as_system(&self) -> LinearSystem<'_> {
        let mut system = LinearSystem::assembled(&self.matrix, |matrix| {
            let matrix = if T::IS_COMPLEX { matrix.complex() } else { matrix };
            self.near_null.iter().cloned().fold(matrix, SystemMatrix::near_null)
        });
        (system.unknowns, system.size) = (self.size(), self.size());
        system.placement = self.placement();
        system
    }
}

fn ensure_length<T>(comm: &Comm, rows: usize, what: &str, vector: &[T]) -> Result<()> {
    let (rank, given) = (comm.rank(), vector.len());
    ensure_input!(given == rows, "rank {rank} gave {rows} rows, but {what} has {given} values there");
    Ok(())
}

/// On rank 0 the ranks' values, joined in their order; on the others nothing.
fn joined_on_root<T: Scalar>(comm: &Comm, values: &[T]) -> Result<Vec<T>> {
    if !comm.is_root() {
        return comm.send_slice(0, values).map(|()| Vec::new());
    }
    let mut joined = values.to_vec();
    (1..comm.size()).try_for_each(|rank| comm.receive_vec::<T>(rank).map(|part| joined.extend(part)))?;
    Ok(joined)
}
