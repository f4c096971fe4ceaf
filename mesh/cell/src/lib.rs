//! Halogrid's cells, before they are connected: reference cells, quadrature rules, the maps of curved cells, and
//! lists of tagged elements. The readers of mesh files make these, and `halogrid-mesh` joins them into a mesh.

pub mod arrays;
mod curve;
mod element;
mod elements;
mod geometry;
mod groups;
pub mod lattice;
pub mod quadrature;
mod shape;

pub use curve::{AffineMap, CellCurve, Curve, Interpolator, MAX_ORDER};
pub use element::{Element, MAX_DEPTH, Midpoints, Pairing, sorted_key};
pub use elements::{Connectivity, Elements};
pub use geometry::{CellPoints, Geometry, condition_number, from_regular, mean};
pub use groups::{Groups, Label};
pub use shape::{Shape, collapsed_coordinates};
