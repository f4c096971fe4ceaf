//! The steps of incomplete factorizations on the host.

mod eliminate;
mod substitute;

use std::ops::Range;

use halogrid_comm::Result;
use rayon::prelude::*;

use self::eliminate::eliminate;
use self::substitute::substitute;
use super::accumulator::Accumulator;
use super::blocks::{Block, by_entries, fill_blocks, join};
use super::{CHUNK, Cpu, tabulate};
use crate::backend::{Buffer, scramble};
use crate::csr::Csr;
use crate::factor::ops::{FactorOps, Factors, KEEP, Part, Permutation, TIE_BITS, TINY_PIVOT};

impl FactorOps for Cpu {
    fn permute(&self, a: &Csr, permutation: &Permutation, part: Part) -> Result<Csr> {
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

    fn pivots(&self, a: &Csr, w: &Csr) -> Result<Buffer<f64>> {
        Ok(tabulate(a.rows(), |row| usable_pivot(w.values[diagonal_of(w, row)], a, row)).into())
    }

    fn sweep(&self, a: &Csr, w: &Csr, pivots: &Buffer<f64>, longest: usize) -> Result<Csr> {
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

    fn weigh_fill(&self, a: &Csr, w: &Csr, pivots: &Buffer<f64>) -> Result<Buffer<u32>> {
        let marks = tabulate(w.rows(), |row| (pivots[row].abs().sqrt().recip(), scramble(row as u32)));
        let mut weights = vec![0; w.entries()];
        by_entries(&w.offsets, CHUNK / 8, &mut weights).for_each(|(rows, weights)| {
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
        Ok(weights.into())
    }

    fn select(&self, w: &Csr, weights: &Buffer<u32>, bound: u32) -> Result<Csr> {
        let blocks = fill_blocks(w.rows(), <()>::default, |(), row, block: &mut Block| {
            block.push_row(w.span(row).filter(|&e| weights[e] > bound).map(|e| (w.columns[e], w.values[e])));
        });
        join(blocks, w.column_count)
    }

    fn eliminate(&self, a: &Csr, permutation: &Permutation, factors: &mut Factors) -> Result<Vec<u8>> {
        Ok(eliminate(a, permutation, factors))
    }

    fn substitute(&self, factors: &Factors, x: &mut Buffer<f64>) -> Result<()> {
        substitute(factors, x);
        Ok(())
    }
}

/// A row of the renumbered matrix, without ghost columns and in no order.
#[inline]
fn renumbered(a: &Csr, permutation: &Permutation, row: usize) -> impl Iterator<Item = (u32, f64)> {
    a.row(permutation.rows[row] as usize).filter_map(|(column, value)| Some((*permutation.places.get(column)?, value)))
}

#[inline]
fn entries_of(a: &Csr, rows: &Range<usize>) -> Range<usize> {
    a.offsets[rows.start] as usize..a.offsets[rows.end] as usize
}

#[inline]
fn diagonal_of(w: &Csr, row: usize) -> usize {
    w.offsets[row] as usize + w.columns[w.span(row)].partition_point(|&column| column < row as u32)
}

/// See [`TINY_PIVOT`].
#[inline]
fn usable_pivot(pivot: f64, a: &Csr, row: usize) -> f64 {
    let largest = a.row(row).fold(0.0, |largest, (_, value)| value.abs().max(largest));
    match largest {
        _ if pivot.abs() > TINY_PIVOT * largest => pivot,
        0.0 => 1.0,
        _ => largest.copysign(pivot),
    }
}
