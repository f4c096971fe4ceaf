//! Work that is recorded once, and then run many times at little cost.

use halogrid_comm::{Comm, Result};

use super::Device;

/// The launches of all ranks that share a queue.
pub struct Recording {
    comm: Comm,
    /// Rank 0 has it.
    graph: Option<halogrid_gpu::Recording>,
}

impl Recording {
    /// Notes the operations of `work` without running them, if the device can. They must neither allocate nor
    /// return values to the host. Ranks that exchange halos in it can be recorded only if they share a queue.
    pub fn new(device: &Device, comm: &Comm, work: impl FnOnce() -> Result<()>) -> Result<Option<Self>> {
        // Every rank that uses the queue must take part.
        let Some(gpu) = device.gpu().filter(|gpu| gpu.is_shared() == (comm.size() > 1)) else { return Ok(None) };
        comm.barrier()?;
        let has_begun = comm.on_root(|| gpu.begin_recording()).transpose()? == Some(true);
        let recorded = comm.broadcast(|| Ok(has_begun)).and_then(|may_record| match may_record {
            true => work().and_then(|()| comm.barrier()),
            false => Ok(()),
        });
        let graph = if has_begun { gpu.end_recording()? } else { None };
        recorded?;
        Ok(comm.broadcast(|| Ok(graph.is_some()))?.then(|| Self { comm: comm.clone(), graph }))
    }

    /// Runs the operations, on the buffers that they were recorded with. Collective.
    pub fn replay(&self) -> Result<()> {
        self.comm.barrier()?;
        self.comm.broadcast(|| self.graph.iter().try_for_each(halogrid_gpu::Recording::replay))
    }
}

impl Device {
    /// Whether these are several ranks with one queue.
    pub(crate) fn is_shared_by(&self, comm: &Comm) -> bool {
        comm.size() > 1 && self.gpu().is_some_and(|gpu| gpu.is_shared())
    }

    /// Runs two pieces of work, of which neither touches what the other writes. In a recording they may overlap.
    pub(crate) fn concurrently(
        &self,
        first: impl FnOnce() -> Result<()>,
        second: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match self.gpu() {
            Some(gpu) => gpu.concurrently(first, second),
            None => first().and_then(|()| second()),
        }
    }
}
