//! A guess at the next of a sequence of solutions, by Newton's backward differences.

use std::mem::{replace, swap};

use halogrid_linalg::backend::{Backend, Counted};

use super::stage::Vector;
use crate::{Comm, Result};

/// The highest degree of the polynomial that is extrapolated.
const DEGREE: usize = 3;

pub(super) struct Predictor<B: Backend> {
    /// x, ∇x, ∇²x and so on, at the last solution.
    differences: Vec<Vector<B>>,
    spare: Vector<B>,
}

impl<B: Backend> Predictor<B> {
    pub(super) fn new(backend: &B, count: usize) -> Result<Self> {
        Ok(Self { differences: Vec::new(), spare: backend.zeros(count)? })
    }

    /// Sets `x` to the sum of the differences, as far as each is at most half the one before: beyond
    /// that they are a kink or the solver's noise. With no solution so far, `x` stays.
    pub(super) fn guess(&self, backend: &B, comm: &Comm, x: &mut Vector<B>) -> Result<()> {
        let mut bound = f64::INFINITY;
        for (degree, difference) in self.differences.iter().enumerate() {
            let norm = comm.sum(backend.dot(None, difference, difference)?)?.sqrt();
            if norm > bound {
                break;
            }
            backend.axpby(1.0, difference, if degree == 0 { 0.0 } else { 1.0 }, x)?;
            bound = 0.5 * norm;
        }
        Ok(())
    }

    /// Forgets all solutions.
    pub(super) fn clear(&mut self) {
        self.differences.clear();
    }

    pub(super) fn push(&mut self, backend: &B, x: &Vector<B>) -> Result<()> {
        backend.axpby(1.0, x, 0.0, &mut self.spare)?;
        for difference in &mut self.differences {
            backend.axpby(1.0, &self.spare, -1.0, difference)?;
            swap(difference, &mut self.spare);
        }
        if self.differences.len() <= DEGREE {
            self.differences.push(replace(&mut self.spare, backend.zeros(x.count())?));
        }
        Ok(())
    }
}
