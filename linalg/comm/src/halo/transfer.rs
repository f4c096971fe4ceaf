//! Ghost values on their way, while a rank computes.
#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, replace};
use std::slice;

use bytemuck::Pod;

use super::Halo;
use crate::transport::Region;
use crate::{Comm, Error, Result};

const OPERATION: &str = "a halo exchange";

/// An exchange between addresses.
#[must_use = "the ghost values must be waited for"]
pub struct InFlight<'a> {
    comm: &'a Comm,
    incoming: Vec<Region>,
}

/// An exchange that has its own memory.
#[must_use = "the ghost values must be waited for"]
pub struct Pending<'a, T> {
    halo: &'a Halo,
    width: usize,
    transfer: InFlight<'a>,
    /// The shared values and then the ghosts'. MPI may use them for ever if the exchange fails.
    values: ManuallyDrop<Vec<T>>,
}

impl Halo {
    /// Starts an exchange of `width` numbers an id, so that a rank can compute while they travel.
    /// Post and wait inside one [`Comm::together`], with no message between.
    pub fn post<T: Pod>(&self, shared: &[T], width: usize) -> Result<Pending<'_, T>> {
        let mut values = ManuallyDrop::new(bytemuck::zeroed_vec::<T>((self.shared.len() + self.ghosts.len()) * width));
        values[..self.shared.len() * width].copy_from_slice(shared);
        // SAFETY: the values have this size, and only a wait that succeeds touches or frees them.
        let transfer = unsafe { self.post_at(values.as_mut_ptr().cast(), width * size_of::<T>()) }?;
        Ok(Pending { halo: self, width, transfer, values })
    }

    /// The ghosts' values, which travel while `meanwhile` runs.
    pub fn exchange<T: Pod>(
        &self,
        shared: &[T],
        width: usize,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<T>> {
        let pending = self.post(shared, width)?;
        meanwhile().and_then(|()| pending.wait())
    }

    /// Like [`Halo::post`], in the caller's memory. That holds the values of [`Halo::shared`], then room for
    /// the ghosts'. These come owner after owner, which is the order of their slots if their ids ascend.
    ///
    /// # Safety
    ///
    /// The memory has that size, and is the host's unless [`Comm::takes_cuda_memory`]. It is left alone until
    /// [`InFlight::wait`] succeeds, or else for ever.
    pub unsafe fn post_at(&self, mut address: *mut u8, bytes_per_id: usize) -> Result<InFlight<'_>> {
        let mut region = |rank: usize, ids: usize| {
            let (bytes, end) = (ids * bytes_per_id, address.wrapping_add(ids * bytes_per_id));
            Region { rank, address: replace(&mut address, end), bytes }
        };
        let outgoing = Vec::from_iter(self.targets.iter().map(|(rank, part)| region(*rank, part.len())));
        let incoming = Vec::from_iter(self.sources.iter().map(|(rank, indices)| region(*rank, indices.len())));
        let comm = self.layout.comm();
        let mut mailbox = comm.link().mailbox();
        if let Some(direct) = mailbox.transport.direct() {
            // SAFETY: the caller's contract.
            unsafe { direct.start(&outgoing, &incoming) }?;
            outgoing.iter().for_each(|region| mailbox.count(region.bytes));
        } else {
            for Region { rank, address, bytes } in outgoing {
                // SAFETY: the caller's contract.
                mailbox.send(rank, unsafe { slice::from_raw_parts(address, bytes) }.to_vec())?;
            }
        }
        Ok(InFlight { comm, incoming })
    }
}

impl InFlight<'_> {
    /// Waits until the ghosts' values are in their place, and the shared ones have left.
    pub fn wait(self) -> Result<()> {
        let mut mailbox = self.comm.link().mailbox();
        if mailbox.transport.direct().is_some() {
            return mailbox.wait(OPERATION, |mailbox| {
                Ok(mailbox.transport.direct().map_or(Ok(true), |direct| direct.is_done())?.then_some(()))
            });
        }
        for Region { rank, address, bytes } in self.incoming {
            let message = mailbox.receive(rank, OPERATION)?;
            if message.len() != bytes {
                return Err(Error::System("a halo has the wrong size; every rank must make the same calls".into()));
            }
            // SAFETY: the contract of `post_at`.
            unsafe { address.copy_from_nonoverlapping(message.as_ptr(), bytes) };
        }
        Ok(())
    }
}

impl<T: Pod> Pending<'_, T> {
    /// The ghosts' values.
    pub fn wait(self) -> Result<Vec<T>> {
        let Self { halo, width, transfer, values } = self;
        transfer.wait()?;
        let values = ManuallyDrop::into_inner(values);
        let mut ghosts = bytemuck::zeroed_vec(halo.ghosts.len() * width);
        let indices = halo.sources.iter().flat_map(|(_, indices)| indices);
        for (&index, value) in indices.zip(values[halo.shared.len() * width..].chunks_exact(width)) {
            ghosts[index as usize * width..][..width].copy_from_slice(value);
        }
        Ok(ghosts)
    }
}
