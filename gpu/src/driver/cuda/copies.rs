//! Copies between the host and the GPU.

use cudarc::driver::{result as cu, sys};
use halogrid_comm::Result;
use rayon::prelude::*;

use super::Cuda;
use crate::driver::explain::Explain;
use crate::driver::{Driver, Handle};

/// The driver stages pageable memory with one thread, at a fraction of the link's speed. Copies
/// longer than this go through pinned stages of this size, which all threads fill.
const STAGE_BYTES: usize = 8 << 20;

impl Cuda {
    /// As [`Driver::write`].
    pub(super) unsafe fn copy_from_host(&mut self, memory: Handle, bytes: &[u8]) -> Result<()> {
        let stream = self.stream;
        // SAFETY: the trait's contract. The driver has staged the bytes when it returns, unless the GPU
        // can read them itself. A stage is filled only after the wait that follows the last copy from it.
        unsafe {
            if bytes.len() <= STAGE_BYTES {
                cu::memcpy_htod_async(memory, bytes, stream).during("copy to the GPU")?;
                return if self.reads_any_host_memory || is_pinned(bytes) { self.synchronize() } else { Ok(()) };
            }
            for (turn, part) in bytes.chunks(STAGE_BYTES).enumerate() {
                let stage = self.stage(turn, part.len())?;
                copy_in_parallel(part, stage);
                cu::stream::synchronize(stream).during("copy to the GPU")?;
                cu::memcpy_htod_async(memory + (turn * STAGE_BYTES) as u64, stage, stream).during("copy to the GPU")?;
            }
        }
        self.synchronize()
    }

    /// As [`Driver::read`].
    pub(super) unsafe fn copy_to_host(&mut self, memory: Handle, bytes: &mut [u8]) -> Result<()> {
        let stream = self.stream;
        // SAFETY: the trait's contract. Each copy is waited for before its target is used.
        unsafe {
            if bytes.len() <= STAGE_BYTES {
                cu::memcpy_dtoh_async(bytes, memory, stream).during("copy from the GPU")?;
                return self.synchronize();
            }
            for (turn, part) in bytes.chunks_mut(STAGE_BYTES).enumerate() {
                let stage = self.stage(turn, part.len())?;
                cu::memcpy_dtoh_async(stage, memory + (turn * STAGE_BYTES) as u64, stream)
                    .during("copy from the GPU")?;
                cu::stream::synchronize(stream).during("copy from the GPU")?;
                copy_in_parallel(stage, part);
            }
        }
        Ok(())
    }

    /// One of the two stages, by turns. The caller must not use it while a copy to or from it runs.
    unsafe fn stage(&mut self, turn: usize, bytes: usize) -> Result<&mut [u8]> {
        // SAFETY: the allocation holds both stages, is cleared, and lives as long as `self`.
        unsafe {
            if self.staging.is_null() {
                self.staging = cu::malloc_host(2 * STAGE_BYTES, 0).during("pin memory")?.cast();
                self.staging.write_bytes(0, 2 * STAGE_BYTES);
            }
            Ok(std::slice::from_raw_parts_mut(self.staging.add(turn % 2 * STAGE_BYTES), bytes.min(STAGE_BYTES)))
        }
    }
}

/// Whether a caller has given this memory to the driver, or got it from there.
fn is_pinned(bytes: &[u8]) -> bool {
    let (mut kind, mut what) = (0_u32, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    let mut place = (&raw mut kind).cast();
    // SAFETY: the driver writes one number, which is 0 for an address that it does not know.
    unsafe { sys::cuPointerGetAttributes(1, &mut what, &mut place, bytes.as_ptr() as _) }.result().is_ok() && kind != 0
}

fn copy_in_parallel(source: &[u8], target: &mut [u8]) {
    const PIECE: usize = 1 << 18;
    target
        .par_chunks_mut(PIECE)
        .zip(source.par_chunks(PIECE))
        .for_each(|(target, source)| target.copy_from_slice(source));
}
