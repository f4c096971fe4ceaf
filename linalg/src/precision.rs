//! Choosing by type between the two precisions of a trait object.

use halogrid_comm::Result;

use crate::backend::Real;
use crate::multigrid::{Coarsen, Coarsening};
use crate::{Operator, Vector};

/// That of a preconditioner: `f32` or `f64`.
pub trait Precision: Real {
    /// The coarsening in this precision.
    fn coarsen(coarsening: &dyn Coarsening) -> &dyn Coarsen<Self>;
    /// `y ← Ax`, for an `x` in this precision.
    fn multiply(a: &dyn Operator, x: &Vector<Self>, y: &mut Vector) -> Result<()>;
}

impl Precision for f32 {
    fn coarsen(coarsening: &dyn Coarsening) -> &dyn Coarsen<Self> {
        coarsening
    }

    fn multiply(a: &dyn Operator, x: &Vector<Self>, y: &mut Vector) -> Result<()> {
        a.apply_to_single(x, y)
    }
}

impl Precision for f64 {
    fn coarsen(coarsening: &dyn Coarsening) -> &dyn Coarsen<Self> {
        coarsening
    }

    fn multiply(a: &dyn Operator, x: &Vector, y: &mut Vector) -> Result<()> {
        a.apply(x, y)
    }
}
