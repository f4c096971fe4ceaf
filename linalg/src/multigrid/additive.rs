//! Sums of corrections: Hiptmair's smoother, and the auxiliary-space solvers ADS and AMS.

use halogrid_comm::Result;

use super::{Correction, Preconditioner};
use crate::backend::{Backend, Real, Terms};

/// `ω D⁻¹ + Σₖ ωₖ Pₖ Aₖ⁻¹ Pₖᵀ`. It never applies `A`, so single precision loses nothing to the
/// cancellation in it.
pub(super) struct Additive<B: Backend, T: Real> {
    pub(super) jacobi_weight: f64,
    /// At least one, each with its weight.
    pub(super) corrections: Vec<(f64, Correction<B, T>)>,
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Additive<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        match &mut self.corrections[..] {
            // On small levels a kernel leaves most of a GPU idle.
            [(_, one), (_, other)] => one.backend.clone().concurrently(|| one.solve(b), || other.solve(b)),
            all => all.iter_mut().try_for_each(|(_, correction)| correction.solve(b)),
        }?;
        for (index, (weight, correction)) in self.corrections.iter().enumerate() {
            let terms = match index {
                0 => Terms { b: Some((self.jacobi_weight, b)), ..Terms::product(*weight) },
                _ => Terms { y: 1.0, ..Terms::product(*weight) },
            };
            correction.prolong(&terms, x)?;
        }
        Ok(())
    }
}
