//! A rank's connection to the others, and the protocol that turns one rank's error into everyone's.
//!
//! Ranks talk only inside a *section* ([`Comm::together`]), which opens and closes with a vote. A
//! rank that fails inside a section interrupts the others; they stop waiting, and the closing vote
//! hands the error to all. Messages carry the number of their phase (an *epoch*), so those of a
//! failed section are dropped and the ranks can go on. A rank that leaves for good keeps voting
//! until all have left, so nobody waits for it in vain.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::transport::Transport;
use crate::{Error, Result};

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
    in_section: AtomicBool,
    has_left: AtomicBool,
    mailbox: Mutex<Mailbox>,
}

struct Mailbox {
    transport: Box<dyn Transport>,
    epoch: u64,
    /// Messages that came before they were asked for, by epoch and sender.
    early: HashMap<(u64, usize), VecDeque<Vec<u8>>>,
    /// The latest epoch that another rank has interrupted.
    interrupted: Option<u64>,
    /// Whether a wait was given up for that reason; this rank's error is then only an echo.
    gave_up: bool,
}

/// A message ends with its epoch, in which this bit marks an interruption.
const INTERRUPT: u64 = 1 << 63;

/// The ranks' verdict: the error of the lowest rank that has one.
#[derive(Serialize, Deserialize)]
struct Vote {
    error: Option<Error>,
    all_leaving: bool,
}

impl Comm {
    pub(crate) fn new(transport: impl Transport + 'static, place: Place) -> Self {
        let mailbox = Mailbox {
            transport: Box::new(transport),
            epoch: 0,
            early: HashMap::new(),
            interrupted: None,
            gave_up: false,
        };
        Self(Arc::new(Link { place, in_section: false.into(), has_left: false.into(), mailbox: Mutex::new(mailbox) }))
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
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let link = self.link();
        if self.size() == 1 || link.in_section.load(Ordering::Relaxed) {
            return work();
        }
        if link.has_left.load(Ordering::Relaxed) {
            return Err(link.ended());
        }
        link.vote(None, false)?.error.map_or(Ok(()), Err)?;
        link.in_section.store(true, Ordering::Relaxed);
        let result = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(Error::System(format!("rank {} panicked; its message is above", self.rank()))));
        link.in_section.store(false, Ordering::Relaxed);

        let is_echo = std::mem::take(&mut link.mailbox().gave_up);
        let own_error = result.as_ref().err().filter(|_| !is_echo).cloned();
        if own_error.is_some() {
            for rank in (0..self.size()).filter(|&rank| rank != self.rank()) {
                link.post(rank, Vec::new(), INTERRUPT)?;
            }
        }
        link.vote(own_error, false)?.error.map_or(result, Err)
    }

    pub(crate) fn link(&self) -> &Link {
        &self.0
    }
}

impl Link {
    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post(&self, to: usize, mut bytes: Vec<u8>, flag: u64) -> Result<()> {
        let mut mailbox = self.mailbox();
        bytes.extend((mailbox.epoch | flag).to_le_bytes());
        mailbox.transport.send(to, bytes)
    }

    pub(crate) fn send(&self, to: usize, bytes: Vec<u8>) -> Result<()> {
        self.post(to, bytes, 0)
    }

    pub(crate) fn receive(&self, from: usize) -> Result<Vec<u8>> {
        let mut mailbox = self.mailbox();
        let epoch = mailbox.epoch;
        loop {
            if let Some(bytes) = mailbox.early.get_mut(&(epoch, from)).and_then(VecDeque::pop_front) {
                return Ok(bytes);
            }
            if mailbox.interrupted == Some(epoch) {
                mailbox.gave_up = true;
                return Err(Error::System("another rank has failed".into()));
            }
            let (sender, mut bytes) = mailbox.transport.receive()?;
            let trailer = bytes.split_off(bytes.len() - size_of::<u64>());
            let stamp = u64::from_le(bytemuck::pod_read_unaligned(&trailer));
            if stamp & INTERRUPT != 0 {
                mailbox.interrupted = mailbox.interrupted.max(Some(stamp & !INTERRUPT));
            } else if stamp >= epoch {
                mailbox.early.entry((stamp, sender)).or_default().push_back(bytes);
            }
        }
    }

    fn next_epoch(&self) {
        let mut mailbox = self.mailbox();
        let epoch = mailbox.epoch + 1;
        mailbox.epoch = epoch;
        mailbox.early.retain(|&(stamp, _), _| stamp >= epoch);
    }

    /// A vote has an epoch of its own, which nothing interrupts.
    fn vote(&self, error: Option<Error>, leaving: bool) -> Result<Vote> {
        self.next_epoch();
        let verdict = self.all_reduce(Vote { error, all_leaving: leaving }, |a, b| Vote {
            error: a.error.or(b.error),
            all_leaving: a.all_leaving && b.all_leaving,
        });
        self.next_epoch();
        verdict
    }

    /// Votes until all ranks have left, telling those that still want to work why this one cannot.
    pub(crate) fn leave(&self, reason: Option<Error>) {
        if self.has_left.swap(true, Ordering::Relaxed) {
            return;
        }
        let reason = reason.unwrap_or_else(|| self.ended());
        while self.vote(Some(reason.clone()), true).is_ok_and(|vote| !vote.all_leaving) {}
    }

    fn ended(&self) -> Error {
        Error::System(format!(
            "rank {} has ended while others still need it; every rank must make the same calls",
            self.place.rank
        ))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.leave(None);
    }
}
