//! The steps of smoothed aggregation on the host.

use std::hint::select_unpredictable;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::accumulator::Accumulator;
use super::blocks::{Block, by_entries, fill_blocks, join};
use super::{CHUNK, Cpu, tabulate, value_if};
use crate::aggregation::{AggregationOps, LOOSENED, MIN_DIAGONAL, NONE, OUT, ROOT, STRENGTH, WHOLE};
use crate::backend::{Memory, RowSummary, scramble};
use crate::csr::Csr;

#[inline]
fn is_strong(value: f64, strongest: f64) -> bool {
    (value < 0.0) & (-value >= STRENGTH * strongest)
}

impl AggregationOps for Cpu {
    fn side_by_side(&self, a: &Csr<Self>, b: &Csr<Self>) -> Result<Csr<Self>> {
        let both = |(): &mut (), row, block: &mut Block| {
            block.push_row(a.row(row).chain(b.row(row)).map(|(j, value)| (j as u32, value)));
        };
        join(fill_blocks(a.rows(), || (), both), a.column_count.max(b.column_count))
    }

    fn mutual_links(&self, a: &Csr<Self>, strongest: &Vec<f64>) -> Result<[Vec<u32>; 2]> {
        let (mut links, mut keys) = (self.zeros(a.entries())?, self.zeros(a.rows())?);
        let parts = by_entries(&a.offsets, CHUNK, &mut links);
        keys.par_chunks_mut(CHUNK).zip(parts).for_each(|(keys, (rows, links))| {
            let mut links = links.iter_mut();
            for (row, key) in rows.zip(keys) {
                let (own, mut is_linked) = (strongest[row], false);
                for ((j, value), link) in a.row(row).zip(&mut links) {
                    let is_mutual = j < a.rows() && is_strong(value, own) & is_strong(value, strongest[j]);
                    *link = select_unpredictable(is_mutual, j, row) as u32;
                    is_linked |= *link != row as u32;
                }
                *key = if is_linked { scramble(row as u32) + 1 } else { OUT };
            }
        });
        Ok([links, keys])
    }

    fn select_roots(
        &self,
        a: &Csr<Self>,
        links: &Vec<u32>,
        keys: &mut Vec<u32>,
        nearby: &mut Vec<u32>,
        rounds: usize,
    ) -> Result<bool> {
        let largest = |values: &[u32], row: usize| {
            links[a.span(row)].iter().fold(values[row], |top, &j| top.max(values[j as usize]))
        };
        let is_open = |key: u32| key != ROOT && key != OUT;
        for _ in 0..rounds {
            nearby.par_iter_mut().enumerate().with_min_len(CHUNK).for_each(|(row, nearby)| {
                if *nearby != ROOT && *nearby != OUT + 1 {
                    *nearby = largest(keys, row).saturating_add(1);
                }
            });
            keys.par_iter_mut().enumerate().with_min_len(CHUNK).filter(|(_, key)| is_open(**key)).for_each(
                |(row, key)| match largest(nearby, row) {
                    ROOT => *key = OUT,
                    top if top == *key + 1 => *key = ROOT,
                    _ => {}
                },
            );
        }
        Ok(!keys.par_iter().with_min_len(CHUNK).any(|&key| is_open(key)))
    }

    fn label_cores(&self, a: &Csr<Self>, links: &Vec<u32>, keys: &Vec<u32>) -> Result<Vec<u32>> {
        Ok(tabulate(a.rows(), |row| {
            let mut near = [row as u32].into_iter().chain(links[a.span(row)].iter().copied());
            near.find(|&j| keys[j as usize] == ROOT).unwrap_or(NONE)
        }))
    }

    fn spread_labels(&self, a: &Csr<Self>, strongest: &Vec<f64>, labels: &Vec<u32>) -> Result<Vec<u32>> {
        Ok(tabulate(a.rows(), |row| {
            let (mut label, mut best) = (labels[row], 0.0);
            if label == NONE {
                for (j, value) in a.row(row).filter(|&(j, value)| j < a.rows() && is_strong(value, strongest[row])) {
                    if labels[j] != NONE && value < best {
                        (label, best) = (labels[j], value);
                    }
                }
            }
            label
        }))
    }

    fn number_aggregates(&self, strongest: &Vec<f64>, labels: &Vec<u32>) -> Result<(Vec<u32>, usize)> {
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
        Ok((aggregates, count as usize))
    }

    fn smooth_prolongation(
        &self,
        a: &Csr<Self>,
        strongest: &Vec<f64>,
        aggregates: &Vec<u32>,
        columns: usize,
        omega: f64,
        longest: usize,
    ) -> Result<Csr<Self>> {
        let scratch = || (Accumulator::new(columns), Vec::new());
        let blocks = fill_blocks(a.rows(), scratch, |(sums, entries), row, block| {
            let (own, strongest) = (aggregates[row], strongest[row]);
            if own != NONE && a.span(row).len() > longest {
                entries.push((own, 1.0));
            } else if own != NONE {
                // The diagonal and the weak entries go to the row's own aggregate.
                let (mut diagonal, mut filtered) = (0.0, 0.0);
                sums.add([[(own as usize, 0.0)]]);
                sums.add([a.row(row).map(|(j, value)| {
                    let is_kept = is_strong(value, strongest) & (aggregates[j] != NONE);
                    diagonal += value_if(j == row, value);
                    filtered += value_if(!is_kept, value);
                    (select_unpredictable(is_kept, aggregates[j], own) as usize, value)
                })]);
                let weight = if diagonal > 0.0 { -omega / f64::max(filtered, MIN_DIAGONAL * diagonal) } else { 0.0 };
                entries.extend(sums.drain().map(|(j, sum)| (j, weight * sum + value_if(j == own, 1.0))));
            }
            block.push_sorted(entries);
        });
        join(blocks, columns)
    }

    fn ties(&self, a: &Csr<Self>, summary: &RowSummary<Self>, least_sum: f64) -> Result<Vec<u8>> {
        let mut ties = self.zeros(a.entries())?;
        by_entries(&a.offsets, CHUNK, &mut ties).for_each(|(rows, ties)| {
            let mut ties = ties.iter_mut();
            for row in rows {
                let (sum, strongest) = (relative_sum(a, summary, row), summary.strongest[row]);
                for ((j, value), tie) in a.row(row).zip(&mut ties) {
                    let pull = value_if(is_strong(value, strongest), -value / strongest);
                    *tie = (WHOLE * if j == row { value_if(sum >= least_sum, sum) } else { pull }) as u8;
                }
            }
        });
        Ok(ties)
    }

    fn loosened_rows(&self, a: &Csr<Self>, summary: &RowSummary<Self>, ties: &Vec<u8>) -> Result<usize> {
        let loosened = (0..a.rows()).into_par_iter().with_min_len(CHUNK / 8).filter(|&row| {
            let least = summary.strongest[row].max(f64::MIN_POSITIVE) * (LOOSENED / WHOLE);
            let (mut hold, mut own) = (true, 0);
            for ((j, value), &tie) in a.row(row).zip(&ties[a.span(row)]) {
                hold &= (j == row) | (tie == 0) | (-value >= least * f64::from(tie));
                own |= select_unpredictable(j == row, tie, 0);
            }
            !hold || own > 0 && relative_sum(a, summary, row) < LOOSENED / WHOLE * f64::from(own)
        });
        Ok(loosened.count())
    }
}

fn relative_sum(a: &Csr<Cpu>, summary: &RowSummary<Cpu>, row: usize) -> f64 {
    a.values[a.span(row)].iter().sum::<f64>() * summary.inverse[row]
}
