//! Products of sparse matrices; see `kernels/multiply.cu`.
//!
//! Each stage starts with hash tables that fit most rows, and takes the longer rows in further
//! passes with larger tables.

use std::mem::swap;

use halogrid_comm::Result;
use halogrid_gpu::{GROUP_SIZE, Gpu, Threads, launch, per_item};

use super::program::{LONG_ROW, Output, Program, SLICE, STAGED, TOO_LONG, TOO_MANY_STEPS};
use super::sparse::{LONGEST_RANKED, merge_sort};
use super::{Scan, identity, mean_row_length, scan, unset_rows};
use crate::Csr;
use crate::backend::prelude::*;
use crate::backend::{Buffer, Order};

/// The threads in a group, where teams can share one.
const MEMBERS: usize = 128;
/// The same without warps, where all its teams wait for each other at every step.
const MEMBERS_IN_STEP: usize = 64;
/// The memory for tables that do not fit shared memory.
const WORKSPACE_BYTES: usize = 1 << 28;
/// About the slots that the shared memory of a large GPU holds at once. With fewer, larger tables cost nothing.
const RESIDENT_SLOTS: usize = 1 << 21;
/// With up to this many rows, a product is bound by the time of one row, and a wider team shortens that.
const FEW_ROWS: usize = 1 << 15;
/// The groups of a pass over a list, whose length only the GPU knows.
const LIST_GROUPS: usize = 4096;
/// Tables at least double from pass to pass.
const MOST_PASSES: usize = 32;
/// A long row of `A` is cut into pieces of this many entries.
const PIECE: usize = LONG_ROW / 4;

/// The passes of one stage of `(A ⊗ I) B`.
struct Stage<'a> {
    gpu: &'a Gpu,
    factors: [&'a Csr; 2],
    width: usize,
    passes: usize,
    /// The rows that the last pass has left, and room for those of the next.
    lists: [Buffer<u32>; 2],
    /// How many rows each pass has left.
    tallies: Buffer<u32>,
}

/// What a pass writes.
enum Target<'a> {
    Counts(&'a mut Buffer<u32>),
    Rows(&'a mut Csr, Output),
}

/// The most columns that a table of `slots` takes in the numeric stage.
fn capacity(slots: usize) -> usize {
    3 * slots / 4
}

impl<'a> Stage<'a> {
    fn new(gpu: &'a Gpu, factors: [&'a Csr; 2], width: usize) -> Result<Self> {
        let rows = factors[0].rows() * width;
        let (lists, tallies) = ([gpu.unset(rows)?, gpu.unset(rows)?], gpu.zeros(MOST_PASSES)?);
        Ok(Self { gpu, factors, width, passes: 0, lists, tallies })
    }

    /// Runs a pass with tables of at least `slots`, and returns their size.
    fn pass(&mut self, slots: usize, target: Target) -> Result<usize> {
        let Self { gpu, factors: [a, b], width, passes, .. } = *self;
        let (rows, slots) = (a.rows() * width, slots.next_power_of_two().max(16));
        let (counts, c, output) = match target {
            Target::Counts(counts) => (Some(counts), None, Output::Any),
            Target::Rows(c, output) => (None, Some(c), output),
        };
        let is_numeric = c.is_some();
        let team_doubles = |lanes: usize| {
            let staged = lanes.max(STAGED);
            let for_sums = if is_numeric { 2 * (slots + staged) } else { 0 };
            let for_sorting = if output == Output::Sorted { capacity(slots) } else { 0 };
            // An odd stride starts neighbouring teams on different banks.
            (2 * staged + 2 + slots + for_sums + for_sorting).div_ceil(2) | 1
        };

        // A large table needs a large team, or shared memory would hold too few threads.
        let for_table = slots / if is_numeric { 8 } else { 16 };
        let for_terms = (mean_row_length(b).ceil() as usize).next_power_of_two();
        let widest = if rows <= FEW_ROWS || for_table > SLICE { GROUP_SIZE } else { SLICE };
        let lanes = for_terms.min(widest).max(for_table.min(SLICE));
        let spilled = 8 * team_doubles(lanes) > gpu.shared_bytes();
        let lanes = if spilled { GROUP_SIZE } else { lanes };

        let (team_doubles, members) = (team_doubles(lanes), if gpu.has_warps() { MEMBERS } else { MEMBERS_IN_STEP });
        let teams = match lanes > SLICE {
            true => 1,
            false => (members / lanes).min(1 << (gpu.shared_bytes() / (8 * team_doubles)).ilog2()),
        };
        let most_groups = match (spilled, passes) {
            (true, _) => (WORKSPACE_BYTES / (8 * team_doubles)).clamp(1, LIST_GROUPS),
            (false, 0) => rows,
            (false, _) => LIST_GROUPS,
        };
        let grid = Threads {
            groups: rows.div_ceil(teams).min(most_groups),
            members: teams * lanes,
            shared_bytes: if spilled { 8 } else { 8 * teams * team_doubles },
            starts_early: false,
        };
        let workspace = gpu.unset::<f64>(if spilled { grid.groups * team_doubles } else { 0 })?;
        let [todo, left] = &mut self.lists;
        let (offsets, columns, values) = match c {
            Some(c) => (Some(&c.offsets), Some(&mut c.columns), Some(&mut c.values)),
            None => (None, None, None),
        };
        launch!(gpu, Program::Multiply { is_numeric, spilled }, grid; multiply(
            rows, width, a, b, lanes.ilog2(), slots.ilog2(), capacity(slots), team_doubles, workspace, passes, &*todo,
            &mut *left, &mut self.tallies, counts, offsets, columns, values, output as u32,
        ))?;
        swap(todo, left);
        self.passes += 1;
        Ok(slots)
    }
}

pub(super) fn multiply(gpu: &Gpu, a: &Csr, b: &Csr, width: usize, order: Order) -> Result<Csr> {
    let Some(lengths) = count(gpu, a, b, width)? else { return multiply_in_pieces(gpu, a, b, width, order) };
    let longest = lengths.largest as usize;
    let mut c = unset_rows(gpu, lengths, b.column_count)?;
    let is_ranked = order == Order::Sorted && longest <= LONGEST_RANKED;
    sum(gpu, [a, b], width, longest, if is_ranked { Output::Sorted } else { Output::Any }, &mut c)?;
    if order == Order::Sorted && !is_ranked {
        merge_sort(gpu, &mut c, longest)?;
    }
    Ok(c)
}

/// Gives `c`, which has the pattern of `AB` and this `longest` row, its values.
pub(super) fn refill(gpu: &Gpu, a: &Csr, b: &Csr, c: &mut Csr, longest: usize) -> Result<()> {
    if longest > LONGEST_RANKED && gpu.longest_row(a)? > LONG_ROW {
        *c = multiply_in_pieces(gpu, a, b, 1, Order::Sorted)?;
        return Ok(());
    }
    sum(gpu, [a, b], 1, longest, Output::Known, c)
}

/// The lengths of the product's rows, or `None` if a row of `a` is too long for one team to walk along.
fn count(gpu: &Gpu, a: &Csr, b: &Csr, width: usize) -> Result<Option<Scan>> {
    let rows = a.rows() * width;
    let (mut stage, mut counts) = (Stage::new(gpu, [a, b], width)?, gpu.unset(rows)?);
    // Most terms of a row meet in few columns: on meshes, about twice the root of their number.
    let terms = mean_row_length(a) * mean_row_length(b);
    let spare = (RESIDENT_SLOTS / rows.max(1)).min(2 * terms as usize).min(gpu.shared_bytes() / 16);
    let mut slots = stage.pass(spare.max((6.0 * terms.sqrt()) as usize), Target::Counts(&mut counts))?;
    // Among many rows some are sure to be left, so a look at the counts can wait.
    let mut has_left_rows = rows > FEW_ROWS;
    loop {
        if has_left_rows {
            slots = stage.pass(4 * slots, Target::Counts(&mut counts))?;
        }
        let lengths = scan(gpu, &counts)?;
        match lengths.largest {
            TOO_MANY_STEPS => return Ok(None),
            TOO_LONG => has_left_rows = true,
            _ => return Ok(Some(lengths)),
        }
    }
}

/// The numeric stage, given the offsets of `c` and its `longest` row.
fn sum(gpu: &Gpu, factors: [&Csr; 2], width: usize, longest: usize, output: Output, c: &mut Csr) -> Result<()> {
    let (mut stage, enough) = (Stage::new(gpu, factors, width)?, (4 * longest).div_ceil(3));
    let is_small = longest <= LONGEST_RANKED && enough * c.rows() <= RESIDENT_SLOTS;
    let first = if is_small { enough } else { (2.0 * mean_row_length(c)) as usize };
    let mut slots = stage.pass(first, Target::Rows(c, output))?;
    while capacity(slots) < longest {
        // Most of the rows that the first pass leaves are only a little longer.
        let growth = if stage.passes == 1 { 2 } else { 4 };
        slots = stage.pass(enough.min(growth * slots), Target::Rows(c, output))?;
    }
    Ok(())
}

/// `S (A'B)`, where the rows of `A'` are the pieces of those of `A`, and `S` adds them up again.
fn multiply_in_pieces(gpu: &Gpu, a: &Csr, b: &Csr, width: usize, order: Order) -> Result<Csr> {
    let (rows, mut counts) = (a.rows(), gpu.unset(a.rows())?);
    launch!(gpu, Program::Sparse, per_item(rows); count_pieces(rows, &a.offsets, PIECE, &mut counts))?;
    let firsts = scan(gpu, &counts)?;
    let mut offsets = gpu.zeros(firsts.total as usize + 1)?;
    launch!(gpu, Program::Sparse, per_item(rows); cut_rows(rows, &a.offsets, PIECE, &firsts.offsets, &mut offsets))?;
    let pieces = Csr { offsets, columns: a.columns.try_clone()?, values: a.values.try_clone()?, ..*a };
    let sums = Csr { offsets: firsts.offsets, ..identity(gpu, pieces.rows())? };
    multiply(gpu, &sums, &multiply(gpu, &pieces, b, width, Order::Any)?, width, order)
}
