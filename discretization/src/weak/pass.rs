//! A pass of a kernel over a batch of cells.
//!
//! Every pass adds `Σ w · test · output · trial` over the points of a cell to a small matrix. A load has the constant 1
//! as its trial basis, an integral as both bases, and a sample has the identity as its test basis.

use std::sync::OnceLock;

use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::Buffer;
use halogrid_mesh::Mesh;

use super::Assembler;
use super::assembler::Gathered;
use super::cells::{Batch, Cells};
use super::contraction::Contraction;
use super::kernel::Kernel;
use super::rule::{Basis, Rule};
use crate::formula::input::{Role, Uniform};

/// A row of the test basis, one of the trial basis, and an output of the routine.
pub(super) type Product = [u32; 3];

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

/// The bases and the structure of the cells' matrices.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) test: &'a Basis,
    pub(super) trial: &'a Basis,
    pub(super) pattern: &'a Pattern,
}

/// Where the matrices of a batch go in a vector.
#[derive(Clone, Copy)]
pub(super) enum Destination {
    /// Among those of all cells of its shape, which start here.
    ByPlace(usize),
    /// Among those of the cells of its shape from this place on, which start the vector.
    FromPlace(usize),
    /// One after the other, from here.
    Consecutive(usize),
}

/// One block of a cell's matrix.
pub(super) struct Sum<'a> {
    pub(super) products: &'a [Product],
    pub(super) is_symmetric: bool,
    /// Where its first entry is in the cell's matrix, and how far its rows are apart.
    pub(super) offset: usize,
    pub(super) row_length: usize,
    /// What the host makes of it on first use.
    pub(super) of_tensors: OnceLock<Contraction>,
    pub(super) of_points: OnceLock<Contraction>,
}

/// A kernel at the points of a rule.
pub(super) struct Pass<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) numbers: Vec<f64>,
    pub(super) rule: &'a Rule,
    pub(super) target: Target<'a>,
    pub(super) sums: Vec<Sum<'a>>,
    /// The entries of a cell's matrix.
    pub(super) stride: usize,
}

impl<'a> Pass<'a> {
    /// `uniform` gives the uniform inputs but for the normal, which the rule has.
    pub(super) fn new(
        kernel: &'a Kernel,
        rule: &'a Rule,
        target: Target<'a>,
        time: f64,
        uniform: impl Fn(Uniform) -> f64,
    ) -> Self {
        let numbers = kernel.routine.numbers(time, |own| match own {
            Uniform::Normal(axis) => rule.normal[usize::from(axis)],
            _ => uniform(own),
        });
        let (Pattern(coupled), tests, trials) = (target.pattern, target.test.functions, target.trial.functions);
        let sums = kernel.sums.iter().map(|(&[test, trial], products)| {
            let before = coupled[test].iter().take_while(|&&other| other != trial).count();
            Sum {
                products,
                is_symmetric: kernel.is_symmetric && test == trial,
                offset: (target.pattern.blocks_before(test) * tests + before) * trials,
                row_length: coupled[test].len() * trials,
                of_tensors: OnceLock::new(),
                of_points: OnceLock::new(),
            }
        });
        let stride = target.pattern.blocks_before(coupled.len()) * tests * trials;
        Self { kernel, numbers, rule, target, sums: sums.collect(), stride }
    }
}

/// The cells of one shape in a cell vector.
pub(super) struct Source<'a> {
    pub(super) coefficients: &'a Vector,
    pub(super) start: usize,
    pub(super) copies: usize,
    pub(super) basis: &'a Basis,
}

/// What a pass reads of a batch.
pub(super) struct Operands<'a> {
    pub(super) mesh: &'a Mesh,
    /// All cells of the batch's shape, and the places of its own among them.
    pub(super) cells: &'a [u32],
    pub(super) places: &'a Buffer<u32>,
    /// On a GPU: the positions of the nodes of the maps, and the nodes of each of those cells.
    pub(super) positions: &'a Vector,
    pub(super) nodes: &'a Buffer<u32>,
    pub(super) sources: Vec<Source<'a>>,
}

halogrid_linalg::operations! {
    /// The operations of assembly.
    pub(super) trait PassOps {
        /// Adds the matrix of each cell of a batch to `values`.
        fn add_cell_matrices(
            &self,
            pass: &Pass,
            operands: &Operands,
            destination: Destination,
            values: &mut Vector,
        ) -> Result<()>;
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

impl Cells {
    /// What a kernel that needs no field reads of a batch.
    pub(super) fn operands<'a>(&'a self, batch: &'a Batch) -> Operands<'a> {
        let shape = batch.shape as usize;
        Operands {
            mesh: &self.mesh,
            cells: &self.by_shape[shape],
            places: &batch.places,
            positions: &self.nodes.positions,
            nodes: &self.nodes.of_cells[shape],
            sources: Vec::new(),
        }
    }
}

impl Assembler {
    /// Adds what a kernel gives on a batch to `values`.
    pub(super) fn run(
        &self,
        kernel: &Kernel,
        batch: &Batch,
        at: &Gathered,
        (target, destination): (Target, Destination),
        values: &mut Vector,
    ) -> Result<()> {
        let uniform = |own| if own == Uniform::Share { batch.share } else { at.uniform(own) };
        let source = |&(role, field): &(Role, usize)| {
            let (coefficients, layout, basis) = if role == Role::Data {
                let given = at.data[field].as_ref().expect("what a kernel reads has been gathered");
                (&given.values, &given.layout, &batch.rule.data[field])
            } else {
                (&at.coefficients[role as usize][field], &self.restrictions[field].cells, &batch.rule.fields[field])
            };
            Source { coefficients, start: layout.starts[batch.shape as usize], copies: layout.copies, basis }
        };
        let operands = Operands { sources: kernel.sources.iter().map(source).collect(), ..self.cells.operands(batch) };
        let pass = Pass::new(kernel, &batch.rule, target, at.time, uniform);
        self.cells.device.add_cell_matrices(&pass, &operands, destination, values)
    }
}
