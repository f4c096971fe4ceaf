//! Multigrid preconditioners. There is one [`Level`], which smooths by [`Chebyshev`] iteration and adds a
//! [`Correction`]. Grids, nested spaces and aggregation differ only in the operators and transfers that they give it.
//!
//! A level with a matrix works on its row-scaled system `Â x = b̂`, with `Â = D⁻¹A` and `b̂ = D⁻¹b`. The
//! scaling is folded into the stored matrices, so a smoothing step is one fused product, and the
//! values stay near one whatever the user's units, which single precision needs.

mod additive;
mod agglomeration;
mod amg;
mod auxiliary;
mod chebyshev;
mod coarsening;
mod dense;
mod hierarchy;
mod level;
mod matrix;
mod nested;
mod polynomial;
mod smoothing;
mod spectrum;

pub use self::additive::{Additive, Jacobi};
pub(crate) use self::agglomeration::Agglomerated;
pub(crate) use self::amg::DENSE_ROWS;
pub use self::amg::{Amg, AmgKind};
pub use self::auxiliary::{Auxiliary, ensure_precision};
pub use self::chebyshev::{Chebyshev, Splitting};
pub(crate) use self::hierarchy::SCALAR_SHIFT;
pub use self::hierarchy::{CoarseSolver, Coarsen, Coarsening, Hierarchy, SHIFT};
pub use self::level::{Correction, Level};
pub use self::matrix::LevelMatrix;
use self::matrix::MatrixTransfer;
pub use self::nested::NestedSpace;
pub(crate) use self::polynomial::polynomial;
pub use self::spectrum::{CAREFUL, Lanczos, ROUGH};
use crate::Precondition;

/// Any preconditioner in precision `T`.
pub type Boxed<T> = Box<dyn Precondition<T>>;
