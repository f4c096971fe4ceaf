//! The host's matrix format for products: sliced ELL, so that several rows advance at once.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::{Cpu, tabulate};
use crate::backend::{Real, Scaling, Terms};
use crate::csr::Csr;

/// The rows in a slice. Their independent sums hide the latency of additions and loads.
const SLICE: usize = 8;
/// The rows in a task.
const BLOCK: usize = 1024;

/// The n-th entries of a slice's rows. Short rows are padded with zeros.
#[derive(Clone, Copy)]
struct Slot<T> {
    columns: [u32; SLICE],
    values: [T; SLICE],
}

struct Block<T> {
    slice_ends: Vec<usize>,
    slots: Vec<Slot<T>>,
}

/// A matrix in blocks of slices.
pub struct Packed<T>(Vec<Block<T>>);

impl<T: Real> Packed<T> {
    pub(super) fn new(a: &Csr<Cpu>, owned: usize, scaling: &Scaling<Vec<f64>>) -> Result<Self> {
        let entries = |row| a.row(row).filter(|&(column, _)| column < owned);
        let lengths = tabulate(a.rows(), |row| entries(row).count() as u32);
        let blocks = lengths.par_chunks(BLOCK).enumerate().map(|(block, lengths)| {
            let mut end = 0;
            let slice_ends = Vec::from_iter(lengths.chunks(SLICE).map(|lengths| {
                end += lengths.iter().fold(0, |longest, &length| length.max(longest)) as usize;
                end
            }));
            let mut slots = vec![Slot { columns: [0; SLICE], values: [T::zeroed(); SLICE] }; end];
            for local in 0..lengths.len() {
                let (row, lane) = (block * BLOCK + local, local % SLICE);
                let start = (local / SLICE).checked_sub(1).map_or(0, |slice| slice_ends[slice]);
                let row_factor =
                    scaling.rows.map_or(1.0, |factors| factors[row / scaling.row_group]);
                for (slot, (column, value)) in slots[start..].iter_mut().zip(entries(row)) {
                    let column_factor = scaling.columns.map_or(1.0, |factors| factors[column]);
                    slot.columns[lane] = column as u32;
                    slot.values[lane] = T::round_from(row_factor * value * column_factor);
                }
            }
            Block { slice_ends, slots }
        });
        Ok(Self(blocks.collect()))
    }

    pub(super) fn product<X: Real, const WIDTH: usize>(
        &self,
        x: &[X],
        terms: &Terms<Vec<T>>,
        y: &mut [T],
    ) {
        let groups = x.as_chunks::<WIDTH>().0;
        let convert = |x: X| T::round_from(x.into());
        let [of_product, of_x, of_y] = [terms.product, terms.x, terms.y].map(T::round_from);
        y.par_chunks_mut(BLOCK * WIDTH).zip(&self.0).enumerate().for_each(|(index, (y, block))| {
            let mut sums = [[[T::zeroed(); WIDTH]; SLICE]; BLOCK / SLICE];
            let mut start = 0;
            for (sums, &end) in sums.iter_mut().zip(&block.slice_ends) {
                let mut slice = [[T::zeroed(); WIDTH]; SLICE];
                for slot in &block.slots[start..end] {
                    for (lane, sum) in slice.iter_mut().enumerate() {
                        let x = groups[slot.columns[lane] as usize];
                        (0..WIDTH).for_each(|k| sum[k] += slot.values[lane] * convert(x[k]));
                    }
                }
                (*sums, start) = (slice, end);
            }

            let first = index * BLOCK * WIDTH;
            for (y, &sum) in y.iter_mut().zip(sums.as_flattened().as_flattened()) {
                *y = of_product * sum + if terms.y == 0.0 { T::zeroed() } else { of_y * *y };
            }
            if terms.x != 0.0 {
                y.iter_mut().zip(&x[first..]).for_each(|(y, &x)| *y += of_x * convert(x));
            }
            if let Some((factor, b)) = terms.b {
                y.iter_mut().zip(&b[first..]).for_each(|(y, &b)| *y += T::round_from(factor) * b);
            }
        });
    }
}
