//! The operations of assembly on the host's cores. A task takes a few cells, whose points fill the lanes of a routine.

use bytemuck::{cast_slice, cast_slice_mut};
use halogrid_comm::Result;
use halogrid_linalg::backend::Buffer;
use halogrid_linalg::{Cpu, Scratch, Vector, vectorized};
use rayon::prelude::*;

use super::kernel::{Pass, PassOps, Sample, Source, Sum};
use crate::dense::{add_scaled, dot, zeroed};
use crate::formula::routine::{LANES, Lanes};

/// The points of a task, whose values then stay in the cache.
const TASK_POINTS: usize = 512;

/// A thread's buffers.
struct Work {
    registers: Vec<Lanes>,
    inputs: Vec<Lanes>,
    outputs: Vec<Lanes>,
    /// For each trial function, what the rows of the test basis are multiplied by.
    factors: Vec<f64>,
}

impl PassOps for Cpu {
    fn add_cell_matrices(&self, pass: &Pass, values: &mut Vector) -> Result<()> {
        let (length, stride) = (TASK_POINTS.div_ceil(pass.weights.len()), pass.stride);
        let position = |k: usize| pass.target.start.map_or(k, |_| pass.places[k] as usize);
        // The places ascend, so each task gets a piece of its own.
        let (mut rest, mut done) = (&mut values[pass.target.start.unwrap_or(0)..], 0);
        let tasks = Vec::from_iter((0..pass.places.len()).step_by(length).map(|first| {
            let cells = first..pass.places.len().min(first + length);
            let (start, end) = (done, position(cells.end - 1) + 1);
            done = end;
            (cells, start, rest.split_off_mut(..(end - start) * stride).unwrap_or_default())
        }));
        let (scratch, routine) = (Scratch::default(), &pass.kernel.routine);
        let new =
            || Work { registers: routine.registers(&pass.numbers), inputs: vec![], outputs: vec![], factors: vec![] };
        tasks.into_par_iter().for_each(|(cells, start, values)| {
            scratch.with(new, |work| {
                vectorized(
                    #[inline(always)]
                    || {
                        work.evaluate(pass, &pass.places[cells.clone()]);
                        for (k, cell) in cells.enumerate() {
                            let matrix = &mut values[(position(cell) - start) * stride..][..stride];
                            pass.sums.iter().for_each(|sum| work.add_block(pass, sum, k, matrix));
                        }
                    },
                );
            });
        });
        Ok(())
    }

    fn tile(
        &self,
        template: &[u32],
        repeats: usize,
        [first, step]: [u32; 2],
        at: usize,
        indices: &mut Buffer<u32>,
    ) -> Result<()> {
        let copies = indices[at..][..repeats * template.len()].par_chunks_mut(template.len().max(1));
        copies.enumerate().with_min_len(1024).for_each(|(k, copy)| {
            copy.iter_mut().zip(template).for_each(|(index, offset)| *index = first + k as u32 * step + offset);
        });
        Ok(())
    }
}

impl Work {
    /// Sets the outputs at the points of the cells in these `places`, times the weights.
    #[inline(always)]
    fn evaluate(&mut self, pass: &Pass, places: &[u32]) {
        let (routine, weights) = (&pass.kernel.routine, &pass.weights[..]);
        let (points, batches) = (weights.len(), (places.len() * weights.len()).div_ceil(LANES));
        self.inputs.clear();
        self.inputs.resize(pass.kernel.samples.len() * batches, [0.0; LANES]);
        for (&Sample { source, copy, row }, input) in pass.kernel.samples.iter().zip(self.inputs.chunks_mut(batches)) {
            let Source { coefficients, start, copies, basis } = pass.sources[source];
            let (coefficients, table) = (&coefficients[start..], &basis.by_function[row * points..]);
            for (&place, values) in places.iter().zip(cast_slice_mut::<_, f64>(input).chunks_mut(points)) {
                let own = &coefficients[(place as usize * copies + copy) * basis.functions..][..basis.functions];
                for (&coefficient, function) in own.iter().zip(table.chunks(basis.rows * points)) {
                    add_scaled(values, coefficient, &function[..points]);
                }
            }
        }
        self.outputs.resize(routine.outputs() * batches, [0.0; LANES]);
        routine.evaluate(&mut self.registers, batches, &self.inputs, &mut self.outputs);
        for output in self.outputs.chunks_mut(batches) {
            for values in cast_slice_mut::<_, f64>(output).chunks_mut(points) {
                values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight);
            }
        }
    }

    /// Adds one block to the `matrix` of the task's cell `k`.
    #[inline(always)]
    fn add_block(&mut self, pass: &Pass, sum: &Sum, k: usize, matrix: &mut [f64]) {
        let (test, trial, points) = (pass.target.test, pass.target.trial, pass.weights.len());
        let outputs = cast_slice::<_, f64>(&self.outputs);
        let count = outputs.len() / pass.kernel.routine.outputs();
        let rows = sum.products.iter().map(|product| product[0] as usize);
        let (first, last) = rows.fold((usize::MAX, 0), |(first, last), row| (first.min(row), last.max(row)));
        let length = (last + 1 - first) * points;
        let factors = zeroed(&mut self.factors, trial.functions * length);
        for (factors, function) in factors.chunks_mut(length).zip(trial.by_function.chunks(trial.rows * points)) {
            for [test_row, trial_row, output] in sum.products.iter().map(|product| product.map(|index| index as usize))
            {
                let terms =
                    outputs[output * count + k * points..][..points].iter().zip(&function[trial_row * points..]);
                let row = factors[(test_row - first) * points..].iter_mut();
                row.zip(terms).for_each(|(factor, (output, value))| *factor += output * value);
            }
        }
        for (i, function) in test.by_function.chunks(test.rows * points).enumerate() {
            let (function, row) =
                (&function[first * points..][..length], &mut matrix[sum.offset + i * sum.row_length..]);
            row.iter_mut().zip(factors.chunks(length)).for_each(|(entry, factors)| *entry += dot(function, factors));
        }
    }
}
