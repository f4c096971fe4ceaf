//! Algebraic multigrid by smoothed aggregation.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Cause, Result};

use super::coarsening::{Aggregation, Structure};
use super::dense::Dense;
use super::smoothing::{Smoothing, SmoothingPlan};
use super::spectrum::{CAREFUL, ROUGH, jacobi_eigenvalue};
use super::{
    Additive, Agglomerated, Boxed, Chebyshev, Correction, Jacobi, Level, LevelMatrix, MatrixTransfer, Splitting,
};
use crate::backend::Real;
use crate::nodes::Nodes;
use crate::{NearNull, Operator, PackedMatrix};

/// The hierarchy ends with a dense inverse at this size, where that costs as much as a level.
pub(crate) const DENSE_ROWS: u64 = 128;
/// Coarse levels are gathered from this size down.
const GATHERED_ROWS: u64 = 4096;
/// With this many rows a rank or fewer, a larger level moves to fewer ranks.
const MERGED_ROWS: u64 = 256;
/// Without symmetry, levels down to this depth are visited twice. Deeper ones would be all latency.
const DEEPEST_TWICE: usize = 4;
/// The Laplacians of ADS and AMS have large positive entries. Those widen the spectrum, but not that of the filtered
/// matrix which smooths the prolongation. That ends at about this.
const FILTERED_MAX: f64 = 1.6;

/// The matrices that AMG takes. All have a positive diagonal.
#[derive(Clone, Debug, Default)]
pub enum AmgKind {
    /// Positive definite, and nearly zero on the constant.
    #[default]
    Symmetric,
    /// M-matrices, and those near one. The cycle is linear, but not symmetric.
    Nonsymmetric,
    /// Positive definite systems.
    Blocks(Arc<NearNull>),
}

/// Sets up cycles for matrices of one pattern.
pub struct Amg {
    kind: AmgKind,
    smoothing: Smoothing,
    keeps: bool,
    /// Whether a coarsest level that is singular in single precision is taken to be so in truth.
    pub(crate) may_be_singular: bool,
    /// The entries of the finest level.
    entries: f64,
    /// The last set-up's steps, from coarse to fine.
    kept: Vec<Step>,
}

/// A coarsening, with the [`Packings`] of its finer level in some precision.
type Step = (Aggregation, Box<dyn Any>);

/// A level's `Â`, unless that was given, and its transfer, which it shares with its cycle.
type Packings<T> = (Option<Rc<PackedMatrix<T>>>, MatrixTransfer<T>);

/// A level's `Â`.
enum Scaled<T: Real> {
    Stencil(Rc<dyn Operator<T>>),
    Packed(Rc<PackedMatrix<T>>),
}

impl<T: Real> Scaled<T> {
    fn operator(&self) -> Rc<dyn Operator<T>> {
        match self {
            Self::Stencil(stencil) => stencil.clone(),
            Self::Packed(packed) => packed.clone(),
        }
    }

    fn packed(&self) -> Option<Rc<PackedMatrix<T>>> {
        if let Self::Packed(packed) = self { Some(packed.clone()) } else { None }
    }
}

impl Amg {
    /// If it `keeps` the transfers and the products' patterns, later set-ups are cheaper.
    pub fn new(kind: AmgKind, keeps: bool) -> Self {
        Self { kind, smoothing: Smoothing::Full, keeps, may_be_singular: false, entries: 0.0, kept: Vec::new() }
    }

    /// The cycle for a matrix with the same entries, in the same order, as the last. Coarse matrices
    /// and smoothers are always those of its values.
    pub fn set_up<T: Real>(&mut self, level: &LevelMatrix) -> Result<Boxed<T>> {
        self.set_up_with(level, None)
    }

    /// The same, perhaps given `Â` as a stencil.
    pub(crate) fn set_up_with<T: Real>(
        &mut self,
        level: &LevelMatrix,
        scaled: Option<Rc<dyn Operator<T>>>,
    ) -> Result<Boxed<T>> {
        self.entries = level.matrix.global_entries()?;
        let cycle = match self.kind.clone() {
            AmgKind::Symmetric => self.level(level, scaled, &Structure::Symmetric, 0, false),
            AmgKind::Nonsymmetric => self.level(level, scaled, &Structure::Nonsymmetric, 0, false),
            AmgKind::Blocks(given) => {
                self.level(level, scaled, &Structure::Blocks(&Nodes::new(level.matrix, &given)?), 0, false)
            }
        };
        cycle.inspect_err(|_| self.kept.clear())
    }

    /// The hierarchy from a level that is `depth` below the finest, and perhaps visited `twice`.
    fn level<T: Real>(
        &mut self,
        level: &LevelMatrix,
        stencil: Option<Rc<dyn Operator<T>>>,
        structure: &Structure,
        depth: usize,
        twice: bool,
    ) -> Result<Boxed<T>> {
        let (rows, layout) = (level.global_rows(), level.matrix.row_layout());
        let is_symmetric = !matches!(structure, Structure::Nonsymmetric);
        let ranks = layout.comm().size();
        let owners = (0..ranks).filter(|&rank| !layout.range_of(rank).is_empty()).count() as u64;
        if (GATHERED_ROWS + 1..=MERGED_ROWS * owners).contains(&rows) && !matches!(structure, Structure::Blocks(_)) {
            return Ok(Box::new(Agglomerated::in_blocks(level, |merged| {
                self.level(merged, None, structure, depth, twice)
            })?));
        }
        // Aggregates stay within a rank, so coarsening would stall at a few rows a rank.
        if ranks > 1 && (rows <= DENSE_ROWS.max(16 * owners) || depth > 0 && rows <= GATHERED_ROWS) {
            let nodes =
                if let Structure::Blocks(nodes) = structure { Some(nodes.gathered(level.matrix)?) } else { None };
            let blocks = nodes.as_ref().map(Structure::Blocks);
            let solver =
                |whole: &LevelMatrix| self.level(whole, None, blocks.as_ref().unwrap_or(structure), depth, twice);
            return Ok(Box::new(Agglomerated::on_root(level, solver)?));
        }
        // A nodal Laplacian is nearly zero on some rough fields, which the weights of ADS and AMS would let through.
        let is_nodal = depth == 0 && matches!(self.smoothing, Smoothing::Lighter | Smoothing::Lightest);
        if rows <= DENSE_ROWS && !is_nodal {
            let dense = if is_symmetric { Dense::new(level)? } else { Dense::general(level)? };
            // The cycle would be blind to an error in a weakly held body, and so would the estimate of the error.
            if dense.is_deficient && T::IS_SINGLE && self.smoothing == Smoothing::Full && !self.may_be_singular {
                return Err(Cause::Precision.error("its coarsest level is singular in single precision"));
            }
            return Ok(Box::new(dense));
        }

        let old = self.kept.last().and_then(|(_, packings)| packings.downcast_ref::<Packings<T>>());
        let scaled = match stencil {
            Some(stencil) => Scaled::Stencil(stencil),
            None => Scaled::Packed(level.scaled_like(old.and_then(|(packed, _)| packed.as_deref()))?),
        };
        let once = self.cycle(level, &scaled, structure, depth)?;
        if !twice {
            return Ok(once);
        }
        // A symmetric cycle's spectrum ends at 1 (Axelsson and Vassilevski's AMLI, Numer. Math. 56 (1989)).
        // Any other's is complex, and only the plain W-cycle is safe.
        let spectrum = if is_symmetric { 0.5..=1.0 } else { 1.0..=1.0 };
        let splitting = Splitting::Solver(once, level.vector()?);
        Ok(Box::new(Chebyshev::new(scaled.operator(), splitting, spectrum, 2, level.vector()?)?))
    }

    fn cycle<T: Real>(
        &mut self,
        level: &LevelMatrix,
        scaled: &Scaled<T>,
        structure: &Structure,
        depth: usize,
    ) -> Result<Boxed<T>> {
        let (refreshed, is_stencil) = (self.refreshed(level, depth)?, matches!(scaled, Scaled::Stencil(_)));
        let known_largest = match &refreshed {
            _ if matches!(structure, Structure::Nonsymmetric) || level.is_dominant || is_stencil => Some(2.0),
            Some((coarsening, _)) => coarsening.refreshed_eigenvalue(level)?,
            None => None,
        };
        let steps = if self.smoothing == Smoothing::Full { CAREFUL } else { ROUGH };
        let lambda_max = known_largest.map_or_else(|| jacobi_eigenvalue(level, &*scaled.operator(), steps), Ok)?;
        tracing::debug!(depth, rows = level.global_rows(), lambda_max, "AMG level");
        let plan = SmoothingPlan::new(self.smoothing, level, structure, lambda_max, depth, self.entries)?;
        // Double precision is the second try, and takes no risk.
        let strong = if plan.may_be_inexact && T::IS_SINGLE && !is_stencil { level.strong_part()? } else { None };
        let is_smoothed = self.smoothing != Smoothing::Lightest || depth > 0;
        let smoother = is_smoothed.then(|| plan.smoother(level, scaled.operator(), strong.as_ref())).transpose()?;

        let (kept, (step, packings)) = (scaled.packed().filter(|_| self.keeps), refreshed.unzip());
        let filtered_max = if self.smoothing == Smoothing::Full { lambda_max } else { lambda_max.min(FILTERED_MAX) };
        let step = match step {
            None => Aggregation::new(level, strong, structure, filtered_max, self.keeps.then_some(depth))?,
            refreshed => refreshed,
        };
        let correction = step.map(|step| self.correction(level, step, kept, packings, structure, depth)).transpose()?;
        Ok(match (smoother, correction) {
            (Some(smoother), Some(correction)) => Box::new(Level { smoother, correction }),
            (Some(smoother), None) => Box::new(smoother),
            (None, Some(next)) => {
                Box::new(Additive { jacobi: Jacobi::Weight(0.5 / lambda_max), corrections: vec![(1.0, next)] })
            }
            (None, None) => Box::new(plan.smoother(level, level.scaled()?, None)?),
        })
    }

    /// The next level of the last set-up with new values, if it still suits them.
    fn refreshed(&mut self, fine: &LevelMatrix, depth: usize) -> Result<Option<Step>> {
        let Some((old, packings)) = self.kept.pop() else { return Ok(None) };
        let step = old.refreshed(fine, depth)?.map(|coarsening| (coarsening, packings));
        if step.is_none() {
            self.kept.clear();
        }
        Ok(step)
    }

    /// The correction from the next level. `scaled` is given if it is to be kept, and `packings` if they have been.
    fn correction<T: Real>(
        &mut self,
        fine: &LevelMatrix,
        Aggregation { prolongation, restriction, coarse: matrix, nodes, kept }: Aggregation,
        scaled: Option<Rc<PackedMatrix<T>>>,
        packings: Option<Box<dyn Any>>,
        structure: &Structure,
        depth: usize,
    ) -> Result<Correction<T>> {
        let (coarse, rows) = (LevelMatrix::new(&matrix, fine.width)?, matrix.row_layout().global_len());
        let (is_full, is_cheap) = (self.smoothing == Smoothing::Full, 3 * rows <= fine.global_rows());
        // Few rows of a coarse scalar matrix are far from dominant, so a full cycle smooths as well that way, and needs
        // no estimate of its spectrum.
        let (coarse, twice) = match structure {
            Structure::Nonsymmetric => (coarse.dominant()?, is_cheap && depth < DEEPEST_TWICE),
            Structure::Symmetric if is_full && rows > DENSE_ROWS => (coarse.dominant()?, depth == 1),
            _ => (coarse, is_full && depth == 1),
        };
        let diagonals = [&fine.summary.diagonal, &coarse.summary.inverse];
        let old = packings.as_ref().and_then(|old| old.downcast_ref::<Packings<T>>()).map(|(_, transfer)| transfer);
        let maps = self.keeps.then(|| (prolongation.clone(), restriction.clone()));
        let transfer = MatrixTransfer::new(old, [prolongation, restriction], diagonals)?;
        drop(packings);
        let b = coarse.vector()?;
        let blocks = nodes.as_ref().map(Structure::Blocks);
        let solver = self.level(&coarse, None, blocks.as_ref().unwrap_or(structure), depth + 1, twice)?;
        if let Some((prolongation, restriction)) = maps {
            let packings: Packings<T> = (scaled, transfer.clone());
            self.kept
                .push((Aggregation { prolongation, restriction, coarse: matrix, nodes, kept }, Box::new(packings)));
        }
        Correction::new(transfer, b).solved_by(solver)
    }
}

/// The hierarchy of a symmetric matrix.
pub(super) fn amg<T: Real>(level: &LevelMatrix, smoothing: Smoothing) -> Result<Boxed<T>> {
    Amg { smoothing, ..Amg::new(AmgKind::Symmetric, false) }.level(level, None, &Structure::Symmetric, 0, false)
}

/// The full cycle below nested spaces.
pub(super) fn coarse_amg<T: Real>(level: &LevelMatrix, kind: &AmgKind, may_be_singular: bool) -> Result<Boxed<T>> {
    Amg { may_be_singular, ..Amg::new(kind.clone(), false) }.set_up(level)
}

/// A dense inverse.
pub(super) fn exact<T: Real>(level: &LevelMatrix) -> Result<Boxed<T>> {
    if level.matrix.comm().size() > 1 {
        return Ok(Box::new(Agglomerated::on_root(level, exact)?));
    }
    Ok(Box::new(Dense::new(level)?))
}
