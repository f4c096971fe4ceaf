//! How a process ends when it cannot simply return: by a signal, a panic, exhausted memory or an endless wait.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::RefCell;
use std::fmt::{self, Arguments, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{env, mem, panic, ptr, thread};

use crate::{Cause, Error, Launch, Launcher};

/// How long the ranks have to stop by themselves after a signal, which they see at their next collective call.
const TIME_TO_STOP: Duration = Duration::from_secs(3);
/// More than the stack of a new thread.
const ROOM_FOR_A_THREAD: usize = 4_000_000;

static STAGE: Mutex<&str> = Mutex::new("");
static STOP_REQUEST: OnceLock<Error> = OnceLock::new();
static PANIC_PLACE: OnceLock<String> = OnceLock::new();
static CLEAN_UP: OnceLock<fn()> = OnceLock::new();
static HAS_TOLD: AtomicBool = AtomicBool::new(false);

thread_local! {
    static STOP_FLAG: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Has this thread's collective calls fail whenever the `flag` is set, so that another thread can stop its work.
/// Returns the flag that it watched before.
pub fn watch_stop_flag(flag: Option<Arc<AtomicBool>>) -> Option<Arc<AtomicBool>> {
    STOP_FLAG.replace(flag)
}

pub(crate) fn stop_by_flag() -> Option<Error> {
    let is_set = STOP_FLAG.try_with(|flag| flag.borrow().as_ref().is_some_and(|flag| flag.load(Relaxed)));
    (is_set == Ok(true)).then(|| Cause::Interrupted.error(format!("{Process} was stopped by its caller")))
}

/// Names what the program does now, such as "assembling", for the messages of faults.
pub fn set_stage(name: &'static str) {
    if let Ok(mut stage) = STAGE.lock() {
        *stage = name;
    }
}

/// Has `clean_up` called if the process must end without running destructors. It must not allocate. The first one
/// stays.
pub fn before_forced_end(clean_up: fn()) {
    CLEAN_UP.get_or_init(|| clean_up);
}

/// Displays ` while STAGE`, if there is one.
pub(crate) struct WhileInStage;

impl Display for WhileInStage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match STAGE.lock() {
            Ok(stage) if !stage.is_empty() => write!(f, " while {stage}"),
            _ => Ok(()),
        }
    }
}

/// Takes over signals and panics. It must come before all other threads, which inherit the mask.
///
/// The signals are blocked and waited for, not handled: METIS puts a handler of its own on SIGTERM,
/// which would jump out of whatever thread it met. A blocked SIGXFSZ makes the write fail instead.
pub fn supervise() {
    // SAFETY: a set of signals is plain data, and the calls only fill and read it.
    let stopping = unsafe {
        let mut stopping: libc::sigset_t = mem::zeroed();
        libc::sigemptyset(&mut stopping);
        libc::sigaddset(&mut stopping, libc::SIGINT);
        libc::sigaddset(&mut stopping, libc::SIGTERM);
        let mut blocked = stopping;
        libc::sigaddset(&mut blocked, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, ptr::null_mut());
        stopping
    };
    // If all ranks got the signal, rank 0 is the first to end them.
    let grace_period = TIME_TO_STOP * if Launch::holds_root() { 1 } else { 2 };
    let watch = move || {
        let mut signal = 0;
        // SAFETY: both pointers are to live values.
        unsafe { libc::sigwait(&stopping, &mut signal) };
        let name = if signal == libc::SIGINT { "SIGINT (Ctrl-C)" } else { "SIGTERM" };
        let error = STOP_REQUEST
            .get_or_init(|| Cause::Interrupted.error(format!("{Process} was stopped by {name}{WhileInStage}")));
        thread::sleep(grace_period);
        end(error.status(), format_args!("{error}"))
    };
    if let Err(error) = thread::Builder::new().spawn(watch) {
        end(1, format_args!("{Process} cannot start a thread ({error}); raise the limit on processes or memory"));
    }

    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        // A thread that gets no stack causes a panic, which the standard library may turn into an abort.
        if !can_map(ROOM_FOR_A_THREAD) {
            out_of_memory(ROOM_FOR_A_THREAD);
        }
        if let Some(place) = panic.location() {
            PANIC_PLACE.get_or_init(|| format!(" at {place}"));
        }
        if env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0") {
            usual(panic);
        }
    }));
}

fn can_map(bytes: usize) -> bool {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and nothing uses it before it is undone.
    unsafe {
        let mapping = libc::mmap(ptr::null_mut(), bytes, access, kind, -1, 0);
        mapping != libc::MAP_FAILED && libc::munmap(mapping, bytes) == 0
    }
}

/// Runs METIS, and undoes what it does to the process. It seeds `rand`, and puts back the handlers of SIGTERM
/// and SIGABRT with `signal`, which loses their flags and masks.
pub fn shielded_from_metis<T>(work: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        fn initstate(seed: u32, state: *mut u32, bytes: usize) -> *mut u32;
        fn setstate(state: *mut u32) -> *mut u32;
    }
    // SAFETY: the first calls read the handlers and the generator, and the last restore what was read.
    unsafe {
        let mut kept = [libc::SIGTERM, libc::SIGABRT].map(|signal| (signal, mem::zeroed::<libc::sigaction>()));
        kept.iter_mut().for_each(|(signal, action)| _ = libc::sigaction(*signal, ptr::null(), action));
        let mut generator = [0; 32];
        let callers_generator = initstate(1, generator.as_mut_ptr(), size_of_val(&generator));
        let result = work();
        setstate(callers_generator);
        kept.iter().for_each(|(signal, action)| _ = libc::sigaction(*signal, action, ptr::null_mut()));
        result
    }
}

/// Displays this process's rank, if it has one.
struct Process;

impl Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match Launcher::find() {
            Some(launcher) => write!(f, "rank {}", launcher.rank),
            None => f.write_str("the program"),
        }
    }
}

pub(crate) fn stop_request() -> Option<Error> {
    STOP_REQUEST.get().cloned()
}

pub(crate) fn panicked(rank: usize, panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    let place = PANIC_PLACE.get().map_or("", String::as_str);
    Cause::Internal
        .error(format!("rank {rank} panicked{WhileInStage}{place}: {}", text.unwrap_or("there is no message")))
}

/// Ends all ranks. For an allocator to call, so it allocates nothing.
pub fn out_of_memory(bytes: usize) -> ! {
    let (megabytes, cure) = (bytes.div_ceil(1_000_000), "solve a smaller problem, or use more nodes");
    end(1, format_args!("{Process} is out of memory{WhileInStage}, on asking for {megabytes} MB more; {cure}"))
}

/// Whether the caller is the first to ask, and so the one to tell why the process ends.
pub(crate) fn is_first_to_tell() -> bool {
    !HAS_TOLD.swap(true, Relaxed)
}

/// Writes a line in one piece, over a terminal's line of progress, and without allocating.
pub(crate) fn print(text: Arguments) {
    let mut line = [0; 4096];
    let (clear, mut rest) = (if io::stderr().is_terminal() { "\r\x1b[K" } else { "" }, &mut line[..]);
    writeln!(rest, "{clear}{text}").ok();
    let unused = rest.len();
    io::stderr().write_all(&line[..line.len() - unused]).ok();
}

/// Ends all ranks by force, from any thread, and leaves no unfinished file.
pub(crate) fn end(status: u8, cause: Arguments) -> ! {
    // SAFETY: it only sets a timer, whose signal ends the process if a disk or a launcher blocks the rest.
    unsafe { libc::alarm(5) };
    if is_first_to_tell() {
        print(format_args!("error: {cause}"))
    } else {
        thread::sleep(Duration::from_secs(1))
    }
    if let Some(clean_up) = CLEAN_UP.get() {
        clean_up();
    }
    #[cfg(feature = "mpi")]
    crate::mpi::abort(status.into());
    // SAFETY: unlike `exit`, it runs no destructors under the threads that are still at work.
    unsafe { libc::_exit(status.into()) }
}

/// Ends this process, and under MPI all others.
pub fn abort(status: i32) -> ! {
    #[cfg(feature = "mpi")]
    crate::mpi::abort(status);
    std::process::exit(status)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_callers_random_numbers_go_on_after_metis() {
        // SAFETY: no other test uses the generator.
        let second = |between: fn()| unsafe {
            libc::srand(7);
            libc::rand();
            between();
            libc::rand()
        };
        // SAFETY: as above.
        assert_eq!(second(|| super::shielded_from_metis(|| unsafe { libc::srand(4321) })), second(|| ()));
    }
}
