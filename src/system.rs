//! What the solver needs of a discretization.

use std::borrow::Borrow;

use halogrid_comm::{Layout, Result};
use halogrid_discretization::{Field, Gauge, GridField, GridSystem, System};
use halogrid_linalg::backend::VectorOps;
use halogrid_linalg::cellwise::Cellwise;
use halogrid_linalg::stencil::Stencil;
use halogrid_linalg::{Auxiliary, Cpu, Level, Levels, Matrix, NearNull};

use crate::Footprint;
use crate::sparse::Placement;

/// A matrix with a right-hand side: a [`System`] or its [`CellSystem`](crate::CellSystem),
/// [`Condensed`](crate::Condensed) or [`Hybrid`](crate::Hybrid) form, whose solution is a [`Field`], a
/// [`GridSystem`], whose solution is a [`GridField`], or a pair of references to a
/// [`SparseMatrix`](crate::SparseMatrix) and a slice, whose solution is a vector.
pub trait Solvable {
    /// What solves it.
    type Solution;

    #[doc(hidden)]
    fn parts(&self) -> &dyn Parts;
    /// This rank's part of the right-hand side.
    #[doc(hidden)]
    fn rhs(&self) -> &[f64];
    /// The solution and its 2-norm, for this rank's part of the vector and of its digits beyond double precision.
    #[doc(hidden)]
    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Self::Solution, f64)>;
}

/// A matrix for which a [`Setup`](crate::Setup) can be made: that of a [`System`] or of a [`GridSystem`],
/// or a [`SparseMatrix`](crate::SparseMatrix).
pub trait Operator: Parts {}
impl<P: Parts> Operator for P {}

/// Public in a private module, so that only this crate can name or implement it.
#[allow(unreachable_pub, missing_docs)]
pub trait Parts {
    fn layout(&self) -> &Layout;
    /// Where the caller holds the entries of a vector.
    fn placement(&self) -> Placement {
        Placement::default()
    }
    fn unknowns(&self) -> u64 {
        self.layout().global_len()
    }
    /// What is left of them in the linear system.
    fn size(&self) -> u64 {
        self.unknowns()
    }
    fn cells(&self) -> Option<u64>;
    fn footprint(&self) -> Result<Footprint>;
    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>>;
    /// What rounding has taken from the right-hand side, if that is known.
    fn rhs_tail(&self) -> Option<&[f64]> {
        None
    }
    /// The matrix-free form of the matrix, if it has one.
    fn stencil(&self) -> Result<Option<Stencil>> {
        Ok(None)
    }
    /// The matrix, if it is a sum over cells.
    fn cellwise(&self) -> Option<&Cellwise> {
        None
    }
    /// Whether the matrix is known to be symmetric positive (semi)definite.
    fn is_definite(&self) -> bool;
    fn gauge(&self) -> Option<&Gauge> {
        None
    }
    fn near_null(&self) -> Option<NearNull> {
        None
    }
    fn auxiliary(&self) -> Result<Option<Auxiliary>> {
        Ok(None)
    }
    fn levels(&self) -> Result<Levels> {
        Ok(Levels::default())
    }
    fn tentative_levels(&self) -> Result<Vec<Level>> {
        Ok(Vec::new())
    }
}

pub(crate) fn with_norm(field: Field) -> Result<(Field, f64)> {
    field.norm2().map(|norm| (field, norm))
}

impl Solvable for System {
    type Solution = Field;

    fn parts(&self) -> &dyn Parts {
        self
    }

    fn rhs(&self) -> &[f64] {
        self.rhs()
    }

    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Field, f64)> {
        with_norm(self.field(x)?.with_tail(tail)?)
    }
}

impl Parts for System {
    fn layout(&self) -> &Layout {
        self.space().layout()
    }

    fn unknowns(&self) -> u64 {
        self.space().unknowns()
    }

    fn cells(&self) -> Option<u64> {
        Some(self.space().mesh().cell_count())
    }

    fn footprint(&self) -> Result<Footprint> {
        self.matrix().footprint()
    }

    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>> {
        Ok(Box::new(self.matrix()))
    }

    fn rhs_tail(&self) -> Option<&[f64]> {
        self.rhs_tail()
    }

    fn is_definite(&self) -> bool {
        true
    }

    fn gauge(&self) -> Option<&Gauge> {
        self.gauge()
    }

    fn auxiliary(&self) -> Result<Option<Auxiliary>> {
        self.auxiliary()
    }

    fn levels(&self) -> Result<Levels> {
        self.levels()
    }

    fn tentative_levels(&self) -> Result<Vec<Level>> {
        self.tentative_levels()
    }
}

impl Solvable for GridSystem {
    type Solution = GridField;

    fn parts(&self) -> &dyn Parts {
        self
    }

    fn rhs(&self) -> &[f64] {
        self.rhs()
    }

    fn solution(&self, x: Vec<f64>, _: Option<Vec<f64>>) -> Result<(GridField, f64)> {
        let field = self.field(x)?;
        field.norm2().map(|norm| (field, norm))
    }
}

impl Parts for GridSystem {
    fn layout(&self) -> &Layout {
        self.grid().layout()
    }

    fn cells(&self) -> Option<u64> {
        None
    }

    /// A uniform coefficient takes least.
    fn footprint(&self) -> Result<Footprint> {
        Ok(Footprint::stencil(self.grid(), true))
    }

    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>> {
        Ok(Box::new(self.matrix()?))
    }

    fn stencil(&self) -> Result<Option<Stencil>> {
        self.links()
    }

    fn is_definite(&self) -> bool {
        true
    }

    fn levels(&self) -> Result<Levels> {
        self.levels()
    }
}

impl Solvable for (&Matrix, &[f64]) {
    type Solution = Vec<f64>;

    fn parts(&self) -> &dyn Parts {
        self.0
    }

    fn rhs(&self) -> &[f64] {
        self.1
    }

    fn solution(&self, x: Vec<f64>, _: Option<Vec<f64>>) -> Result<(Vec<f64>, f64)> {
        self.0.layout().comm().sum(Cpu.dot(None, &x, &x)?).map(|squared| (x, squared.sqrt()))
    }
}

impl Parts for Matrix {
    fn layout(&self) -> &Layout {
        self.row_layout()
    }

    fn cells(&self) -> Option<u64> {
        None
    }

    fn footprint(&self) -> Result<Footprint> {
        let entries = self.layout().comm().sum(self.local_entries() as f64)?;
        Ok(Footprint::matrix(self.layout().global_len(), entries))
    }

    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>> {
        Ok(Box::new(self))
    }

    fn is_definite(&self) -> bool {
        false
    }
}
