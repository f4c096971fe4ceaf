//! From compressed rows to tiles.

use std::ops::Range;

use bytemuck::cast_slice;

use super::{BLOCK, Block, Places, Run, SLICE, Tile, WINDOW};
use crate::backend::{Real, Scaling};
use crate::cpu::ranks;
use crate::csr::Csr;

/// Longer slices are cut, so that a run's columns always fit in a window.
pub(super) const LONGEST_RUN: usize = 32;
/// Fibonacci hashing: the top bits of a product with 2³² / φ.
const GOLDEN: u32 = 0x9e37_79b9;
const HASH_BITS: u32 = 13;

/// Makes blocks, a tile at a time.
pub(super) struct Packer<'a, T> {
    a: &'a Csr,
    owned: usize,
    scaling: &'a Scaling<'a>,
    tile: Draft<T>,
    /// By a column's hash, the place last given to such a column. After a collision a column gets
    /// a second place, which does no harm.
    recent: Vec<u16>,
}

/// A [`Tile`] that still grows.
struct Draft<T> {
    columns: Vec<u32>,
    runs: Vec<Run>,
    places: Vec<[u16; SLICE]>,
    values: Vec<[T; SLICE]>,
}

impl<'a, T: Real> Packer<'a, T> {
    pub(super) fn new(a: &'a Csr, owned: usize, scaling: &'a Scaling) -> Self {
        let tile = Draft { columns: vec![], runs: vec![], places: vec![], values: vec![] };
        Self { a, owned, scaling, tile, recent: vec![0; 1 << HASH_BITS] }
    }

    /// The block whose rows start at `first`.
    #[inline(always)]
    pub(super) fn block(&mut self, first: usize) -> Block<T> {
        let rows = self.sorted_rows(first);
        let (mut ranks, mut tiles) = (vec![0; rows.len()], Vec::new());
        (0..).zip(&rows).for_each(|(rank, row)| ranks[row - first] = rank);
        for (slice, rows) in (0..).zip(rows.chunks(SLICE)) {
            let depth = self.a.span(rows[rows.len() - 1]).len();
            for done in (0..depth).step_by(LONGEST_RUN) {
                let slots = LONGEST_RUN.min(depth - done);
                if self.tile.columns.len() + SLICE * slots > WINDOW {
                    tiles.push(self.take_tile());
                }
                self.push_slots(rows, done, slots);
                let first_value = merge_values(&mut self.tile.values, slots);
                self.tile.runs.push(Run { slice, slots: slots as u16, first_value });
            }
        }
        tiles.push(self.take_tile());
        Block { ranks, tiles }
    }

    /// By length, and then by a hash of their values that is blind to the order of these.
    #[inline(always)]
    fn sorted_rows(&self, first: usize) -> Vec<usize> {
        let mut keys = Vec::with_capacity(BLOCK);
        for row in first..self.a.rows().min(first + BLOCK) {
            let values = &self.a.values[self.a.span(row)];
            let hash = values.iter().fold(0, |sum, &value| leading_bits(value).wrapping_add(sum));
            let hash = hash.wrapping_mul(GOLDEN) & !(BLOCK as u32 - 1);
            keys.push((values.len() as u64) << 32 | u64::from(hash) | (row - first) as u64);
        }
        keys.sort_unstable();
        keys.into_iter().map(|key| first + key as usize % BLOCK).collect()
    }

    /// Appends `slots` slots with the entries of `rows` that follow the first `done`.
    #[inline(always)]
    fn push_slots(&mut self, rows: &[usize], done: usize, slots: usize) {
        let Draft { places, values, .. } = &mut self.tile;
        places.resize(places.len() + slots, [WINDOW as u16; SLICE]);
        values.resize(values.len() + slots, [T::zeroed(); SLICE]);
        for (lane, &row) in rows.iter().enumerate() {
            let span = self.a.span(row);
            let entries = span.end.min(span.start + done)..span.end.min(span.start + done + slots);
            let order = ranks_by_value(&self.a.values[entries.clone()]);
            self.fill_lane(lane, slots, row, entries, &order);
        }
    }

    /// Puts these `entries` of a row into a lane of the last `slots` slots, in the given `order`.
    #[inline(never)]
    fn fill_lane(&mut self, lane: usize, slots: usize, row: usize, entries: Range<usize>, order: &[u32]) {
        let &Scaling { rows, columns: of_columns } = self.scaling;
        let of_row = rows.map_or(1.0, |factors| factors[row]);
        let (Draft { columns, places, values, .. }, owned) = (&mut self.tile, self.owned);
        let (lane, starts) = (lane % SLICE, (places.len() - slots, values.len() - slots));
        let (places, values) = (&mut places[starts.0..][..slots], &mut values[starts.1..][..slots]);
        let recent = &mut self.recent[..1 << HASH_BITS];
        let given = self.a.columns[entries.clone()].iter().zip(&self.a.values[entries]);
        for ((&column, value), &slot) in given.zip(order) {
            if column as usize >= owned {
                continue;
            }
            let place = &mut recent[(column.wrapping_mul(GOLDEN) >> (32 - HASH_BITS)) as usize];
            if columns.get(usize::from(*place)) != Some(&column) {
                *place = columns.len() as u16;
                columns.push(column);
            }
            let of_column = of_columns.map_or(1.0, |factors| factors[column as usize]);
            places[slot as usize][lane] = *place;
            values[slot as usize][lane] = T::round_from(of_row * value * of_column);
        }
    }

    /// A copy of the tile at its exact size. The packer keeps its room.
    fn take_tile(&mut self) -> Tile<T> {
        let Draft { columns, runs, places, values } = &mut self.tile;
        Tile {
            columns: columns.drain(..).as_slice().into(),
            runs: runs.drain(..).as_slice().into(),
            places: places.drain(..).map(Places::new).collect(),
            values: values.drain(..).as_slice().into(),
        }
    }
}

/// Drops the last `slots` values if those before are the same. Returns where they start now.
#[inline(always)]
pub(super) fn merge_values<T: Real>(values: &mut Vec<[T; SLICE]>, slots: usize) -> u32 {
    let (earlier, last) = values.split_at(values.len() - slots);
    if cast_slice::<_, u8>(earlier).ends_with(cast_slice(last)) {
        values.truncate(earlier.len());
    }
    (values.len() - slots) as u32
}

/// The sign, the exponent and six digits.
#[inline(always)]
fn leading_bits(value: f64) -> u32 {
    (value.to_bits() >> 32) as u32
}

/// A permutation that puts rows with the same values in the same order.
#[inline(always)]
fn ranks_by_value(values: &[f64]) -> [u32; LONGEST_RUN] {
    let mut keys = [u32::MAX; LONGEST_RUN];
    for ((key, &value), index) in keys.iter_mut().zip(values).zip(0..) {
        *key = leading_bits(value) & !(LONGEST_RUN as u32 - 1) | index;
    }
    ranks(&keys)
}
