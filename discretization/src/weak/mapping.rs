//! The map of a cell as nodes of a graph, which take a function of one point to the reference cell.

use super::Language;
use crate::element::Operator;
use crate::formula::graph::{Binary, Graph, Id, Node, Unary};
use crate::formula::input::{Input, Jet, Role, Uniform};
use crate::formula::tensor::Tensor;
use crate::geometry::Piola;

pub(super) struct Mapping<'a> {
    language: &'a Language,
    /// A row for each coordinate, and a column for each axis of the reference cell.
    jacobian: Tensor,
    /// Its inverse transposed, or on a surface or a curve its pseudo-inverse.
    covariant: Tensor,
    /// A cell's measure over that of the reference cell.
    pub(super) volume: Id,
    /// The same for a facet.
    pub(super) area: Id,
    normal: Tensor,
}

impl<'a> Mapping<'a> {
    pub(super) fn new(graph: &mut Graph, language: &'a Language) -> Self {
        let (rows, columns) = (language.form.mesh.space_dimension(), language.form.mesh.dimension());
        let jacobian = Tensor::from_fn(rows, columns, |i, j| coordinate(graph, i, Operator::Derivative, j));
        let is_solid = rows == columns && rows > 1;
        let metric = |i, j| graph.sum_of_products((0..rows).map(|k| (jacobian.at(k, i), jacobian.at(k, j))));
        let square = if is_solid { jacobian.clone() } else { Tensor::from_fn(columns, columns, metric) };
        let (cofactors, determinant) = graph.cofactors(&square).expect("a cell has one to three dimensions");
        let (factor, root) = (graph.over(1.0, determinant), graph.unary(Unary::Sqrt, determinant));
        let inverse = cofactors.map(|entry| graph.mul(entry, factor));
        let pseudo = |i, j| graph.sum_of_products((0..columns).map(|k| (jacobian.at(i, k), inverse.at(k, j))));
        let (covariant, volume) =
            if is_solid { (inverse, determinant) } else { (Tensor::from_fn(rows, columns, pseudo), root) };

        // Nanson's formula: n dA = det J · J⁻ᵀ N dÂ.
        let reference = Vec::from_iter((0..columns).map(|j| graph.input(Input::Uniform(Uniform::Normal(j as u8)))));
        let across = Tensor::from_fn(rows, 1, |i, _| {
            graph.sum_of_products((0..columns).map(|j| (covariant.at(i, j), reference[j])))
        });
        let (length, share) = (graph.norm(&across), graph.input(Input::Uniform(Uniform::Share)));
        let whole = graph.mul(volume, length);
        let (area, normal) = (graph.mul(share, whole), across.map(|entry| graph.div(entry, length)));
        Self { language, jacobian, covariant, volume, area, normal }
    }

    /// A jet on the cell as a combination of jets on the reference cell.
    pub(super) fn terms(&self, graph: &mut Graph, jet: Jet) -> Vec<(Jet, Id)> {
        let piola = self.language.form.fields[usize::from(jet.field)].space.piola(jet.operator);
        let (i, density) = (usize::from(jet.component), graph.over(1.0, self.volume));
        let term = |j: usize| {
            let factor = match piola {
                Piola::Scalar => graph.number(1.0),
                Piola::Covariant => self.covariant.at(i, j),
                Piola::Contravariant => graph.mul(self.jacobian.at(i, j), density),
                Piola::Density => density,
            };
            (Jet { component: j as u8, ..jet }, factor)
        };
        (0..piola.components(self.jacobian.columns)).map(term).collect()
    }

    /// Some results in terms of reference jets alone.
    pub(super) fn pulled_back(&self, graph: &mut Graph, results: &[Id]) -> Vec<Id> {
        graph.substituted(results, |graph, node| match node {
            Node::Variable(axis) if axis < self.jacobian.rows => Some(coordinate(graph, axis, Operator::Value, 0)),
            Node::Variable(0..3) => Some(graph.number(0.0)),
            Node::Input(Input::Normal(axis)) => Some(self.normal.entries[usize::from(axis)]),
            Node::Input(Input::CellSize) => {
                let exponent = graph.number(1.0 / self.jacobian.columns as f64);
                Some(graph.binary(Binary::Pow, self.volume, exponent))
            }
            Node::Input(Input::Field(jet)) => {
                let terms = self.terms(graph, jet).into_iter();
                let pairs = Vec::from_iter(terms.map(|(jet, factor)| (factor, graph.input(Input::Reference(jet)))));
                Some(graph.sum_of_products(pairs))
            }
            _ => None,
        })
    }

    /// The row of a reference jet in the [`Basis`](super::rule::Basis) of its field.
    pub(super) fn row(&self, jet: Jet) -> usize {
        let space = &self.language.form.fields[usize::from(jet.field)].space;
        let values = if jet.is_value() { 0 } else { space.piola(Operator::Value).components(self.jacobian.columns) };
        values + usize::from(jet.component)
    }
}

fn coordinate(graph: &mut Graph, axis: usize, operator: Operator, component: usize) -> Id {
    let (copy, component) = (axis as u8, component as u8);
    graph.input(Input::Reference(Jet { role: Role::Geometry, field: 0, copy, operator, component }))
}
