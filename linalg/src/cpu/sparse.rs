//! Sparse matrix operations on the host.

use std::mem::{replace, take};
use std::ops::Range;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::accumulator::Accumulator;
use super::blocks::{Block, Scratch, by_entries, fill_blocks, join};
use super::{CHUNK, Cpu, tabulate, value_if};
use crate::Twofold;
use crate::backend::{Buffer, Energies, Memory, Order, RowSummary, SparseOps};
use crate::csr::Csr;

/// `1 / xᵢ`, or zero where that is not positive.
pub fn positive_inverse(values: &[f64]) -> Buffer<f64> {
    tabulate(values.len(), |i| if values[i] > 0.0 { 1.0 / values[i] } else { 0.0 }).into()
}

/// The terms of `factor` times a row of `a`.
#[inline(always)]
fn multiple(a: &Csr, row: usize, factor: f64) -> impl Iterator<Item = (usize, f64)> {
    a.row(row).map(move |(column, value)| (column, factor * value))
}

impl SparseOps for Cpu {
    fn multiply(&self, a: &Csr, b: &Csr, width: usize, order: Order) -> Result<Csr> {
        let scratch = || (Accumulator::new(b.column_count), Vec::new());
        let blocks = fill_blocks(a.rows(), scratch, |(sums, entries), row, block| {
            for k in 0..width {
                sums.add(a.row(row).map(|(j, factor)| multiple(b, width * j + k, factor)));
                entries.extend(sums.drain());
                match order {
                    Order::Sorted => block.push_sorted(entries),
                    Order::Any => block.push_row(entries.drain(..)),
                }
            }
        });
        join(blocks, b.column_count)
    }

    fn multiply_blocks(&self, a: &Csr, b: &Csr, _: [usize; 3]) -> Result<Csr> {
        self.multiply(a, b, 1, Order::Sorted)
    }

    /// A row at a time, from the left, so that the product of two factors is never stored.
    fn triple_product(&self, [r, a, p]: [&Csr; 3], ghosts: Option<&Csr>, width: usize, _: [usize; 2]) -> Result<Csr> {
        let (owned, columns) = (width * a.rows(), ghosts.unwrap_or(p).column_count);
        let scratch = || ([p.rows(), columns].map(Accumulator::new), Vec::new());
        let blocks = fill_blocks(r.rows(), scratch, |([fine, coarse], entries), row, block| {
            let own = r.row(row).filter(|&(i, _)| i < owned);
            // Arithmetic on each index would show in the time.
            match width {
                1 => fine.add(own.map(|(i, factor)| multiple(a, i, factor))),
                _ => fine.add(own.map(|(i, factor)| {
                    multiple(a, i / width, factor).map(move |(j, term)| (width * j + i % width, term))
                })),
            }
            coarse.add(fine.drain().map(|(j, factor)| multiple(p, j as usize, factor)));
            if let Some(ghosts) = ghosts {
                coarse.add(r.row(row).filter_map(|(i, factor)| Some(multiple(ghosts, i.checked_sub(owned)?, factor))));
            }
            entries.extend(coarse.drain());
            block.push_sorted(entries);
        });
        join(blocks, columns)
    }

    fn refill(&self, a: &Csr, b: &Csr, _: [usize; 3], _: Order, c: &mut Csr) -> Result<()> {
        let (pool, new_sums) = (Scratch::default(), || vec![0.0; b.column_count]);
        by_entries(&c.offsets, 256, &mut c.values).for_each(|(rows, values)| {
            pool.with(new_sums, |sums| {
                let (sums, mut values) = (&mut sums[..], values.iter_mut());
                for row in rows {
                    for (j, factor) in a.row(row) {
                        multiple(b, j, factor).for_each(|(column, term)| sums[column] += term);
                    }
                    let columns = &c.columns[c.offsets[row] as usize..c.offsets[row + 1] as usize];
                    columns.iter().zip(&mut values).for_each(|(&j, value)| *value = take(&mut sums[j as usize]));
                }
            });
        });
        Ok(())
    }

    /// Each thread takes a range of the columns and picks their entries from all rows.
    fn transpose(&self, a: &Csr, owned: usize) -> Result<Csr> {
        const GROUP: usize = 256;
        let extents = tabulate(a.rows().div_ceil(GROUP), |group| {
            let span = a.offsets[group * GROUP] as usize..a.offsets[a.rows().min((group + 1) * GROUP)] as usize;
            a.columns[span].iter().fold((usize::MAX, 0), |(low, high), &j| (low.min(j as usize), high.max(j as usize)))
        });
        let share = owned.div_ceil(rayon::current_num_threads()).max(1);
        let entries_in = |Range { start, end }: Range<usize>| {
            let groups = extents.iter().enumerate().filter(move |(_, extent)| extent.0 < end && extent.1 >= start);
            let rows = groups.flat_map(|(group, _)| group * GROUP..a.rows().min((group + 1) * GROUP));
            let all = rows.flat_map(move |row| a.row(row).map(move |(j, value)| (row, j.wrapping_sub(start), value)));
            all.filter(move |&(_, column, _)| column < end - start)
        };

        let mut offsets = vec![0_u32; owned + 1];
        offsets[..owned].par_chunks_mut(share).enumerate().for_each(|(part, counts)| {
            entries_in(part * share..part * share + counts.len()).for_each(|(_, column, _)| counts[column] += 1);
        });
        let total = offsets.iter_mut().fold(0, |start, count| start + replace(count, start)) as usize;
        let (mut columns, mut values) = (self.zeros(total)?, self.zeros(total)?);
        let parts = by_entries(&offsets, share, &mut columns).zip(by_entries(&offsets, share, &mut values));
        parts.for_each(|((range, columns), (_, values))| {
            let mut next = Vec::from_iter(offsets[range.clone()].iter().map(|start| start - offsets[range.start]));
            entries_in(range).for_each(|(row, column, value)| {
                (columns[next[column] as usize], values[next[column] as usize]) = (row as u32, value);
                next[column] += 1;
            });
        });
        Ok(Csr { offsets: offsets.into(), columns, values, column_count: a.rows() })
    }

    fn transpose_blocks(&self, a: &Csr, owned: usize, _: [usize; 2]) -> Result<Csr> {
        self.transpose(a, owned)
    }

    fn interleave(&self, a: &Csr, width: usize) -> Result<Csr> {
        let blocks = fill_blocks(
            a.rows() / width,
            || (),
            |(), row, block: &mut Block| {
                let component = |k| a.row(width * row + k).map(move |(j, value)| ((width * j + k) as u32, value));
                block.push_row((0..width).flat_map(component));
            },
        );
        join(blocks, width * a.column_count)
    }

    fn rows_with_ghosts(&self, a: &Csr, owned: usize) -> Result<Vec<u32>> {
        let rows = (0..a.rows() as u32).into_par_iter();
        Ok(rows.filter(|&row| a.row(row as usize).any(|(column, _)| column >= owned)).collect())
    }

    fn ghost_entries(&self, a: &Csr, rows: &Buffer<u32>, owned: usize, ghosts: usize) -> Result<Csr> {
        let in_ghost = |(column, value): (usize, f64)| Some((column.checked_sub(owned)? as u32, value));
        Csr::from_rows(rows.iter().map(|&row| a.row(row as usize).filter_map(in_ghost)), ghosts)
    }

    fn precise_residual(&self, a: &Csr, b: Option<&Buffer<f64>>, x: &Buffer<f64>, r: &mut Buffer<f64>) -> Result<()> {
        r.par_iter_mut().enumerate().with_min_len(CHUNK / 8).for_each(|(row, r)| {
            let product: Twofold = a.row(row).map(|(column, value)| Twofold::product(-value, x[column])).sum();
            *r = (product + b.map_or(0.0, |b| b[row])).rounded();
        });
        Ok(())
    }

    fn scale_diagonal(&self, a: &mut Csr, factor: f64) -> Result<()> {
        let places = tabulate(a.rows(), |row| a.span(row).find(|&entry| a.columns[entry] as usize == row));
        places.into_iter().flatten().for_each(|entry| a.values[entry] *= factor);
        Ok(())
    }

    fn summarize(&self, a: &Csr) -> Result<RowSummary> {
        let summaries = (0..a.rows()).into_par_iter().with_min_len(CHUNK / 8).map(|row| {
            let (mut diagonal, mut sum, mut size, mut strongest) = (0.0, 0.0, 0.0, 0.0);
            for (column, value) in a.row(row) {
                sum += value;
                size += value.abs();
                diagonal += value_if(column == row, value);
                let pull = value_if(column != row, -value);
                strongest = if pull > strongest { pull } else { strongest };
            }
            ((diagonal, sum), (if diagonal > 0.0 { size / diagonal } else { 0.0 }, strongest))
        });
        let ((diagonal, sum), (radius, strongest)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) = summaries.unzip();
        Ok(RowSummary {
            inverse: positive_inverse(&diagonal),
            diagonal: diagonal.into(),
            radius: radius.into(),
            strongest: strongest.into(),
            sum: sum.into(),
        })
    }

    fn dominant_diagonal(&self, a: &Csr) -> Result<[Buffer<f64>; 2]> {
        let diagonal = tabulate(a.rows(), |row| {
            let own: f64 = a.row(row).map(|(column, value)| value_if(column == row, value)).sum();
            own.max(0.5 * a.row(row).map(|(_, value)| value.abs()).sum::<f64>())
        });
        let inverse = positive_inverse(&diagonal);
        Ok([diagonal.into(), inverse])
    }

    fn energies(&self, ct: &Csr, a: &Csr, ghost_columns: &Buffer<u32>) -> Result<Energies> {
        let owned = a.rows() - ghost_columns.len();
        let column_of = |j: usize| j.checked_sub(owned).map_or(j, |ghost| ghost_columns[ghost] as usize);
        let energy = |dense: &mut Vec<f64>, row| {
            ct.row(row).for_each(|(j, value)| dense[column_of(j)] = value);
            let (mut energy, mut uncancelled) = (0.0, 0.0);
            for (i, left) in ct.row(row) {
                let (own, mut image, mut diagonal) = (column_of(i), 0.0, 0.0);
                for (column, value) in a.row(i) {
                    image += value * dense[column];
                    diagonal += value_if(column == own, value);
                }
                energy += left * image;
                uncancelled += left * diagonal * left;
            }
            ct.row(row).for_each(|(j, _)| dense[column_of(j)] = 0.0);
            (energy, if uncancelled > 0.0 { uncancelled / f64::abs(energy) } else { 0.0 })
        };
        let (mut diagonal, mut cancellation) = (self.zeros(ct.rows())?, self.zeros(ct.rows())?);
        let (pool, new_dense) = (Scratch::default(), || vec![0.0; a.column_count]);
        let chunks = diagonal.par_chunks_mut(CHUNK).zip(cancellation.par_chunks_mut(CHUNK));
        chunks.enumerate().for_each(|(chunk, (diagonal, cancellation))| {
            pool.with(new_dense, |dense| {
                for (row, results) in (chunk * CHUNK..).zip(diagonal.iter_mut().zip(cancellation)) {
                    (*results.0, *results.1) = energy(dense, row);
                }
            });
        });
        Ok(Energies { inverse: positive_inverse(&diagonal), diagonal, cancellation })
    }
}
