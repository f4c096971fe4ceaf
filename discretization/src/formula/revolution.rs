//! What the derivatives gain in a body of revolution.
//!
//! x is the radius, y runs along the axis, and a third component is azimuthal. That order is left-handed, so a curl or
//! a cross product has the opposite sign of that in a plane.

use super::functions::Checked;
use super::graph::{Binary, Graph, Id, Node};
use super::input::{HOOP, Input, Jet};
use super::scope::Scope;
use super::tensor::Tensor;
use crate::element::{Family, Operator};

impl Graph {
    /// `off` where the radius `x` is above `axis`, and else `on`.
    pub(crate) fn off_axis(&mut self, axis: f64, x: Id, [off, on]: [Id; 2]) -> Id {
        let axis = self.number(axis);
        let is_off = self.binary(Binary::Less, axis, x);
        self.select(is_off, off, on)
    }
}

impl Scope<'_> {
    /// `a / x`, and on the axis its limit ∂a/∂x. It is zero in any other body.
    pub(super) fn hoop(&mut self, a: Id) -> Id {
        let Some(axis) = self.axis else { return self.graph.number(0.0) };
        if let Node::Input(Input::Field(jet)) = self.graph.nodes[a]
            && jet.is_value()
            && matches!(self.fields[usize::from(jet.field)].family, Family::H1 | Family::L2)
        {
            return self.graph.input(Input::Field(Jet { operator: Operator::Derivative, component: HOOP, ..jet }));
        }
        let limit = self.partials(&[a], 0).map_or_else(|_| self.graph.number(0.0), |slopes| slopes[0]);
        let x = self.graph.insert(Node::Variable(0));
        let quotient = self.graph.div(a, x);
        self.graph.off_axis(axis, x, [quotient, limit])
    }

    /// The 3×3 gradient of a vector.
    pub(super) fn revolved_gradient(&mut self, a: &Tensor) -> Checked<Tensor> {
        let zero = self.graph.number(0.0);
        let vector = [0, 1, 2].map(|i| a.entries.get(i).copied().unwrap_or(zero));
        let swirl = self.hoop(vector[2]);
        let around = vec![self.graph.negated(swirl), zero, self.hoop(vector[0])];
        let columns = [self.partials(&vector, 0)?, self.partials(&vector, 1)?, around];
        Ok(Tensor::from_fn(3, 3, |i, j| columns[j][i]))
    }

    /// What entry `row` of the divergence of a vector or a matrix has beyond its derivatives.
    pub(super) fn hoop_divergence(&mut self, a: &Tensor, row: usize) -> Id {
        let numerator = match (a.rows, a.columns, row) {
            _ if self.axis.is_none() => return self.graph.number(0.0),
            (3, 3, 0) => self.graph.sub(a.at(0, 0), a.at(2, 2)),
            (3, 3, 2) => self.graph.add(a.at(2, 0), a.at(0, 2)),
            _ => a.at(row, 0),
        };
        self.hoop(numerator)
    }

    /// A curl or a cross product, from that in a plane.
    pub(super) fn handed(&mut self, a: Tensor) -> Tensor {
        if self.axis.is_some() { a.map(|entry| self.graph.negated(entry)) } else { a }
    }

    /// In 2D, an operand that goes with the `other`: beside a vector of 2, a 3×3 matrix loses its part out of the
    /// plane, and beside a 3×3 matrix a 2×2 one gets zeros there.
    pub(super) fn fitted(&mut self, a: &Tensor, other: &Tensor) -> Tensor {
        let size = match (self.dimension, [a.rows, a.columns], [other.rows, other.columns]) {
            (2, [3, 3], [2, 1]) => 2,
            (2, [2, 2], [3, 3]) => 3,
            _ => return a.clone(),
        };
        let entry = |i: usize, j: usize| if i.max(j) < 2 { a.at(i, j) } else { self.graph.number(0.0) };
        Tensor { is_tested: a.is_tested, ..Tensor::from_fn(size, size, entry) }
    }
}
