//! Halogrid's finite differences and finite elements.
//!
//! A [`Space`] puts elements on a mesh, a [`Form`] states a problem in it and assembles a
//! [`System`], and a [`Field`] is the answer.

mod cellwise;
mod coefficient;
mod dense;
mod derivative;
mod element;
mod estimate;
mod field;
mod finite_difference;
mod fluxes;
mod form;
mod formula;
mod geometry;
pub mod locate;
mod space;
pub mod stepping;
mod system;
mod transfer;
mod weak;

pub use cellwise::CellSystem;
pub use coefficient::Coefficient;
pub use derivative::Derivative;
pub use estimate::Estimate;
#[cfg(feature = "hdf5")]
pub use field::result;
pub use field::{Field, FieldImage};
pub use finite_difference::{GridField, GridSystem, Stencil};
pub use form::{
    Cell, CellMatrix, Condensed, Floating, Forcing, Form, Gauge, Hybrid, MovingValues, PotentialSolver, Projections,
    SemiDiscrete, Signal, Surface, Systems, Transient,
};
pub use formula::{Bounds, Expression, Formula, Interval, LookupTable};
pub use geometry::Point;
use halogrid_mesh::quadrature;
pub use locate::are_inside;
pub use space::Space;
pub use system::{AsSystem, Knowledge, Levels, LinearSystem, Placement, Preparation, Solvable, System};
pub use weak::{
    Assembler, Block, FieldStructure, FilmFlow, Gradients, Loads, Monitor, PreconditionerForm, State, WeakForm,
};

/// The sources of all kernels of this crate, in all their variants.
pub fn kernel_sources() -> Vec<String> {
    fluxes::kernel_sources()
        .chain(cellwise::operator::kernel_sources())
        .chain([stepping::kernel_source()])
        .chain(weak::kernel_sources())
        .collect()
}
