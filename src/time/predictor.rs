//! A guess at the next of a sequence of solutions, by Newton's backward differences.

use std::mem::{replace, swap};

use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::{Device, Vector};

use crate::{Comm, Result};

/// The highest degree of the polynomial that is extrapolated.
const DEGREE: usize = 3;

pub(crate) struct Predictor {
    /// x, ∇x, ∇²x and so on, at the last solution.
    differences: Vec<Vector>,
    spare: Vector,
}

impl Predictor {
    pub(crate) fn new(device: &Device, count: usize) -> Result<Self> {
        Ok(Self { differences: Vec::new(), spare: device.zeros(count)? })
    }

    /// Sets `x` to the sum of the differences, as far as each is at most half the one before: beyond
    /// that they are a kink or the solver's noise. With no solution so far, `x` stays.
    pub(crate) fn guess(&self, device: &Device, comm: &Comm, x: &mut Vector) -> Result<()> {
        let mut bound = f64::INFINITY;
        for (degree, difference) in self.differences.iter().enumerate() {
            let norm = comm.sum(device.dot(None, difference, difference)?)?.sqrt();
            if norm > bound {
                break;
            }
            device.axpby(1.0, difference, if degree == 0 { 0.0 } else { 1.0 }, x)?;
            bound = 0.5 * norm;
        }
        Ok(())
    }

    /// Whether it knows more than the last solution.
    pub(crate) fn extrapolates(&self) -> bool {
        self.differences.len() > 1
    }

    /// Forgets all solutions.
    pub(crate) fn clear(&mut self) {
        self.differences.clear();
    }

    pub(crate) fn push(&mut self, device: &Device, x: &Vector) -> Result<()> {
        device.axpby(1.0, x, 0.0, &mut self.spare)?;
        for difference in &mut self.differences {
            device.axpby(1.0, &self.spare, -1.0, difference)?;
            swap(difference, &mut self.spare);
        }
        if self.differences.len() <= DEGREE {
            self.differences.push(replace(&mut self.spare, device.zeros(x.len())?));
        }
        Ok(())
    }
}
