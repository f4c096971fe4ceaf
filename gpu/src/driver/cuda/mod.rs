//! NVIDIA GPUs, through the CUDA driver.

mod branch;
mod copies;
mod courier;
mod launcher;
mod pool;

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ops::Range;

use cudarc::driver::result as cu;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use halogrid_comm::{Cause, Result};
use rayon::prelude::*;

use self::branch::Branch;
pub(crate) use self::courier::Courier;
use self::launcher::Launcher;
use self::pool::new_pool;
use super::cards::{attribute, capability, driver_version};
use super::explain::Explain;
use super::nvrtc::Nvrtc;
use super::{Branching, Description, Driver, Handle, RESULT_BYTES, RawArgument, Threads, Wire};
use crate::Card;

pub(crate) struct Cuda {
    description: Description,
    /// Virtual GPUs may have none.
    pool: Option<sys::CUmemoryPool>,
    launcher: Launcher,
    /// Whether the GPU can copy from pageable memory by itself, as on Grace Hopper.
    reads_any_host_memory: bool,
    context: sys::CUcontext,
    stream: sys::CUstream,
    /// Made when a graph first needs it.
    branch: Option<Branch>,
    nvrtc: Nvrtc,
    /// Pinned memory for two stages of a long copy, or null until there is one.
    staging: *mut u8,
    wire: Option<Wire>,
    /// By their sources.
    modules: HashMap<String, sys::CUmodule>,
}

// SAFETY: CUDA's handles may be used from any thread on which their context is current, and
// `activate` sees to that.
unsafe impl Send for Cuda {}

impl Cuda {
    pub(crate) fn open(card: &Card) -> Result<Self> {
        let device = cu::device::get(card.number as i32).during("find the GPU")?;
        let nvrtc = Nvrtc::find(driver_version()?, capability(device)?)?;
        let has = |feature| attribute(device, feature).map(|value| value != 0);
        let has_pool = has(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)?;
        let reads_any_host_memory = has(Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?;

        // SAFETY: the device came from the driver, its context is made current before anything
        // that needs one, and each pointer is to a live value of the type that the call writes.
        unsafe {
            let context = cu::primary_ctx::retain(device).during("open the GPU")?;
            cu::ctx::set_current(context).during("open the GPU")?;
            let pool = has_pool.then(|| new_pool(card)).transpose()?;

            // Only this version of the call tells the instances of a partitioned GPU apart.
            let mut uuid = sys::CUuuid { bytes: [0; 16] };
            let description = Description {
                card: card.clone(),
                compiler: nvrtc.to_string(),
                uuid: sys::cuDeviceGetUuid_v2(&mut uuid, device).result().ok().map(|()| bytemuck::cast(uuid.bytes)),
                shared_bytes: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)? as usize,
                has_warps: true,
            };
            let stream = cu::stream::create(cu::stream::StreamKind::NonBlocking).during("make a stream")?;
            Ok(Self {
                description,
                pool,
                launcher: Launcher::new(nvrtc.capability(), driver_version()?),
                reads_any_host_memory,
                context,
                stream,
                branch: None,
                nvrtc,
                staging: std::ptr::null_mut(),
                wire: None,
                modules: HashMap::new(),
            })
        }
    }

    fn free_wire(&mut self) -> Result<()> {
        let Some(Wire { handle, on_device, .. }) = self.wire.take() else { return Ok(()) };
        self.synchronize()?;
        // SAFETY: it is not lent, and the idle stream no longer uses it.
        unsafe { if on_device { cu::free_sync(handle) } else { cu::free_host(handle as *mut c_void) } }
            .during("free memory")
    }
}

impl Driver for Cuda {
    fn description(&self) -> &Description {
        &self.description
    }

    fn activate(&self) -> Result<()> {
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { cu::ctx::set_current(self.context) }.during("select the GPU")
    }

    fn allocate(&mut self, bytes: usize) -> Result<Handle> {
        // SAFETY: the stream lives as long as `self`.
        unsafe {
            self.pool.map_or_else(|| cu::malloc_sync(bytes), |pool| cu::mem_pool::alloc_async(pool, bytes, self.stream))
        }
        .during("allocate memory")
    }

    unsafe fn free(&mut self, memory: Handle) {
        // SAFETY: the trait's contract. An error here shows again at the next synchronization.
        unsafe {
            match self.pool.is_some() {
                true => cu::free_async(memory, self.stream).ok(),
                false => cu::stream::synchronize(self.stream).and_then(|()| cu::free_sync(memory)).ok(),
            }
        };
    }

    unsafe fn clear(&mut self, memory: Handle, bytes: usize) -> Result<()> {
        self.launcher.interrupt();
        // SAFETY: the trait's contract.
        unsafe { cu::memset_d8_async(memory, 0, bytes, self.stream) }.during("clear memory")
    }

    unsafe fn write(&mut self, memory: Handle, bytes: &[u8]) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { self.copy_from_host(memory, bytes) }
    }

    unsafe fn read(&mut self, memory: Handle, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { self.copy_to_host(memory, bytes) }
    }

    unsafe fn copy(&mut self, source: Handle, range: Range<usize>, target: Handle, at: usize) -> Result<()> {
        self.launcher.interrupt();
        // SAFETY: the trait's contract.
        unsafe { sys::cuMemcpyAsync(target + at as u64, source + range.start as u64, range.len(), self.stream) }
            .result()
            .during("copy on the GPU")
    }

    fn load(&mut self, sources: &[String]) -> Result<()> {
        let (nvrtc, new) = (&self.nvrtc, Vec::from_iter(sources.iter().filter(|s| !self.modules.contains_key(*s))));
        let images = new.par_iter().map(|source| nvrtc.image(source)).collect::<Result<Vec<_>>>()?;
        for (source, image) in new.into_iter().zip(images) {
            // SAFETY: the image is NVRTC's output, checked against its checksum.
            let module = unsafe { cu::module::load_data(image.as_ptr().cast()) }.during("load a kernel")?;
            self.modules.insert(source.clone(), module);
        }
        Ok(())
    }

    fn kernel(&mut self, source: &str, name: &'static str) -> Result<Handle> {
        self.load(&[source.into()])?;
        let name = CString::new(name).map_err(|error| Cause::Device.error(error.to_string()))?;
        // SAFETY: the module stays loaded until `self` is dropped.
        Ok(unsafe { cu::module::get_function(self.modules[source], name) }.during("find a kernel")? as Handle)
    }

    unsafe fn launch(&mut self, kernel: Handle, threads: Threads, arguments: &[RawArgument]) -> Result<()> {
        let mut pointers = Vec::from_iter(arguments.iter().map(|argument| match argument {
            RawArgument::Memory(value) | RawArgument::DoubleWord(value) => std::ptr::from_ref(value) as *mut c_void,
            RawArgument::Word(value) => std::ptr::from_ref(value) as *mut c_void,
        }));
        // SAFETY: the trait's contract. The driver only reads the arguments, before it returns.
        unsafe { self.launcher.launch(kernel as sys::CUfunction, threads, self.stream, &mut pointers) }
    }

    /// Kernels write to pinned host memory directly, which saves a copy.
    fn allocate_results(&mut self) -> Result<Handle> {
        // SAFETY: the context is current.
        Ok(unsafe { cu::malloc_host(RESULT_BYTES, sys::CU_MEMHOSTALLOC_DEVICEMAP) }.during("pin memory")? as Handle)
    }

    unsafe fn read_results(&mut self, results: Handle, bytes: &mut [u8]) -> Result<()> {
        self.synchronize()?;
        // SAFETY: this is a pinned allocation, and the idle stream no longer writes to it.
        let results = unsafe { std::slice::from_raw_parts(results as *const u8, RESULT_BYTES) };
        bytes.copy_from_slice(&results[..bytes.len()]);
        Ok(())
    }

    unsafe fn free_results(&mut self, results: Handle) {
        self.synchronize().ok();
        // SAFETY: the trait's contract; the idle stream no longer writes to it.
        unsafe { cu::free_host(results as *mut c_void) }.ok();
    }

    fn synchronize(&mut self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { cu::stream::synchronize(self.stream) }.during("run a kernel")
    }

    fn courier(&self) -> Option<Courier> {
        // SAFETY: `activate` has made the context current.
        unsafe { Courier::new(self.context, self.stream) }
    }

    fn lend_wire(&mut self, bytes: usize, on_device: bool) -> Result<Option<Wire>> {
        if let Some(wire) = self.wire.take_if(|wire| wire.bytes >= bytes && wire.on_device == on_device) {
            return Ok(Some(wire));
        }
        self.free_wire()?;
        let bytes = bytes.max(1 << 20).next_power_of_two();
        // SAFETY: the context is current. The pool's memory would not do, as CUDA IPC cannot share it.
        let handle = unsafe {
            if on_device { cu::malloc_sync(bytes) } else { cu::malloc_host(bytes, 0).map(|host| host as Handle) }
        };
        Ok(Some(Wire { handle: handle.during("allocate memory for halos")?, bytes, on_device }))
    }

    fn take_back(&mut self, wire: Wire) {
        self.wire = Some(wire);
    }

    fn begin_recording(&mut self) -> Result<bool> {
        // Without a pool, to free memory is to wait for the stream, which a recording forbids.
        if self.pool.is_none() {
            return Ok(false);
        }
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream lives as long as `self`.
        if let Err(error) = unsafe { cu::stream::begin_capture(self.stream, mode) }.during("record a graph") {
            // A capture that is broken as it begins must still be ended, or the stream would refuse all work.
            self.end_recording().ok();
            return Err(error);
        }
        self.launcher.set_recording(true);
        Ok(true)
    }

    fn branch(&mut self, branching: Branching) -> Result<()> {
        self.launcher.interrupt();
        let branch = self.branch.take().map_or_else(Branch::new, Ok)?;
        // SAFETY: the stream lives as long as `self`.
        unsafe { self.branch.insert(branch).turn(branching, &mut self.stream) }
    }

    fn end_recording(&mut self) -> Result<Handle> {
        self.launcher.set_recording(false);
        // SAFETY: the graph is fresh from the capture, and its instance does not refer to it.
        unsafe {
            // After a failure the second stream may not have been joined, so it is not used again.
            let ended = cu::stream::end_capture(self.stream).inspect_err(|_| self.branch = None);
            let graph = ended.during("record a graph")?;
            let mut instance = std::ptr::null_mut();
            let status = sys::cuGraphInstantiateWithFlags(&mut instance, graph, 0).result();
            cu::graph::destroy(graph).and(status).during("prepare a graph")?;
            Ok(instance as Handle)
        }
    }

    unsafe fn replay(&mut self, recording: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { cu::graph::launch(recording as sys::CUgraphExec, self.stream) }.during("launch a graph")
    }

    unsafe fn discard(&mut self, recording: Handle) {
        // SAFETY: the trait's contract. A graph that is still running is freed when it ends.
        unsafe { cu::graph::exec_destroy(recording as sys::CUgraphExec) }.ok();
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        self.activate().and_then(|()| self.synchronize()).and_then(|()| self.free_wire()).ok();
        self.branch = None;
        // The context stays until the process ends, as that of CUDA's runtime does: to destroy it takes a tenth of a
        // second, and to make it again longer still.
        // SAFETY: the stream is idle, and each handle is released once.
        unsafe {
            for &module in self.modules.values() {
                cu::module::unload(module).ok();
            }
            if !self.staging.is_null() {
                cu::free_host(self.staging.cast()).ok();
            }
            self.pool.map(|pool| cu::mem_pool::destroy(pool));
            cu::stream::destroy(self.stream).ok();
        }
    }
}
