//! How large a change of the unknowns is, beside the range of each field.

use halogrid_discretization::{Assembler, FieldStructure, State};
use halogrid_linalg::backend::VectorOps;

use super::scaling::Scaling;
use crate::{Interval, Norm, Result, Vector};

/// A range counts as no less than this share of the field's size.
pub(super) const LEAST_RANGE: f64 = 1e-6;
/// A field that is this small beside all of them, when scaled, is round-off.
const NEGLIGIBLE: f64 = 1e-8;
/// A residual is round-off if it is this share of the gross one.
const ROUND_OFF: f64 = 1e-12;
/// A range then counts as no less than this share of what the gross residual would move an unknown by.
const LEAST_MOVE: f64 = 1e-3;

/// That of one field.
pub(super) struct Change {
    /// Its largest entry over the field's range.
    pub(super) share: f64,
    /// Whether the field itself is round-off.
    pub(super) is_negligible: bool,
}

/// The values of each field. Zero counts only where there is no other.
pub(super) fn ranges(assembler: &Assembler, u: &Vector) -> Result<Vec<Interval>> {
    let comm = assembler.layout().comm();
    let range = |field: &FieldStructure| {
        let own = assembler.device().extremes(&u.part(field.range.clone())?, 0.0)?;
        let (low, high) = (-comm.max(-own.least)?, comm.max(own.most)?);
        Ok(if low <= high { Interval { low, high } } else { Interval::point(0.0) })
    };
    assembler.structure().iter().map(range).collect()
}

/// What an error is compared with.
pub(super) fn span(range: Interval) -> f64 {
    range.width().max(LEAST_RANGE * range.magnitude())
}

/// Raises the `spans` if the loads cancel but for round-off, as in a heated body that is clamped all round. The
/// solution is then round-off itself, and its range is no measure.
pub(super) fn allow_for_cancellation(
    assembler: &Assembler,
    state: State,
    residual: &Vector,
    scaling: &Scaling,
    spans: &mut [f64],
) -> Result<()> {
    let comm = assembler.layout().comm();
    let gross = assembler.gross_residual(state)?.weighed(assembler.mask())?.weighed(&scaling.forward)?;
    if scaling.residual(residual)?.norm(Norm::L2, comm)? > ROUND_OFF * gross.norm(Norm::L2, comm)? {
        return Ok(());
    }
    let moves = gross.weighed(&scaling.forward)?;
    for (field, span) in assembler.structure().iter().zip(spans) {
        *span = span.max(LEAST_MOVE * moves.part(field.range.clone())?.norm(Norm::Max, comm)?);
    }
    Ok(())
}

/// How large `change` is in each field of `u`, beside these `spans`.
pub(super) fn changes(
    assembler: &Assembler,
    change: &Vector,
    u: &Vector,
    spans: &[f64],
    scaling: &Scaling,
) -> Result<Vec<Change>> {
    let (comm, scaled) = (assembler.layout().comm(), u.weighed(&scaling.backward)?);
    let whole = scaled.norm(Norm::L2, comm)?;
    let changes = assembler.structure().iter().zip(spans).map(|(field, span)| {
        let largest = change.part(field.range.clone())?.norm(Norm::Max, comm)?;
        let is_negligible = scaled.part(field.range.clone())?.norm(Norm::L2, comm)? < NEGLIGIBLE * whole;
        Ok(Change { share: if largest == 0.0 { 0.0 } else { largest / span }, is_negligible })
    });
    changes.collect()
}
