//! One level of a V-cycle.

use halogrid_comm::Result;

use super::chebyshev::Chebyshev;
use super::{Correction, Preconditioner};
use crate::backend::{Backend, Real};

/// Smooths, corrects from the next level, and smooths again.
pub(super) struct Cycle<B: Backend, T: Real> {
    pub(super) smoother: Chebyshev<B, T>,
    pub(super) correction: Correction<B, T>,
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Cycle<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        let (residual, smoothed) = self.smoother.start(b, x)?;
        self.correction.apply(residual, &smoothed, x)?;
        self.smoother.improve(b, x)
    }
}
