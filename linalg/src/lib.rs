//! Halogrid's distributed matrices and multigrid solvers.
