//! Integrals of a field over the mesh.

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use super::{Evaluator, Field};
use crate::Coefficient;
use crate::coefficient::{Data, Expected};
use crate::element::{Element, Operator};
use crate::geometry::{CellMap, Point, Vector, determinant};
use crate::space::{Integrand, in_order, shapes};

impl Field {
    /// (∫ |u − exact|²)^½. With 0 for `exact`, this is the L2 norm.
    pub fn l2_error<'a>(&self, exact: impl Into<Coefficient<'a>>) -> Result<f64> {
        self.space.comm().together(|| {
            let exact = exact.into().on(self.space.mesh(), "the exact solution", self.like_itself())?;
            let degree = self.space.degree(Integrand::Error);
            let square = |cell, map: &CellMap, work: &mut Quadrature| {
                work.integrate(self, (cell, map), degree, &exact, |u, exact| (u - exact).norm_squared())
            };
            Ok(self.sum_over_cells(|_| true, square)?.sqrt())
        })
    }

    /// ∫ u · g
    pub fn inner_product<'a>(&self, g: impl Into<Coefficient<'a>>) -> Result<f64> {
        let (space, mesh, degree) = (&self.space, self.space.mesh(), self.space.degree(Integrand::Load));
        space.comm().together(|| {
            let g = g.into().on(mesh, "the factor of `inner_product`", self.like_itself())?;
            let g = g.adapted_as_load(space, None)?;
            let mut integrals = Shape::ALL.map(|_| Vec::new());
            for shape in shapes(mesh)? {
                integrals[shape as usize] =
                    reference_integrals(Element::get(space.family(), shape, space.order()), degree);
            }
            let product = |cell, map: &CellMap, work: &mut Quadrature| {
                let Some(jacobian) = map.affine().filter(|_| g.is_same_constant(cell, cell)) else {
                    return work.integrate(self, (cell, map), degree, &g, |u, g| u.dot(&g));
                };
                // With an affine map and a constant g, the integrals of the reference functions are enough.
                let (coefficients, given) = (&mut work.evaluator.coefficients, &mut work.given);
                space.cell(cell).gather(&self.values, coefficients);
                let terms = integrals[mesh.shape(cell) as usize].iter().zip(&*coefficients);
                let unmapped =
                    terms.fold(Vector::zeros(), |sum, (integral, &coefficient)| sum + integral * coefficient);
                g.evaluate(cell, &[map.point(&Vector::zeros()).into()], given)?;
                let u = space.piola(Operator::Value).matrix(jacobian) * unmapped;
                Ok(determinant(jacobian) * u.dot(&in_space(mesh, given[0])))
            };
            self.sum_over_cells(|cell| !g.is_zero_in(cell), product)
        })
    }

    /// ∫ u, of a scalar field.
    pub fn integral(&self) -> Result<f64> {
        ensure_input!(
            self.space.components() == 1,
            "`integral` needs a scalar field; for a component, take `inner_product([1.0, 0.0, 0.0])`"
        );
        self.inner_product(1.0)
    }

    fn like_itself(&self) -> Expected {
        Expected::vector_if(self.space.components() > 1)
    }

    /// The sum of an `integral` over the cells of all ranks that are wanted.
    fn sum_over_cells(
        &self,
        is_wanted: impl Fn(usize) -> bool + Sync,
        integral: impl Fn(usize, &CellMap, &mut Quadrature) -> Result<f64> + Sync,
    ) -> Result<f64> {
        let parts = in_order(self.space.runs().map(|cells| {
            let (mut work, mut sum) = (Quadrature::default(), 0.0);
            for cell in cells.filter(|&cell| is_wanted(cell)) {
                sum += integral(cell, &CellMap::of(self.space.mesh(), cell), &mut work)?;
            }
            Ok(sum)
        }))?;
        self.space.comm().sum(parts.iter().sum())
    }
}

/// Buffers for integrating a field with given data.
#[derive(Default)]
struct Quadrature {
    evaluator: Evaluator,
    points: Vec<Point>,
    given: Vec<Point>,
}

impl Quadrature {
    /// ∫ integrand(u, data) over a cell.
    fn integrate(
        &mut self,
        u: &Field,
        (cell, map): (usize, &CellMap),
        degree: usize,
        data: &Data,
        integrand: impl Fn(Vector, Vector) -> f64,
    ) -> Result<f64> {
        let (element, mut sum) = (u.space.cell(cell).element, 0.0);
        let table = element.table(None, degree);
        let basis = (element.basis_in(table, Operator::Value), &table.points[..]);
        map.place(&table.points, &mut self.points);
        data.sample((cell as u32, None), &self.points, &mut self.given)?;
        self.evaluator.for_each_value(u, (cell, map), basis, |q, value, volume| {
            sum += table.weights[q] * volume * integrand(value, in_space(u.space.mesh(), self.given[q]));
        });
        Ok(sum)
    }
}

/// The integral of each function over the reference cell.
fn reference_integrals(element: &Element, degree: usize) -> Vec<Vector> {
    let table = element.table(None, degree);
    let (basis, weights) = (element.basis_in(table, Operator::Value), table.weights.iter().enumerate());
    let integral =
        |function| weights.clone().map(|(q, weight)| basis.read(function, table.points.len(), q) * *weight).sum();
    basis.functions().map(integral).collect()
}

/// A value without the components that the mesh's space does not have.
#[inline]
fn in_space(mesh: &Mesh, value: Point) -> Vector {
    Vector::from_fn(|axis, _| if axis < mesh.space_dimension() { value[axis] } else { 0.0 })
}
