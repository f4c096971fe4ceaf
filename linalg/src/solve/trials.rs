//! What only a trial can tell. If `Ay = Az`, then `z − y` is a null vector; and structured multigrid
//! suits a coefficient if it keeps its rate.

use std::mem::replace;

use halogrid_comm::{Cause, Result};

use super::Setup;
use super::exact::CostLimit;
use super::options::{Norm, Stop, Tolerance};
use super::plan::Cycle;
use crate::backend::prelude::*;
use crate::krylov::Vector;

/// A matrix of up to this many rows is searched for any null vectors, at the cost of one more solve.
const SEARCHED_ROWS: u64 = 5000;
/// The most that are sought.
const MOST_FOUND: usize = 64;
/// A vector is null if this share of the terms of `Az` is left when they cancel.
const ROUND_OFF: f64 = 1e-13;
/// The residual that will do for these solves if round-off allows no less, and the most iterations of each.
const TOLERABLE_RESIDUAL: f64 = 1e-9;
const MOST_ITERATIONS: usize = 10_000;

impl Setup {
    /// Completes the null space.
    pub(super) fn find_null_space(&mut self) -> Result<()> {
        if let Some(null) = self.equation.null.as_ref().filter(|null| null.right.is_none()) {
            let mut sum = null.at_pins()?;
            if !self.keep_null_part(&mut sum, ROUND_OFF)? {
                let reason =
                    "the matrix is singular, and its null vectors cannot be found; fix an unknown of each piece";
                return Err(Cause::Singular.error(reason));
            }
            self.equation.null.iter_mut().try_for_each(|null| null.learn(&sum))?;
        }
        if self.matrix.is_definite() || self.matrix.entries().is_none() {
            return Ok(());
        }
        // The rows of a loose body sum to zero, so it has shown itself as a floating piece.
        let is_loose = self.equation.null.is_some();
        for vector in if is_loose { self.matrix.near_null_vectors()? } else { Vec::new() } {
            self.add_if_null(self.equation.space.norm(&vector)?, vector)?;
        }
        let has_factors = self.direct.borrow().kind().is_some();
        let is_searched = !has_factors && !self.solve.is_forced() && self.unknowns() <= SEARCHED_ROWS;
        while is_searched && self.equation.other_null.len() < MOST_FOUND {
            let mut z = self.noise(1 + self.equation.other_null.len())?;
            let norm = self.equation.space.norm(&z)?;
            if !self.keep_null_part(&mut z, ROUND_OFF)? || !self.is_left_over(norm, &mut z)? {
                break;
            }
            // A solve may also miss a weakly held body, which exact factors tell from a loose one.
            let is_regular = self.equation.other_null.is_empty() && self.has_exact_factors(CostLimit::Large)?;
            if is_regular || !self.polish(&mut z)? || !self.add_if_null(norm, z)? {
                break;
            }
        }
        let pieces = self.equation.null.as_ref().map_or(0, |null| null.pieces());
        self.equation.notes.extend(match self.equation.other_null.len() {
            0 => None,
            MOST_FOUND.. => Some("the matrix is singular with a large null space: this is one solution of many".into()),
            count => Some(format!(
                "the matrix is singular: the solution is kept clear of a null space of dimension {}",
                (count + pieces).div_ceil(if self.matrix.is_complex { 2 } else { 1 })
            )),
        });
        Ok(())
    }

    /// A solve leaves structured multigrid if that is slow. A caller who only applies a few cycles
    /// cannot tell, so this solves once on its behalf.
    pub(super) fn prove_cycle(&mut self) -> Result<()> {
        if self.fallback_chain[self.next - 1].cycle != Cycle::Geometric || replace(&mut self.is_proven, true) {
            return Ok(());
        }
        let (b, mut x) = (self.device().upload(&vec![1.0; self.equation.space.rows])?, self.equation.space.vector()?);
        let stop = Stop { tolerance: Tolerance::Relative(1e-8), norm: Norm::L2, max_iterations: Some(20) };
        self.iterate((&b, None), &mut x, true, stop, None)?;
        self.ensure_stage()
    }

    fn noise(&self, seed: usize) -> Result<Vector> {
        let first = self.matrix.layout().owned().start + seed as u64 * SEARCHED_ROWS;
        Vector::random(self.device(), first, self.equation.space.rows)
    }

    /// Takes the known null vectors out of `z`, and tells whether the rest is more than round-off beside `size`.
    fn is_left_over(&mut self, size: f64, z: &mut Vector) -> Result<bool> {
        self.equation.remove_null(z)?;
        Ok(self.equation.space.norm(z)? > 1e-5 * size)
    }

    /// `‖Az‖` over what it is with random signs in `z`. Small columns make `Az` small too, but only for a null
    /// vector do its terms cancel.
    fn cancellation(&self, z: &Vector) -> Result<f64> {
        let [mut shuffled, mut image] = self.equation.space.vectors()?;
        self.device().weigh(1.0, &self.noise(0)?, z, 0.0, &mut shuffled)?;
        let mut image_norm =
            |x: &Vector| self.equation.product.apply(x, &mut image).and_then(|()| self.equation.scaled_norm(&image));
        Ok(image_norm(z)? / image_norm(&shuffled)?)
    }

    /// Takes out of a nearly null vector what the solve that found it has left. Tells whether it is nearly null.
    fn polish(&mut self, z: &mut Vector) -> Result<bool> {
        let cancellation = self.cancellation(z)?;
        if (ROUND_OFF..1e-6).contains(&cancellation) {
            self.keep_null_part(z, 0.25 * ROUND_OFF / cancellation)?;
        }
        Ok(cancellation < 1e-6)
    }

    /// Keeps what is new in `z`, if that is a null vector and not mere round-off beside `size`.
    fn add_if_null(&mut self, size: f64, mut z: Vector) -> Result<bool> {
        if !self.is_left_over(size, &mut z)? || self.cancellation(&z)? > ROUND_OFF {
            return Ok(false);
        }
        z.scale(1.0 / self.equation.space.norm(&z)?)?;
        self.equation.other_null.push(z);
        Ok(true)
    }

    /// `z ← z − y` for a solution of `Ay = Az`, and whether one was found.
    fn keep_null_part(&mut self, z: &mut Vector, rtol: f64) -> Result<bool> {
        let [mut b, mut y] = self.equation.space.vectors()?;
        self.equation.product.apply(z, &mut b)?;
        let stop = Stop { tolerance: Tolerance::Relative(rtol), norm: Norm::L2, max_iterations: Some(MOST_ITERATIONS) };
        let earlier_notes = self.given_up.len();
        let (convergence, _) = self.iterate((&b, None), &mut y, true, stop, None)?;
        self.given_up.iter_mut().skip(earlier_notes).for_each(|note| *note += " in a search for null vectors");
        let is_found = convergence.failure.is_none() || convergence.relative_residual <= TOLERABLE_RESIDUAL;
        self.ensure_stage()?;
        if is_found {
            self.equation.space.axpby(-1.0, &y, 1.0, z)?;
        }
        Ok(is_found)
    }
}
