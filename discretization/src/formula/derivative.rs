//! Forward differentiation: each node gets a second one for its slope, as in a dual number.
//!
//! The slope is itself a formula, so it can be differentiated again and swept over a grid.

use std::collections::HashMap;
use std::convert::Infallible;
use std::f64::consts::LN_10;

use super::Formula;
use super::graph::Binary::{self, Add, Div, Mul, Pow, Sub};
use super::graph::{Graph, Id, Node, Unary};

/// The derivative of `formula` with respect to a variable.
pub(super) fn of(formula: &Formula, variable: usize) -> Formula {
    let mut graph = Graph::default();
    let result = graph.import(formula);
    let slopes = graph.slopes(&[result], |graph, leaf| graph.number(f64::from(leaf == Node::Variable(variable))));
    graph.finish(slopes[0])
}

impl Graph {
    /// The slopes of `results`, given that of each variable and input.
    pub(crate) fn slopes(&mut self, results: &[Id], mut of_leaf: impl FnMut(&mut Self, Node) -> Id) -> Vec<Id> {
        let Ok(slopes) = self.derived::<Infallible>(results, |graph, leaf| Ok(of_leaf(graph, leaf)));
        slopes
    }

    /// The same where a leaf may have none.
    pub(super) fn derived<E>(
        &mut self,
        results: &[Id],
        mut of_leaf: impl FnMut(&mut Self, Node) -> Result<Id, E>,
    ) -> Result<Vec<Id>, E> {
        let mut slopes = HashMap::<Id, Id>::new();
        for id in self.needed(results) {
            let slope = match self.nodes[id] {
                leaf @ (Node::Variable(_) | Node::Input(_)) => of_leaf(self, leaf)?,
                node if node.operands().all(|operand| self.is_zero(slopes[&operand])) => self.number(0.0),
                Node::Unary(function, a) => {
                    let outer = self.outer_slope(function, a, id);
                    self.mul(outer, slopes[&a])
                }
                Node::Binary(Sub, a, b) => self.sub(slopes[&a], slopes[&b]),
                Node::Binary(operator, a, b) => {
                    let [by_a, by_b] = self.partial_slopes(operator, [a, b], id);
                    self.sum_of_products([(by_a, slopes[&a]), (by_b, slopes[&b])])
                }
                Node::Select(test, a, b) => self.select(test, slopes[&a], slopes[&b]),
                Node::Table(table, a) => {
                    let outer = self.tables[table].slopes().cloned().map(|slopes| self.lookup(&slopes, a));
                    self.sum_of_products(outer.map(|outer| (outer, slopes[&a])))
                }
                Node::Number(_) => self.number(0.0),
            };
            slopes.insert(id, slope);
        }
        Ok(results.iter().map(|id| slopes[id]).collect())
    }

    /// `f′(a)`, given `value = f(a)`.
    fn outer_slope(&mut self, function: Unary, a: Id, value: Id) -> Id {
        match function {
            Unary::Sin => self.unary(Unary::Cos, a),
            Unary::Cos => {
                let sine = self.unary(Unary::Sin, a);
                self.negated(sine)
            }
            Unary::Tan => self.one_and_square(Add, value),
            Unary::Asin | Unary::Acos => {
                let rest = self.one_and_square(Sub, a);
                let root = self.unary(Unary::Sqrt, rest);
                self.over(if function == Unary::Asin { 1.0 } else { -1.0 }, root)
            }
            Unary::Atan => {
                let sum = self.one_and_square(Add, a);
                self.over(1.0, sum)
            }
            Unary::Sinh => self.unary(Unary::Cosh, a),
            Unary::Cosh => self.unary(Unary::Sinh, a),
            Unary::Tanh => self.one_and_square(Sub, value),
            Unary::Exp => value,
            Unary::Log => self.over(1.0, a),
            Unary::Log10 => self.over(1.0 / LN_10, a),
            Unary::Log1p => {
                let one = self.number(1.0);
                let sum = self.add(one, a);
                self.over(1.0, sum)
            }
            Unary::Sqrt => self.over(0.5, value),
            Unary::Abs => self.unary(Unary::Sign, a),
            Unary::Sign | Unary::Floor | Unary::Ceil => self.number(0.0),
        }
    }

    /// `[∂f/∂a, ∂f/∂b]`, given `value = f(a, b)`.
    fn partial_slopes(&mut self, operator: Binary, [a, b]: [Id; 2], value: Id) -> [Id; 2] {
        let one = self.number(1.0);
        match operator {
            Add => [one, one],
            Sub => [one, self.negated(one)],
            Mul => [b, a],
            Div => {
                let ratio = self.binary(Div, value, b);
                [self.over(1.0, b), self.negated(ratio)]
            }
            Pow => {
                let lower = self.binary(Sub, b, one);
                let (power, log) = (self.binary(Pow, a, lower), self.unary(Unary::Log, a));
                [self.binary(Mul, b, power), self.binary(Mul, value, log)]
            }
            Binary::Atan2 => {
                let (aa, bb) = (self.binary(Mul, a, a), self.binary(Mul, b, b));
                let (radius, minus_a) = (self.binary(Add, aa, bb), self.negated(a));
                [self.binary(Div, b, radius), self.binary(Div, minus_a, radius)]
            }
            Binary::Less | Binary::AtMost | Binary::Equal | Binary::Unequal | Binary::And | Binary::Or => {
                [self.number(0.0); 2]
            }
        }
    }

    /// `1 ± a²`.
    fn one_and_square(&mut self, operator: Binary, a: Id) -> Id {
        let (one, square) = (self.number(1.0), self.binary(Mul, a, a));
        self.binary(operator, one, square)
    }
}
