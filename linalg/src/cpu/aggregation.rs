//! The steps of smoothed aggregation on the host.

use std::hint::select_unpredictable;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::accumulator::Accumulator;
use super::blocks::{Block, by_entries, fill_blocks, join};
use super::{CHUNK, Cpu, tabulate, value_if};
use crate::aggregation::{AggregationOps, DROPPED_SHARE, MIN_DIAGONAL, NONE, Roots, STRENGTH, WEAKENED, WHOLE};
use crate::backend::{Buffer, Memory, RowSummary, scramble};
use crate::csr::Csr;

/// So many rows tell the size of a strong part to well within this factor.
const SAMPLE_ROWS: usize = 4096;
const SAMPLE_MARGIN: f64 = 1.05;

#[inline]
fn is_strong(value: f64, strongest: f64) -> bool {
    (value < 0.0) & (-value >= STRENGTH * strongest)
}

impl AggregationOps for Cpu {
    fn strong_part(&self, a: &Csr, strongest: &Buffer<f64>, most: usize) -> Result<Option<Csr>> {
        let is_kept = |row: usize, (j, value): (usize, f64)| {
            (j == row) | (value != 0.0) & (value.abs() >= STRENGTH * strongest[row].min(strongest[j]))
        };
        let sampled_entries = || {
            let sample = (0..SAMPLE_ROWS).map(|k| scramble(k as u32) as usize % a.rows());
            let seen: usize = sample.clone().map(|row| a.span(row).len()).sum();
            let kept: usize = sample.map(|row| a.row(row).filter(|&entry| is_kept(row, entry)).count()).sum();
            kept as f64 / seen as f64 * a.entries() as f64
        };
        if a.rows() > SAMPLE_ROWS && sampled_entries() > SAMPLE_MARGIN * most as f64 {
            return Ok(None);
        }
        let blocks = fill_blocks(a.rows(), Vec::new, |entries, row, block: &mut Block| {
            // Each entry is written, and the next one takes its place unless it is kept.
            entries.resize(entries.len().max(a.span(row).len()), (0, 0.0));
            let (mut kept, mut dropped) = (0, 0.0);
            for (j, value) in a.row(row) {
                let is_kept = is_kept(row, (j, value));
                entries[kept] = (j as u32, value);
                kept += usize::from(is_kept);
                dropped += value_if(!is_kept, value.abs());
            }
            let raised = |&(j, value): &(u32, f64)| (j, value + value_if(j == row as u32, DROPPED_SHARE * dropped));
            block.push_row(entries[..kept].iter().map(raised));
        });
        let entries: usize = blocks.iter().map(|block| block.values.len()).sum();
        (entries <= most).then(|| join(blocks, a.column_count)).transpose()
    }

    fn side_by_side(&self, a: &Csr, b: &Csr) -> Result<Csr> {
        let both = |(): &mut (), row, block: &mut Block| {
            block.push_row(a.row(row).chain(b.row(row)).map(|(j, value)| (j as u32, value)));
        };
        join(fill_blocks(a.rows(), || (), both), a.column_count.max(b.column_count))
    }

    /// In rounds, on a shrinking list: a row that outranks all open ones within two links is a root, and
    /// closes those. Most rows meet a higher one at once, so few links are ever looked at.
    fn label_cores(&self, a: &Csr, strongest: &Buffer<f64>, order: Roots) -> Result<Buffer<u32>> {
        let is_link = |row: usize, (j, value): (usize, f64)| {
            j < a.rows() && (j != row) & is_strong(value, strongest[row]) & is_strong(value, strongest[j])
        };
        let links = |row: usize| a.row(row).filter(move |&entry| is_link(row, entry)).map(|(j, _)| j);
        let keys = tabulate(a.rows(), |row| AtomicU32::new(order.priority(row as u32, links(row))));
        let labels = tabulate(a.rows(), |_| AtomicU32::new(NONE));
        let key = |row: usize| keys[row].load(Relaxed);
        let is_highest = |&row: &usize| {
            let own = key(row);
            let is_higher = |j: usize| j < a.rows() && key(j) > own;
            let outranks_near = |i| !a.row(i).any(|entry| is_higher(entry.0) && is_link(i, entry));
            outranks_near(row) && links(row).all(outranks_near)
        };
        let close = |row: usize| keys[row].store(0, Relaxed);

        let (mut open, mut all_roots) = (tabulate(a.rows(), |row| row as u32), Vec::new());
        while !open.is_empty() {
            let rows = open.par_iter().with_min_len(CHUNK / 8).map(|&row| row as usize);
            let roots: Vec<_> = rows.filter(is_highest).collect();
            roots.par_iter().with_min_len(CHUNK / 64).for_each(|&root| {
                close(root);
                for row in links(root) {
                    labels[row].fetch_min(root as u32, Relaxed);
                    close(row);
                    links(row).for_each(close);
                }
            });
            all_roots.extend(roots);
            open = open.into_par_iter().with_min_len(CHUNK).filter(|&row| key(row as usize) > 0).collect();
        }
        // These come last, as rounding may leave a link that leads only one way, from a root to a root.
        let linked = all_roots.into_par_iter().with_min_len(CHUNK).filter(|&root| links(root).next().is_some());
        linked.for_each(|root| labels[root].store(root as u32, Relaxed));
        Ok(labels.into_iter().map(AtomicU32::into_inner).collect())
    }

    fn spread_labels(&self, a: &Csr, strongest: &Buffer<f64>, labels: &Buffer<u32>) -> Result<Buffer<u32>> {
        Ok(tabulate(a.rows(), |row| {
            if labels[row] != NONE {
                return labels[row];
            }
            let (mut label, mut best) = (NONE, 0.0);
            for (j, value) in a.row(row) {
                let other = labels.get(j).copied().unwrap_or(NONE);
                let pull = value_if(other != NONE, -value);
                label = select_unpredictable(pull > best, other, label);
                best = if pull > best { pull } else { best };
            }
            if is_strong(-best, strongest[row]) { label } else { NONE }
        })
        .into())
    }

    fn number_aggregates(&self, strongest: &Buffer<f64>, labels: &Buffer<u32>) -> Result<(Buffer<u32>, usize)> {
        let root = |row: usize| {
            if labels[row] == NONE && strongest[row] > 0.0 { row as u32 } else { labels[row] }
        };
        let mut count = 0;
        let numbers = Vec::from_iter((0..labels.len()).map(|row| {
            let number = count;
            count += u32::from(root(row) == row as u32);
            number
        }));
        let aggregates = tabulate(labels.len(), |row| numbers.get(root(row) as usize).map_or(NONE, |&number| number));
        Ok((aggregates.into(), count as usize))
    }

    fn smooth_prolongation(
        &self,
        a: &Csr,
        summary: &RowSummary,
        aggregates: &Buffer<u32>,
        columns: usize,
        omega: f64,
        longest: usize,
    ) -> Result<Csr> {
        let scratch = || (Accumulator::new(columns), Vec::new());
        let blocks = fill_blocks(a.rows(), scratch, |(sums, entries), row, block| {
            let (own, strongest) = (aggregates[row], summary.strongest[row]);
            if own != NONE && a.span(row).len() > longest {
                entries.push((own, 1.0));
            } else if own != NONE {
                // The diagonal and the weak entries go to the row's own aggregate.
                let (diagonal, mut filtered) = (summary.diagonal[row], summary.sum[row]);
                sums.add([a.row(row).map(|(j, value)| {
                    let is_kept = is_strong(value, strongest) & (aggregates[j] != NONE);
                    filtered -= value_if(is_kept, value);
                    (select_unpredictable(is_kept, aggregates[j], own) as usize, value_if(is_kept, value))
                })]);
                sums.add([[(own as usize, filtered)]]);
                let weight = if diagonal > 0.0 { -omega / f64::max(filtered, MIN_DIAGONAL * diagonal) } else { 0.0 };
                entries.extend(sums.drain().map(|(j, sum)| (j, weight * sum + value_if(j == own, 1.0))));
            }
            block.push_sorted(entries);
        });
        join(blocks, columns)
    }

    fn strengths(&self, a: &Csr, summary: &RowSummary, least_sum: f64) -> Result<Buffer<u8>> {
        let mut strengths = self.zeros(a.entries())?;
        by_entries(&a.offsets, CHUNK, &mut strengths).for_each(|(rows, strengths)| {
            let mut strengths = strengths.iter_mut();
            for row in rows {
                let (sum, strongest) = (relative_sum(summary, row), summary.strongest[row]);
                for ((j, value), strength) in a.row(row).zip(&mut strengths) {
                    let pull = value_if(is_strong(value, strongest), -value / strongest);
                    *strength = (WHOLE * if j == row { value_if(sum >= least_sum, sum) } else { pull }) as u8;
                }
            }
        });
        Ok(strengths)
    }

    fn weakened_rows(&self, a: &Csr, summary: &RowSummary, strengths: &Buffer<u8>) -> Result<usize> {
        let weakened = (0..a.rows()).into_par_iter().with_min_len(CHUNK / 8).filter(|&row| {
            let least = summary.strongest[row].max(f64::MIN_POSITIVE) * (WEAKENED / WHOLE);
            let (mut hold, mut own) = (true, 0);
            for ((j, value), &strength) in a.row(row).zip(&strengths[a.span(row)]) {
                hold &= (j == row) | (strength == 0) | (-value >= least * f64::from(strength));
                own |= select_unpredictable(j == row, strength, 0);
            }
            !hold || own > 0 && relative_sum(summary, row) < WEAKENED / WHOLE * f64::from(own)
        });
        Ok(weakened.count())
    }
}

fn relative_sum(summary: &RowSummary, row: usize) -> f64 {
    summary.sum[row] * summary.inverse[row]
}
