//! Multigrid for lowest-order H(div), on levels that the device makes from a [`Nest`].
//!
//! The smoother is a polynomial in Hiptmair's sum `S = D⁻¹ / λ + C E⁻¹ Cᵀ / μ` (ETNA 6 (1997)), where
//! `E` is the diagonal of `CᵀAC`, and `λ` and `μ` are the largest eigenvalues of the two parts.

use std::f64::consts::FRAC_1_SQRT_2;
use std::rc::Rc;

use halogrid_comm::{Halo, Layout, Result};

use super::auxiliary::ensure_precision;
use super::hierarchy::coarsest_solver;
use super::spectrum::{CAREFUL, Lanczos};
use super::{Boxed, Preconditioner, Problem};
use crate::backend::{Backend, Counted, Real, Terms};
use crate::fluxes::{Cells, Nest, Refinement, RingEnergies, Rings};
use crate::matrix::Operator;
use crate::{Auxiliary, Levels, Matrix};

/// The smoother damps the spectrum from this fraction of its top on.
const LOW_END: f64 = 1.0 / 6.0;

/// The cells of all levels, from coarse to fine.
struct Tower<B: Backend> {
    nest: Rc<Nest<B>>,
    refined: Vec<Cells<B>>,
}

impl<B: Backend> Tower<B> {
    /// The step that makes `refined[level]`.
    fn step(&self, level: usize) -> Refinement<'_, B> {
        let coarse = level.checked_sub(1).map_or(&self.nest.coarsest, |below| &self.refined[below]);
        Refinement { coarse, cuts: &self.nest.cuts, kinds: &self.nest.kinds[level] }
    }
}

/// One level of the V-cycle.
struct Level<B: Backend, T: Real> {
    backend: B,
    tower: Rc<Tower<B>>,
    index: usize,
    scaled: Operator<B, T>,
    rings: Rings<B>,
    /// `D`, `E⁻¹` and the next level's `D⁻¹`, in a unit that keeps them within the range of `T`.
    factors: [B::Buffer<T>; 3],
    /// For each smoothing step, the weights of `C E⁻¹ Cᵀ` and of `D⁻¹`.
    steps: [[f64; 2]; 2],
    residual: B::Buffer<T>,
    potentials: B::Buffer<T>,
    coarse: Boxed<B, T>,
    coarse_vectors: [B::Buffer<T>; 2],
}

/// The V-cycle. `spaces` belong to the unrefined mesh, if that is too large for a dense inverse.
pub(super) fn flux_multigrid<B: Backend, T: Real>(
    problem: &Problem<B>,
    nest: &Rc<Nest<B>>,
    spaces: Option<&Auxiliary<B>>,
) -> Result<Boxed<B, T>> {
    let (mut tower, finest) = (Tower { nest: nest.clone(), refined: Vec::new() }, nest.kinds.len() - 1);
    for level in 0..=finest {
        let cells = problem.backend().refine(&tower.step(level), (level == finest).then_some(&nest.inward))?;
        tower.refined.push(cells);
    }
    Ok(Box::new(Level::new(problem, &Rc::new(tower), finest, None, spaces)?))
}

/// What the finest level finds out for all.
#[derive(Clone, Copy)]
struct Finest {
    /// The largest entry of `E⁻¹`.
    unit: f64,
    /// `μ`. It depends on the cells' shapes, of which a coarser level has no worse ones.
    rings_top: f64,
}

impl<B: Backend, T: Real> Level<B, T> {
    fn new(
        problem: &Problem<B>,
        tower: &Rc<Tower<B>>,
        index: usize,
        finest: Option<Finest>,
        spaces: Option<&Auxiliary<B>>,
    ) -> Result<Self> {
        let (backend, comm, a) = (problem.backend(), problem.matrix.comm(), problem.matrix.local());
        let (step, cells) = (tower.step(index), &tower.refined[index]);
        let rings = backend.rings(&step, cells)?;
        let RingEnergies { diagonal, inverse, cancellation } = backend.ring_energies(&rings, a)?;
        ensure_precision::<T>(*cancellation.end())?;

        let unit = finest.map_or_else(|| backend.largest(&inverse), |finest| Ok(finest.unit))?;
        let rounded = |factor: f64, values: &B::Buffer<f64>| {
            let mut rounded = backend.zeros(values.count())?;
            backend.axpby(factor, values, 0.0, &mut rounded).map(|()| rounded)
        };
        let (of_faces, of_rings) = (rounded(unit, &problem.summary.diagonal)?, rounded(1.0 / unit, &inverse)?);
        let (scaled, mut residual) = (problem.scaled()?, problem.vector()?);
        let estimate = || {
            let (rows, mut field) = (&Layout::new(comm, inverse.count())?, problem.vector()?);
            let product = |x: &B::Buffer<T>, y: &mut _| {
                backend.add_curl(&rings, [1.0, 0.0, 0.0], x, &residual, &mut field)?;
                scaled.apply(&field, 1, &Terms::product(1.0), &mut residual)?;
                backend.circulate(&rings, [&of_rings, &of_faces], &residual, y)
            };
            let lanczos = Lanczos { backend, rows, diagonal: Some(&diagonal), inverse: &inverse };
            lanczos.run(product, None, None, CAREFUL, f64::INFINITY).map(|spectrum| *spectrum.end())
        };
        let rings_top = finest.map(|finest| Ok(finest.rings_top)).unwrap_or_else(estimate)?;
        // No eigenvalue of D⁻¹A exceeds the count of a cell's unknowns.
        let faces_top = backend.largest(&problem.summary.radius)?.clamp(1.0, cells.sides as f64);
        // The two parts of SA each end at 1, and overlap by the root of Jacobi's part on curls. Only
        // the mass acts on those, and scaled by its own diagonal it ends near 2.
        let top = 1.0 + (2.0 / (faces_top * cancellation.start())).sqrt().min(1.0);
        let steps = chebyshev_roots().map(|root| [rings_top, faces_top].map(|part| 1.0 / (root * top * part)));

        let rows = Layout::new(comm, step.coarse.homes.count())?;
        let matrix = Matrix::new(backend, &rows, Halo::covering(&rows, [])?, backend.coarsen_fluxes(&step, cells, a)?);
        let below = Problem::new(&matrix, 1)?;
        let coarse = match index.checked_sub(1).filter(|_| below.global_rows() > Levels::DENSE_ROWS) {
            Some(index) => Box::new(Self::new(&below, tower, index, Some(Finest { unit, rings_top }), spaces)?),
            None => coarsest_solver(&below, spaces)?,
        };
        Ok(Self {
            backend: backend.clone(),
            tower: tower.clone(),
            index,
            scaled,
            rings,
            factors: [of_faces, of_rings, rounded(1.0 / unit, &below.summary.inverse)?],
            steps,
            residual,
            potentials: backend.zeros(inverse.count())?,
            coarse,
            coarse_vectors: [below.vector()?, below.vector()?],
        })
    }

    /// `x ← x + ω S (b − Ax)`.
    fn relax(&mut self, step: usize, from_zero: bool, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        if !from_zero {
            self.scaled.apply(x, 1, &Terms::residual(b), &mut self.residual)?;
        }
        let ([of_curl, of_r], r) = (self.steps[step], if from_zero { b } else { &self.residual });
        self.backend.circulate(&self.rings, [&self.factors[1], &self.factors[0]], r, &mut self.potentials)?;
        self.backend.add_curl(&self.rings, [of_curl, of_r, f64::from(!from_zero)], &self.potentials, r, x)
    }
}

/// The roots of the quadratic that is smallest on `LOW_END..1`. Two steps with their inverses as
/// weights are Chebyshev's, and need no history. A higher degree saves no work, on any cell shape.
fn chebyshev_roots() -> [f64; 2] {
    [1.0, -1.0].map(|sign| (1.0 + LOW_END) / 2.0 + sign * FRAC_1_SQRT_2 * (1.0 - LOW_END) / 2.0)
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Level<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        (0..self.steps.len()).try_for_each(|step| self.relax(step, step == 0, b, x))?;
        self.scaled.apply(x, 1, &Terms::residual(b), &mut self.residual)?;

        let (step, cells) = (self.tower.step(self.index), &self.tower.refined[self.index]);
        let [coarse_b, coarse_x] = &mut self.coarse_vectors;
        self.backend.restrict_fluxes(&step, cells, [&self.factors[2], &self.factors[0]], &self.residual, coarse_b)?;
        self.coarse.apply(coarse_b, coarse_x)?;
        self.backend.prolong_fluxes(&step, cells, coarse_x, x)?;

        (0..self.steps.len()).rev().try_for_each(|step| self.relax(step, false, b, x))
    }
}
