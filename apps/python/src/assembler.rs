//! The residual and the Jacobian of a form, for a caller's own solver.

use bytemuck::cast_slice;
use halogrid::linalg::{Assembler, Block, State as At};
use halogrid::{Device, Result, Vector, WeakForm};
use pyo3::prelude::*;

use crate::arrays::Span;
use crate::elements::Field;
use crate::forms::components;
use crate::worker::{State, call};

/// The fields of a block's rows and columns, and the bytes of its values, its columns and its offsets.
type Compressed = (usize, usize, Vec<u8>, Vec<u8>, Vec<u8>);

/// Returns the number of each field's unknowns.
pub(crate) fn open(state: &mut State, key: u64, form: &WeakForm, device: &Device) -> Result<Vec<usize>> {
    let assembler = Assembler::new(form, device, true)?;
    let sizes = assembler.structure().iter().map(|field| field.range.len()).collect();
    state.keep(key, assembler);
    Ok(sizes)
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
    call_at(py, key, u, move |assembler, u| residual.export(&assembler.residual(At { time, ..At::steady(u) })?))
}

/// The blocks of `α ∂F/∂u + γ ∂F/∂u̇`, for the `factors` α and γ.
#[pyfunction]
pub(crate) fn jacobian(py: Python, key: u64, u: Span, time: f64, factors: [f64; 2]) -> PyResult<Vec<Compressed>> {
    let compressed = |Block { row, column, matrix, .. }: Block| {
        let csr = matrix.local().download()?;
        let [columns, offsets] = [&csr.columns, &csr.offsets].map(|indices| cast_slice(indices).to_vec());
        Ok((row, column, cast_slice(&csr.values).to_vec(), columns, offsets))
    };
    call_at(py, key, u, move |assembler, u| {
        assembler.jacobian(At { time, factors, ..At::steady(u) })?.into_iter().map(compressed).collect()
    })
}

/// The components of each field in `u`.
#[pyfunction]
pub(crate) fn split(py: Python, key: u64, u: Span) -> PyResult<Vec<Vec<Field>>> {
    call_at(py, key, u, |assembler, u| Ok(assembler.fields(u)?.into_iter().map(components).collect()))
}
