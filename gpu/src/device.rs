//! An open GPU.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use halogrid_comm::{Error, Result};

use crate::driver::{Cuda, Driver, OpenCl};
use crate::memory::Allocation;
use crate::profile::Profile;
use crate::program::Program;
use crate::{Card, Interface};

/// One rank's GPU.
#[derive(Clone)]
pub struct Gpu(Arc<Mutex<State>>);

pub(crate) struct State {
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) bytes_in_use: usize,
    pub(crate) peak_bytes: usize,
    /// While launches are being recorded, the memory that they use.
    pub(crate) recorded: Option<Vec<Arc<Allocation>>>,
    /// Whether they go to one of two branches.
    pub(crate) is_forked: bool,
    pub(crate) profile: Option<Profile>,
}

impl Gpu {
    /// Opens a device from an interface's list.
    pub fn open(card: &Card) -> Result<Self> {
        match (card.refusal(), card.interface) {
            (Some(refusal), _) => Err(Error::System(refusal)),
            (None, Interface::Cuda) => Cuda::open(card).map(Self::new),
            (None, Interface::OpenCl) => OpenCl::open(card).map(Self::new),
        }
    }

    /// Opens the device that an interface [chooses](Interface::choose) for a rank of this node.
    pub fn chosen(interface: Interface, node_rank: usize) -> Result<Self> {
        Self::open(interface.choose(&interface.cards()?, node_rank)?)
    }

    fn new(driver: impl Driver + 'static) -> Self {
        let state = State {
            driver: Box::new(driver),
            bytes_in_use: 0,
            peak_bytes: 0,
            recorded: None,
            is_forked: false,
            profile: Profile::if_asked_for(),
        };
        Self(Arc::new(Mutex::new(state)))
    }

    /// `cuda` or `opencl`, then the hardware's name.
    pub fn name(&self) -> String {
        self.state().driver.description().card.to_string()
    }

    /// Its entry in the interface's list.
    pub fn card(&self) -> Card {
        self.state().driver.description().card.clone()
    }

    /// The name and version of what compiles its kernels.
    pub fn compiler(&self) -> String {
        self.state().driver.description().compiler.clone()
    }

    /// Compiles every file of kernels in all its variants, and counts those.
    pub fn compile_all(&self) -> Result<usize> {
        let all = Program::all();
        self.active()?.driver.load(&all).map(|()| all.len())
    }

    /// What tells it from all other GPUs, if the driver says.
    pub fn uuid(&self) -> Option<[u8; 16]> {
        self.state().driver.description().uuid
    }

    /// The size of the device's memory.
    pub fn memory_bytes(&self) -> usize {
        self.state().driver.description().card.memory_bytes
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
