//! Halogrid's devices, distributed matrices and multigrid solvers.
//!
//! Each algorithm is written once, over the operations of [`backend`]. These have a body on the host, in [`cpu`], and
//! one in kernels, in [`gpu`].

pub mod aggregation;
pub mod arrays;
pub mod backend;
pub mod classify;
pub mod cpu;
mod csr;
pub mod factor;
pub mod gpu;
mod krylov;
mod matrix;
pub mod multigrid;
mod near_null;
pub mod nodes;
mod operator;
mod precision;
mod scattered;
mod solve;
pub mod stencil;
mod twofold;

pub use arrays::{Arrays, Index};
pub use backend::{Device, Vector};
pub use cpu::accumulator::Accumulator;
pub use cpu::blocks::Scratch;
pub use cpu::union_find::UnionFind;
pub use cpu::{Cpu, vectorized};
pub use csr::{Csr, checked_entries};
pub use krylov::Observer;
pub use matrix::{Matrix, Rows};
pub use near_null::NearNull;
pub use operator::{
    BlockOperator, BlockPreconditioner, Conservation, Identity, Operator, PackedMatrix, Precondition, Terms, Transfer,
};
pub use precision::Precision;
pub use solve::{
    Convergence, Deferred, MatrixFree, Method, Norm, Ordering, Outcome, Preconditioner, Preconditioning, Setup, Solve,
    Stop, Symmetry, SystemMatrix, Timings, Tolerance, check_size, idle_instant,
};
pub use twofold::Twofold;
