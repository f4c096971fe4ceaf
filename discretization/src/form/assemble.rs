//! From cell matrices to rows, in parallel and without locks.
//!
//! A task takes a run of cells and builds the rows that those cells own. For that it also integrates its
//! ghost cells: those of later runs and of other ranks that touch these rows. Every entry is summed in the
//! order of the cells, so the bits do not depend on how the runs are cut.

use std::hint::black_box;
use std::ops::{Range, RangeInclusive};

use halogrid_comm::Result;
use halogrid_linalg::{Accumulator, Matrix, Rows, Scratch, checked_entries};
use rayon::prelude::*;

use super::cell::Work;
use super::totals::{Assembled, Strengths, Totals};
use crate::Space;
use crate::dense::unrolled;
use crate::space::{Essential, in_order, runs};

/// A run is as long as it can be with this many entries in its cell matrices. Longer runs have a
/// smaller share of ghost cells.
const RUN_ENTRIES: usize = 1 << 21;
const RUN_CELLS: RangeInclusive<usize> = 8..=1 << 15;
/// With fewer runs, threads would wait long for the last one.
const RUNS_PER_THREAD: usize = 4;

/// Each thread sums about this many entries before the rows of all threads are joined.
const WAVE_ENTRIES: usize = 2 * RUN_ENTRIES;

/// The buffer of the cells' matrices grows by this many at a time.
const GROWTH: usize = 8;

/// This many shares are read ahead in one short loop, so that their cache misses overlap.
const FETCHED_SHARES: usize = 256;

/// An entry of the matrix, and its share of the rows that are being joined.
const ENTRY_BYTES: f64 = 16.0;

/// Sets a cell's matrix and its load, and in `Work` its strength and its row sums.
pub(super) type Integrate<'a> = dyn Fn(usize, &mut Work, &mut [f64], &mut [f64]) -> Result<()> + Sync + 'a;

/// Adds the cells' shares to the `totals` of the boundary terms. Fixed and hanging unknowns get rows and
/// columns of the identity and no load, and their values `lift` go into the loads of the others.
pub(super) fn assemble(
    integrals: &Integrate,
    essential: &Essential,
    lift: &[f64],
    mut totals: Vec<Totals>,
) -> Result<Assembled> {
    let space = &essential.space;
    let cells = space.mesh().cells().layout().owned_len();
    let length = (RUN_ENTRIES / space.largest_cell().pow(2))
        .min(cells.div_ceil(RUNS_PER_THREAD * rayon::current_num_threads()))
        .clamp(*RUN_CELLS.start(), *RUN_CELLS.end());
    let own: Vec<_> = runs(cells, length).collect();
    let ghost_cells = ghost_cells(space, &own, length);
    ensure_room(integrals, essential, lift, &own, &ghost_cells)?;
    let mut rest = &mut totals[..];
    let tasks = own.into_iter().zip(&ghost_cells).map(|(cells, ghost_cells)| {
        let rows = space.slots_owned_by(cells.clone());
        let totals = rest.split_off_mut(..rows.len()).unwrap_or_default();
        Task { cells, ghost_cells, rows, totals, strengths: Strengths::NONE }
    });
    let (mut tasks, scratch) = (Vec::from_iter(tasks), Scratch::default());
    let rows_of = |task: &mut Task| {
        scratch.with(
            || Buffers::new(space),
            |buffers| {
                task.integrate(integrals, space, buffers)?;
                Ok(task.sum_rows(essential, lift, buffers))
            },
        )
    };
    let wave_length = rayon::current_num_threads() * (WAVE_ENTRIES / (length * space.largest_cell().pow(2))).max(2);
    let waves = tasks.chunks_mut(wave_length).map(|wave| in_order(wave.par_iter_mut().map(rows_of)));
    let matrix = Matrix::from_waves(space.layout(), space.halo(), waves)?;
    let strengths = tasks.iter().map(|task| task.strengths).fold(Strengths::NONE, Strengths::joined);
    Ok(Assembled { matrix: essential.constrain_system(matrix, lift, &mut totals)?, totals, strengths })
}

/// Refuses a matrix that cannot fit. If a crude upper bound does not fit, a few runs are assembled to measure its
/// density.
fn ensure_room(
    integrals: &Integrate,
    essential: &Essential,
    lift: &[f64],
    own: &[Range<usize>],
    ghost_cells: &[Vec<u32>],
) -> Result<()> {
    let space = &essential.space;
    let job = format!("the matrix in {space:?}");
    let fits = |entries: f64| {
        space.comm().ensure_memory(ENTRY_BYTES * entries, &job)?;
        checked_entries(entries as u64).map(drop)
    };
    if fits((space.mesh().cells().slots() * space.largest_cell().pow(2)) as f64).is_ok() {
        return Ok(());
    }
    let probes = own.par_iter().zip(ghost_cells).step_by(own.len() / 16 + 1);
    let counts = in_order(probes.map_init(
        || Buffers::new(space),
        |buffers, (cells, ghost_cells)| {
            let rows = space.slots_owned_by(cells.clone());
            let totals = &mut vec![Totals::default(); rows.len()];
            let mut task = Task { cells: cells.clone(), ghost_cells, rows, totals, strengths: Strengths::NONE };
            task.integrate(integrals, space, buffers)?;
            Ok((task.rows.len(), task.sum_rows(essential, lift, buffers).entries()))
        },
    ))?;
    let (rows, entries) = counts.into_iter().fold((1, 0), |sum, run| (sum.0 + run.0, sum.1 + run.1));
    fits(entries as f64 / rows as f64 * space.layout().owned_len() as f64)
}

/// For each of the runs `own`, its ghost cells in ascending order.
fn ghost_cells(space: &Space, own: &[Range<usize>], length: usize) -> Vec<Vec<u32>> {
    let ends: Vec<_> = own.iter().map(|cells| space.slots_owned_by(cells.clone()).end).collect();
    let owned_cells = own.last().map_or(0, |cells| cells.end);
    let visits = runs(space.mesh().cells().slots(), length).enumerate().map(|(run, cells)| {
        let mut visits: Vec<(usize, u32)> = Vec::new();
        for cell in cells {
            // The slots of an owned cell below this bound are owned by earlier runs.
            let earlier = if cell < owned_cells { &ends[..run] } else { &ends };
            let (bound, known) = (earlier.last().copied().unwrap_or(0), visits.len());
            for &slot in space.slots_of(cell).iter().filter(|&&slot| slot < bound) {
                let visit = (earlier.partition_point(|&end| end <= slot), cell as u32);
                if !visits[known..].contains(&visit) {
                    visits.push(visit);
                }
            }
        }
        visits
    });
    let mut ghost_cells = vec![Vec::new(); own.len()];
    for (run, cell) in visits.collect::<Vec<_>>().into_iter().flatten() {
        ghost_cells[run].push(cell);
    }
    ghost_cells
}

struct Task<'a> {
    cells: Range<usize>,
    ghost_cells: &'a [u32],
    rows: Range<u32>,
    totals: &'a mut [Totals],
    strengths: Strengths,
}

/// What a thread keeps from task to task.
struct Buffers<'a> {
    work: Work,
    /// Each cell's unknowns, and where its matrix starts in `values`.
    cells: Vec<(&'a [u32], usize)>,
    /// A matrix that equals the one before it is not stored again.
    values: Vec<f64>,
    /// A *share* is a row of a cell's matrix. These are their (cell, row), in the order of the rows
    /// that they add to.
    shares: Vec<(u32, u32)>,
    /// Where each row's shares end.
    ends: Vec<usize>,
    sums: Accumulator,
    /// The entries in the rows of the last task.
    last_entries: Option<usize>,
}

impl Buffers<'_> {
    fn new(space: &Space) -> Self {
        let (work, sums) = (Work::default(), Accumulator::new(space.halo().slots()));
        Self {
            work,
            cells: Vec::new(),
            values: Vec::new(),
            shares: Vec::new(),
            ends: Vec::new(),
            sums,
            last_entries: None,
        }
    }
}

impl<'t> Task<'t> {
    fn all_cells(&self) -> impl Iterator<Item = usize> + use<'t> {
        self.cells.clone().chain(self.ghost_cells.iter().map(|&cell| cell as usize))
    }

    /// Integrates all cells, and sorts the rows of their matrices by the row that they add to.
    fn integrate<'a>(
        &mut self,
        integrals: &Integrate,
        space: &'a Space,
        Buffers { work, cells, values, shares, ends, .. }: &mut Buffers<'a>,
    ) -> Result<()> {
        let row_of = |slot: u32| slot.wrapping_sub(self.rows.start) as usize;
        ends.clear();
        ends.resize(self.rows.len(), 0);
        self.all_cells().flat_map(|cell| space.slots_of(cell)).for_each(|&slot| {
            if let Some(count) = ends.get_mut(row_of(slot)) {
                *count += 1;
            }
        });
        let total = ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let largest = space.largest_cell();
        shares.resize(total, (0, 0));
        cells.clear();
        let (mut load, mut stored) = (vec![0.0; largest], 0);
        work.expect(self.all_cells());
        for cell in self.all_cells() {
            let slots = space.slots_of(cell);
            if values.len() < stored + slots.len().pow(2) {
                values.resize(stored + GROWTH * slots.len().pow(2), 0.0);
            }
            let (earlier, matrix) = values[..stored + slots.len().pow(2)].split_at_mut(stored);
            integrals(cell, work, matrix, &mut load[..slots.len()])?;
            self.strengths = self.strengths.with(work.strength).with(work.strength * work.weakest_share);
            let is_same = |(new, old): (&f64, &f64)| new.to_bits() == old.to_bits();
            if stored < matrix.len() || !matrix.iter().zip(&earlier[stored - matrix.len()..]).all(is_same) {
                stored += matrix.len();
            }
            unrolled(
                slots.len(),
                #[inline(always)]
                |n| {
                    for (i, (&slot, &load)) in slots[..n].iter().zip(&load[..n]).enumerate() {
                        let Some(end) = ends.get_mut(row_of(slot)) else { continue };
                        shares[*end] = (cells.len() as u32, i as u32);
                        *end += 1;
                        if load != 0.0 {
                            self.totals[row_of(slot)].load += load;
                        }
                        if let Some(&sum) = work.row_sums.get(i) {
                            self.totals[row_of(slot)].sum += sum;
                        }
                    }
                },
            );
            cells.push((slots, stored - matrix.len()));
        }
        Ok(())
    }

    /// An entry that sums to exactly zero is left out.
    fn sum_rows(
        &mut self,
        essential: &Essential,
        lift: &[f64],
        Buffers { cells, values, shares, ends, sums, last_entries, .. }: &mut Buffers,
    ) -> Rows<u32> {
        let most_entries = shares.len() * essential.space.largest_cell();
        let room = last_entries.map_or(most_entries, |last| most_entries.min(last + last / 2));
        let (mut block, mut entries, mut start) = (Rows::with_capacity(ends.len(), room), Vec::new(), 0);
        let row_of = |&(cell, i): &(u32, u32)| {
            let (slots, matrix) = cells[cell as usize];
            (slots, &values[matrix + i as usize * slots.len()..])
        };
        let mut fetched = 0;
        for ((row, totals), &end) in self.rows.clone().zip(&mut *self.totals).zip(&*ends) {
            if end > fetched {
                fetched = shares.len().min(end + FETCHED_SHARES);
                black_box(shares[start..fetched].iter().fold(0, |bits, share| bits ^ row_of(share).1[0].to_bits()));
            }
            let shares = &shares[std::mem::replace(&mut start, end)..end];
            if essential.is_fixed[row as usize] {
                *totals = Totals::FIXED;
                entries.push((row, 1.0));
            } else {
                sums.add(
                    shares
                        .iter()
                        .map(row_of)
                        .map(|(slots, row)| slots.iter().map(|&slot| slot as usize).zip(row.iter().copied())),
                );
                for (slot, value) in sums.drain().filter(|&(_, value)| value != 0.0) {
                    if essential.is_fixed[slot as usize] {
                        totals.eliminate(value, lift[slot as usize]);
                    } else {
                        entries.push((slot, value));
                    }
                }
            }
            block.push_distinct(&mut entries);
        }
        *last_entries = Some(block.entries());
        block
    }
}
