//! Sums from the cells into the rows of a rank's slots. Each row gathers its own terms in the cells' order, so no sum
//! needs atomics, and the bits repeat. The kernels are in `kernels/weak.cu`.

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, launch, per_item};
use halogrid_linalg::backend::{Buffer, Memory};
use halogrid_linalg::{Cpu, Csr, Vector};
use rayon::prelude::*;

use super::gpu::Program;
use super::pass::Pattern;

/// The slots of a task.
const TASK: usize = 256;

/// Some consecutive cells of one shape, as rows of an [`Incidence`](super::incidence::Incidence).
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) first: usize,
    pub(super) end: usize,
    /// The rows of each cell.
    pub(super) functions: usize,
}

/// The pattern of a matrix between the slots of two fields: each pair of neighbouring slots has the entries of
/// `copies`.
pub(super) struct Sparsity<'a> {
    /// The neighbours of each slot, ascending, as in compressed rows.
    pub(super) offsets: &'a Buffer<u32>,
    pub(super) neighbours: &'a Buffer<u32>,
    pub(super) copies: &'a Pattern,
    /// The copies of the second field.
    pub(super) width: usize,
    /// If given, the rows and the columns in which these are zero get nothing.
    pub(super) masks: Option<[&'a Vector; 2]>,
}

/// The matrices of some cells, with their rows in the incidence of each field.
pub(super) struct Window<'a> {
    pub(super) values: &'a Vector,
    pub(super) runs: [Run; 2],
    /// Lᵀ of the first field, and L of the second.
    pub(super) incidences: [&'a Csr; 2],
}

halogrid_linalg::operations! {
    /// The operations between cells and slots.
    pub(super) trait RowOps {
        /// Sets a run of cells in a cell vector to L times each of the `copies`.
        fn gather_cells(&self, l: &Csr, run: Run, copies: usize, slots: &Vector, cells: &mut Vector) -> Result<()>;
        /// Adds the product of that run with the transpose, which is given.
        fn scatter_cells(&self, lt: &Csr, run: Run, copies: usize, cells: &Vector, slots: &mut Vector) -> Result<()>;
        /// Fills a matrix that has room for the pattern. Its values are zero, but for the diagonal of the masked rows
        /// if it `has_ones`.
        fn lay_out(&self, sparsity: &Sparsity, has_ones: bool, matrix: &mut Csr) -> Result<()>;
        /// Adds `Lᵀ K L` for the cells' matrices K to the `values` of such a matrix.
        fn add_rows(&self, sparsity: &Sparsity, window: &Window, values: &mut Vector) -> Result<()>;
    }
}

impl Sparsity<'_> {
    fn slots(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The entries of a pair of slots.
    pub(super) fn blocks(&self) -> usize {
        self.copies.blocks_before(self.copies.0.len())
    }

    /// For a kernel: where the trial copies of each test copy start and the last one's end, and then those copies.
    fn table(&self, gpu: &Gpu) -> Result<Buffer<u32>> {
        let starts = (0..=self.copies.0.len()).map(|copy| self.copies.blocks_before(copy));
        gpu.upload(&Vec::from_iter(starts.chain(self.copies.0.concat()).map(|index| index as u32)))
    }

    /// On the host: the pieces of a matrix's `entries` that belong to each task.
    fn pieces<'e, T>(&self, mut entries: &'e mut [T]) -> Vec<&'e mut [T]> {
        let end = |slot: usize| self.offsets[slot.min(self.slots())] as usize * self.blocks();
        let piece = |first| entries.split_off_mut(..end(first + TASK) - end(first)).unwrap_or_default();
        (0..self.slots()).step_by(TASK).map(piece).collect()
    }

    /// On the host: the slots of a task, each with where its entries start in the task's piece and with its neighbours.
    fn task(&self, task: usize) -> impl Iterator<Item = (usize, usize, &[u32])> {
        let (offsets, neighbours, blocks) = (&self.offsets[..], &self.neighbours[..], self.blocks());
        (task * TASK..self.slots().min((task + 1) * TASK)).map(move |slot| {
            let start = (offsets[slot] - offsets[task * TASK]) as usize * blocks;
            (slot, start, &neighbours[offsets[slot] as usize..offsets[slot + 1] as usize])
        })
    }
}

impl RowOps for Cpu {
    fn gather_cells(&self, l: &Csr, run: Run, copies: usize, slots: &Vector, cells: &mut Vector) -> Result<()> {
        let (Run { first, end, functions }, slots) = (run, &slots[..]);
        let cells = cells[first * copies..end * copies].par_chunks_mut(copies * functions).with_min_len(TASK);
        cells.enumerate().for_each(|(cell, values)| {
            for i in 0..functions {
                let row = l.row(first + cell * functions + i);
                for copy in 0..copies {
                    values[copy * functions + i] =
                        row.clone().map(|(slot, weight)| weight * slots[slot * copies + copy]).sum();
                }
            }
        });
        Ok(())
    }

    fn scatter_cells(&self, lt: &Csr, run: Run, copies: usize, cells: &Vector, slots: &mut Vector) -> Result<()> {
        let (Run { first, end, functions }, cells) = (run, &cells[..]);
        slots.par_chunks_mut(copies).with_min_len(TASK).enumerate().for_each(|(slot, sums)| {
            for (row, weight) in lt.row(slot).filter(|(row, _)| (first..end).contains(row)) {
                let i = ((row - first) as u32 % functions as u32) as usize;
                let start = (row - i) * copies + i;
                sums.iter_mut().enumerate().for_each(|(copy, sum)| *sum += weight * cells[start + copy * functions]);
            }
        });
        Ok(())
    }

    fn lay_out(&self, sparsity: &Sparsity, has_ones: bool, matrix: &mut Csr) -> Result<()> {
        let (Pattern(coupled), width, blocks) = (sparsity.copies, sparsity.width as u32, sparsity.blocks());
        let (pieces, mask) = (sparsity.pieces(&mut matrix.columns), sparsity.masks.map(|[rows, _]| &rows[..]));
        let tasks = pieces.into_par_iter().zip(sparsity.pieces(&mut matrix.values));
        tasks.zip(matrix.offsets[1..].par_chunks_mut(TASK * coupled.len())).enumerate().for_each(|(task, own)| {
            let ((columns, values), ends) = own;
            let before = sparsity.offsets[task * TASK] as usize * blocks;
            for ((slot, mut entry, neighbours), ends) in sparsity.task(task).zip(ends.chunks_mut(coupled.len())) {
                for (row, (copies, end)) in (slot * coupled.len()..).zip(coupled.iter().zip(ends)) {
                    let is_one = has_ones && mask.is_some_and(|mask| mask[row] == 0.0);
                    for &neighbour in neighbours {
                        for &copy in copies {
                            columns[entry] = neighbour * width + copy as u32;
                            values[entry] = f64::from(is_one && columns[entry] as usize == row);
                            entry += 1;
                        }
                    }
                    *end = (before + entry) as u32;
                }
            }
        });
        Ok(())
    }

    fn add_rows(&self, sparsity: &Sparsity, window: &Window, values: &mut Vector) -> Result<()> {
        let (Window { runs: [test, trial], incidences: [lt, l], .. }, Pattern(coupled)) = (window, sparsity.copies);
        let (tests, trials, width, cells) = (test.functions, trial.functions, sparsity.width, &window.values[..]);
        let (stride, masks) =
            (sparsity.blocks() * tests * trials, sparsity.masks.map(|masks| masks.map(|own| &own[..])));
        // A window has work for only a few tasks, which lie together. So each is dealt out alone.
        sparsity.pieces(values).into_par_iter().with_max_len(1).enumerate().for_each(|(task, values)| {
            // For each term of a cell's columns: its function, its neighbour's number and slot, and its weight.
            let mut terms = Vec::new();
            for (slot, start, neighbours) in sparsity.task(task) {
                for (row, left) in lt.row(slot).filter(|(row, _)| (test.first..test.end).contains(row)) {
                    let (cell, i) = ((row - test.first) / tests, (row - test.first) % tests);
                    terms.clear();
                    for j in 0..trials {
                        for (other, right) in l.row(trial.first + cell * trials + j) {
                            terms.push((
                                j,
                                neighbours.partition_point(|&own| (own as usize) < other),
                                other,
                                left * right,
                            ));
                        }
                    }
                    let mut before = 0;
                    for (copy, copies) in coupled.iter().enumerate() {
                        let given = &cells[cell * stride + (before * tests + i * copies.len()) * trials..];
                        let sums = &mut values[start + before * neighbours.len()..];
                        before += copies.len();
                        if masks.is_some_and(|[rows, _]| rows[slot * coupled.len() + copy] == 0.0) {
                            continue;
                        }
                        for &(j, neighbour, other, weight) in &terms {
                            for (k, &copy) in copies.iter().enumerate() {
                                if masks.is_none_or(|[_, columns]| columns[other * width + copy] != 0.0) {
                                    sums[neighbour * copies.len() + k] += weight * given[k * trials + j];
                                }
                            }
                        }
                    }
                }
            }
        });
        Ok(())
    }
}

impl RowOps for Gpu {
    fn gather_cells(&self, l: &Csr, run: Run, copies: usize, slots: &Vector, cells: &mut Vector) -> Result<()> {
        let Run { first, end, functions } = run;
        launch!(self, Program::Fixed, per_item((end - first) * copies); gather_cells(
            first, end, functions, copies, l, slots, cells,
        ))
    }

    fn scatter_cells(&self, lt: &Csr, run: Run, copies: usize, cells: &Vector, slots: &mut Vector) -> Result<()> {
        let (Run { first, end, functions }, count) = (run, lt.rows());
        launch!(self, Program::Fixed, per_item(count * copies); scatter_cells(
            count, first, end, functions, copies, lt, cells, slots,
        ))
    }

    fn lay_out(&self, sparsity: &Sparsity, has_ones: bool, matrix: &mut Csr) -> Result<()> {
        let (Sparsity { offsets, neighbours, width, masks, .. }, table) = (sparsity, sparsity.table(self)?);
        let (slots, copies, mask) =
            (sparsity.slots(), sparsity.copies.0.len(), masks.filter(|_| has_ones).map(|own| own[0]));
        launch!(self, Program::Fixed, per_item(slots * copies); lay_out(
            slots, copies, *width, table, offsets, neighbours, mask,
            &mut matrix.offsets, &mut matrix.columns, &mut matrix.values,
        ))
    }

    fn add_rows(&self, sparsity: &Sparsity, window: &Window, values: &mut Vector) -> Result<()> {
        let (Sparsity { offsets, neighbours, width, masks, .. }, table) = (sparsity, sparsity.table(self)?);
        let Window { values: cells, runs: [test, trial], incidences: [lt, l] } = window;
        let (slots, copies, masks) =
            (sparsity.slots(), sparsity.copies.0.len(), [0, 1].map(|k| masks.map(|own| own[k])));
        launch!(self, Program::Fixed, per_item(slots * copies); add_rows(
            slots, copies, *width, table, offsets, neighbours, masks,
            test.first, test.end, test.functions, lt, trial.first, trial.functions, l, cells, values,
        ))
    }
}
