//! What a fixed rule misses of a load, for an assembly that takes that rule everywhere.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::{Cut, Part, PartTree};
use crate::element::Operator;
use crate::form::surface::normal;
use crate::geometry::{CellMap, Point, Vector, cofactors, determinant};
use crate::{Formula, Space};

/// Some cells or facets, over which formulas are integrated against the basis of a space.
pub(crate) struct RoughLoad {
    space: Space,
    degree: usize,
    tree: PartTree,
    /// Whether each part is one of the two sides of an interior face, and so counts half.
    is_interior: Vec<bool>,
}

impl RoughLoad {
    /// For the rule of a `degree`.
    pub(crate) fn new(space: &Space, degree: usize, parts: impl ParallelIterator<Item = (Part, bool)>) -> Self {
        let (parts, is_interior) = parts.unzip();
        let space = space.clone().with_quadrature_degree(degree).expect("the degree is that of a rule");
        Self { tree: PartTree::new(space.mesh(), parts), space, degree, is_interior }
    }

    /// For each part in which the `components` are rough, its number and the adaptive load less the rule's, in the reference
    /// basis. Refuses what cannot be integrated, and calls it `name`. Collective.
    pub(crate) fn differences(&self, name: &str, components: &[Formula]) -> Result<Vec<(usize, Vec<f64>)>> {
        let evaluate = |_, points: &[Point], values: &mut Vec<Point>| {
            *values = vec![[0.0; 3]; points.len()];
            components.iter().enumerate().for_each(|(k, component)| component.at_each(points, k, values));
            Ok(())
        };
        let samples = Cut::new(&self.space, &self.tree, (name, components), &evaluate)?.samples()?;
        let differences = samples.into_par_iter().map(|(number, samples)| {
            let ((cell, facet), mesh) = (self.tree.parts[number], self.space.mesh());
            let (element, map) = (self.space.cell(cell as usize).element, CellMap::of(mesh, cell as usize));
            let table = element.table(facet.map(usize::from), self.degree);
            let (basis, mut load) = (element.basis_in(table, Operator::Value), vec![0.0; element.len()]);
            for (q, (at, sample)) in table.points.iter().zip(samples).enumerate() {
                let (point, jacobian) = (map.point(at).into(), map.jacobian(at));
                let plain = Vector::from_fn(|k, _| components.get(k).map_or(0.0, |component| component.at(point)));
                let area = |facet: u8| (cofactors(&jacobian) * normal(element.shape, facet.into())).norm();
                let measure =
                    facet.map_or(determinant(&jacobian), area) * if self.is_interior[number] { 0.5 } else { 1.0 };
                let missed = basis.piola.matrix(&jacobian).tr_mul(&(Vector::from(sample) - plain))
                    * (measure * table.weights[q]);
                for (load, function) in load.iter_mut().zip(basis.functions()) {
                    *load += missed.dot(&basis.read(function, table.points.len(), q));
                }
            }
            (number, load)
        });
        Ok(differences.collect())
    }
}
