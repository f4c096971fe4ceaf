//! The bodies of the programs, which the executables and the Python package's commands both call.
//!
//! Each takes its command line, starting with its own name. It takes over the process's signals and panics, so it must
//! be called once, and before any other thread starts.

mod ex4p;
mod halogrid;
mod poisson3d;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

pub use self::ex4p::main as ex4p;
pub use self::halogrid::{main as halogrid, post_in_process};
pub use self::poisson3d::main as poisson3d;

static SCRIPT: OnceLock<PathBuf> = OnceLock::new();

/// Names the script that started the program, if the process's executable is only an interpreter.
pub fn set_script(path: PathBuf) {
    SCRIPT.get_or_init(|| path);
}

/// The file that starts this program again.
fn own_file() -> io::Result<PathBuf> {
    SCRIPT.get().cloned().map_or_else(env::current_exe, Ok)
}
