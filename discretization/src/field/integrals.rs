//! Integrals of a field over the mesh.

use std::ops::Range;

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use super::{Evaluator, Field};
use crate::Coefficient;
use crate::coefficient::Expected;
use crate::dense::dot;
use crate::element::{Element, Operator};
use crate::geometry::{CellMap, Point, Vector, determinant};
use crate::space::{Integrand, in_order, shapes};
use crate::weak::{Integral, Integrator, Placed};

impl Field {
    /// (∫ |u − exact|²)^½. With 0 for `exact`, this is the L2 norm.
    pub fn l2_error<'a>(&self, exact: impl Into<Coefficient<'a>>) -> Result<f64> {
        let (space, mesh, degree) = (&self.space, self.space.mesh(), self.space.degree(Integrand::Error));
        space.comm().together(|| {
            let exact = exact.into().on(mesh, "the exact solution", self.like_itself())?;
            let square = self.sum_over_runs(|cells| {
                let (mut evaluator, mut points, mut given, mut sum) =
                    (Evaluator::default(), Vec::new(), Vec::new(), 0.0);
                for cell in cells {
                    let (element, map) = (space.cell(cell).element, CellMap::of(mesh, cell));
                    let table = element.table(None, degree);
                    map.place(&table.points, &mut points);
                    exact.sample((cell as u32, None), &points, &mut given)?;
                    let basis = (element.basis_in(table, Operator::Value), &table.points[..]);
                    evaluator.for_each_value(self, (cell, &map), basis, |q, value, volume| {
                        sum += table.weights[q] * volume * (value - in_space(mesh, given[q])).norm_squared();
                    });
                }
                Ok(sum)
            });
            square.map(f64::sqrt)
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
            self.sum_over_runs(|cells| {
                let (mut coefficients, mut given, mut sum) = (Vec::new(), Vec::new(), 0.0);
                let mut others = Vec::with_capacity(cells.len());
                for cell in cells.filter(|&cell| !g.is_zero_in(cell)) {
                    let map = CellMap::of(mesh, cell);
                    let Some(jacobian) = map.affine().filter(|_| g.is_same_constant(cell, cell)) else {
                        others.push(Placed { cell, map });
                        continue;
                    };
                    // With an affine map and a constant g, the integrals of the reference functions are enough.
                    space.cell(cell).gather(&self.values, &mut coefficients);
                    let terms = integrals[mesh.shape(cell) as usize].iter().zip(&coefficients);
                    let unmapped = terms.fold(Vector::zeros(), |sum, (integral, &own)| sum + integral * own);
                    g.evaluate(cell, &[map.point(&Vector::zeros()).into()], &mut given)?;
                    let u = space.piola(Operator::Value).matrix(jacobian) * unmapped;
                    sum += determinant(jacobian) * u.dot(&in_space(mesh, given[0]));
                }
                Ok(sum + self.times_load(&Integral::load(space, &g, degree), &others)?)
            })
        })
    }

    /// The product of its coefficients with a `load`, over some `cells`.
    fn times_load(&self, load: &Integral, cells: &[Placed]) -> Result<f64> {
        let (mut work, mut coefficients, mut sum) = (Integrator::default(), Vec::new(), 0.0);
        let shape = |placed: &Placed| self.space.mesh().shape(placed.cell);
        for same in cells.chunk_by(|a, b| shape(a) == shape(b)) {
            load.integrate(&Vec::from_iter(same), None, &mut work)?;
            for (placed, load) in same.iter().zip(work.values.chunks(work.values.len() / same.len())) {
                self.space.cell(placed.cell).gather(&self.values, &mut coefficients);
                sum += dot(load, &coefficients);
            }
        }
        Ok(sum)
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

    /// The sum of an `integral` over the runs of cells of all ranks.
    fn sum_over_runs(&self, integral: impl Fn(Range<usize>) -> Result<f64> + Sync + Send) -> Result<f64> {
        self.space.comm().sum(in_order(self.space.runs().map(integral))?.iter().sum())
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
