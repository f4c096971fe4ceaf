//! The programs, for the commands that the package installs.

use std::ffi::OsString;
use std::path::PathBuf;

use halogrid_apps::programs;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Runs the program `name`, which `script` has started, and returns its exit status.
#[pyfunction]
pub(crate) fn run_command(name: &str, script: PathBuf, arguments: Vec<OsString>) -> PyResult<u8> {
    let main = match name {
        "halogrid" => programs::halogrid,
        "poisson3d" => programs::poisson3d,
        "ex4p" => programs::ex4p,
        _ => return Err(PyValueError::new_err(format!("there is no program `{name}`"))),
    };
    programs::set_script(script);
    Ok(main([name.into()].into_iter().chain(arguments).collect()))
}
