//! The options of a solve, and its report.

use std::collections::hash_map::Entry;

use halogrid::{Comm, Device, Report, Result, Solver, Tolerance};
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
        let (kind, number) = &self.device;
        let device = match state.devices.entry(self.device.clone()) {
            Entry::Occupied(device) => device.get().clone(),
            Entry::Vacant(place) => {
                place.insert(Device::open_numbered(kind.parse()?, &Comm::alone(), *number)?).clone()
            }
        };
        if let Some(limit) = self.max_iterations {
            solver = solver.max_iterations(limit);
        }
        Ok((solver.on(device.clone()), device))
    }
}

/// A report as JSON, and as a summary.
pub(crate) type ReportTexts = (String, String);

pub(crate) fn report_texts(report: &Report) -> ReportTexts {
    (serde_json::json!(report).to_string(), report.to_string())
}
