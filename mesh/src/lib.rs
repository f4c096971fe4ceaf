//! Halogrid's grids, meshes and result files.
