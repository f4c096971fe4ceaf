//! Halogrid's grids and meshes.
//!
//! Rank 0 reads a file into a `Draft`, checks it, and makes a whole [`Mesh`] of it, without edges or faces.
//! That is split, and from then on each rank connects and refines its own part.
//!
//! The methods of [`Mesh`] are for users. What only our other crates need is a free function.

mod buckets;
mod builder;
mod connect;
mod connectivity;
mod contact;
mod create;
mod cuboid;
mod data;
mod digest;
mod distribute;
mod draft;
mod grid;
mod groups;
mod hanging;
mod hilbert;
mod image;
mod incidences;
mod links;
mod marks;
mod mesh;
mod partition;
mod refine;
mod selection;
mod summary;
mod tree;

pub use builder::{Joins, MeshBuilder, Periodic, Touching};
pub use contact::{Contact, ContactKind};
pub use digest::{hash_points, mix};
pub use grid::Grid;
pub use groups::{Boundary, Region, cell_groups, cell_label, tagged_sides};
pub use halogrid_cell::{CellCurve, CellPoints, Groups, Label, Shape, collapsed_coordinates, quadrature};
pub use halogrid_io::mesh::{DataArray, ElementBlock, ElementSet, MeshArrays, NodeSet};
pub use hanging::Hanging;
pub use image::MeshImage;
pub use links::split_links;
pub use marks::CellEntity;
pub use mesh::Mesh;
pub use refine::{reference_children, template_variant};
pub use selection::Selection;
pub use summary::{CellQuality, Group, Partition, Summary};
pub use tree::{BoundingBox, BoxTree, PointTree};
