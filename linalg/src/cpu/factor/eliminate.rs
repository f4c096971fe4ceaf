//! Elimination on a given pattern. Threads share out the rows of a level.

use std::ops::Range;

use super::{entries_of, renumbered, usable_pivot};
use crate::Csr;
use crate::factor::ops::{Factors, OVERFLOWED, Permutation, REPLACED};

/// The fewest entries for which a task is worth its start.
const GRAIN: usize = 1024;

pub(super) fn eliminate(a: &Csr, permutation: &Permutation, factors: &mut Factors) -> Vec<u8> {
    let [mut lower, mut upper] = [&mut factors.lower, &mut factors.upper].map(|m| std::mem::take(&mut m.values));
    let mut states = vec![0; a.rows()];
    for rows in factors.levels() {
        let (done, open) = upper.split_at_mut(factors.upper.offsets[rows.start] as usize);
        let open = [&mut lower[factors.lower.offsets[rows.start] as usize..], open];
        Elimination { a, permutation, factors, done }.rows(rows.clone(), open, &mut states[rows]);
    }
    (factors.lower.values, factors.upper.values) = (lower, upper);
    states
}

/// What the rows of one level read.
struct Elimination<'a> {
    a: &'a Csr,
    permutation: &'a Permutation,
    /// For their pattern.
    factors: &'a Factors,
    /// The values of `U` in the levels before.
    done: &'a [f64],
}

impl Elimination<'_> {
    /// `l` and `u` start at the values of the first of `rows`.
    fn rows(&self, rows: Range<usize>, [mut l, mut u]: [&mut [f64]; 2], states: &mut [u8]) {
        let Factors { lower, upper, .. } = self.factors;
        let middle = rows.start + rows.len() / 2;
        let [in_l, in_u] = [lower, upper].map(|triangle| entries_of(triangle, &(rows.start..middle)).len());
        if in_l + in_u >= GRAIN {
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
