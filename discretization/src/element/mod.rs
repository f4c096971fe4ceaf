//! Reference elements as run-time data: a span of polynomials, functionals on each entity, and the
//! basis dual to them. Each is built on first use and then kept, like its tables.

mod family;
mod functional;
mod orientation;
mod polynomial;
mod pyramid;
mod table;

use std::ops::Range;
use std::sync::OnceLock;

use halogrid_mesh::{CellEntity, Shape};
use nalgebra::DMatrix;

pub(crate) use self::family::{Family, Operator};
use self::functional::Interior;
pub(crate) use self::functional::Sample;
pub(crate) use self::orientation::{DofTransformation, Orientation};
use self::orientation::{Oriented, Transformations, views};
pub(crate) use self::table::Basis;
use self::table::Cache;
use crate::geometry::{CellMap, Piola, Vector};

/// The highest order.
pub(crate) const MAX_ORDER: usize = 6;

pub(crate) struct Element {
    pub(crate) family: Family,
    pub(crate) shape: Shape,
    pub(crate) order: usize,
    /// The unknowns: those of vertices first, then of edges, faces and the cell.
    pub(crate) samples: Vec<Sample>,
    /// For each dimension and each entity, its unknowns.
    pub(crate) entity_dofs: Vec<Vec<Range<usize>>>,
    /// For each facet, the unknowns in its closure.
    pub(crate) facet_dofs: Vec<Vec<usize>>,
    /// The same for the entities of each lower dimension.
    closures: Vec<Vec<Vec<usize>>>,
    /// Column j holds basis function j in terms of the span.
    basis: DMatrix<f64>,
    oriented: Vec<Oriented>,
    transformations: Vec<Transformations>,
    cache: Cache,
}

impl Element {
    #[inline]
    pub(crate) fn get(family: Family, shape: Shape, order: usize) -> &'static Self {
        const SHAPES: usize = Shape::ALL.len();
        static ELEMENTS: [[[OnceLock<Box<Element>>; SHAPES]; MAX_ORDER]; 4] =
            [const { [const { [const { OnceLock::new() }; SHAPES] }; MAX_ORDER] }; 4];
        ELEMENTS[family as usize][order - 1][shape as usize].get_or_init(|| Box::new(Self::new(family, shape, order)))
    }

    fn new(family: Family, shape: Shape, order: usize) -> Self {
        let mut element = Self {
            family,
            shape,
            order,
            samples: Vec::new(),
            entity_dofs: vec![Vec::new(); shape.dimension() + 1],
            facet_dofs: Vec::new(),
            closures: Vec::new(),
            basis: DMatrix::default(),
            oriented: Vec::new(),
            transformations: Vec::new(),
            cache: Cache::new(shape),
        };
        for (d, i, corners) in entities(shape) {
            let first = element.len();
            element.samples.extend(element.interior(d, i, corners).samples());
            element.entity_dofs[d].push(first..element.samples.len());
        }
        element.basis = inverse(element.sample_span(Operator::Value, &element.samples));
        let closure = |facet: &&[u8]| {
            let on_facet = entities(shape).filter(|e| e.2.iter().all(|corner| facet.contains(corner)));
            on_facet.flat_map(|(d, i, _)| element.entity_dofs[d][i].clone()).collect()
        };
        element.closures = (0..shape.dimension()).map(|d| shape.entities(d).iter().map(closure).collect()).collect();
        element.facet_dofs = element.closures.pop().unwrap_or_default();
        element.orient_entities();
        element
    }

    /// Applies the functionals of each view of an edge or a face to its basis functions.
    fn orient_entities(&mut self) {
        let mut shift = 0;
        for (d, i, corners) in entities(self.shape) {
            let dofs = self.entity_dofs[d][i].clone();
            let is_lone_value = dofs.len() == 1 && self.family == Family::H1;
            if dofs.is_empty() || is_lone_value || d == self.shape.dimension() {
                self.transformations.extend(dofs.map(Transformations::fixed));
                continue;
            }
            let matrix = |view: Vec<u8>| {
                self.sample_span(Operator::Value, &self.interior(d, i, &view).samples())
                    * self.basis.columns_range(dofs.clone())
            };
            let matrices: Vec<_> = views(corners).map(matrix).collect();
            self.transformations.extend(Transformations::of_entity(dofs.start, shift, &matrices));
            self.oriented.push(Oriented { corners, shift });
            shift += self.transformations[dofs.start].bits();
        }
    }

    fn interior(&self, d: usize, i: usize, corners: &[u8]) -> Interior {
        let (cell, shape) = (self.shape, self.shape.entity_shape(d, i));
        let map = CellMap::onto(cell, shape, corners);
        Interior { family: self.family, order: self.order, cell, shape, map }
    }

    /// The number of unknowns.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.samples.len()
    }

    /// The unknowns on a facet, an edge or a vertex, with those on its own boundary.
    pub(crate) fn closure(&self, entity: CellEntity) -> &[usize] {
        &self.closures.get(usize::from(entity.dimension)).unwrap_or(&self.facet_dofs)[usize::from(entity.index)]
    }

    /// The number of unknowns on its boundary, which come before those inside it.
    #[inline]
    pub(crate) fn boundary_len(&self) -> usize {
        self.entity_dofs[self.shape.dimension()][0].start
    }

    #[inline]
    pub(crate) fn piola(&self, operator: Operator) -> Piola {
        self.family.piola(operator, self.shape.dimension())
    }

    /// Whether any unknown depends on the numbering of the vertices.
    pub(crate) fn needs_orientation(&self) -> bool {
        !self.oriented.is_empty()
    }

    /// The orientation of a cell whose vertices have these global ids.
    #[inline]
    pub(crate) fn orientation(&self, ids: &[u64; 8]) -> Orientation {
        Orientation::new(&self.oriented, ids)
    }

    #[inline]
    pub(crate) fn transformation(&self, dof: usize, orientation: Orientation) -> &DofTransformation {
        self.transformations[dof].under(orientation)
    }

    /// Entry (i, j) is sample i of `operator` applied to basis function j.
    fn sample(&self, operator: Operator, samples: &[Sample]) -> DMatrix<f64> {
        self.sample_span(operator, samples) * &self.basis
    }

    fn sample_span(&self, operator: Operator, samples: &[Sample]) -> DMatrix<f64> {
        let entries = samples.iter().flat_map(|sample| {
            let span = self.family.span(self.shape, self.order, operator, &sample.point);
            span.into_iter().map(|u: Vector| u.dot(&sample.direction))
        });
        DMatrix::from_vec(self.len(), samples.len(), entries.collect()).transpose()
    }
}

/// The (dimension, index, corners) of a shape's entities, its vertices first and itself last.
fn entities(shape: Shape) -> impl Iterator<Item = (usize, usize, &'static [u8])> {
    (0..=shape.dimension())
        .flat_map(move |d| shape.entities(d).iter().enumerate().map(move |(i, &corners)| (d, i, corners)))
}

fn inverse(matrix: DMatrix<f64>) -> DMatrix<f64> {
    matrix.lu().try_inverse().expect("the functionals of an element determine its polynomials")
}
