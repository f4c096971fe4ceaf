//! What is computed once on a reference element and then serves all cells.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use halogrid_mesh::{Hanging, Shape};
use nalgebra::DMatrix;

use super::{Element, Family, Operator, Sample, entities, inverse};
use crate::dense::{Terms, add_scaled, sparse, zeroed};
use crate::geometry::{CellMap, Piola, Point, Vector};
use crate::quadrature::{MAX_DEGREE, rule};

type ByDegree<T> = [OnceLock<Box<T>>; MAX_DEGREE + 1];

/// The source element, the operator, and the bits of the target's vertices in the source's cell.
type TransferKey = (Family, Shape, usize, Operator, Vec<[u64; 3]>);

pub(super) struct Cache {
    /// For the cell, then for each facet.
    tables: Vec<ByDegree<Tabulation>>,
    interpolants: ByDegree<Interpolant>,
    mass: OnceLock<DMatrix<f64>>,
    transfers: Mutex<HashMap<TransferKey, Arc<[Terms]>>>,
}

/// An operator applied to all basis functions at some points.
pub(crate) struct Basis {
    pub(crate) piola: Piola,
    pub(crate) components: usize,
    /// A column for each function: its first component at all points, then the next.
    values: DMatrix<f64>,
}

/// A quadrature rule on the cell or on a facet, with the basis at its points.
pub(crate) struct Tabulation {
    pub(crate) points: Vec<Vector>,
    pub(crate) weights: Vec<f64>,
    bases: [OnceLock<Basis>; 2],
}

/// The unknowns of the commuting interpolant of a function are `weights` times its samples.
pub(crate) struct Interpolant {
    pub(crate) points: Vec<Vector>,
    pub(crate) directions: Vec<Vector>,
    pub(crate) weights: DMatrix<f64>,
}

impl Cache {
    pub(super) fn new(shape: Shape) -> Self {
        let places = 0..=shape.entities(shape.dimension() - 1).len();
        Self {
            tables: places.map(|_| [const { OnceLock::new() }; MAX_DEGREE + 1]).collect(),
            interpolants: [const { OnceLock::new() }; MAX_DEGREE + 1],
            mass: OnceLock::new(),
            transfers: Mutex::default(),
        }
    }
}

impl Basis {
    #[inline]
    pub(crate) fn functions(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        let ((length, count), values) = (self.values.shape(), self.values.as_slice());
        (0..count).map(move |j| &values[j * length..][..length])
    }

    /// Sets `sum` to the combination of the functions with these coefficients.
    #[inline]
    pub(crate) fn combine(&self, coefficients: &[f64], sum: &mut Vec<f64>) {
        let sum = zeroed(sum, self.values.nrows());
        self.functions().zip(coefficients).for_each(|(function, &c)| add_scaled(sum, c, function));
    }

    /// The value at point `q` of a function that is laid out like those of the basis.
    #[inline]
    pub(crate) fn read(&self, function: &[f64], points: usize, q: usize) -> Vector {
        let component = |c| if c < self.components { function[c * points + q] } else { 0.0 };
        Vector::new(function[q], component(1), component(2))
    }
}

impl Element {
    /// `operator` applied to the basis at `points`.
    pub(crate) fn basis_at(&self, operator: Operator, points: &[Vector]) -> Basis {
        let piola = self.piola(operator);
        let components = piola.components(self.shape.dimension());
        let mut span = DMatrix::zeros(components * points.len(), self.len());
        for (q, point) in points.iter().enumerate() {
            for (j, function) in self.family.span(self.shape, self.order, operator, point).iter().enumerate() {
                (0..components).for_each(|c| span[(c * points.len() + q, j)] = function[c]);
            }
        }
        Basis { piola, components, values: span * &self.basis }
    }

    /// The rule of `degree` on the cell, or on one of its facets.
    #[inline]
    pub(crate) fn table(&self, facet: Option<usize>, degree: usize) -> &Tabulation {
        self.cache.tables[facet.map_or(0, |facet| facet + 1)][degree].get_or_init(|| {
            let (d, i) = (self.shape.dimension() - usize::from(facet.is_some()), facet.unwrap_or(0));
            let place = self.interior(d, i, self.shape.entities(d)[i]);
            let rule = rule(place.shape, degree).into_iter();
            let (points, weights) = rule.map(|(at, weight)| (place.map.point(&at), weight)).unzip();
            Box::new(Tabulation { points, weights, bases: Default::default() })
        })
    }

    /// `operator` applied to the basis at the points of one of this element's tables.
    #[inline]
    pub(crate) fn basis_in<'a>(&self, table: &'a Tabulation, operator: Operator) -> &'a Basis {
        table.bases[operator as usize].get_or_init(|| self.basis_at(operator, &table.points))
    }

    /// ∫ φᵢφⱼ over the reference cell, for scalar functions.
    pub(crate) fn mass(&self) -> &DMatrix<f64> {
        self.cache.mass.get_or_init(|| {
            let table = self.table(None, 2 * self.order);
            let values = &self.basis_in(table, Operator::Value).values;
            let rooted =
                DMatrix::from_fn(table.points.len(), self.len(), |q, j| values[(q, j)] * table.weights[q].sqrt());
            rooted.tr_mul(&rooted)
        })
    }

    /// The interpolant that keeps the moments on all entities, taken with rules of `degree`.
    pub(crate) fn interpolant(&self, degree: usize) -> &Interpolant {
        let degree = degree.max(2 * self.order);
        self.cache.interpolants[degree].get_or_init(|| {
            let interiors = entities(self.shape).map(|(d, i, corners)| self.interior(d, i, corners));
            let groups: Vec<_> = interiors.flat_map(|interior| interior.moments(degree)).collect();
            let samples: Vec<_> = groups.iter().flat_map(|group| group.1.iter().copied()).collect();
            let (mut moments, mut corner) = (DMatrix::zeros(self.len(), samples.len()), (0, 0));
            for (weights, _) in &groups {
                moments.view_mut(corner, weights.shape()).copy_from(weights);
                corner = (corner.0 + weights.nrows(), corner.1 + weights.ncols());
            }
            let weights = inverse(&moments * self.sample(Operator::Value, &samples)) * moments;
            let (points, directions) = samples.iter().map(|s| (s.point, s.direction)).unzip();
            Box::new(Interpolant { points, directions, weights })
        })
    }

    /// Row i holds unknown i of each basis function of `master`, if it lies on the hanging facet.
    pub(crate) fn trace(&self, master: &Self, hanging: &Hanging) -> Vec<Terms> {
        let (d, facet) = (self.shape.dimension() - 1, usize::from(hanging.facet));
        let (shape, corners) = (self.shape.entity_shape(d, facet), self.shape.entities(d)[facet]);
        let own = CellMap::onto(self.shape, shape, corners).in_space(3);
        let theirs = CellMap::new(shape, |corner| hanging.corners[corner]).in_space(3);
        let origin = Vector::zeros();
        let jacobian = theirs.jacobian(&origin) * Piola::Covariant.matrix(&own.jacobian(&origin)).transpose();
        let place = |&dof: &usize| Sample {
            point: theirs.point(&origin) + jacobian * (self.samples[dof].point - own.point(&origin)),
            direction: self.piola(Operator::Value).direction(&jacobian, &self.samples[dof].direction),
        };
        let values = master.sample(Operator::Value, &Vec::from_iter(self.facet_dofs[facet].iter().map(place)));
        let mut rows = vec![Terms::new(); self.len()];
        for (&dof, values) in self.facet_dofs[facet].iter().zip(values.row_iter()) {
            // The row of a small facet is small, so round-off is judged beside the row itself.
            let columns = master.facet_dofs[usize::from(hanging.master_facet)].iter();
            rows[dof].extend(
                columns.map(|&column| (column, values[column])).filter(|term| term.1.abs() > 1e-11 * values.amax()),
            );
        }
        rows
    }

    /// Row i holds unknown i of `operator` applied to each basis function of `source`, in whose
    /// reference cell this element's cell has the given `vertices`.
    pub(crate) fn transfer(&self, source: &Self, operator: Operator, vertices: &[Point]) -> Arc<[Terms]> {
        let bits = vertices.iter().map(|vertex| vertex.map(f64::to_bits)).collect();
        let key = (source.family, source.shape, source.order, operator, bits);
        let mut known = self.cache.transfers.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = known.entry(key).or_insert_with(|| {
            let map = CellMap::new(self.shape, |corner| vertices[corner]);
            // Into H(div), the gradient is turned clockwise: (∇u × e₃) · d = ∇u · (e₃ × d).
            let is_rotated = (source.family, self.family) == (Family::H1, Family::Hdiv);
            let place = |Sample { point, direction }: &Sample| {
                let direction = self.piola(Operator::Value).direction(&map.jacobian(point), direction);
                let direction = if is_rotated { Vector::z().cross(&direction) } else { direction };
                Sample { point: map.point(point), direction }
            };
            let samples: Vec<_> = self.samples.iter().map(place).collect();
            source.sample(operator, &samples).row_iter().map(|row| sparse(0, row)).collect()
        });
        rows.clone()
    }
}
