//! A Chebyshev polynomial as a preconditioner of its own.

use halogrid_comm::Result;

use super::chebyshev::Chebyshev;
use super::spectrum::{CAREFUL, jacobi_eigenvalue};
use super::{Boxed, LevelMatrix, Splitting};
use crate::backend::prelude::*;

const DEGREE: usize = 4;
/// The polynomial is small on the spectrum of `Â` from its upper end down to this share of it.
const COVERED: f64 = 0.05;

/// Without symmetry the spectrum may fill Gershgorin's disc, on which the best polynomial is a power:
/// that of an interval which has shrunk to a point, a little past the disc's centre.
pub(crate) fn polynomial(level: &LevelMatrix, is_symmetric: bool) -> Result<Boxed<f64>> {
    let scaled = level.scaled()?;
    let interval = if is_symmetric {
        jacobi_eigenvalue(level, &*scaled, CAREFUL).map(|lambda_max| COVERED * lambda_max..=lambda_max)?
    } else {
        let lambda_max = level.matrix.comm().max(level.device().largest(&level.summary.radius)?)?;
        0.6 * lambda_max..=0.6 * lambda_max
    };
    Ok(Box::new(Chebyshev::new(scaled, Splitting::Identity, interval, DEGREE, level.vector()?)?))
}
