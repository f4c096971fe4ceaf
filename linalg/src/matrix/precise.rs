//! Products without the rounding errors that ill-conditioning magnifies.

use std::rc::Rc;

use halogrid_comm::Result;

use super::Matrix;
use crate::Twofold;
use crate::backend::{Backend, Counted, Real, Terms};

/// What the assembly of a diffusion matrix knows, and its rounded entries do not tell.
///
/// Conduction moves heat and makes none, so its share of each row sums to zero. Rounding the diagonal breaks
/// that, and acts as a leak of 10⁻¹⁶ of the conductivity, which a weak link beside it cannot outweigh.
pub struct Conservation {
    /// For each of a rank's rows, the sum that it would have in exact arithmetic.
    pub row_sums: Vec<Twofold>,
    /// The strongest conductance on any rank over the weakest.
    pub contrast: f64,
}

impl Conservation {
    /// Up to this contrast, a preconditioner that does not follow the coefficient still sees every error.
    pub const MILD_CONTRAST: f64 = 1e4;
}

/// A matrix whose rows are summed in twice the precision, and have their exact sums if those are known.
pub(crate) struct Precise<B: Backend> {
    a: Rc<Matrix<B>>,
    /// What rounding has taken from the diagonal.
    diagonal_tail: Option<B::Buffer<f64>>,
}

impl<B: Backend> Precise<B> {
    pub(crate) fn new(a: Rc<Matrix<B>>) -> Result<Self> {
        let (backend, mut precise) = (a.backend(), Self { a: a.clone(), diagonal_tail: None });
        if let Some(Conservation { row_sums, .. }) = a.conservation() {
            let upload = |part: fn(&Twofold) -> f64| backend.upload(&Vec::from_iter(row_sums.iter().map(part)));
            let mut tail = backend.zeros(row_sums.len())?;
            precise.residual(Some(&upload(|sum| sum.head)?), &upload(|_| 1.0)?, &mut tail)?;
            backend.axpby(1.0, &upload(|sum| sum.tail)?, 1.0, &mut tail)?;
            precise.diagonal_tail = Some(tail);
        }
        Ok(precise)
    }

    /// `r ← b − Ax`, where a missing `b` is zero.
    pub(crate) fn residual(
        &self,
        b: Option<&B::Buffer<f64>>,
        x: &B::Buffer<f64>,
        r: &mut B::Buffer<f64>,
    ) -> Result<()> {
        let backend = self.a.backend();
        backend.precise_residual(self.a.local(), b, &self.a.with_ghosts(x)?, r)?;
        match &self.diagonal_tail {
            Some(tail) => backend.weigh(-1.0, tail, x, 1.0, r),
            None => Ok(()),
        }
    }

    /// The fused product. `Ax` is rounded before the other terms are added.
    pub(crate) fn apply<X: Real>(
        &self,
        x: &B::Buffer<X>,
        terms: &Terms<B::Buffer<f64>>,
        y: &mut B::Buffer<f64>,
    ) -> Result<()> {
        let backend = self.a.backend();
        let (mut double, mut negated) = (backend.zeros(x.count())?, backend.zeros(x.count())?);
        backend.axpby(1.0, x, 0.0, &mut double)?;
        self.residual(None, &double, &mut negated)?;
        backend.axpby(-terms.product, &negated, terms.y, y)?;
        let others = terms.b.into_iter().chain([(terms.x, &double)]);
        others.filter(|&(factor, _)| factor != 0.0).try_for_each(|(factor, v)| backend.axpby(factor, v, 1.0, y))
    }
}

impl<B: Backend> Matrix<B> {
    /// A vector with a value for each of the matrix's columns.
    pub(crate) fn with_ghosts(&self, x: &B::Buffer<f64>) -> Result<B::Buffer<f64>> {
        let (backend, halo) = (self.backend(), self.halo());
        let ghosts = halo.post(&backend.gather(x, &backend.upload(halo.shared())?, 1)?, 1)?.wait()?;
        backend.extended(x, self.local().rows(), &ghosts)
    }
}
