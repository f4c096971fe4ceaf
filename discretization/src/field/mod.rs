//! Functions in a finite element space.

mod flow;
mod interpolate;
mod locate;
mod mfem;
mod nodes;
#[cfg(feature = "hdf5")]
pub mod result;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Twofold;
use rayon::prelude::*;

pub(crate) use self::interpolate::density_to_values;
use crate::coefficient::Expected;
use crate::dense::dot;
use crate::element::{Basis, Operator};
use crate::geometry::{CellMap, Jacobian, Vector, determinant};
use crate::space::{Integrand, in_order};
use crate::{Coefficient, Space};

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

    /// (∫ |u − exact|²)^½. With 0 for `exact`, this is the L2 norm.
    pub fn l2_error<'a>(&self, exact: impl Into<Coefficient<'a>>) -> Result<f64> {
        let square = |u: Vector, exact: Vector| (u - exact).norm_squared();
        Ok(self.integrate(&exact.into(), "the exact solution", Integrand::Error, square)?.sqrt())
    }

    /// ∫ u · g
    pub fn inner_product<'a>(&self, g: impl Into<Coefficient<'a>>) -> Result<f64> {
        self.integrate(&g.into(), "the factor of `inner_product`", Integrand::Load, |u, g| u.dot(&g))
    }

    /// ∫ u, of a scalar field.
    pub fn integral(&self) -> Result<f64> {
        ensure_input!(
            self.space.components() == 1,
            "`integral` needs a scalar field; for a component, take `inner_product([1.0, 0.0, 0.0])`"
        );
        self.inner_product(1.0)
    }

    /// ∫ integrand(u, data)
    fn integrate(
        &self,
        data: &Coefficient,
        name: &'static str,
        kind: Integrand,
        integrand: impl Fn(Vector, Vector) -> f64 + Sync,
    ) -> Result<f64> {
        let (space, mesh, degree) = (&self.space, self.space.mesh(), self.space.degree(kind));
        let in_space = Vector::from_fn(|axis, _| f64::from(axis < mesh.space_dimension()));
        space.comm().together(|| {
            let mut data = data.on(mesh, name, Expected::vector_if(space.components() > 1))?;
            if let Integrand::Load = kind {
                data = data.adapted_as_load(space, None)?;
            }
            let parts = in_order(space.runs().map(|cells| {
                let (mut evaluator, mut points, mut given) = (Evaluator::default(), vec![], vec![]);
                let mut sum = 0.0;
                for cell in cells {
                    let (element, map) = (space.cell(cell).element, CellMap::of(mesh, cell));
                    let table = element.table(None, degree);
                    let basis = (element.basis_in(table, Operator::Value), &table.points[..]);
                    map.place(&table.points, &mut points);
                    data.sample((cell as u32, None), &points, &mut given)?;
                    evaluator.for_each_value(self, (cell, &map), basis, |q, u, volume| {
                        let given = Vector::from(given[q]).component_mul(&in_space);
                        sum += table.weights[q] * volume * integrand(u, given);
                    });
                }
                Ok(sum)
            }))?;
            space.comm().sum(parts.iter().sum())
        })
    }
}
