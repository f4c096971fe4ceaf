//! Bodies that only very weak links hold, such as a conductor in an insulator.
//!
//! Rounding a Jacobian's diagonal acts as a leak of 10⁻¹⁶ of its size. Where that outweighs the links, corrections
//! hardly move the body's level, and Newton's method would seem to have converged. The kernels have no such leak, as
//! the round-off in a flux only moves something within its cell. So their product with a constant tells the truth.

use halogrid_discretization::{Assembler, State};
use halogrid_linalg::{Conservation, Matrix};

use crate::{Cause, Error, Result, Vector};

/// From this contrast on, a Jacobian may have lost a weak link.
pub(super) const EXTREME_CONTRAST: f64 = 1e12;

pub(super) fn unresolved(contrast: f64) -> Error {
    Cause::Precision.error(format!(
        "double precision cannot resolve this problem, whose coefficients differ by about {contrast:.0e}; lessen the \
         contrast, or give a condition to each part that only weak links hold"
    ))
}

/// For the fields with these names.
pub(super) fn weakly_held(names: &[&str]) -> Error {
    Cause::Precision.error(format!(
        "double precision cannot resolve this problem: a part of the mesh has no value of `{}`, and what holds it \
         instead is below about 1e-16 of the terms inside it; give that part a value, or a stronger film, contact, \
         spring or mass",
        names.join("` or `")
    ))
}

/// Whether the only field is a scalar in H1.
pub(super) fn is_diffusion(assembler: &Assembler) -> bool {
    matches!(assembler.structure(), [field] if field.is_continuous)
        && assembler.form().fields().all(|(_, _, components)| components == 1)
}

/// The `matrix` of such a field with the true sums of its rows, with which the solver resolves weak links.
pub(super) fn conserving(assembler: &Assembler, state: State, matrix: Matrix, contrast: f64) -> Result<Matrix> {
    let (sums, mask) = (assembler.product(state, assembler.mask())?.into_vec()?, assembler.mask().download()?);
    let row_sums = sums.into_iter().zip(mask).map(|(sum, mask)| if mask == 0.0 { 1.0 } else { sum }.into()).collect();
    Ok(matrix.conserving(Conservation { row_sums, contrast }))
}

/// 1 in the free unknowns of some fields, and else 0.
pub(super) fn levels(assembler: &Assembler, fields: &[usize]) -> Result<Vector> {
    let mut levels = assembler.mask().download()?;
    for (number, field) in assembler.structure().iter().enumerate() {
        if !fields.contains(&number) {
            levels[field.range.clone()].fill(0.0);
        }
    }
    Vector::upload(assembler.device(), &levels)
}
