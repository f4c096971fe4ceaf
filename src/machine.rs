//! What this machine has: its devices, its MPI and its HDF5.
//!
//! [`Device::best`] chooses a device. To try each one, list the [`Card`]s of an [`Interface`] and open them:
//!
//! ```no_run
//! use halogrid::Device;
//! use halogrid::machine::{Interface, compile_kernels};
//!
//! for card in Interface::Cuda.cards()? {
//!     println!("{card}: {} files of kernels compile", compile_kernels(&Device::from_card(&card)?)?);
//! }
//! # Ok::<(), halogrid::Error>(())
//! ```

pub use halogrid_comm::{Launcher, mpi_library};
pub use halogrid_gpu::{Card, Interface, compile_for_cuda, current_cuda_device};
#[cfg(feature = "hdf5")]
pub use halogrid_io::result::hdf5_version;

use crate::{Device, Result};

/// The sources of all files of kernels, in all their variants.
pub fn kernel_sources() -> Vec<String> {
    [halogrid_linalg::gpu::kernel_sources(), halogrid_discretization::kernel_sources()].concat()
}

/// Compiles all kernels now, and not at their first use. Returns the number of their files.
pub fn compile_kernels(device: &Device) -> Result<usize> {
    let (Some(gpu), sources) = (device.gpu(), kernel_sources()) else { return Ok(0) };
    gpu.compile(&sources).map(|()| sources.len())
}
