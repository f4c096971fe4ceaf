//! Chooses the preconditioner for a matrix and its hints: multigrid over the nested spaces that
//! are known, and an algebraic solver below them.

use halogrid_comm::Result;

use super::additive::Additive;
use super::amg::{coarse_amg, exact};
use super::auxiliary::{Potentials, auxiliary_space};
use super::chebyshev::Chebyshev;
use super::cycle::Cycle;
use super::fluxes::flux_multigrid;
use super::spectrum::{CAREFUL, ROUGH, jacobi_top, preconditioned_spectrum};
use super::{Boxed, Correction, Problem};
use crate::backend::{Backend, Real, Scaling};
use crate::matrix::Operator;
use crate::{Auxiliary, Level, Levels, Matrix};

/// The degree of the smoother on nested spaces, and on tentative ones. At high order two is much slower.
const DEGREES: [usize; 2] = [3, 2];
/// The highest degree of the polynomial that sharpens ADS or AMS as a coarse solver.
const MOST_SHARPENING: f64 = 16.0;
/// In double precision this fraction of the diagonal is added to an H(div) or H(curl) matrix, so
/// that the potentials have an energy above round-off even where the mass term vanishes.
pub(super) const SHIFT: f64 = 1e-11;
/// The same for any other matrix, so that round-off cannot take a weakly held body out of the hierarchy.
pub(crate) const SCALAR_SHIFT: f64 = 1e-12;

/// The preconditioner in precision `T`. If that is too low, the error is `NotConverged`.
pub(crate) fn preconditioner<B: Backend, T: Real>(
    problem: &Problem<B>,
    hints: &Levels<B>,
    may_be_singular: bool,
) -> Result<Boxed<B, T>> {
    let build = |problem: &Problem<B>| match &hints.coarsest {
        Some(spaces) if hints.depth() == 0 => {
            let potentials = Potentials::new::<T>(problem, &spaces.potential)?;
            auxiliary_space(problem, &problem.scaled()?, spaces, &potentials)
        }
        _ => solver(problem, hints, 0, may_be_singular),
    };
    if T::IS_SINGLE {
        return build(problem);
    }
    build(&Problem::new(&problem.matrix.shifted(shift(hints))?, 1)?)
}

fn shift<B: Backend>(hints: &Levels<B>) -> f64 {
    if hints.has_potentials() { SHIFT } else { SCALAR_SHIFT }
}

/// The solver below a matrix-free level, and the inverse diagonal by which it expects residuals to be scaled.
pub(super) fn assembled_levels<B: Backend, T: Real>(
    matrix: &Matrix<B>,
    hints: &Levels<B>,
) -> Result<(Boxed<B, T>, B::Buffer<f64>)> {
    let shifted = (!T::IS_SINGLE).then(|| matrix.shifted(shift(hints))).transpose()?;
    let problem = Problem::new(shifted.as_ref().unwrap_or(matrix), 1)?;
    Ok((solver(&problem, hints, 0, false)?, problem.summary.inverse))
}

/// Multigrid over [`Levels::tentative`], with AMG below them.
pub(crate) fn tentative<B: Backend, T: Real>(problem: &Problem<B>, levels: &[Level<B>]) -> Result<Boxed<B, T>> {
    match levels.split_first() {
        Some((level, coarser)) => cycle(problem, level, DEGREES[1], |coarse| tentative(coarse, coarser)),
        None => coarse_amg(problem, false),
    }
}

/// The solver of the space that is `depth` below the finest.
fn solver<B: Backend, T: Real>(
    problem: &Problem<B>,
    hints: &Levels<B>,
    depth: usize,
    may_be_singular: bool,
) -> Result<Boxed<B, T>> {
    match (hints.levels.get(depth), &hints.nest) {
        _ if !hints.has_potentials() && depth == hints.depth() => coarse_amg(problem, may_be_singular),
        _ if hints.has_potentials() && depth > 0 && problem.global_rows() <= Levels::DENSE_ROWS => exact(problem),
        (Some(level), _) => {
            cycle(problem, level, DEGREES[0], |coarse| solver(coarse, hints, depth + 1, may_be_singular))
        }
        (None, Some(nest)) => flux_multigrid(problem, nest, hints.coarsest.as_ref()),
        (None, None) => coarsest_solver(problem, hints.coarsest.as_ref()),
    }
}

fn cycle<B: Backend, T: Real>(
    problem: &Problem<B>,
    level: &Level<B>,
    degree: usize,
    coarse_solver: impl FnOnce(&Problem<B>) -> Result<Boxed<B, T>>,
) -> Result<Boxed<B, T>> {
    let scaled = problem.scaled()?;
    let steps = if level.potential.is_some() { ROUGH } else { CAREFUL };
    let (mut top, mut hiptmair) = (jacobi_top(problem, &scaled, steps)?, None);
    if let Some(potential) = &level.potential {
        // Hiptmair, ETNA 6 (1997): smooth the potentials too, which Jacobi on A cannot reach.
        let potentials = Potentials::new::<T>(problem, potential)?;
        let (correction, potentials_top) = potentials.jacobi(problem, &scaled)?;
        let noise = potentials.noise(problem, &correction.prolongation)?;
        let corrections = vec![(1.0 / potentials_top, correction)];
        let both: &mut Boxed<B, T> = hiptmair.insert(Box::new(Additive { jacobi_weight: 1.0 / top, corrections }));
        top = *preconditioned_spectrum(problem, &scaled, both, &noise, CAREFUL)?.end();
    }
    let smoother = Chebyshev::smoother(problem, scaled, hiptmair, top, degree)?;
    let correction = Correction::galerkin(problem, &level.prolongation, coarse_solver)?;
    Ok(Box::new(Cycle { smoother, correction }))
}

/// For the last level of H(div) or H(curl).
pub(super) fn coarsest_solver<B: Backend, T: Real>(
    problem: &Problem<B>,
    spaces: Option<&Auxiliary<B>>,
) -> Result<Boxed<B, T>> {
    let Some(spaces) = spaces.filter(|_| problem.global_rows() > Levels::DENSE_ROWS) else { return exact(problem) };
    // One application of ADS or AMS is too rough; a polynomial of degree √κ cuts the error to a quarter.
    let (scaled, potentials) = (problem.scaled()?, Potentials::new::<T>(problem, &spaces.potential)?);
    let mut rough = auxiliary_space(problem, &scaled, spaces, &potentials)?;
    let noise = potentials.noise(problem, &Operator::new(&spaces.potential, &Scaling::NONE)?)?;
    let (low, top) = preconditioned_spectrum(problem, &scaled, &mut rough, &noise, 12)?.into_inner();
    // Lanczos finds the lower end more slowly than the upper.
    let spectrum = low / 2.0..=top;
    let degree = (spectrum.end() / spectrum.start()).sqrt().ceil().min(MOST_SHARPENING) as usize;
    Ok(Box::new(Chebyshev::new(problem, scaled, Some(rough), spectrum, degree)?))
}
