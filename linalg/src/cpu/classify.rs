//! Looking at a matrix on the host.

use std::iter::once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::blocks::{fill_blocks, join};
use super::union_find::UnionFind;
use super::{CHUNK, Cpu, tabulate};
use crate::Csr;
use crate::aggregation::NONE;
use crate::backend::Buffer;
use crate::classify::kind::*;
use crate::classify::{ClassifyOps, KINDS, RowClasses, Tally, Thresholds, skew_weight};

impl ClassifyOps for Cpu {
    fn classify_rows(
        &self,
        a: &Csr,
        first: u64,
        ghost_ids: &Buffer<u64>,
        scale: Option<&Buffer<f64>>,
        thresholds: Thresholds,
    ) -> Result<RowClasses> {
        let rows = a.rows();
        let id = |slot: usize| if slot < rows { first + slot as u64 } else { ghost_ids[slot - rows] };
        let (mut kinds, mut sizes) = (vec![0; rows], vec![0.0; rows]);
        let chunks = kinds.par_chunks_mut(CHUNK).zip(sizes.par_chunks_mut(CHUNK)).enumerate();
        let tallies = chunks.map(|(chunk, (kinds, sizes))| {
            let mut tally = Tally::default();
            for (row, (kind, size)) in (chunk * CHUNK..).zip(kinds.iter_mut().zip(sizes)) {
                let skew;
                (*kind, *size, skew) = look_at(a, row, id, scale, thresholds);
                (0..KINDS).for_each(|bit| tally.sums[bit] += f64::from(*kind >> bit & 1));
                tally.sums[KINDS] += skew;
                tally.sums[KINDS + 1] += skew * skew;
                let maxima = &mut tally.maxima[if *kind & FIXED == 0 { 0 } else { 2 }..];
                (maxima[0], maxima[1]) = (maxima[0].max(size.abs()), maxima[1].max(1.0 / size.abs()));
            }
            tally
        });
        let tally = tallies.collect::<Vec<_>>().into_iter().fold(Tally::default(), Tally::joined);
        Ok(RowClasses { kinds: kinds.into(), sizes: sizes.into(), tally })
    }

    fn row_factors(&self, classes: &RowClasses, wanted: u32, power: u32, signed: u32) -> Result<Buffer<f64>> {
        Ok(tabulate(classes.kinds.len(), |row| {
            let (kind, size) = (classes.kinds[row], classes.sizes[row]);
            let sign = if kind & signed != 0 && size < 0.0 { -1.0 } else { 1.0 };
            if kind & wanted == 0 { 0.0 } else { sign / size.abs().powi(power as i32) }
        })
        .into())
    }

    fn scale_and_eliminate(&self, a: &Csr, factors: &Buffer<f64>, diagonal: f64) -> Result<Csr> {
        let blocks = fill_blocks(
            a.rows(),
            || (),
            |(), row, block| {
                let columns = a.row(row).map(|entry| entry.0);
                let moved = (factors[row] == 0.0).then(|| columns.min_by_key(|column| column.abs_diff(row))).flatten();
                block.push_row(a.row(row).map(|(column, value)| match factors[column] {
                    _ if moved == Some(column) => (row as u32, diagonal),
                    0.0 => (column as u32, 0.0),
                    _ => (column as u32, factors[row] * value),
                }));
            },
        );
        join(blocks, a.column_count)
    }

    fn balanced_pieces(&self, a: &Csr, kinds: &Buffer<u32>) -> Result<Vec<u32>> {
        let rows = a.rows();
        let pieces = UnionFind::new(rows);
        (0..rows).into_par_iter().with_min_len(CHUNK).for_each(|row| {
            let links = a.row(row).filter(|&(column, value)| column < rows && value != 0.0);
            pieces.join(once(row as u32).chain(links.map(|(column, _)| column as u32)));
        });
        let (roots, is_held) = (pieces.roots(), tabulate(rows, |_| AtomicBool::new(false)));
        let holders = roots.par_iter().zip(kinds).filter(|(_, kind)| *kind & BALANCED == 0);
        holders.for_each(|(&root, _)| is_held[root as usize].store(true, Relaxed));
        let labels = tabulate(rows, |row| if is_held[roots[row] as usize].load(Relaxed) { NONE } else { roots[row] });
        Ok(if labels.par_iter().all(|&label| label == NONE) { Vec::new() } else { labels })
    }

    fn are_equal(&self, x: &Buffer<u32>, y: &Buffer<u32>) -> Result<bool> {
        Ok(x.par_chunks(CHUNK).zip(y.par_chunks(CHUNK)).all(|(x, y)| x == y))
    }
}

/// A row's kind, size and skew sum.
fn look_at(
    a: &Csr,
    row: usize,
    id: impl Fn(usize) -> u64,
    scale: Option<&Buffer<f64>>,
    thresholds: Thresholds,
) -> (u32, f64, f64) {
    let (mut diagonal, mut others, mut sum, mut bound, mut skew, mut follows) = (0.0, 0.0, 0.0, 0.0, 0.0, false);
    for (column, value) in a.row(row) {
        let (factor, mean) = scale.map_or((1.0, 1.0), |s| (s[column], (s[row] * s[column]).abs().sqrt()));
        if column == row {
            diagonal = value;
        } else {
            others += value.abs();
        }
        sum += value * factor;
        bound += (value * factor).abs();
        skew += skew_weight(id(row), id(column)) * value * mean;
        follows |= value != 0.0 && id(column) < id(row);
    }
    let (size, is_balanced) = (diagonal.abs() + others, sum.abs() <= thresholds.balanced * bound);
    let main = match diagonal {
        _ if size == 0.0 => EMPTY,
        _ if others <= thresholds.fixed * diagonal.abs() => FIXED,
        0.0 => ZERO_DIAGONAL,
        ..0.0 => NEGATIVE,
        _ => POSITIVE,
    };
    let flags = [
        (PENALTY, main == FIXED && (others > 0.0 || diagonal < 0.0)),
        (WEAK, others > 2.0 * diagonal.abs()),
        (BALANCED, is_balanced),
        (NEGATIVE_SUM, !is_balanced && sum < 0.0),
        (LEADING, is_balanced && !follows),
        (NOT_FINITE, !size.is_finite()),
    ];
    let size = match main {
        FIXED => diagonal,
        NEGATIVE => -size,
        _ => size,
    };
    (flags.into_iter().fold(main, |kind, (bit, holds)| kind | (bit * u32::from(holds))), size, skew)
}
