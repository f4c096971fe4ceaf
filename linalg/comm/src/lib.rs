//! Halogrid's ranks, ownership and halos.
//!
//! A [`Comm`] joins one rank, several threads or several MPI processes. A [`Layout`] gives each
//! rank a contiguous range of global ids, and a [`Halo`] derives who sends what to whom from the
//! ids that a rank uses.

mod collective;
mod comm;
mod error;
mod halo;
mod launch;
mod layout;
#[cfg(feature = "mpi")]
mod mpi;
mod replacement;
mod transport;

pub use comm::Comm;
pub use error::{Error, Result};
pub use halo::{Halo, Pending};
pub use launch::{Launch, abort};
pub use layout::Layout;
pub use replacement::{Replacement, check_file, replace_file};
