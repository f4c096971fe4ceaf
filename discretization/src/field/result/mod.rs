//! Fields on their way to a result file, and back from one.

mod components;
mod conductivity;
mod expression;
mod lattice;
mod pieces;
mod restore;
mod stored;

pub use self::expression::{Operand, StoredExpression};
pub use self::lattice::Lattice;
pub use self::restore::restore;
pub use self::stored::{Sample, Sampler, StoredField, StoredMesh};
