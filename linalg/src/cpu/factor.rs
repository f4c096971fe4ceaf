//! The steps of incomplete factorizations on the host. Threads share out the rows of a level.

use std::ops::Range;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::accumulator::Accumulator;
use super::blocks::{Block, fill_blocks, join};
use super::{CHUNK, Cpu, tabulate};
use crate::backend::scramble;
use crate::csr::Csr;
use crate::factor::ops::{FactorOps, Factors, KEEP, OVERFLOWED, Part, Permutation, REPLACED, TIE_BITS, TINY_PIVOT};

/// The fewest entries for which a task of a substitution is worth its start.
const SUBSTITUTION_GRAIN: usize = 4096;
/// The same for an elimination, which has more work an entry.
const ELIMINATION_GRAIN: usize = 1024;

impl FactorOps for Cpu {
    fn permute(&self, a: &Csr<Self>, permutation: &Permutation<Self>, part: Part) -> Result<Csr<Self>> {
        let blocks = fill_blocks(a.rows(), Vec::new, |entries, row, block: &mut Block| {
            let is_wanted = |column: u32| part == Part::Whole || (part == Part::Lower) == (column < row as u32);
            entries.extend(renumbered(a, permutation, row).filter(|entry| is_wanted(entry.0)));
            if part != Part::Lower && entries.iter().all(|entry| entry.0 != row as u32) {
                entries.push((row as u32, 0.0));
            }
            block.push_sorted(entries);
        });
        join(blocks, a.rows())
    }

    fn pivots(&self, a: &Csr<Self>, w: &Csr<Self>) -> Result<Vec<f64>> {
        Ok(tabulate(a.rows(), |row| usable_pivot(w.values[diagonal_of(w, row)], a, row)))
    }

    fn sweep(&self, a: &Csr<Self>, w: &Csr<Self>, pivots: &Vec<f64>, longest: usize) -> Result<Csr<Self>> {
        let uppers = tabulate(w.rows(), |row| {
            let (start, end) = (diagonal_of(w, row) as u32 + 1, w.offsets[row + 1]);
            (start, if (end - start) as usize > longest { start } else { end }, pivots[row])
        });
        let scratch = || (Accumulator::new(w.rows()), Vec::new());
        let blocks = fill_blocks(w.rows(), scratch, |(sums, entries), row, block: &mut Block| {
            sums.add(w.row(row).take_while(|&(k, _)| k < row).map(|(k, value)| {
                let (start, end, pivot) = uppers[k];
                let (span, factor) = (start as usize..end as usize, -value / pivot);
                w.columns[span.clone()].iter().zip(&w.values[span]).map(move |(&j, term)| (j as usize, factor * term))
            }));
            sums.add([a.row(row)]);
            entries.extend(sums.drain());
            block.push_sorted(entries);
        });
        join(blocks, w.rows())
    }

    fn weigh_fill(&self, a: &Csr<Self>, w: &Csr<Self>, pivots: &Vec<f64>) -> Result<Vec<u32>> {
        let marks = tabulate(w.rows(), |row| (pivots[row].abs().sqrt().recip(), scramble(row as u32)));
        let mut weights = vec![0; w.entries()];
        let (mut rest, firsts) = (&mut weights[..], (0..w.rows()).step_by(CHUNK / 8));
        let parts = Vec::from_iter(firsts.map(|first| {
            let rows = first..w.rows().min(first + CHUNK / 8);
            (rest.split_off_mut(..entries_of(w, &rows).len()).unwrap_or_default(), rows)
        }));
        parts.into_par_iter().for_each(|(weights, rows)| {
            let mut weights = weights.iter_mut();
            for row in rows {
                let (original, mut next) = (&a.columns[a.span(row)], 0);
                for ((column, value), weight) in w.row(row).zip(&mut weights) {
                    let is_original = original.get(next) == Some(&(column as u32));
                    next += usize::from(is_original);
                    let size = (value.abs() * (marks[row].0 * marks[column].0)) as f32;
                    let tie = scramble(marks[row].1 + marks[column].1) % (1 << TIE_BITS);
                    let fill = if size.is_normal() { size.to_bits() >> TIE_BITS << TIE_BITS | tie } else { 0 };
                    *weight = if is_original { KEEP } else { fill };
                }
            }
        });
        Ok(weights)
    }

    fn select(&self, w: &Csr<Self>, weights: &Vec<u32>, bound: u32) -> Result<Csr<Self>> {
        let blocks = fill_blocks(w.rows(), <()>::default, |(), row, block: &mut Block| {
            block.push_row(w.span(row).filter(|&e| weights[e] > bound).map(|e| (w.columns[e], w.values[e])));
        });
        join(blocks, w.column_count)
    }

    fn eliminate(
        &self,
        a: &Csr<Self>,
        permutation: &Permutation<Self>,
        factors: &mut Factors<Self>,
    ) -> Result<Vec<u8>> {
        let [mut lower, mut upper] = [&mut factors.lower, &mut factors.upper].map(|m| std::mem::take(&mut m.values));
        let mut states = vec![0; a.rows()];
        for rows in factors.levels() {
            let (done, open) = upper.split_at_mut(factors.upper.offsets[rows.start] as usize);
            let open = [&mut lower[factors.lower.offsets[rows.start] as usize..], open];
            Elimination { a, permutation, factors, done }.rows(rows.clone(), open, &mut states[rows]);
        }
        (factors.lower.values, factors.upper.values) = (lower, upper);
        Ok(states)
    }

    fn substitute(&self, factors: &Factors<Self>, x: &mut Vec<f64>) -> Result<()> {
        let Factors { lower, upper, .. } = factors;
        for rows in factors.levels() {
            let (known, open) = x[..rows.end].split_at_mut(rows.start);
            update_level(lower, rows, open, |row, x| lower.row(row).fold(x, |x, (j, value)| x - value * known[j]));
        }
        for rows in factors.levels().rev() {
            let ((open, known), end) = (x[rows.start..].split_at_mut(rows.len()), rows.end);
            update_level(upper, rows, open, |row, x| {
                let rest = upper.row(row).skip(1).fold(x, |x, (j, value)| x - value * known[j - end]);
                rest / upper.values[upper.offsets[row] as usize]
            });
        }
        Ok(())
    }

    fn pick(&self, x: &Vec<f64>, indices: &Vec<u32>, y: &mut Vec<f64>) -> Result<()> {
        y.par_chunks_mut(CHUNK).zip(indices.par_chunks(CHUNK)).for_each(|(y, indices)| {
            y.iter_mut().zip(indices).for_each(|(y, &index)| *y = x[index as usize]);
        });
        Ok(())
    }
}

/// A row of the renumbered matrix, without ghost columns and in no order.
#[inline]
fn renumbered(a: &Csr<Cpu>, permutation: &Permutation<Cpu>, row: usize) -> impl Iterator<Item = (u32, f64)> {
    a.row(permutation.rows[row] as usize).filter_map(|(column, value)| Some((*permutation.places.get(column)?, value)))
}

#[inline]
fn entries_of(a: &Csr<Cpu>, rows: &Range<usize>) -> Range<usize> {
    a.offsets[rows.start] as usize..a.offsets[rows.end] as usize
}

#[inline]
fn diagonal_of(w: &Csr<Cpu>, row: usize) -> usize {
    w.offsets[row] as usize + w.columns[w.span(row)].partition_point(|&column| column < row as u32)
}

/// See [`TINY_PIVOT`].
#[inline]
fn usable_pivot(pivot: f64, a: &Csr<Cpu>, row: usize) -> f64 {
    let largest = a.row(row).fold(0.0, |largest, (_, value)| value.abs().max(largest));
    match largest {
        _ if pivot.abs() > TINY_PIVOT * largest => pivot,
        0.0 => 1.0,
        _ => largest.copysign(pivot),
    }
}

/// `xᵢ ← solved(i, xᵢ)` for the rows of a level of `triangle`.
#[inline]
fn update_level(triangle: &Csr<Cpu>, rows: Range<usize>, x: &mut [f64], solved: impl Fn(usize, f64) -> f64 + Sync) {
    let update = |first: usize, x: &mut [f64]| (first..).zip(x).for_each(|(row, x)| *x = solved(row, *x));
    match (entries_of(triangle, &rows).len() / SUBSTITUTION_GRAIN).min(4 * rayon::current_num_threads()) {
        0 | 1 => update(rows.start, x),
        tasks => {
            let share = rows.len().div_ceil(tasks);
            x.par_chunks_mut(share).enumerate().for_each(|(task, x)| update(rows.start + task * share, x));
        }
    }
}

/// What the rows of one level read.
struct Elimination<'a> {
    a: &'a Csr<Cpu>,
    permutation: &'a Permutation<Cpu>,
    /// For their pattern.
    factors: &'a Factors<Cpu>,
    /// The values of `U` in the levels before.
    done: &'a [f64],
}

impl Elimination<'_> {
    /// `l` and `u` start at the values of the first of `rows`.
    fn rows(&self, rows: Range<usize>, [mut l, mut u]: [&mut [f64]; 2], states: &mut [u8]) {
        let Factors { lower, upper, .. } = self.factors;
        let middle = rows.start + rows.len() / 2;
        let [in_l, in_u] = [lower, upper].map(|triangle| entries_of(triangle, &(rows.start..middle)).len());
        if in_l + in_u >= ELIMINATION_GRAIN {
            let (l, u, states) = (l.split_at_mut(in_l), u.split_at_mut(in_u), states.split_at_mut(rows.len() / 2));
            rayon::join(
                || self.rows(rows.start..middle, [l.0, u.0], states.0),
                || self.rows(middle..rows.end, [l.1, u.1], states.1),
            );
            return;
        }
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for (row, state) in rows.zip(states) {
            let (left, right) = (&lower.columns[lower.span(row)], &upper.columns[upper.span(row)]);
            columns.clear();
            columns.extend(left.iter().chain(right));
            values.clear();
            values.resize(columns.len(), 0.0);
            *state = self.row(row, left.len(), &columns, &mut values);
            for (target, part) in [(&mut l, &values[..left.len()]), (&mut u, &values[left.len()..])] {
                target.split_off_mut(..part.len()).unwrap_or_default().copy_from_slice(part);
            }
        }
    }

    /// Fills in one row of `L` and `U`, whose pivot is at `diagonal`, and returns its state.
    #[inline]
    fn row(&self, row: usize, diagonal: usize, columns: &[u32], values: &mut [f64]) -> u8 {
        let upper = &self.factors.upper;
        for (column, value) in renumbered(self.a, self.permutation, row) {
            columns.binary_search(&column).into_iter().for_each(|e| values[e] = value);
        }
        for e in 0..diagonal {
            let span = upper.span(columns[e] as usize);
            let factor = values[e] / self.done[span.start];
            values[e] = factor;
            let (theirs, terms) = (&upper.columns[span.start + 1..span.end], &self.done[span.start + 1..span.end]);
            let (mine, sums) = (&columns[e + 1..], &mut values[e + 1..]);
            // The shorter row is looked up in the longer, so that a dense row costs no more than its length.
            if theirs.len() <= mine.len() {
                for (column, term) in theirs.iter().zip(terms) {
                    mine.binary_search(column).into_iter().for_each(|at| sums[at] -= factor * term);
                }
            } else {
                for (column, sum) in mine.iter().zip(sums) {
                    theirs.binary_search(column).into_iter().for_each(|at| *sum -= factor * terms[at]);
                }
            }
        }
        if !values.iter().all(|value| value.is_finite()) {
            return OVERFLOWED;
        }
        let pivot = usable_pivot(values[diagonal], self.a, self.permutation.rows[row] as usize);
        if std::mem::replace(&mut values[diagonal], pivot) == pivot { 0 } else { REPLACED }
    }
}
