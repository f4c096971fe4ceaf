//! From the command line to the exit status.

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Once;

use clap::Parser;
use halogrid::{Comm, Error, Launch, Result};

use crate::console;

/// Parses `arguments` and runs `program` on every rank. Whatever ends it is told once.
///
/// The status is 0 on success, 2 for bad input, 3 if the solver did not converge, and else 1.
pub fn start<O: Parser + Sync>(
    arguments: impl IntoIterator<Item = OsString>,
    launch: impl FnOnce(&O) -> Launch,
    program: impl Fn(&Comm, &O) -> Result<()> + Sync,
) -> ExitCode {
    let status = match O::try_parse_from(arguments) {
        Ok(options) => run(launch(&options), |comm| program(comm, &options)),
        Err(usage) => {
            let tell = |comm: &Comm| {
                comm.on_root(|| usage.print());
                Ok(())
            };
            run(Launch::new().threads(1), tell).max(if usage.use_stderr() { 2 } else { 0 })
        }
    };
    ExitCode::from(status)
}

fn run(launch: Launch, program: impl Fn(&Comm) -> Result<()> + Sync) -> u8 {
    console::open();
    // A launcher stops all processes when one has failed, so rank 0 speaks before any can end.
    let told = Once::new();
    let tell = |error: &Error| told.call_once(|| console::fail(error));
    let rank = |comm: &Comm| program(comm).inspect_err(|error| _ = comm.on_root(|| tell(error)));
    let ended = catch_unwind(AssertUnwindSafe(|| launch.run(rank).inspect_err(tell)));
    console::close();
    match ended {
        Ok(Ok(_)) => 0,
        Ok(Err(Error::Input(_))) => 2,
        Ok(Err(Error::NotConverged(_))) => 3,
        Ok(Err(_)) | Err(_) => 1,
    }
}
