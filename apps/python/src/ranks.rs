//! The ranks of an mpi4py communicator.
#![allow(unsafe_code)]

use std::{mem, ptr};

use halogrid::Comm;
use pyo3::prelude::*;

use crate::worker::call;

#[pyclass(frozen, module = "halogrid._native")]
pub(crate) struct Ranks(pub(crate) Comm);

#[pymethods]
impl Ranks {
    #[staticmethod]
    fn alone() -> Self {
        Self(Comm::alone())
    }

    /// Those of the `MPI_Comm` at `address`. Collective.
    #[staticmethod]
    fn join(py: Python, address: usize) -> PyResult<Self> {
        // SAFETY: only `_ranks.py` calls this. It has the address from mpi4py, holds the communicator meanwhile, and
        // has checked that the MPI is ours and that any thread may call it.
        let comm = call(py, move |_| unsafe { Comm::from_mpi(ptr::with_exposed_provenance(address)) })?;
        // To drop the last clone is collective, but each rank's garbage collector keeps its own time.
        mem::forget(comm.clone());
        Ok(Self(comm))
    }

    /// The `faults` of all ranks, each with whether it is one of the input. Collective.
    fn all_faults(&self, py: Python, faults: Vec<(bool, String)>) -> PyResult<Vec<(bool, String)>> {
        let comm = self.0.clone();
        call(py, move |_| comm.all_gather(faults))
    }

    /// Waits until all ranks have left, and fails the calls that they still make.
    fn leave(&self, py: Python) -> PyResult<()> {
        let comm = self.0.clone();
        call(py, move |_| {
            comm.leave();
            Ok(())
        })
    }
}

/// The name and version of the MPI that the module was built with.
#[pyfunction]
pub(crate) fn mpi_library() -> Option<String> {
    halogrid::machine::mpi_library()
}
