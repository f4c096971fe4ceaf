//! `halogrid._native`, the private half of the Python package. The public half, in `halogrid/`,
//! converts and checks the arguments; `halogrid/_native.pyi` has the types of what is here.

mod arrays;
mod assembler;
mod cases;
mod commands;
mod data;
mod elements;
mod fields;
mod forms;
mod journal;
mod meshes;
mod options;
mod pickles;
mod ranks;
mod setup;
mod worker;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::assembler::{given, jacobian, residual, split};
    #[pymodule_export]
    use crate::cases::{history, post, run};
    #[pymodule_export]
    use crate::commands::run_command;
    #[pymodule_export]
    use crate::fields::Field;
    #[pymodule_export]
    use crate::forms::{WeakForm, advance, fields, measure, reactions, snapshot, step_to};
    #[pymodule_export]
    use crate::meshes::Mesh;
    #[pymodule_export]
    use crate::ranks::{Ranks, mpi_library};
    #[pymodule_export]
    use crate::setup::{precondition, set_up, solve, update};
    #[pymodule_export]
    use crate::worker::close;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
