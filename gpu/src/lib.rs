//! Halogrid's GPU back end, through CUDA or OpenCL.
//!
//! [`Gpu`] has the operations of [`halogrid_linalg::backend`]. Their kernels, in `kernels/`, are
//! compiled when first needed, and the drivers are loaded at run time: building needs neither.

mod card;
mod device;
mod driver;
mod foreign;
mod launch;
mod memory;
mod ops;
mod profile;
mod program;

pub use card::{Card, Interface};
pub use device::Gpu;
pub use driver::current_cuda_device;
pub use foreign::Foreign;
