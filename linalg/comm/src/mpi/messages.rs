//! Messages through MPI. No call blocks, so a rank can always answer, be interrupted or give up.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::{forget, take, zeroed};
use std::thread;
use std::time::{Duration, Instant};

use mpi::ffi;

use super::{Keeper, call, give_up, patience, turn};
use crate::Result;
use crate::transport::{Direct, Message, Region, Transport};

/// MPI counts are 32-bit, so long messages go in pieces. Only the last is shorter than this.
const PIECE_BYTES: usize = 1 << 30;

/// Direct transfers take the other tags in turn, up to the highest that every MPI has.
const MESSAGE_TAG: c_int = 0;
const HIGHEST_TAG: c_int = 32767;

/// Requests, and the bytes that they use if those are ours.
#[derive(Default)]
struct Transfer {
    requests: Vec<ffi::MPI_Request>,
    bytes: Vec<u8>,
}

impl Transfer {
    fn is_done(&mut self) -> Result<bool> {
        let (count, mut is_done) = (self.requests.len() as c_int, 1);
        if count > 0 {
            // SAFETY: the requests are live, or null once all are complete.
            unsafe { call!(MPI_Testall(count, self.requests.as_mut_ptr(), &mut is_done, ffi::RSMPI_STATUSES_IGNORE)) }?;
        }
        Ok(is_done != 0)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        // SAFETY: it only reads a constant.
        if self.requests.iter().any(|&request| request != unsafe { ffi::RSMPI_REQUEST_NULL }) {
            forget(take(&mut self.bytes));
        }
    }
}

pub(super) struct Mpi {
    comm: ffi::MPI_Comm,
    outgoing: VecDeque<Transfer>,
    /// Pieces that are arriving, with their senders, and the first pieces of long messages.
    incoming: Vec<(usize, Transfer)>,
    begun: Vec<Message>,
    /// The direct transfer, of which the first requests receive.
    direct: Transfer,
    direct_receives: usize,
    direct_tag: c_int,
    /// Direct transfers of failed sections. Their sends find no receiver before the end.
    abandoned: Vec<Transfer>,
    takes_cuda_memory: bool,
    timeout: f64,
    /// `None` if the program started MPI itself.
    _keeper: Option<Keeper>,
}

// SAFETY: MPI's handles are good on any thread that may call it, and each use is in that thread's turn.
// For a program's own MPI, the level of threading is the duty of `Comm::from_mpi`'s caller.
unsafe impl Send for Mpi {}

impl Mpi {
    pub(super) fn new(comm: ffi::MPI_Comm, takes_cuda_memory: bool, timeout: f64, _keeper: Option<Keeper>) -> Self {
        let (outgoing, incoming, begun, direct, direct_receives, abandoned) = Default::default();
        let direct_tag = MESSAGE_TAG + 1;
        Self {
            comm,
            outgoing,
            incoming,
            begun,
            direct,
            direct_receives,
            direct_tag,
            abandoned,
            takes_cuda_memory,
            timeout,
            _keeper,
        }
    }

    /// Starts to send or receive a region, which must stay until the `requests` are complete.
    unsafe fn begin(
        &self,
        region: Region,
        tag: c_int,
        sends: bool,
        requests: &mut Vec<ffi::MPI_Request>,
    ) -> Result<()> {
        for start in (0..=region.bytes).step_by(PIECE_BYTES) {
            let (address, rank) = (region.address.wrapping_add(start).cast(), region.rank as c_int);
            let count = PIECE_BYTES.min(region.bytes - start) as c_int;
            // SAFETY: the caller's contract.
            unsafe {
                let (byte, mut request) = (ffi::RSMPI_UINT8_T, ffi::RSMPI_REQUEST_NULL);
                match sends {
                    true => call!(MPI_Isend(address, count, byte, rank, tag, self.comm, &mut request)),
                    false => call!(MPI_Irecv(address, count, byte, rank, tag, self.comm, &mut request)),
                }?;
                requests.push(request);
            }
        }
        Ok(())
    }

    fn free_sent(&mut self) -> Result<()> {
        while self.outgoing.front_mut().map_or(Ok(false), Transfer::is_done)? {
            self.outgoing.pop_front();
        }
        Ok(())
    }

    /// Starts to receive a piece with this tag, and tells whether one was announced.
    fn accept(&mut self, tag: c_int) -> Result<bool> {
        // SAFETY: each pointer is to a live value of the type that the call writes. The transfer keeps its bytes.
        unsafe {
            let (mut is_there, mut count, mut message, mut status) = (0, 0, ffi::RSMPI_MESSAGE_NULL, zeroed());
            call!(MPI_Improbe(ffi::RSMPI_ANY_SOURCE, tag, self.comm, &mut is_there, &mut message, &mut status))?;
            if is_there != 0 {
                call!(MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut count))?;
                let (mut bytes, mut request) = (vec![0u8; count as usize], ffi::RSMPI_REQUEST_NULL);
                call!(MPI_Imrecv(bytes.as_mut_ptr().cast(), count, ffi::RSMPI_UINT8_T, &mut message, &mut request))?;
                self.incoming.push((status.MPI_SOURCE as usize, Transfer { requests: vec![request], bytes }));
            }
            Ok(is_there != 0)
        }
    }

    /// A whole message, behind which no other of its sender has to wait.
    fn arrived(&mut self) -> Result<Option<Message>> {
        for at in 0..self.incoming.len() {
            let from = self.incoming[at].0;
            if self.incoming[..at].iter().all(|earlier| earlier.0 != from) && self.incoming[at].1.is_done()? {
                let mut bytes = take(&mut self.incoming.remove(at).1.bytes);
                let is_last = bytes.len() < PIECE_BYTES;
                if let Some((_, mut first)) = self.begun.extract_if(.., |begun| begun.0 == from).next() {
                    first.append(&mut bytes);
                    bytes = first;
                }
                if is_last {
                    return Ok(Some((from, bytes)));
                }
                self.begun.push((from, bytes));
                break;
            }
        }
        Ok(None)
    }

    /// MPI may end only when nothing is under way. So each rank takes in what a failure has left, until
    /// its own sends are complete and a barrier shows that all ranks' are. A short send is complete before it
    /// is received, so the last look for a message comes after the barrier.
    fn drain(&mut self) -> Result<()> {
        let (start, mut barrier) = (Instant::now(), Transfer::default());
        self.outgoing.extend(self.abandoned.drain(..).chain([take(&mut self.direct)]));
        while start.elapsed() < patience(self.timeout) {
            let turn = turn()?;
            // SAFETY: the communicator is ours, and is freed after its last request.
            unsafe {
                let have_all_sent = !barrier.requests.is_empty() && barrier.is_done()?;
                let is_quiet = !self.accept(ffi::RSMPI_ANY_TAG)?;
                self.arrived().and_then(|_| self.free_sent())?;
                if self.outgoing.is_empty() && barrier.requests.is_empty() {
                    barrier.requests.push(ffi::RSMPI_REQUEST_NULL);
                    call!(MPI_Ibarrier(self.comm, &mut barrier.requests[0]))?;
                }
                if have_all_sent && is_quiet && self.incoming.is_empty() {
                    return call!(MPI_Comm_free(&mut self.comm));
                }
            }
            drop(turn);
            pause(start.elapsed());
        }
        give_up("MPI_Ibarrier", self.timeout)
    }
}

/// Leaves the core to others, which matters where ranks share it. A sleep adds at most 1% to a wait.
fn pause(waited: Duration) {
    match waited.as_micros() {
        0..20 => {}
        20..10_000 => thread::yield_now(),
        _ => thread::sleep((waited / 200).min(Duration::from_millis(2))),
    }
}

impl Transport for Mpi {
    fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()> {
        let (_turn, mut transfer) = (turn()?, Transfer { requests: Vec::new(), bytes });
        let region = Region { rank: to, address: transfer.bytes.as_mut_ptr(), bytes: transfer.bytes.len() };
        // SAFETY: the transfer keeps its bytes until its requests are complete.
        unsafe { self.begin(region, MESSAGE_TAG, true, &mut transfer.requests) }?;
        self.outgoing.push_back(transfer);
        self.free_sent()
    }

    fn receive(&mut self, waited: Duration) -> Result<Option<Message>> {
        let message = turn().and_then(|_turn| {
            self.free_sent()?;
            self.accept(MESSAGE_TAG)?;
            self.arrived()
        })?;
        if message.is_none() {
            // Many an MPI moves a long message only while both ranks call it.
            let is_idle = self.outgoing.is_empty() && self.incoming.is_empty() && self.direct.requests.is_empty();
            pause(if is_idle { waited } else { waited.min(Duration::from_millis(1)) });
        }
        Ok(message)
    }

    fn direct(&mut self) -> Option<&mut dyn Direct> {
        Some(self)
    }
}

impl Direct for Mpi {
    unsafe fn start(&mut self, outgoing: &[Region], incoming: &[Region]) -> Result<()> {
        let (_turn, tag, mut requests) = (turn()?, self.direct_tag, take(&mut self.direct.requests));
        // SAFETY: the trait's contract.
        unsafe {
            incoming.iter().try_for_each(|&region| self.begin(region, tag, false, &mut requests))?;
            self.direct_receives = requests.len();
            outgoing.iter().try_for_each(|&region| self.begin(region, tag, true, &mut requests))?;
        }
        self.direct.requests = requests;
        Ok(())
    }

    fn is_done(&mut self) -> Result<bool> {
        let is_done = turn().and_then(|_turn| self.direct.is_done())?;
        if is_done {
            self.direct.requests.clear();
        }
        Ok(is_done)
    }

    fn abandon(&mut self) {
        self.direct_tag = self.direct_tag % HIGHEST_TAG + 1;
        if let (false, Ok(_turn)) = (self.direct.requests.is_empty(), turn()) {
            let receives = &mut self.direct.requests[..self.direct_receives];
            // SAFETY: the requests are live, as `MPI_Testall` completes all or none.
            receives.iter_mut().for_each(|request| _ = unsafe { ffi::MPI_Cancel(request) });
            self.abandoned.push(take(&mut self.direct));
        }
    }

    fn takes_cuda_memory(&self) -> bool {
        self.takes_cuda_memory
    }
}

impl Drop for Mpi {
    /// A program that started MPI may also have ended it, and with it our requests and communicator.
    fn drop(&mut self) {
        self.drain().ok();
    }
}
