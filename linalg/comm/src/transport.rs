//! The two operations that threads and MPI must supply. Everything else is built on them.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::{Error, Result};

/// Carries byte strings between ranks, in order for each pair of ranks.
pub(crate) trait Transport: Send {
    /// Sends without waiting for the receiver.
    fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()>;
    /// Waits for the next message from any rank.
    fn receive(&mut self) -> Result<(usize, Vec<u8>)>;
}

/// A sender's rank, and its bytes.
type Message = (usize, Vec<u8>);

/// A rank that is a thread of this process.
pub(crate) struct Channels {
    rank: usize,
    inbox: Receiver<Message>,
    outboxes: Arc<[Sender<Message>]>,
}

impl Channels {
    pub(crate) fn connect(ranks: usize) -> impl Iterator<Item = Self> {
        let (outboxes, inboxes): (Vec<_>, Vec<_>) = (0..ranks).map(|_| channel()).unzip();
        let outboxes: Arc<[_]> = outboxes.into();
        (0..).zip(inboxes).map(move |(rank, inbox)| Self { rank, inbox, outboxes: outboxes.clone() })
    }
}

impl Transport for Channels {
    fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()> {
        let sent = self.outboxes[to].send((self.rank, bytes));
        sent.map_err(|_| Error::System(format!("the thread of rank {to} has ended")))
    }

    fn receive(&mut self) -> Result<(usize, Vec<u8>)> {
        self.inbox.recv().map_err(|_| Error::System("all other ranks have ended".into()))
    }
}
