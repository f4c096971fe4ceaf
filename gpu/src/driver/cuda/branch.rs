//! A second stream, through which a graph gets two branches that run at the same time.

use std::mem::swap;

use cudarc::driver::{result as cu, sys};
use halogrid_comm::Result;

use crate::driver::Branching;
use crate::driver::explain::Explain;

pub(super) struct Branch {
    /// The stream that is not taking launches.
    stream: sys::CUstream,
    event: sys::CUevent,
}

impl Branch {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            stream: cu::stream::create(cu::stream::StreamKind::NonBlocking).during("make a stream")?,
            event: cu::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING).during("make an event")?,
        })
    }

    /// `current` is the live stream that takes launches. After a join it is again that of before the fork.
    pub(super) unsafe fn turn(&mut self, branching: Branching, current: &mut sys::CUstream) -> Result<()> {
        let (from, to) = (*current, self.stream);
        if branching != Branching::Fork {
            swap(current, &mut self.stream);
        }
        if branching == Branching::Switch {
            return Ok(());
        }
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: the caller's contract; the event and the other stream live as long as `self`.
        unsafe { cu::event::record(self.event, from).and_then(|()| cu::stream::wait_event(to, self.event, flags)) }
            .during("branch a graph")
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        // SAFETY: both are released once, and outside a recording neither has work.
        unsafe { cu::event::destroy(self.event).and(cu::stream::destroy(self.stream)) }.ok();
    }
}
