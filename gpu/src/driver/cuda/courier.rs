//! Copies and waits for a rank that shares its stream, made without the queue's lock.

use std::slice;

use cudarc::driver::{result as cu, sys};
use halogrid_comm::Result;

use crate::driver::Handle;
use crate::driver::explain::Explain;

/// A rank's own pinned memory. A copy through it only joins the stream, where one of pageable memory would hold up
/// all ranks until it is done. It must not outlive its driver.
pub(crate) struct Courier {
    context: sys::CUcontext,
    stream: sys::CUstream,
    memory: *mut u8,
    /// The bytes at its start that copies in the stream may still use.
    used: usize,
}

// SAFETY: CUDA takes calls from any thread on which the context is current, and each method sees to that.
unsafe impl Send for Courier {}

impl Courier {
    /// The longest copy.
    pub(crate) const BYTES: usize = 4 << 20;

    /// The context is current.
    pub(super) unsafe fn new(context: sys::CUcontext, stream: sys::CUstream) -> Option<Self> {
        // SAFETY: the caller's contract; the allocation has this size.
        let memory = unsafe { cu::malloc_host(Self::BYTES, 0).inspect(|memory| memory.write_bytes(0, Self::BYTES)) };
        Some(Self { context, stream, memory: memory.ok()?.cast(), used: 0 })
    }

    /// Waits for the work that is in the stream now.
    pub(crate) fn wait(&mut self) -> Result<()> {
        // SAFETY: the driver keeps both alive.
        unsafe { cu::ctx::set_current(self.context).and_then(|()| cu::stream::synchronize(self.stream)) }
            .during("run a kernel")?;
        self.used = 0;
        Ok(())
    }

    /// Memory that no copy uses, and that stays as it is until the next call.
    fn reserve(&mut self, bytes: usize) -> Result<*mut [u8]> {
        assert!(bytes <= Self::BYTES, "a copy is too long for a courier");
        if self.used + bytes > Self::BYTES {
            self.wait()?;
        }
        let place = std::ptr::slice_from_raw_parts_mut(self.memory.wrapping_add(self.used), bytes);
        self.used += bytes.next_multiple_of(256);
        // SAFETY: the driver keeps the context alive.
        unsafe { cu::ctx::set_current(self.context) }.during("select the GPU").map(|()| place)
    }

    /// As [`Driver::write`](crate::driver::Driver::write).
    pub(crate) unsafe fn write(&mut self, memory: Handle, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's contract, and that of `reserve`.
        unsafe {
            let place = &mut *self.reserve(bytes.len())?;
            place.copy_from_slice(bytes);
            cu::memcpy_htod_async(memory, place, self.stream).during("copy to the GPU")
        }
    }

    /// As [`Driver::read`](crate::driver::Driver::read).
    pub(crate) unsafe fn read(&mut self, memory: Handle, bytes: &mut [u8]) -> Result<()> {
        let place = self.reserve(bytes.len())?;
        // SAFETY: the caller's contract, and that of `reserve`.
        unsafe {
            cu::memcpy_dtoh_async(&mut *place, memory, self.stream).during("copy from the GPU")?;
            self.read_pinned(place.cast::<u8>() as Handle, bytes)
        }
    }

    /// Waits, and then copies from `pinned` memory of this size, which only this rank's work writes.
    pub(crate) unsafe fn read_pinned(&mut self, pinned: Handle, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's contract.
        self.wait().map(|()| bytes.copy_from_slice(unsafe { slice::from_raw_parts(pinned as *const u8, bytes.len()) }))
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.wait().ok();
        // SAFETY: no copy uses the memory any more.
        unsafe { cu::free_host(self.memory.cast()) }.ok();
    }
}
