//! From the command line to the exit status.

use std::ffi::OsString;

use clap::Parser;
use halogrid::{Comm, Launch, Result};

use crate::console;

/// Parses `arguments` and runs `program` on every rank. Whatever ends it is told once.
///
/// The status is 0 on success, 2 for bad input, 3 if the solver did not converge, and else 1.
pub fn start<O: Parser + Sync>(
    arguments: impl IntoIterator<Item = OsString>,
    launch: impl FnOnce(&O) -> Launch,
    program: impl Fn(&Comm, &O) -> Result<()> + Sync,
) -> u8 {
    match O::try_parse_from(arguments) {
        Ok(options) => run(launch(&options), |comm| program(comm, &options)),
        Err(usage) => {
            let tell = |comm: &Comm| {
                if let (Some(printed), false) = (comm.on_root(|| usage.print()), usage.use_stderr()) {
                    console::note_output(printed);
                }
                Ok(())
            };
            run(Launch::new().threads(1), tell).max(if usage.use_stderr() { 2 } else { 0 })
        }
    }
}

fn run(launch: Launch, program: impl Fn(&Comm) -> Result<()> + Sync) -> u8 {
    forgo_hdf5_locks();
    halogrid::process::supervise();
    console::open();
    let status = launch.main(|comm| program(comm).and_then(|()| console::ensure_output_written()), console::fail);
    console::close();
    status
}

/// HDF5 fails where files cannot be locked, as on many clusters. Ours never change once they have a name.
#[allow(unsafe_code)]
fn forgo_hdf5_locks() {
    const NAME: &str = "HDF5_USE_FILE_LOCKING";
    if std::env::var_os(NAME).is_none() {
        // SAFETY: the program has started no other thread yet.
        unsafe { std::env::set_var(NAME, "FALSE") };
    }
}
