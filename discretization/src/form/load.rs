//! Integrals of given data against the basis, over cells and over facets.

use halogrid_comm::Result;

use super::adaptive::Part;
use crate::coefficient::Data;
use crate::dense::dot;
use crate::element::{Operator, Orientation, Tabulation};
use crate::geometry::{CellMap, Jacobian, Point, Vector};
use crate::space::{CellDofs, combine};

/// Buffers that hold data at the points of a table.
#[derive(Default)]
pub(super) struct Loader {
    points: Vec<Point>,
    data: Vec<Point>,
    pulled_back: Vec<f64>,
    reference: Vec<f64>,
}

impl Loader {
    #[inline]
    pub(super) fn sample(&mut self, data: &Data, part: Part, map: &CellMap, table: &Tabulation) -> Result<()> {
        map.place(&table.points, &mut self.points);
        data.sample(part, &self.points, &mut self.data)
    }

    /// Adds Σ weight · `integrand(measure(J), sampled data)` · φᵢ to each `load[i]`.
    #[inline]
    pub(super) fn add<M>(
        &mut self,
        dofs: &CellDofs,
        map: &CellMap,
        table: &Tabulation,
        measure: impl Fn(&Jacobian) -> M,
        integrand: impl Fn(&M, Vector) -> Vector,
        load: &mut [f64],
    ) {
        let (basis, count) = (dofs.element.basis_in(table, Operator::Value), table.points.len());
        self.pulled_back.resize(count * basis.components, 0.0);
        let derive = |jacobian: &Jacobian| (basis.piola.matrix(jacobian).transpose(), measure(jacobian));
        map.for_each_point(&table.points, derive, |q, (pull_back, measure)| {
            let value = pull_back * integrand(measure, self.data[q].into()) * table.weights[q];
            basis.write(&mut self.pulled_back, count, q, &value);
        });
        let integrals = basis.functions().map(|function| dot(function, &self.pulled_back));
        if dofs.orientation == Orientation::default() {
            return load.iter_mut().zip(integrals).for_each(|(load, integral)| *load += integral);
        }
        self.reference.clear();
        self.reference.extend(integrals);
        for (dof, load) in load.iter_mut().enumerate() {
            *load += combine(&dofs.transformation(dof).function, |other| self.reference[other]);
        }
    }
}
