//! Sums of corrections: Hiptmair's smoother, and the auxiliary-space solvers ADS and AMS.

use halogrid_comm::Result;

use super::Correction;
use crate::backend::{Real, Vector};
use crate::{Precondition, Terms};

/// `ω D⁻¹ + Σₖ ωₖ Pₖ Mₖ Rₖ`. It never applies `A`, so single precision loses nothing to the cancellation in it.
pub struct Additive<T: Real = f64> {
    /// `ω D⁻¹`.
    pub jacobi: Jacobi<T>,
    /// Each with its weight.
    pub corrections: Vec<(f64, Correction<T>)>,
}

/// A multiple of the inverse diagonal.
pub enum Jacobi<T = f64> {
    /// The weight, where the rows have been divided by the diagonal already.
    Weight(f64),
    /// A factor for each row.
    Factors(Vector<T>),
}

impl<T: Real> Additive<T> {
    /// Hiptmair's smoother (ETNA 6 (1997)) adds Jacobi on the `potentials`, which Jacobi on `A` cannot reach. They are
    /// weighted by the inverse of their largest eigenvalue, as `jacobi` should be too.
    pub fn hiptmair(jacobi: Jacobi<T>, potentials: Correction<T>, largest_eigenvalue: f64) -> Self {
        Self { jacobi, corrections: vec![(1.0 / largest_eigenvalue, potentials)] }
    }

    /// `x ← kept · x + factor · M r`.
    pub(super) fn relax(&mut self, factor: f64, r: &Vector<T>, kept: f64, x: &mut Vector<T>) -> Result<()> {
        match &mut self.corrections[..] {
            // On small levels a kernel leaves most of a GPU idle.
            [(_, one), (_, other)] => r.device().concurrently(|| one.solve(r), || other.solve(r)),
            all => all.iter_mut().try_for_each(|(_, correction)| correction.solve(r)),
        }?;
        // The first prolongation takes the Jacobi term along, if that is a mere multiple of r.
        let mut pending = match &self.jacobi {
            Jacobi::Weight(weight) => Some(Terms { product: 0.0, x: 0.0, b: Some((factor * weight, r)), y: kept }),
            Jacobi::Factors(factors) => x.weigh(factor, factors, r, kept).map(|()| None)?,
        };
        for (weight, correction) in &self.corrections {
            let others = pending.take().unwrap_or(Terms::added(0.0));
            correction.prolong(&Terms { product: factor * weight, ..others }, x)?;
        }
        pending.map_or(Ok(()), |terms| terms.start(r, x))
    }
}

impl<T: Real> Precondition<T> for Additive<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.relax(1.0, b, 0.0, x)
    }
}
