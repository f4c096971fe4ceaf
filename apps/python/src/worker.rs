//! The one thread that does all the work, while callers wait without the GIL.
//!
//! A set-up cannot change threads, a GPU cannot serve two at once, and opening one must not change
//! the caller's current CUDA device. So this thread owns them all, and Python holds only numbers.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::{mem, process, thread};

use halogrid::process::Listener;
use halogrid::{Cause, Device, Error, Result};
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::import_exception;
use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;
use tracing::field::Field;
use tracing::{Event, Level};

import_exception!(halogrid._errors, InputError);
import_exception!(halogrid._errors, NotConvergedError);
import_exception!(halogrid._errors, MachineError);

const STACK_BYTES: usize = 8 << 20;

/// What lasts from call to call.
#[derive(Default)]
pub(crate) struct State {
    /// By kind and number.
    pub(crate) devices: HashMap<(String, usize), Device>,
    /// Set-ups, solutions and the like, by the keys of `_handles.py`.
    objects: HashMap<u64, Box<dyn Any>>,
}

impl State {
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
    Error::Input("the object is closed, or belongs to another process; make a new one".into())
}

#[pyfunction]
pub(crate) fn close(py: Python, key: u64) -> PyResult<()> {
    call(py, move |state| {
        state.objects.remove(&key);
        Ok(())
    })
}

type Job = Box<dyn FnOnce(&mut State) + Send>;

/// Does `work` on the worker, after all earlier calls. Its warnings and errors become Python's.
pub(crate) fn call<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let ((answer, answered), (warn, warnings)) = (channel(), channel());
    let job = move |state: &mut State| {
        let pass_on = move |event: &Event| {
            event.record(&mut |_: &Field, message: &dyn Debug| _ = warn.send(format!("{message:?}")));
        };
        let work = || tracing::subscriber::with_default(Listener(Level::WARN, pass_on), || work(state));
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            Err(Cause::Internal.error("Halogrid has a bug; please report it with the text on standard error"))
        });
        answer.send(result).ok();
    };
    queue().map_err(|error| MachineError::new_err(format!("a thread cannot start: {error}")))?.send(Box::new(job)).ok();
    let result = py.detach(move || answered.recv()).unwrap_or_else(|_| {
        Err(Cause::Internal.error("Halogrid's threads cannot start; lower RAYON_NUM_THREADS, or raise the limit"))
    });
    for warning in warnings.try_iter() {
        py.import("warnings")?.call_method1("warn", (warning, py.get_type::<PyRuntimeWarning>(), 2))?;
    }
    result.map_err(|error| match error {
        Error::Input(text) => InputError::new_err(text),
        Error::NotConverged(failure) => NotConvergedError::new_err(failure.message),
        other => MachineError::new_err(other.to_string()),
    })
}

/// A forked process inherits no threads, so it starts a worker and a pool of its own.
fn queue() -> std::io::Result<Sender<Job>> {
    static WORKER: Mutex<Option<(u32, Sender<Job>)>> = Mutex::new(None);
    let mut worker = WORKER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, queue)) = worker.as_ref().filter(|(owner, _)| *owner == process::id()) {
        return Ok(queue.clone());
    }
    let (queue, jobs) = channel::<Job>();
    thread::Builder::new().name("halogrid".into()).stack_size(STACK_BYTES).spawn(move || {
        let Ok(_pool) = ThreadPoolBuilder::new().use_current_thread().build() else { return };
        let mut state = State::default();
        jobs.into_iter().for_each(|job| job(&mut state));
    })?;
    mem::forget(worker.replace((process::id(), queue.clone())));
    Ok(queue)
}
