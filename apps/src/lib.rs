//! Halogrid's programs.
