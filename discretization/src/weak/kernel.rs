//! A function of one point that has been compiled, and its passes over batches of cells.
//!
//! Every pass adds `Σ w · test · output · trial` over the points of a cell to a small matrix. A load has the constant 1
//! as its trial basis, an integral as both bases, and a sample has the identity as its test basis.

use std::collections::BTreeMap;

use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::Buffer;

use super::assembler::Gathered;
use super::cells::{Basis, Batch};
use super::gpu::Program;
use super::mapping::Mapping;
use super::{Assembler, Language};
use crate::Expression;
use crate::formula::graph::{Graph, Id, Node};
use crate::formula::input::{Input, Jet, Role, Uniform};
use crate::formula::routine::Routine;

/// A GPU's compiler would take minutes over more operations than this.
const MAX_STEPS: usize = 50_000;

/// The factors of a test jet, and of a trial jet unless that is the constant 1.
pub(super) type Entries = BTreeMap<(Jet, Option<Jet>), Id>;

pub(super) struct Kernel {
    pub(super) routine: Routine,
    /// The cell vectors that it reads, by their roles and fields.
    pub(super) sources: Vec<(Role, usize)>,
    /// One for each input of the routine.
    pub(super) samples: Vec<Sample>,
    /// For each pair of a test copy and a trial copy, the terms of their sum.
    pub(super) sums: BTreeMap<[usize; 2], Vec<Product>>,
    pub(super) program: Program,
}

/// A row of a source's basis, times the coefficients of one of its copies.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) source: usize,
    pub(super) copy: usize,
    pub(super) row: usize,
}

/// A row of the test basis, one of the trial basis, and an output of the routine.
pub(super) type Product = [u32; 3];

/// What the function is multiplied by.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    Cell,
    Facet,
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
        let mut by_trial = Entries::new();
        for (&(test, trial), &entry) in entries {
            let one = graph.number(1.0);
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
        let place = |jet: Option<Jet>| jet.map_or([0, 0], |jet| [usize::from(jet.copy), mapping.row(jet)]);
        let products = reference.iter().map(|(&(test, trial), &entry)| ([place(Some(test)), place(trial)], entry));
        Self::new(expression, &mut graph, &mapping, &Vec::from_iter(products))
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
        let sample = |node| {
            let Node::Input(Input::Reference(jet)) = node else { unreachable!("the mapping leaves no other input") };
            let source = index_in(&mut sources, (jet.role, usize::from(jet.field)));
            Sample { source, copy: jet.copy.into(), row: mapping.row(jet) }
        };
        let samples = Vec::from_iter(routine.inputs().map(sample));
        Ok(Self { program: Program::generated(&routine, sources.len(), &samples), routine, sources, samples, sums })
    }
}

impl Mapping<'_> {
    fn measured(&self, graph: &mut Graph, value: Id, measure: Measure) -> Id {
        match measure {
            Measure::Cell => graph.mul(value, self.volume),
            Measure::Facet => graph.mul(value, self.area),
            Measure::None => value,
        }
    }
}

fn add_product(graph: &mut Graph, entries: &mut Entries, key: (Jet, Option<Jet>), a: Id, b: Id) {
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

/// The structure of a cell's matrix: for each test copy, the trial copies that it is coupled with. Its entries are
/// stored row after row.
pub(super) struct Pattern(pub(super) Vec<Vec<usize>>);

impl Pattern {
    /// That of a vector.
    pub(super) fn column(copies: usize) -> Self {
        Self(vec![vec![0]; copies])
    }

    /// The entries before the rows of a test copy, over the product of the two numbers of functions.
    pub(super) fn blocks_before(&self, copy: usize) -> usize {
        self.0[..copy].iter().map(Vec::len).sum()
    }
}

/// Where the matrices of a batch go.
pub(super) struct Target<'a> {
    pub(super) test: &'a Basis,
    pub(super) trial: &'a Basis,
    pub(super) pattern: &'a Pattern,
    /// Where those of the batch's shape start. Without that, the batch's own follow each other from 0.
    pub(super) start: Option<usize>,
}

/// The cells of one shape in a cell vector.
pub(super) struct Source<'a> {
    pub(super) coefficients: &'a Vector,
    pub(super) start: usize,
    pub(super) copies: usize,
    pub(super) basis: &'a Basis,
}

/// One block of a cell's matrix.
pub(super) struct Sum<'a> {
    pub(super) products: &'a [Product],
    /// Where its first entry is in the cell's matrix, and how far its rows are apart.
    pub(super) offset: usize,
    pub(super) row_length: usize,
}

/// All that a device needs for one kernel on one batch.
pub(super) struct Pass<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) numbers: Vec<f64>,
    pub(super) sources: Vec<Source<'a>>,
    pub(super) places: &'a Buffer<u32>,
    pub(super) weights: &'a Vector,
    pub(super) target: Target<'a>,
    pub(super) sums: Vec<Sum<'a>>,
    /// The entries of a cell's matrix.
    pub(super) stride: usize,
}

halogrid_linalg::operations! {
    /// The operations of assembly.
    pub(super) trait PassOps {
        /// Adds the matrix of each cell of a pass to its place in `values`.
        fn add_cell_matrices(&self, pass: &Pass, values: &mut Vector) -> Result<()>;
        /// Fills `indices` from `at` on with `repeats` copies of `template`. Copy k has `first + k · step` added.
        fn tile(
            &self,
            template: &[u32],
            repeats: usize,
            first_and_step: [u32; 2],
            at: usize,
            indices: &mut Buffer<u32>,
        ) -> Result<()>;
    }
}

impl Assembler {
    /// Adds what a kernel gives on a batch to `values`.
    pub(super) fn run(
        &self,
        kernel: &Kernel,
        batch: &Batch,
        at: &Gathered,
        target: Target,
        values: &mut Vector,
    ) -> Result<()> {
        let (rule, shape) = (&*batch.rule, batch.shape as usize);
        let numbers = kernel.routine.numbers(at.time, |uniform| match uniform {
            Uniform::Normal(axis) => rule.normal[usize::from(axis)],
            Uniform::Share => batch.share,
            _ => at.uniform(uniform),
        });
        let source = |&(role, field): &(Role, usize)| {
            let ((layout, coefficients), basis) = match role {
                Role::Geometry => ((&self.cells.geometry.0, &self.cells.geometry.1), &rule.geometry),
                _ => ((&self.restrictions[field].cells, &at.coefficients[role as usize][field]), &rule.fields[field]),
            };
            Source { coefficients, start: layout.starts[shape], copies: layout.copies, basis }
        };
        let (Pattern(coupled), tests, trials) = (target.pattern, target.test.functions, target.trial.functions);
        let sums = kernel.sums.iter().map(|(&[test, trial], products)| {
            let before = coupled[test].iter().take_while(|&&other| other != trial).count();
            let offset = (target.pattern.blocks_before(test) * tests + before) * trials;
            Sum { products, offset, row_length: coupled[test].len() * trials }
        });
        let pass = Pass {
            kernel,
            numbers,
            sources: kernel.sources.iter().map(source).collect(),
            places: &batch.places,
            weights: &rule.weights,
            sums: sums.collect(),
            stride: target.pattern.blocks_before(coupled.len()) * tests * trials,
            target,
        };
        self.cells.device.add_cell_matrices(&pass, values)
    }
}
