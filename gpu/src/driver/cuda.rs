//! NVIDIA GPUs, through the CUDA driver. Memory comes from its stream-ordered pool, which keeps
//! what is freed, so that a set-up's many temporaries cost microseconds.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CString, c_void};
use std::ops::Range;

use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use halogrid_comm::{Error, Result};
use rayon::prelude::*;

use super::nvrtc::Nvrtc;
use super::{Argument, Description, Driver, Grid, Handle, RESULT_BYTES, Wire, cache, device_for};
use crate::program::Program;

/// The driver stages pageable memory with one thread, at a fraction of the link's speed. Copies
/// longer than this go through pinned stages of this size, which all threads fill.
const STAGE_BYTES: usize = 8 << 20;

pub(crate) struct Cuda {
    description: Description,
    device: sys::CUdevice,
    capability: i32,
    context: sys::CUcontext,
    stream: sys::CUstream,
    nvrtc: Nvrtc,
    /// Pinned memory for two stages of a long copy, or null until there is one.
    staging: *mut u8,
    wire: Option<Wire>,
    modules: HashMap<Program, sys::CUmodule>,
    kernels: HashMap<(Program, &'static str), sys::CUfunction>,
}

// SAFETY: CUDA's handles may be used from any thread on which their context is current, and
// `activate` sees to that.
unsafe impl Send for Cuda {}

trait Explain<T> {
    fn during(self, action: &str) -> Result<T>;
}

impl<T> Explain<T> for Result<T, DriverError> {
    fn during(self, action: &str) -> Result<T> {
        self.map_err(|error| {
            let cause = error.error_string().map_or("an unknown error".into(), |text| text.to_string_lossy());
            Error::System(format!("CUDA failed to {action}: {cause}"))
        })
    }
}

impl Cuda {
    pub(crate) fn open(node_rank: usize) -> Result<Self> {
        // SAFETY: this only tries to load NVIDIA's driver. Without it, cudarc would panic below.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::System("no NVIDIA driver (libcuda) is installed".into()));
        }
        cu::init().during("start")?;
        let count = cu::device::get_count().during("count the GPUs")?;
        let index = device_for(node_rank, count as usize).ok_or_else(|| Error::System("CUDA sees no GPU".into()))?;
        let device = cu::device::get(index as i32).during("find the GPU")?;
        let name = format!("cuda {}", cu::device::get_name(device).during("name the GPU")?);

        // SAFETY: the device came from the driver, its context is made current before anything
        // that needs one, and each pointer is to a live value of the type that the call writes.
        unsafe {
            let mut version = 0;
            sys::cuDriverGetVersion(&mut version).result().during("tell its version")?;
            let nvrtc = Nvrtc::find(version / 1000)?;
            let attribute = |attribute| cu::device::get_attribute(device, attribute).during("describe the GPU");
            let capability = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let context = cu::primary_ctx::retain(device).during("open the GPU")?;
            cu::ctx::set_current(context).during("open the GPU")?;

            let pool = cu::device::get_default_mem_pool(device).during("find its memory pool")?;
            let mut keep_all = u64::MAX;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            cu::mem_pool::set_attribute(pool, threshold, (&raw mut keep_all).cast())
                .during("set up its memory pool")?;

            let description = Description {
                name,
                uuid: cu::device::get_uuid(device).ok().map(|uuid| bytemuck::cast(uuid.bytes)),
                memory_bytes: cu::device::total_mem(device).during("describe the GPU")?,
                shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)? as usize,
                has_warps: true,
                // Kernels write to pinned host memory directly, which saves a copy.
                results: cu::malloc_host(RESULT_BYTES, sys::CU_MEMHOSTALLOC_DEVICEMAP).during("pin memory")? as Handle,
            };
            let stream = cu::stream::create(cu::stream::StreamKind::NonBlocking).during("make a stream")?;
            Ok(Self {
                description,
                device,
                capability,
                context,
                stream,
                nvrtc,
                staging: std::ptr::null_mut(),
                wire: None,
                modules: HashMap::new(),
                kernels: HashMap::new(),
            })
        }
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

    fn free_wire(&mut self) -> Result<()> {
        let Some(Wire { handle, on_device, .. }) = self.wire.take() else { return Ok(()) };
        self.synchronize()?;
        // SAFETY: it is not lent, and the idle stream no longer uses it.
        unsafe { if on_device { cu::free_sync(handle) } else { cu::free_host(handle as *mut c_void) } }
            .during("free memory")
    }

    fn kernel(&mut self, program: Program, name: &'static str) -> Result<sys::CUfunction> {
        if let Some(&kernel) = self.kernels.get(&(program, name)) {
            return Ok(kernel);
        }
        let module = match self.modules.entry(program) {
            Entry::Occupied(module) => *module.get(),
            Entry::Vacant(place) => {
                let source = program.source();
                let key = (&source, self.capability, self.nvrtc.version);
                let image = cache::get_or_compile(cache::folder().as_deref(), key, || {
                    self.nvrtc.compile(&source, self.capability)
                })?;
                // SAFETY: the image is NVRTC's output, checked against its checksum.
                *place.insert(unsafe { cu::module::load_data(image.as_ptr().cast()) }.during("load a kernel")?)
            }
        };
        let c_name = CString::new(name).map_err(|error| Error::System(error.to_string()))?;
        // SAFETY: the module stays loaded until `self` is dropped.
        let kernel = unsafe { cu::module::get_function(module, c_name) }.during("find a kernel")?;
        self.kernels.insert((program, name), kernel);
        Ok(kernel)
    }
}

fn copy_in_parallel(source: &[u8], target: &mut [u8]) {
    const PIECE: usize = 1 << 18;
    target
        .par_chunks_mut(PIECE)
        .zip(source.par_chunks(PIECE))
        .for_each(|(target, source)| target.copy_from_slice(source));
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
        unsafe { cu::malloc_async(self.stream, bytes) }.during("allocate memory")
    }

    unsafe fn free(&mut self, memory: Handle) {
        // SAFETY: the trait's contract. An error here shows again at the next synchronization.
        unsafe { cu::free_async(memory, self.stream) }.ok();
    }

    unsafe fn clear(&mut self, memory: Handle, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { cu::memset_d8_async(memory, 0, bytes, self.stream) }.during("clear memory")
    }

    unsafe fn write(&mut self, memory: Handle, bytes: &[u8]) -> Result<()> {
        let stream = self.stream;
        // SAFETY: the trait's contract. The driver has staged pageable bytes when it returns, and
        // a stage is filled only after the wait that follows the last copy from it.
        unsafe {
            if bytes.len() <= STAGE_BYTES {
                return cu::memcpy_htod_async(memory, bytes, stream).during("copy to the GPU");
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

    unsafe fn read(&mut self, memory: Handle, bytes: &mut [u8]) -> Result<()> {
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

    unsafe fn copy(&mut self, source: Handle, range: Range<usize>, target: Handle, at: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { sys::cuMemcpyAsync(target + at as u64, source + range.start as u64, range.len(), self.stream) }
            .result()
            .during("copy on the GPU")
    }

    fn prepare(&mut self, program: Program, kernel: &'static str) -> Result<()> {
        self.kernel(program, kernel).map(drop)
    }

    unsafe fn launch(
        &mut self,
        program: Program,
        kernel: &'static str,
        grid: Grid,
        arguments: &[Argument],
    ) -> Result<()> {
        let function = self.kernel(program, kernel)?;
        let mut pointers = Vec::from_iter(arguments.iter().map(|argument| match argument {
            Argument::Memory(value) | Argument::DoubleWord(value) => std::ptr::from_ref(value) as *mut c_void,
            Argument::Word(value) => std::ptr::from_ref(value) as *mut c_void,
        }));
        let (groups, members) = ((grid.groups as u32, 1, 1), (grid.members as u32, 1, 1));
        // SAFETY: the trait's contract. The driver only reads the arguments, before it returns.
        unsafe { cu::launch_kernel(function, groups, members, grid.shared_bytes as u32, self.stream, &mut pointers) }
            .during("launch a kernel")
    }

    fn read_results(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.synchronize()?;
        // SAFETY: this is the pinned allocation, and the idle stream no longer writes to it.
        let results = unsafe { std::slice::from_raw_parts(self.description.results as *const u8, RESULT_BYTES) };
        bytes.copy_from_slice(&results[..bytes.len()]);
        Ok(())
    }

    fn synchronize(&mut self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { cu::stream::synchronize(self.stream) }.during("run a kernel")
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
        // SAFETY: the stream lives as long as `self`.
        unsafe { cu::stream::begin_capture(self.stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED) }
            .during("record a graph")?;
        Ok(true)
    }

    fn end_recording(&mut self) -> Result<Handle> {
        // SAFETY: the graph is fresh from the capture, and its instance does not refer to it.
        unsafe {
            let graph = cu::stream::end_capture(self.stream).during("record a graph")?;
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
        // SAFETY: the stream is idle, and each handle is released once, the context last.
        unsafe {
            for &module in self.modules.values() {
                cu::module::unload(module).ok();
            }
            cu::free_host(self.description.results as *mut c_void).ok();
            if !self.staging.is_null() {
                cu::free_host(self.staging.cast()).ok();
            }
            cu::stream::destroy(self.stream).ok();
            cu::primary_ctx::release(self.device).ok();
        }
    }
}
