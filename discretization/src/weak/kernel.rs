//! A function of one point that has been compiled.

use std::collections::BTreeMap;

use halogrid_comm::Result;

use super::Language;
use super::gpu::Program;
use super::mapping::Mapping;
use super::pass::Product;
use crate::Expression;
use crate::formula::graph::{Graph, Id, Node};
use crate::formula::input::{Input, Jet, Role};
use crate::formula::routine::Routine;

/// A GPU's compiler would take minutes over more operations than this.
const MAX_STEPS: usize = 50_000;

/// The factors of a test jet, and of a trial jet unless that is the constant 1.
pub(super) type Entries = BTreeMap<(Jet, Option<Jet>), Id>;

pub(super) struct Kernel {
    pub(super) routine: Routine,
    /// The cell vectors that it reads, by their roles and fields.
    pub(super) sources: Vec<(Role, usize)>,
    /// The inputs of the routine that are coordinates, each with its axis.
    pub(super) position_inputs: Vec<(usize, usize)>,
    /// Those that are entries of the map's Jacobian, each with its index there, column after column.
    pub(super) jacobian_inputs: Vec<(usize, usize)>,
    /// The others.
    pub(super) samples: Vec<Sample>,
    /// For each pair of a test copy and a trial copy, the terms of their sum.
    pub(super) sums: BTreeMap<[usize; 2], Vec<Product>>,
    /// Whether it gives symmetric matrices, by the very same outputs on both sides of the diagonal.
    pub(super) is_symmetric: bool,
    pub(super) program: Program,
}

/// An input that is a row of a source's basis, times the coefficients of one of its copies.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) input: usize,
    pub(super) source: usize,
    pub(super) copy: usize,
    pub(super) row: usize,
}

/// What the function is multiplied by.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    Cell,
    Facet,
    /// The weight of a lone point.
    Point,
    None,
}

impl Kernel {
    /// For the matrix or the load with these `entries`. Messages call it by the `expression`.
    pub(super) fn of_entries(
        (language, expression): (&Language, &Expression),
        mut graph: Graph,
        entries: &Entries,
        measure: Measure,
    ) -> Result<Self> {
        let mapping = Mapping::new(&mut graph, language);
        let (mut by_trial, one) = (Entries::new(), graph.number(1.0));
        // A factor of all entries is applied last, so that the rest depends on the map alone.
        let common = entries.values().copied().reduce(|a, b| if a == b { a } else { one }).unwrap_or(one);
        for (&(test, trial), &entry) in entries {
            let entry = if entry == common { one } else { entry };
            let terms =
                trial.map(|trial| mapping.terms(&mut graph, trial).into_iter().map(|(jet, by)| (Some(jet), by)));
            for (trial, factor) in terms.map_or(vec![(None, one)], Vec::from_iter) {
                add_product(&mut graph, &mut by_trial, (test, trial), entry, factor);
            }
        }
        let mut reference = Entries::new();
        for (&(test, trial), &entry) in &by_trial {
            for (test, factor) in mapping.terms(&mut graph, test) {
                let factor = mapping.measured(&mut graph, factor, measure);
                add_product(&mut graph, &mut reference, (test, trial), entry, factor);
            }
        }
        let transposed = |(test, trial): (Jet, Option<Jet>)| {
            trial.map(|trial| (trial.with_role(test.role), Some(test.with_role(trial.role))))
        };
        let is_symmetric =
            entries.iter().all(|(&key, entry)| transposed(key).and_then(|own| entries.get(&own)) == Some(entry));
        let place = |jet: Option<Jet>| jet.map_or([0, 0], |jet| [usize::from(jet.copy), mapping.row(jet)]);
        let products = reference.keys().map(|&key| {
            let first = transposed(key).filter(|_| is_symmetric).map_or(key, |other| other.min(key));
            ([place(Some(key.0)), place(key.1)], graph.mul(common, reference[&first]))
        });
        let products = Vec::from_iter(products);
        Ok(Self { is_symmetric, ..Self::new(expression, &mut graph, &mapping, &products)? })
    }

    /// For integrals or samples of some `values`, each of which counts as a test copy.
    pub(super) fn of_values(
        (language, expression): (&Language, &Expression),
        mut graph: Graph,
        values: &[Id],
        measure: Measure,
    ) -> Result<Self> {
        let mapping = Mapping::new(&mut graph, language);
        let product = |(copy, &value)| ([[copy, 0], [0, 0]], mapping.measured(&mut graph, value, measure));
        let products = Vec::from_iter(values.iter().enumerate().map(product));
        Self::new(expression, &mut graph, &mapping, &products)
    }

    /// From the copy and the row on the test side and on the trial side of each of some nodes.
    fn new(
        expression: &Expression,
        graph: &mut Graph,
        mapping: &Mapping,
        products: &[([[usize; 2]; 2], Id)],
    ) -> Result<Self> {
        let results = mapping.pulled_back(graph, &Vec::from_iter(products.iter().map(|product| product.1)));
        let (mut outputs, mut sums) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (&([test, trial], _), result) in products.iter().zip(results) {
            let product = [test[1], trial[1], index_in(&mut outputs, result)].map(|index| index as u32);
            sums.entry([test[0], trial[0]]).or_default().push(product);
        }
        let (routine, mut sources) = (Routine::new(graph, &outputs), Vec::new());
        if routine.steps() > MAX_STEPS {
            return Err(expression.error(format!(
                "takes {} operations at each point with its derivatives, more than the limit of {MAX_STEPS}; simplify \
                 it",
                routine.steps()
            )));
        }
        let (mut position_inputs, mut jacobian_inputs, mut samples, mut reads) = (vec![], vec![], vec![], vec![]);
        for (input, node) in routine.inputs().enumerate() {
            let Node::Input(Input::Reference(jet)) = node else { unreachable!("the mapping leaves no other input") };
            let (copy, column) = (usize::from(jet.copy), usize::from(jet.component));
            if jet.role != Role::Geometry {
                let (source, row) = (index_in(&mut sources, (jet.role, usize::from(jet.field))), mapping.row(jet));
                samples.push(Sample { input, source, copy, row });
                reads.push(format!("SAMPLE(s{source}, {copy}, {row})"));
            } else if jet.is_value() {
                position_inputs.push((input, copy));
                reads.push(format!("map[{copy}][0]"));
            } else {
                jacobian_inputs.push((input, 3 * column + copy));
                reads.push(format!("map[{copy}][{}]", column + 1));
            }
        }
        samples.sort_by_key(|sample: &Sample| (sample.source, sample.copy));
        let program = Program::generated(&routine, sources.len(), &reads);
        Ok(Self { routine, sources, position_inputs, jacobian_inputs, samples, sums, is_symmetric: false, program })
    }
}

/// Adds `a · b` to one of some entries.
pub(super) fn add_product(graph: &mut Graph, entries: &mut Entries, key: (Jet, Option<Jet>), a: Id, b: Id) {
    let product = graph.mul(a, b);
    entries.entry(key).and_modify(|sum| *sum = graph.add(*sum, product)).or_insert(product);
}

/// The place of an item in a list, to which it is added if it is new.
fn index_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|own| *own == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
