//! The operations of assembly in kernels; see `kernels/weak.cu`.

use std::fmt::{self, Write};
use std::sync::Arc;

use halogrid_comm::Result;
use halogrid_gpu::{Argument, Arguments, Gpu, launch, per_item, with_constants};
use halogrid_linalg::Vector;
use halogrid_linalg::backend::{Buffer, Memory};

use super::pass::{Destination, Operands, Pass, PassOps, Source};
use crate::formula::graph::Graph;
use crate::formula::routine::{LOOKUP, Routine};
use crate::{Formula, LookupTable};

/// The most outputs that are held at once.
const WORKSPACE: usize = 1 << 24;
/// The rows of a cell's matrix that a thread sums together.
const TILE_ROWS: usize = 4;

/// The source of the fixed kernels, or of a generated one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Program {
    Fixed,
    Generated(Arc<str>),
}

impl Program {
    /// The kernel `evaluate` for a routine that reads these `inputs` from the map and from some `sources`.
    pub(super) fn generated(routine: &Routine, sources: usize, inputs: &[String]) -> Self {
        let mut parameters = String::new();
        (0..sources).for_each(|source| _ = write!(parameters, "SOURCE(s{source}), "));
        let body = routine.statements(inputs, |k, value| format!("RESULT({k}, {value}); "));
        let file = include_str!("../../kernels/point.cu").replace("SOURCES", &parameters).replace("BODY", &body);
        Self::Generated(format!("{LOOKUP}{file}").into())
    }
}

/// The source is too long for a profile.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed => f.write_str("Weak"),
            Self::Generated(source) => write!(f, "Weak({} bytes)", source.len()),
        }
    }
}

// SAFETY: each launch is in this file, and the tests run it against the body on the host. A generated source has no
// text of the user's, only operations on numbered values.
#[allow(unsafe_code)]
unsafe impl halogrid_gpu::Program for Program {
    fn source(&self) -> String {
        match self {
            Self::Fixed => with_constants(include_str!("../../kernels/weak.cu"), &[("TILE_ROWS", &TILE_ROWS)]),
            Self::Generated(source) => source.to_string(),
        }
    }
}

/// The fixed kernels, and a generated one that has every operation.
pub(crate) fn kernel_sources() -> [String; 2] {
    const ALL: &str = "sin(x) + cos(x) - tan(x)*asin(x)/acos(x) + atan(x) + sinh(x) + cosh(x) + tanh(x) + exp(x) + log(x) + \
                       log10(x) + log1p(x) + sqrt(x) + abs(x) + sign(x) + floor(x) + ceil(x) + atan2(x, 2) + x^x + table(x) + \
                       if(x < 1 and x <= 2 or x == 3 or x != 4, x, 5)";
    let table = LookupTable::steps(&[[0.0, 1.0]]).expect("the point is finite");
    let (formula, mut graph) = (Formula::parse_with_tables(ALL, &[], &[("table".into(), table)]), Graph::default());
    let result = graph.import(&formula.expect("the text is a formula"));
    let generated = Program::generated(&Routine::new(&graph, &[result]), 1, &["SAMPLE(s0, 0, 0)".into()]);
    [Program::Fixed, generated].map(|program| halogrid_gpu::Program::source(&program))
}

/// The parameters that `SOURCE` declares, for each source of a pass.
struct Sources<'a>(&'a [Source<'a>]);

impl Argument for Sources<'_> {
    fn append_to(&self, arguments: &mut Arguments) {
        for Source { coefficients, start, copies, basis } in self.0 {
            [*coefficients, &basis.by_function].append_to(arguments);
            (*start as u64).append_to(arguments);
            [*copies, basis.functions, basis.rows].append_to(arguments);
        }
    }
}

impl PassOps for Gpu {
    fn add_cell_matrices(
        &self,
        pass: &Pass,
        Operands { places, positions, nodes, sources, .. }: &Operands,
        destination: Destination,
        values: &mut Vector,
    ) -> Result<()> {
        let (Pass { kernel, target, stride, .. }, weights) = (pass, &pass.rule.weights);
        let shapes = pass.rule.geometry.as_ref().expect("a rule on a GPU has the basis of the maps");
        let (start, first_place, by_place) = match destination {
            Destination::ByPlace(start) => (start, 0, Some(places)),
            Destination::FromPlace(place) => (0, place, Some(places)),
            Destination::Consecutive(start) => (start, 0, None),
        };
        let (points, tests, trials) = (weights.len(), target.test.functions, target.trial.functions);
        let (per_cell, threads) = (kernel.routine.outputs() * points, tests.div_ceil(TILE_ROWS) * trials);
        let length = (WORKSPACE / per_cell.max(threads / 64)).clamp(1, places.len());
        let (numbers, mut outputs) = (self.upload(&pass.numbers)?, self.unset::<f64>(length * per_cell)?);
        let products =
            pass.sums.iter().map(|sum| self.upload(sum.products.as_flattened())).collect::<Result<Vec<_>>>()?;
        for first in (0..places.len()).step_by(length) {
            let cells = length.min(places.len() - first);
            launch!(self, kernel.program, per_item(cells * points); evaluate(
                cells, points, first, places, weights, numbers,
                positions, nodes, shapes.functions, shapes.rows, shapes.by_function, Sources(sources), &mut outputs,
            ))?;
            for (sum, products) in pass.sums.iter().zip(&products) {
                launch!(self, Program::Fixed, per_item(cells * threads); add_block(
                    cells, points, first, by_place, first_place, outputs, sum.products.len(), products,
                    tests, target.test.by_point, trials, target.trial.by_point,
                    (start + sum.offset) as u64, stride, sum.row_length, &mut *values,
                ))?;
            }
        }
        Ok(())
    }

    fn tile(
        &self,
        template: &[u32],
        repeats: usize,
        first_and_step: [u32; 2],
        at: usize,
        indices: &mut Buffer<u32>,
    ) -> Result<()> {
        let (length, template) = (template.len(), self.upload(template)?);
        launch!(self, Program::Fixed, per_item(repeats * length); tile(
            length, repeats, template, first_and_step, at, indices,
        ))
    }
}
