//! The program `halogrid`.

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    halogrid_apps::programs::halogrid(env::args_os().collect()).into()
}
