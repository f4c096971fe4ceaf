//! The integrals of a density against polynomials over a part that is cut into pieces.
//!
//! The pieces' many points are reduced to a *grid* of m + 1 Gauss points along each axis of the
//! cube, with the weights Wₖ = ∫ f Lₖ of its Lagrange polynomials. Then ∫ f p = Σ Wₖ p(xₖ) for every
//! polynomial p of degree m, and the basis of the space is needed at the grid alone.

use std::array::from_fn;

use halogrid_comm::Result;
use halogrid_mesh::Shape;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::bisect::Piece;
use super::patch::{Patch, collapse};
use crate::element::{Element, Family, Operator};
use crate::geometry::{Point, Vector};
use crate::quadrature::{gauss_points, rule};
use crate::space::in_order;

/// The pieces that a task takes.
const RUN: usize = 64;

/// Sets its second argument to the density at some points of a part.
pub(super) type Evaluate<'a> = dyn Fn(&[Point], &mut Vec<Point>) -> Result<()> + Sync + 'a;

/// A grid, with the rule for a piece.
pub(super) struct GaussGrid {
    nodes: Vec<f64>,
    rule: Vec<(Vector, f64)>,
}

/// The indices along each axis of a grid with `count` points along the first `dimension` ones.
fn indices(count: usize, dimension: usize) -> impl Iterator<Item = [usize; 3]> {
    (0..count.pow(dimension as u32)).map(move |k| [k % count, k / count % count, k / count / count])
}

impl GaussGrid {
    /// For polynomials of `degree`, and pieces with this many `points` along each axis.
    pub(super) fn new(degree: usize, points: usize) -> Self {
        Self { nodes: gauss_points(degree + 1), rule: rule(Shape::Segment, 2 * points - 1) }
    }

    /// Its points in a reference shape.
    pub(super) fn points(&self, shape: Shape) -> Vec<Vector> {
        let in_cube = indices(self.nodes.len(), shape.dimension()).map(|index| index.map(|i| self.nodes[i]));
        in_cube.map(|at| collapse(shape, at.into()).0).collect()
    }

    /// The weights of its points, for each component of the density.
    pub(super) fn weights(&self, patch: &Patch, pieces: &[Piece], evaluate: &Evaluate) -> Result<Vec<Vector>> {
        let sums = in_order(pieces.par_chunks(RUN).map(|run| self.weights_of_run(patch, run, evaluate)))?;
        let add = |sum: Vec<Vector>, more: Vec<Vector>| sum.iter().zip(more).map(|(a, b)| a + b).collect();
        Ok(sums.into_iter().reduce(add).unwrap_or_default())
    }

    fn weights_of_run(&self, patch: &Patch, pieces: &[Piece], evaluate: &Evaluate) -> Result<Vec<Vector>> {
        let (dimension, count) = (patch.shape.dimension(), self.nodes.len());
        let [of_rule, of_grid] = [self.rule.len(), count].map(|count| Vec::from_iter(indices(count, dimension)));
        let mut sums = vec![Vector::zeros(); of_grid.len()];
        let (mut points, mut weights, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for Piece { brick, .. } in pieces {
            points.clear();
            weights.clear();
            for index in &of_rule {
                let (point, stretch) = patch.place(brick.at(index.map(|i| self.rule[i].0.x).into()));
                let weight: f64 = index[..dimension].iter().map(|&i| self.rule[i].1).product();
                points.push(point.into());
                weights.push(weight * stretch * brick.size.product());
            }
            evaluate(&points, &mut values)?;
            // Along each axis, the Lagrange polynomials at the points of the rule.
            let tables: [Vec<f64>; 3] = from_fn(|axis| {
                let places = self.rule.iter().map(|(at, _)| brick.origin[axis] + brick.size[axis] * at.x);
                let lagrange = |x: f64, k: usize| if axis < dimension { self.lagrange(k, x) } else { 1.0 };
                places.flat_map(|x| (0..count).map(move |k| lagrange(x, k))).collect()
            });
            for ((index, weight), value) in of_rule.iter().zip(&weights).zip(&values) {
                if *value == [0.0; 3] {
                    continue;
                }
                let [along_u, along_v, along_w] = from_fn(|axis| &tables[axis][index[axis] * count..]);
                for (sum, &[i, j, k]) in sums.iter_mut().zip(&of_grid) {
                    *sum += Vector::from(*value) * (weight * along_u[i] * along_v[j] * along_w[k]);
                }
            }
        }
        Ok(sums)
    }

    fn lagrange(&self, k: usize, x: f64) -> f64 {
        let others = self.nodes.iter().enumerate().filter(|&(other, _)| other != k);
        others.map(|(_, node)| (x - node) / (self.nodes[k] - node)).product()
    }

    /// The matrix that takes the weights of a density to its L2 projection onto the polynomials of
    /// `order` in a reference shape, at the points of the rule of `degree`. That rule then gives the
    /// same integrals against those polynomials as the weights do.
    pub(super) fn projection(&self, shape: Shape, order: usize, degree: usize) -> DMatrix<f64> {
        let element = Element::get(Family::H1, shape, order);
        let table = element.table(None, degree);
        let (at_rule, at_grid) = (basis_matrix(element, &table.points), basis_matrix(element, &self.points(shape)));
        let weighted = DMatrix::from_fn(at_rule.nrows(), at_rule.ncols(), |q, j| table.weights[q] * at_rule[(q, j)]);
        let mass = at_rule.tr_mul(&weighted).cholesky().expect("the rule is exact for the mass matrix");
        at_rule * mass.solve(&at_grid.transpose())
    }
}

/// A row for each point, and a column for each basis function of an element of scalars.
pub(super) fn basis_matrix(element: &Element, points: &[Vector]) -> DMatrix<f64> {
    let basis = element.basis_at(Operator::Value, points);
    DMatrix::from_iterator(points.len(), element.len(), basis.functions().flatten().copied())
}
