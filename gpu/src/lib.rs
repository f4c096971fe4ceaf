//! Halogrid's access to GPUs, through CUDA or OpenCL: drivers, memory and launches.
//!
//! Any crate can bring kernels as a [`Program`], and call them with [`launch!`]. They are compiled when first
//! needed, and the drivers are loaded at run time: building needs neither.

mod array;
mod card;
mod device;
mod driver;
mod foreign;
mod launch;
mod profile;
mod program;
mod recording;
mod signature;

pub use array::{Array, Element};
pub use card::{Card, Interface};
pub use device::Gpu;
pub use driver::{RESULT_BYTES, Threads, compile_for_cuda, current_cuda_device};
pub use foreign::{export_from_host, import_to_host};
pub use launch::{Argument, Arguments, NULL, Results, per_item};
pub use program::{GROUP_SIZE, Program, with_constants};
pub use recording::Recording;
