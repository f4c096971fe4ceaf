//! Algebraic multigrid by smoothed aggregation.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Error, Result};

use super::additive::Additive;
use super::chebyshev::Chebyshev;
use super::coarsening::{Coarsening, Structure};
use super::cycle::Cycle;
use super::dense::Dense;
use super::gathered::Gathered;
use super::merged::Merged;
use super::spectrum::{CAREFUL, ROUGH, jacobi_top};
use super::{Boxed, Correction, Problem};
use crate::NearNull;
use crate::backend::{Backend, Real};
use crate::matrix::Operator;
use crate::nodes::Nodes;

/// The hierarchy ends with a dense inverse at this size, where that costs as much as a level.
pub(crate) const DENSE_ROWS: u64 = 128;
/// Coarse levels are gathered from this size down.
const GATHERED_ROWS: u64 = 4096;
/// With this many rows a rank or fewer, a larger level moves to fewer ranks.
const MERGED_ROWS: u64 = 256;
/// Without symmetry the spectrum of `Â` fills the disc `|λ − 1| ≤ 1`, where Chebyshev gains nothing
/// over damped Jacobi with this weight.
const JACOBI_WEIGHT: f64 = 0.8;
/// Without symmetry, levels down to this depth are visited twice. Deeper ones would be all latency.
const DEEPEST_TWICE: usize = 4;

/// The matrices that AMG takes. All have a positive diagonal.
#[derive(Clone, Debug)]
pub enum AmgKind {
    /// Positive definite, and nearly zero on the constant.
    Symmetric,
    /// M-matrices, and those near one. The cycle is linear, but not symmetric.
    Nonsymmetric,
    /// Positive definite systems.
    Blocks(Arc<NearNull>),
}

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

/// Sets up cycles for matrices of one pattern.
pub(crate) struct Amg<B: Backend> {
    kind: AmgKind,
    smoothing: Smoothing,
    keeps: bool,
    /// Whether a coarsest level that is singular in single precision is taken to be so in truth.
    pub(crate) may_be_singular: bool,
    /// The last set-up's steps, from coarse to fine.
    kept: Vec<Step<B>>,
}

/// A coarsening, with the [`Packings`] of its finer level in some precision.
type Step<B> = (Coarsening<B>, Box<dyn Any>);

/// A level's `Â`, prolongation and restriction, which it shares with its cycle.
type Packings<B, T> = [Rc<Operator<B, T>>; 3];

impl<B: Backend> Amg<B> {
    /// If it `keeps` the transfers and the products' patterns, later set-ups are cheaper.
    pub(crate) fn new(kind: AmgKind, keeps: bool) -> Self {
        Self { kind, smoothing: Smoothing::Full, keeps, may_be_singular: false, kept: Vec::new() }
    }

    /// Makes the next set-up a full one.
    pub(crate) fn forget(&mut self) {
        self.kept.clear();
    }

    /// The cycle for a matrix with the same entries, in the same order, as the last. Coarse matrices
    /// and smoothers are always those of its values.
    pub(crate) fn set_up<T: Real>(&mut self, problem: &Problem<B>) -> Result<Boxed<B, T>> {
        let cycle = match self.kind.clone() {
            AmgKind::Symmetric => self.level(problem, &Structure::Symmetric, 0, false),
            AmgKind::Nonsymmetric => self.level(problem, &Structure::Nonsymmetric, 0, false),
            AmgKind::Blocks(given) => {
                self.level(problem, &Structure::Blocks(&Nodes::new(problem.matrix, &given)?), 0, false)
            }
        };
        cycle.inspect_err(|_| self.forget())
    }

    /// The hierarchy from a level that is `depth` below the finest, and perhaps visited `twice`.
    fn level<T: Real>(
        &mut self,
        problem: &Problem<B>,
        structure: &Structure<B>,
        depth: usize,
        twice: bool,
    ) -> Result<Boxed<B, T>> {
        let (rows, layout) = (problem.global_rows(), problem.matrix.row_layout());
        let is_symmetric = !matches!(structure, Structure::Nonsymmetric);
        let ranks = layout.comm().size();
        let owners = (0..ranks).filter(|&rank| !layout.range_of(rank).is_empty()).count() as u64;
        if (GATHERED_ROWS + 1..=MERGED_ROWS * owners).contains(&rows) && !matches!(structure, Structure::Blocks(_)) {
            return Ok(Box::new(Merged::new(problem, |merged| self.level(merged, structure, depth, twice))?));
        }
        // Aggregates stay within a rank, so coarsening would stall at a few rows a rank.
        if ranks > 1 && (rows <= DENSE_ROWS.max(16 * owners) || depth > 0 && rows <= GATHERED_ROWS) {
            return Ok(Box::new(Gathered::new(problem, |whole| match structure {
                Structure::Blocks(nodes) => {
                    self.level(whole, &Structure::Blocks(&nodes.gathered(problem.matrix)?), depth, twice)
                }
                _ => self.level(whole, structure, depth, twice),
            })?));
        }
        if rows <= DENSE_ROWS {
            let dense = if is_symmetric { Dense::new(problem)? } else { Dense::general(problem)? };
            // The cycle would be blind to an error in a weakly held body, and so would the estimate of the error.
            if dense.is_deficient && T::IS_SINGLE && self.smoothing == Smoothing::Full && !self.may_be_singular {
                return Err(Error::NotConverged("its coarsest level is singular in single precision".into()));
            }
            return Ok(Box::new(dense));
        }

        let old = self.kept.last().and_then(|(_, packings)| packings.downcast_ref::<Packings<B, T>>());
        let scaled = Rc::new(problem.scaled_like(old.map(|[scaled, ..]| &**scaled))?);
        let once = self.cycle(problem, scaled.clone(), structure, depth)?;
        if !twice {
            return Ok(once);
        }
        // A symmetric cycle's spectrum ends at 1 (Axelsson and Vassilevski's AMLI, Numer. Math. 56 (1989)).
        // Any other's is complex, and only the plain W-cycle is safe.
        let spectrum = if is_symmetric { 0.5..=1.0 } else { 1.0..=1.0 };
        Ok(Box::new(Chebyshev::new(problem, scaled, Some(once), spectrum, 2)?))
    }

    fn cycle<T: Real>(
        &mut self,
        problem: &Problem<B>,
        scaled: Rc<Operator<B, T>>,
        structure: &Structure<B>,
        depth: usize,
    ) -> Result<Boxed<B, T>> {
        let (is_symmetric, is_full) =
            (!matches!(structure, Structure::Nonsymmetric), self.smoothing == Smoothing::Full);
        let refreshed = self.refreshed(problem, depth)?;
        let known_top = match &refreshed {
            _ if !is_symmetric => Some(2.0),
            Some((coarsening, _)) => coarsening.refreshed_top(problem)?,
            None => None,
        };
        let top = known_top.map_or_else(|| jacobi_top(problem, &scaled, if is_full { CAREFUL } else { ROUGH }), Ok)?;
        tracing::debug!(depth, rows = problem.global_rows(), top, "AMG level");
        let degree = if is_full { 2 + depth.min(1) } else { 1 };
        let smoother = |scaled| match is_symmetric {
            true => Chebyshev::smoother(problem, scaled, None, top, degree),
            false => Chebyshev::new(problem, scaled, None, 1.0 / JACOBI_WEIGHT..=1.0 / JACOBI_WEIGHT, degree),
        };
        let kept = self.keeps.then(|| scaled.clone());
        let scaled = (self.smoothing != Smoothing::Lightest || depth > 0).then_some(scaled);

        Ok(match (scaled, self.correction(problem, kept, refreshed, structure, top, depth)?) {
            (Some(scaled), Some(correction)) => Box::new(Cycle { smoother: smoother(scaled)?, correction }),
            (Some(scaled), None) => Box::new(smoother(scaled)?),
            (None, Some(next)) => Box::new(Additive { jacobi_weight: 0.5 / top, corrections: vec![(1.0, next)] }),
            (None, None) => Box::new(smoother(Rc::new(problem.scaled()?))?),
        })
    }

    /// The next level of the last set-up with new values, if it still suits them.
    fn refreshed(&mut self, fine: &Problem<B>, depth: usize) -> Result<Option<Step<B>>> {
        let Some((old, packings)) = self.kept.pop() else { return Ok(None) };
        let step = old.refreshed(fine, depth)?.map(|coarsening| (coarsening, packings));
        if step.is_none() {
            self.forget();
        }
        Ok(step)
    }

    /// The correction from the next level, if there is one. `scaled` is given if it is to be kept.
    fn correction<T: Real>(
        &mut self,
        fine: &Problem<B>,
        scaled: Option<Rc<Operator<B, T>>>,
        refreshed: Option<Step<B>>,
        structure: &Structure<B>,
        top: f64,
        depth: usize,
    ) -> Result<Option<Correction<B, T>>> {
        let (mut step, packings) = refreshed.unzip();
        if step.is_none() {
            step = Coarsening::new(fine, structure, top, self.keeps.then_some(depth))?;
        }
        let Some(Coarsening { prolongation, restriction, coarse: matrix, nodes, kept }) = step else {
            return Ok(None);
        };

        let (coarse, twice) = if let Structure::Nonsymmetric = structure {
            let is_cheap = 3 * matrix.row_layout().global_len() <= fine.global_rows();
            (Problem::new(&matrix, 1)?.dominant()?, is_cheap && depth < DEEPEST_TWICE)
        } else {
            (Problem::new(&matrix, fine.width)?, self.smoothing == Smoothing::Full && depth == 1)
        };
        let diagonals = [&fine.summary.diagonal, &coarse.summary.inverse];
        let old = packings.as_ref().and_then(|old| old.downcast_ref::<Packings<B, T>>()).map(|[_, p, r]| [p, r]);
        let fine_parts = scaled.map(|scaled| (scaled, (prolongation.clone(), restriction.clone())));
        let correction = Correction::like(old, [prolongation, restriction], diagonals, 1, fine.width)?;
        drop(packings);
        let blocks = nodes.as_ref().map(Structure::Blocks);
        let solver = self.level(&coarse, blocks.as_ref().unwrap_or(structure), depth + 1, twice)?;
        if let Some((scaled, (prolongation, restriction))) = fine_parts {
            let packings: Packings<B, T> = [scaled, correction.prolongation.clone(), correction.restriction.clone()];
            self.kept.push((Coarsening { prolongation, restriction, coarse: matrix, nodes, kept }, Box::new(packings)));
        }
        correction.solved_by(solver).map(Some)
    }
}

/// The hierarchy of a symmetric matrix, from a level that is `depth` below the finest.
pub(super) fn amg<B: Backend, T: Real>(
    problem: &Problem<B>,
    smoothing: Smoothing,
    depth: usize,
) -> Result<Boxed<B, T>> {
    Amg { smoothing, ..Amg::new(AmgKind::Symmetric, false) }.level(problem, &Structure::Symmetric, depth, false)
}

/// The full cycle below nested spaces.
pub(super) fn coarse_amg<B: Backend, T: Real>(problem: &Problem<B>, may_be_singular: bool) -> Result<Boxed<B, T>> {
    Amg { may_be_singular, ..Amg::new(AmgKind::Symmetric, false) }.set_up(problem)
}

/// A dense inverse, on every rank.
pub(super) fn exact<B: Backend, T: Real>(problem: &Problem<B>) -> Result<Boxed<B, T>> {
    if problem.matrix.comm().size() > 1 {
        return Ok(Box::new(Gathered::new(problem, exact)?));
    }
    Ok(Box::new(Dense::new(problem)?))
}
