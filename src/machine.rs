//! What this machine has: its devices, its MPI and its HDF5.
//!
//! [`Device::best`] chooses a device. To try each one, list the [`Card`]s of an [`Interface`] and open them:
//!
//! ```no_run
//! use halogrid::Device;
//! use halogrid::machine::Interface;
//!
//! for card in Interface::Cuda.cards()? {
//!     println!("{card}: {} files of kernels compile", Device::from_card(&card)?.compile_kernels()?);
//! }
//! # Ok::<(), halogrid::Error>(())
//! ```

pub use halogrid_comm::{Launcher, mpi_library};
use halogrid_gpu::Gpu;
pub use halogrid_gpu::{Card, Interface};
#[cfg(feature = "hdf5")]
pub use halogrid_io::result::hdf5_version;

use crate::{Device, Result};

impl Device {
    /// Opens this device, on this rank alone.
    pub fn from_card(card: &Card) -> Result<Self> {
        Gpu::open(card).map(Self::from_gpu)
    }

    /// Its entry in its interface's list, or `None` for the CPU.
    pub fn card(&self) -> Option<Card> {
        self.gpu().map(Gpu::card)
    }

    /// The name and version of what compiles its kernels, or `None` for the CPU.
    pub fn compiler(&self) -> Option<String> {
        self.gpu().map(Gpu::compiler)
    }

    /// Compiles all kernels now, and not at their first use. Returns the number of their files.
    pub fn compile_kernels(&self) -> Result<usize> {
        self.gpu().map_or(Ok(0), Gpu::compile_all)
    }
}
