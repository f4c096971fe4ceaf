//! Reductions, broadcasts and sparse exchanges, in O(log ranks) steps and in a fixed order, so that
//! every rank gets the same bits on every run.

use std::sync::PoisonError;

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::comm::{Link, Place};
use crate::{Cause, Comm, Error, Result};

const RECEIVING: &str = "the receipt of a message";

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(value, bincode::config::legacy())
        .map_err(|error| Cause::Communication.error(format!("a message cannot be encoded: {error}")))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bincode::serde::decode_from_slice(bytes, bincode::config::legacy()) {
        Ok((value, _)) => Ok(value),
        Err(error) => Err(Cause::Communication.error(format!(
            "a rank got a message that it did not expect ({error}); every rank must make the same calls"
        ))),
    }
}

/// The powers of two below `limit`.
fn strides(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}

impl Place {
    /// This rank's parent and children in the binomial tree rooted at rank 0.
    pub(crate) fn tree(self) -> (Option<usize>, impl DoubleEndedIterator<Item = usize>) {
        let Self { rank, size, .. } = self;
        let span = if rank == 0 { size } else { 1 << rank.trailing_zeros() };
        let children = strides(span).map(move |stride| rank + stride).filter(move |&child| child < size);
        (rank.checked_sub(span), children)
    }
}

impl Link {
    fn send(&self, to: usize, value: &impl Serialize) -> Result<()> {
        self.mailbox().send(to, encode(value)?)
    }

    fn receive<T: DeserializeOwned>(&self, from: usize, operation: &str) -> Result<T> {
        decode(&self.mailbox().receive(from, operation)?)
    }

    fn broadcast<T: Serialize + DeserializeOwned>(&self, mut value: Option<T>, operation: &str) -> Result<T> {
        let (parent, children) = self.place.tree();
        if let Some(parent) = parent {
            value = Some(self.receive(parent, operation)?);
        }
        let value = value.ok_or_else(|| Error::Input("rank 0 has nothing to broadcast".into()))?;
        for child in children.rev() {
            self.send(child, &value)?;
        }
        Ok(value)
    }

    pub(crate) fn all_reduce<T: Serialize + DeserializeOwned>(
        &self,
        mut value: T,
        combine: impl Fn(T, T) -> T,
        operation: &str,
    ) -> Result<T> {
        let (parent, children) = self.place.tree();
        for child in children {
            value = combine(value, self.receive(child, operation)?);
        }
        if let Some(parent) = parent {
            self.send(parent, &value)?;
        }
        self.broadcast(Some(value), operation)
    }

    /// The ranks that named this one among their `receivers`, ascending. The names hop by powers
    /// of two (Bruck's routing), so no rank talks to all others.
    fn senders(&self, receivers: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
        let (rank, size) = (self.place.rank, self.place.size);
        let mut held: Vec<(usize, usize)> = receivers.map(|to| (rank, to)).collect();
        for stride in strides(size) {
            let hopping: Vec<_>;
            (hopping, held) = held.iter().partition(|&&(_, to)| ((to + size - rank) % size) & stride != 0);
            self.send((rank + stride) % size, &hopping)?;
            held.extend(self.receive::<Vec<(usize, usize)>>((rank + size - stride) % size, "a search for neighbours")?);
        }
        held.sort_unstable();
        Ok(held.into_iter().map(|(from, _)| from).collect())
    }
}

impl Comm {
    /// The sum of `value` over the ranks.
    #[track_caller]
    pub fn sum(&self, value: f64) -> Result<f64> {
        self.all_reduce(value, |a, b| a + b)
    }

    /// The sums of the ranks' `values`, entry by entry.
    #[track_caller]
    pub fn sums(&self, values: Vec<f64>) -> Result<Vec<f64>> {
        self.all_reduce(values, |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect())
    }

    /// The largest `value` of any rank.
    #[track_caller]
    pub fn max(&self, value: f64) -> Result<f64> {
        self.all_reduce(value, f64::max)
    }

    /// Folds the ranks' values in rank order with an associative `combine`.
    #[track_caller]
    pub fn all_reduce<T: Serialize + DeserializeOwned>(&self, value: T, combine: impl Fn(T, T) -> T) -> Result<T> {
        self.together(|| self.link().all_reduce(value, combine, "a reduction"))
    }

    /// The ranks' lists, joined in rank order.
    #[track_caller]
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, values: Vec<T>) -> Result<Vec<T>> {
        self.all_reduce(values, |mut left, right| {
            left.extend(right);
            left
        })
    }

    /// Waits until all ranks have come here.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.all_reduce((), |(), ()| ())
    }

    /// If the ranks are threads of one process, a clone of each one's `value`, in rank order.
    #[track_caller]
    pub fn all_gather_clones<T: Clone + Send + 'static>(&self, value: T) -> Result<Option<Vec<T>>> {
        let Some(shelf) = self.link().mailbox().transport.shelf() else { return Ok(None) };
        let place = |rank: usize| shelf[rank].lock().unwrap_or_else(PoisonError::into_inner);
        *place(self.rank()) = Some(Box::new(value));
        let clones = self.together(|| {
            self.barrier()?;
            let clones = (0..self.size()).map(|rank| place(rank).as_ref()?.downcast_ref().cloned()).collect();
            self.barrier().map(|()| clones)
        });
        *place(self.rank()) = None;
        clones
    }

    /// Runs `make` on rank 0 and gives its result to all.
    #[track_caller]
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        self.together(|| self.link().broadcast(self.on_root(make).transpose()?, "a broadcast"))
    }

    /// Sends each `(receiver, value)`, and returns the `(sender, value)` that came, by sender.
    #[track_caller]
    pub fn exchange<T: Serialize + DeserializeOwned>(&self, outgoing: Vec<(usize, T)>) -> Result<Vec<(usize, T)>> {
        self.together(|| {
            let senders = self.link().senders(outgoing.iter().map(|(to, _)| *to))?;
            outgoing.into_iter().try_for_each(|(to, value)| self.send(to, &value))?;
            senders.into_iter().map(|from| Ok((from, self.receive(from)?))).collect()
        })
    }

    /// Sends to one rank, without waiting for it. Use it inside [`Comm::together`].
    pub fn send(&self, to: usize, value: &impl Serialize) -> Result<()> {
        self.link().send(to, value)
    }

    /// Waits for what `from` gave to [`Comm::send`].
    pub fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        self.link().receive(from, RECEIVING)
    }

    /// Like [`Comm::send`] for an array of numbers, at the speed of a copy.
    pub fn send_slice<T: Pod>(&self, to: usize, values: &[T]) -> Result<()> {
        // With room for the envelope, so that the bytes are copied only once.
        let mut bytes = Vec::with_capacity(size_of_val(values) + size_of::<u64>());
        bytes.extend_from_slice(bytemuck::cast_slice(values));
        self.link().mailbox().send(to, bytes)
    }

    /// Waits for what `from` gave to [`Comm::send_slice`].
    pub fn receive_vec<T: Pod>(&self, from: usize) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.link().mailbox().receive(from, RECEIVING)?))
    }
}
