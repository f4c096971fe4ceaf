//! A rank's connection to the others, and the protocol that turns one rank's error into everyone's.
//!
//! Ranks talk only inside a *section* ([`Comm::together`]), which opens and closes with a vote. A
//! rank that fails inside a section interrupts the others; they stop waiting, and the closing vote
//! hands the error to all. Messages carry the number of their phase (an *epoch*), so those of a
//! failed section are dropped and the ranks can go on. A rank that leaves for good keeps voting
//! until all have left, so nobody waits for it in vain.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::mailbox::Mailbox;
use crate::transport::Transport;
use crate::{Cause, Error, Result, Traffic, process};

/// The ranks that work on one problem: one, several threads, or several MPI processes.
///
/// Functions that take a `Comm`, or something made from one, are *collective*: every rank calls
/// them, in the same order, and an error on one rank is returned by all.
#[derive(Clone)]
pub struct Comm(Arc<Link>);

/// Where a rank stands, among all ranks and among those of its node.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) node_rank: usize,
    pub(crate) node_size: usize,
}

pub(crate) struct Link {
    pub(crate) place: Place,
    /// Whether these are the ranks of [`Launch::main`](crate::Launch::main), which a signal or an error ends.
    pub(crate) is_supervised: AtomicBool,
    in_section: AtomicBool,
    has_left: AtomicBool,
    mailbox: Mutex<Mailbox>,
}

/// The ranks' verdict.
#[derive(Serialize, Deserialize)]
struct Vote {
    /// That of the lowest rank that has one.
    error: Option<Error>,
    /// The lowest rank that has left, and whether all have.
    left: Option<usize>,
    all_left: bool,
}

impl Comm {
    pub(crate) fn new(transport: impl Transport + 'static, place: Place, timeout: f64) -> Self {
        let mailbox = Mutex::new(Mailbox::new(Box::new(transport), place, timeout));
        let (is_supervised, in_section, has_left) = Default::default();
        Self(Arc::new(Link { place, is_supervised, in_section, has_left, mailbox }))
    }

    /// This rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.place.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.place.size
    }

    /// This rank's number among the ranks of its node.
    pub fn node_rank(&self) -> usize {
        self.0.place.node_rank
    }

    /// Whether this is a clone of `other`.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether this is rank 0.
    pub fn is_root(&self) -> bool {
        self.rank() == 0
    }

    /// Runs `action` on rank 0 alone, to print or to write a file once.
    pub fn on_root<T>(&self, action: impl FnOnce() -> T) -> Option<T> {
        self.is_root().then(action)
    }

    /// Runs `work` on every rank. If it fails or panics on any, all return that rank's error.
    ///
    /// Calls nest, and only the outermost settles errors: inside one, pass errors on with `?`.
    #[track_caller]
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let link = self.link();
        if !link.open(Location::caller())? {
            return work();
        }
        let result = self.catching(work);
        link.close(result.as_ref().err())?;
        result
    }

    /// Ends this rank's part, as dropping its last clone does. It waits until all ranks have left, and meanwhile their
    /// calls fail.
    pub fn leave(&self) {
        self.link().leave(None).ok();
    }

    /// What this rank has sent so far.
    pub fn traffic(&self) -> Traffic {
        self.link().mailbox().traffic
    }

    /// Whether messages can go straight from and to the memory of a CUDA device, as with a CUDA-aware MPI.
    pub fn takes_cuda_memory(&self) -> bool {
        self.link().mailbox().transport.direct().is_some_and(|direct| direct.takes_cuda_memory())
    }

    /// Makes an error of a panic.
    pub(crate) fn catching<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(process::panicked(self.rank(), &*panic)))
    }

    pub(crate) fn link(&self) -> &Link {
        &self.0
    }
}

impl Link {
    pub(crate) fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens a section, unless one is open or there is nobody to vote with.
    fn open(&self, caller: &'static Location<'static>) -> Result<bool> {
        let stop =
            self.is_supervised.load(Relaxed).then(process::stop_request).flatten().or_else(process::stop_by_flag);
        if self.place.size == 1 || self.in_section.load(Relaxed) {
            return stop.map_or(Ok(false), Err);
        }
        if self.has_left.load(Relaxed) {
            return Err(ended(self.place.rank));
        }
        self.mailbox().section = caller;
        let vote = self.vote(stop, false, "the start of a collective call")?;
        vote.error.or(vote.left.map(ended)).map_or(Ok(()), Err)?;
        self.in_section.store(true, Relaxed);
        Ok(true)
    }

    fn close(&self, error: Option<&Error>) -> Result<()> {
        self.in_section.store(false, Relaxed);
        let is_echo = std::mem::take(&mut self.mailbox().gave_up);
        let own_error = error.filter(|_| !is_echo).cloned();
        if own_error.is_some() {
            self.mailbox().interrupt()?;
        }
        let Some(error) = self.vote(own_error, false, "the end of a collective call")?.error else { return Ok(()) };
        self.mailbox().transport.direct().into_iter().for_each(|direct| direct.abandon());
        Err(error)
    }

    /// A vote has an epoch of its own, which nothing interrupts.
    fn vote(&self, error: Option<Error>, is_leaving: bool, operation: &str) -> Result<Vote> {
        let turn = |urgent| {
            let mut mailbox = self.mailbox();
            mailbox.next_epoch();
            mailbox.urgent = urgent;
        };
        // A program may go on after a solve that did not converge.
        turn(
            error.clone().filter(|error| self.is_supervised.load(Relaxed) && !matches!(error, Error::NotConverged(_))),
        );
        let own = Vote { error, left: is_leaving.then_some(self.place.rank), all_left: is_leaving };
        let combine = |a: Vote, b: Vote| Vote {
            error: a.error.or(b.error),
            left: a.left.or(b.left),
            all_left: a.all_left && b.all_left,
        };
        let verdict = self.all_reduce(own, combine, operation);
        turn(None);
        verdict
    }

    /// Votes until all ranks have left, telling those that still want to work why this one cannot.
    /// Returns the error of the lowest rank that left with one.
    pub(crate) fn leave(&self, error: Option<Error>) -> Result<()> {
        if self.has_left.swap(true, Relaxed) {
            return Ok(());
        }
        loop {
            let vote = self.vote(error.clone(), true, "the end of its work")?;
            if vote.all_left {
                return vote.error.map_or(Ok(()), Err);
            }
        }
    }
}

fn ended(rank: usize) -> Error {
    Cause::Communication
        .error(format!("rank {rank} has ended while others still need it; every rank must make the same calls"))
}

impl Drop for Link {
    fn drop(&mut self) {
        self.leave(None).ok();
    }
}
