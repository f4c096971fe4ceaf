//! What the pointwise Jacobian tells of a problem. That chooses its solver; nobody declares it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::mix;

use super::Language;
use super::integrand::{Integrand, jets};
use crate::element::{Family, Operator};
use crate::formula::graph::{Binary, Graph, Node};
use crate::formula::input::{Input, Jet, Role};

/// Two entries are the same if they differ by this share of the largest in their block.
const ROUND_OFF: f64 = 1e-12;

/// What is known of one field's equations.
#[derive(Clone)]
#[non_exhaustive]
pub struct FieldStructure {
    /// Its name.
    pub name: String,
    /// Where this rank's unknowns are in a vector of all fields.
    pub range: Range<usize>,
    /// Whether it is in H1, where equal unknowns are a constant.
    pub is_continuous: bool,
    /// Whether any equation has its derivative in time.
    pub has_rate: bool,
    /// Whether the factor of that derivative in its own equation depends on the field itself.
    pub has_varying_capacity: bool,
    /// Whether its own block has any entries.
    pub has_own_block: bool,
    /// Whether that multiplies derivatives by derivatives.
    pub has_stiffness: bool,
    /// Whether it multiplies values by values in the cells.
    pub has_mass: bool,
    /// Whether it is symmetric in the cells.
    pub is_symmetric: bool,
    /// Whether it has a large kernel that only a mass holds, as in H(curl) and H(div).
    pub has_potentials: bool,
    /// Whether some cells leave that kernel without a mass.
    pub lacks_mass: bool,
    /// For a scalar that is the dual field of a saddle point, as a pressure is, the vector whose divergence it is tied
    /// to.
    pub primal: Option<usize>,
    /// Whether that vector has a stiffness on what this field constrains. In H(curl) those are the gradients, which
    /// have none.
    pub has_stiff_primal: bool,
    /// Whether that vector is carried by a flow, and this field is in H1.
    pub has_transported_primal: bool,
    /// Whether its own block does not change under a rotation of a vector, as in linear elasticity.
    pub(super) ignores_rotations: bool,
    pub(super) couples_copies: bool,
}

pub(super) struct Structure {
    pub(super) fields: Vec<FieldStructure>,
    /// The pairs of fields that have entries.
    pub(super) blocks: BTreeSet<[usize; 2]>,
    pub(super) is_linear: bool,
    pub(super) is_symmetric: bool,
}

impl Structure {
    pub(super) fn new(language: &Language, integrands: &[Integrand], ranges: Vec<Range<usize>>) -> Result<Self> {
        let couplings = |in_cells_only: bool| {
            let chosen = integrands.iter().filter(|integrand| !(in_cells_only && integrand.is_on_facets()));
            BTreeSet::from_iter(chosen.flat_map(|integrand| integrand.jacobian.keys().copied()))
        };
        let (anywhere, in_cells) = (couplings(false), couplings(true));
        let samples = Vec::from_iter(integrands.iter().map(Sampled::new));
        let used = |integrand: &Integrand| jets(&integrand.graph, &Vec::from_iter(integrand.fluxes.values().copied()));
        let used = BTreeSet::from_iter(integrands.iter().flat_map(used));
        let is_block =
            |(test, trial): &(Jet, Jet), block: [usize; 2]| [test.field, trial.field].map(usize::from) == block;
        let blocks =
            BTreeSet::from_iter(anywhere.iter().map(|(test, trial)| [test.field, trial.field].map(usize::from)));
        let is_vector = |field: usize| language.symbols[field].copies * language.symbols[field].components[0] > 1;
        let has_derivative =
            |block| in_cells.iter().any(|pair| is_block(pair, block) && pair.0.operator != pair.1.operator);

        let mut fields = Vec::new();
        for ((field, symbol), range) in language.symbols.iter().enumerate().zip(ranges) {
            let (name, is_own) = (&symbol.name, |jet: &Jet| usize::from(jet.field) == field);
            for copy in 0..symbol.copies as u8 {
                let part = if symbol.copies > 1 { [".x", ".y", ".z"][usize::from(copy)] } else { "" };
                let is_it = |jet: &Jet| is_own(jet) && jet.copy == copy;
                ensure_input!(
                    integrands.iter().any(|integrand| integrand.fluxes.keys().any(is_it)),
                    "the form has no equation for `{name}{part}`; add a term with `test({name})`, or leave the field \
                     out"
                );
                ensure_input!(
                    anywhere.iter().any(|(_, trial)| is_it(trial)),
                    "no equation of the form depends on `{name}{part}`, so nothing determines it; add a term with it, \
                     or leave the field out"
                );
            }
            let own = || in_cells.iter().filter(|pair| is_block(pair, [field, field]));
            let has =
                |operator: Operator| own().any(|(test, trial)| test.operator == operator && trial.operator == operator);
            let in_cells = || samples.iter().filter(|sampled| !sampled.is_on_facets);
            let is_primal = |&other: &usize| {
                let is_tied = has_derivative([field, other]) && has_derivative([other, field]);
                !is_vector(field) && is_vector(other) && is_tied && blocks.contains(&[other, other])
            };
            let primal = (0..language.symbols.len()).find(is_primal);
            let is_carried = |other: usize| {
                let is_transport =
                    |pair: &(Jet, Jet)| is_block(pair, [other; 2]) && pair.0.is_value() && !pair.1.is_value();
                let is_other = |jet: &Jet| usize::from(jet.field) == other;
                anywhere.iter().any(is_transport) && !in_cells().all(|sampled| sampled.is_symmetric(is_other))
            };
            let is_stiff = |other: usize| {
                let is_stiffness =
                    |pair: &(Jet, Jet)| is_block(pair, [other; 2]) && !pair.0.is_value() && !pair.1.is_value();
                language.symbols[other].family != Family::Hcurl && anywhere.iter().any(is_stiffness)
            };
            let has_potentials = matches!(symbol.family, Family::Hcurl | Family::Hdiv);
            let lacks_mass = |integrand: &Integrand| {
                let mut own = integrand.block(field, field);
                !integrand.is_on_facets() && !own.any(|(test, trial, _)| test.is_value() && trial.is_value())
            };
            fields.push(FieldStructure {
                name: name.clone(),
                range,
                is_continuous: symbol.family == Family::H1,
                has_rate: used.iter().any(|jet| is_own(jet) && jet.role == Role::Rate),
                has_varying_capacity: integrands.iter().any(|integrand| integrand.has_varying_capacity(field)),
                has_own_block: own().next().is_some(),
                has_stiffness: has(Operator::Derivative),
                has_mass: has(Operator::Value),
                is_symmetric: in_cells().all(|sampled| sampled.is_symmetric(is_own)),
                has_potentials,
                lacks_mass: has_potentials && integrands.iter().any(lacks_mass),
                primal,
                has_stiff_primal: primal.is_some_and(is_stiff),
                has_transported_primal: symbol.family == Family::H1 && primal.is_some_and(is_carried),
                ignores_rotations: samples.iter().all(|sampled| sampled.ignores_rotations(field)),
                couples_copies: own().any(|(test, trial)| test.copy != trial.copy),
            });
        }
        let is_constant = |integrand: &Integrand| {
            let entries = Vec::from_iter(integrand.jacobian.values().copied());
            !integrand.graph.depends_on(&entries, |node| matches!(node, Node::Input(Input::Field(_))))
        };
        let is_symmetric = samples.iter().all(|sampled| sampled.is_symmetric(|_| true));
        Ok(Self { fields, blocks, is_linear: integrands.iter().all(is_constant), is_symmetric })
    }
}

/// The Jacobian at a random point. Two expressions that agree there are all but certainly the same (Schwartz and
/// Zippel). Functions count as variables of their own and a choice as a blend of its branches, so that no range of the
/// inputs hides a difference.
struct Sampled {
    entries: HashMap<(Jet, Jet), f64>,
    /// The largest entry of each pair of fields and operators.
    sizes: HashMap<[(u8, Operator); 2], f64>,
    is_on_facets: bool,
}

impl Sampled {
    fn new(integrand: &Integrand) -> Self {
        let values = random_values(&integrand.graph);
        let entries = HashMap::from_iter(integrand.jacobian.iter().map(|(&pair, &entry)| (pair, values[entry])));
        let mut sizes = HashMap::<_, f64>::new();
        for (&pair, entry) in &entries {
            let size = sizes.entry(Self::block(pair)).or_default();
            *size = size.max(f64::abs(*entry));
        }
        Self { entries, sizes, is_on_facets: integrand.is_on_facets() }
    }

    fn block((test, trial): (Jet, Jet)) -> [(u8, Operator); 2] {
        [test, trial].map(|jet| (jet.field, jet.operator))
    }

    /// Whether each chosen entry equals the one that `other` names.
    fn is_invariant(&self, other: impl Fn(Jet, Jet) -> Option<(Jet, Jet)>) -> bool {
        self.entries.iter().all(|(&(test, trial), entry)| {
            let difference = other(test, trial).map(|other| entry - self.entries.get(&other).unwrap_or(&0.0));
            difference.is_none_or(|difference| difference.abs() <= ROUND_OFF * self.sizes[&Self::block((test, trial))])
        })
    }

    fn is_symmetric(&self, is_chosen: impl Fn(&Jet) -> bool) -> bool {
        self.is_invariant(|test, trial| {
            (is_chosen(&test) && is_chosen(&trial)).then(|| (trial.with_role(Role::Test), test.with_role(Role::Trial)))
        })
    }

    /// Whether the equations see only the symmetric part of a field's gradient.
    fn ignores_rotations(&self, field: usize) -> bool {
        self.is_invariant(|test, trial| {
            let is_gradient = usize::from(trial.field) == field && !trial.is_value();
            is_gradient.then_some((test, Jet { copy: trial.component, component: trial.copy, ..trial }))
        })
    }
}

fn random_values(graph: &Graph) -> Vec<f64> {
    let mut values = Vec::<f64>::with_capacity(graph.nodes.len());
    let random = |seed: usize| 0.5 + (mix(1, seed as u64) >> 11) as f64 / (1u64 << 53) as f64;
    for (id, &node) in graph.nodes.iter().enumerate() {
        values.push(match node {
            Node::Number(_) | Node::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div, ..) => {
                node.value([0.0; 3], &[], |operand| values[operand])
            }
            Node::Select(test, a, b) => {
                let share = 0.5 * random(test + graph.nodes.len());
                share * values[a] + (1.0 - share) * values[b]
            }
            _ => random(id),
        });
    }
    values
}
