//! Ranks that are MPI processes: starting, joining and ending MPI.
//!
//! The calls are to the C interface, as the `mpi` crate's own ones drop its error codes.
#![allow(unsafe_code)]

mod messages;

use std::ffi::{CStr, c_int};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, mem, thread};

use mpi::environment::{is_finalized, is_initialized};
use mpi::{Threading, ffi};

use self::messages::Mpi;
use crate::comm::Place;
use crate::{Cause, Comm, Error, Result, ensure_input, process};

/// MPI runs at the level `Serialized`: any thread may call it, but only the one that holds this.
static TURN: Mutex<()> = Mutex::new(());

fn turn() -> Result<MutexGuard<'static, ()>> {
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    ensure_input!(!is_finalized(), "MPI has ended; call MPI_Finalize after the last solve");
    Ok(turn)
}

/// `call!(MPI_Function(arguments...))` gives its code as a `Result`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::mpi::checked(stringify!($function), ffi::$function($($argument),*))
    };
}
use call;

fn checked(function: &str, code: c_int) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    let (mut text, mut length) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: the text has the room that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    Err(Cause::Communication.error(format!("{function} failed: {text}")))
}

/// The thread that starts MPI, and that the standard wants to end it too. A caller can give up waiting for it.
struct Keeper {
    end: Sender<()>,
    progress: Receiver<Result<()>>,
    timeout: f64,
}

impl Keeper {
    fn start(timeout: f64) -> Result<Self> {
        let ((end, may_end), (report, progress)) = (channel(), channel());
        let keep = move || {
            let start = |_turn| {
                let (universe, level) = mpi::initialize_with_threading(Threading::Serialized)
                    .ok_or_else(|| Error::Input("MPI can start only once; make one world and clone it".into()))?;
                let lacking = "this MPI lacks MPI_THREAD_SERIALIZED; use a build of it with thread support";
                (level >= Threading::Serialized).then_some(universe).ok_or_else(|| Cause::Communication.error(lacking))
            };
            let ended = turn().and_then(start).and_then(|universe| {
                report.send(Ok(())).ok();
                may_end.recv().ok();
                turn().map(|_turn| drop(universe))
            });
            report.send(ended).ok();
        };
        // As much stack as a main thread has.
        let spawned = thread::Builder::new().stack_size(8 << 20).spawn(keep);
        spawned.map_err(|error| Cause::Communication.error(format!("a thread for MPI cannot start: {error}")))?;
        let keeper = Self { end, progress, timeout };
        keeper.wait("MPI_Init").map(|()| keeper)
    }

    fn wait(&self, function: &str) -> Result<()> {
        match self.progress.recv_timeout(patience(self.timeout)) {
            Err(RecvTimeoutError::Timeout) => give_up(function, self.timeout),
            outcome => outcome.unwrap_or_else(|_| Err(Cause::Communication.error(format!("{function} failed")))),
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.end.send(()).ok();
        self.wait("MPI_Finalize").ok();
    }
}

/// How long starting and ending may take. A launcher needs some time, however short the timeout.
fn patience(timeout: f64) -> Duration {
    Duration::try_from_secs_f64(timeout.max(60.0)).unwrap_or(Duration::MAX)
}

fn give_up(function: &str, timeout: f64) -> ! {
    let seconds = patience(timeout).as_secs();
    let cure = "check that all ranks are running and can reach each other, or raise HALOGRID_TIMEOUT (seconds)";
    process::end(1, format_args!("{function} has not returned after {seconds} s; {cure}"))
}

/// Starts MPI, for as long as the result lives.
pub(crate) fn start(timeout: f64) -> Result<Comm> {
    let keeper = Keeper::start(timeout)?;
    // SAFETY: MPI is running.
    unsafe { connect(ffi::RSMPI_COMM_WORLD, Some(keeper), timeout) }
}

/// # Safety
///
/// `comm` points to a communicator.
pub(crate) unsafe fn join(comm: *const ffi::MPI_Comm, timeout: f64) -> Result<Comm> {
    ensure_input!(is_running(), "MPI is not running; call MPI_Init first");
    // SAFETY: the caller's contract.
    unsafe { connect(*comm, None, timeout) }
}

unsafe fn connect(given: ffi::MPI_Comm, keeper: Option<Keeper>, timeout: f64) -> Result<Comm> {
    let turn = turn()?;
    // SAFETY: `given` is a communicator, and each pointer is to a live value of the type that the call writes.
    let (own, place) = unsafe {
        let (mut own, mut node, mut is_inter) = (ffi::RSMPI_COMM_NULL, ffi::RSMPI_COMM_NULL, 0);
        ensure_input!(given != own, "the communicator is MPI_COMM_NULL; leave the call out on ranks outside it");
        call!(MPI_Comm_test_inter(given, &mut is_inter))?;
        ensure_input!(is_inter == 0, "this is an intercommunicator; merge it with MPI_Intercomm_merge");
        call!(MPI_Comm_dup(given, &mut own))?;
        // After a failure of MPI itself no vote can be trusted, whatever handler the program has chosen.
        call!(MPI_Comm_set_errhandler(own, ffi::RSMPI_ERRORS_ARE_FATAL))?;
        call!(MPI_Comm_split_type(own, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL, &mut node))?;
        let (mut rank, mut size, mut node_rank, mut node_size) = (0, 0, 0, 0);
        call!(MPI_Comm_rank(own, &mut rank)).and(call!(MPI_Comm_size(own, &mut size)))?;
        call!(MPI_Comm_rank(node, &mut node_rank)).and(call!(MPI_Comm_size(node, &mut node_size)))?;
        call!(MPI_Comm_free(&mut node))?;
        let [rank, size, node_rank, node_size] = [rank, size, node_rank, node_size].map(|number| number as usize);
        (own, Place { rank, size, node_rank, node_size })
    };
    let mpi = Mpi::new(own, takes_cuda_memory(), timeout, keeper);
    drop(turn);
    Ok(Comm::new(mpi, place, timeout))
}

/// Open MPI and MPICH have a function for it, which no standard names; Cray's MPI has a variable. Before
/// version 5, Open MPI's function tells only how it was built, and not whether the support is switched off.
fn takes_cuda_memory() -> bool {
    let is_set = |name, value| env::var_os(name).is_some_and(|found| found == value);
    // SAFETY: where the symbols exist they have these types, and MPI is running.
    let reports = || unsafe {
        let [query, switch] = [c"MPIX_Query_cuda_support", c"opal_cuda_support"]
            .map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        let query = mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> c_int>>(query);
        switch.cast::<bool>().as_ref() != Some(&false) && query.is_some_and(|query| query() == 1)
    };
    let is_cray = library().contains("CRAY");
    !is_set("HALOGRID_CUDA_MPI", "0") && if is_cray { is_set("MPICH_GPU_SUPPORT_ENABLED", "1") } else { reports() }
}

/// The first phrase of its account of itself.
pub(crate) fn library() -> String {
    let account = mpi::environment::library_version().unwrap_or_default();
    Vec::from_iter(account.split([',', '\n', '\0']).take(1).flat_map(str::split_whitespace)).join(" ")
}

fn is_running() -> bool {
    is_initialized() && !is_finalized()
}

/// Returns if MPI is not running, or if another thread is stuck in it.
pub(crate) fn abort(status: i32) {
    // A launcher may drop the output that it has not yet passed on.
    let pause = |milliseconds| thread::sleep(Duration::from_millis(milliseconds));
    if is_running()
        && let Some(_turn) = (0..1000).find_map(|_| TURN.try_lock().map_err(|_| pause(1)).ok())
    {
        pause(100);
        // SAFETY: MPI is running, and it is this thread's turn.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status) };
    }
}
