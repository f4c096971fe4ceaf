//! The host's matrix format for products: sliced ELL over a window of the vector.
//!
//! A tile of the matrix first copies the entries of `x` that it needs into a window that stays in
//! the first-level cache, and names them with 16 bits. Within a block the rows are sorted by length,
//! so slices hold little padding (Kreutzer et al.'s SELL-C-σ, SISC 36 (2014)).

use std::hint::select_unpredictable;
use std::ops::Range;

use rayon::prelude::*;

use super::{Cpu, vectorized};
use crate::backend::{Real, Scaling, Terms};
use crate::csr::Csr;

/// The rows in a slice, which advance together in the lanes of a vector.
const SLICE: usize = 8;
/// The rows in a task.
const BLOCK: usize = 1024;
/// The places in a window. The last holds a zero, for padding.
const WINDOW: usize = 4096;
/// Longer slices are cut, so that a run's columns always fit in a window.
const LONGEST_RUN: usize = 64;
/// Fibonacci hashing of columns: the top bits of their product with 2³² / φ.
const GOLDEN: u32 = 0x9e37_79b9;
const HASH_BITS: u32 = 13;

/// A matrix in blocks of rows.
pub struct Packed<T>(Vec<Block<T>>);

struct Block<T> {
    /// Each row's position once they are sorted.
    ranks: Vec<u16>,
    tiles: Vec<Tile<T>>,
}

/// As many of a block's slots as one window serves.
struct Tile<T> {
    /// The column at each place of the window.
    columns: Vec<u32>,
    /// `(slice, count)` for consecutive slots.
    runs: Vec<(u32, u32)>,
    slots: Vec<Slot<T>>,
}

/// The n-th entries of a slice's rows.
#[derive(Clone, Copy)]
struct Slot<T> {
    places: [u16; SLICE],
    values: [T; SLICE],
}

impl<T: Real> Packed<T> {
    pub(super) fn new(a: &Csr<Cpu>, owned: usize, scaling: &Scaling<Vec<f64>>) -> Self {
        let firsts = (0..a.rows()).into_par_iter().step_by(BLOCK);
        let blocks =
            firsts.map_init(Packer::new, |packer, first| packer.block(a, first, owned, scaling));
        Self(blocks.collect())
    }

    /// The product with `WIDTH` vectors, whose groups are padded to `LANES` in the window.
    pub(super) fn product<X: Real, const WIDTH: usize, const LANES: usize>(
        &self,
        x: &[X],
        terms: &Terms<Vec<T>>,
        y: &mut [T],
    ) {
        let convert = |x: X| T::round_from(x.into());
        let [of_product, of_x, of_y] = [terms.product, terms.x, terms.y].map(T::round_from);
        let blocks = y.par_chunks_mut(BLOCK * WIDTH).zip(&self.0).enumerate();
        let buffers = || [WINDOW, BLOCK].map(|count| vec![[T::zeroed(); LANES]; count]);
        blocks.for_each_init(buffers, |[window, sums], (index, (y, block))| {
            vectorized(
                #[inline(always)]
                || {
                    let (window, sums) = (&mut window[..WINDOW], &mut sums[..BLOCK]);
                    sums.fill([T::zeroed(); LANES]);
                    for tile in &block.tiles {
                        for (place, &column) in window.iter_mut().zip(&tile.columns) {
                            let group = x.as_chunks::<WIDTH>().0[column as usize];
                            (0..WIDTH).for_each(|k| place[k] = convert(group[k]));
                        }
                        tile.add_product(window, sums);
                    }

                    if terms.y == 0.0 {
                        y.fill(T::zeroed());
                    }
                    for (y, &rank) in y.as_chunks_mut::<WIDTH>().0.iter_mut().zip(&block.ranks) {
                        let sum = sums[usize::from(rank) % BLOCK];
                        (0..WIDTH).for_each(|k| y[k] = of_product * sum[k] + of_y * y[k]);
                    }
                    let first = index * BLOCK * WIDTH;
                    if terms.x != 0.0 {
                        y.iter_mut().zip(&x[first..]).for_each(|(y, &x)| *y += of_x * convert(x));
                    }
                    if let Some((factor, b)) = terms.b {
                        let of_b = T::round_from(factor);
                        y.iter_mut().zip(&b[first..]).for_each(|(y, &b)| *y += of_b * b);
                    }
                },
            );
        });
    }
}

impl<T: Real> Tile<T> {
    #[inline(always)]
    fn add_product<const LANES: usize>(&self, window: &[[T; LANES]], sums: &mut [[T; LANES]]) {
        let (window, mut left) = (&window[..WINDOW], &self.slots[..]);
        for &(slice, count) in &self.runs {
            let stored = &mut sums.as_chunks_mut::<SLICE>().0[slice as usize];
            let mut sums = *stored;
            for slot in left.split_off(..count as usize).unwrap_or_default() {
                for (row, sum) in sums.iter_mut().enumerate() {
                    // The remainder changes nothing, but spares a check of the bounds.
                    let x = window[usize::from(slot.places[row]) % WINDOW];
                    (0..LANES).for_each(|k| sum[k] += slot.values[row] * x[k]);
                }
            }
            *stored = sums;
        }
    }
}

/// Makes blocks, a tile at a time.
struct Packer<T> {
    tile: Tile<T>,
    /// By a column's hash, the place last given to such a column. After a collision a column gets
    /// a second place, which does no harm.
    recent: Vec<u16>,
}

impl<T: Real> Packer<T> {
    fn new() -> Self {
        let tile = Tile { columns: Vec::new(), runs: Vec::new(), slots: Vec::new() };
        Self { tile, recent: vec![u16::MAX; 1 << HASH_BITS] }
    }

    fn block(
        &mut self,
        a: &Csr<Cpu>,
        first: usize,
        owned: usize,
        scaling: &Scaling<Vec<f64>>,
    ) -> Block<T> {
        let mut rows = Vec::from_iter(first..a.rows().min(first + BLOCK));
        rows.sort_by_key(|&row| a.span(row).len());
        let (mut ranks, mut tiles) = (vec![0; rows.len()], Vec::new());
        (0..).zip(&rows).for_each(|(rank, row)| ranks[row - first] = rank);

        for (slice, rows) in (0..).zip(rows.chunks(SLICE)) {
            let depth = a.span(rows[rows.len() - 1]).len();
            for start in (0..depth).step_by(LONGEST_RUN) {
                let count = LONGEST_RUN.min(depth - start);
                if self.tile.columns.len() + SLICE * count >= WINDOW {
                    tiles.push(self.take_tile());
                }
                self.tile.runs.push((slice, count as u32));
                self.push_slots(a, rows, start..start + count, owned, scaling);
            }
        }
        tiles.push(self.take_tile());
        Block { ranks, tiles }
    }

    /// Appends a slot for each of these `entries` of `rows`.
    #[inline]
    fn push_slots(
        &mut self,
        a: &Csr<Cpu>,
        rows: &[usize],
        entries: Range<usize>,
        owned: usize,
        scaling: &Scaling<Vec<f64>>,
    ) {
        let Tile { columns, slots, .. } = &mut self.tile;
        let (first, mut used) = (slots.len(), columns.len());
        let padding = Slot { places: [WINDOW as u16 - 1; SLICE], values: [T::zeroed(); SLICE] };
        slots.resize(first + entries.len(), padding);
        columns.resize(used + SLICE * entries.len(), 0);
        let (window, recent) = (&mut columns[..], &mut self.recent[..1 << HASH_BITS]);
        for (lane, &row) in rows.iter().enumerate() {
            let of_row = scaling.rows.map_or(1.0, |factors| factors[row / scaling.row_group]);
            let span = a.span(row);
            let span = span.end.min(span.start + entries.start)..span.end;
            let given = a.columns[span.clone()].iter().zip(&a.values[span]);
            for (slot, (&column, value)) in slots[first..].iter_mut().zip(given) {
                if column as usize >= owned {
                    continue;
                }
                // If the column is not where its hash points, it is at the first free place.
                let place = &mut recent[(column.wrapping_mul(GOLDEN) >> (32 - HASH_BITS)) as usize];
                window[used] = column;
                let known = used.min(usize::from(*place));
                let found = select_unpredictable(window[known] == column, known, used);
                used += usize::from(found == used);
                *place = found as u16;

                let of_column = scaling.columns.map_or(1.0, |factors| factors[column as usize]);
                slot.places[lane] = found as u16;
                slot.values[lane] = T::round_from(of_row * value * of_column);
            }
        }
        columns.truncate(used);
    }

    /// A copy of the tile at its exact size. The packer keeps its room.
    fn take_tile(&mut self) -> Tile<T> {
        let Tile { columns, runs, slots } = &mut self.tile;
        let tile = Tile { columns: columns.clone(), runs: runs.clone(), slots: slots.clone() };
        columns.clear();
        runs.clear();
        slots.clear();
        self.recent.fill(u16::MAX);
        tile
    }
}
