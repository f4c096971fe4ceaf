//! The functionals that belong to the inside of a vertex, edge, face or cell.
//!
//! On a simplex of dimension m, a k-form of order p has, for each choice of k tangents, as many of
//! them as there are polynomials of degree p + k − m − 1. Other shapes take products of these,
//! and the inside of a pyramid those of the cube that collapses onto it.

use std::ops::Range;

use halogrid_mesh::Shape;
use nalgebra::DMatrix;

use super::polynomial::dubiner;
use super::{Family, Operator};
use crate::geometry::{CellMap, Jacobian, Vector};
use crate::quadrature::{factors, gauss_points, inner_lobatto_points, product, rule};

/// The functional u ↦ u(point) · direction.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) point: Vector,
    pub(crate) direction: Vector,
}

/// The inside of an entity of a reference cell, parametrized by one order of its corners.
pub(super) struct Interior {
    pub(super) family: Family,
    pub(super) order: usize,
    pub(super) cell: Shape,
    pub(super) shape: Shape,
    pub(super) map: CellMap<'static>,
}

/// What one choice of tangents asks of one factor of the entity.
struct Part {
    axes: Range<usize>,
    tangents: usize,
    degree: usize,
}

impl Interior {
    /// The unknowns: samples at Gauss points along the tangents, at Gauss-Lobatto points across.
    pub(super) fn samples(&self) -> Vec<Sample> {
        let samples = self.choices().flat_map(|(direction, parts)| {
            let points = parts
                .iter()
                .fold(vec![Vector::zeros()], |points, part| product(&points, &part.lattice(), |x, y| x + y));
            points.into_iter().map(move |at| self.sample(&at, direction))
        });
        samples.collect()
    }

    /// The moments, which commute with the derivatives, as groups of weights times samples.
    pub(super) fn moments(&self, degree: usize) -> Vec<(DMatrix<f64>, Vec<Sample>)> {
        let mut rule = rule(self.shape, degree);
        if self.shape == Shape::Pyramid {
            rule.iter_mut().for_each(|(at, _)| *at = Vector::new(at.x / (1.0 - at.z), at.y / (1.0 - at.z), at.z));
        }
        let group = |(direction, parts): (Vector, Vec<Part>)| {
            let weights = rule.iter().flat_map(|(at, weight)| {
                parts.iter().fold(vec![*weight], |weights, part| {
                    let tests = dubiner(part.axes.clone(), part.degree, at);
                    product(&weights, &tests, |weight, test| weight * test.jet.value)
                })
            });
            let weights: Vec<_> = weights.collect();
            let samples = rule.iter().map(|(at, _)| self.sample(at, direction));
            (DMatrix::from_vec(weights.len() / rule.len(), rule.len(), weights), samples.collect())
        };
        self.choices().map(group).collect()
    }

    fn sample(&self, at: &Vector, direction: Vector) -> Sample {
        if self.shape != Shape::Pyramid {
            return Sample { point: self.map.point(at), direction };
        }
        let t = 1.0 - at.z;
        let collapse = Jacobian::new(t, 0.0, -at.x, 0.0, t, -at.y, 0.0, 0.0, 1.0);
        let direction = self.family.piola(Operator::Value, 3).direction(&collapse, &direction);
        Sample { point: Vector::new(at.x * t, at.y * t, at.z), direction }
    }

    /// Each choice of tangents that has functionals, with the direction in which they sample.
    fn choices(&self) -> impl Iterator<Item = (Vector, Vec<Part>)> {
        let count = self.family.form_degree(self.cell.dimension());
        let sets = (0..1u32 << self.shape.dimension()).filter(move |s| s.count_ones() == count as u32);
        sets.filter_map(|set| {
            let chosen = |axis: &usize| set >> axis & 1 == 1;
            let part = |axes: Range<usize>| {
                let tangents = axes.clone().filter(chosen).count();
                let degree = (self.order + tangents).checked_sub(axes.len() + 1)?;
                Some(Part { axes, tangents, degree })
            };
            let parts: Vec<_> = factors(self.shape).into_iter().map(part).collect::<Option<_>>()?;
            let jacobian = self.map.jacobian(&Vector::zeros());
            let tangents: Vec<Vector> = (0..3).filter(chosen).map(|axis| jacobian.column(axis).into()).collect();
            // Two tangents of one simplex span a triangle: at order 1 the unknown is its flux.
            let area = if parts.iter().any(|part| part.tangents == 2) { 0.5 } else { 1.0 };
            let direction = match (self.family, &tangents[..]) {
                (Family::Hcurl, [tangent]) => *tangent,
                (Family::Hdiv, [tangent]) => tangent.cross(&Vector::z()),
                (Family::Hdiv, [first, second]) => first.cross(second) * area,
                _ => Vector::x(),
            };
            Some((direction, parts))
        })
    }
}

impl Part {
    /// Points whose barycentric coordinates are 1D nodes, with indices that sum to the degree,
    /// scaled to sum to one.
    fn lattice(&self) -> Vec<Vector> {
        let nodes = if self.tangents == 0 { inner_lobatto_points } else { gauss_points };
        let nodes = nodes(self.degree + 1);
        let mut partial = vec![(Vector::zeros(), self.degree)];
        for axis in self.axes.clone() {
            let extend = |(at, left): (Vector, usize)| {
                let nodes = nodes[..=left].iter().enumerate();
                nodes.map(move |(index, &node)| (at + Vector::ith(axis, node), left - index))
            };
            partial = partial.into_iter().flat_map(extend).collect();
        }
        partial.into_iter().map(|(at, left)| at / (at.sum() + nodes[left])).collect()
    }
}
