//! What the solver needs of a discretization.

use std::borrow::Borrow;

use halogrid_comm::{Layout, Result};
use halogrid_discretization::{Field, GridField, GridSystem, System};
use halogrid_linalg::stencil::Stencil;
use halogrid_linalg::{Auxiliary, Levels, Matrix};

/// What a [`Solver`](crate::Solver) takes: a [`System`], whose solution is a [`Field`], or a
/// [`GridSystem`], whose solution is a [`GridField`].
pub trait Solvable: Parts {}

/// Public in a private module, so that only this crate can name or implement it.
#[allow(unreachable_pub, missing_docs)]
pub trait Parts {
    type Solution;

    fn layout(&self) -> &Layout;
    fn cells(&self) -> Option<u64>;
    fn matrix(&self) -> Result<impl Borrow<Matrix>>;
    /// The matrix-free form of the matrix, if it has one.
    fn stencil(&self) -> Result<Option<Stencil>> {
        Ok(None)
    }
    fn rhs(&self) -> &[f64];
    fn auxiliary(&self) -> Result<Option<Auxiliary>>;
    fn levels(&self) -> Result<Levels>;
    /// The solution for this rank's part of the vector, and its 2-norm.
    fn solution(&self, x: Vec<f64>) -> Result<(Self::Solution, f64)>;
}

impl Solvable for System {}
impl Solvable for GridSystem {}

impl Parts for System {
    type Solution = Field;

    fn layout(&self) -> &Layout {
        self.space().layout()
    }

    fn cells(&self) -> Option<u64> {
        Some(self.space().mesh().cell_count())
    }

    fn matrix(&self) -> Result<impl Borrow<Matrix>> {
        Ok(self.matrix())
    }

    fn rhs(&self) -> &[f64] {
        self.rhs()
    }

    fn auxiliary(&self) -> Result<Option<Auxiliary>> {
        self.auxiliary()
    }

    fn levels(&self) -> Result<Levels> {
        self.levels()
    }

    fn solution(&self, x: Vec<f64>) -> Result<(Field, f64)> {
        let field = self.field(x)?;
        field.norm2().map(|norm| (field, norm))
    }
}

impl Parts for GridSystem {
    type Solution = GridField;

    fn layout(&self) -> &Layout {
        self.grid().layout()
    }

    fn cells(&self) -> Option<u64> {
        None
    }

    fn matrix(&self) -> Result<impl Borrow<Matrix>> {
        self.matrix()
    }

    fn stencil(&self) -> Result<Option<Stencil>> {
        self.links()
    }

    fn rhs(&self) -> &[f64] {
        self.rhs()
    }

    fn auxiliary(&self) -> Result<Option<Auxiliary>> {
        Ok(None)
    }

    fn levels(&self) -> Result<Levels> {
        Ok(Levels::default())
    }

    fn solution(&self, x: Vec<f64>) -> Result<(GridField, f64)> {
        let field = self.field(x)?;
        field.norm2().map(|norm| (field, norm))
    }
}
