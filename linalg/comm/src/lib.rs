//! Halogrid's ranks, ownership and halos.
//!
//! A [`Comm`] joins one rank, several threads or several MPI processes. A [`Layout`] gives each
//! rank a contiguous range of global ids, and a [`Halo`] derives who sends what to whom from the
//! ids that a rank uses.

mod bricks;
mod collective;
mod comm;
mod error;
mod halo;
mod launch;
mod launcher;
mod layout;
mod listener;
mod mailbox;
#[cfg(feature = "mpi")]
mod mpi;
mod node;
pub mod process;
mod scalar;
mod scatter;
mod transport;
mod watchdog;

pub use bricks::{Brick, BrickLayout};
pub use comm::Comm;
pub use error::{Cause, Error, Failure, Result};
pub use halo::Halo;
pub use launch::Launch;
pub use launcher::{Launcher, mpi_library};
pub use layout::Layout;
pub use listener::Listener;
pub use mailbox::Traffic;
pub use num_complex::Complex64;
pub use process::abort;
pub use scalar::Scalar;
pub use scatter::{InFlight, Route, Scatter};
