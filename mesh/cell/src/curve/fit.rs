//! From the positions of a cell's nodes to its map.

use std::sync::LazyLock;

use nalgebra::{DMatrix, Dyn, LU, Vector3};

use super::{AffineMap, Curve, Monomials};
use crate::quadrature::factors;
use crate::{CellPoints, Shape};

/// A cell is straight if its nodes are off by no more than this share of their coordinates.
const ROUND_OFF: f64 = 1e-13;

/// Interpolates at given nodes of a reference cell.
pub struct Interpolator {
    monomials: Monomials,
    nodes: Vec<[f64; 3]>,
    /// For each monomial, whether it takes part.
    is_used: Vec<bool>,
    /// A solve is backward stable, so the fit is accurate although monomials are ill-conditioned.
    vandermonde: LU<f64, Dyn, Dyn>,
}

impl Interpolator {
    /// The nodes are a full set for `order`, or the vertices and mid-edge nodes of a serendipity cell.
    pub fn new(shape: Shape, order: usize, nodes: Vec<[f64; 3]>) -> Self {
        let monomials = Monomials { shape, order: order as u8 };
        let is_complete = nodes.len() == monomials.exponents().count();
        let is_used = |exponents: &[usize; 3]| {
            let squares = factors(shape).into_iter().filter(|axes| exponents[axes.clone()].iter().sum::<usize>() == 2);
            is_complete || squares.count() < if shape == Shape::Pyramid { 3 } else { 2 }
        };
        let used: Vec<_> = monomials.exponents().filter(is_used).collect();
        let vandermonde = DMatrix::from_fn(nodes.len(), used.len(), |node, monomial| {
            let variables = monomials.variables(nodes[node]).0;
            (0..3).map(|axis| variables[axis].powi(used[monomial][axis] as i32)).product()
        });
        Self {
            monomials,
            is_used: monomials.exponents().map(|e| is_used(&e)).collect(),
            nodes,
            vandermonde: vandermonde.lu(),
        }
    }

    /// The nodes, in the reference cell.
    pub fn nodes(&self) -> &[[f64; 3]] {
        &self.nodes
    }

    /// The map that takes the nodes to `points`.
    pub fn through(&self, points: impl IntoIterator<Item = [f64; 3]>) -> Box<Curve> {
        self.rational(&Vec::from_iter(points.into_iter().map(|[x, y, z]| [x, y, z, 1.0])))
    }

    /// The map with these homogeneous coordinates at the nodes. That of a straight cell has order 1,
    /// so unequal weights need nodes of order 2 at least.
    pub fn rational(&self, values: &[[f64; 4]]) -> Box<Curve> {
        let (curve, shape) = (self.fit(values), self.monomials.shape);
        let corners = CellPoints::on(&curve.whole(), shape);
        let size = corners.as_flattened().iter().fold(0.0, |size, x| x.abs().max(size));
        let is_on_straight_cell = |(&node, &[x, y, z, w]): (&[f64; 3], &[f64; 4])| {
            let gap = Vector3::from(shape.map(&corners, node).0) - Vector3::new(x, y, z) / w;
            gap.amax() <= ROUND_OFF * size && (w / values[0][3] - 1.0).abs() <= ROUND_OFF
        };
        if self.nodes.iter().zip(values).all(is_on_straight_cell) { Curve::straight(shape, &corners) } else { curve }
    }

    fn fit(&self, values: &[[f64; 4]]) -> Box<Curve> {
        let mut solution = DMatrix::from_fn(values.len(), 4, |node, axis| values[node][axis]);
        self.vandermonde.solve_mut(&mut solution);
        let mut rows = solution.row_iter().map(|row| [row[0], row[1], row[2], row[3]]);
        let coefficients =
            self.is_used.iter().map(|&is_used| is_used.then(|| rows.next()).flatten().unwrap_or_default());
        Box::new(Curve {
            monomials: self.monomials,
            embedding: AffineMap::IDENTITY,
            coefficients: coefficients.collect(),
        })
    }
}

impl Curve {
    /// The (multi)linear map onto these vertices.
    pub fn straight(shape: Shape, corners: &[[f64; 3]]) -> Box<Self> {
        static INTERPOLATORS: LazyLock<Vec<Interpolator>> = LazyLock::new(|| {
            Shape::ALL[1..].iter().map(|&shape| Interpolator::new(shape, 1, shape.vertices().into())).collect()
        });
        INTERPOLATORS[shape as usize - 1].fit(&Vec::from_iter(corners.iter().map(|&[x, y, z]| [x, y, z, 1.0])))
    }
}
