//! The options of a solve, and its report.

use std::collections::hash_map::Entry;

use halogrid::{Choice, Comm, Device, Error, Report, Result, Solver, Tolerance};
use pyo3::prelude::*;

use crate::worker::State;

/// `_options.Settings`.
#[derive(FromPyObject)]
pub(crate) struct Settings {
    tolerance: Option<f64>,
    is_absolute: bool,
    max_iterations: Option<usize>,
    method: String,
    preconditioner: String,
    ordering: String,
    fill_limit: f64,
    restart: usize,
    device: (String, usize),
}

impl Settings {
    /// The solver and its device, which stays open for later calls.
    pub(crate) fn solver(&self, state: &mut State) -> Result<(Solver, Device)> {
        let rule = if self.is_absolute { Tolerance::Absolute } else { Tolerance::Relative };
        let mut solver = Solver::new()
            .tolerance(self.tolerance.map_or(Tolerance::Automatic, rule))
            .method(self.method.parse()?)
            .preconditioner(self.preconditioner.parse()?)
            .ordering(self.ordering.parse()?)
            .fill_limit(self.fill_limit)
            .restart(self.restart);
        let device = match state.devices.entry(self.device.clone()) {
            Entry::Occupied(device) => device.get().clone(),
            Entry::Vacant(place) => place.insert(open(&self.device.0, self.device.1)?).clone(),
        };
        if let Some(limit) = self.max_iterations {
            solver = solver.max_iterations(limit);
        }
        Ok((solver.on(device.clone()), device))
    }
}

fn open(kind: &str, number: usize) -> Result<Device> {
    let choice = match kind {
        "auto" => Choice::Best,
        "cpu" => Choice::Cpu,
        "cuda" => Choice::Cuda,
        "opencl" => Choice::OpenCl,
        _ => return Err(Error::Input(format!("`{kind}` is no device; choose from auto, cpu, cuda, opencl"))),
    };
    Device::open_numbered(choice, &Comm::alone(), number)
}

/// A report as JSON, and as a summary.
pub(crate) type ReportTexts = (String, String);

pub(crate) fn report_texts(report: &Report) -> ReportTexts {
    (serde_json::json!(report).to_string(), report.to_string())
}
