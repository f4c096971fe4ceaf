//! What a job says while it runs: its warnings, and how far it has come.

use std::fmt::Debug;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tracing::field::{Field, Visit};
use tracing::{Event, Level};

/// The worker writes it, and the caller reads a clone.
#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    warnings: Vec<String>,
    /// The time step, as a line.
    step: String,
    stage: String,
    iteration: u64,
    /// That of the last iteration in this stage.
    residual: Option<f64>,
}

impl Journal {
    pub(crate) fn note(&self, event: &Event) {
        let mut entries = self.entries();
        if *event.metadata().level() > Level::WARN {
            return event.record(&mut *entries);
        }
        event.record(&mut |_: &Field, message: &dyn Debug| {
            let message = format!("{message:?}");
            if !entries.warnings.contains(&message) {
                entries.warnings.push(message);
            }
        });
    }

    /// Such as `step 3 of 20, t = 0.15; solving: iteration 4, residual 1.2e-5`.
    pub(crate) fn progress(&self) -> String {
        let Entries { step, stage, iteration, residual, .. } = &*self.entries();
        let separator = if step.is_empty() { "" } else { "; " };
        match residual {
            Some(residual) => format!("{step}{separator}{stage}: iteration {iteration}, residual {residual:.1e}"),
            None => format!("{step}{separator}{stage}"),
        }
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        mem::take(&mut self.entries().warnings)
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Visit for Entries {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "step" => self.step = value.into(),
            "stage" => (self.stage, self.residual) = (value.into(), None),
            _ => {}
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        if field.name() == "iteration" {
            self.iteration = value;
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if field.name() == "residual" {
            self.residual = Some(value);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}
