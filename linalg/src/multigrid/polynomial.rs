//! A Chebyshev polynomial as a preconditioner of its own.

use halogrid_comm::Result;

use super::chebyshev::Chebyshev;
use super::spectrum::{CAREFUL, jacobi_top};
use super::{Boxed, Problem};
use crate::backend::Backend;

const DEGREE: usize = 4;
/// The polynomial is small on the spectrum of `Â` from its top down to this share of it.
const COVERED: f64 = 0.05;

/// Without symmetry the spectrum may fill Gershgorin's disc, on which the best polynomial is a power:
/// that of an interval which has shrunk to a point, a little past the disc's centre.
pub(crate) fn polynomial<B: Backend>(problem: &Problem<B>, is_symmetric: bool) -> Result<Boxed<B, f64>> {
    let scaled = problem.scaled()?;
    let interval = if is_symmetric {
        jacobi_top(problem, &scaled, CAREFUL).map(|top| COVERED * top..=top)?
    } else {
        let top = problem.matrix.comm().max(problem.backend().largest(&problem.summary.radius)?)?;
        0.6 * top..=0.6 * top
    };
    Ok(Box::new(Chebyshev::new(problem, scaled, None, interval, DEGREE)?))
}
