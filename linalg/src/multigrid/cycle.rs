//! One level of a V-cycle.

use halogrid_comm::Result;

use super::chebyshev::Chebyshev;
use super::{Correction, Preconditioner};
use crate::backend::{Backend, Real, Terms};

/// Smooths, corrects from the next level, and smooths again.
pub(super) struct Cycle<B: Backend, T: Real> {
    pub(super) smoother: Chebyshev<B, T>,
    pub(super) correction: Correction<B, T>,
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Cycle<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        self.smoother.apply(b, x)?;
        let residual = self.smoother.residual(b, x)?;
        self.correction.apply(residual, &Terms { y: 1.0, ..Terms::product(1.0) }, x)?;
        self.smoother.improve(b, x)
    }
}
