//! Multigrid for a complex matrix that is not Hermitian.
//!
//! For `A = K + iM` with semidefinite `K` and `M`, as in eddy currents or damped vibrations, the eigenvalues of
//! `(K + M)⁻¹ (1 − i) A` lie on the line from `1 − i` to `1 + i`, whatever the frequency and the mesh. So one real
//! multigrid for `K + M` serves both parts of the vector. Compare Axelsson and Kucherov, NLAA 7 (2000).

use halogrid_comm::{Cause, Result};

use crate::backend::prelude::*;
use crate::backend::{Real, Vector};
use crate::multigrid::Boxed;
use crate::{Matrix, Operator, PackedMatrix, Precondition};

/// The real part of `θA`, for the `θ = ±1 ± i` that makes both parts of the diagonal add up.
pub(super) struct RealPart {
    /// It has each entry twice, once for each part of a vector.
    pub(super) matrix: Matrix,
    /// The signs of the diagonal's real and imaginary parts. `θ` is the conjugate of that number.
    signs: [f64; 2],
}

impl RealPart {
    /// From the real form of `A`. It gives `Error::NotConverged` unless the diagonal comes out positive.
    pub(super) fn new(a: &Matrix) -> Result<Self> {
        let (host, layout) = (a.download()?, a.row_layout());
        let first = layout.owned().start;
        // The entry in a block's row `i` and column `j` is a term of `real · re + imaginary · im`.
        let weight = |[real, imaginary]: [f64; 2], i: u64, j: u64| match (i % 2, j % 2) {
            (0, 1) => -imaginary,
            (1, 0) => imaginary,
            _ => real,
        };
        let diagonal = |signs: [f64; 2]| {
            let host = &host;
            layout.owned().map(move |i| {
                let in_block = host.row((i - first) as usize).filter(|(j, _)| j / 2 == i / 2);
                in_block.map(|(j, value)| weight(signs, i, j) * value).sum::<f64>()
            })
        };
        let sign = |part| a.comm().sum(diagonal(part).sum()).map(|sum| if sum == 0.0 { 0.0 } else { sum.signum() });
        let signs = [sign([1.0, 0.0])?, sign([0.0, 1.0])?];
        if !a.comm().all_reduce(diagonal(signs).all(|entry| entry > 0.0), |a, b| a && b)? {
            return Err(Cause::Breakdown.error("the complex numbers on the diagonal do not lie in one quadrant"));
        }
        let matrix = Matrix::from_fn(layout, layout, |row, entries| {
            let (i, terms) = (first + row as u64, host.row(row).filter(|term| term.1 != 0.0));
            entries.extend(terms.map(|(j, value)| (j - j % 2 + i % 2, weight(signs, i, j) * value)));
        })?;
        Ok(Self { matrix: matrix.upload(a.device())?, signs })
    }

    /// The preconditioner of `A`, given that of this matrix.
    pub(super) fn rotated<T: Real>(&self, inverse: Boxed<T>) -> Result<Boxed<T>> {
        let (device, layout, [real, imaginary]) = (self.matrix.device(), self.matrix.row_layout(), self.signs);
        let first = layout.owned().start;
        let theta = Matrix::from_fn(layout, layout, |row, entries| {
            let i = first + row as u64;
            entries.extend([(i, real), (i ^ 1, if i.is_multiple_of(2) { imaginary } else { -imaginary })]);
        })?;
        let theta = PackedMatrix::new(&theta.upload(device)?)?;
        Ok(Box::new(Rotated { theta, inverse, work: device.zeros(layout.owned_len())? }))
    }
}

/// `x ← θ M⁻¹ b`.
struct Rotated<T: Real> {
    theta: PackedMatrix<T>,
    inverse: Boxed<T>,
    work: Vector<T>,
}

impl<T: Real> Precondition<T> for Rotated<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.inverse.apply(b, &mut self.work)?;
        self.theta.apply(&self.work, x)
    }
}
