//! Set-ups, which Python knows by their keys.

use std::rc::Rc;
use std::sync::Arc;

use halogrid::linalg::{Auxiliary, Hierarchy, NearNull, Observer, Precondition, SystemMatrix};
use halogrid::{Comm, Device, Layout, Result, Setup, Vector, ensure_input};
use pyo3::prelude::*;

use crate::arrays::{Csr, Span};
use crate::options::{ReportTexts, Settings, report_texts};
use crate::ranks::Ranks;
use crate::worker::{ask, call};

/// A set-up with its matrix, whose arrays it shares.
struct OpenSetup {
    setup: Setup,
    matrix: SystemMatrix,
}

impl OpenSetup {
    fn place(&self) -> (Comm, Device) {
        (self.matrix.layout().comm().clone(), self.matrix.device().clone())
    }
}

/// `_structure.Structure`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Structure {
    block_size: usize,
    near_null: Vec<Span>,
    gradient: Option<Csr>,
    curl: Option<Csr>,
    coordinates: Vec<Span>,
}

impl Structure {
    /// Gives it to the matrix `a`, whose numbers have this many real `parts`.
    fn attach(&self, a: SystemMatrix, parts: usize) -> Result<SystemMatrix> {
        let on_host = |spans: &[Span]| spans.iter().map(|span| span.to_vec()).collect::<Result<Vec<_>>>();
        if let (Some(gradient), Some(entries)) = (&self.gradient, a.entries()) {
            let coordinates = on_host(&self.coordinates)?;
            ensure_input!(coordinates.iter().flatten().all(|x| x.is_finite()), "a vertex's coordinate is not finite");
            let gradient = gradient.rectangular("gradient", &Layout::new(entries.comm(), coordinates[0].len())?)?;
            let curl = self.curl.as_ref().map(|curl| curl.rectangular("curl", gradient.row_layout())).transpose()?;
            let spaces = Auxiliary::from_incidence(entries, &gradient, curl.as_ref(), &coordinates)?;
            let spaces = spaces.map(|map| map.upload(a.device()))?;
            return Ok(a.hierarchy(Hierarchy::algebraic(Some(spaces))));
        }
        let (size, vectors) = (parts * self.block_size, on_host(&self.near_null)?);
        Ok(if !vectors.is_empty() {
            a.near_null(NearNull::new(size, &vectors))
        } else if size > 1 {
            a.near_null(NearNull::constants(size))
        } else {
            a
        })
    }
}

/// Returns the device's name, and the rows on all ranks. `gpu` is the CUDA device that holds the matrix, if one does.
#[pyfunction]
pub(crate) fn set_up(
    py: Python,
    key: u64,
    ranks: &Ranks,
    a: Csr,
    structure: Structure,
    settings: Settings,
    gpu: Option<usize>,
) -> PyResult<(String, u64)> {
    let comm = ranks.0.clone();
    call(py, move |state| {
        let open = comm.together(|| {
            let device = match gpu {
                Some(number) if comm.size() > 1 => Device::open_numbered("cuda".parse()?, &comm, number)?,
                _ => state.device(&settings.device, &comm)?,
            };
            let matrix = structure.attach(a.import(&comm, &device)?, a.parts())?;
            Ok(OpenSetup { setup: settings.choices()?.on(device).set_up(&matrix)?, matrix })
        })?;
        let told = (open.matrix.device().to_string(), open.matrix.unknowns());
        state.keep(key, open);
        Ok(told)
    })
}

/// Solves with `A` or `Aᴴ`, for the `vectors` b, a guess and x. It leaves the last iterate in `x`, even if the
/// tolerance is missed, and each one before it calls `show`.
#[pyfunction]
pub(crate) fn solve(
    py: Python,
    key: u64,
    vectors: (Span, Option<Span>, Span),
    is_adjoint: bool,
    settings: Settings,
    show: Option<Py<PyAny>>,
) -> PyResult<ReportTexts> {
    let (b, guess, x) = vectors;
    call(py, move |state| {
        let open = state.find::<OpenSetup>(key)?;
        let ((comm, device), setup) = (open.place(), &mut open.setup);
        setup.observe(show.map(|show| observer(x, show)));
        let told = comm.together(|| {
            let b = b.import(&device)?;
            setup.use_transpose(is_adjoint)?;
            setup.stop_like(&settings.choices_for(&b, &comm)?)?;
            let (solution, report) = match guess.map(|guess| guess.import(&device)).transpose()? {
                Some(mut iterate) => setup.improve_on_device(&b, &mut iterate).map(|report| (iterate, report)),
                None => setup.solve_on_device(&b),
            }?;
            report.warn();
            x.export(&solution).map(|()| report_texts(&report))
        });
        // `x` is the caller's only until the call returns.
        setup.observe(None);
        told
    })
}

fn observer(x: Span, show: Py<PyAny>) -> Observer {
    let show = Arc::new(show);
    Rc::new(move |iterate: &Vector| {
        x.export(iterate)?;
        let show = show.clone();
        ask(move |py| show.call0(py).map(drop))
    })
}

#[pyfunction]
pub(crate) fn precondition(py: Python, key: u64, r: Span, z: Span, is_adjoint: bool) -> PyResult<()> {
    call(py, move |state| {
        let open = state.find::<OpenSetup>(key)?;
        let (comm, device) = open.place();
        comm.together(|| {
            let r = r.import(&device)?;
            let mut result = Vector::zeros(&device, r.len())?;
            open.setup.use_transpose(is_adjoint)?;
            open.setup.apply(&r, &mut result)?;
            z.export(&result)
        })
    })
}

/// Faulty arrays, or the same again, leave the set-up as it was. A later failure closes it, as it is then half made.
#[pyfunction]
pub(crate) fn update(py: Python, key: u64, a: Csr) -> PyResult<()> {
    call(py, move |state| {
        let open = state.find::<OpenSetup>(key)?;
        let (comm, device) = open.place();
        let matrix = comm.together(|| a.import(&comm, &device))?;
        if comm.together(|| matrix.has_entries_of(&open.matrix))? {
            return Ok(());
        }
        let mut setup = state.take::<OpenSetup>(key)?.setup;
        setup.update(&matrix)?;
        state.keep(key, OpenSetup { setup, matrix });
        Ok(())
    })
}
