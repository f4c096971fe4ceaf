//! Ranks that are MPI processes.
#![allow(unsafe_code)]

use std::mem::{forget, replace, take};
use std::ptr::NonNull;

use mpi::Threading;
use mpi::environment::{Universe, is_finalized, is_initialized};
use mpi::ffi;
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, FromRaw, MatchedReceiveVec, Source};

use crate::comm::Place;
use crate::transport::Transport;
use crate::{Error, Result, ensure_input};

/// MPI counts are 32-bit, so a long message goes in pieces. The tag says whether more follow.
const PIECE_BYTES: usize = 1 << 30;
const LAST_PIECE: i32 = 0;
const MORE_FOLLOWS: i32 = 1;

/// A message on its way. It owns the bytes that its requests borrow.
struct Outgoing {
    requests: Vec<Request<'static, [u8]>>,
    bytes: NonNull<[u8]>,
}

impl Outgoing {
    fn has_left(&mut self) -> bool {
        let requests = take(&mut self.requests);
        self.requests = requests.into_iter().filter_map(|request| request.test().err()).collect();
        self.requests.is_empty()
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.requests.drain(..).for_each(Request::wait_without_status);
        // SAFETY: `bytes` came from a leaked box, and the requests that borrowed it are complete.
        drop(unsafe { Box::from_raw(self.bytes.as_ptr()) });
    }
}

/// The fields drop in this order: the last messages leave, then MPI is finalized.
pub(crate) struct Mpi {
    outgoing: Vec<Outgoing>,
    world: SimpleCommunicator,
    /// `None` if the program started MPI itself.
    _universe: Option<Universe>,
}

// SAFETY: MPI runs at the level `Serialized`, which lets any thread call it, one at a time, and
// every call here needs `&mut self`. For a program's own MPI, it is the duty of `Comm::from_mpi`'s caller.
unsafe impl Send for Mpi {}

impl Mpi {
    pub(crate) fn start() -> Result<(Self, Place)> {
        let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
            .ok_or_else(|| Error::Input("MPI can start only once; make one world and clone it".into()))?;
        if threading < Threading::Serialized {
            return Err(Error::System(
                "this MPI lacks MPI_THREAD_SERIALIZED; use a build of it with thread support".into(),
            ));
        }
        Ok(Self::on(universe.world().duplicate(), Some(universe)))
    }

    /// # Safety
    ///
    /// `comm` points to a communicator.
    pub(crate) unsafe fn join(comm: *const ffi::MPI_Comm) -> Result<(Self, Place)> {
        ensure_input!(is_running(), "MPI is not running; call MPI_Init first");
        // SAFETY: the caller's contract. The duplicate is ours alone, and so ours to free.
        unsafe {
            let mut own = ffi::RSMPI_COMM_NULL;
            ensure_input!(*comm != own, "the communicator is MPI_COMM_NULL; leave the call out on ranks outside it");
            ensure_input!(ffi::MPI_Comm_dup(*comm, &mut own) == 0, "MPI cannot duplicate the communicator");
            Ok(Self::on(SimpleCommunicator::from_raw(own), None))
        }
    }

    fn on(world: SimpleCommunicator, universe: Option<Universe>) -> (Self, Place) {
        let node = world.split_shared(world.rank());
        let place = Place {
            rank: world.rank() as usize,
            size: world.size() as usize,
            node_rank: node.rank() as usize,
            node_size: node.size() as usize,
        };
        (Self { outgoing: Vec::new(), world, _universe: universe }, place)
    }
}

impl Drop for Mpi {
    /// A program that started MPI may also end it first, and with it our requests and communicator.
    fn drop(&mut self) {
        if is_finalized() {
            forget((take(&mut self.outgoing), replace(&mut self.world, SimpleCommunicator::self_comm())));
        }
    }
}

fn is_running() -> bool {
    is_initialized() && !is_finalized()
}

fn ensure_not_finalized() -> Result<()> {
    ensure_input!(!is_finalized(), "MPI has ended; call MPI_Finalize after the last solve");
    Ok(())
}

/// Returns only if MPI is not running.
pub(crate) fn abort(status: i32) {
    if is_running() {
        SimpleCommunicator::world().abort(status);
    }
}

impl Transport for Mpi {
    fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()> {
        ensure_not_finalized()?;
        self.outgoing.retain_mut(|message| !message.has_left());
        let bytes = NonNull::from(Box::leak(bytes.into_boxed_slice()));
        // SAFETY: the `Outgoing` below keeps the bytes alive until their requests are complete.
        let pieces = unsafe { bytes.as_ref() }.chunks(PIECE_BYTES);
        let receiver = self.world.process_at_rank(to as i32);
        let requests = (0..pieces.len()).rev().zip(pieces).map(|(left, piece)| {
            let tag = if left == 0 { LAST_PIECE } else { MORE_FOLLOWS };
            receiver.immediate_send_with_tag(StaticScope, piece, tag)
        });
        self.outgoing.push(Outgoing { requests: requests.collect(), bytes });
        Ok(())
    }

    fn receive(&mut self) -> Result<(usize, Vec<u8>)> {
        ensure_not_finalized()?;
        let (mut bytes, mut status) = self.world.any_process().matched_probe().matched_receive_vec();
        let from = status.source_rank();
        while status.tag() == MORE_FOLLOWS {
            let piece: Vec<u8>;
            (piece, status) = self.world.process_at_rank(from).receive_vec();
            bytes.extend(piece);
        }
        Ok((from as usize, bytes))
    }
}
