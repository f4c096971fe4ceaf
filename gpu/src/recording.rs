//! Launches that are recorded once as a graph, and then run many times at little cost.
#![allow(unsafe_code)]

use std::mem::replace;
use std::sync::Arc;

use halogrid_comm::{Error, Result};

use crate::Gpu;
use crate::array::Allocation;
use crate::driver::{Branching, Handle};

/// Launches that can be run again. It keeps their memory alive.
pub struct Recording {
    gpu: Gpu,
    handle: Handle,
    _memory: Vec<Arc<Allocation>>,
}

/// A recording that is being made.
#[derive(Default)]
pub(crate) struct Capture {
    /// What the launches use.
    pub(crate) memory: Vec<Arc<Allocation>>,
    /// The first error. It spoils the recording, but does not stop the work that is being recorded.
    pub(crate) error: Option<Error>,
    /// Whether launches go to one of two branches.
    is_forked: bool,
}

impl Recording {
    /// Runs the launches, on the arrays that they were recorded with.
    pub fn replay(&self) -> Result<()> {
        // SAFETY: the recording is live, and so is the memory that it holds.
        unsafe { self.gpu.active()?.driver.replay(self.handle) }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Ok(mut state) = self.gpu.active() {
            // SAFETY: the handle came from this driver, and this is its only owner.
            unsafe { state.driver.discard(self.handle) };
        }
    }
}

/// A recording only saves time, and it can fail through no fault of ours: another thread's wait for the whole
/// device breaks it. So after any error there is none, and a lasting fault shows again in the plain launches.
fn optional<T>(step: Result<T>) -> Option<T> {
    step.inspect_err(|error| tracing::info!("going on without a graph: {error}")).ok()
}

impl Gpu {
    /// Starts to note the queue's launches instead of running them, and tells whether it can. Until the end of the
    /// recording, nothing may be allocated or returned to the host.
    pub fn begin_recording(&self) -> Result<bool> {
        let mut state = self.active()?;
        let has_begun = state.profile.is_none() && optional(state.driver.begin_recording()) == Some(true);
        state.capture = has_begun.then(Capture::default);
        Ok(has_begun)
    }

    /// Ends a recording that has begun.
    pub fn end_recording(&self) -> Result<Option<Recording>> {
        let Capture { memory, error, .. } = self.state().capture.take().unwrap_or_default();
        let handle = self.active()?.driver.end_recording();
        let recording = handle.map(|handle| Recording { gpu: self.clone(), handle, _memory: memory });
        Ok(optional(error.map_or(recording, Err)))
    }

    /// Runs two pieces of work, of which neither touches what the other writes. In a recording they may overlap.
    pub fn concurrently(&self, first: impl FnOnce() -> Result<()>, second: impl FnOnce() -> Result<()>) -> Result<()> {
        let set_forked = |value| self.state().capture.as_mut().map(|capture| replace(&mut capture.is_forked, value));
        // The launches of other ranks would stray into the branches.
        if self.is_shared() || set_forked(true) != Some(false) {
            return first().and_then(|()| second());
        }
        let branch = |branching| {
            let mut state = self.active()?;
            let branched = state.driver.branch(branching);
            state.deferring(branched)
        };
        let forked = branch(Branching::Fork);
        // A broken recording does not take in the second stream, which would then run its launches.
        if self.state().capture.as_ref().is_some_and(|capture| capture.error.is_some()) {
            set_forked(false);
            return forked.and_then(|()| first()).and_then(|()| second());
        }
        // Every step is taken even after an error, or the recording could not end.
        let steps = [forked, first(), branch(Branching::Switch), second(), branch(Branching::Join)];
        set_forked(false);
        steps.into_iter().collect()
    }
}
