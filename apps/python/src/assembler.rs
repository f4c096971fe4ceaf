//! The residual and the Jacobian of a form, for a caller's own solver.

use std::sync::Arc;

use halogrid::linalg::{Assembler, Block, State as At};
use halogrid::{Device, Result, Vector, WeakForm};
use pyo3::prelude::*;

use crate::arrays::Span;
use crate::fields::Field;
use crate::forms::components;
use crate::worker::{State, ask, call};

/// Returns the number of each field's unknowns, and the device's name.
pub(crate) fn open(state: &mut State, key: u64, form: &WeakForm, device: &Device) -> Result<(Vec<usize>, String)> {
    let assembler = Assembler::new(form, device, true)?;
    let sizes = assembler.structure().iter().map(|field| field.range.len()).collect();
    state.keep(key, assembler);
    Ok((sizes, device.to_string()))
}

/// Does `work` with the assembler of `key` and the unknowns `u` on its device.
fn call_at<T: Send + 'static>(
    py: Python,
    key: u64,
    u: Span,
    work: impl FnOnce(&Assembler, &Vector) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    call(py, move |state| {
        let assembler = &*state.find::<Assembler>(key)?;
        assembler.layout().comm().together(|| work(assembler, &u.import(assembler.device())?))
    })
}

/// Fills in the initial values, the essential ones at `time`, and 1 for each unknown that is free.
#[pyfunction]
pub(crate) fn given(py: Python, key: u64, time: f64, initial: Span, essential: Span, mask: Span) -> PyResult<()> {
    call(py, move |state| {
        let assembler = state.find::<Assembler>(key)?;
        initial.export(&assembler.initial()?)?;
        essential.export(&assembler.essential_values(time)?)?;
        mask.export(assembler.mask())
    })
}

#[pyfunction]
pub(crate) fn residual(py: Python, key: u64, u: Span, time: f64, residual: Span) -> PyResult<()> {
    call_at(py, key, u, move |assembler, u| {
        let (whole, mut free) =
            (assembler.residual(At { time, ..At::steady(u) })?, Vector::zeros(assembler.device(), u.len())?);
        free.weigh(1.0, assembler.mask(), &whole, 0.0)?;
        residual.export(&free)
    })
}

/// Copies the blocks of `α ∂F/∂u + γ ∂F/∂u̇`, for the `factors` α and γ, to where `allocate` says. That takes the fields
/// of a block's rows and columns and the number of its entries, and gives arrays for its values, columns and offsets.
#[pyfunction]
pub(crate) fn jacobian(
    py: Python,
    key: u64,
    u: Span,
    time: f64,
    factors: [f64; 2],
    allocate: Py<PyAny>,
) -> PyResult<()> {
    let allocate = Arc::new(allocate);
    call_at(py, key, u, move |assembler, u| {
        for Block { row, column, matrix, .. } in assembler.jacobian(At { time, factors, ..At::steady(u) })? {
            let (csr, allocate) = (matrix.local(), allocate.clone());
            let entries = csr.values.len();
            let (values, columns, offsets): (Span, Span, Span) =
                ask(move |py| allocate.call1(py, (row, column, entries))?.extract(py))?;
            values.export(&csr.values)?;
            columns.export(&csr.columns)?;
            offsets.export(&csr.offsets)?;
        }
        Ok(())
    })
}

/// The components of each field in `u`.
#[pyfunction]
pub(crate) fn split(py: Python, key: u64, u: Span) -> PyResult<Vec<Vec<Field>>> {
    call_at(py, key, u, |assembler, u| Ok(assembler.fields(u)?.into_iter().map(components).collect()))
}
