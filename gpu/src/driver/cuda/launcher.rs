//! Launching kernels. In a graph, one that allows it starts while the last still runs, and waits only
//! for that one's results. Such *programmatic dependent launches* hide some of the latency of small levels.

use std::ffi::c_void;
use std::mem::replace;
use std::ptr::null_mut;

use cudarc::driver::{result as cu, sys};
use halogrid_comm::Result;

use crate::driver::Threads;
use crate::driver::explain::Explain;

pub(super) struct Launcher {
    can_overlap: bool,
    /// Elsewhere the last kernel may have written the matrix, which the next one reads before it waits.
    is_recording: bool,
    follows_kernel: bool,
}

impl Launcher {
    /// For kernels that are compiled for `capability`.
    pub(super) fn new(capability: i32, driver: [i32; 2]) -> Self {
        Self { can_overlap: capability >= 90 && driver >= [12, 3], is_recording: false, follows_kernel: false }
    }

    pub(super) fn set_recording(&mut self, is_recording: bool) {
        (self.is_recording, self.follows_kernel) = (is_recording, false);
    }

    /// Notes that something other than a kernel is put into the stream.
    pub(super) fn interrupt(&mut self) {
        self.follows_kernel = false;
    }

    /// # Safety
    ///
    /// That of [`Driver::launch`](crate::driver::Driver::launch).
    pub(super) unsafe fn launch(
        &mut self,
        function: sys::CUfunction,
        threads: Threads,
        stream: sys::CUstream,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let [groups, members, shared_bytes] =
            [threads.groups, threads.members, threads.shared_bytes].map(|size| size as u32);
        let follows_kernel = replace(&mut self.follows_kernel, true);
        if !(threads.starts_early && follows_kernel && self.is_recording && self.can_overlap) {
            // SAFETY: the caller's contract.
            return unsafe {
                cu::launch_kernel(function, (groups, 1, 1), (members, 1, 1), shared_bytes, stream, arguments)
            }
            .during("launch a kernel");
        }
        let mut early = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let configuration = sys::CUlaunchConfig {
            gridDimX: groups,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: members,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shared_bytes,
            hStream: stream,
            attrs: &raw mut early,
            numAttrs: 1,
        };
        // SAFETY: the caller's contract. A driver of this version has the function.
        unsafe { sys::cuLaunchKernelEx(&configuration, function, arguments.as_mut_ptr(), null_mut()) }
            .result()
            .during("launch a kernel")
    }
}
