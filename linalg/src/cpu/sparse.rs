//! Sparse matrix operations on the host.

use halogrid_comm::{Error, Result};
use rayon::prelude::*;

use super::packed::Packed;
use super::{Cpu, tabulate};
use crate::backend::{Energies, Order, Real, RowSummary, Scaling, SparseOps, Terms};
use crate::csr::{Block, Csr, fill_blocks};

fn positive_inverse(values: &[f64]) -> Vec<f64> {
    tabulate(values.len(), |i| if values[i] > 0.0 { 1.0 / values[i] } else { 0.0 })
}

/// Sums a row's terms by column (Gustavson's method).
struct Accumulator {
    /// For each column, its place in `entries` plus one, or zero.
    places: Vec<u32>,
    entries: Vec<(u32, f64)>,
}

impl Accumulator {
    #[inline]
    fn add(&mut self, column: usize, value: f64) {
        match self.places[column] {
            0 => {
                self.entries.push((column as u32, value));
                self.places[column] = self.entries.len() as u32;
            }
            place => self.entries[place as usize - 1].1 += value,
        }
    }

    fn finish_row(&mut self, order: Order, block: &mut Block<u32>) {
        self.entries.iter().for_each(|&(column, _)| self.places[column as usize] = 0);
        if order == Order::Sorted {
            self.entries.sort_unstable_by_key(|&(column, _)| column);
        }
        block.push_row(self.entries.drain(..));
    }
}

impl SparseOps for Cpu {
    type Packed<T: Real> = Packed<T>;

    fn pack<T: Real>(
        &self,
        a: &Csr<Self>,
        owned: usize,
        scaling: &Scaling<Vec<f64>>,
    ) -> Result<Packed<T>> {
        Packed::new(a, owned, scaling)
    }

    fn product<T: Real, X: Real>(
        &self,
        m: &Packed<T>,
        x: &Vec<X>,
        width: usize,
        terms: &Terms<Vec<T>>,
        y: &mut Vec<T>,
    ) -> Result<()> {
        match width {
            1 => m.product::<X, 1>(x, terms, y),
            2 => m.product::<X, 2>(x, terms, y),
            3 => m.product::<X, 3>(x, terms, y),
            _ => return Err(Error::Input(format!("a product takes 1 to 3 vectors, not {width}"))),
        }
        Ok(())
    }

    fn multiply(
        &self,
        a: &Csr<Self>,
        b: &Csr<Self>,
        width: usize,
        order: Order,
    ) -> Result<Csr<Self>> {
        let accumulator = || Accumulator { places: vec![0; b.column_count], entries: Vec::new() };
        let blocks = fill_blocks(a.rows(), accumulator, |sums, row, block| {
            for k in 0..width {
                for (middle, left) in a.row(row) {
                    b.row(width * middle + k)
                        .for_each(|(column, right)| sums.add(column, left * right));
                }
                sums.finish_row(order, block);
            }
        });
        Csr::from_blocks(blocks, b.column_count, |column| column)
    }

    /// Each thread takes a range of the columns and picks their entries from all rows.
    fn transpose(&self, a: &Csr<Self>, owned: usize) -> Result<Csr<Self>> {
        const GROUP: usize = 256;
        let extents = tabulate(a.rows().div_ceil(GROUP), |group| {
            let span = a.offsets[group * GROUP] as usize
                ..a.offsets[a.rows().min((group + 1) * GROUP)] as usize;
            a.columns[span].iter().fold((usize::MAX, 0), |(low, high), &j| {
                (low.min(j as usize), high.max(j as usize))
            })
        });
        let share = owned.div_ceil(rayon::current_num_threads()).max(1);
        let blocks = (0..owned).into_par_iter().step_by(share).map(|first| {
            let count = share.min(owned - first);
            let groups = extents
                .iter()
                .enumerate()
                .filter(|(_, extent)| extent.0 < first + count && extent.1 >= first);
            let rows =
                groups.flat_map(|(group, _)| group * GROUP..a.rows().min((group + 1) * GROUP));
            let mine = rows.flat_map(|row| {
                a.row(row).map(move |(column, value)| (row, column.wrapping_sub(first), value))
            });
            let mine = mine.filter(|&(_, column, _)| column < count);

            let mut ends = vec![0; count];
            mine.clone().for_each(|(_, column, _)| ends[column] += 1);
            let total = ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
            let (mut columns, mut values) = (vec![0; total], vec![0.0; total]);
            mine.for_each(|(row, column, value)| {
                (columns[ends[column]], values[ends[column]]) = (row as u32, value);
                ends[column] += 1;
            });
            Block { ends, columns, values }
        });
        Csr::from_blocks(blocks.collect(), a.rows(), |column| column)
    }

    fn interleave(&self, a: &Csr<Self>, width: usize) -> Result<Csr<Self>> {
        let blocks = fill_blocks(
            a.rows() / width,
            || (),
            |(), row, block: &mut Block<u32>| {
                let component = |k| {
                    a.row(width * row + k).map(move |(j, value)| ((width * j + k) as u32, value))
                };
                block.push_row((0..width).flat_map(component));
            },
        );
        Csr::from_blocks(blocks, width * a.column_count, |column| column)
    }

    fn rows_with_ghosts(&self, a: &Csr<Self>, owned: usize) -> Result<Vec<u32>> {
        let rows = (0..a.rows() as u32).into_par_iter();
        Ok(rows.filter(|&row| a.row(row as usize).any(|(column, _)| column >= owned)).collect())
    }

    fn scale_diagonal(&self, a: &mut Csr<Self>, factor: f64) -> Result<()> {
        let places =
            tabulate(a.rows(), |row| a.span(row).find(|&entry| a.columns[entry] as usize == row));
        places.into_iter().flatten().for_each(|entry| a.values[entry] *= factor);
        Ok(())
    }

    fn summarize(&self, a: &Csr<Self>) -> Result<RowSummary<Self>> {
        let summaries = (0..a.rows()).into_par_iter().map(|row| {
            let (mut diagonal, mut sum, mut strongest) = (0.0, 0.0, 0.0);
            for (column, value) in a.row(row) {
                sum += value.abs();
                if column == row {
                    diagonal = value;
                } else if -value > strongest {
                    strongest = -value;
                }
            }
            (diagonal, (if diagonal > 0.0 { sum / diagonal } else { 0.0 }, strongest))
        });
        let (diagonal, (radius, strongest)): (Vec<_>, _) = summaries.unzip();
        Ok(RowSummary { inverse: positive_inverse(&diagonal), diagonal, radius, strongest })
    }

    fn energies(
        &self,
        ct: &Csr<Self>,
        a: &Csr<Self>,
        ghost_columns: &Vec<u32>,
    ) -> Result<Energies<Self>> {
        let owned = a.rows() - ghost_columns.len();
        let column_of =
            |j: usize| j.checked_sub(owned).map_or(j, |ghost| ghost_columns[ghost] as usize);
        let energies = (0..ct.rows()).into_par_iter().map_init(
            || vec![0.0; a.column_count],
            |dense, row| {
                ct.row(row).for_each(|(j, value)| dense[column_of(j)] = value);
                let (mut energy, mut uncancelled) = (0.0, 0.0);
                for (i, left) in ct.row(row) {
                    for (column, value) in a.row(i) {
                        energy += left * value * dense[column];
                        uncancelled +=
                            if column == column_of(i) { left * value * left } else { 0.0 };
                    }
                }
                ct.row(row).for_each(|(j, _)| dense[column_of(j)] = 0.0);
                (energy, if uncancelled > 0.0 { uncancelled / f64::abs(energy) } else { 0.0 })
            },
        );
        let (diagonal, cancellation): (Vec<_>, _) = energies.unzip();
        Ok(Energies { inverse: positive_inverse(&diagonal), diagonal, cancellation })
    }
}
