//! Set-ups, which Python knows by their keys.

use halogrid::linalg::{NearNull, Precondition};
use halogrid::{Device, Result, Setup, Vector};
use pyo3::prelude::*;

use crate::arrays::{Csr, Span};
use crate::options::{ReportTexts, Settings, report_texts};
use crate::worker::call;

/// A set-up with its device.
struct OpenSetup {
    setup: Setup,
    device: Device,
}

/// Returns the device's name.
#[pyfunction]
pub(crate) fn set_up(
    py: Python,
    key: u64,
    a: Csr,
    block_size: usize,
    near_null: Vec<Span>,
    settings: Settings,
) -> PyResult<String> {
    call(py, move |state| {
        let (solver, device) = settings.solver(state)?;
        let vectors = near_null.into_iter().map(Span::to_vec).collect::<Result<Vec<_>>>()?;
        let mut a = a.import(&device)?;
        if !vectors.is_empty() {
            a = a.near_null(NearNull::new(block_size, &vectors));
        } else if block_size > 1 {
            a = a.near_null(NearNull::constants(block_size));
        }
        state.keep(key, OpenSetup { setup: solver.set_up(&a)?, device: device.clone() });
        Ok(device.to_string())
    })
}

/// Leaves the last iterate in `x`, even if the tolerance is missed.
#[pyfunction]
pub(crate) fn solve(py: Python, key: u64, b: Span, guess: Option<Span>, x: Span) -> PyResult<ReportTexts> {
    call(py, move |state| {
        let OpenSetup { setup, device } = state.find(key)?;
        let b = b.import(device)?;
        let (solution, report) = match guess.map(|guess| guess.import(device)).transpose()? {
            Some(mut iterate) => setup.improve_on_device(&b, &mut iterate).map(|report| (iterate, report)),
            None => setup.solve_on_device(&b),
        }?;
        report.warn();
        x.export(&solution).map(|()| report_texts(&report))
    })
}

#[pyfunction]
pub(crate) fn precondition(py: Python, key: u64, r: Span, z: Span) -> PyResult<()> {
    call(py, move |state| {
        let OpenSetup { setup, device } = state.find(key)?;
        let r = r.import(device)?;
        let mut result = Vector::zeros(device, r.len())?;
        setup.apply(&r, &mut result)?;
        z.export(&result)
    })
}

/// Faulty arrays leave the set-up as it was. A later failure closes it, as it is then half made.
#[pyfunction]
pub(crate) fn update(py: Python, key: u64, a: Csr) -> PyResult<()> {
    call(py, move |state| {
        let a = a.import(&state.find::<OpenSetup>(key)?.device)?;
        let mut open = state.take::<OpenSetup>(key)?;
        open.setup.update(&a)?;
        state.keep(key, *open);
        Ok(())
    })
}
