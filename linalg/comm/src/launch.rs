//! Starting ranks, and ending a program.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use rayon::ThreadPoolBuilder;

use crate::comm::Place;
use crate::node::usable_cores;
use crate::transport::Channels;
use crate::{Cause, Comm, Error, Launcher, Result, ensure_input, process, watchdog};

/// A launcher stops all processes when one has failed. Those that cannot talk to the one that tells
/// why give it this time.
const TIME_TO_TELL: Duration = Duration::from_secs(2);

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
    pub fn holds_root() -> bool {
        Launcher::find().is_none_or(|launcher| launcher.rank == 0)
    }

    /// Runs `program` on every rank, and returns its results on the ranks of this process.
    pub fn run<T: Send>(self, program: impl Fn(&Comm) -> Result<T> + Sync) -> Result<Vec<T>> {
        let (ranks, threads, timeout) = (self.ranks.unwrap_or(1), self.threads.unwrap_or(1), watchdog::timeout()?);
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
            return Ok(vec![self.run_rank(&world, &program)?]);
        }
        // No rank begins before all have a thread, as it would wait for them.
        let (program, all_started) = (&program, &OnceLock::<bool>::new());
        let launch = self.threads(self.threads.unwrap_or((usable_cores() / ranks).max(1)));
        thread::scope(|scope| {
            let spawn = |(rank, channels)| {
                let run = move || launch.run_rank(&thread_rank(channels, rank, ranks, timeout), program);
                thread::Builder::new().spawn_scoped(scope, move || all_started.wait().then(run))
            };
            let running: Result<Vec<_>, _> = Channels::connect(ranks).enumerate().map(spawn).collect();
            all_started.get_or_init(|| running.is_ok());
            let running = running.map_err(|error| no_thread(&format!("one of {ranks} ranks"), error))?.into_iter();
            let ended = running.filter_map(|rank| rank.join().unwrap_or_else(|panic| resume_unwind(panic)));
            ended.collect::<Vec<_>>().into_iter().collect()
        })
    }

    /// Runs a process's whole `program`, and returns its exit status.
    ///
    /// An error or a panic on any rank ends all, as a signal does after [`process::supervise`]. Exactly one rank
    /// passes the error to `tell`. The status is 1 for a fault of the machine, 2 for bad input and 3 for a solve that
    /// did not converge.
    pub fn main(self, program: impl Fn(&Comm) -> Result<()> + Sync, tell: impl Fn(&Error) + Sync) -> u8 {
        let has_begun = AtomicBool::new(false);
        let ended = self.run(|comm| {
            has_begun.store(true, Relaxed);
            comm.link().is_supervised.store(true, Relaxed);
            let verdict = comm.link().leave(comm.catching(|| program(comm)).err());
            // MPI ends after this, and on all ranks together.
            if let Err(error) = &verdict
                && process::is_first_to_tell()
                && (comm.is_root() || Launcher::find().is_none())
            {
                tell(error);
            }
            verdict
        });
        let Err(error) = ended else { return 0 };
        if !has_begun.into_inner() {
            // Where the launcher does not tell the number of ranks, rank 0 may see nothing wrong.
            match Launcher::find() {
                None | Some(Launcher { rank: 0, .. } | Launcher { rank: 1, size: 1, .. }) => tell(&error),
                Some(_) => thread::sleep(TIME_TO_TELL),
            }
        }
        error.status()
    }

    fn run_rank<T: Send>(self, comm: &Comm, program: &(impl Fn(&Comm) -> Result<T> + Sync)) -> Result<T> {
        let threads = self.threads.unwrap_or_else(|| comm.share_of_cores());
        let failed = |error| no_thread(&format!("rank {}", comm.rank()), error);
        let pool = comm.together(|| ThreadPoolBuilder::new().num_threads(threads).build().map_err(failed));
        let result = pool.and_then(|pool| pool.install(|| program(comm)));
        // The result may hold on to the link, so dropping it would be too late.
        comm.link().leave(result.as_ref().err().cloned())?;
        result
    }
}

fn no_thread(of: &str, error: impl std::fmt::Display) -> Error {
    Cause::Communication.error(format!(
        "a thread for {of} cannot start ({error}); use fewer, or raise the limit on processes or memory"
    ))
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
    #[allow(unsafe_code, unused_variables)]
    pub unsafe fn from_mpi(comm: *const std::ffi::c_void) -> Result<Self> {
        #[cfg(feature = "mpi")]
        // SAFETY: the caller's contract.
        return unsafe { crate::mpi::join(comm.cast(), watchdog::timeout()?) };
        #[cfg(not(feature = "mpi"))]
        Err(Error::Input("this library was built without MPI; build it with `--features mpi`".into()))
    }

    /// A single rank, for work that needs no other.
    pub fn alone() -> Self {
        thread_rank(Channels::connect(1).next().expect("one rank was asked for"), 0, 1, f64::INFINITY)
    }
}

fn thread_rank(channels: Channels, rank: usize, size: usize, timeout: f64) -> Comm {
    Comm::new(channels, Place { rank, size, node_rank: rank, node_size: size }, timeout)
}

/// MPI starts only under a launcher: on its own it would add a daemon and a delay to every run.
fn mpi_world() -> Result<Option<Comm>> {
    let Some(launcher) = Launcher::find() else { return Ok(None) };
    #[cfg(feature = "mpi")]
    {
        let world = crate::mpi::start(watchdog::timeout()?)?;
        if world.size() > 1 || !launcher.has_started_several() {
            return Ok(Some(world));
        }
    }
    Err(launcher.mismatch())
}
