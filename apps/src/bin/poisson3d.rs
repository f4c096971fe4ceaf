//! The program `poisson3d`.

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    halogrid_apps::programs::poisson3d(env::args_os().collect()).into()
}
