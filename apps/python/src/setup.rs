//! Set-ups, which Python knows by their keys.

use halogrid::{Device, Error, Resident, Result, Setup};
use halogrid_gpu::Foreign;
use halogrid_linalg::arrays::ArrayOps;
use halogrid_linalg::backend::{Counted, Memory};
use halogrid_linalg::{Cpu, Given, NearNull};
use pyo3::prelude::*;

use crate::arrays::{Csr, Span};
use crate::options::{Settings, Told, told};
use crate::worker::{State, call};

/// A set-up with its device.
pub(crate) type Kept = (Setup, Device);

/// Evaluates `$work` with the back end of `$device`.
macro_rules! on_device {
    ($device:expr, |$backend:ident| $work:expr) => {
        match $device.gpu() {
            Some($backend) => $work,
            None => {
                let $backend = &Cpu;
                $work
            }
        }
    };
}

fn closed() -> Error {
    Error::Input("the set-up is closed, or belongs to another process; make a new one".into())
}

fn kept(state: &mut State, key: u64) -> Result<&mut Kept> {
    state.setups.get_mut(&key).ok_or_else(closed)
}

fn given<B: Resident + Foreign + ArrayOps>(backend: &B, a: &Csr, near_null: Option<NearNull>) -> Result<Given<B>> {
    Ok(near_null.into_iter().fold(Given::matrix(a.import(backend)?), Given::near_null))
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
        let vectors = near_null.iter().map(|vector| vector.import(&Cpu)).collect::<Result<Vec<Vec<f64>>>>()?;
        let near_null = match vectors[..] {
            [] => (block_size > 1).then(|| NearNull::constants(block_size)),
            _ => Some(NearNull::new(block_size, &vectors)),
        };
        let setup = on_device!(device, |backend| Resident::set_up(&solver, given(backend, &a, near_null)?))?;
        state.setups.insert(key, (setup, device.clone()));
        Ok(device.to_string())
    })
}

/// Leaves the last iterate in `x`, even if the tolerance is missed.
#[pyfunction]
pub(crate) fn solve(py: Python, key: u64, b: Span, guess: Option<Span>, x: Span) -> PyResult<Told> {
    fn solve_on<B: Resident + Foreign>(
        backend: &B,
        setup: &mut Setup,
        [b, x]: [Span; 2],
        guess: Option<Span>,
    ) -> Result<Told> {
        let b = b.import(backend)?;
        let (solution, report) = match guess.map(|guess| guess.import(backend)).transpose()? {
            Some(mut iterate) => B::improve(setup, &b, &mut iterate).map(|report| (iterate, report)),
            None => B::solve(setup, &b),
        }?;
        report.warn();
        x.export(backend, &solution).map(|()| told(&report))
    }
    call(py, move |state| {
        let (setup, device) = kept(state, key)?;
        on_device!(device, |backend| solve_on(backend, setup, [b, x], guess))
    })
}

#[pyfunction]
pub(crate) fn precondition(py: Python, key: u64, r: Span, z: Span) -> PyResult<()> {
    fn precondition_on<B: Resident + Foreign>(backend: &B, setup: &mut Setup, r: Span, z: Span) -> Result<()> {
        let r = r.import::<f64, B>(backend)?;
        let mut result = Memory::zeros(backend, r.count())?;
        B::precondition(setup, &r, &mut result)?;
        z.export(backend, &result)
    }
    call(py, move |state| {
        let (setup, device) = kept(state, key)?;
        on_device!(device, |backend| precondition_on(backend, setup, r, z))
    })
}

/// Faulty arrays leave the set-up as it was. A later failure closes it, as it is then half made.
#[pyfunction]
pub(crate) fn update(py: Python, key: u64, a: Csr) -> PyResult<()> {
    call(py, move |state| {
        let device = kept(state, key)?.1.clone();
        on_device!(device, |backend| {
            let a = a.import(backend)?;
            let mut kept = state.setups.remove(&key).ok_or_else(closed)?;
            Resident::update(&mut kept.0, a).map(|()| _ = state.setups.insert(key, kept))
        })
    })
}

#[pyfunction]
pub(crate) fn close(py: Python, key: u64) -> PyResult<()> {
    call(py, move |state| {
        state.setups.remove(&key);
        Ok(())
    })
}
