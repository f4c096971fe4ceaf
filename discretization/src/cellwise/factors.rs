//! A cell's matrix as BᵀDB in the reference basis. Cells of a kind share B, and D holds a cell's data.

use std::collections::HashMap;

use halogrid_mesh::Shape;
use rayon::prelude::*;

use super::small::Small;
use super::tensor::{Axis, evaluation};
use crate::cellwise::operator::{BasisAction, MAX_ROOM, Step};
use crate::element::{Element, Family, Operator};
use crate::space::merged;

/// What a cell's data are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    /// For each operator, the metric of its terms: their coefficients, pulled back to the reference cell.
    Metric,
    /// Those at each quadrature point in turn.
    Metrics,
    /// The lower triangle of the matrix.
    Matrix,
}

/// What the terms of a form take of a function, and the degree of their quadrature.
pub(crate) struct Terms {
    pub(crate) operators: Vec<Operator>,
    pub(crate) degree: usize,
}

pub(crate) struct Factors {
    pub(crate) unknowns: usize,
    /// How many a cell has.
    pub(crate) data: usize,
    /// B is their product. The first is applied first.
    basis: Vec<Small>,
    /// The (column, datum) in each row of D.
    middle: Vec<Vec<(usize, usize)>>,
}

/// The place of an entry of a symmetric matrix in its lower triangle.
#[inline]
pub(crate) fn packed(i: usize, j: usize) -> usize {
    i.max(j) * (i.max(j) + 1) / 2 + i.min(j)
}

impl Terms {
    /// The size of each operator's metric.
    #[inline]
    pub(crate) fn components(&self, element: &Element) -> impl Iterator<Item = usize> {
        self.operators.iter().map(|&operator| element.piola(operator).components(element.shape.dimension()))
    }

    /// The least that a cell can keep. Without a tensor basis, factors would cost more than the matrix.
    #[inline]
    pub(crate) fn storage(&self, element: &Element, is_uniform: bool) -> Storage {
        if !matches!(element.shape, Shape::Quadrilateral | Shape::Hexahedron) {
            return Storage::Matrix;
        }
        if is_uniform {
            return Storage::Metric;
        }
        let (points, rows) = (self.points(element), self.components(element).sum::<usize>());
        let is_lean = points * self.metrics(element) < packed(element.len(), 0) && 2 * points * rows <= MAX_ROOM;
        if is_lean { Storage::Metrics } else { Storage::Matrix }
    }

    fn points(&self, element: &Element) -> usize {
        (self.degree / 2 + 1).pow(element.shape.dimension() as u32)
    }

    /// The data at one point.
    #[inline]
    pub(crate) fn metrics(&self, element: &Element) -> usize {
        self.components(element).map(|size| packed(size, 0)).sum()
    }
}

impl Factors {
    pub(crate) fn new(element: &Element, terms: &Terms, storage: Storage) -> Self {
        let unknowns = element.len();
        let (axis, points) = match storage {
            Storage::Metric => (Axis::Modes, 1),
            Storage::Metrics => (Axis::Points(terms.degree), terms.points(element)),
            Storage::Matrix => {
                let middle = (0..unknowns).map(|i| (0..unknowns).map(|j| (j, packed(i, j))).collect()).collect();
                return Self { unknowns, data: packed(unknowns, 0), basis: Vec::new(), middle };
            }
        };
        let (mut steps, mut middle, mut first_datum) =
            (vec![Small::identity(0); 1 + element.shape.dimension()], Vec::new(), 0);
        for (&operator, size) in terms.operators.iter().zip(terms.components(element)) {
            let (image, map) = image(element, operator);
            let (mut own, places) = evaluation(image, axis);
            own[0] = own[0].times(&map);
            for (index, (step, own)) in steps.iter_mut().zip(&own).enumerate() {
                step.append(own, if index == 0 { 0 } else { step.columns });
            }
            let rows: HashMap<_, _> = places.iter().copied().zip(middle.len()..).collect();
            middle.extend(places.iter().enumerate().map(|(row, &(a, at))| {
                let first = row % points * terms.metrics(element) + first_datum;
                Vec::from_iter((0..size).filter_map(|b| Some((*rows.get(&(b, at))?, first + packed(a, b)))))
            }));
            first_datum += packed(size, 0);
        }

        // Steps that only scale or permute most rows are cheaper together.
        let mut basis = Vec::<Small>::new();
        for step in steps {
            match basis.last_mut().map(|last| (step.times(last), last)) {
                Some((both, last)) if both.cost() <= step.cost() + last.cost() => *last = both,
                _ => basis.push(step),
            }
        }
        Self { unknowns, data: points * terms.metrics(element), basis, middle }
    }

    /// The product with the matrix K.
    pub(super) fn product(&self) -> BasisAction {
        let forward = self.basis.iter().map(|step| Step::Reference(step.rows.clone()));
        let back = self.basis.iter().rev().map(|step| Step::Reference(step.transposed().rows));
        BasisAction {
            inputs: self.unknowns,
            steps: forward.chain([Step::Cell(self.middle.clone())]).chain(back).collect(),
        }
    }

    /// The map from a cell's data to some entries (i, j) of MᵀKM.
    pub(super) fn entries(&self, map: &Small, wanted: &[(usize, usize)]) -> Small {
        let functions = self.basis.iter().fold(map.clone(), |image, step| step.times(&image)).transposed().rows;
        let entry = |right: &mut Vec<f64>, &(i, j): &(usize, usize)| {
            functions[j].iter().for_each(|&(b, value)| right[b] = value);
            let terms =
                functions[i].iter().flat_map(|&(a, left)| self.middle[a].iter().map(move |&entry| (left, entry)));
            let row = merged(terms.map(|(left, (b, datum))| (datum, left * right[b])).filter(|term| term.1 != 0.0));
            functions[j].iter().for_each(|&(b, _)| right[b] = 0.0);
            row
        };
        let rows = wanted.par_iter().with_min_len(64).map_init(|| vec![0.0; self.middle.len()], entry);
        Small { columns: self.data, rows: rows.collect() }
    }

    /// The map from a cell's data to the diagonal of MᵀKM.
    pub(super) fn diagonal(&self, map: &Small) -> Small {
        self.entries(map, &Vec::from_iter((0..map.columns).map(|i| (i, i))))
    }
}

/// The element that holds the result of an operator, and the map into its unknowns.
fn image(element: &Element, operator: Operator) -> (&Element, Small) {
    let family = match (operator, element.family) {
        (Operator::Value, _) => return (element, Small::identity(element.len())),
        (_, Family::H1) => Family::Hcurl,
        (_, Family::Hcurl) if element.shape.dimension() == 3 => Family::Hdiv,
        _ => Family::L2,
    };
    let image = Element::get(family, element.shape, element.order);
    let rows = image.transfer(element, operator, element.shape.vertices()).to_vec();
    (image, Small { columns: element.len(), rows })
}
