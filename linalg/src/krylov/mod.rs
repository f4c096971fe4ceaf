//! Krylov methods in fp64, around a preconditioner of any precision.
//!
//! A method only shrinks a residual that it is given, until its [`Watch`] stops it. Whether the
//! system is solved is judged above it, from the true residual.

mod bicgstab;
mod cg;
mod gmres;
mod inverse;
mod minres;
mod richardson;
mod watch;

use std::rc::Rc;

use halogrid_comm::{Comm, Result};

pub(crate) use self::bicgstab::Bicgstab;
pub(crate) use self::cg::Cg;
pub(crate) use self::gmres::{Gmres, orthogonalize};
pub(crate) use self::inverse::{Inverse, Prepared};
pub(crate) use self::minres::Minres;
pub(crate) use self::richardson::Richardson;
pub(crate) use self::watch::{Ending, Patience, Watch};
use crate::backend::{Backend, Extremes, Memory, Real, Terms};
use crate::cellwise::Resident;
use crate::matrix::{Operator, Precise};
use crate::stencil::{Stencil, Units};

/// A rank's part of a vector.
pub(crate) type Vector<B> = <B as Memory>::Buffer<f64>;

/// A method with its preconditioner and its vectors.
pub(crate) trait Iteration<B: Backend> {
    /// Adds to `x` an approximation of `A⁻¹ r`, and overwrites `r`, whose norm `watch` has.
    fn improve(&mut self, a: &Product<B>, r: &mut Vector<B>, x: &mut Vector<B>, watch: &mut Watch) -> Result<()>;
    fn preconditioner(&mut self) -> &mut dyn Inverse<B>;
    /// The largest entry of the last step that was added to `x`, if the method still has that.
    fn last_step(&self) -> Result<Option<f64>> {
        Ok(None)
    }
}

/// The vectors of a system, spread over the ranks.
#[derive(Clone)]
pub(crate) struct Space<B> {
    pub(crate) backend: B,
    pub(crate) comm: Comm,
    pub(crate) rows: usize,
}

impl<B: Backend> Space<B> {
    pub(crate) fn vector<T: Real>(&self) -> Result<B::Buffer<T>> {
        self.backend.zeros(self.rows)
    }

    pub(crate) fn vectors<const COUNT: usize>(&self) -> Result<[Vector<B>; COUNT]> {
        let vectors = (0..COUNT).map(|_| self.vector()).collect::<Result<Vec<_>>>()?;
        Ok(vectors.try_into().ok().expect("there are as many as were made"))
    }

    /// Adds up the ranks' lists, place by place.
    pub(crate) fn sums(&self, parts: Vec<f64>) -> Result<Vec<f64>> {
        self.comm.all_reduce(parts, |one, other| one.iter().zip(other).map(|(a, b)| a + b).collect())
    }

    /// `w ← w + Σ cₖ vₖ`, and its 2-norm.
    pub(crate) fn combine(&self, terms: &[(f64, &Vector<B>)], w: &mut Vector<B>) -> Result<f64> {
        if terms.is_empty() {
            return self.norm(w);
        }
        self.comm.sum(self.backend.combine(terms, w)?).map(f64::sqrt)
    }

    pub(crate) fn dot<X: Real, Y: Real>(&self, x: &B::Buffer<X>, y: &B::Buffer<Y>) -> Result<f64> {
        self.comm.sum(self.backend.dot(None, x, y)?)
    }

    pub(crate) fn norm(&self, x: &Vector<B>) -> Result<f64> {
        self.dot(x, x).map(f64::sqrt)
    }

    pub(crate) fn largest(&self, x: &Vector<B>) -> Result<f64> {
        self.comm.max(self.backend.largest(x)?)
    }

    pub(crate) fn extremes<T: Real>(&self, x: &B::Buffer<T>, floor: f64) -> Result<Extremes> {
        let Extremes { least, most, smallest } = self.backend.extremes(x, floor)?;
        let minima = |one: [f64; 3], other: [f64; 3]| [0, 1, 2].map(|k| one[k].min(other[k]));
        let [least, negated, smallest] = self.comm.all_reduce([least, -most, smallest], minima)?;
        Ok(Extremes { least, most: -negated, smallest })
    }

    pub(crate) fn copy_of(&self, x: &Vector<B>) -> Result<Vector<B>> {
        self.backend.extended(x, self.rows, &[])
    }

    /// `y ← a x + b y`.
    pub(crate) fn axpby(&self, a: f64, x: &Vector<B>, b: f64, y: &mut Vector<B>) -> Result<()> {
        self.backend.axpby(a, x, b, y)
    }
}

/// A matrix in full precision, known by its product.
pub(crate) enum Product<B: Backend> {
    Sparse(Operator<B, f64>),
    Stencil(B, Rc<Stencil<B>>),
    Cells(Rc<Resident<B>>),
    Precise(Rc<Precise<B>>),
}

impl<B: Backend> Product<B> {
    pub(crate) fn apply<X: Real>(&self, x: &B::Buffer<X>, terms: &Terms<Vector<B>>, y: &mut Vector<B>) -> Result<()> {
        match self {
            Self::Sparse(a) => a.apply(x, 1, terms, y),
            Self::Stencil(backend, a) => backend.stencil_product(a, Units::Plain, x, terms, y),
            Self::Cells(a) => a.apply(x, terms, y),
            Self::Precise(a) => a.apply(x, terms, y),
        }
    }

    /// `y ← Ax`.
    pub(crate) fn times<X: Real>(&self, x: &B::Buffer<X>, y: &mut Vector<B>) -> Result<()> {
        self.apply(x, &Terms::product(1.0), y)
    }
}
