//! Opening a device while other work goes on.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use halogrid_comm::{Comm, Result};
use halogrid_gpu::{Gpu, Interface};

use super::device::Place;
use super::{Choice, Device};

/// A [`Device`] that opens on a thread of its own, as a CUDA context takes a tenth of a second or more. Clones share
/// it.
#[derive(Clone, Debug)]
pub struct Opening(Arc<State>);

#[derive(Debug)]
struct State {
    attempt: Mutex<Option<Attempt>>,
    device: OnceLock<Result<Device>>,
}

/// This rank's try of its first choice.
#[derive(Debug)]
struct Attempt {
    choice: Choice,
    place: Place,
    thread: JoinHandle<Result<Option<Gpu>>>,
}

impl Opening {
    /// Returns at once.
    pub fn start(choice: Choice, comm: &Comm) -> Self {
        let place = Place::InTurn(comm.node_rank());
        let open = move || {
            let first = place.try_first(choice);
            // OpenCL is the next choice, and its drivers are slow to load.
            if choice == Choice::Best && !matches!(first, Ok(Some(_))) {
                Interface::OpenCl.cards().ok();
            }
            first
        };
        let attempt = Attempt { choice, place, thread: thread::spawn(open) };
        Self(Arc::new(State { attempt: Some(attempt).into(), device: OnceLock::new() }))
    }

    /// Waits for the device. Collective, on the ranks that it was started on.
    pub fn device(&self, comm: &Comm) -> Result<Device> {
        let finish = || {
            let Attempt { choice, place, thread } = self.0.take_attempt().expect("an attempt is finished only once");
            Device::agreed(choice, comm, place, thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
        };
        self.0.device.get_or_init(finish).clone()
    }
}

impl From<Device> for Opening {
    fn from(device: Device) -> Self {
        Self(Arc::new(State { attempt: None.into(), device: Ok(device).into() }))
    }
}

impl State {
    fn take_attempt(&self) -> Option<Attempt> {
        self.attempt.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// A process must not end while a driver starts.
impl Drop for State {
    fn drop(&mut self) {
        if let Some(attempt) = self.take_attempt() {
            attempt.thread.join().ok();
        }
    }
}
