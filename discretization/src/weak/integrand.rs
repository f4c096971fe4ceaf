//! The terms of a form over one subdomain and in one material, with their fluxes and their pointwise Jacobian.

use std::collections::{BTreeMap, BTreeSet};

use halogrid_comm::Result;

use super::cells::{Batch, Side};
use super::kernel::{Entries, Kernel, Measure, add_product};
use super::{Language, Subdomain, Term};
use crate::Expression;
use crate::formula::TIME;
use crate::formula::graph::{Graph, Id, Node};
use crate::formula::input::{Input, Jet, Role, Uniform};
use crate::formula::scope::{Clock, Scope};
use crate::formula::tensor::Tensor;

/// Differentiating visits each operation once for each input. This limits their product.
const MAX_WORK: usize = 20_000_000;

pub(super) struct Integrand {
    pub(super) expression: Expression,
    pub(super) graph: Graph,
    /// The factor of each test jet.
    pub(super) fluxes: BTreeMap<Jet, Id>,
    /// The derivatives of those by each trial jet: `α ∂/∂u + γ ∂/∂u̇`, with uniform factors.
    pub(super) jacobian: BTreeMap<(Jet, Jet), Id>,
    /// That of its first term.
    pub(super) over: Subdomain,
    pub(super) sides: Vec<Side>,
    pub(super) batches: Vec<Batch>,
}

impl Term {
    /// Its integrand, which is linear in the test functions. That of an energy is the first variation.
    pub(super) fn lowered<'a>(&'a self, language: &Language, scope: &mut Scope<'a>) -> Result<Id> {
        let expression = &self.expression;
        let mut value = scope.lower(expression)?;
        if !value.is_scalar() {
            return Err(expression.error(format!("is {value}; make it a scalar, with `dot` or `inner`")));
        }
        if self.is_energy && value.is_tested {
            return Err(expression.error("has a test function; leave that out, or give it as a residual"));
        }
        if !value.is_tested && !value.is_zero(&scope.graph) {
            let variation = scope.variation(&value).ok().filter(|_| self.is_energy);
            let cause = if self.is_energy {
                "names no field"
            } else {
                "has no test function; multiply it by one, as `test(u)`"
            };
            value = variation.ok_or_else(|| expression.error(cause))?;
        }
        language.ensure_steady_or_running(&scope.graph, &value.entries, expression)?;
        if jets(&scope.graph, &value.entries).iter().any(|jet| matches!(jet.role, Role::Real | Role::Imaginary)) {
            return Err(expression.error(
                "takes a part or the size of a complex field, but a harmonic form must be linear; leave that out, or \
                 step it in time",
            ));
        }
        Ok(language.with_real_loads(&mut scope.graph, &value, expression)?.entries[0])
    }
}

impl Integrand {
    /// The sum of some `terms` over one subdomain. It has no sides yet.
    pub(super) fn new<'a>(language: &Language, terms: &[&'a Term], mut scope: Scope<'a>) -> Result<Self> {
        let expression = &terms[0].expression;
        let values = terms.iter().map(|term| term.lowered(language, &mut scope)).collect::<Result<Vec<_>>>()?;
        let mut graph = scope.graph;
        let sum = [graph.sum(values)];

        let derive = |graph: &mut Graph, results: &[Id], slope: &dyn Fn(&mut Graph, Jet) -> Id| {
            let slopes = graph.slopes(results, |graph, leaf| match leaf {
                Node::Input(Input::Field(jet)) => slope(graph, jet),
                _ => graph.number(0.0),
            });
            if graph.work > MAX_WORK {
                return Err(expression.error("is too large to be differentiated; simplify it"));
            }
            Ok(slopes)
        };
        let mut fluxes = BTreeMap::new();
        for test in jets(&graph, &sum).into_iter().filter(|jet| jet.role == Role::Test) {
            let flux = derive(&mut graph, &sum, &|graph, jet| graph.number(f64::from(jet == test)))?[0];
            fluxes.extend((!graph.is_zero(flux)).then_some((test, flux)));
        }
        let (results, mut jacobian) = (Vec::from_iter(fluxes.values().copied()), BTreeMap::new());
        for trial in BTreeSet::from_iter(jets(&graph, &results).into_iter().map(|jet| jet.with_role(Role::Trial))) {
            let column = derive(&mut graph, &results, &|graph, jet| match jet.role {
                _ if jet.with_role(Role::Trial) != trial => graph.number(0.0),
                Role::Rate => graph.input(Input::Uniform(Uniform::Mass)),
                _ if language.clock == Clock::Running => graph.input(Input::Uniform(Uniform::Stiffness)),
                _ => graph.number(1.0),
            })?;
            let entries = fluxes.keys().zip(column).filter(|&(_, entry)| !graph.is_zero(entry));
            jacobian.extend(entries.map(|(&test, entry)| ((test, trial), entry)));
        }
        let expression = expression.clone();
        Ok(Self {
            expression,
            graph,
            fluxes,
            jacobian,
            over: terms[0].over.clone(),
            sides: Vec::new(),
            batches: Vec::new(),
        })
    }

    /// The kernel for the entries that `build` makes in a copy of its graph, unless there are none.
    pub(super) fn kernel(
        &self,
        language: &Language,
        build: impl FnOnce(&mut Graph) -> Entries,
    ) -> Result<Option<Kernel>> {
        let mut graph = self.graph.clone();
        let entries = build(&mut graph);
        (!entries.is_empty())
            .then(|| Kernel::of_entries((language, &self.expression), graph, &entries, self.measure()))
            .transpose()
    }

    /// Whether the factor of a field's rate in its own equation depends on that field.
    pub(super) fn has_varying_capacity(&self, field: usize) -> bool {
        let is_own = |node: Node, role: Role| matches!(node, Node::Input(Input::Field(jet)) if usize::from(jet.field) == field && jet.role == role);
        let own = self.fluxes.iter().filter(|(test, _)| usize::from(test.field) == field);
        let (fluxes, mut graph) = (Vec::from_iter(own.map(|(_, &flux)| flux)), self.graph.clone());
        let capacities = graph.slopes(&fluxes, |graph, leaf| graph.number(f64::from(is_own(leaf, Role::Rate))));
        graph.depends_on(&capacities, |node| is_own(node, Role::State))
    }

    /// Whether it is on facets or at points.
    pub(super) fn is_on_facets(&self) -> bool {
        matches!(self.over, Subdomain::Boundary(_) | Subdomain::Line(_))
    }

    pub(super) fn measure(&self) -> Measure {
        match self.over {
            Subdomain::Mesh | Subdomain::Region(_) => Measure::Cell,
            Subdomain::Boundary(_) => Measure::Facet,
            Subdomain::Line(_) => Measure::Point,
        }
    }

    /// The matrix of a [block](Self::block).
    pub(super) fn matrix(&self, row: usize, column: usize) -> Entries {
        self.block(row, column).map(|(test, trial, entry)| ((test, Some(trial)), entry)).collect()
    }

    /// The residual of a field.
    pub(super) fn residual(&self, field: usize) -> Entries {
        let own = self.fluxes.iter().filter(|(test, _)| usize::from(test.field) == field);
        own.map(|(&test, &flux)| ((test, None), flux)).collect()
    }

    /// The product of a field's rows of the Jacobian with the trial functions.
    pub(super) fn action(&self, graph: &mut Graph, field: usize) -> Entries {
        let mut entries = Entries::new();
        for (&(test, trial), &entry) in self.jacobian.iter().filter(|((test, _), _)| usize::from(test.field) == field) {
            let value = graph.input(Input::Field(trial));
            add_product(graph, &mut entries, (test, None), entry, value);
        }
        entries
    }

    /// The entries of the Jacobian in the equations of one field and the unknowns of another.
    pub(super) fn block(&self, row: usize, column: usize) -> impl Iterator<Item = (Jet, Jet, Id)> + Clone {
        let all = self.jacobian.iter().map(|(&(test, trial), &entry)| (test, trial, entry));
        all.filter(move |(test, trial, _)| [test.field, trial.field].map(usize::from) == [row, column])
    }
}

/// The jets that some results depend on.
pub(super) fn jets(graph: &Graph, results: &[Id]) -> BTreeSet<Jet> {
    let jet = |id: Id| if let Node::Input(Input::Field(jet)) = graph.nodes[id] { Some(jet) } else { None };
    graph.needed(results).into_iter().filter_map(jet).collect()
}

impl Language {
    /// A harmonic form has no time, so there `t` stands for the imaginary unit in the loads and the essential values.
    /// They are real at t = 0, and their imaginary parts are what t = 1 adds.
    pub(super) fn with_real_loads(&self, graph: &mut Graph, value: &Tensor, expression: &Expression) -> Result<Tensor> {
        let [real, imag] =
            graph.parts(value, None).map_err(|mistake| expression.error(format!("has a mistake: {mistake}")))?;
        if imag.is_zero(graph) {
            return Ok(real);
        }
        if self.form.omega.is_none() {
            return Err(expression.error("is complex, but the problem has no frequency; give it one, or real loads"));
        }
        if jets(graph, &imag.entries).iter().any(|jet| jet.role != Role::Test) {
            return Err(expression.error(
                "multiplies a field by a complex number, but only loads may be complex; write iω times a field as its \
                 `dt`",
            ));
        }
        let time = graph.insert(Node::Variable(TIME));
        Ok(real.zip(&imag, |real, imag| {
            let second = graph.mul(time, imag);
            graph.add(real, second)
        }))
    }

    /// Refuses the time in a steady problem.
    pub(super) fn ensure_steady_or_running(
        &self,
        graph: &Graph,
        results: &[Id],
        expression: &Expression,
    ) -> Result<()> {
        let is_steady = self.clock == Clock::Steady || self.form.omega.is_some();
        if is_steady && graph.depends_on(results, |node| node == Node::Variable(TIME)) {
            return Err(expression.error("depends on t, but the problem is steady; step it in time, or leave t out"));
        }
        Ok(())
    }
}
