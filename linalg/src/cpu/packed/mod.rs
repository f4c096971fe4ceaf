//! The host's matrix format for products: sliced ELL over a window of the vector.
//!
//! A tile of the matrix first copies the entries of `x` that it needs into a window that stays in
//! the first-level cache, and names them with 16 bits. Within a block the rows are sorted, so that
//! slices hold little padding (Kreutzer et al.'s SELL-C-σ, SISC 36 (2014)), and so that slices
//! with the same values, as on a uniformly refined mesh, are neighbours and store them once.

mod packer;
mod repack;

use std::array::from_fn;
use std::cell::RefCell;
use std::sync::Arc;

use rayon::prelude::*;

use self::packer::Packer;
use super::vector::set_vector_terms;
use super::vectorized;
use crate::Terms;
use crate::backend::{Real, Scaling};
use crate::csr::Csr;

/// The rows in a slice, which advance together in the lanes of a vector.
const SLICE: usize = 8;
/// The rows in a task.
const BLOCK: usize = 1024;
/// The most columns of a tile. The place after them holds a zero, for padding.
const WINDOW: usize = 4096;
/// The window has room for any 16-bit place, so that none needs a check.
const PLACES: usize = 1 << u16::BITS;

thread_local! {
    /// Room for a window and a block's sums, in any precision and width.
    static ROOM: RefCell<Vec<[f64; 4]>> = RefCell::new(vec![[0.0; 4]; PLACES + BLOCK]);
}

/// A matrix in blocks of rows.
pub(crate) struct Packed<T>(Vec<Block<T>>);

struct Block<T> {
    /// Each row's position once they are sorted.
    ranks: Vec<u16>,
    tiles: Vec<Tile<T>>,
}

/// As many *slots* as one window serves. A slot holds one entry of each row of a slice.
struct Tile<T> {
    /// The column at each place of the window.
    columns: Arc<[u32]>,
    runs: Vec<Run>,
    places: Arc<[Places]>,
    values: Vec<[T; SLICE]>,
}

/// Where a slot's columns are in the window. They come in pairs, since loads are what limits a product.
#[derive(Clone, Copy)]
struct Places([u32; SLICE / 2]);

impl Places {
    fn new(places: [u16; SLICE]) -> Self {
        Self(from_fn(|pair| u32::from(places[2 * pair]) | u32::from(places[2 * pair + 1]) << 16))
    }

    #[inline(always)]
    fn of(&self, lane: usize) -> usize {
        usize::from((self.0[lane / 2] >> (16 * (lane % 2))) as u16)
    }
}

/// Consecutive slots of one slice.
#[derive(Clone, Copy)]
struct Run {
    slice: u16,
    slots: u16,
    /// Where they start in [`Tile::values`].
    first_value: u32,
}

impl<T: Real> Packed<T> {
    pub(super) fn new(a: &Csr, owned: usize, scaling: &Scaling) -> Self {
        let firsts = (0..a.rows()).into_par_iter().step_by(BLOCK);
        let blocks = firsts.map_init(
            || Packer::new(a, owned, scaling),
            |packer, first| {
                vectorized(
                    #[inline(always)]
                    || packer.block(first),
                )
            },
        );
        Self(blocks.collect())
    }

    /// About the bytes that an entry would take, by so many `samples` of the blocks.
    pub(super) fn entry_bytes(a: &Csr, owned: usize, scaling: &Scaling, samples: usize) -> f64 {
        let (mut packer, mut bytes, mut entries) = (Packer::<T>::new(a, owned, scaling), 0, 0);
        for first in (0..a.rows()).step_by(BLOCK * a.rows().div_ceil(samples * BLOCK)) {
            for Tile { columns, places, values, .. } in packer.block(first).tiles {
                bytes += size_of_val(&*columns) + size_of_val(&*places) + size_of_val(&*values);
            }
            entries += a.offsets[a.rows().min(first + BLOCK)] - a.offsets[first];
        }
        bytes as f64 / f64::from(entries)
    }

    /// The product with `WIDTH` vectors, whose groups are padded to `LANES` in the window.
    pub(super) fn product<X: Real, const WIDTH: usize, const LANES: usize>(
        &self,
        x: &[X],
        terms: &Terms<T>,
        y: &mut [T],
    ) {
        y.par_chunks_mut(BLOCK * WIDTH).zip(&self.0).enumerate().for_each(|(index, (y, block))| {
            ROOM.with_borrow_mut(|room| {
                let room = bytemuck::cast_slice_mut::<_, [T; LANES]>(room);
                vectorized(
                    #[inline(always)]
                    || {
                        // This comes first since it streams in much of what the windows will gather.
                        set_vector_terms(x, terms, index * BLOCK * WIDTH, y);
                        let (x, y) = (x.as_chunks::<WIDTH>().0, y.as_chunks_mut::<WIDTH>().0);
                        block.add_product(T::round_from(terms.product), x, room, y);
                    },
                );
            });
        });
    }
}

impl<T: Real> Block<T> {
    #[inline(always)]
    fn add_product<X: Real, const WIDTH: usize, const LANES: usize>(
        &self,
        factor: T,
        x: &[[X; WIDTH]],
        room: &mut [[T; LANES]],
        y: &mut [[T; WIDTH]],
    ) {
        let (window, sums) = room[..PLACES + BLOCK].split_at_mut(PLACES);
        window[WINDOW] = [T::zeroed(); LANES];
        sums.fill([T::zeroed(); LANES]);
        for tile in &self.tiles {
            for (place, &column) in window.iter_mut().zip(&*tile.columns) {
                let (group, mut padded) = (x[column as usize], [T::zeroed(); LANES]);
                (0..WIDTH).for_each(|k| padded[k] = T::round_from(group[k].into()));
                *place = padded;
            }
            tile.add_product(window, sums.as_chunks_mut().0);
        }
        for (y, &rank) in y.iter_mut().zip(&self.ranks) {
            let sum = sums[usize::from(rank)];
            (0..WIDTH).for_each(|k| y[k] += factor * sum[k]);
        }
    }
}

impl<T: Real> Tile<T> {
    #[inline(always)]
    fn add_product<const LANES: usize>(&self, window: &[[T; LANES]], slices: &mut [[[T; LANES]; SLICE]]) {
        let (window, mut left) = (&window[..PLACES], &self.places[..]);
        for run in &self.runs {
            let places;
            (places, left) = left.split_at(usize::from(run.slots));
            let mut sums = slices[usize::from(run.slice)];
            for (places, values) in places.iter().zip(&self.values[run.first_value as usize..]) {
                for (row, sum) in sums.iter_mut().enumerate() {
                    let x = window[places.of(row)];
                    (0..LANES).for_each(|k| sum[k] += values[row] * x[k]);
                }
            }
            slices[usize::from(run.slice)] = sums;
        }
    }
}
