//! What the library prints. It is kept until the call ends, and then handed over on the caller's
//! thread and outside the lock, so that a callback may do anything.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int};
use std::fmt::{Debug, Display};
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use halogrid::process::Listener;
use halogrid::{Comm, Launch};
use tracing::{Event, Level};

pub(crate) type Callback = Option<extern "C" fn(message: *const c_char, length: c_int)>;

struct Log {
    callback: Callback,
    /// Each with whether it is a complaint.
    waiting: Vec<(String, bool)>,
    noted: BTreeSet<String>,
}

fn log() -> MutexGuard<'static, Log> {
    static LOG: Mutex<Log> = Mutex::new(Log { callback: None, waiting: Vec::new(), noted: BTreeSet::new() });
    LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn send_to(callback: Callback) {
    log().callback = callback;
}

/// Prints what was asked for, on the first rank.
pub(crate) fn say(comm: &Comm, text: impl Display) {
    comm.on_root(|| log().waiting.push((format!("{text}\n"), false)));
}

/// Prints on this rank.
pub(crate) fn complain(text: impl Display) {
    log().waiting.push((format!("Halogrid: {text}\n"), true));
}

/// Prints on the first rank, unless the same has been printed.
pub(crate) fn note_once(comm: &Comm, text: impl Display) {
    if comm.is_root() && log().noted.insert(text.to_string()) {
        complain(text);
    }
}

pub(crate) fn deliver() {
    let mut log = log();
    let (callback, waiting) = (log.callback, std::mem::take(&mut log.waiting));
    drop(log);
    for (text, is_complaint) in waiting {
        let text = CString::new(text.replace('\0', "")).unwrap_or_default();
        match callback {
            Some(callback) => callback(text.as_ptr(), text.count_bytes() as c_int),
            None if is_complaint => _ = std::io::stderr().write_all(text.as_bytes()),
            // SAFETY: both are C strings. C's own stream keeps the order with the caller's output.
            None => _ = unsafe { libc::printf(c"%s".as_ptr(), text.as_ptr()) },
        }
    }
}

/// From now on, notes the solver's warnings.
pub(crate) fn listen() {
    let note = |event: &Event| {
        event.record(&mut |_: &_, message: &dyn Debug| note_once(&Comm::alone(), format!("warning: {message:?}")));
    };
    if Launch::holds_root() {
        tracing::subscriber::set_global_default(Listener(Level::WARN, note)).ok();
    }
}
