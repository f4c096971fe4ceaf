//! A rank's messages: sorting those that come early, dropping those of a failed section, and waiting.

use std::collections::{HashMap, VecDeque};
use std::panic::Location;

use crate::comm::Place;
use crate::transport::{Message, Transport};
use crate::watchdog::{Duty, Watchdog};
use crate::{Cause, Error, Result, process};

/// What a rank has sent to others.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Traffic {
    /// Votes are messages too.
    pub messages: u64,
    /// Without the envelopes.
    pub bytes: u64,
}

/// A message ends with its sender's epoch, and one of these.
const DATA: u8 = 0;
const INTERRUPT: u8 = 1;
const ROLL_CALL: u8 = 2;
const ANSWER: u8 = 3;

pub(crate) struct Mailbox {
    place: Place,
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) traffic: Traffic,
    /// The call that opened the latest section.
    pub(crate) section: &'static Location<'static>,
    /// Whether a wait was given up for an interruption; this rank's error is then only an echo.
    pub(crate) gave_up: bool,
    /// An error that ends the program by force, unless the others soon come to hear it.
    pub(crate) urgent: Option<Error>,
    /// The seconds after which a wait ends the program.
    timeout: f64,
    epoch: u64,
    /// The latest epoch that was interrupted.
    interrupted: Option<u64>,
    /// Messages that came before they were asked for, by epoch and sender.
    early: HashMap<(u64, usize), VecDeque<Vec<u8>>>,
}

impl Mailbox {
    pub(crate) fn new(transport: Box<dyn Transport>, place: Place, timeout: f64) -> Self {
        let (traffic, gave_up, urgent, epoch, interrupted, early) = Default::default();
        let section = Location::caller();
        Self { place, transport, traffic, section, gave_up, urgent, timeout, epoch, interrupted, early }
    }

    pub(crate) fn count(&mut self, bytes: usize) {
        self.traffic.messages += 1;
        self.traffic.bytes += bytes as u64;
    }

    fn post(&mut self, to: usize, mut bytes: Vec<u8>, epoch: u64, kind: u8) -> Result<()> {
        self.count(bytes.len());
        bytes.reserve_exact(size_of::<u64>());
        bytes.extend((epoch << 8 | u64::from(kind)).to_le_bytes());
        self.transport.send(to, bytes)
    }

    pub(crate) fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()> {
        self.post(to, bytes, self.epoch, DATA)
    }

    pub(crate) fn receive(&mut self, from: usize, operation: &str) -> Result<Vec<u8>> {
        self.wait(operation, |this| Ok(this.early.get_mut(&(this.epoch, from)).and_then(VecDeque::pop_front)))
    }

    pub(crate) fn next_epoch(&mut self) {
        self.epoch += 1;
        self.early.retain(|&(epoch, _), _| epoch >= self.epoch);
    }

    /// Makes the other ranks stop waiting in this epoch.
    pub(crate) fn interrupt(&mut self) -> Result<()> {
        self.spread_interruption(self.epoch, self.place.rank)
    }

    /// Along the tree, so that it takes O(ranks) messages even if all fail at once.
    fn spread_interruption(&mut self, epoch: u64, from: usize) -> Result<()> {
        if self.interrupted >= Some(epoch) {
            return Ok(());
        }
        self.interrupted = Some(epoch);
        let (parent, children) = self.place.tree();
        children.chain(parent).filter(|&to| to != from).try_for_each(|to| self.post(to, Vec::new(), epoch, INTERRUPT))
    }

    /// Takes in messages until something is `ready`.
    pub(crate) fn wait<T>(
        &mut self,
        operation: &str,
        mut ready: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut watchdog = Watchdog::new(self.place, self.timeout, self.urgent.clone());
        loop {
            if let Some(value) = ready(self)? {
                return Ok(value);
            }
            if self.interrupted == Some(self.epoch) {
                self.gave_up = true;
                return Err(Cause::Communication.error("another rank has failed"));
            }
            if let Some(message) = self.transport.receive(watchdog.waited())? {
                self.sort(message, &mut watchdog)?;
            }
            match watchdog.tick(operation, self.section) {
                None => {}
                Some(Duty::CallRoll) => {
                    let Place { rank, size, .. } = self.place;
                    (0..size).filter(|&to| to != rank).try_for_each(|to| self.post(to, Vec::new(), 0, ROLL_CALL))?;
                }
                Some(Duty::Warn(text)) => process::print(format_args!("warning: {text}")),
                Some(Duty::End(error)) => process::end(error.status(), format_args!("{error}")),
            }
        }
    }

    fn sort(&mut self, (from, mut bytes): Message, watchdog: &mut Watchdog) -> Result<()> {
        let length = bytes.len() - size_of::<u64>();
        let stamp = u64::from_le(bytemuck::pod_read_unaligned(&bytes[length..]));
        bytes.truncate(length);
        match (stamp as u8, stamp >> 8) {
            (INTERRUPT, epoch) => self.spread_interruption(epoch, from)?,
            (ROLL_CALL, _) => self.post(from, Vec::new(), 0, ANSWER).map(|()| watchdog.hear_call(from))?,
            (ANSWER, _) => watchdog.hear_answer(from),
            (_, epoch) if epoch >= self.epoch => self.early.entry((epoch, from)).or_default().push_back(bytes),
            _ => {}
        }
        Ok(())
    }
}
