//! The four families of the de Rham complex, and the polynomials that each of them spans.

use std::fmt;
use std::ops::Range;

use halogrid_mesh::Shape;

use super::polynomial::{Jet, dubiner};
use super::pyramid;
use crate::geometry::{Piola, Vector};
use crate::quadrature::{factors, product};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum Family {
    H1,
    Hcurl,
    Hdiv,
    L2,
}

/// A function itself, or its derivative in the complex: the gradient, curl or divergence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Operator {
    Value,
    Derivative,
}

/// The components of a function at a point.
type Components = [Jet; 3];

impl Family {
    /// The dimension of the lowest entities with unknowns: the degree of its differential forms.
    pub(crate) fn form_degree(self, dimension: usize) -> usize {
        match self {
            Self::H1 => 0,
            Self::Hcurl => 1,
            Self::Hdiv => dimension - 1,
            Self::L2 => dimension,
        }
    }

    /// How the result of `operator` is mapped onto a cell. The derivative in L2 is the gradient.
    #[inline]
    pub(crate) fn piola(self, operator: Operator, dimension: usize) -> Piola {
        match (self, operator) {
            (Self::H1 | Self::L2, Operator::Value) => Piola::Scalar,
            (Self::H1 | Self::L2, _) | (Self::Hcurl, Operator::Value) => Piola::Covariant,
            (Self::Hdiv, Operator::Value) => Piola::Contravariant,
            (Self::Hcurl, _) if dimension == 3 => Piola::Contravariant,
            (Self::Hcurl | Self::Hdiv, _) => Piola::Density,
        }
    }

    /// `operator` applied to a basis of the element's functions.
    pub(super) fn span(self, shape: Shape, order: usize, operator: Operator, at: &Vector) -> Vec<Vector> {
        if shape == Shape::Pyramid {
            return pyramid::span(self, order, at).iter().map(|function| function[operator as usize]).collect();
        }
        let apply = |u: Components| {
            let partial = |component: usize, axis: usize| u[component].gradient[axis];
            let curl = |i, j| partial(j, i) - partial(i, j);
            match (self, operator) {
                (_, Operator::Value) => Vector::new(u[0].value, u[1].value, u[2].value),
                (Self::H1 | Self::L2, _) => u[0].gradient,
                (Self::Hcurl, _) if shape.dimension() == 2 => Vector::x() * curl(0, 1),
                (Self::Hcurl, _) => Vector::new(curl(1, 2), curl(2, 0), curl(0, 1)),
                (Self::Hdiv, _) => Vector::x() * (0..3).map(|i| partial(i, i)).sum::<f64>(),
            }
        };
        self.polynomials(shape, order, at).into_iter().map(apply).collect()
    }

    /// A vector lies along one factor of the shape, where it is in that simplex's own space, times
    /// scalars on the other factors.
    fn polynomials(self, shape: Shape, order: usize, at: &Vector) -> Vec<Components> {
        let degree = if matches!(self, Self::H1 | Self::Hcurl) { order } else { order - 1 };
        let factors = factors(shape);
        let times_scalars = |functions: Vec<Components>, axes: &Range<usize>| {
            product(&functions, &dubiner(axes.clone(), degree, at), |u, q| u.map(|u| u * q.jet))
        };
        if matches!(self, Self::H1 | Self::L2) {
            return factors.iter().fold(vec![along(0, Jet::constant(1.0))], times_scalars);
        }
        let vectors = |axes: &Range<usize>| {
            let others = factors.iter().filter(|&other| other != axes);
            others.fold(self.on_simplex(axes.clone(), order, at), times_scalars)
        };
        factors.iter().flat_map(vectors).collect()
    }

    /// All vectors of degree p − 1, and for each q of exactly that degree, q·x (Raviart-Thomas) or
    /// q·x × eᵢ (Nédélec).
    fn on_simplex(self, axes: Range<usize>, order: usize, at: &Vector) -> Vec<Components> {
        let scalars = dubiner(axes.clone(), order - 1, at);
        let mut vectors = product(&Vec::from_iter(axes.clone()), &scalars, |&i, q| along(i, q.jet));
        let (zero, centre) = (Jet::default(), Jet::constant(-1.0 / (axes.len() + 1) as f64));
        let [x, y, z] =
            [0, 1, 2].map(|axis| if axes.contains(&axis) { Jet::coordinate(at, axis) + centre } else { zero });
        let crossed = [[y, x * -1.0, zero], [zero, z, y * -1.0], [z * -1.0, zero, x]];
        for q in scalars.iter().filter(|q| q.degree == order - 1) {
            let extra = match (self, axes.len()) {
                (Self::Hdiv, _) => &[[x, y, z]][..],
                (_, 1) => &[],
                (_, 2) => &crossed[..1],
                // As x × x = 0, the multiples of z add nothing with e₃.
                _ => &crossed[usize::from(q.last_degree > 0)..],
            };
            vectors.extend(extra.iter().map(|u| u.map(|u| u * q.jet)));
        }
        vectors
    }
}

fn along(axis: usize, jet: Jet) -> Components {
    std::array::from_fn(|i| if i == axis { jet } else { Jet::default() })
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["H1", "H(curl)", "H(div)", "L2"][*self as usize])
    }
}
