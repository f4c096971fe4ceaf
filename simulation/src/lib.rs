//! Halogrid's case files, and the simulations that they describe.
//!
//! A [`Case`] is a checked file. A [`Simulation`] finds its names in a mesh, and a [`Run`] of that
//! gives an [`Outcome`].

mod built_in;
mod case;
mod form;
mod monitors;
mod outcome;
mod simulation;
mod tables;
mod transient;

pub use case::{Case, stored_conductivities};
pub use outcome::Outcome;
pub use simulation::{Run, Simulation};
pub use transient::Progress;
