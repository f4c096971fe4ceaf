//! Quadrature on the reference cells, which the mesh needs too.

pub(crate) use halogrid_mesh::quadrature::*;
