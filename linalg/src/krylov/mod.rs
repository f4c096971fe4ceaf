//! Krylov methods in fp64, around a preconditioner of any precision.
//!
//! A method only shrinks a residual that it is given, until its [`Monitor`] stops it. Whether the
//! system is solved is judged above it, from the true residual.

mod bicgstab;
mod cg;
mod gmres;
mod inverse;
mod minres;
mod monitor;
mod richardson;

use halogrid_comm::{Comm, Result};

pub(crate) use self::bicgstab::Bicgstab;
pub(crate) use self::cg::Cg;
pub(crate) use self::gmres::{Gmres, orthogonalize};
pub(crate) use self::inverse::{Inverse, Prepared};
pub(crate) use self::minres::Minres;
pub use self::monitor::Observer;
pub(crate) use self::monitor::{Ending, Monitor, RequiredProgress, SwitchTest};
pub(crate) use self::richardson::Richardson;
use crate::Operator;
pub(crate) use crate::Vector;
use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, Extremes, Memory, Real};

/// A method with its preconditioner and its vectors.
pub(crate) trait Iteration {
    /// Adds to `x` an approximation of `A⁻¹ r`, and overwrites `r`, whose norm `monitor` has.
    fn improve(&mut self, a: &dyn Operator, r: &mut Vector, x: &mut Vector, monitor: &mut Monitor) -> Result<()>;
    fn preconditioner(&mut self) -> &mut dyn Inverse;
    /// The largest entry of the last step that was added to `x`, if the method still has that.
    fn last_step(&self) -> Result<Option<f64>> {
        Ok(None)
    }
}

/// The vectors of a system, spread over the ranks.
#[derive(Clone)]
pub(crate) struct Space {
    pub(crate) device: Device,
    pub(crate) comm: Comm,
    pub(crate) rows: usize,
}

impl Space {
    pub(crate) fn vector<T: Real>(&self) -> Result<Buffer<T>> {
        self.device.zeros(self.rows)
    }

    pub(crate) fn vectors<const COUNT: usize>(&self) -> Result<[Vector; COUNT]> {
        let vectors = (0..COUNT).map(|_| self.vector()).collect::<Result<Vec<_>>>()?;
        Ok(vectors.try_into().ok().expect("there are as many as were made"))
    }

    /// `w ← w + Σ cₖ vₖ`, and its 2-norm.
    pub(crate) fn combine(&self, terms: &[(f64, &Vector)], w: &mut Vector) -> Result<f64> {
        if terms.is_empty() {
            return self.norm(w);
        }
        self.comm.sum(self.device.combine(terms, w)?).map(f64::sqrt)
    }

    pub(crate) fn dot<X: Real, Y: Real>(&self, x: &Buffer<X>, y: &Buffer<Y>) -> Result<f64> {
        self.comm.sum(self.device.dot(None, x, y)?)
    }

    pub(crate) fn norm(&self, x: &Vector) -> Result<f64> {
        self.dot(x, x).map(f64::sqrt)
    }

    pub(crate) fn largest(&self, x: &Vector) -> Result<f64> {
        self.comm.max(self.device.largest(x)?)
    }

    pub(crate) fn extremes<T: Real>(&self, x: &Buffer<T>, floor: f64) -> Result<Extremes> {
        let Extremes { least, most, smallest } = self.device.extremes(x, floor)?;
        let minima = |one: [f64; 3], other: [f64; 3]| [0, 1, 2].map(|k| one[k].min(other[k]));
        let [least, negated, smallest] = self.comm.all_reduce([least, -most, smallest], minima)?;
        Ok(Extremes { least, most: -negated, smallest })
    }

    pub(crate) fn copy_of(&self, x: &Vector) -> Result<Vector> {
        x.try_clone()
    }

    /// `y ← a x + b y`.
    pub(crate) fn axpby(&self, a: f64, x: &Vector, b: f64, y: &mut Vector) -> Result<()> {
        self.device.axpby(a, x, b, y)
    }
}
