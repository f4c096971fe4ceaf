//! The V-cycle.

use halogrid_comm::Result;

use super::{Boxed, Chebyshev};
use crate::backend::{Real, Vector};
use crate::{Precondition, Terms, Transfer};

/// One level of a V-cycle: it smooths, corrects from the next level, and smooths again.
pub struct Level<T: Real = f64> {
    /// It holds the level's operator.
    pub smoother: Chebyshev<T>,
    /// Its solver is the next level.
    pub correction: Correction<T>,
}

impl<T: Real> Precondition<T> for Level<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let (residual, smoothed) = self.smoother.presmooth(b, x)?;
        self.correction.solve(residual)?;
        self.correction.prolong(&smoothed, x)?;
        self.smoother.postsmooth(b, x)
    }
}

/// The correction from a subspace: `P M R`, for a [`Transfer`] and an approximate inverse `M` in the subspace.
pub struct Correction<T: Real = f64> {
    pub(super) transfer: Box<dyn Transfer<T>>,
    pub(super) b: Vector<T>,
    /// `M` with its result. Without one, it is the identity.
    solver: Option<(Boxed<T>, Vector<T>)>,
}

impl<T: Real> Correction<T> {
    /// `P R`, given a vector of the subspace to work in.
    pub fn new(transfer: impl Transfer<T> + 'static, b: Vector<T>) -> Self {
        Self { transfer: Box::new(transfer), b, solver: None }
    }

    /// Puts `M` between the two.
    pub fn solved_by(self, solver: Boxed<T>) -> Result<Self> {
        Ok(Self { solver: Some((solver, Vector::zeros(&self.b.device(), self.b.len())?)), ..self })
    }

    /// The first half, which stays in the subspace.
    pub(super) fn solve(&mut self, residual: &Vector<T>) -> Result<()> {
        self.transfer.restrict(residual, &mut self.b)?;
        self.solver.iter_mut().try_for_each(|(solver, x)| solver.apply(&self.b, x))
    }

    /// The second half, as the product of `terms`.
    pub(super) fn prolong(&self, terms: &Terms<T>, x: &mut Vector<T>) -> Result<()> {
        self.transfer.prolong(self.solver.as_ref().map_or(&self.b, |(_, x)| x), terms, x)
    }
}
