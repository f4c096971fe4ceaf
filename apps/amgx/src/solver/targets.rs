//! The norms that a residual must reach: AMGX's criteria, with their floors.

use super::settings::Criterion;

/// AMGX's relative criteria are also met at these fractions of the reference: with doubles, and with floats.
const DOUBLE_FLOOR: f64 = 1e-12;
const SINGLE_FLOOR: f64 = 1e-6;
/// They are met by a norm of this size too, whatever the reference.
const NEGLIGIBLE: f64 = 1e-20;

#[derive(Clone, Copy)]
pub(super) struct Targets {
    /// Zero if the criterion is only relative.
    pub(super) absolute: f64,
    /// `None` if it is only absolute.
    pub(super) relative: Option<f64>,
}

impl Targets {
    pub(super) fn new(criterion: Criterion, tolerance: f64, has_single_vectors: bool) -> Self {
        let floor = if has_single_vectors { SINGLE_FLOOR } else { DOUBLE_FLOOR };
        match criterion {
            Criterion::Absolute => Self { absolute: tolerance, relative: None },
            Criterion::RelativeToInitial | Criterion::RelativeToLargest => {
                Self { absolute: 0.0, relative: Some(tolerance.max(floor)) }
            }
            Criterion::Either(relative) => Self { absolute: tolerance, relative: Some(relative.max(floor)) },
        }
    }

    /// The norm for each component. One whose reference is negligible takes the largest reference.
    pub(super) fn for_references(self, references: &[f64]) -> Vec<f64> {
        let largest = references.iter().copied().fold(0.0, f64::max);
        let target = |&reference: &f64| {
            let reference = if reference > NEGLIGIBLE { reference } else { largest };
            self.absolute.max(self.relative.unwrap_or(0.0) * reference)
        };
        references.iter().map(target).collect()
    }

    /// Whether these norms are a success in themselves. That only judges a solve and does not stop it, so a system
    /// in tiny units is still solved.
    pub(super) fn deems_negligible(self, norms: &[f64]) -> bool {
        self.relative.is_some() && norms.iter().all(|&norm| norm <= NEGLIGIBLE)
    }
}

pub(super) fn are_within(norms: &[f64], limits: &[f64]) -> bool {
    norms.iter().zip(limits).all(|(norm, limit)| norm <= limit)
}
