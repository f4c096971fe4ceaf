//! From the positions of a cell's nodes to its map.

use std::sync::LazyLock;

use nalgebra::{DMatrix, Vector4};

use super::{AffineMap, Curve, Monomials};
use crate::quadrature::factors;
use crate::{CellPoints, Shape};

/// A cell is straight if its nodes are off by no more than this share of their coordinates.
const ROUND_OFF: f64 = 1e-13;

/// Interpolates at given nodes of a reference cell.
pub struct Interpolator {
    monomials: Monomials,
    nodes: Vec<[f64; 3]>,
    /// The node at each vertex, if all vertices have one.
    vertex_nodes: Option<Vec<usize>>,
    /// For each node, the vertices whose functions are not zero there, with their values.
    weights: Vec<Vec<(usize, f64)>>,
    /// For each coefficient, the node whose value it starts from. A serendipity cell leaves some at zero.
    pivots: Vec<Option<usize>>,
    /// The solve with the LU factors of the Vandermonde matrix. It is backward stable, so the fit is accurate although
    /// monomials are ill-conditioned.
    substitutions: Vec<Substitution>,
}

/// One row of a triangular solve, without its zeros: cᵢ ← (cᵢ − Σⱼ aᵢⱼ cⱼ) / aᵢᵢ.
struct Substitution {
    row: usize,
    terms: Vec<(usize, f64)>,
    diagonal: f64,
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
        let (slots, used): (Vec<_>, Vec<_>) = monomials.exponents().enumerate().filter(|(_, e)| is_used(e)).unzip();
        let vandermonde = DMatrix::from_fn(nodes.len(), used.len(), |node, monomial| {
            let variables = monomials.variables(nodes[node]).0;
            (0..3).map(|axis| variables[axis].powi(used[monomial][axis] as i32)).product::<f64>()
        });
        let (permutation, lower, upper) = vandermonde.lu().unpack();
        let mut order = DMatrix::from_fn(nodes.len(), 1, |node, _| node);
        permutation.permute_rows(&mut order);
        let mut pivots = vec![None; monomials.exponents().count()];
        slots.iter().zip(&order).for_each(|(&slot, &node)| pivots[slot] = Some(node));

        let substitution = |factor: &DMatrix<f64>, i: usize| {
            let columns = (0..slots.len()).filter(|&j| j != i && factor[(i, j)] != 0.0);
            let terms = columns.map(|j| (slots[j], factor[(i, j)])).collect();
            Substitution { row: slots[i], terms, diagonal: factor[(i, i)] }
        };
        let forward = (0..slots.len()).map(|i| substitution(&lower, i));
        let substitutions = forward.chain((0..slots.len()).rev().map(|i| substitution(&upper, i))).collect();
        let vertex_nodes = shape.vertices().iter().map(|vertex| nodes.iter().position(|node| node == vertex)).collect();
        let weights_at = |&node: &[f64; 3]| {
            let all = (0..shape.vertices().len()).map(|vertex| (vertex, shape.vertex_function(vertex, node).0));
            Vec::from_iter(all.filter(|&(_, weight)| weight != 0.0))
        };
        let weights = nodes.iter().map(weights_at).collect();
        Self { monomials, nodes, vertex_nodes, weights, pivots, substitutions }
    }

    /// The nodes, in the reference cell.
    pub fn nodes(&self) -> &[[f64; 3]] {
        &self.nodes
    }

    /// The map that takes the nodes to `points`.
    pub fn through(&self, points: impl IntoIterator<Item = [f64; 3]>) -> Box<Curve> {
        self.rational(&Vec::from_iter(points.into_iter().map(homogeneous)))
    }

    /// The same from the point of each node, unless the cell is straight.
    #[inline]
    pub fn curved_through(&self, point: impl Fn(usize) -> [f64; 3]) -> Option<Box<Curve>> {
        let value = |node: usize| homogeneous(point(node));
        (!self.is_straight(&self.corners(value), &point)).then(|| self.fit(value))
    }

    /// The map with these homogeneous coordinates at the nodes. That of a straight cell has order 1,
    /// so unequal weights need nodes of order 2 at least.
    pub fn rational(&self, values: &[[f64; 4]]) -> Box<Curve> {
        let corners = self.corners(|node| values[node]);
        let has_equal_weights = values.iter().all(|value| (value[3] / values[0][3] - 1.0).abs() <= ROUND_OFF);
        if has_equal_weights && self.is_straight(&corners, |node| projected(values[node])) {
            return Curve::straight(self.monomials.shape, &corners);
        }
        self.fit(|node| values[node])
    }

    #[inline]
    fn corners(&self, value: impl Fn(usize) -> [f64; 4]) -> CellPoints {
        match &self.vertex_nodes {
            Some(nodes) => nodes.iter().map(|&node| projected(value(node))).collect(),
            None => CellPoints::on(&self.fit(value).whole(), self.monomials.shape),
        }
    }

    /// Whether each node's point lies where the `corners` alone would put it.
    #[inline]
    fn is_straight(&self, corners: &[[f64; 3]], point: impl Fn(usize) -> [f64; 3]) -> bool {
        let size = corners.as_flattened().iter().fold(0.0, |size, x| if x.abs() > size { x.abs() } else { size });
        self.weights.iter().enumerate().all(|(node, weights)| {
            let mut gap = point(node);
            for &(vertex, weight) in weights {
                (0..3).for_each(|axis| gap[axis] -= weight * corners[vertex][axis]);
            }
            gap.iter().all(|gap| gap.abs() <= ROUND_OFF * size)
        })
    }

    fn fit(&self, value: impl Fn(usize) -> [f64; 4]) -> Box<Curve> {
        let mut coefficients = Box::from_iter(self.pivots.iter().map(|pivot| pivot.map_or([0.0; 4], &value)));
        for Substitution { row, terms, diagonal } in &self.substitutions {
            let known = terms.iter().map(|&(column, entry)| Vector4::from(coefficients[column]) * entry);
            coefficients[*row] =
                (known.fold(Vector4::from(coefficients[*row]), |rest, term| rest - term) / *diagonal).into();
        }
        Box::new(Curve { monomials: self.monomials, embedding: AffineMap::IDENTITY, coefficients })
    }
}

#[inline]
fn homogeneous([x, y, z]: [f64; 3]) -> [f64; 4] {
    [x, y, z, 1.0]
}

/// The point with these homogeneous coordinates.
#[inline]
fn projected([x, y, z, w]: [f64; 4]) -> [f64; 3] {
    [x / w, y / w, z / w]
}

impl Curve {
    /// The (multi)linear map onto these vertices.
    pub fn straight(shape: Shape, corners: &[[f64; 3]]) -> Box<Self> {
        static INTERPOLATORS: LazyLock<Vec<Interpolator>> = LazyLock::new(|| {
            Shape::ALL[1..].iter().map(|&shape| Interpolator::new(shape, 1, shape.vertices().into())).collect()
        });
        INTERPOLATORS[shape as usize - 1].fit(|vertex| homogeneous(corners[vertex]))
    }
}
