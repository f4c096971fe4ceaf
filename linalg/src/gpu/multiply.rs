//! Products of sparse matrices; see `kernels/multiply.cu`.
//!
//! Each pass starts with hash tables that fit most rows, and takes the longer rows in further
//! launches with larger tables.

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, NULL, Threads, launch};

use super::program::{Program, Stage, TOO_LONG};
use super::sparse::LONGEST_RANKED;
use super::{mean_row_length, scan, team_shift, unset_rows};
use crate::Csr;
use crate::backend::prelude::*;
use crate::backend::{Buffer, Order};

/// The threads in a group, where teams can share one.
const MEMBERS: usize = 128;
/// The same without warps, where all its teams wait for each other at every step.
const MEMBERS_IN_STEP: usize = 64;
/// The memory for tables that do not fit shared memory.
const WORKSPACE_BYTES: usize = 1 << 28;

/// One launch: the size of its tables and teams, and where the tables are.
struct Pass {
    program: Program,
    grid: Threads,
    shift: usize,
    bits: usize,
    /// The most columns in a row of the numeric pass.
    limit: usize,
    team_doubles: usize,
    workspace: Buffer<f64>,
}

impl Pass {
    /// A pass with tables of at least `slots`, for rows of `B` that suit teams of `1 << shift`.
    fn new(gpu: &Gpu, stage: Stage, rows: usize, shift: usize, slots: usize) -> Result<Self> {
        let (shared_bytes, has_warps) = (gpu.shared_bytes(), gpu.has_warps());
        let numeric = stage != Stage::Count;
        // A large table needs a large team, or shared memory would hold too few threads.
        let shift = shift.max(team_shift(slots as f64 / if numeric { 16.0 } else { 64.0 }));
        let (lanes, slots) = (1 << shift, slots.next_power_of_two().max(4 << shift).max(8));
        let limit = 3 * slots / 4;
        let words = 2 * lanes + 1 + slots + if numeric { 2 * (slots + lanes) + limit } else { 0 };
        // An odd stride starts neighbouring teams on different banks.
        let team_doubles = words.div_ceil(2) | 1;

        let spilled = 8 * team_doubles > shared_bytes;
        let members = if has_warps { MEMBERS } else { MEMBERS_IN_STEP };
        let teams = if spilled { 1 } else { (members / lanes).min(1 << (shared_bytes / (8 * team_doubles)).ilog2()) };
        let most_groups = if spilled { (WORKSPACE_BYTES / (8 * team_doubles)).clamp(1, 2048) } else { 1 << 30 };
        let groups = rows.div_ceil(teams).min(most_groups);
        Ok(Self {
            program: Program::Multiply { stage, spilled },
            grid: Threads {
                groups,
                members: teams * lanes,
                shared_bytes: if spilled { 8 } else { 8 * teams * team_doubles },
                starts_early: false,
            },
            workspace: gpu.unset(if spilled { groups * team_doubles } else { 0 })?,
            shift,
            bits: slots.ilog2() as usize,
            limit,
            team_doubles,
        })
    }
}

pub(super) fn multiply(gpu: &Gpu, a: &Csr, b: &Csr, width: usize, order: Order) -> Result<Csr> {
    let rows = a.rows() * width;
    let team = team_shift(mean_row_length(b));
    let mut counts = gpu.unset::<u32>(rows)?;

    // Most terms of a row meet in few columns: on meshes, about twice the root of their number.
    let products = mean_row_length(a) * mean_row_length(b);
    let (mut slots, mut done) = ((6.0 * products.sqrt()) as usize, 0);
    let lengths = loop {
        let Pass { program, grid, shift, bits, limit, team_doubles, workspace } =
            Pass::new(gpu, Stage::Count, rows, team, slots)?;
        launch!(gpu, program, grid; multiply(
            rows, width, a, b, shift, bits, done, limit, team_doubles, workspace, &mut counts, NULL, NULL, NULL,
            false,
        ))?;
        let lengths = scan(gpu, &counts)?;
        if lengths.largest != TOO_LONG {
            break lengths;
        }
        (slots, done) = (4 << bits, limit);
    };

    let longest = lengths.largest as usize;
    let mut c = unset_rows(gpu, lengths, b.column_count)?;
    let is_ranked = order == Order::Sorted && longest <= LONGEST_RANKED;
    sum(gpu, Stage::Sum, [a, b], width, longest, is_ranked, &mut c)?;
    if order == Order::Sorted && !is_ranked {
        super::sparse::merge_sort(gpu, &mut c, longest)?;
    }
    Ok(c)
}

/// The numeric passes, given the offsets of `c` and its `longest` row.
pub(super) fn sum(
    gpu: &Gpu,
    stage: Stage,
    [a, b]: [&Csr; 2],
    width: usize,
    longest: usize,
    sorts: bool,
    c: &mut Csr,
) -> Result<()> {
    let (rows, team) = (c.rows(), team_shift(mean_row_length(b)));
    let (mut slots, mut done) = ((2.2 * mean_row_length(c)) as usize, 0);
    while done < longest {
        let Pass { program, grid, shift, bits, limit, team_doubles, workspace } =
            Pass::new(gpu, stage, rows, team, slots)?;
        launch!(gpu, program, grid; multiply(
            rows, width, a, b, shift, bits, done, limit, team_doubles, workspace, NULL, &c.offsets,
            &mut c.columns, &mut c.values, sorts,
        ))?;
        (slots, done) = ((4 << bits).min(2 * longest), limit);
    }
    Ok(())
}
