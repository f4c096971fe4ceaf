//! Multigrid preconditioners, made of a few parts that nest.
//!
//! Every level works on its row-scaled system `Â x = b̂`, with `Â = D⁻¹A` and `b̂ = D⁻¹b`. The
//! scaling is folded into the stored matrices, so a smoothing step is one fused product, and the
//! values stay near one whatever the user's units, which single precision needs.

mod additive;
mod chebyshev;
mod cycle;
mod dense;
mod gathered;
mod hierarchy;
mod spectrum;
mod structured;

use halogrid_comm::Result;

pub(crate) use self::hierarchy::preconditioner;
pub(crate) use self::structured::{Structured, box_of};
use crate::Matrix;
use crate::backend::{Backend, Real, RowSummary, Scaling, Terms};
use crate::matrix::Operator;

/// A symmetric positive definite approximation of `A⁻¹`.
pub(crate) trait Preconditioner<B: Backend, T: Real> {
    /// `x ≈ A⁻¹ b`, given `b̂`. The old `x` is not read.
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()>;
}

pub(crate) type Boxed<B, T> = Box<dyn Preconditioner<B, T>>;

/// A square matrix with its diagonal, to be solved for `width` interleaved vectors at once.
pub(crate) struct Problem<'a, B: Backend> {
    pub(crate) matrix: &'a Matrix<B>,
    pub(crate) summary: RowSummary<B>,
    width: usize,
}

impl<'a, B: Backend> Problem<'a, B> {
    pub(crate) fn new(matrix: &'a Matrix<B>, width: usize) -> Result<Self> {
        Ok(Self { matrix, summary: matrix.backend().summarize(matrix.local())?, width })
    }

    fn backend(&self) -> &B {
        self.matrix.backend()
    }

    fn global_rows(&self) -> u64 {
        self.matrix.row_layout().global_len()
    }

    fn vector<T: Real>(&self) -> Result<B::Buffer<T>> {
        self.backend().zeros(self.width * self.matrix.local().rows())
    }

    /// `Â`.
    fn scaled<T: Real>(&self) -> Result<Operator<B, T>> {
        Operator::new(self.matrix, &Scaling { rows: Some(&self.summary.inverse), ..Scaling::NONE })
    }
}

/// A solve in a subspace: `P A_c⁻¹ Pᵀ`.
struct Correction<B: Backend, T: Real> {
    /// `D_c⁻¹ Pᵀ D`.
    restriction: Operator<B, T>,
    prolongation: Operator<B, T>,
    width: usize,
    b: B::Buffer<T>,
    /// The subspace's solver with its solution. Without one, `A_c` is taken to be its diagonal.
    solver: Option<(Boxed<B, T>, B::Buffer<T>)>,
}

/// A map from a subspace, and its transpose.
struct Transfer<'a, B: Backend> {
    prolongation: &'a Matrix<B>,
    transposed: &'a Matrix<B>,
    /// How many consecutive columns are the components at one row of the subspace's matrix.
    components: usize,
}

impl<B: Backend, T: Real> Correction<B, T> {
    fn new(
        fine: &Problem<B>,
        transfer: &Transfer<B>,
        coarse_inverse: &B::Buffer<f64>,
        solver: Option<Boxed<B, T>>,
    ) -> Result<Self> {
        let scaling = Scaling {
            rows: Some(coarse_inverse),
            row_group: transfer.components,
            columns: Some(&fine.summary.diagonal),
        };
        let vector = || fine.backend().zeros(fine.width * transfer.transposed.local().rows());
        Ok(Self {
            restriction: Operator::new(transfer.transposed, &scaling)?,
            prolongation: Operator::new(transfer.prolongation, &Scaling::NONE)?,
            width: fine.width,
            b: vector()?,
            solver: solver.map(|solver| vector().map(|x| (solver, x))).transpose()?,
        })
    }

    /// Combines the correction for `residual`, as the product of `terms`, into `x`.
    fn apply(
        &mut self,
        residual: &B::Buffer<T>,
        terms: &Terms<B::Buffer<T>>,
        x: &mut B::Buffer<T>,
    ) -> Result<()> {
        self.restriction.apply(residual, self.width, &Terms::product(1.0), &mut self.b)?;
        let coarse = match &mut self.solver {
            Some((solver, x)) => solver.apply(&self.b, x).map(|()| &*x)?,
            None => &self.b,
        };
        self.prolongation.apply(coarse, self.width, terms, x)
    }
}
