//! The edge to the vendors' libraries: the little that CUDA and OpenCL must each supply.
#![allow(unsafe_code)]

mod cache;
mod caller;
mod cards;
mod cuda;
mod explain;
mod nvrtc;
mod opencl;

use std::ops::Range;

use halogrid_comm::Result;

pub(crate) use self::caller::Holder;
pub use self::caller::current_cuda_device;
pub(crate) use self::cards::{cuda_cards, opencl_cards};
pub(crate) use self::cuda::{Courier, Cuda};
pub use self::nvrtc::compile_for_cuda;
pub(crate) use self::opencl::OpenCl;
use crate::Card;

/// The driver's name for memory, a kernel or a recording. Zero is the null pointer.
pub(crate) type Handle = u64;

/// The size of the memory in which kernels leave small results for the host.
pub const RESULT_BYTES: usize = 1 << 15;

/// A kernel's argument.
#[derive(Clone, Copy)]
pub(crate) enum RawArgument {
    Memory(Handle),
    Word(u32),
    DoubleWord(u64),
}

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Threads {
    /// The number of groups.
    pub groups: usize,
    /// The threads in each.
    pub members: usize,
    /// The size of the kernel's `SIZED_SHARED` memory, if it has any.
    pub shared_bytes: usize,
    /// See [`Threads::early`].
    pub starts_early: bool,
}

impl Threads {
    /// For a kernel that calls `await_vectors`. In a recording it may then overlap the one before it.
    pub fn early(self) -> Self {
        Self { starts_early: true, ..self }
    }
}

/// The steps, in this order, by which a recording gets two branches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Branching {
    /// The first begins.
    Fork,
    /// The second begins, and does not wait for the first.
    Switch,
    /// What follows waits for both.
    Join,
}

/// Memory that both [`Driver::copy`] and MPI can address.
pub(crate) struct Wire {
    pub(crate) handle: Handle,
    bytes: usize,
    on_device: bool,
}

/// What a device is.
pub(crate) struct Description {
    pub(crate) card: Card,
    /// What compiles the kernels.
    pub(crate) compiler: String,
    pub(crate) uuid: Option<[u8; 16]>,
    /// The shared memory that a group may have.
    pub(crate) shared_bytes: usize,
    /// Whether teams in one group can synchronize apart from each other.
    pub(crate) has_warps: bool,
}

/// A device with one queue, whose work runs in order.
///
/// # Safety
///
/// The caller of an `unsafe` method passes live handles of this driver, and ranges within them.
/// A kernel's arguments must have its parameters' types, and be as large as it takes them to be.
pub(crate) trait Driver: Send {
    fn description(&self) -> &Description;
    /// Makes this the calling thread's device. It comes before each of the other methods.
    fn activate(&self) -> Result<()>;
    fn allocate(&mut self, bytes: usize) -> Result<Handle>;
    /// Work that is already in the queue may still use the memory.
    unsafe fn free(&mut self, memory: Handle);
    unsafe fn clear(&mut self, memory: Handle, bytes: usize) -> Result<()>;
    unsafe fn write(&mut self, memory: Handle, bytes: &[u8]) -> Result<()>;
    unsafe fn read(&mut self, memory: Handle, bytes: &mut [u8]) -> Result<()>;
    unsafe fn copy(&mut self, source: Handle, range: Range<usize>, target: Handle, at: usize) -> Result<()>;
    /// Compiles and loads those that are new.
    fn load(&mut self, sources: &[String]) -> Result<()>;
    /// Finds a kernel, after loading its source if that is new. It lasts as long as the driver.
    fn kernel(&mut self, source: &str, name: &'static str) -> Result<Handle>;
    unsafe fn launch(&mut self, kernel: Handle, threads: Threads, arguments: &[RawArgument]) -> Result<()>;

    /// Memory of [`RESULT_BYTES`] that kernels write and the host reads.
    fn allocate_results(&mut self) -> Result<Handle> {
        self.allocate(RESULT_BYTES)
    }
    unsafe fn read_results(&mut self, results: Handle, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the trait's contract; OpenCL checks the size.
        unsafe { self.read(results, bytes) }
    }
    unsafe fn free_results(&mut self, results: Handle) {
        // SAFETY: the trait's contract.
        unsafe { self.free(results) }
    }

    /// Makes sure that the work in the queue begins, without waiting for it.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
    fn synchronize(&mut self) -> Result<()>;
    /// One for a further rank, if the driver has such.
    fn courier(&self) -> Option<Courier> {
        None
    }

    /// A wire of at least this size, on the device or else pinned on the host; `None` if it has no such memory.
    fn lend_wire(&mut self, _bytes: usize, _on_device: bool) -> Result<Option<Wire>> {
        Ok(None)
    }
    /// Work that is already in the queue may still use it.
    fn take_back(&mut self, _wire: Wire) {}

    /// Starts to note launches instead of running them, or returns `false` if it cannot.
    fn begin_recording(&mut self) -> Result<bool> {
        Ok(false)
    }
    fn branch(&mut self, _branching: Branching) -> Result<()> {
        Ok(())
    }
    fn end_recording(&mut self) -> Result<Handle> {
        Ok(0)
    }
    unsafe fn replay(&mut self, _recording: Handle) -> Result<()> {
        Ok(())
    }
    unsafe fn discard(&mut self, _recording: Handle) {}
}
