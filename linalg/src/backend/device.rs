//! Choosing where the solver runs.

use std::{env, fmt, fs};

use halogrid_comm::{Comm, Result};
use halogrid_gpu::{Card, Gpu, Interface};

/// Where arrays lie and where a solver runs: this rank's cores, or its GPU.
///
/// The ranks of a node take its best GPUs in turn. Displayed, it is `cpu`, `cuda` or `opencl`, and then
/// the hardware's name.
#[derive(Clone)]
pub struct Device(pub(super) Option<Gpu>);

/// Which of [`Device`]'s constructors to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// [`Device::best`]
    Best,
    /// [`Device::cpu`]
    Cpu,
    /// [`Device::cuda`]
    Cuda,
    /// [`Device::opencl`]
    OpenCl,
}

/// Which of a node's devices a rank takes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    /// By its place among the node's ranks.
    InTurn(usize),
    /// By the number that a caller knows from CUDA.
    Numbered(usize),
}

impl Place {
    pub(super) fn try_first(self, choice: Choice) -> Result<Option<Gpu>> {
        let named = |interface: Interface| self.open(interface, &interface.cards()?).map(Some);
        match choice {
            Choice::Best => self.any_gpu(Interface::Cuda),
            Choice::Cuda => named(Interface::Cuda),
            Choice::OpenCl => named(Interface::OpenCl),
            Choice::Cpu => Ok(None),
        }
    }

    /// `None` if there is no GPU, and an error if there is one that cannot be used.
    fn any_gpu(self, interface: Interface) -> Result<Option<Gpu>> {
        let gpus = Vec::from_iter(interface.cards()?.into_iter().filter(Card::is_gpu));
        (!gpus.is_empty()).then(|| self.open(interface, &gpus)).transpose()
    }

    fn open(self, interface: Interface, cards: &[Card]) -> Result<Gpu> {
        Gpu::open(match self {
            Self::Numbered(number) if interface == Interface::Cuda && !cards.is_empty() => &cards[number % cards.len()],
            Self::InTurn(turn) | Self::Numbered(turn) => interface.choose(cards, turn)?,
        })
    }
}

impl Device {
    /// CUDA if every rank has it, else a GPU through OpenCL if every rank has one, else the CPU. A warning
    /// tells why a GPU is passed over.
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

    /// That of a `choice`.
    pub fn open(choice: Choice, comm: &Comm) -> Result<Self> {
        let place = Place::InTurn(comm.node_rank());
        Self::agreed(choice, comm, place, place.try_first(choice))
    }

    /// Opens the GPU with this number on this rank's node.
    pub fn open_numbered(choice: Choice, comm: &Comm, number: usize) -> Result<Self> {
        let place = Place::Numbered(number);
        Self::agreed(choice, comm, place, place.try_first(choice))
    }

    /// What all ranks can use, after each has tried its first choice.
    pub(super) fn agreed(choice: Choice, comm: &Comm, place: Place, opened: Result<Option<Gpu>>) -> Result<Self> {
        if choice != Choice::Best {
            return Self(comm.together(|| opened)?).shared_among(comm);
        }
        let mut reasons = Vec::new();
        let mut if_all_have = |interface: Interface, opened: Result<Option<Gpu>>| {
            let has_one = matches!(opened, Ok(Some(_)));
            let on_rank = if comm.size() > 1 { format!("on rank {}, ", comm.rank()) } else { String::new() };
            let fault = opened.as_ref().err().map(|error| format!("{on_rank}{error}"));
            let lack = (!has_one).then(|| format!("rank {} has no GPU", comm.rank()));
            let (any, fault, lack) =
                comm.all_reduce((has_one, fault, lack), |a, b| (a.0 || b.0, a.1.or(b.1), a.2.or(b.2)))?;
            let gpu = opened.ok().flatten().filter(|_| lack.is_none());
            reasons.extend(fault.or(lack.filter(|_| any)).map(|reason| (interface, reason)));
            Ok(gpu)
        };
        let device = Self(match if_all_have(Interface::Cuda, opened)? {
            None => if_all_have(Interface::OpenCl, place.any_gpu(Interface::OpenCl))?,
            cuda => cuda,
        });
        for (interface, reason) in reasons.into_iter().filter(|_| comm.is_root()) {
            tracing::warn!("running on {device}, as {interface} cannot be used: {reason}");
        }
        device.shared_among(comm)
    }

    /// Opens this device, on this rank alone.
    pub fn from_card(card: &Card) -> Result<Self> {
        Gpu::open(card).map(Self::from)
    }

    /// The GPU, unless this is the CPU.
    pub fn gpu(&self) -> Option<&Gpu> {
        self.0.as_ref()
    }

    /// Its entry in its interface's list, or `None` for the CPU.
    pub fn card(&self) -> Option<Card> {
        self.gpu().map(Gpu::card)
    }

    /// The name and version of what compiles its kernels, or `None` for the CPU.
    pub fn compiler(&self) -> Option<String> {
        self.gpu().map(Gpu::compiler)
    }

    /// Whether an array of one can be used on the other: both are the CPU, or the GPU was opened once for both.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(own), Some(other)) => own.shares_queue_with(other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    /// Ranks that are threads, and have all opened the same GPU, go on with one queue. Their halos then stay on it.
    fn shared_among(self, comm: &Comm) -> Result<Self> {
        let (Some(own), true) = (&self.0, comm.size() > 1) else { return Ok(self) };
        match comm.all_gather_clones(own.clone())? {
            Some(all) if all.iter().all(|gpu| gpu.is_same_card(own)) => {
                comm.together(|| all[0].share().map(Self::from))
            }
            _ => Ok(self),
        }
    }
}

impl From<Gpu> for Device {
    fn from(gpu: Gpu) -> Self {
        Self(Some(gpu))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(gpu) = &self.0 {
            return f.write_str(&gpu.name());
        }
        let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = text.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        write!(f, "cpu {}", model.map_or(env::consts::ARCH, |(_, name)| name.trim()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
