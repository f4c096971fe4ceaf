//! `halogrid._native`, the private half of the Python package. The public half, in `halogrid/`,
//! converts and checks the arguments; `halogrid/_native.pyi` has the types of what is here.

mod arrays;
mod elements;
mod options;
mod setup;
mod worker;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::elements::{Field, Mesh};
    #[pymodule_export]
    use crate::setup::{close, precondition, set_up, solve, update};
}
