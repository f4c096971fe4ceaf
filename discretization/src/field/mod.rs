//! Functions in a finite element space.

mod at_points;
mod flow;
mod image;
mod integrals;
mod interpolate;
mod mfem;
mod nodes;
#[cfg(feature = "hdf5")]
pub mod result;
mod sampled;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Twofold;
use rayon::prelude::*;

pub use self::image::FieldImage;
pub(crate) use self::interpolate::density_to_values;
use crate::Space;
use crate::dense::dot;
use crate::element::Basis;
use crate::geometry::{CellMap, Jacobian, Vector, determinant};

/// A function in a [`Space`].
#[derive(Clone)]
pub struct Field {
    space: Space,
    /// For all slots. A field never changes, so its ghosts cannot go stale.
    values: Vec<f64>,
    /// Their digits beyond double precision, if the solver has found those; else empty. Flows and gradients
    /// in a good conductor may lie wholly in these.
    tail: Vec<f64>,
}

/// Buffers for evaluating a field in a cell.
#[derive(Default)]
struct Evaluator {
    coefficients: Vec<f64>,
    unmapped: Vec<f64>,
    /// Whether constants give zero, as in a gradient.
    takes_differences: bool,
}

impl Evaluator {
    /// Calls `visit(q, value, det J)` for the `points` at which `basis` was taken.
    #[inline]
    fn for_each_value(
        &mut self,
        field: &Field,
        (cell, map): (usize, &CellMap),
        (basis, points): (&Basis, &[Vector]),
        mut visit: impl FnMut(usize, Vector, f64),
    ) {
        field.space.cell(cell).gather(&field.values, &mut self.coefficients);
        if self.takes_differences && !field.tail.is_empty() {
            field.space.cell(cell).gather(&field.tail, &mut self.unmapped);
            let level = self.coefficients[0];
            self.coefficients.iter_mut().zip(&self.unmapped).for_each(|(value, tail)| *value = (*value - level) + tail);
        }
        if let [at] = points {
            let terms = basis.functions().zip(&self.coefficients);
            let unmapped = terms.fold(Vector::zeros(), |sum, (function, &own)| sum + basis.read(function, 1, 0) * own);
            let jacobian = map.jacobian(at);
            return visit(0, basis.piola.matrix(&jacobian) * unmapped, determinant(&jacobian));
        }
        basis.combine(&self.coefficients, &mut self.unmapped);
        let derive = |jacobian: &Jacobian| (basis.piola.matrix(jacobian), determinant(jacobian));
        map.for_each_point(points, derive, |q, (piola, volume)| {
            visit(q, piola * basis.read(&self.unmapped, points.len(), q), *volume);
        });
    }
}

impl Field {
    /// The field with these values of the unknowns that this rank owns.
    pub fn new(space: &Space, mut values: Vec<f64>) -> Result<Self> {
        space.comm().together(|| {
            let (given, owned) = (values.len(), space.layout().owned_len());
            ensure_input!(
                given == owned,
                "rank {} gave {given} values for a field, but owns {owned} unknowns; give one for each",
                space.comm().rank()
            );
            space.fetch_ghosts(&mut values)?;
            Ok(Self { space: space.clone(), values, tail: Vec::new() })
        })
    }

    /// A scalar field with the digits of its owned unknowns that lie beyond double precision. Collective.
    pub fn with_tail(self, tail: Option<Vec<f64>>) -> Result<Self> {
        let Some(mut tail) = tail else { return Ok(self) };
        self.space.fetch_ghosts(&mut tail)?;
        // A hanging value has been rounded. Its masters' shares add up to one.
        for (slot, tail) in tail.iter_mut().enumerate() {
            let difference = |&(master, share): &(u32, f64)| share * (self.values[master as usize] - self.values[slot]);
            *tail += self.space.masters(slot).iter().map(difference).sum::<f64>();
        }
        Ok(Self { tail, ..self })
    }

    /// The value in a slot, with its tail.
    #[inline]
    pub(crate) fn twofold(&self, slot: usize) -> Twofold {
        Twofold { head: self.values[slot], tail: self.tail.get(slot).copied().unwrap_or(0.0) }
    }

    /// The space.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The values of the unknowns that this rank owns.
    pub fn values(&self) -> &[f64] {
        &self.values[..self.space.layout().owned_len()]
    }

    /// The values in all slots.
    pub(crate) fn slots(&self) -> &[f64] {
        &self.values
    }

    /// The 2-norm of the values of all unknowns.
    pub fn norm2(&self) -> Result<f64> {
        let parts: Vec<_> = self.values().par_chunks(1 << 14).map(|part| dot(part, part)).collect();
        Ok(self.space.comm().sum(parts.iter().sum())?.sqrt())
    }
}
