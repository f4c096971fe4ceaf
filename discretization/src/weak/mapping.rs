//! The map of a cell as nodes of a graph, which take a function of one point to the reference cell.

use super::Language;
use super::kernel::Measure;
use crate::element::Operator;
use crate::formula::graph::{Binary, Graph, Id, Node, Unary};
use crate::formula::input::{HOOP, Input, Jet, Role, Uniform};
use crate::formula::tensor::Tensor;
use crate::geometry::Piola;

pub(super) struct Mapping<'a> {
    language: &'a Language,
    /// A row for each coordinate, and a column for each axis of the reference cell.
    jacobian: Tensor,
    /// Its inverse transposed, or on a surface or a curve its pseudo-inverse.
    covariant: Tensor,
    /// A cell's measure over that of the reference cell.
    volume: Id,
    /// The same for a facet.
    area: Id,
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
        if let Some(axis) = self.language.axis.filter(|_| jet.component == HOOP) {
            return self.hoop_terms(graph, jet, axis);
        }
        let piola = self.language.symbol(jet).family.piola(jet.operator, self.jacobian.columns);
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

    /// u/x, and on the axis ∂u/∂x.
    fn hoop_terms(&self, graph: &mut Graph, jet: Jet, axis: f64) -> Vec<(Jet, Id)> {
        let (x, zero) = (coordinate(graph, 0, Operator::Value, 0), graph.number(0.0));
        let (reciprocal, mut terms) = (graph.over(1.0, x), self.terms(graph, Jet { component: 0, ..jet }));
        terms.iter_mut().for_each(|(_, factor)| *factor = graph.off_axis(axis, x, [zero, *factor]));
        terms.push((
            Jet { operator: Operator::Value, component: 0, ..jet },
            graph.off_axis(axis, x, [reciprocal, zero]),
        ));
        terms
    }

    /// A `value` times a measure.
    pub(super) fn measured(&self, graph: &mut Graph, value: Id, measure: Measure) -> Id {
        let factor = match measure {
            Measure::Cell => self.language.revolved(graph, self.volume),
            Measure::Facet => self.language.revolved(graph, self.area),
            Measure::Point => graph.input(Input::Uniform(Uniform::Share)),
            Measure::None => return value,
        };
        graph.mul(value, factor)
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
            Node::Input(Input::Metric(i, j)) => {
                let row = |i: u8| (0..self.jacobian.columns).map(move |k| self.covariant.at(i.into(), k));
                Some(graph.sum_of_products(row(i).zip(row(j))))
            }
            Node::Input(Input::Field(jet) | Input::Data(jet)) => {
                let terms = self.terms(graph, jet).into_iter();
                let pairs = Vec::from_iter(terms.map(|(jet, factor)| (factor, graph.input(Input::Reference(jet)))));
                Some(graph.sum_of_products(pairs))
            }
            _ => None,
        })
    }

    /// The row of a reference jet in the [`Basis`](super::rule::Basis) of its field.
    pub(super) fn row(&self, jet: Jet) -> usize {
        let dimension = self.jacobian.columns;
        let piola = || self.language.symbol(jet).family.piola(Operator::Value, dimension);
        let values = if jet.is_value() { 0 } else { piola().components(dimension) };
        values + usize::from(jet.component)
    }
}

fn coordinate(graph: &mut Graph, axis: usize, operator: Operator, component: usize) -> Id {
    let (copy, component) = (axis as u8, component as u8);
    graph.input(Input::Reference(Jet { role: Role::Geometry, field: 0, copy, operator, component }))
}
