//! The options of a solve, and its report.

use halogrid::{Comm, Device, Norm, Report, Result, Solver, Tolerance, Vector, ensure_input};
use pyo3::prelude::*;

use crate::worker::State;

/// `_options.Settings`.
#[derive(FromPyObject)]
pub(crate) struct Settings {
    rtol: Option<f64>,
    atol: Option<f64>,
    max_iterations: Option<usize>,
    method: String,
    preconditioner: String,
    ordering: String,
    fill_limit: f64,
    restart: usize,
    pub(crate) device: (String, usize),
}

impl Settings {
    /// The solver of a form and its device, which stays open for later calls.
    pub(crate) fn solver(&self, state: &mut State) -> Result<(Solver, Device)> {
        ensure_input!(
            self.rtol.is_none() || self.atol.is_none(),
            "both rtol and atol are given, which only a matrix takes; choose one"
        );
        let device = state.device(&self.device, &Comm::alone())?;
        Ok((self.choices()?.on(device.clone()), device))
    }

    /// The solver without a device. Of two tolerances it has `rtol`.
    pub(crate) fn choices(&self) -> Result<Solver> {
        let tolerance = match (self.rtol, self.atol) {
            (Some(rtol), _) => Tolerance::Relative(rtol),
            (None, Some(atol)) => Tolerance::Absolute(atol),
            (None, None) => Tolerance::Automatic,
        };
        let mut solver = Solver::new()
            .tolerance(tolerance)
            .method(self.method.parse()?)
            .preconditioner(self.preconditioner.parse()?)
            .ordering(self.ordering.parse()?)
            .fill_limit(self.fill_limit)
            .restart(self.restart);
        if let Some(limit) = self.max_iterations {
            solver = solver.max_iterations(limit);
        }
        Ok(solver)
    }

    /// The same for SciPy's rule, `‖b − Ax‖ ≤ max(rtol ‖b‖, atol)`. Collective.
    pub(crate) fn choices_for(&self, b: &Vector, comm: &Comm) -> Result<Solver> {
        match (self.rtol, self.atol) {
            (Some(rtol), Some(atol)) if atol > rtol * b.norm(Norm::L2, comm)? => {
                Ok(self.choices()?.tolerance(Tolerance::Absolute(atol)))
            }
            _ => self.choices(),
        }
    }
}

/// A report as JSON, and as a summary.
pub(crate) type ReportTexts = (String, String);

pub(crate) fn report_texts(report: &Report) -> ReportTexts {
    (serde_json::json!(report).to_string(), report.to_string())
}
