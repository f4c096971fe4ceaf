//! Points of a reference cell, with the bases there.

use halogrid_comm::Result;
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Device, Vector};
use halogrid_mesh::Shape;

use crate::element::{self, Element, Family, Operator};
use crate::form::surface::normal;
use crate::geometry;

pub(super) struct Rule {
    pub(super) points: Vec<geometry::Vector>,
    pub(super) weights: Vector,
    /// Those of the unknown fields, and of the given ones.
    pub(super) fields: Vec<Basis>,
    pub(super) data: Vec<Basis>,
    /// On a GPU, the basis of the cells' maps.
    pub(super) geometry: Option<Basis>,
    /// The one function 1.
    pub(super) one: Basis,
    /// That of the facet on which the points lie.
    pub(super) normal: [f64; 3],
}

/// Some functions at some points, with a row for each component of their values and then of their derivatives.
pub(super) struct Basis {
    pub(super) functions: usize,
    pub(super) rows: usize,
    /// The index runs over functions, rows and points, the last fastest.
    pub(super) by_function: Vector,
    /// Over rows, points and functions. Only a GPU has it.
    pub(super) by_point: Vector,
    /// Over groups of four functions, rows and points. Only the host has it.
    in_fours: Vec<Four>,
}

/// The values of four functions. Those past the last are zero.
pub(super) type Four = [f64; 4];

impl Rule {
    /// With no bases yet.
    pub(super) fn new(
        device: &Device,
        (shape, facet): (Shape, Option<usize>),
        points: &[geometry::Vector],
        weights: &[f64],
    ) -> Result<Self> {
        Ok(Self {
            points: points.to_vec(),
            weights: moved(device, weights.to_vec())?,
            fields: Vec::new(),
            data: Vec::new(),
            geometry: None,
            one: Basis::new(device, 1, 1, vec![1.0; points.len()])?,
            normal: facet.map_or([0.0; 3], |facet| normal(shape, facet).into()),
        })
    }
}

impl Basis {
    /// Of an element at some points, which may lie on one of its facets.
    pub(super) fn at(
        device: &Device,
        element: &Element,
        facet: Option<usize>,
        points: &[geometry::Vector],
    ) -> Result<Self> {
        let [values, derivatives] = [Operator::Value, Operator::Derivative].map(|own| element.basis_at(own, points));
        Self::of_tables(device, element, facet, &[&values, &derivatives])
    }

    /// From the table of the values, and perhaps that of the derivatives.
    pub(super) fn of_tables(
        device: &Device,
        element: &Element,
        facet: Option<usize>,
        tables: &[&element::Basis],
    ) -> Result<Self> {
        let (mut columns, mut all) = (Vec::from_iter(tables.iter().map(|table| table.functions())), Vec::new());
        for dof in 0..element.len() {
            for (number, function) in columns.iter_mut().filter_map(Iterator::next).enumerate() {
                // The functions that vanish on a facet are round-off there, which a huge coefficient would blow up.
                let is_off_facet = facet.is_some_and(|facet| !element.facet_dofs[facet].contains(&dof));
                let is_zero = is_off_facet && number == 0 && element.family == Family::H1;
                all.extend(function.iter().map(|&value| if is_zero { 0.0 } else { value }));
            }
        }
        Self::new(device, element.len(), tables.iter().map(|table| table.components).sum(), all)
    }

    /// A function for each point, which is one there and zero at the others.
    pub(super) fn identity(device: &Device, points: usize) -> Result<Self> {
        Self::new(device, points, 1, (0..points * points).map(|k| f64::from(k % (points + 1) == 0)).collect())
    }

    fn new(device: &Device, functions: usize, rows: usize, by_function: Vec<f64>) -> Result<Self> {
        let length = by_function.len() / functions;
        let value = |function: usize, k: usize| by_function.get(function * length + k).copied().unwrap_or(0.0);
        let (mut by_point, mut in_fours) = (Vec::new(), Vec::new());
        if device.gpu().is_some() {
            by_point.extend((0..by_function.len()).map(|k| value(k % functions, k / functions)));
        } else {
            for first in (0..functions).step_by(4) {
                in_fours.extend((0..length).map(|k| [0, 1, 2, 3].map(|next| value(first + next, k))));
            }
        }
        let (by_function, by_point) = (moved(device, by_function)?, moved(device, by_point)?);
        Ok(Self { functions, rows, by_function, by_point, in_fours })
    }

    /// The four functions from `first` on, at all points of one `row` and of those after it.
    #[inline(always)]
    pub(super) fn four(&self, first: usize, row: usize, points: usize) -> &[Four] {
        &self.in_fours[(first / 4 * self.rows + row) * points..]
    }
}

/// On the host this starts no parallel copy, so a thread may call it while others wait for the result.
fn moved(device: &Device, values: Vec<f64>) -> Result<Vector> {
    if device.gpu().is_some() { device.upload(&values) } else { Ok(values.into()) }
}
