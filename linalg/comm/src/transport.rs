//! What threads and MPI must supply. Everything else is built on it.

use std::any::Any;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::node::usable_cores;

/// A thread that has a core to itself polls this long before it sleeps, since waking takes longer than most waits.
const POLLING: Duration = Duration::from_millis(3);

/// A sender's rank, and its bytes.
pub(crate) type Message = (usize, Vec<u8>);

/// A place for each rank of a process, from which the others can take a value.
pub(crate) type Shelf = [Mutex<Option<Box<dyn Any + Send>>>];

/// Bytes that another rank sends or receives.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) rank: usize,
    pub(crate) address: *mut u8,
    pub(crate) bytes: usize,
}

/// Carries byte strings between ranks, in order for each pair of ranks.
pub(crate) trait Transport: Send {
    /// Sends without waiting for the receiver.
    fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()>;
    /// The next message from any rank, or `None` after a pause that suits a wait of this length.
    fn receive(&mut self, waited: Duration) -> Result<Option<Message>>;

    /// If it can also move bytes from where they lie to where they belong.
    fn direct(&mut self) -> Option<&mut dyn Direct> {
        None
    }

    /// If the ranks are threads of one process.
    fn shelf(&self) -> Option<Arc<Shelf>> {
        None
    }
}

/// Transfers that need no copy and no matching by us, and so can be of a GPU's memory.
#[allow(unsafe_code)]
pub(crate) trait Direct {
    /// # Safety
    ///
    /// The regions are left alone until `is_done`, or for ever after `abandon`.
    unsafe fn start(&mut self, outgoing: &[Region], incoming: &[Region]) -> Result<()>;
    fn is_done(&mut self) -> Result<bool>;
    /// Every rank calls it after a failure, so that no later transfer meets an earlier one.
    fn abandon(&mut self);
    fn takes_cuda_memory(&self) -> bool;
}

/// A rank that is a thread of this process.
pub(crate) struct Channels {
    rank: usize,
    inbox: Receiver<Message>,
    outboxes: Arc<[Sender<Message>]>,
    shelf: Arc<Shelf>,
    polls: bool,
}

impl Channels {
    pub(crate) fn connect(ranks: usize) -> impl Iterator<Item = Self> {
        let (outboxes, inboxes): (Vec<_>, Vec<_>) = (0..ranks).map(|_| channel()).unzip();
        let outboxes: Arc<[_]> = outboxes.into();
        let (shelf, polls) =
            (Arc::from_iter((0..ranks).map(|_| Mutex::default())), ranks > 1 && ranks <= usable_cores());
        (0..).zip(inboxes).map(move |(rank, inbox)| Self {
            rank,
            inbox,
            outboxes: outboxes.clone(),
            shelf: Arc::clone(&shelf),
            polls,
        })
    }
}

impl Transport for Channels {
    fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()> {
        // A rank ends only after the last vote, when nothing matters to it any more.
        self.outboxes[to].send((self.rank, bytes)).ok();
        Ok(())
    }

    fn receive(&mut self, _: Duration) -> Result<Option<Message>> {
        let start = Instant::now();
        while self.polls && start.elapsed() < POLLING {
            if let Ok(message) = self.inbox.try_recv() {
                return Ok(Some(message));
            }
            thread::yield_now();
        }
        Ok(self.inbox.recv_timeout(Duration::from_millis(100)).ok())
    }

    fn shelf(&self) -> Option<Arc<Shelf>> {
        Some(self.shelf.clone())
    }
}
