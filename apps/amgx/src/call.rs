//! What surrounds every call: the lock, the error's code and message, and the output.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use halogrid::{Cause, Error, Result};

use crate::handles::{Handle, Handles};
use crate::log;

/// The values of `AMGX_RC` that are returned here.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub(crate) enum Code {
    Ok = 0,
    BadParameters = 1,
    Unknown = 2,
    CudaFailure = 5,
    NoMemory = 7,
    IoError = 8,
    BadMode = 9,
    BadConfiguration = 12,
    NotImplemented = 13,
    Internal = 15,
}

pub(crate) struct Failure(pub(crate) Code, pub(crate) String);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Input(_) | Error::NotConverged(_) => Code::BadParameters,
            _ if error.cause() == Cause::Memory => Code::NoMemory,
            _ if error.cause() == Cause::Device => Code::CudaFailure,
            _ => Code::Unknown,
        };
        code.because(error)
    }
}

impl Code {
    pub(crate) fn because(self, reason: impl ToString) -> Failure {
        Failure(self, reason.to_string())
    }
}

struct Library {
    handles: Handles,
    /// How the latest call failed, if it did.
    failure: Option<Failure>,
}

// SAFETY: the objects share parts through `Rc`, but none is reached without the lock, and none
// is tied to a thread.
unsafe impl Send for Library {}

fn library() -> MutexGuard<'static, Library> {
    static LIBRARY: Mutex<Library> = Mutex::new(Library { handles: Handles::new(), failure: None });
    LIBRARY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the function `name`. If it fails, and the resources of its `subject` say
/// `exception_handling=1`, the program ends, as its author expects no error code.
pub(crate) fn call(name: &str, subject: Handle, work: impl FnOnce(&mut Handles) -> Outcome) -> Code {
    let mut library = library();
    let ends_program = library.handles.resources_of(subject).is_some_and(|resources| resources.ends_on_error);
    let failure = catch_unwind(AssertUnwindSafe(|| work(&mut library.handles)))
        .unwrap_or_else(|_| Err(Code::Internal.because("this is a fault of Halogrid's; its place is above")))
        .err();
    library.failure = failure.map(|Failure(code, reason)| code.because(format!("{name}: {reason}")));
    let code = library.failure.as_ref().map_or(Code::Ok, |Failure(code, message)| {
        log::complain(format!("error: {message}"));
        *code
    });
    drop(library);
    log::deliver();
    if code != Code::Ok && ends_program {
        halogrid::process::abort(1);
    }
    code
}

/// The message of the latest call, if that failed with this code.
pub(crate) fn latest_message(code: c_int) -> Option<String> {
    library().failure.as_ref().filter(|failure| failure.0 as c_int == code).map(|failure| failure.1.clone())
}
