//! Halogrid.
