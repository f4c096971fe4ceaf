//! Finite differences and finite elements, from a mesh to HDF5, solved by multigrid on GPUs.
//!
//! A program states its problem once, and runs unchanged on one rank or under `mpirun`, on the
//! CPU or on GPUs. Every rank makes the same calls, and an error on one is returned by all.
//!
//! ```no_run
//! use halogrid::{Boundary, Comm, Form, Mesh, Output, Result, Solver, Space};
//!
//! fn main() -> Result<()> {
//!     let world = Comm::world()?;
//!     let mesh = Mesh::read(&world, "data/fichera.mesh")?.refined(3)?;
//!     let system = Form::new(&Space::hdiv(&mesh, 1)?)
//!         .div_div(1.0)
//!         .mass(1.0)
//!         .source(|[x, y, z]: [f64; 3]| [y * z, x * z, x * y])
//!         .essential(Boundary::All, 0.0)
//!         .assemble()?;
//!     let (flux, report) = Solver::new().solve(&system)?;
//!     world.on_root(|| println!("{report}"));
//!     Output::new(&mesh).field("flux", &flux).report(&report).write("flux.h5")
//! }
//! ```
//!
//! | Step | Finite elements | Finite differences |
//! |---|---|---|
//! | Ranks | [`Comm`], [`Launch`] | the same |
//! | Domain | [`Mesh`], [`MeshBuilder`] | [`Grid`] |
//! | Problem | [`Space`], [`Form`], [`Coefficient`] | [`Stencil`], [`Formula`] |
//! | Solving | [`Solver`], [`Setup`], [`Device`], [`Report`] | the same |
//! | Solution | [`Field`] | [`GridField`] |
//! | Files | [`Output`], [`Glvis`], [`io`] | [`Output`], [`io`] |
//!
//! Any other equation, or a system of them, is a [`WeakForm`], which is typed as text. A [`Solver`] gives its
//! [`Solution`] or its [`Mode`]s, a [`Steady`] solves it for one set of data after the other, and an [`Evolution`]
//! steps it in time.
//!
//! [`time`] steps a problem in time, and [`post`] reads a result back. A matrix of your own is a
//! [`SparseMatrix`], made from [`Arrays`] or from a [`MatrixFile`]; an operator of your own begins in [`linalg`].

mod footprint;
mod gauge;
pub mod io;
pub mod linalg;
pub mod machine;
#[cfg(feature = "hdf5")]
pub mod post;
pub mod process;
mod report;
mod semidefinite;
mod setup;
mod solver;
mod sparse;
pub mod time;
mod weak;

pub use halogrid_comm::{
    Cause, Comm, Complex64, Error, Failure, Halo, Launch, Layout, Result, Scalar, Traffic, ensure_input,
};
pub use halogrid_discretization::{
    AsSystem, Bounds, Cell, CellMatrix, CellSystem, Coefficient, Condensed, Derivative, Estimate, Expression, Field,
    FilmFlow, Floating, Form, Formula, GridField, GridSystem, Hybrid, Interval, LookupTable, Monitor, Point, Solvable,
    Space, Stencil, Surface, System, WeakForm, are_inside,
};
pub use halogrid_linalg::backend::{Choice, Opening};
pub use halogrid_linalg::{Arrays, Device, Index, Method, Norm, Ordering, Preconditioner, Tolerance, Vector};
pub use halogrid_mesh::{
    Boundary, CellCurve, CellEntity, CellPoints, DataArray, Grid, Hanging, Mesh, MeshBuilder, Periodic, Region,
    Selection, Shape, Touching, mix,
};

/// What [`Mesh::summary`] tells.
pub mod summary {
    pub use halogrid_mesh::{CellQuality, Contact, ContactKind, Group, Joins, Partition, Summary};
}

pub use self::footprint::Footprint;
pub use self::io::Glvis;
#[cfg(feature = "hdf5")]
pub use self::io::{Domain, Output, check_output_path};
pub use self::report::{Report, Seconds};
pub use self::setup::Setup;
pub use self::solver::Solver;
pub use self::sparse::{MarketFile, MatrixFile, SparseMatrix};
pub use self::weak::{Evolution, Mode, Reading, Solution, Steady};
