//! Versions, error strings and printing, and the calls for which there is nothing to do.

use std::ffi::{CStr, c_char, c_int};

use crate::call::{Code, call, latest_message};
use crate::handles::Handle;
use crate::log::{self, Callback};
use crate::pointers::{Array, Out};

/// By the value of `AMGX_RC`. Clients compare some of these, so they are AMGX's words.
const CODE_NAMES: [&str; 16] = [
    "No error.",
    "Incorrect parameters for amgx call.",
    "Unknown error.",
    "Unsupported device/host algorithm.",
    "Unsupported block size for the algorithm.",
    "CUDA kernel launch error.",
    "Thrust failure.",
    "Insufficient memory.",
    "I/O error.",
    "Incorrect C API mode.",
    "Error initializing amgx core.",
    "Error initializing plugins.",
    "Incorrect amgx configuration provided.",
    "Configuration feature is not implemented.",
    "Valid license is not found.",
    "Internal error.",
];

/// Functions that succeed whatever their arguments, which C's calling convention lets them ignore.
macro_rules! nothing_to_do {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Code {
            Code::Ok
        }
    )*};
}

// The library needs no start or end, leaves signals to the program, and pins its own buffers.
nothing_to_do! {
    AMGX_initialize AMGX_initialize_plugins AMGX_finalize AMGX_finalize_plugins
    AMGX_install_signal_handler AMGX_reset_signal_handler AMGX_pin_memory AMGX_unpin_memory
}

/// Functions that are there for programs to link, and say why they fail.
macro_rules! not_offered {
    ($reason:literal: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Code {
            call(stringify!($name), Handle::NULL, |_| Err(Code::NotImplemented.because($reason)))
        }
    )*};
}

not_offered! {
    "eigensolvers are not offered; a solver with max_iters=1 can precondition another library's":
    AMGX_eigensolver_create AMGX_eigensolver_setup AMGX_eigensolver_pagerank_setup AMGX_eigensolver_solve
    AMGX_eigensolver_destroy
}
not_offered!("it is not offered; AMGX_write_system saves a matrix": AMGX_matrix_download_all);
not_offered!("it is not offered; docs/reference/amgx.md describes the parameters": AMGX_write_parameters_description);

#[unsafe(no_mangle)]
extern "C" fn AMGX_get_api_version(major: Out<c_int>, minor: Out<c_int>) -> Code {
    call("AMGX_get_api_version", Handle::NULL, |_| Ok(major.set(1).and(minor.set(0))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_get_build_info_strings(
    version: Out<*const c_char>,
    date: Out<*const c_char>,
    time: Out<*const c_char>,
) -> Code {
    const VERSION: &str = concat!("2.5.0-halogrid-", env!("CARGO_PKG_VERSION"), "\0");
    /// Builds are reproducible, and so have no date.
    const UNDATED: &CStr = c"unknown";
    call("AMGX_get_build_info_strings", Handle::NULL, |_| {
        Ok(version.set(VERSION.as_ptr().cast()).and(date.set(UNDATED.as_ptr())).and(time.set(UNDATED.as_ptr()))?)
    })
}

/// It leaves the latest failure in place, so it does not go through [`call`].
#[unsafe(no_mangle)]
extern "C" fn AMGX_get_error_string(code: c_int, buffer: Array<u8>, room: c_int) -> Code {
    let name = CODE_NAMES.get(code as usize).unwrap_or(&CODE_NAMES[Code::Unknown as usize]);
    let mut text = latest_message(code).map_or(name.to_string(), |message| format!("{name} {message}"));
    while !text.is_empty() && text.len() as i64 >= i64::from(room) {
        text.pop();
    }
    let is_written = room > 0 && buffer.export("buf", &(text + "\0").into_bytes().into()).is_ok();
    if is_written { Code::Ok } else { Code::BadParameters }
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_abort(_: Handle, status: c_int) {
    halogrid::process::abort(status)
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_register_print_callback(callback: Callback) -> Code {
    log::send_to(callback);
    Code::Ok
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_register_print_callback(callback: Callback) -> Code {
    AMGX_register_print_callback(callback)
}
