//! Any device with double precision, through OpenCL 1.2.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use halogrid_comm::{Cause, Result};
use opencl3::command_queue::{self as queue, CommandQueue};
use opencl3::context::Context;
use opencl3::error_codes::{CL_DEVICE_NOT_FOUND, ClError};
use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::{self, CL_MEM_READ_WRITE};
use opencl3::types::{CL_BLOCKING, cl_event, cl_mem};

use super::cards::opencl_devices;
use super::explain::Explain;
use super::{Description, Driver, Handle, RawArgument, Threads};
use crate::Card;

/// PoCL 3.1 miscounts its references and aborts if two queues run a kernel at once, on grids of different
/// sizes. So where a process has several queues on its CPU, their kernels take turns.
static CPU: LazyLock<Arc<Mutex<()>>> = LazyLock::new(Arc::default);

/// Intel's runtime for CPUs (2026.2) can crash or spin for ever in its compiler if another thread makes or releases
/// a context, program or kernel meanwhile. So there these calls take turns, as its builds do anyway.
fn compiler_turn(card: &Card) -> Option<MutexGuard<'static, ()>> {
    static COMPILER: Mutex<()> = Mutex::new(());
    let is_fragile = !card.is_gpu() && card.driver.starts_with("Intel");
    is_fragile.then(|| COMPILER.lock().unwrap_or_else(PoisonError::into_inner))
}

pub(crate) struct OpenCl {
    description: Description,
    /// A kernel's handle is its index here.
    kernels: Vec<Compiled>,
    /// By their sources.
    programs: HashMap<String, opencl3::program::Program>,
    // Released by hand, within a `compiler_turn`.
    queue: ManuallyDrop<CommandQueue>,
    context: ManuallyDrop<Context>,
    /// [`CPU`], unless this is a GPU.
    cpu: Option<Arc<Mutex<()>>>,
}

/// A kernel, and the most threads that the device gives one of its groups.
struct Compiled {
    name: &'static str,
    kernel: Kernel,
    most_members: usize,
}

/// Releases the event of a command that was enqueued.
fn enqueued(event: Result<cl_event, i32>, action: &str) -> Result<()> {
    event.map(|event| drop(Event::new(event))).map_err(ClError).during(action)
}

impl OpenCl {
    pub(crate) fn open(card: &Card) -> Result<Self> {
        let device = opencl_devices().get(card.number).copied();
        let device = device.ok_or(ClError(CL_DEVICE_NOT_FOUND)).during("open the device")?;
        let turn = compiler_turn(card);
        let context = Context::from_device(&device).during("open the device")?;
        let queue = CommandQueue::create_default(&context, 0).during("make a queue")?;
        // A CPU's is the same on all nodes.
        let has_uuid = card.is_gpu() && device.extensions().is_ok_and(|all| all.contains("cl_khr_device_uuid"));
        let description = Description {
            card: card.clone(),
            compiler: device.opencl_c_version().during("describe the device")?.trim().into(),
            uuid: has_uuid.then(|| device.uuid_khr().ok()).flatten(),
            // A kernel's own needs come out of the same memory.
            shared_bytes: (device.local_mem_size().during("describe the device")? as usize).min(48 << 10) - 1024,
            has_warps: false,
        };
        let cpu = (!card.is_gpu()).then(|| CPU.clone());
        let (queue, context) = (ManuallyDrop::new(queue), ManuallyDrop::new(context));
        drop(turn);
        Ok(Self { description, kernels: Vec::new(), programs: HashMap::new(), queue, context, cpu })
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
        Ok(memory.map_err(ClError).during("allocate memory")? as Handle)
    }

    unsafe fn free(&mut self, memory: Handle) {
        // SAFETY: the trait's contract. OpenCL keeps the memory until queued work is done with it.
        unsafe { memory::release_mem_object(memory as cl_mem) }.ok();
    }

    unsafe fn clear(&mut self, memory: Handle, bytes: usize) -> Result<()> {
        // A driver may fill with a thread for each copy of the pattern, whose size must divide the memory's.
        let (zero, size) = (std::ptr::from_ref(&0_u128).cast(), 1 << bytes.trailing_zeros().min(4));
        // SAFETY: the trait's contract. The pattern is copied before the call returns.
        enqueued(
            unsafe { queue::enqueue_fill_buffer(self.queue.get(), memory as cl_mem, zero, size, 0, bytes, 0, null()) },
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

    fn load(&mut self, sources: &[String]) -> Result<()> {
        // That simulator cannot run what LLVM makes of `restrict` in an inlined function.
        let options = if self.description.card.driver.starts_with("Oclgrind") { "-w -Drestrict=" } else { "-w" };
        for source in sources {
            if let Entry::Vacant(place) = self.programs.entry(source.clone()) {
                let _turn = compiler_turn(&self.description.card);
                let built = opencl3::program::Program::create_and_build_from_source(&self.context, source, options);
                place.insert(built.map_err(|log| {
                    Cause::Device
                        .error(format!("OpenCL cannot compile a kernel; try a newer driver, or --device cpu\n{log}"))
                })?);
            }
        }
        Ok(())
    }

    fn kernel(&mut self, source: &str, name: &'static str) -> Result<Handle> {
        self.load(&[source.into()])?;
        let _turn = compiler_turn(&self.description.card);
        let kernel = Kernel::create(&self.programs[source], name).during("find a kernel")?;
        let most_members = kernel.get_work_group_size(self.context.default_device()).during("describe a kernel")?;
        self.kernels.push(Compiled { name, kernel, most_members });
        Ok(self.kernels.len() as Handle - 1)
    }

    unsafe fn launch(&mut self, kernel: Handle, threads: Threads, arguments: &[RawArgument]) -> Result<()> {
        let (commands, Compiled { name, kernel, most_members }) = (self.queue.get(), &self.kernels[kernel as usize]);
        if threads.members > *most_members {
            return Err(Cause::Device.error(format!(
                "the kernel `{name}` needs work-groups of {}, but {} gives it {most_members}; try a newer driver, or \
                 --device cpu",
                threads.members, self.description.card
            )));
        }
        let turn = self.cpu.as_ref().filter(|cpu| Arc::strong_count(cpu) > 2).map(|cpu| cpu.lock());
        // SAFETY: the trait's contract. OpenCL copies the arguments and sizes before it returns.
        unsafe {
            for (index, argument) in (0..).zip(arguments) {
                match *argument {
                    RawArgument::Memory(memory) => kernel.set_arg(index, &(memory as cl_mem)),
                    RawArgument::Word(value) => kernel.set_arg(index, &value),
                    RawArgument::DoubleWord(value) => kernel.set_arg(index, &value),
                }
                .during("pass an argument")?;
            }
            if threads.shared_bytes > 0 {
                kernel
                    .set_arg_local_buffer(arguments.len() as u32, threads.shared_bytes)
                    .during("reserve local memory")?;
            }
            let total = threads.groups * threads.members;
            enqueued(
                queue::enqueue_nd_range_kernel(commands, kernel.get(), 1, null(), &total, &threads.members, 0, null()),
                "launch a kernel",
            )?;
        }
        turn.map_or(Ok(()), |_turn| self.queue.finish().during("run a kernel"))
    }

    fn flush(&mut self) -> Result<()> {
        self.queue.flush().during("run a kernel")
    }

    fn synchronize(&mut self) -> Result<()> {
        self.queue.finish().during("run a kernel")
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        self.synchronize().ok();
        let _turn = compiler_turn(&self.description.card);
        self.kernels.clear();
        self.programs.clear();
        // SAFETY: this is the only release of each, and nothing uses them after it.
        unsafe {
            ManuallyDrop::drop(&mut self.queue);
            ManuallyDrop::drop(&mut self.context);
        }
    }
}
