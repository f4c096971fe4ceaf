//! What only a trial can tell. If `Ay = Az`, then `z − y` is a null vector; and structured multigrid
//! suits a coefficient if it keeps its pace.

use std::mem::replace;

use halogrid_comm::{Error, Result};

use super::Setup;
use super::options::{Norm, Stop, Tolerance};
use super::plan::Cycle;
use crate::backend::Backend;
use crate::krylov::Vector;

/// A matrix of up to this many rows is searched for any null vectors, at the cost of one more solve.
const SEARCHED_ROWS: u64 = 5000;
/// The most that are sought.
const MOST_FOUND: usize = 64;
/// The tolerances of these solves. A later one serves if round-off does not allow the earlier.
const TOLERANCES: [f64; 3] = [1e-13, 1e-11, 1e-9];

impl<B: Backend> Setup<B> {
    /// Completes the null space.
    pub(super) fn probe(&mut self) -> Result<()> {
        if let Some(null) = self.equation.null.as_ref().filter(|null| null.right.is_none()) {
            let mut sum = null.at_pins()?;
            if !self.keep_null_part(&mut sum)? {
                let reason =
                    "the matrix is singular, and its null vectors cannot be found; fix an unknown of each piece";
                return Err(Error::NotConverged(reason.into()));
            }
            self.equation.null.iter_mut().try_for_each(|null| null.learn(&sum))?;
        }
        if self.given.is_definite {
            return Ok(());
        }
        // The rows of a loose body sum to zero, so it has shown itself as a floating piece.
        let is_loose = self.equation.null.is_some();
        for vector in if is_loose { self.given.near_null_vectors()? } else { Vec::new() } {
            let vector = self.backend().upload(&vector)?;
            self.add_if_null(self.equation.space.norm(&vector)?, vector)?;
        }
        let is_searched = !self.solve.is_forced() && self.unknowns() <= SEARCHED_ROWS;
        while is_searched && self.equation.other_null.len() < MOST_FOUND {
            let mut z = self.noise(1 + self.equation.other_null.len())?;
            let norm = self.equation.space.norm(&z)?;
            if !(self.keep_null_part(&mut z)? && self.add_if_null(norm, z)?) {
                break;
            }
        }
        let pieces = self.equation.null.as_ref().map_or(0, |null| null.pieces());
        self.equation.notes.extend(match self.equation.other_null.len() {
            0 => None,
            MOST_FOUND.. => Some("the matrix is singular with a large null space: this is one solution of many".into()),
            count => Some(format!(
                "the matrix is singular: the solution is kept clear of a null space of dimension {}",
                count + pieces
            )),
        });
        Ok(())
    }

    /// A solve leaves structured multigrid if that is slow. A caller who only applies a few cycles
    /// cannot tell, so this solves once on its behalf.
    pub(super) fn prove_cycle(&mut self) -> Result<()> {
        if self.ladder[self.next - 1].cycle != Cycle::Structured || replace(&mut self.is_proven, true) {
            return Ok(());
        }
        let (b, mut x) = (self.ones()?, self.equation.space.vector()?);
        let stop = Stop { tolerance: Tolerance::Relative(1e-8), norm: Norm::L2, max_iterations: Some(20) };
        self.iterate(&b, &mut x, true, stop)?;
        self.ensure_stage()
    }

    fn ones(&self) -> Result<Vector<B>> {
        self.backend().upload(&vec![1.0; self.equation.space.rows])
    }

    fn noise(&self, seed: usize) -> Result<Vector<B>> {
        self.backend().noise(self.given.first_row() + seed as u64 * SEARCHED_ROWS, &self.ones()?)
    }

    /// Keeps what is new in `z`, if that is a null vector and not mere round-off beside `size`.
    fn add_if_null(&mut self, size: f64, mut z: Vector<B>) -> Result<bool> {
        let space = self.equation.space.clone();
        self.equation.remove_null(&mut z)?;
        let norm = space.norm(&z)?;
        if norm <= 1e-5 * size {
            return Ok(false);
        }
        // Small columns make `Az` small too, but only for a null vector do its terms cancel.
        let [mut unit, mut shuffled, mut image] = space.vectors()?;
        space.axpby(1.0 / norm, &z, 0.0, &mut unit)?;
        space.backend.weigh(1.0, &self.noise(0)?, &unit, 0.0, &mut shuffled)?;
        let mut image_norm =
            |x: &Vector<B>| self.equation.product.times(x, &mut image).and_then(|()| self.equation.scaled_norm(&image));
        let is_null = image_norm(&unit)? <= 1e-8 * image_norm(&shuffled)?;
        self.equation.other_null.extend(is_null.then_some(unit));
        Ok(is_null)
    }

    /// `z ← z − y`, and whether `y` was found.
    fn keep_null_part(&mut self, z: &mut Vector<B>) -> Result<bool> {
        let [mut b, mut y] = self.equation.space.vectors()?;
        self.equation.product.times(z, &mut b)?;
        for tolerance in TOLERANCES.map(Tolerance::Relative) {
            let stop = Stop { tolerance, norm: Norm::L2, max_iterations: None };
            let is_found = self.iterate(&b, &mut y, true, stop)?.failure.is_none();
            self.ensure_stage()?;
            if is_found {
                return self.equation.space.axpby(-1.0, &y, 1.0, z).map(|()| true);
            }
            y = self.equation.space.vector()?;
        }
        Ok(false)
    }
}
