//! Null vectors that only a solve can find: if `Ay = Az`, then `z − y` is one.

use halogrid_comm::{Error, Result};

use super::Setup;
use super::options::{Norm, Stop, Tolerance};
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
        if self.given.is_definite || self.solve.is_forced() || self.unknowns() > SEARCHED_ROWS {
            return Ok(());
        }
        while self.equation.other_null.len() < MOST_FOUND
            && let Some(vector) = self.another_null_vector()?
        {
            self.equation.other_null.push(vector);
        }
        self.equation.notes.extend(match self.equation.other_null.len() {
            0 => None,
            MOST_FOUND => Some("the matrix is singular with a large null space: this is one solution of many".into()),
            count => {
                Some(format!("the matrix is singular: the solution is kept clear of a null space of dimension {count}"))
            }
        });
        Ok(())
    }

    fn another_null_vector(&mut self) -> Result<Option<Vector<B>>> {
        let space = self.equation.space.clone();
        let (ones, first) = (space.backend.upload(&vec![1.0; space.rows])?, self.given.first_row());
        let noise = |seed: usize| space.backend.noise(first + seed as u64 * SEARCHED_ROWS, &ones);
        let mut z = noise(1 + self.equation.other_null.len())?;
        let before = space.norm(&z)?;
        if !self.keep_null_part(&mut z)? {
            return Ok(None);
        }
        self.equation.remove_null(&mut z)?;
        let norm = space.norm(&z)?;
        if norm < 1e-5 * before {
            return Ok(None);
        }
        // Small columns make `Az` small too, but only for a null vector do its terms cancel.
        let [mut unit, mut shuffled, mut image] = space.vectors()?;
        space.axpby(1.0 / norm, &z, 0.0, &mut unit)?;
        space.backend.weigh(1.0, &noise(0)?, &unit, 0.0, &mut shuffled)?;
        let mut size =
            |x: &Vector<B>| self.equation.product.times(x, &mut image).and_then(|()| self.equation.scaled_norm(&image));
        Ok((size(&unit)? <= 1e-8 * size(&shuffled)?).then_some(unit))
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
