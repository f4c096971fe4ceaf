//! Multigrid preconditioners, made of a few parts that nest.
//!
//! Every level works on its row-scaled system `Â x = b̂`, with `Â = D⁻¹A` and `b̂ = D⁻¹b`. The
//! scaling is folded into the stored matrices, so a smoothing step is one fused product, and the
//! values stay near one whatever the user's units, which single precision needs.

mod additive;
mod amg;
mod auxiliary;
mod cellwise;
mod chebyshev;
mod coarsening;
mod correction;
mod cycle;
mod dense;
mod fluxes;
mod gathered;
mod hierarchy;
mod merged;
mod polynomial;
mod spectrum;
mod structured;

use halogrid_comm::Result;

pub use self::amg::AmgKind;
pub(crate) use self::amg::{Amg, DENSE_ROWS};
pub(crate) use self::cellwise::CellLevel;
use self::correction::Correction;
pub(crate) use self::hierarchy::{SCALAR_SHIFT, preconditioner, tentative};
pub(crate) use self::polynomial::polynomial;
pub(crate) use self::structured::{Structured, box_of};
use crate::Matrix;
use crate::backend::{Backend, Real, RowSummary, Scaling};
use crate::matrix::Operator;

/// A linear approximation of `A⁻¹`, which is symmetric and positive definite if `A` is.
pub(crate) trait Preconditioner<B: Backend, T: Real> {
    /// `x ≈ A⁻¹ b`, given `b̂`. The old `x` is not read.
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()>;
}

pub(crate) type Boxed<B, T> = Box<dyn Preconditioner<B, T>>;

/// A square matrix with its diagonal, to be solved for `width` interleaved vectors at once.
pub(crate) struct Problem<'a, B: Backend> {
    pub(crate) matrix: &'a Matrix<B>,
    pub(crate) summary: RowSummary<B>,
    /// The matrix as it is, if that has been packed already.
    pub(crate) plain: Option<&'a Operator<B, f64>>,
    width: usize,
    is_dominant: bool,
}

impl<'a, B: Backend> Problem<'a, B> {
    pub(crate) fn new(matrix: &'a Matrix<B>, width: usize) -> Result<Self> {
        let summary = matrix.backend().summarize(matrix.local())?;
        Ok(Self { matrix, summary, plain: None, width, is_dominant: false })
    }

    /// Raises `D` in the rows that it does not dominate, so that the spectrum of `Â` ends within 2.
    fn dominant(mut self) -> Result<Self> {
        [self.summary.diagonal, self.summary.inverse] = self.backend().dominant_diagonal(self.matrix.local())?;
        Ok(Self { is_dominant: true, ..self })
    }

    fn backend(&self) -> &B {
        self.matrix.backend()
    }

    fn global_rows(&self) -> u64 {
        self.matrix.row_layout().global_len()
    }

    /// Gershgorin's bound on the spectrum of `Â`.
    fn gershgorin(&self) -> Result<f64> {
        Ok(self.matrix.comm().max(self.backend().largest(&self.summary.radius)?)?.max(1.0))
    }

    fn vector<T: Real>(&self) -> Result<B::Buffer<T>> {
        self.backend().zeros(self.width * self.matrix.local().rows())
    }

    /// `Â`.
    fn scaled<T: Real>(&self) -> Result<Operator<B, T>> {
        self.scaled_like(None)
    }

    /// The same, where `old` is that of a matrix with this pattern.
    fn scaled_like<T: Real>(&self, old: Option<&Operator<B, T>>) -> Result<Operator<B, T>> {
        match self.plain {
            Some(plain) => Operator::rescaled(plain, self.matrix, &self.summary.inverse),
            None => Operator::like(old, self.matrix, &Scaling { rows: Some(&self.summary.inverse), ..Scaling::NONE }),
        }
    }
}
