//! Halogrid's GPU back end, through CUDA or OpenCL.
