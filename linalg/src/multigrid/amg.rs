//! Algebraic multigrid by smoothed aggregation.

use halogrid_comm::Result;

use super::additive::Additive;
use super::chebyshev::Chebyshev;
use super::cycle::Cycle;
use super::dense::Dense;
use super::gathered::Gathered;
use super::spectrum::{CAREFUL, ROUGH, jacobi_top};
use super::{Boxed, Correction, Problem};
use crate::aggregation;
use crate::backend::{Backend, Real};

/// The hierarchy ends with a dense inverse at this size, where that costs as much as a level.
const DENSE_ROWS: u64 = 128;
/// Coarse levels are gathered from this size down.
const GATHERED_ROWS: u64 = 4096;

/// How much work a cycle does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Smoothing {
    /// Enough to keep CG's iterations the same at any size. The finest level, which costs most,
    /// gets Chebyshev of degree 2 and the others of degree 3, and the third is visited twice.
    Full,
    /// One Jacobi step, for ADS and AMS: their iterations do not fall with a better cycle.
    Light,
    /// The same, but the finest level only adds a Jacobi term, and so never applies its matrix.
    Lightest,
}

/// The hierarchy from a level that is `depth` below the finest.
pub(super) fn amg<B: Backend, T: Real>(
    problem: &Problem<B>,
    smoothing: Smoothing,
    depth: usize,
) -> Result<Boxed<B, T>> {
    let (rows, ranks) = (problem.global_rows(), problem.matrix.comm().size() as u64);
    if rows <= DENSE_ROWS {
        return exact(problem);
    }
    // Aggregates stay within a rank, so coarsening would stall at a few rows a rank.
    if ranks > 1 && (rows <= 16 * ranks || depth > 0 && rows <= GATHERED_ROWS) {
        return Ok(Box::new(Gathered::new(problem, |whole| amg(whole, smoothing, depth))?));
    }
    let scaled = problem.scaled()?;
    let top = jacobi_top(problem, &scaled, if smoothing == Smoothing::Full { CAREFUL } else { ROUGH })?;
    tracing::debug!(depth, rows, top, "AMG level");
    let degree = match (smoothing, depth) {
        (Smoothing::Light | Smoothing::Lightest, _) => 1,
        (Smoothing::Full, 0) => 2,
        (Smoothing::Full, _) => 3,
    };
    let smoother = Chebyshev::smoother(problem, scaled, None, top, degree)?;

    let prolongation = aggregation::prolongation(problem.matrix, &problem.summary.strongest, top)?;
    let coarse_rows = prolongation.column_layout().global_len();
    if coarse_rows == 0 || 10 * coarse_rows > 9 * rows {
        return Ok(Box::new(smoother));
    }
    let correction = Correction::galerkin(problem, &prolongation, |coarse| {
        let once = amg(coarse, smoothing, depth + 1)?;
        if smoothing != Smoothing::Full || depth != 1 || coarse_rows <= DENSE_ROWS {
            return Ok(once);
        }
        // A cycle's spectrum ends at 1 (Axelsson and Vassilevski's AMLI, Numer. Math. 56 (1989)).
        Ok(Box::new(Chebyshev::new(coarse, coarse.scaled()?, Some(once), 0.5..=1.0, 2)?))
    })?;
    if smoothing == Smoothing::Lightest && depth == 0 {
        return Ok(Box::new(Additive { jacobi_weight: 0.5 / top, corrections: vec![(1.0, correction)] }));
    }
    Ok(Box::new(Cycle { smoother, correction }))
}

/// A dense inverse, on every rank.
pub(super) fn exact<B: Backend, T: Real>(problem: &Problem<B>) -> Result<Boxed<B, T>> {
    if problem.matrix.comm().size() > 1 {
        return Ok(Box::new(Gathered::new(problem, exact)?));
    }
    Ok(Box::new(Dense::new(problem)?))
}
