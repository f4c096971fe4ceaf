//! The data of a form that a fixed rule may miss: sources that are small beside a cell, and switches in time.

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::Memory;
use rayon::prelude::*;

use super::cells::Side;
use super::integrand::Integrand;
use super::reactions::LeftOut;
use super::{Assembler, Subdomain};
use crate::dense::add_scaled;
use crate::form::{RoughLoad, Signal};
use crate::formula::graph::{Binary, Graph, Id, Node};
use crate::{Expression, Formula, Space};

/// A term of one copy's flux that depends on no field, and is no polynomial in space. Where the rule does not resolve
/// it, the host adds the difference to adaptive quadrature.
pub(super) struct RoughSource {
    integrand: usize,
    field: usize,
    copy: usize,
    data: RoughData,
}

/// The components of some data, with what a rule misses of their load.
pub(super) struct RoughData {
    name: String,
    formulas: Vec<Formula>,
    load: RoughLoad,
    /// The last time, and the differences then.
    last: RefCell<Option<(f64, Rc<Differences>)>>,
}

/// The number of each side that has a difference, with that in the reference basis.
type Differences = Vec<(usize, Vec<f64>)>;

impl RoughData {
    /// For the rule of a `degree` on some `sides`. Messages call it by the `expression`.
    pub(super) fn new(
        expression: &Expression,
        formulas: Vec<Formula>,
        (space, degree): (&Space, usize),
        sides: &[Side],
    ) -> Self {
        let load =
            RoughLoad::new(space, degree, sides.par_iter().map(|side| ((side.cell, side.facet), side.is_interior)));
        Self { name: format!("the source in {}", expression.name()), formulas, load, last: RefCell::default() }
    }

    /// Collective.
    pub(super) fn differences(&self, time: f64) -> Result<Rc<Differences>> {
        let time = if self.formulas.iter().any(Formula::is_time_dependent) { time } else { 0.0 };
        let differences = match self.last.take() {
            Some((earlier, known)) if earlier == time => known,
            _ => {
                let at_time = Vec::from_iter(self.formulas.iter().map(|formula| formula.at_time(time)));
                self.load.differences(&self.name, &at_time)?.into()
            }
        };
        self.last.replace(Some((time, differences.clone())));
        Ok(differences)
    }
}

impl Assembler {
    pub(super) fn find_rough_sources(&self) -> Vec<RoughSource> {
        let mut sources = Vec::new();
        let is_wanted = |own: &Integrand| !matches!(own.over, Subdomain::Line(_)) && !has_rough_mass(own);
        for (number, integrand) in self.integrands.iter().enumerate().filter(|(_, own)| is_wanted(own)) {
            let mut graph = integrand.graph.clone();
            for (field, symbol) in self.language.symbols.iter().enumerate() {
                for copy in 0..symbol.copies {
                    let mut formulas = vec![Formula::from(0.0); symbol.components[0]];
                    for (test, &flux) in &integrand.fluxes {
                        if test.is_value() && [test.field, test.copy].map(usize::from) == [field, copy] {
                            let source = source_in(&mut graph, flux);
                            let source = self.language.revolved(&mut graph, source);
                            formulas[usize::from(test.component)] = graph.finish(source);
                        }
                    }
                    if !formulas.iter().all(Formula::is_polynomial_in_space) {
                        let rule = (&self.language.form.fields[field].space, self.degree);
                        let data = RoughData::new(&integrand.expression, formulas, rule, &integrand.sides);
                        sources.push(RoughSource { integrand: number, field, copy, data });
                    }
                }
            }
        }
        sources
    }

    pub(super) fn add_rough_sources(&self, time: f64, left_out: &LeftOut, residual: &mut Vector) -> Result<()> {
        for (field, restriction) in self.restrictions.iter().enumerate() {
            if let Some(values) = self.missed_loads(field, time, left_out)? {
                let (part, mut all) = (restriction.scatter(&values)?, self.device().zeros(residual.len())?);
                all.copy_from(restriction.range.start, &part, 0..part.len())?;
                residual.axpby(1.0, &all, 1.0)?;
            }
        }
        Ok(())
    }

    /// The cell vector of what the rule misses of a field's sources, if it misses anything. Collective.
    pub(super) fn missed_loads(&self, field: usize, time: f64, left_out: &LeftOut) -> Result<Option<Vector>> {
        let (layout, mut values) = (&self.restrictions[field].cells, None);
        let counts = |own: &&RoughSource| own.field == field && !left_out.contains(&(field, own.integrand));
        for RoughSource { integrand, copy, data, .. } in self.rough_sources.iter().filter(counts) {
            let differences = data.differences(time)?;
            if self.layout().comm().all_reduce(differences.is_empty(), |a, b| a && b)? {
                continue;
            }
            let values = values.get_or_insert_with(|| vec![0.0; layout.len]);
            for (side, difference) in &*differences {
                let cell = self.integrands[*integrand].sides[*side].cell as usize;
                let start = layout.start(self.cells.mesh.shape(cell), self.cells.places[cell], *copy);
                add_scaled(&mut values[start..], 1.0, difference);
            }
        }
        values.map(|values| self.device().upload(&values)).transpose()
    }

    /// The parts of all expressions that time steps must resolve.
    pub fn signals(&self) -> Vec<Signal> {
        let mut signals = Vec::<Signal>::new();
        let of_terms =
            self.integrands.iter().map(|own| (&own.expression, data(&own.graph, own.fluxes.values().copied())));
        let given = self.conditions.iter().flat_map(|(_, given)| given);
        for (expression, formulas) in
            of_terms.chain(given.map(|given| (&given.expression, data(&given.graph, given.results.iter().copied()))))
        {
            for formula in formulas.iter().flat_map(Formula::signals) {
                if signals.iter().all(|signal| signal.formula != formula) {
                    let depends_on_space = (0..3).any(|axis| formula.depends_on(axis));
                    signals.push(Signal { name: expression.name().into(), formula, depends_on_space });
                }
            }
        }
        signals
    }
}

/// In `h u − h u∞` both terms must be integrated alike.
fn has_rough_mass(integrand: &Integrand) -> bool {
    let masses = integrand.jacobian.iter().filter(|((test, trial), _)| test.is_value() && trial.is_value());
    !data(&integrand.graph, masses.map(|(_, &entry)| entry)).iter().all(Formula::is_polynomial_in_space)
}

/// For each node, whether it depends on x, y, z and t alone.
fn is_data(graph: &Graph) -> Vec<bool> {
    let mut is_data = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        is_data.push(!matches!(node, Node::Input(_)) && node.operands().all(|id| is_data[id]));
    }
    is_data
}

/// The largest parts of some results that depend on x, y, z and t alone.
fn data(graph: &Graph, results: impl Iterator<Item = Id>) -> Vec<Formula> {
    let (results, is_data) = (Vec::from_iter(results), is_data(graph));
    let others = graph.needed(&results).into_iter().filter(|&id| !is_data[id]);
    let mut parts =
        Vec::from_iter(others.flat_map(|id| graph.nodes[id].operands()).chain(results).filter(|&id| is_data[id]));
    parts.sort_unstable();
    parts.dedup();
    parts.into_iter().filter(|&id| graph.nodes[id].number().is_none()).map(|id| graph.finish(id)).collect()
}

/// The sum of the terms of a flux that depend on no field.
pub(super) fn source_in(graph: &mut Graph, flux: Id) -> Id {
    let (is_data, zero) = (is_data(graph), graph.number(0.0));
    let mut sources = vec![zero; flux + 1];
    for id in graph.needed(&[flux]) {
        let is_number = |id: Id| graph.nodes[id].number().is_some();
        sources[id] = match graph.nodes[id] {
            _ if is_data[id] => id,
            Node::Binary(operator @ (Binary::Add | Binary::Sub), a, b) => {
                graph.binary(operator, sources[a], sources[b])
            }
            Node::Binary(operator @ (Binary::Mul | Binary::Div), a, b) if is_number(b) => {
                graph.binary(operator, sources[a], b)
            }
            Node::Binary(Binary::Mul, a, b) if is_number(a) => graph.mul(a, sources[b]),
            _ => zero,
        };
    }
    sources[flux]
}
