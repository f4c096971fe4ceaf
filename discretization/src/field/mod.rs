//! Functions in a finite element space.

mod flow;
mod interpolate;
mod locate;

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Shape;
use rayon::prelude::*;

pub(crate) use self::interpolate::density_to_values;
use crate::coefficient::Expected;
use crate::dense::dot;
use crate::element::{Basis, Element, Family, Operator};
use crate::geometry::{CellMap, Jacobian, Point, Vector, centre, determinant};
use crate::space::{Integrand, in_order, shapes};
use crate::{Coefficient, Space};

/// A function in a [`Space`].
#[derive(Clone)]
pub struct Field {
    space: Space,
    /// For all slots. A field never changes, so its ghosts cannot go stale.
    values: Vec<f64>,
}

/// Buffers for evaluating a field in a cell.
#[derive(Default)]
struct Evaluator {
    coefficients: Vec<f64>,
    unmapped: Vec<f64>,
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
            Ok(Self { space: space.clone(), values })
        })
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
        let in_plane = Vector::new(1.0, 1.0, if mesh.dimension() == 3 { 1.0 } else { 0.0 });
        space.comm().together(|| {
            let data = data.on(mesh, name, Expected::vector_if(space.components() > 1))?;
            let parts = in_order(space.runs().map(|cells| {
                let (mut evaluator, mut points, mut given) = (Evaluator::default(), vec![], vec![]);
                let mut sum = 0.0;
                for cell in cells {
                    let (element, map) = (space.cell(cell).element, CellMap::of(mesh, cell));
                    let table = element.table(None, degree);
                    let basis = (element.basis_in(table, Operator::Value), &table.points[..]);
                    map.place(&table.points, &mut points);
                    data.evaluate(cell, &points, &mut given)?;
                    evaluator.for_each_value(self, (cell, &map), basis, |q, u, volume| {
                        let given = Vector::from(given[q]).component_mul(&in_plane);
                        sum += table.weights[q] * volume * integrand(u, given);
                    });
                }
                Ok(sum)
            }))?;
            space.comm().sum(parts.iter().sum())
        })
    }

    /// The values of a field in H1 at the vertices that this rank owns.
    #[doc(hidden)]
    pub fn vertex_values(&self) -> Result<Vec<f64>> {
        let (space, mesh) = (&self.space, self.space.mesh());
        ensure_input!(
            space.family() == Family::H1,
            "a field in {} has no single value at a vertex; take its values in cells",
            space.family()
        );
        let found = space.runs().flat_map_iter(|cells| {
            cells.filter(|&cell| !space.homed(cell..cell + 1).is_empty()).flat_map(|cell| {
                let corners = mesh.cell_entities(cell, 0).iter().zip(space.cell(cell).slots);
                corners.filter(move |(_, slot)| space.homed(cell..cell + 1).contains(slot))
            })
        });
        let mut values = vec![0.0; mesh.entities(0).layout().owned_len()];
        for (&vertex, &slot) in found.collect::<Vec<_>>() {
            values[vertex as usize] = self.values[slot as usize];
        }
        Ok(values)
    }

    /// The components at the centre of each cell that this rank owns. Collective.
    #[doc(hidden)]
    pub fn cell_values(&self) -> Result<Vec<f64>> {
        self.sample(|shape| vec![centre(shape).into()])
    }

    /// For each cell that this rank owns, and each of the reference `points` of its shape, the
    /// [components](Space::components) there. Collective.
    #[doc(hidden)]
    pub fn sample(&self, points: impl Fn(Shape) -> Vec<Point>) -> Result<Vec<f64>> {
        let (space, mesh) = (&self.space, self.space.mesh());
        let mut tables = Shape::ALL.map(|_| None);
        for shape in shapes(mesh)? {
            let points: Vec<_> = points(shape).into_iter().map(Vector::from).collect();
            let element = Element::get(space.family(), shape, space.order());
            tables[shape as usize] = (!points.is_empty()).then(|| (element.basis_at(Operator::Value, &points), points));
        }
        let parts = space.runs().map(|cells| {
            let (mut evaluator, mut values) = (Evaluator::default(), Vec::new());
            for cell in cells {
                let Some((basis, points)) = &tables[mesh.shape(cell) as usize] else { continue };
                let place = (cell, &CellMap::of(mesh, cell));
                evaluator.for_each_value(self, place, (basis, points), |_, u, _| {
                    values.extend(&u.as_slice()[..basis.components]);
                });
            }
            values
        });
        Ok(parts.collect::<Vec<Vec<f64>>>().concat())
    }
}
