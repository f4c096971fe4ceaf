//! Linear algebra on a device, for programs that bring their own operators or keep their data there.
//!
//! | To | Use |
//! |---|---|
//! | Keep numbers on a device | [`Vector`], [`Buffer`] |
//! | Multiply by an assembled matrix | [`Matrix`], [`PackedMatrix`] |
//! | Make a matrix of arrays that are on a device | [`compressed`] |
//! | Solve with a product of your own | [`Operator`], [`MatrixFree`], [`SystemMatrix`] |
//! | Bring a preconditioner, or use ours for your operator | [`Precondition`], [`Setup`](crate::Setup) |
//! | Solve a system of equations | [`BlockOperator`], [`BlockPreconditioner`], [`PackedMatrix::blocked`] |
//! | Get the residual and the Jacobian of a [`WeakForm`](crate::WeakForm) | [`Assembler`] |
//! | Build a multigrid cycle | [`Transfer`], [`Level`], [`Chebyshev`], [`Correction`] |
//! | Get a vector's ghosts | [`Halo`](crate::Halo), [`Exchange`] |
//! | Run a kernel of your own | [`kernel`] |
//!
//! `examples/operator.rs` solves with an operator of its own.

pub use halogrid_comm::{Brick, BrickLayout, Route, Scatter};
pub use halogrid_discretization::{
    Assembler, Block, FieldStructure, Knowledge, Levels, LinearSystem, Placement, Preparation, State,
};
pub use halogrid_linalg::backend::{Buffer, Element, Exchange, Real, Scaling};
pub use halogrid_linalg::multigrid::{
    Additive, Auxiliary, Chebyshev, Correction, Hierarchy, Jacobi, Level, NestedSpace, Splitting,
};
pub use halogrid_linalg::{
    BlockOperator, BlockPreconditioner, Csr, Identity, Matrix, MatrixFree, NearNull, Observer, Operator, PackedMatrix,
    Precondition, Preconditioning, Rows, Symmetry, SystemMatrix, Terms, Transfer, Vector,
};

/// Matrices from a caller's compressed rows, which may be on the device already.
pub mod compressed {
    pub use halogrid_linalg::arrays::{
        Blocks, Checked, ColumnMap, Columns, Compressed, Pattern, backward_error, has_no_entries,
        is_diagonally_dominant, on_rank, symmetry,
    };
    pub use halogrid_linalg::checked_entries;
}

/// Kernels of your own, in the subset of C that runs through both CUDA and OpenCL.
pub mod kernel {
    pub use halogrid_gpu::{Argument, Arguments, Gpu, Program, Results, Threads, launch, per_item, with_constants};
}
