//! Halogrid's case files, and the simulations that they describe.
//!
//! A [`Case`] is a checked file. A [`Simulation`] ties its names to a mesh, and a [`Run`] of that
//! gives an [`Outcome`].

mod case;
mod forms;
mod measures;
mod outcome;
mod simulation;
mod steady;
mod tables;
mod transient;
mod weak;

pub use case::{Case, stored_conductivities};
pub use outcome::Outcome;
pub use simulation::{Run, Simulation};
pub use transient::Progress;
