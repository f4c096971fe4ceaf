//! Complex amplitudes, for the time factor exp(iωt).
//!
//! An expression is lowered as if it were real. Where its parts are needed, each node is split into two real ones.

use std::collections::HashMap;

use super::functions::Checked;
use super::graph::{Binary, Graph, Id, Node, Unary};
use super::input::{Input, Role};
use super::scope::Scope;
use super::tensor::Tensor;

impl Scope<'_> {
    /// The real and the imaginary part.
    pub(crate) fn parts(&mut self, a: &Tensor) -> Checked<[Tensor; 2]> {
        self.graph.parts(a, self.omega)
    }

    pub(super) fn conjugate(&mut self, a: &Tensor) -> Checked<Tensor> {
        let [real, imag] = self.parts(a)?;
        let imag = imag.map(|entry| self.graph.negated(entry));
        Ok(self.graph.complex(&real, &imag))
    }

    /// The root of the sum of the squared moduli.
    pub(super) fn modulus(&mut self, a: &Tensor) -> Checked<Tensor> {
        let [real, imag] = self.parts(a)?;
        Ok(Tensor::scalar(match &real.entries[..] {
            _ if !imag.is_zero(&self.graph) => self.graph.norm(&Tensor::vector([real.entries, imag.entries].concat())),
            &[scalar] => self.graph.unary(Unary::Abs, scalar),
            _ => self.graph.norm(&real),
        }))
    }
}

impl Graph {
    /// Whether some results have the imaginary unit.
    pub(crate) fn is_complex(&self, results: &[Id]) -> bool {
        self.depends_on(results, |node| node == Node::Input(Input::Imaginary))
    }

    /// The real and the imaginary part. The fields are amplitudes at the angular frequency `omega`, or else real.
    pub(crate) fn parts(&mut self, a: &Tensor, omega: Option<f64>) -> Checked<[Tensor; 2]> {
        let mut parts = HashMap::<Id, [Id; 2]>::new();
        let zero = self.number(0.0);
        if omega.is_none() && !self.is_complex(&a.entries) {
            return Ok([a.clone(), a.map(|_| zero)]);
        }
        let (tables, are_amplitudes, omega) = (self.tables.clone(), omega.is_some(), omega.unwrap_or(0.0));
        for id in self.needed(&a.entries) {
            let own = match self.nodes[id] {
                Node::Input(Input::Imaginary) => [zero, self.number(1.0)],
                Node::Input(Input::Field(jet)) if are_amplitudes && matches!(jet.role, Role::State | Role::Rate) => {
                    let [real, imag] =
                        [Role::Real, Role::Imaginary].map(|role| self.input(Input::Field(jet.with_role(role))));
                    if jet.role == Role::State {
                        [real, imag]
                    } else {
                        [self.times(-omega, imag), self.times(omega, real)]
                    }
                }
                node if node.operands().all(|operand| self.is_zero(parts[&operand][1])) => {
                    [self.folded(node.renumbered(|operand| parts[&operand][0]), &tables), zero]
                }
                Node::Binary(operator @ (Binary::Add | Binary::Sub), a, b) => {
                    [0, 1].map(|k| self.binary(operator, parts[&a][k], parts[&b][k]))
                }
                Node::Binary(Binary::Mul, a, b) => self.complex_product(parts[&a], parts[&b]),
                Node::Binary(Binary::Div, a, b) => {
                    let [real, imag] = parts[&b];
                    let (square, conjugate) =
                        (self.sum_of_products([(real, real), (imag, imag)]), [real, self.negated(imag)]);
                    self.complex_product(parts[&a], conjugate).map(|part| self.div(part, square))
                }
                Node::Select(test, a, b) if self.is_zero(parts[&test][1]) => {
                    [0, 1].map(|k| self.select(parts[&test][0], parts[&a][k], parts[&b][k]))
                }
                _ => {
                    return Err("a complex number can only be added, multiplied or divided; give other functions its \
                                `real`, `imag` or `abs`"
                        .into());
                }
            };
            parts.insert(id, own);
        }
        Ok([0, 1].map(|k| a.map(|entry| parts[&entry][k])))
    }

    /// `real + i imag`.
    pub(crate) fn complex(&mut self, real: &Tensor, imag: &Tensor) -> Tensor {
        let unit = self.input(Input::Imaginary);
        real.zip(imag, |real, imag| {
            let second = self.mul(unit, imag);
            self.add(real, second)
        })
    }

    /// Puts the state at t = 0 in place of the parts of its amplitude, which is `u − i u̇ / ω`.
    pub(crate) fn at_phase_zero(&mut self, results: &[Id], omega: f64) -> Vec<Id> {
        self.substituted(results, |graph, node| match node {
            Node::Input(Input::Field(jet)) if jet.role == Role::Real => {
                Some(graph.input(Input::Field(jet.with_role(Role::State))))
            }
            Node::Input(Input::Field(jet)) if jet.role == Role::Imaginary => {
                let rate = graph.input(Input::Field(jet.with_role(Role::Rate)));
                Some(graph.times(-1.0 / omega, rate))
            }
            _ => None,
        })
    }

    fn complex_product(&mut self, [a, b]: [Id; 2], [c, d]: [Id; 2]) -> [Id; 2] {
        let (first, second) = (self.mul(a, c), self.mul(b, d));
        [self.sub(first, second), self.sum_of_products([(a, d), (b, c)])]
    }
}
