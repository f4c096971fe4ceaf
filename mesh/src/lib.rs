//! Halogrid's grids, meshes and result files.
//!
//! Rank 0 reads a file into a `Draft`, checks it, and connects its cells into a whole [`Mesh`].
//! METIS splits that, and from then on each rank refines its own part.

mod builder;
mod connect;
mod contact;
mod create;
mod cuboid;
mod curve;
mod distribute;
mod draft;
mod geometry;
mod grid;
mod groups;
mod hanging;
mod hilbert;
mod links;
mod mesh;
mod output;
mod partition;
#[doc(hidden)]
pub mod quadrature;
mod read;
mod refine;
mod shape;
mod summary;
mod table;

pub use builder::{Joins, MeshBuilder, Periodic, Touching};
pub use contact::{Contact, ContactKind};
pub use curve::CellCurve;
pub use grid::{Brick, Grid};
pub use groups::{Boundary, Region};
pub use hanging::Hanging;
pub use links::split_links;
pub use mesh::{CellPoints, Mesh};
pub use output::{
    Drawing, Output, ResultFile, ResultFiles, Series, Step, Table, mix, split_prism, write_vectors, xml_text,
};
pub use shape::Shape;
pub use summary::{CellQuality, Group, Partition, Summary};
