//! An open GPU.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use halogrid_comm::Result;

use crate::driver::{Cuda, Driver, OpenCl};
use crate::memory::Allocation;
use crate::profile::Profile;

/// One rank's GPU.
#[derive(Clone)]
pub struct Gpu(Arc<Mutex<State>>);

pub(crate) struct State {
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) bytes_in_use: usize,
    pub(crate) peak_bytes: usize,
    /// While launches are being recorded, the memory that they use.
    pub(crate) recorded: Option<Vec<Arc<Allocation>>>,
    pub(crate) profile: Option<Profile>,
}

impl Gpu {
    /// Opens an NVIDIA GPU. The ranks of a node take its GPUs in turn.
    pub fn cuda(node_rank: usize) -> Result<Self> {
        Cuda::open(node_rank).map(Self::new)
    }

    /// Opens a GPU through OpenCL; with `any_kind`, another device will do if there is no GPU.
    pub fn opencl(node_rank: usize, any_kind: bool) -> Result<Self> {
        OpenCl::open(node_rank, any_kind).map(Self::new)
    }

    fn new(driver: impl Driver + 'static) -> Self {
        let state = State {
            driver: Box::new(driver),
            bytes_in_use: 0,
            peak_bytes: 0,
            recorded: None,
            profile: Profile::if_asked_for(),
        };
        Self(Arc::new(Mutex::new(state)))
    }

    /// `cuda` or `opencl`, then the hardware's name.
    pub fn name(&self) -> String {
        self.state().driver.description().name.clone()
    }

    /// What tells it from all other GPUs, if the driver says.
    pub fn uuid(&self) -> Option<[u8; 16]> {
        self.state().driver.description().uuid
    }

    /// The size of the device's memory.
    pub fn memory_bytes(&self) -> usize {
        self.state().driver.description().memory_bytes
    }

    /// The most memory that was in use at once.
    pub fn peak_bytes(&self) -> usize {
        self.state().peak_bytes
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state, with the driver ready for calls from this thread.
    pub(crate) fn active(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state();
        state.driver.activate()?;
        Ok(state)
    }
}
