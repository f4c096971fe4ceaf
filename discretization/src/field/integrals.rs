//! Integrals of a field over the mesh.

use std::ops::Range;

use halogrid_comm::{Result, ensure_input};
use rayon::prelude::*;

use super::{Evaluator, Field};
use crate::Coefficient;
use crate::coefficient::Expected;
use crate::dense::dot;
use crate::element::Operator;
use crate::formula::routine::LANES;
use crate::geometry::{CellMap, Vector};
use crate::space::{Integrand, in_order};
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
                        let in_space = |axis, _| if axis < mesh.space_dimension() { given[q][axis] } else { 0.0 };
                        sum += table.weights[q] * volume * (value - Vector::from_fn(in_space)).norm_squared();
                    });
                }
                Ok(sum)
            });
            square.map(f64::sqrt)
        })
    }

    /// ∫ u · g
    pub fn inner_product<'a>(&self, g: impl Into<Coefficient<'a>>) -> Result<f64> {
        let (space, mesh) = (&self.space, self.space.mesh());
        space.comm().together(|| {
            let g = g.into().on(mesh, "the factor of `inner_product`", self.like_itself())?;
            let g = g.adapted_as_load(space, None)?;
            // In each cell, that is the load of g times the coefficients of u.
            let load = Integral::load(space, &g, space.degree(Integrand::Load));
            self.sum_over_runs(|cells| {
                let (mut work, mut coefficients, mut sum) = (Integrator::default(), Vec::new(), 0.0);
                let cells = Vec::from_iter(cells.filter(|&cell| !g.is_zero_in(cell)));
                for tile in cells.chunk_by(|&a, &b| mesh.shape(a) == mesh.shape(b)).flat_map(|same| same.chunks(LANES))
                {
                    let placed = Vec::from_iter(tile.iter().map(|&cell| Placed { cell, map: CellMap::of(mesh, cell) }));
                    load.integrate(&Vec::from_iter(&placed), None, &mut work)?;
                    for (&cell, load) in tile.iter().zip(work.values.chunks(work.values.len() / tile.len())) {
                        space.cell(cell).gather(&self.values, &mut coefficients);
                        sum += dot(load, &coefficients);
                    }
                }
                Ok(sum)
            })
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

    /// The sum of an `integral` over the runs of cells of all ranks.
    fn sum_over_runs(&self, integral: impl Fn(Range<usize>) -> Result<f64> + Sync + Send) -> Result<f64> {
        self.space.comm().sum(in_order(self.space.runs().map(integral))?.iter().sum())
    }
}
