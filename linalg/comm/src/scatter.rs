//! The messages that bring values from their owners to the ranks that use them, while those compute.
#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, replace, take};
use std::ops::Range;
use std::slice;

use bytemuck::Pod;

use crate::transport::Region;
use crate::{Cause, Comm, Layout, Result};

const OPERATION: &str = "a halo exchange";

/// Which entries a rank sends to whom, and where it puts those that it receives. It is derived from a
/// [`Halo`](crate::Halo), a [`BrickLayout`](crate::BrickLayout) or two layouts.
#[derive(Clone)]
#[non_exhaustive]
pub struct Scatter {
    /// The ranks.
    pub comm: Comm,
    /// The entries that leave. One may go to several ranks.
    pub outgoing: Route,
    /// The places of those that arrive.
    pub incoming: Route,
}

/// Lists of entries, one for each of some ranks.
#[derive(Clone, Default)]
pub struct Route {
    /// The ranks, ascending, each with its part of `indices`.
    pub parts: Vec<(usize, Range<usize>)>,
    /// The lists, one after another.
    pub indices: Vec<u32>,
}

/// An exchange between addresses.
#[must_use = "the ghost values must be waited for"]
pub struct InFlight<'a> {
    comm: &'a Comm,
    incoming: Vec<Region>,
}

impl Route {
    /// Adds a rank, unless its list is empty.
    pub(crate) fn push(&mut self, rank: usize, indices: impl IntoIterator<Item = u32>) {
        let start = self.indices.len();
        self.indices.extend(indices);
        if self.indices.len() > start {
            self.parts.push((rank, start..self.indices.len()));
        }
    }

    /// Each rank with its list.
    pub fn lists(&self) -> impl Iterator<Item = (usize, &[u32])> {
        self.parts.iter().map(|(rank, part)| (*rank, &self.indices[part.clone()]))
    }
}

impl Scatter {
    /// Takes each id from its owner in one layout to that in another, which may be the same rank.
    pub fn between(from: &Layout, to: &Layout) -> Self {
        let route = |own: Range<u64>, other: &Layout| {
            let mut route = Route::default();
            for (rank, ids) in (0..other.comm().size()).map(|rank| (rank, other.range_of(rank))) {
                route.push(rank, (ids.start.max(own.start)..ids.end.min(own.end)).map(|id| (id - own.start) as u32));
            }
            route
        };
        Self { comm: from.comm().clone(), outgoing: route(from.owned(), to), incoming: route(to.owned(), from) }
    }

    /// The same for only those incoming places that are `wanted`. Collective.
    pub fn subset(&self, wanted: impl Fn(usize) -> bool) -> Result<Self> {
        self.comm.together(|| {
            let (mut outgoing, mut incoming) = (Route::default(), Route::default());
            for (rank, places) in self.incoming.lists() {
                let kept = Vec::from_iter((0..places.len() as u32).filter(|&k| wanted(places[k as usize] as usize)));
                self.comm.send_slice(rank, &kept)?;
                incoming.push(rank, kept.iter().map(|&k| places[k as usize]));
            }
            for (rank, entries) in self.outgoing.lists() {
                outgoing.push(rank, self.comm.receive_vec::<u32>(rank)?.iter().map(|&k| entries[k as usize]));
            }
            Ok(Self { comm: self.comm.clone(), outgoing, incoming })
        })
    }

    /// The way back. What arrives is listed in the order of the entries that had left.
    pub fn reversed(&self) -> Self {
        let indices = (0..self.outgoing.indices.len() as u32).collect();
        let incoming = Route { parts: self.outgoing.parts.clone(), indices };
        Self { comm: self.comm.clone(), outgoing: self.incoming.clone(), incoming }
    }

    /// Whether [`Scatter::post_at`] takes the addresses of a CUDA device.
    pub fn takes_cuda_memory(&self) -> bool {
        self.comm.takes_cuda_memory()
    }

    /// Sends the first `values`, `width` for each outgoing entry, and receives the rest while `meanwhile` runs.
    /// Call it inside [`Comm::together`]. After a failure `values` are zeros.
    pub fn exchange<T: Pod>(
        &self,
        values: &mut Vec<T>,
        width: usize,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let count = (self.outgoing.indices.len() + self.incoming.indices.len()) * width;
        if values.len() < count {
            values.resize(count, T::zeroed());
        }
        // MPI may use the memory for ever if the exchange fails.
        let mut lent = ManuallyDrop::new(take(values));
        // SAFETY: the memory has this size, and only a wait that succeeds touches or frees it.
        let transfer = unsafe { self.post_at(lent.as_mut_ptr().cast(), width * size_of::<T>()) };
        let outcome = transfer.and_then(|transfer| meanwhile().and_then(|()| transfer.wait()));
        *values = if outcome.is_ok() { ManuallyDrop::into_inner(lent) } else { vec![T::zeroed(); lent.len()] };
        outcome
    }

    /// Starts such an exchange in the caller's memory. No other message may come before the wait.
    ///
    /// # Safety
    ///
    /// The memory has room for both parts, and is the host's unless [`Scatter::takes_cuda_memory`]. It is left alone
    /// until [`InFlight::wait`] succeeds, or else for ever.
    pub unsafe fn post_at(&self, mut address: *mut u8, bytes_per_entry: usize) -> Result<InFlight<'_>> {
        let mut region = |(rank, part): &(usize, Range<usize>)| {
            let bytes = part.len() * bytes_per_entry;
            let end = address.wrapping_add(bytes);
            Region { rank: *rank, address: replace(&mut address, end), bytes }
        };
        let outgoing = Vec::from_iter(self.outgoing.parts.iter().map(&mut region));
        let incoming = Vec::from_iter(self.incoming.parts.iter().map(&mut region));
        let mut mailbox = self.comm.link().mailbox();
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
        Ok(InFlight { comm: &self.comm, incoming })
    }
}

impl InFlight<'_> {
    /// Waits until the incoming values are in their place, and the outgoing ones have left.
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
                return Err(
                    Cause::Communication.error("a halo has the wrong size; every rank must make the same calls")
                );
            }
            // SAFETY: the contract of `post_at`.
            unsafe { address.copy_from_nonoverlapping(message.as_ptr(), bytes) };
        }
        Ok(())
    }
}
