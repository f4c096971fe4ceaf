//! Any device with double precision, through OpenCL 1.2.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use halogrid_comm::{Error, Result};
use opencl3::command_queue::{self as queue, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::{self, CL_MEM_READ_WRITE};
use opencl3::types::{CL_BLOCKING, cl_event, cl_mem};

use super::{Argument, Description, Driver, Grid, Handle, RESULT_BYTES, device_for};
use crate::program::{GROUP_SIZE, Program};

pub(crate) struct OpenCl {
    description: Description,
    kernels: HashMap<(Program, &'static str), Kernel>,
    programs: HashMap<Program, opencl3::program::Program>,
    queue: CommandQueue,
    context: Context,
}

trait Explain<T> {
    fn during(self, action: &str) -> Result<T>;
}

impl<T, E: Into<ClError>> Explain<T> for Result<T, E> {
    fn during(self, action: &str) -> Result<T> {
        self.map_err(|error| Error::System(format!("OpenCL failed to {action}: {}", error.into())))
    }
}

/// Releases the event of a command that was enqueued.
fn enqueued(event: Result<cl_event, i32>, action: &str) -> Result<()> {
    event.map(|event| drop(Event::new(event))).during(action)
}

fn usable_devices(kind: u64) -> Vec<Device> {
    let platforms = opencl3::platform::get_platforms().unwrap_or_default();
    let devices = platforms.iter().flat_map(|platform| platform.get_devices(kind).unwrap_or_default()).map(Device::new);
    let is_usable = |device: &Device| {
        device.double_fp_config().is_ok_and(|config| config != 0)
            && device.max_work_group_size().is_ok_and(|size| size >= GROUP_SIZE)
    };
    devices.filter(is_usable).collect()
}

impl OpenCl {
    /// Takes a GPU, or if there is none and `any_kind` is set, another device.
    pub(crate) fn open(node_rank: usize, any_kind: bool) -> Result<Self> {
        // Some runtimes find no device when several threads ask for the first time at once.
        static FIRST_CONTACT: Mutex<()> = Mutex::new(());
        let _turn = FIRST_CONTACT.lock().unwrap_or_else(PoisonError::into_inner);
        let mut devices = usable_devices(CL_DEVICE_TYPE_GPU);
        if devices.is_empty() && any_kind {
            devices = usable_devices(CL_DEVICE_TYPE_ALL);
        }
        let Some(index) = device_for(node_rank, devices.len()) else {
            return Err(Error::System("no OpenCL device with double precision is installed".into()));
        };
        let device = devices[index];
        let context = Context::from_device(&device).during("open the device")?;
        let queue = CommandQueue::create_default(&context, 0).during("make a queue")?;
        let description = Description {
            name: format!("opencl {}", device.name().during("name the device")?),
            // A CPU's is the same on all nodes.
            uuid: device.uuid_khr().ok().filter(|_| device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_GPU != 0)),
            memory_bytes: device.global_mem_size().during("describe the device")? as usize,
            // A kernel's own needs come out of the same memory.
            shared_bytes: (device.local_mem_size().during("describe the device")? as usize).min(48 << 10) - 1024,
            has_warps: false,
            results: 0,
        };
        let mut driver = Self { description, kernels: HashMap::new(), programs: HashMap::new(), queue, context };
        driver.description.results = driver.allocate(RESULT_BYTES)?;
        Ok(driver)
    }

    fn kernel(&mut self, program: Program, name: &'static str) -> Result<&Kernel> {
        let place = match self.kernels.entry((program, name)) {
            Entry::Occupied(kernel) => return Ok(kernel.into_mut()),
            Entry::Vacant(place) => place,
        };
        let built = match self.programs.entry(program) {
            Entry::Occupied(built) => built.into_mut(),
            Entry::Vacant(place) => place.insert(
                opencl3::program::Program::create_and_build_from_source(&self.context, &program.source(), "-w")
                    .map_err(|log| {
                        Error::System(format!("OpenCL cannot compile {program:?}; try --device cpu\n{log}"))
                    })?,
            ),
        };
        Ok(place.insert(Kernel::create(built, name).during("find a kernel")?))
    }
}

impl Driver for OpenCl {
    fn description(&self) -> &Description {
        &self.description
    }

    fn activate(&self) -> Result<()> {
        Ok(())
    }

    fn allocate(&mut self, bytes: usize) -> Result<Handle> {
        // SAFETY: no host pointer is given.
        let memory = unsafe { memory::create_buffer(self.context.get(), CL_MEM_READ_WRITE, bytes, null_mut()) };
        Ok(memory.during("allocate memory")? as Handle)
    }

    unsafe fn free(&mut self, memory: Handle) {
        // SAFETY: the trait's contract. OpenCL keeps the memory until queued work is done with it.
        unsafe { memory::release_mem_object(memory as cl_mem) }.ok();
    }

    unsafe fn clear(&mut self, memory: Handle, bytes: usize) -> Result<()> {
        let zero = std::ptr::from_ref(&0_u8).cast();
        // SAFETY: the trait's contract. The pattern is copied before the call returns.
        enqueued(
            unsafe { queue::enqueue_fill_buffer(self.queue.get(), memory as cl_mem, zero, 1, 0, bytes, 0, null()) },
            "clear memory",
        )
    }

    unsafe fn write(&mut self, memory: Handle, bytes: &[u8]) -> Result<()> {
        let (size, source) = (bytes.len(), bytes.as_ptr().cast());
        // SAFETY: the trait's contract. The call blocks until `bytes` has been read.
        enqueued(
            unsafe {
                queue::enqueue_write_buffer(self.queue.get(), memory as cl_mem, CL_BLOCKING, 0, size, source, 0, null())
            },
            "copy to the device",
        )
    }

    unsafe fn read(&mut self, memory: Handle, bytes: &mut [u8]) -> Result<()> {
        let (size, target) = (bytes.len(), bytes.as_mut_ptr().cast());
        // SAFETY: the trait's contract. The call blocks until `bytes` has been written.
        enqueued(
            unsafe {
                queue::enqueue_read_buffer(self.queue.get(), memory as cl_mem, CL_BLOCKING, 0, size, target, 0, null())
            },
            "copy from the device",
        )
    }

    unsafe fn copy(&mut self, source: Handle, range: Range<usize>, target: Handle, at: usize) -> Result<()> {
        let (source, target) = (source as cl_mem, target as cl_mem);
        // SAFETY: the trait's contract.
        enqueued(
            unsafe {
                queue::enqueue_copy_buffer(self.queue.get(), source, target, range.start, at, range.len(), 0, null())
            },
            "copy on the device",
        )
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
        let commands = self.queue.get();
        let kernel = self.kernel(program, kernel)?;
        // SAFETY: the trait's contract. OpenCL copies the arguments and sizes before it returns.
        unsafe {
            for (index, argument) in (0..).zip(arguments) {
                match *argument {
                    Argument::Memory(memory) => kernel.set_arg(index, &(memory as cl_mem)),
                    Argument::Word(value) => kernel.set_arg(index, &value),
                    Argument::DoubleWord(value) => kernel.set_arg(index, &value),
                }
                .during("pass an argument")?;
            }
            if grid.shared_bytes > 0 {
                kernel
                    .set_arg_local_buffer(arguments.len() as u32, grid.shared_bytes)
                    .during("reserve local memory")?;
            }
            let threads = grid.groups * grid.members;
            enqueued(
                queue::enqueue_nd_range_kernel(commands, kernel.get(), 1, null(), &threads, &grid.members, 0, null()),
                "launch a kernel",
            )
        }
    }

    fn read_results(&mut self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the memory lives as long as `self`, and OpenCL checks the size.
        unsafe { self.read(self.description.results, bytes) }
    }

    fn synchronize(&mut self) -> Result<()> {
        self.queue.finish().during("run a kernel")
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        self.synchronize().ok();
        // SAFETY: this is the only release of that memory.
        unsafe { self.free(self.description.results) };
    }
}
