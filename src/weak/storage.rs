//! Whether a time step has stored the right amount, where a capacity depends on its own field.
//!
//! The stages see c(u) at two values only. They can jump over a peak of it, such as latent heat, and still agree with
//! each other. So the scheme's `Σ wᵢ c(uᵢ) u̇ᵢ` is compared with `∫ c(u) du` along the step.

use halogrid_discretization::{Assembler, FieldStructure, State};

use super::Solution;
use super::change::{ranges, span};
use crate::{Interval, Norm, Result, Vector};

/// The share of a field's range between two samples of the capacity. A step that changes it by less is not checked.
const RESOLUTION: f64 = 1e-3;
const MOST_SAMPLES: f64 = 64.0;
/// The share of a step's storage that it may miss.
const MOST_MISSED: f64 = 0.01;

/// For the `stages` of a step from `start`, with their weights. The fields have had the values in `earlier` so far.
pub(super) fn is_missed(
    assembler: &Assembler,
    start: &Vector,
    stages: &[(f64, Solution)],
    earlier: &[Interval],
) -> Result<bool> {
    let (comm, end) = (assembler.layout().comm(), stages[stages.len() - 1].1.state());
    let size = |vector: &Vector, field: &FieldStructure, norm| vector.part(field.range.clone())?.norm(norm, comm);
    for (number, field) in assembler.structure().iter().enumerate().filter(|(_, field)| field.has_varying_capacity) {
        let mut change = end.u.try_clone()?;
        change.axpby(-1.0, start, 1.0)?;
        let range = span(ranges(assembler, end.u)?[number].hull(earlier[number]));
        let largest = size(&change, field, Norm::Max)?;
        if largest <= RESOLUTION * range {
            continue;
        }
        let samples = (largest / (RESOLUTION * range)).ceil().min(MOST_SAMPLES);
        let mut along = change.rounded(0.0)?;
        for sample in 0..samples as usize {
            let mut u = start.try_clone()?;
            u.axpby((sample as f64 + 0.5) / samples, &change, 1.0)?;
            along.axpby(1.0 / samples, &stored(assembler, State { u: &u, ..end }, &change)?, 1.0)?;
        }
        let mut missed = along.try_clone()?;
        for (weight, stage) in stages {
            let state = stage.state();
            missed.axpby(-weight, &stored(assembler, state, state.rate.expect("a stage has a rate"))?, 1.0)?;
        }
        if size(&missed, field, Norm::L1)? > MOST_MISSED * size(&along, field, Norm::L1)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `c(u) change`, tested.
fn stored(assembler: &Assembler, state: State, change: &Vector) -> Result<Vector> {
    assembler.product(State { factors: [0.0, 1.0], ..state }, change)
}
