//! An open GPU.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

use halogrid_comm::{Cause, Result};

use crate::driver::{Courier, Cuda, Driver, Handle, OpenCl};
use crate::profile::Profile;
use crate::program::{Kernels, with_prelude};
use crate::recording::Capture;
use crate::{Card, Interface};

/// A rank polls this long for a shared queue before it sleeps, since waking takes longer than most calls to a driver.
const POLLING: Duration = Duration::from_millis(1);

/// One rank's GPU. Its work runs in the order in which it is queued.
#[derive(Clone)]
pub struct Gpu(Arc<Client>);

/// A rank's access to a queue.
struct Client {
    /// It stands before the queue, so that it is dropped first.
    courier: Option<Mutex<Courier>>,
    queue: Arc<Queue>,
    /// Where this rank's kernels leave small results.
    results: Handle,
}

struct Queue {
    state: Mutex<State>,
    is_shared: AtomicBool,
    /// Whether each of the ranks that share it can have a core.
    polls: AtomicBool,
}

pub(crate) struct State {
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) kernels: Kernels,
    pub(crate) bytes_in_use: usize,
    pub(crate) peak_bytes: usize,
    /// Present while launches are being recorded.
    pub(crate) capture: Option<Capture>,
    pub(crate) profile: Option<Profile>,
}

impl State {
    /// During a recording, keeps an error for its end.
    pub(crate) fn deferring(&mut self, result: Result<()>) -> Result<()> {
        let Some(capture) = &mut self.capture else { return result };
        capture.error = capture.error.take().or(result.err());
        Ok(())
    }
}

impl Queue {
    fn state(&self) -> MutexGuard<'_, State> {
        if self.polls.load(Relaxed) {
            let start = Instant::now();
            while start.elapsed() < POLLING {
                if let Ok(state) = self.state.try_lock() {
                    return state;
                }
                (0..16).for_each(|_| hint::spin_loop());
            }
        }
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn active(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state();
        state.driver.activate()?;
        Ok(state)
    }
}

impl Drop for Client {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        if let Ok(mut state) = self.queue.active() {
            // SAFETY: the handle came from this driver, and this is its only owner.
            unsafe { state.driver.free_results(self.results) };
        }
    }
}

impl Gpu {
    /// Opens a device from an interface's list.
    pub fn open(card: &Card) -> Result<Self> {
        let driver: Box<dyn Driver> = match (card.refusal(), card.interface) {
            (Some(refusal), _) => return Err(Cause::Device.error(refusal)),
            (None, Interface::Cuda) => Box::new(Cuda::open(card)?),
            (None, Interface::OpenCl) => Box::new(OpenCl::open(card)?),
        };
        let (kernels, profile) = (Kernels::default(), Profile::if_asked_for());
        let state = State { driver, kernels, bytes_in_use: 0, peak_bytes: 0, capture: None, profile };
        Self::join(Arc::new(Queue { state: Mutex::new(state), is_shared: false.into(), polls: false.into() }))
    }

    /// Opens the device that an interface [chooses](Interface::choose) for a rank of this node.
    pub fn chosen(interface: Interface, node_rank: usize) -> Result<Self> {
        Self::open(interface.choose(&interface.cards()?, node_rank)?)
    }

    fn join(queue: Arc<Queue>) -> Result<Self> {
        let results = queue.active()?.driver.allocate_results()?;
        // A courier waits by polling, so it takes a core.
        let courier = if queue.polls.load(Relaxed) { queue.active()?.driver.courier().map(Mutex::new) } else { None };
        Ok(Self(Arc::new(Client { courier, queue, results })))
    }

    /// The same device for another rank of this process. The two have one queue, so a kernel of either can use the
    /// arrays of both.
    pub fn share(&self) -> Result<Self> {
        let has_core =
            thread::available_parallelism().is_ok_and(|cores| Arc::strong_count(&self.0.queue) < cores.get());
        self.0.queue.is_shared.store(true, Relaxed);
        self.0.queue.polls.store(has_core, Relaxed);
        Self::join(self.0.queue.clone())
    }

    /// Whether several ranks use its queue.
    pub fn is_shared(&self) -> bool {
        self.0.queue.is_shared.load(Relaxed)
    }

    /// Whether the two were opened on one card, through one interface.
    pub fn is_same_card(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(Self::card);
        (own.interface, own.number) == (other.interface, other.number)
    }

    /// Whether the two have one queue and one memory.
    pub fn shares_queue_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.queue, &other.0.queue)
    }

    /// Waits for the work that is in the queue.
    pub fn wait(&self) -> Result<()> {
        self.courier(0).map_or_else(|| self.active()?.driver.synchronize(), |mut courier| courier.wait())
    }

    /// The shared memory that a group may have.
    pub fn shared_bytes(&self) -> usize {
        self.state().driver.description().shared_bytes
    }

    /// Whether teams in one group can synchronize apart from each other.
    pub fn has_warps(&self) -> bool {
        self.state().driver.description().has_warps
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

    /// Compiles the [sources](crate::Program::source) of some programs, which their first launches would otherwise do.
    pub fn compile(&self, sources: &[String]) -> Result<()> {
        self.active()?.driver.load(&Vec::from_iter(sources.iter().map(|source| with_prelude(source))))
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

    pub(crate) fn result_memory(&self) -> Handle {
        self.0.results
    }

    /// This rank's, if it has one that takes a copy of this size.
    pub(crate) fn courier(&self, bytes: usize) -> Option<MutexGuard<'_, Courier>> {
        let courier = self.0.courier.as_ref().filter(|_| bytes <= Courier::BYTES)?;
        Some(courier.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.queue.state()
    }

    /// The state, with the driver ready for calls from this thread.
    pub(crate) fn active(&self) -> Result<MutexGuard<'_, State>> {
        self.0.queue.active()
    }
}
