//! The program `ex4p`.

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    halogrid_apps::programs::ex4p(env::args_os().collect()).into()
}
