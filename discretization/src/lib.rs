//! Halogrid's finite differences and finite elements.
