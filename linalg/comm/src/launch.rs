//! Starting ranks, and sharing a node's cores among them.

use std::ffi::OsString;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread;

use rayon::ThreadPoolBuilder;

use crate::comm::Place;
use crate::transport::Channels;
use crate::{Comm, Error, Result, ensure_input};

/// The most ranks, and the most threads of all ranks together, in one process.
const MAX_THREADS: usize = 4096;

/// How to start the ranks of a program: as threads, or as the processes that `mpirun` made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    ranks: Option<usize>,
    threads: Option<usize>,
}

impl Launch {
    /// One rank, or those of `mpirun`, sharing the cores of their node.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs this many ranks as threads of this process.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// Gives each rank this many threads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Whether this process holds rank 0. It can tell before the ranks have started.
    #[doc(hidden)]
    pub fn holds_root() -> bool {
        launcher_rank().is_none_or(|rank| rank == "0")
    }

    /// Runs `program` on every rank, and returns its results on the ranks of this process.
    pub fn run<T: Send>(self, program: impl Fn(&Comm) -> Result<T> + Sync) -> Result<Vec<T>> {
        let (ranks, threads) = (self.ranks.unwrap_or(1), self.threads.unwrap_or(1));
        ensure_input!(
            (1..=MAX_THREADS).contains(&ranks.saturating_mul(threads)),
            "{ranks} ranks of {threads} threads cannot run: use from 1 to {MAX_THREADS} threads in all"
        );
        if let Some(world) = mpi_world()? {
            ensure_input!(
                self.ranks.is_none_or(|ranks| ranks == world.size()),
                "{ranks} ranks were asked for, but MPI started {}; leave out --ranks under mpirun",
                world.size()
            );
            return Ok(vec![self.run_rank(world, &program)?]);
        }
        thread::scope(|scope| {
            let program = &program;
            let launch = self.threads(self.threads.unwrap_or((usable_cores() / ranks).max(1)));
            let spawn = |comm| scope.spawn(move || launch.run_rank(comm, program));
            let running: Vec<_> = thread_ranks(ranks).map(spawn).collect();
            let ended = running.into_iter().map(|rank| rank.join().unwrap_or_else(|panic| resume_unwind(panic)));
            ended.collect::<Vec<_>>().into_iter().collect()
        })
    }

    fn run_rank<T: Send>(self, comm: Comm, program: &(impl Fn(&Comm) -> Result<T> + Sync)) -> Result<T> {
        let threads = self.threads.unwrap_or_else(|| comm.share_of_cores());
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .map_err(|error| Error::System(format!("{threads} threads cannot start ({error}); ask for fewer")));
        let result = pool.and_then(|pool| pool.install(|| program(&comm)));
        // The result may hold on to the link, so dropping it would be too late.
        comm.link().leave(result.as_ref().err().cloned());
        result
    }
}

impl Comm {
    /// The ranks that `mpirun` started, or this process alone. Call it once in a program.
    pub fn world() -> Result<Self> {
        let Some(world) = mpi_world()? else { return Ok(Self::alone()) };
        // This fails only if the program has set up rayon itself, and then its choice stands.
        ThreadPoolBuilder::new().num_threads(world.share_of_cores()).build_global().ok();
        Ok(world)
    }

    /// The ranks of a communicator of a program that has started MPI itself. Collective.
    ///
    /// # Safety
    ///
    /// `comm` points to an `MPI_Comm`, and MPI lets the threads that use the result call it.
    #[doc(hidden)]
    #[allow(unsafe_code, unused_variables)]
    pub unsafe fn from_mpi(comm: *const std::ffi::c_void) -> Result<Self> {
        #[cfg(feature = "mpi")]
        // SAFETY: the caller's contract.
        return unsafe { crate::mpi::Mpi::join(comm.cast()) }.map(|(mpi, place)| Self::new(mpi, place));
        #[cfg(not(feature = "mpi"))]
        Err(Error::Input("this library was built without MPI; build it with `--features mpi`".into()))
    }

    /// An MPI process's share of its node's cores, within those that it is bound to.
    #[doc(hidden)]
    pub fn share_of_cores(&self) -> usize {
        (system_count(libc::_SC_NPROCESSORS_ONLN) / self.link().place.node_size).clamp(1, usable_cores())
    }

    /// A single rank, for work that needs no other.
    pub fn alone() -> Self {
        thread_ranks(1).next().expect("one rank was asked for")
    }

    /// Refuses `job` if a node, or its container, cannot give each of its ranks this many `bytes`.
    #[doc(hidden)]
    pub fn ensure_memory(&self, bytes: f64, job: &str) -> Result<()> {
        let needed = bytes * self.link().place.node_size as f64;
        let physical = system_count(libc::_SC_PHYS_PAGES) * system_count(libc::_SC_PAGESIZE);
        let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
        let memory = physical.min(container.trim().parse().unwrap_or(usize::MAX));
        self.together(|| {
            ensure_input!(
                needed <= memory as f64,
                "{job} needs {:.1} GB of memory on a machine that has {:.1} GB; solve a smaller \
                 problem, or use more nodes",
                needed / 1e9,
                memory as f64 / 1e9
            );
            Ok(())
        })
    }
}

fn thread_ranks(size: usize) -> impl Iterator<Item = Comm> {
    let place = move |rank| Place { rank, size, node_rank: rank, node_size: size };
    (0..).zip(Channels::connect(size)).map(move |(rank, channels)| Comm::new(channels, place(rank)))
}

/// The rank that an MPI launcher gave this process.
fn launcher_rank() -> Option<OsString> {
    ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"].iter().find_map(std::env::var_os)
}

/// MPI starts only under a launcher: on its own it would add a daemon and a delay to every run.
fn mpi_world() -> Result<Option<Comm>> {
    if launcher_rank().is_none() {
        return Ok(None);
    }
    #[cfg(feature = "mpi")]
    return crate::mpi::Mpi::start().map(|(mpi, place)| Some(Comm::new(mpi, place)));
    #[cfg(not(feature = "mpi"))]
    Err(Error::Input(
        "an MPI launcher started this program, which was built without MPI; \
         build it with `--features mpi`, or start it directly with --ranks"
            .into(),
    ))
}

/// Ends this process, and under MPI all others.
pub fn abort(status: i32) -> ! {
    #[cfg(feature = "mpi")]
    crate::mpi::abort(status);
    std::process::exit(status)
}

fn usable_cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

#[allow(unsafe_code)]
fn system_count(name: libc::c_int) -> usize {
    // SAFETY: `sysconf` only reads a number.
    unsafe { libc::sysconf(name) }.max(1) as usize
}
