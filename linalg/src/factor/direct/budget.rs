//! What exact factors are expected to cost, and what they may.
//!
//! The seconds come from a model of one core, never from a clock, so that a matrix gets the same method in every run.

use halogrid_comm::Result;

use super::too_large;

/// What gathering, scaling and ordering take for each entry of the matrix.
const ANALYSIS_SECONDS: f64 = 1e-7;
const ANALYSIS_BYTES: f64 = 80.0;
/// What filling in an entry of the factors takes, with its part in the first solves.
const ENTRY_SECONDS: f64 = 2e-8;
/// The share of a node's memory that the factors may take.
const MEMORY_SHARE: f64 = 0.5;

/// The operations in a second, on dense blocks and on single entries.
pub(super) const SUPERNODAL_SPEED: f64 = 5e9;
pub(super) const SIMPLICIAL_SPEED: f64 = 1e9;

/// The size of a factorization.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub(super) entries: f64,
    pub(super) bytes_per_entry: f64,
    /// Its operations over their speed.
    pub(super) arithmetic_seconds: f64,
}

pub(super) struct Budget {
    seconds: f64,
    bytes: f64,
    matrix_entries: f64,
    /// The seconds of the last cost that it was asked to admit.
    pub(super) needed: f64,
}

impl Budget {
    pub(super) fn new(seconds: f64, memory: usize, matrix_entries: f64) -> Self {
        Self { seconds, bytes: MEMORY_SHARE * memory as f64, matrix_entries, needed: 0.0 }
    }

    /// Refuses a matrix that would be too dear even without fill.
    pub(super) fn admit_analysis(&mut self) -> Result<()> {
        self.admit(Cost { entries: self.matrix_entries, bytes_per_entry: 0.0, arithmetic_seconds: 0.0 })
    }

    pub(super) fn admit(&mut self, cost: Cost) -> Result<()> {
        let bytes = ANALYSIS_BYTES * self.matrix_entries + cost.bytes_per_entry * cost.entries;
        self.needed = ANALYSIS_SECONDS * self.matrix_entries + ENTRY_SECONDS * cost.entries + cost.arithmetic_seconds;
        if bytes > self.bytes {
            let (needed, limit) = (bytes / 1e9, self.bytes / 1e9);
            return Err(too_large(&format!(
                "its factors need {needed:.1} GB, and half of the memory is {limit:.1} GB"
            )));
        }
        if self.needed > self.seconds {
            return Err(too_large(&format!("its factors would take about {:.0} seconds", self.needed.ceil())));
        }
        Ok(())
    }
}
