//! The interpolation that commutes with the gradient, curl and divergence.

use halogrid_comm::Result;
use nalgebra::{DMatrix, DMatrixViewMut};
use rayon::prelude::*;

use crate::coefficient::Expected;
use crate::dense::{add_scaled, zeroed};
use crate::element::{Element, Family, Operator};
use crate::geometry::{CellMap, Piola, Vector, determinant};
use crate::space::{Integrand, combine, in_order};
use crate::{Coefficient, Field, Space};

impl Space {
    /// The field that has the moments of `function` on all vertices, edges, faces and cells. In L2
    /// this is the L2 projection.
    ///
    /// Up to quadrature, the derivative of the interpolant is the interpolant of the derivative.
    pub fn interpolate<'a>(&self, function: impl Into<Coefficient<'a>>) -> Result<Field> {
        let (mesh, degree, is_l2) = (self.mesh(), self.degree(Integrand::Load), self.family() == Family::L2);
        let piola = if is_l2 { Piola::Density } else { self.piola(Operator::Value) };
        self.comm().together(|| {
            let expected = Expected::vector_if(piola.is_vector());
            let data = function.into().on(mesh, "the function to interpolate", expected)?;
            let parts = in_order(self.runs().map(|cells| {
                let (mut values, mut points, mut given, mut own) = (vec![], vec![], vec![], vec![]);
                for cell in cells.filter(|&cell| !self.slots_owned_by(cell..cell + 1).is_empty()) {
                    let (dofs, map) = (self.cell(cell), CellMap::of(mesh, cell));
                    let (rule, n) = (dofs.element.interpolant(degree), dofs.slots.len());
                    map.place(&rule.points, &mut points);
                    data.evaluate(cell, &points, &mut given)?;
                    let own = zeroed(&mut own, n);
                    for (q, weights) in rule.weights.as_slice().chunks_exact(n).enumerate() {
                        let direction = piola.direction(&map.jacobian(&rule.points[q]), &rule.directions[q]);
                        add_scaled(own, direction.dot(&Vector::from(given[q])), weights);
                    }
                    if is_l2 {
                        density_to_values(dofs.element, &map, own);
                    }
                    let shared = |dof| combine(&dofs.transformation(dof).functional, |other| own[other]);
                    values.extend(self.dofs_owned_by(cell).map(shared));
                }
                Ok(values)
            }))?;
            Field::new(self, parts.concat())
        })
    }
}

/// Replaces each column of coefficients of an L2 element, which stands for û / det J, by those of
/// its L2 projection on the cell.
pub(crate) fn density_to_values(element: &Element, map: &CellMap, columns: &mut [f64]) {
    let n = element.len();
    let mut columns = DMatrixViewMut::from_slice(columns, n, columns.len() / n);
    if let Some(jacobian) = map.affine() {
        columns /= determinant(jacobian);
        return;
    }
    // Two functions of degree p − 1 times det J, which has degree 2.
    let table = element.table(None, 2 * element.order);
    let basis: Vec<_> = element.basis_in(table, Operator::Value).functions().collect();
    let mut weights = table.weights.clone();
    map.for_each_point(&table.points, determinant, |q, volume| weights[q] *= volume);
    let mass =
        DMatrix::from_fn(n, n, |i, j| (0..weights.len()).map(|q| weights[q] * basis[i][q] * basis[j][q]).sum::<f64>());
    let mut moments = element.mass() * &columns;
    mass.lu().solve_mut(&mut moments);
    columns.copy_from(&moments);
}
