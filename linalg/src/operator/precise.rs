//! Products without the rounding errors that ill-conditioning magnifies.

use std::rc::Rc;

use halogrid_comm::Result;

use super::Operator;
use crate::backend::Buffer;
use crate::backend::prelude::*;
use crate::{Matrix, Twofold};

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
pub(crate) struct Precise {
    a: Rc<Matrix>,
    /// What rounding has taken from the diagonal.
    diagonal_tail: Option<Buffer<f64>>,
}

impl Precise {
    pub(crate) fn new(a: Rc<Matrix>) -> Result<Self> {
        let (device, mut precise) = (a.device(), Self { a: a.clone(), diagonal_tail: None });
        if let Some(Conservation { row_sums, .. }) = a.conservation() {
            let upload = |part: fn(&Twofold) -> f64| device.upload(&Vec::from_iter(row_sums.iter().map(part)));
            let mut tail = device.zeros(row_sums.len())?;
            precise.residual(Some(&upload(|sum| sum.head)?), &upload(|_| 1.0)?, &mut tail)?;
            device.axpby(1.0, &upload(|sum| sum.tail)?, 1.0, &mut tail)?;
            precise.diagonal_tail = Some(tail);
        }
        Ok(precise)
    }

    /// `r ← b − Ax`, where a missing `b` is zero.
    pub(crate) fn residual(&self, b: Option<&Buffer<f64>>, x: &Buffer<f64>, r: &mut Buffer<f64>) -> Result<()> {
        let device = self.a.device();
        device.precise_residual(self.a.local(), b, &self.a.with_ghosts(x)?, r)?;
        match &self.diagonal_tail {
            Some(tail) => device.weigh(-1.0, tail, x, 1.0, r),
            None => Ok(()),
        }
    }
}

impl Operator for Precise {
    /// `Ax` is rounded once, before any other terms are added.
    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        self.residual(None, x, y)?;
        y.scale(-1.0)
    }
}
