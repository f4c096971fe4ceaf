//! The host's format for a system with three unknowns at each node: dense blocks of 3 × 3, with one column index each.
//!
//! A block's column times its entry of `x` is one operation on a short vector, so nothing is gathered entry by entry.

use std::array::from_fn;

use rayon::prelude::*;

use super::vector::set_vector_terms;
use super::vectorized;
use crate::Terms;
use crate::backend::{Real, Scaling};
use crate::csr::Csr;

/// The unknowns of a node, and the values of a block.
const SIZE: usize = 3;
const AREA: usize = SIZE * SIZE;
/// A column is loaded into this many lanes. The last holds the next value, and its sum is dropped.
const LANES: usize = 4;
/// The rows of a task.
const TASK: usize = 256 * SIZE;

/// A matrix in tasks.
pub(crate) struct Blocked<T>(Vec<Task<T>>);

struct Task<T> {
    /// Where the blocks of each node start, and the last one's end.
    offsets: Vec<u32>,
    /// The node of each block's columns.
    columns: Vec<u32>,
    /// Each block column by column, and a zero at the end.
    values: Vec<T>,
}

impl<T: Real> Blocked<T> {
    /// The bytes for an entry.
    pub(super) const ENTRY_BYTES: f64 = size_of::<T>() as f64 + size_of::<u32>() as f64 / AREA as f64;

    /// Whether the first rows of `a` are in such blocks.
    pub(super) fn may_suit(a: &Csr, owned: usize) -> bool {
        a.rows().is_multiple_of(SIZE) && Task::<T>::new(a, 0, owned, &Scaling::NONE).is_some()
    }

    /// `None` unless all entries in the `owned` columns are in such blocks.
    pub(super) fn new(a: &Csr, owned: usize, scaling: &Scaling) -> Option<Self> {
        let firsts = (0..a.rows()).into_par_iter().step_by(TASK);
        firsts.map(|first| Task::new(a, first, owned, scaling)).collect::<Option<_>>().map(Self)
    }

    /// The product with `WIDTH` interleaved vectors.
    pub(super) fn product<X: Real, const WIDTH: usize>(&self, x: &[X], terms: &Terms<T>, y: &mut [T]) {
        y.par_chunks_mut(TASK * WIDTH).zip(&self.0).enumerate().for_each(|(index, (y, task))| {
            vectorized(
                #[inline(always)]
                || {
                    set_vector_terms(x, terms, index * TASK * WIDTH, y);
                    let (x, y) = (x.as_chunks::<WIDTH>().0, y.as_chunks_mut::<WIDTH>().0);
                    task.add_product(T::round_from(terms.product), x.as_chunks().0, y.as_chunks_mut().0);
                },
            );
        });
    }
}

impl Blocked<f64> {
    /// With a factor for each row.
    pub(super) fn rescaled<T: Real>(&self, factors: &[f64]) -> Blocked<T> {
        let rescaled = |(task, factors): (&Task<f64>, &[f64])| {
            let mut values = Vec::with_capacity(task.values.len());
            for (ends, factors) in task.offsets.windows(2).zip(factors.as_chunks::<SIZE>().0) {
                let columns = task.values[AREA * ends[0] as usize..AREA * ends[1] as usize].as_chunks::<SIZE>().0;
                let scaled = |column: &[f64; SIZE]| from_fn::<_, SIZE, _>(|i| T::round_from(factors[i] * column[i]));
                values.extend(columns.iter().flat_map(scaled));
            }
            values.push(T::zeroed());
            Task { offsets: task.offsets.clone(), columns: task.columns.clone(), values }
        };
        Blocked(self.0.par_iter().zip(factors.par_chunks(TASK)).map(rescaled).collect())
    }
}

impl<T: Real> Task<T> {
    fn new(a: &Csr, first: usize, owned: usize, scaling: &Scaling) -> Option<Self> {
        let end = a.rows().min(first + TASK);
        let blocks = (a.offsets[end] - a.offsets[first]) as usize / AREA;
        let (mut offsets, mut columns) = (vec![0], Vec::with_capacity(blocks));
        let mut values = Vec::with_capacity(AREA * blocks + 1);
        for row in (first..end).step_by(SIZE) {
            let spans: [_; SIZE] = from_fn(|i| a.span(row + i));
            let shared = &a.columns[spans[0].clone()];
            if !shared.len().is_multiple_of(SIZE) || spans.iter().any(|span| a.columns[span.clone()] != *shared) {
                return None;
            }
            let of_rows: [_; SIZE] = from_fn(|i| scaling.rows.map_or(1.0, |own| own[row + i]));
            let rows = spans.map(|span| a.values[span].as_chunks::<SIZE>().0);
            for (block, own) in shared.as_chunks::<SIZE>().0.iter().enumerate() {
                if own.iter().all(|&column| column as usize >= owned) {
                    continue;
                }
                let node = own[0] as usize / SIZE;
                if *own != from_fn(|j| (SIZE * node + j) as u32) || SIZE * (node + 1) > owned {
                    return None;
                }
                columns.push(node as u32);
                let of_columns: [_; SIZE] = from_fn(|j| scaling.columns.map_or(1.0, |own| own[SIZE * node + j]));
                let entry = |i: usize, j: usize| T::round_from(of_rows[i] * rows[i][block][j] * of_columns[j]);
                values.extend(from_fn::<_, AREA, _>(|k| entry(k % SIZE, k / SIZE)));
            }
            offsets.push(columns.len() as u32);
        }
        values.push(T::zeroed());
        Some(Self { offsets, columns, values })
    }

    #[inline(always)]
    fn add_product<X: Real, const WIDTH: usize>(
        &self,
        factor: T,
        x: &[[[X; WIDTH]; SIZE]],
        y: &mut [[[T; WIDTH]; SIZE]],
    ) {
        for (ends, y) in self.offsets.windows(2).zip(y) {
            let blocks = ends[0] as usize..ends[1] as usize;
            // Each column of the blocks has its own sums, so that no addition waits for the last.
            let mut sums = [[[T::zeroed(); LANES]; SIZE]; WIDTH];
            for (block, &node) in blocks.clone().zip(&self.columns[blocks]) {
                let (values, x) = (&self.values[AREA * block..][..AREA + 1], &x[node as usize]);
                for (k, sums) in sums.iter_mut().enumerate() {
                    for (j, sums) in sums.iter_mut().enumerate() {
                        let x = T::round_from(x[j][k].into());
                        (0..LANES).for_each(|i| sums[i] += values[SIZE * j + i] * x);
                    }
                }
            }
            for (k, [a, b, c]) in sums.into_iter().enumerate() {
                // The compiler would otherwise drop the last lane, and with it the vectors.
                let total: [T; LANES] = std::hint::black_box(from_fn(|i| a[i] + b[i] + c[i]));
                (0..SIZE).for_each(|i| y[i][k] += factor * total[i]);
            }
        }
    }
}
