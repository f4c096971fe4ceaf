//! Eliminating some unknowns of a cell, by the symmetric form of Gauss-Jordan:
//!
//! ```text
//! [ A  Bᵀ ]      [ A − BᵀD⁻¹B   BᵀD⁻¹ ]
//! [ B  D  ]  ->  [ D⁻¹B          −D⁻¹ ]
//! ```

use std::collections::VecDeque;
use std::ops::Range;

use bytemuck::cast_slice;
use halogrid_comm::Error;
use halogrid_mesh::Mesh;
use nalgebra::DMatrix;

use crate::dense::add_scaled;
use crate::geometry::{CellMap, Point, centre};

/// A pivot that has shrunk to this share of its diagonal entry has only a few digits left.
const LEAST_PIVOT: f64 = 1e-13;

/// A thread remembers this many sweeps, or fewer if their matrices have more entries than this in all.
const KEPT_SWEEPS: usize = 64;
const KEPT_ENTRIES: usize = 1 << 21;

/// Recent sweeps, the latest first. In a refined mesh a few matrices make up most cells.
#[derive(Default)]
pub(super) struct Sweeps(VecDeque<Sweep>);

struct Sweep {
    matrix: DMatrix<f64>,
    pivots: Range<usize>,
    result: DMatrix<f64>,
}

impl Sweeps {
    /// The same as [`swept`].
    pub(super) fn get(&mut self, matrix: DMatrix<f64>, pivots: Range<usize>) -> Option<&DMatrix<f64>> {
        let bits = cast_slice::<_, u8>(matrix.as_slice());
        let is_same = |known: &Sweep| known.pivots == pivots && cast_slice::<_, u8>(known.matrix.as_slice()) == bits;
        let sweep = match self.0.iter().position(is_same) {
            Some(index) => self.0.remove(index)?,
            None => Sweep { result: swept(matrix.clone(), pivots.clone())?, matrix, pivots },
        };
        self.0.truncate((KEPT_ENTRIES / sweep.matrix.len()).min(KEPT_SWEEPS));
        self.0.push_front(sweep);
        Some(&self.0[0].result)
    }
}

/// Symmetric to the last bit, or `None` unless the block D of the `pivots` is positive definite.
pub(super) fn swept(mut matrix: DMatrix<f64>, pivots: Range<usize>) -> Option<DMatrix<f64>> {
    let (n, diagonal) = (matrix.nrows(), matrix.diagonal());
    for k in pivots {
        let pivot = Some(matrix[(k, k)]).filter(|&pivot| pivot > LEAST_PIVOT * diagonal[k])?;
        let mut factors = matrix.column(k) / pivot.sqrt();
        for (column, &factor) in matrix.as_mut_slice().chunks_exact_mut(n).zip(factors.as_slice()) {
            if factor != 0.0 {
                add_scaled(column, -factor, factors.as_slice());
            }
        }
        factors /= pivot.sqrt();
        factors[k] = -pivot.recip();
        matrix.set_column(k, &factors);
        matrix.row_mut(k).tr_copy_from(&factors);
    }
    Some(matrix)
}

/// The error for a cell whose matrix cannot be swept.
pub(super) fn singular(mesh: &Mesh, cell: usize, cure: &str) -> Error {
    let point = Point::from(CellMap::of(mesh, cell).point(&centre(mesh.shape(cell))));
    Error::Input(format!("the problem in the cell around {point:?} is singular in double precision; {cure}"))
}
