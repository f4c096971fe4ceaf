//! The preconditioner for a matrix with a hierarchy: multigrid over the nested spaces that are known, and an
//! algebraic solver below them.

use std::rc::Rc;

use halogrid_comm::Result;

use super::amg::{coarse_amg, exact};
use super::auxiliary::{Potentials, auxiliary_space};
use super::spectrum::preconditioned_spectrum;
use super::{Agglomerated, AmgKind, Auxiliary, Boxed, Chebyshev, Level, LevelMatrix, Splitting};
use crate::backend::{Real, Vector};
use crate::{Matrix, Precision};

/// The highest degree of the polynomial that sharpens ADS or AMS as a coarse solver.
const MOST_SHARPENING: f64 = 16.0;
/// Nested spaces with up to this many unknowns go to one rank.
const GATHERED_ROWS: u64 = 16_384;
/// In double precision this fraction of the diagonal is added to an H(div) or H(curl) matrix, so
/// that the potentials have an energy above round-off even where the mass term vanishes.
pub const SHIFT: f64 = 1e-11;
/// The same for any other matrix, so that round-off cannot take a weakly held body out of the hierarchy.
pub(crate) const SCALAR_SHIFT: f64 = 1e-12;

/// Makes the solver for the next level's matrix.
pub type CoarseSolver<'a, T> = &'a mut dyn FnMut(&LevelMatrix) -> Result<Boxed<T>>;

/// A [`Coarsening`] in precision `T`.
pub trait Coarsen<T: Real> {
    /// The level of a matrix. If the precision is too low for that, the error is `NotConverged`.
    fn level(&self, fine: &LevelMatrix, coarse_solver: CoarseSolver<T>) -> Result<Level<T>>;
}

/// The step from a space to the next coarser one.
pub trait Coarsening: Coarsen<f32> + Coarsen<f64> {
    /// The same step for a matrix that rank 0 holds alone, if it can move there. Collective.
    fn gathered(&self) -> Result<Option<Rc<dyn Coarsening>>> {
        Ok(None)
    }
}

/// What a solver may know beside a matrix, on the same device. With no coarsenings it is purely algebraic.
#[derive(Clone, Default)]
pub struct Hierarchy {
    /// From fine to coarse.
    pub coarsenings: Vec<Rc<dyn Coarsening>>,
    /// Whether the spaces are in H(div) or H(curl).
    pub has_potentials: bool,
    /// The auxiliary spaces of the coarsest one, if so. They are not needed below a coarsening if it has no more than
    /// [`Hierarchy::DENSE_ROWS`] unknowns.
    pub coarsest: Option<Auxiliary>,
    /// If not, what the matrix of the coarsest one is like.
    pub amg: AmgKind,
}

impl Hierarchy {
    /// Up to this size a dense inverse is cheaper than a level of H(div) or H(curl).
    pub const DENSE_ROWS: u64 = 300;

    /// That of ADS or AMS alone, or else of AMG.
    pub fn algebraic(spaces: Option<Auxiliary>) -> Self {
        Self { has_potentials: spaces.is_some(), coarsest: spaces, ..Self::default() }
    }

    /// The preconditioner of `Â` in precision `T`. If that is too low, the error is `NotConverged`.
    pub fn preconditioner<T: Precision>(&self, fine: &LevelMatrix, may_be_singular: bool) -> Result<Boxed<T>> {
        let build = |fine: &LevelMatrix| match &self.coarsest {
            Some(spaces) if self.coarsenings.is_empty() => {
                let potentials = Potentials::new::<T>(fine, &spaces.potential)?;
                Ok(Box::new(auxiliary_space(fine, &*fine.scaled()?, spaces, &potentials)?) as Boxed<T>)
            }
            _ => self.solver(fine, 0, may_be_singular),
        };
        self.shifted::<T>(fine.matrix)?.map_or_else(|| build(fine), |shifted| build(&LevelMatrix::new(&shifted, 1)?))
    }

    /// The solver below a matrix-free level, and the inverse diagonal by which it expects residuals to be scaled.
    pub fn coarse_solver<T: Precision>(&self, matrix: &Matrix) -> Result<(Boxed<T>, Vector)> {
        let shifted = self.shifted::<T>(matrix)?;
        let level = LevelMatrix::new(shifted.as_ref().unwrap_or(matrix), 1)?;
        Ok((self.solver(&level, 0, false)?, level.summary.inverse))
    }

    /// `None` in single precision, which takes a matrix as it is.
    fn shifted<T: Precision>(&self, matrix: &Matrix) -> Result<Option<Matrix>> {
        (!T::IS_SINGLE).then(|| matrix.shifted(if self.has_potentials { SHIFT } else { SCALAR_SHIFT })).transpose()
    }

    /// The solver of the space that is `depth` below the finest.
    fn solver<T: Precision>(&self, fine: &LevelMatrix, depth: usize, may_be_singular: bool) -> Result<Boxed<T>> {
        let (rows, coarsening) = (fine.global_rows(), self.coarsenings.get(depth));
        if self.has_potentials && depth > 0 && rows <= Self::DENSE_ROWS {
            return exact(fine);
        }
        let is_small = fine.matrix.comm().size() > 1 && depth > 0 && rows <= GATHERED_ROWS;
        // AMG gathers near-null vectors itself.
        if is_small
            && !matches!(self.amg, AmgKind::Blocks(_))
            && let Some(rest) = self.gathered_from(depth)?
        {
            return Ok(Box::new(Agglomerated::on_root(fine, |whole| rest.solver(whole, 0, may_be_singular))?));
        }
        match coarsening {
            Some(coarsening) => {
                let coarse_solver = &mut |coarse: &LevelMatrix| self.solver(coarse, depth + 1, may_be_singular);
                Ok(Box::new(T::coarsen(&**coarsening).level(fine, coarse_solver)?))
            }
            None if self.has_potentials => coarsest_solver(fine, self.coarsest.as_ref()),
            None => coarse_amg(fine, &self.amg, may_be_singular),
        }
    }

    /// The levels from `depth` on, for rank 0 alone.
    fn gathered_from(&self, depth: usize) -> Result<Option<Self>> {
        let gathered = self.coarsenings[depth..].iter().map(|coarsening| coarsening.gathered());
        let Some(coarsenings) = gathered.collect::<Result<_>>()? else { return Ok(None) };
        let coarsest = self.coarsest.as_ref().map(|spaces| spaces.map(Matrix::gathered)).transpose()?;
        Ok(Some(Self { coarsenings, coarsest, ..self.clone() }))
    }
}

/// For the last level of H(div) or H(curl).
fn coarsest_solver<T: Real>(level: &LevelMatrix, spaces: Option<&Auxiliary>) -> Result<Boxed<T>> {
    let Some(spaces) = spaces.filter(|_| level.global_rows() > Hierarchy::DENSE_ROWS) else { return exact(level) };
    // One application of ADS or AMS is too rough; a polynomial of degree √κ cuts the error to a quarter.
    let (scaled, potentials) = (level.scaled()?, Potentials::new::<T>(level, &spaces.potential)?);
    let mut rough = auxiliary_space(level, &*scaled, spaces, &potentials)?;
    let noise = potentials.noise(level, &rough.corrections[0].1)?;
    let (low, high) = preconditioned_spectrum(level, &*scaled, &mut rough, &noise, 12)?.into_inner();
    // Lanczos finds the lower end more slowly than the upper.
    let spectrum = low / 2.0..=high;
    let degree = (spectrum.end() / spectrum.start()).sqrt().ceil().min(MOST_SHARPENING) as usize;
    Ok(Box::new(Chebyshev::new(scaled, Splitting::Additive(rough), spectrum, degree, level.vector()?)?))
}
