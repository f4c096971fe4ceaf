//! Halogrid's distributed matrices and multigrid solvers.
//!
//! Each algorithm is written once, over the operations of [`backend`]. [`Cpu`] is their body on
//! the host; the crate `halogrid-gpu` has the other.

pub mod aggregation;
pub mod arrays;
pub mod backend;
pub mod cellwise;
mod cpu;
mod csr;
pub mod factor;
pub mod fluxes;
mod hints;
mod krylov;
pub mod load;
mod matrix;
mod multigrid;
mod near_null;
pub mod nodes;
#[doc(hidden)]
pub mod probe;
mod scattered;
mod solve;
pub mod stencil;
pub mod survey;
mod twofold;

pub use arrays::{Arrays, Index};
pub use cpu::Cpu;
#[doc(hidden)]
pub use cpu::{accumulator::Accumulator, blocks::Scratch, vectorized};
pub use csr::{Csr, checked_entries};
pub use hints::{Auxiliary, Level, Levels};
pub use matrix::{Conservation, Matrix, Rows};
pub use near_null::NearNull;
pub use solve::{
    Convergence, Given, Method, Norm, Ordering, Outcome, Preconditioner, Setup, Solve, Spent, Stop, Tolerance,
    idle_instant,
};
pub use twofold::Twofold;
