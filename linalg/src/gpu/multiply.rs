//! Products of sparse matrices; see `kernels/multiply.cu`.
//!
//! A product starts with hash tables that fit most rows, and takes the longer rows in further passes with larger
//! tables. No pass counts the entries beforehand: a sample of the rows tells how much room they will need.

use std::mem::swap;

use halogrid_comm::Result;
use halogrid_gpu::{Argument, Arguments, Gpu, launch, per_item};

use super::hash_tables::{FEW_ROWS, SLOTS_PER_ENTRY, Tables};
use super::program::{LONG_ROW, Program, SLICE, TOO_LONG, TOO_MANY_STEPS};
use super::sparse::{LONGEST_RANKED, merge_sort, ranking_shift};
use super::{Scan, identity, mean_row_length, scan, unset_rows};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Order};
use crate::csr::MAX_ENTRIES;
use crate::{Csr, checked_entries};

/// The rows whose lengths stand for all.
const SAMPLE_ROWS: usize = 2048;
/// The room for a product, over what its sample suggests.
const MARGIN: f64 = 1.1;
/// The factor by which tables grow from pass to pass.
const GROWTH: usize = 3;
const MOST_PASSES: usize = 32;
/// A long row of `A` is cut into pieces of this many entries.
const PIECE: usize = LONG_ROW / 4;

/// A product whose rows lie in any order, as do the entries in each.
pub(super) struct Unordered {
    /// The start and the end of each row.
    bounds: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<f64>,
    lengths: Scan,
    column_count: usize,
}

/// The right factor of a product, whose rows are only looked up.
#[derive(Clone, Copy)]
pub(super) enum Right<'a> {
    Compressed(&'a Csr),
    Unordered(&'a Unordered),
}

impl Right<'_> {
    fn mean_row_length(self) -> f64 {
        match self {
            Self::Compressed(b) => mean_row_length(b),
            Self::Unordered(b) => b.lengths.total as f64 / b.rows().max(1) as f64,
        }
    }

    fn column_count(self) -> usize {
        match self {
            Self::Compressed(b) => b.column_count,
            Self::Unordered(b) => b.column_count,
        }
    }
}

impl Argument for Right<'_> {
    fn append_to(&self, arguments: &mut Arguments) {
        let (bounds, columns, values, step) = match self {
            Self::Compressed(b) => (&b.offsets, &b.columns, &b.values, 1_u32),
            Self::Unordered(b) => (&b.bounds, &b.columns, &b.values, 2),
        };
        [bounds, columns].append_to(arguments);
        values.append_to(arguments);
        arguments.push(step);
    }
}

/// `(A ⊗ I) B`, with an identity of size `width`.
#[derive(Clone, Copy)]
pub(super) struct Product<'a> {
    pub(super) gpu: &'a Gpu,
    pub(super) a: &'a Csr,
    pub(super) b: Right<'a>,
    pub(super) width: usize,
}

impl Product<'_> {
    pub(super) fn compute(self) -> Result<Unordered> {
        let rows = self.a.rows() * self.width;
        // Most terms of a row meet in few columns: on meshes, about twice the root of their number.
        let terms = mean_row_length(self.a) * self.b.mean_row_length();
        let (likely, most) = (2.0 * terms.sqrt(), (2.0 * terms).min(self.b.column_count() as f64));
        let (slots, length) = if rows <= FEW_ROWS {
            let slots = Tables::slots_for(self.gpu, rows, likely, most);
            (slots, most.min(slots as f64))
        } else {
            let slots = Tables::slots_for(self.gpu, 4 * SAMPLE_ROWS, likely, most);
            let Some(sample) = self.attempt(rows / SAMPLE_ROWS, slots, 0)? else { return self.in_pieces() };
            let mean = sample.lengths.total as f64 / sample.rows() as f64;
            ((SLOTS_PER_ENTRY * mean) as usize, MARGIN * mean)
        };

        let mut room = (length * rows as f64).min(MAX_ENTRIES as f64) as usize;
        loop {
            let Some(c) = self.attempt(1, slots, room)? else { return self.in_pieces() };
            let needed = checked_entries(c.lengths.total)?;
            if needed <= room {
                return Ok(c);
            }
            room = needed;
        }
    }

    /// One in every `stride` rows, with first tables of this many `slots`. The lengths are right even if there is too
    /// little `room` for the entries. `None` if a row of `A` is too long for one team to walk along.
    fn attempt(self, stride: usize, mut slots: usize, room: usize) -> Result<Option<Unordered>> {
        let Self { gpu, a, b, width } = self;
        let items = a.rows() * width / stride;
        let (mut counts, mut bounds) = (gpu.unset::<u32>(items)?, gpu.unset(2 * items)?);
        let (mut columns, mut values) = (gpu.unset(room)?, gpu.unset(room)?);
        let (mut todo, mut left) = (gpu.unset::<u32>(items)?, gpu.unset::<u32>(items)?);
        let mut tallies = gpu.zeros::<u32>(MOST_PASSES + 1)?;
        for pass in 0.. {
            let tables = Tables::new(gpu, slots, if pass == 0 { items } else { items / 16 }, b.mean_row_length());
            let grid = tables.threads(items, pass);
            let workspace = gpu.unset::<f64>(if tables.spilled { grid.groups * tables.doubles() } else { 0 })?;
            let program = Program::Multiply { spilled: tables.spilled, is_wide: tables.lanes > SLICE };
            launch!(gpu, program, grid; multiply(
                items, stride, width, a, b, tables.lanes.ilog2(), tables.slots, tables.limit(), tables.doubles(),
                workspace, pass as u32, &todo, &mut left, &mut tallies, room,
                &mut counts, &mut bounds, &mut columns, &mut values,
            ))?;
            swap(&mut todo, &mut left);
            slots = GROWTH * tables.slots;
            // Among many rows some are sure to be left, so a look at the counts can wait.
            if pass == 0 && items > FEW_ROWS {
                continue;
            }
            let lengths = scan(gpu, &counts)?;
            match lengths.largest {
                TOO_MANY_STEPS => break,
                TOO_LONG => {}
                _ => return Ok(Some(Unordered { bounds, columns, values, lengths, column_count: b.column_count() })),
            }
        }
        Ok(None)
    }

    /// `S (A'B)`, where the rows of `A'` are the pieces of those of `A`, and `S` adds them up again.
    fn in_pieces(self) -> Result<Unordered> {
        let Self { gpu, a, .. } = self;
        let (rows, mut counts) = (a.rows(), gpu.unset(a.rows())?);
        launch!(gpu, Program::Sparse, per_item(rows); count_pieces(rows, &a.offsets, PIECE, &mut counts))?;
        let firsts = scan(gpu, &counts)?;
        let mut offsets = gpu.zeros(firsts.total as usize + 1)?;
        launch!(gpu, Program::Sparse, per_item(rows); cut_rows(
            rows, &a.offsets, PIECE, &firsts.offsets, &mut offsets,
        ))?;
        let pieces = Csr { offsets, columns: a.columns.try_clone()?, values: a.values.try_clone()?, ..*a };
        let sums = Csr { offsets: firsts.offsets, ..identity(gpu, pieces.rows())? };
        let parts = Product { a: &pieces, ..self }.compute()?;
        Product { a: &sums, b: Right::Unordered(&parts), ..self }.compute()
    }
}

impl Unordered {
    fn rows(&self) -> usize {
        self.bounds.len() / 2
    }

    pub(super) fn longest_row(&self) -> usize {
        self.lengths.largest as usize
    }

    pub(super) fn compressed(self, gpu: &Gpu, order: Order) -> Result<Csr> {
        let (rows, longest) = (self.rows(), self.longest_row());
        let mut c = unset_rows(gpu, self.lengths, self.column_count)?;
        let is_ranked = order == Order::Sorted && longest <= LONGEST_RANKED;
        let shift = ranking_shift(&c, longest, 3.0);
        launch!(gpu, Program::Sparse, per_item(rows << shift); compress_rows(
            rows, shift, is_ranked, &self.bounds, &self.columns, &self.values,
            &c.offsets, &mut c.columns, &mut c.values,
        ))?;
        if order == Order::Sorted && !is_ranked {
            merge_sort(gpu, &mut c, longest)?;
        }
        Ok(c)
    }
}
