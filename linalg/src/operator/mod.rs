//! The three kinds of linear map that solvers are made of. Matrices, stencils and sums over cells are bodies of
//! these traits, and so can be a user's own types.

mod block;
mod packed;
mod precise;

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_comm::Result;

pub use self::block::{BlockOperator, BlockPreconditioner};
pub(crate) use self::packed::MAX_WIDTH;
pub use self::packed::PackedMatrix;
pub use self::precise::Conservation;
pub(crate) use self::precise::Precise;
use crate::backend::{Real, Vector};

/// A linear map in precision `T`, known by its product. Each rank gives and gets the entries that it owns, and
/// all ranks make the same calls.
///
/// Only [`apply`](Operator::apply) is required. The other methods may save a pass over memory.
pub trait Operator<T: Real = f64> {
    /// `y ← Ax`. The old `y` is not read.
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()>;

    /// The product with its other terms.
    fn apply_fused(&self, x: &Vector<T>, terms: &Terms<T>, y: &mut Vector<T>) -> Result<()> {
        let old = (terms.y != 0.0).then(|| y.try_clone()).transpose()?;
        self.apply(x, y)?;
        let others = [old.as_ref().map(|old| (terms.y, old)), Some((terms.x, x)), terms.b];
        let mut kept = terms.product;
        for (factor, vector) in others.into_iter().flatten().filter(|&(factor, _)| factor != 0.0) {
            y.axpby(factor, vector, std::mem::replace(&mut kept, 1.0))?;
        }
        if kept == 1.0 { Ok(()) } else { y.scale(kept) }
    }

    /// `y ← Ax` for an `x` in single precision, as CG's direction is under a preconditioner of that precision.
    fn apply_to_single(&self, x: &Vector<f32>, y: &mut Vector<T>) -> Result<()> {
        self.apply(&x.rounded(1.0)?, y)
    }

    /// `r ← b − Ax`, in the units that the restriction of its multigrid level takes.
    fn residual_to_restrict(&self, b: &Vector<T>, x: &Vector<T>, r: &mut Vector<T>) -> Result<()> {
        self.apply_fused(x, &Terms::residual(b), r)
    }
}

/// A prolongation `P` from a coarser space, with its restriction `R`. A symmetric cycle needs `R = Pᵀ`, but for
/// the scalings of the two levels' equations.
pub trait Transfer<T: Real = f64> {
    /// `coarse ← R fine`.
    fn restrict(&self, fine: &Vector<T>, coarse: &mut Vector<T>) -> Result<()>;

    /// The fused product of `P` with `coarse`, whose [`Terms::x`] is zero. A body that can only add its product
    /// calls [`Terms::start`] first.
    fn prolong(&self, coarse: &Vector<T>, terms: &Terms<T>, fine: &mut Vector<T>) -> Result<()>;
}

/// A fixed linear approximation of `A⁻¹`. CG and MINRES need one that is symmetric and positive definite.
pub trait Precondition<T: Real = f64> {
    /// `x ← M⁻¹ b`. The old `x` is not read.
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()>;
}

impl<T: Real, P: Precondition<T> + ?Sized> Precondition<T> for Rc<RefCell<P>> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.borrow_mut().apply(b, x)
    }
}

/// No preconditioner. On a system whose rows are divided by their diagonal, this is Jacobi's.
pub struct Identity;

impl<T: Real> Precondition<T> for Identity {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        x.axpby(1.0, b, 0.0)
    }
}

/// The factors in a fused product: `y ← product · Ax + x · x + b · b + y · y`.
/// A vector whose factor is zero is not read.
pub struct Terms<'a, T = f64> {
    /// The factor of `Ax`.
    pub product: f64,
    /// The factor of `x`.
    pub x: f64,
    /// A third vector, with its factor.
    pub b: Option<(f64, &'a Vector<T>)>,
    /// The factor of the old `y`.
    pub y: f64,
}

impl<'a, T: Real> Terms<'a, T> {
    /// `y ← factor · Ax`.
    pub fn product(factor: f64) -> Self {
        Self { product: factor, x: 0.0, b: None, y: 0.0 }
    }

    /// `y ← y + factor · Ax`.
    pub fn added(factor: f64) -> Self {
        Self { y: 1.0, ..Self::product(factor) }
    }

    /// `y ← b − Ax`.
    pub fn residual(b: &'a Vector<T>) -> Self {
        Self { b: Some((1.0, b)), ..Self::product(-1.0) }
    }

    /// Sets `y` to the sum of all terms but the product.
    pub fn start<X: Real>(&self, x: &Vector<X>, y: &mut Vector<T>) -> Result<()> {
        match self.b {
            Some((factor, b)) => y.axpby(factor, b, self.y)?,
            None if self.y != 1.0 => y.scale(self.y)?,
            None => {}
        }
        if self.x == 0.0 { Ok(()) } else { y.axpby(self.x, x, 1.0) }
    }
}

/// Implements [`Operator`] for a type whose method `product` is the fused one, for an `x` of any precision.
#[macro_export]
macro_rules! fused_operator {
    ($precision:ty) => {
        fn apply(&self, x: &$crate::Vector<$precision>, y: &mut $crate::Vector<$precision>) -> Result<()> {
            self.product(x, &$crate::Terms::product(1.0), y)
        }

        fn apply_fused(
            &self,
            x: &$crate::Vector<$precision>,
            terms: &$crate::Terms<$precision>,
            y: &mut $crate::Vector<$precision>,
        ) -> Result<()> {
            self.product(x, terms, y)
        }

        fn apply_to_single(&self, x: &$crate::Vector<f32>, y: &mut $crate::Vector<$precision>) -> Result<()> {
            self.product(x, &$crate::Terms::product(1.0), y)
        }
    };
}
