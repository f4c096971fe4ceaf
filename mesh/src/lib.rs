//! Halogrid's grids, meshes and result files.

mod shape;

pub use shape::Shape;
