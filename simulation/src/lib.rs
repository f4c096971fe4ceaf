//! Halogrid's case files, and the simulations that they describe.
//!
//! A [`Case`] is a checked file. A [`Simulation`] finds its names in a mesh, and a [`Run`] of that
//! gives an [`Outcome`]. A [`Sweep`] runs one for each combination of some values.

mod built_in;
mod case;
mod form;
mod given;
mod monitors;
mod outcome;
mod simulation;
mod supplied;
mod sweep;
mod tables;
mod transient;

pub use case::{Case, is_stored_axisymmetric, stored_conductivities};
pub use outcome::Outcome;
pub use simulation::{Run, Simulation};
pub use supplied::{Datum, Function, Supplied};
pub use sweep::{Sweep, Swept};
pub use transient::Progress;
