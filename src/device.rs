//! Choosing where the solver runs.

use std::panic::resume_unwind;
use std::path::Path;
use std::{env, fmt, fs, thread};

use halogrid_comm::{Comm, Result};
use halogrid_gpu::Gpu;

/// Where a [`Solver`](crate::Solver) sets up and solves: this rank's cores, or its GPU.
///
/// The ranks of a node take its GPUs in turn. Displayed, it is `cpu`, `cuda` or `opencl`, and then
/// the hardware's name.
#[derive(Clone)]
pub struct Device(Option<Gpu>);

/// Which of [`Device`]'s constructors to follow.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Best,
    Cpu,
    Cuda,
    OpenCl,
}

impl Device {
    /// CUDA if every rank has it, else a GPU through OpenCL if every rank has one, else the CPU.
    pub fn best(comm: &Comm) -> Result<Self> {
        Self::open(Choice::Best, comm)
    }

    /// This rank's cores.
    pub fn cpu() -> Self {
        Self(None)
    }

    /// An NVIDIA GPU, or an error that says what is missing.
    pub fn cuda(comm: &Comm) -> Result<Self> {
        Self::open(Choice::Cuda, comm)
    }

    /// A GPU through OpenCL, else any other OpenCL device with double precision.
    pub fn opencl(comm: &Comm) -> Result<Self> {
        Self::open(Choice::OpenCl, comm)
    }

    fn open(choice: Choice, comm: &Comm) -> Result<Self> {
        Self::open_numbered(choice, comm, comm.node_rank())
    }

    /// Opens a device while `work` runs: a CUDA context takes a tenth of a second or more.
    #[doc(hidden)]
    pub fn open_during<T>(choice: Choice, comm: &Comm, work: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        let place = comm.node_rank();
        let (opened, result) = thread::scope(|scope| {
            let (opening, result) = (scope.spawn(move || Self::try_open(choice, place)), work());
            (opening.join().unwrap_or_else(|panic| resume_unwind(panic)), result)
        });
        let result = result?;
        Ok((Self::agreed(choice, comm, place, opened)?, result))
    }

    /// Opens the GPU with this number on this rank's node.
    #[doc(hidden)]
    pub fn open_numbered(choice: Choice, comm: &Comm, place: usize) -> Result<Self> {
        Self::agreed(choice, comm, place, Self::try_open(choice, place))
    }

    fn try_open(choice: Choice, place: usize) -> Result<Option<Gpu>> {
        match choice {
            Choice::Best | Choice::Cuda => Gpu::cuda(place).map(Some),
            Choice::OpenCl => Gpu::opencl(place, true).map(Some),
            Choice::Cpu => Ok(None),
        }
    }

    /// What all ranks can use, after each has tried its first choice.
    fn agreed(choice: Choice, comm: &Comm, place: usize, opened: Result<Option<Gpu>>) -> Result<Self> {
        if choice != Choice::Best {
            return comm.together(|| opened).map(Self);
        }
        if let Err(reason) = &opened
            && Path::new("/dev/nvidiactl").exists()
        {
            tracing::warn!("CUDA is not used: {reason}");
        }
        let if_all_have =
            |gpu: Option<Gpu>| comm.all_reduce(gpu.is_some(), |a, b| a && b).map(|all| gpu.filter(|_| all));
        let gpu = match if_all_have(opened.ok().flatten())? {
            None => if_all_have(Gpu::opencl(place, false).ok())?,
            cuda => cuda,
        };
        Ok(Self(gpu))
    }

    /// The back end, unless that is the CPU.
    #[doc(hidden)]
    pub fn gpu(&self) -> Option<&Gpu> {
        self.0.as_ref()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(gpu) = self.gpu() {
            return f.write_str(&gpu.name());
        }
        let facts = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = facts.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        write!(f, "cpu {}", model.map_or(env::consts::ARCH, |(_, name)| name.trim()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
