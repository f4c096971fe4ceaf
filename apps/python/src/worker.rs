//! The one thread that does all the work, while callers wait without the GIL.
//!
//! A set-up cannot change threads, a GPU cannot serve two at once, and opening one must not change
//! the caller's current CUDA device. So this thread owns them all, and Python holds only numbers.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, mem, process, thread};

use halogrid::machine::Launcher;
use halogrid::process::{Listener, watch_stop_flag};
use halogrid::{Cause, Comm, Device, Error, Result};
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::import_exception;
use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;
use tracing::{Event, Level};

use crate::journal::Journal;

import_exception!(halogrid._errors, InputError);
import_exception!(halogrid._errors, NotConvergedError);
import_exception!(halogrid._errors, MachineError);

const STACK_BYTES: usize = 8 << 20;

/// How often a waiting caller looks for Ctrl-C, and shows the progress.
const TICK: Duration = Duration::from_millis(100);

/// After this long without a call, the worker returns its free memory, which Python cannot use.
const IDLE_TIME: Duration = Duration::from_secs(1);

/// What lasts from call to call.
#[derive(Default)]
pub(crate) struct State {
    /// By kind and number.
    pub(crate) devices: HashMap<(String, usize), Device>,
    /// Those that several ranks have opened together, each with those ranks and its kind and number.
    shared_devices: Vec<(Comm, (String, usize), Device)>,
    /// Set-ups, solutions and the like, by the keys of `_handles.py`.
    objects: HashMap<u64, Box<dyn Any>>,
}

impl State {
    /// The device of this kind and number, which stays open for later calls. The ranks of a node take its GPUs in turn,
    /// from that number on. Collective.
    pub(crate) fn device(&mut self, name: &(String, usize), comm: &Comm) -> Result<Device> {
        let open = || Device::open_numbered(name.0.parse()?, comm, name.1 + comm.node_rank());
        if comm.size() == 1 {
            let device = self.devices.get(name).cloned().map_or_else(open, Ok)?;
            self.devices.insert(name.clone(), device.clone());
            return Ok(device);
        }
        if let Some((.., device)) = self.shared_devices.iter().find(|own| own.0.is(comm) && own.1 == *name) {
            return Ok(device.clone());
        }
        open().inspect(|device| self.shared_devices.push((comm.clone(), name.clone(), device.clone())))
    }

    pub(crate) fn keep(&mut self, key: u64, object: impl Any) {
        self.objects.insert(key, Box::new(object));
    }

    pub(crate) fn find<T: Any>(&mut self, key: u64) -> Result<&mut T> {
        self.objects.get_mut(&key).and_then(|object| object.downcast_mut()).ok_or_else(closed)
    }

    pub(crate) fn take<T: Any>(&mut self, key: u64) -> Result<Box<T>> {
        self.objects.remove(&key).and_then(|object| object.downcast().ok()).ok_or_else(closed)
    }
}

fn closed() -> Error {
    Error::Input(
        "the object is closed, belongs to another process, or is used from within a solve's callback; make a new one"
            .into(),
    )
}

/// Does `work` with the worker's state. A job within a callback gets an empty one if the outer job holds that.
pub(crate) fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    STATE.with(|state| match state.try_borrow_mut() {
        Ok(mut state) => work(&mut state),
        Err(_) => work(&mut State::default()),
    })
}

#[pyfunction]
pub(crate) fn close(py: Python, key: u64) -> PyResult<()> {
    let remove = move |state: &mut State| drop(state.objects.remove(&key));
    // The garbage collector may come while this thread's own job is under way.
    if IS_WAITING.get() {
        queue()?.send(Box::new(move || with_state(remove))).ok();
        return Ok(());
    }
    call(py, move |state| {
        remove(state);
        Ok(())
    })
}

type Job = Box<dyn FnOnce() + Send>;

/// What a job wants its caller to do.
struct Question {
    action: Box<dyn FnOnce(Python) -> PyResult<()> + Send>,
    /// Takes the calls that the action makes. The job goes on when it is dropped.
    queue: Sender<Job>,
}

thread_local! {
    /// On the worker: its state, and the way to the caller of its present job.
    static STATE: RefCell<State> = RefCell::default();
    static CALLER: RefCell<Option<Sender<Question>>> = const { RefCell::new(None) };
    /// On a caller's thread: whether it is within a call, and the queue of the question that it is answering.
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
    static INNER_QUEUE: RefCell<Option<Sender<Job>>> = const { RefCell::new(None) };
}

/// Does `work` on the worker, after all earlier calls. Its warnings and errors become Python's, and Ctrl-C stops it.
pub(crate) fn call<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    call_showing(py, None, || with_state(work))
}

/// The same for work that does not hold the state. Meanwhile `show` is called with a line on its progress.
pub(crate) fn call_showing<T: Send + 'static>(
    py: Python,
    show: Option<&Bound<PyAny>>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let ((answer, answered), (caller, questions)) = (channel(), channel());
    let (journal, stop) = (Journal::default(), Arc::new(AtomicBool::new(false)));
    let (job_journal, job_stop) = (journal.clone(), stop.clone());
    let job = move || {
        let (outer_caller, outer_stop) = (CALLER.replace(Some(caller)), watch_stop_flag(Some(job_stop)));
        let listener = Listener(Level::DEBUG, move |event: &Event| job_journal.note(event));
        let result = catch_unwind(AssertUnwindSafe(|| tracing::subscriber::with_default(listener, work)));
        answer.send(result.ok()).ok();
        watch_stop_flag(outer_stop);
        CALLER.set(outer_caller);
    };
    INNER_QUEUE.with_borrow(Clone::clone).map_or_else(queue, Ok)?.send(Box::new(job)).ok();

    let was_waiting = IS_WAITING.replace(true);
    let tick = || show.map_or(Ok(()), |show| show.call1((journal.progress(),)).map(drop));
    let attended = attend(py, questions, &stop, tick);
    IS_WAITING.set(was_waiting);
    attended?;
    for warning in journal.take_warnings() {
        py.import("warnings")?.call_method1("warn", (warning, py.get_type::<PyRuntimeWarning>(), 2))?;
    }
    let result = match answered.try_recv() {
        Ok(Some(result)) => result,
        Ok(None) => Err(Cause::Internal.error("Halogrid has a bug; please report it with the text on standard error")),
        Err(_) => {
            Err(Cause::Internal.error("Halogrid's threads cannot start; lower RAYON_NUM_THREADS, or raise the limit"))
        }
    };
    result.map_err(|error| match error {
        Error::Input(text) => InputError::new_err(text),
        Error::NotConverged(failure) => NotConvergedError::new_err(failure.message),
        other => MachineError::new_err(other.to_string()),
    })
}

/// Answers a job's questions until it has ended. The first exception sets `stop`, but is returned only after that end,
/// as the job may still use the caller's arrays.
fn attend(
    py: Python,
    mut questions: Receiver<Question>,
    stop: &AtomicBool,
    tick: impl Fn() -> PyResult<()>,
) -> PyResult<()> {
    let (mut outcome, mut last_tick) = (Ok(()), Instant::now());
    loop {
        let waiting = &mut questions;
        match py.detach(move || waiting.recv_timeout(TICK)) {
            Ok(Question { action, queue }) => {
                let outer = INNER_QUEUE.replace(Some(queue));
                outcome = outcome.and_then(|()| action(py));
                stop.store(outcome.is_err(), Relaxed);
                INNER_QUEUE.set(outer);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return outcome,
        }
        if last_tick.elapsed() >= TICK {
            outcome = outcome.and_then(|()| py.check_signals()).and_then(|()| tick());
            stop.store(outcome.is_err(), Relaxed);
            last_tick = Instant::now();
        }
    }
}

/// From within a job, runs `action` on the caller's thread. Its exception stops the job, and is raised in the caller.
pub(crate) fn ask<T: Send + 'static>(action: impl FnOnce(Python) -> PyResult<T> + Send + 'static) -> Result<T> {
    let ((answer, answered), (queue, jobs)) = (channel(), channel::<Job>());
    let action = Box::new(move |py: Python| action(py).map(|value| _ = answer.send(value)));
    let caller = CALLER.with_borrow(Clone::clone);
    let caller = caller.ok_or_else(|| Cause::Internal.error("Python was needed on a thread that has no caller"))?;
    caller.send(Question { action, queue }).ok();
    jobs.into_iter().for_each(|job| job());
    answered.try_recv().map_err(|_| Cause::Interrupted.error("an exception in Python has stopped a rank"))
}

/// A forked process inherits no threads, so it starts a worker and a pool of its own.
fn queue() -> PyResult<Sender<Job>> {
    static WORKER: Mutex<Option<(u32, Sender<Job>)>> = Mutex::new(None);
    let mut worker = WORKER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, queue)) = worker.as_ref().filter(|(owner, _)| *owner == process::id()) {
        return Ok(queue.clone());
    }
    let (queue, jobs) = channel::<Job>();
    let launcher = Launcher::find().filter(|_| env::var_os("RAYON_NUM_THREADS").is_none());
    let serve = move || {
        // Zero leaves the choice to rayon.
        let threads = launcher.map_or(0, Launcher::share_of_cores);
        let Ok(_pool) = ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build() else { return };
        while let Some(job) = next_job(&jobs) {
            job();
        }
    };
    let spawned = thread::Builder::new().name("halogrid".into()).stack_size(STACK_BYTES).spawn(serve);
    spawned.map_err(|error| MachineError::new_err(format!("a thread cannot start: {error}")))?;
    mem::forget(worker.replace((process::id(), queue.clone())));
    Ok(queue)
}

fn next_job(jobs: &Receiver<Job>) -> Option<Job> {
    if let Ok(job) = jobs.recv_timeout(IDLE_TIME) {
        return Some(job);
    }
    halogrid_apps::return_free_memory();
    jobs.recv().ok()
}
