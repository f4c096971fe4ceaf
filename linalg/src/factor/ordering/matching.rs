//! The exchange of rows that makes the product of the diagonal largest, by shortest augmenting
//! paths (Duff and Koster, SIMAX 22 (2001)).

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::replace;

use crate::Csr;

const FREE: u32 = u32::MAX;

/// A partial matching of least cost, where entry `aᵢⱼ` costs `−ln |aᵢⱼ|`.
struct Matching<'a> {
    a: &'a Csr,
    row_of: Vec<u32>,
    column_of: Vec<u32>,
    /// Each row's entry of least cost plus price is the one that it holds.
    prices: Vec<f64>,
    /// Of the search under way: each column's distance, and the row from which it was reached.
    paths: Vec<(f64, u32)>,
}

/// A row for each column of the block. If the pattern is singular, some get one without an entry there.
pub(super) fn rows_for_columns(a: &Csr) -> Vec<u32> {
    let size = a.rows();
    let (prices, paths) = (vec![0.0; size], vec![(f64::INFINITY, FREE); size]);
    let mut matching = Matching { a, row_of: vec![FREE; size], column_of: vec![FREE; size], prices, paths };
    let mut spare = Vec::from_iter((0..size as u32).filter(|&row| !matching.add(row))).into_iter();
    matching.row_of.into_iter().filter_map(|row| if row == FREE { spare.next() } else { Some(row) }).collect()
}

impl Matching<'_> {
    /// Finds the cheapest way to give `start` a column (Dijkstra), if there is one.
    fn add(&mut self, start: u32) -> bool {
        let (mut queue, mut reached, mut settled) = (BinaryHeap::new(), Vec::new(), Vec::new());
        let (mut row, mut distance) = (start, 0.0);
        let end = loop {
            let entries = self.a.row(row as usize).filter(|&(column, _)| column < self.a.rows());
            let costs = entries.map(|(column, value)| (column, self.prices[column] - value.abs().ln()));
            let least = costs.clone().fold(f64::INFINITY, |least, (_, cost)| least.min(cost));
            for (column, length) in costs.map(|(column, cost)| (column, distance + (cost - least))) {
                if length < self.paths[column].0 {
                    self.paths[column] = (length, row);
                    reached.push(column);
                    // Lengths are not negative, so their bits sort as they do. A free column wins a tie.
                    queue.push(Reverse((length.to_bits(), self.row_of[column] != FREE, reached.len(), column)));
                }
            }
            let mut nearest = std::iter::from_fn(|| queue.pop()).map(|Reverse((bits, .., column))| (bits, column));
            let Some((_, column)) = nearest.find(|&(bits, column)| bits == self.paths[column].0.to_bits()) else {
                // No free column can ever be reached through these, so later searches pass them by.
                settled.into_iter().for_each(|column: usize| self.paths[column].0 = -1.0);
                return false;
            };
            (row, distance) = (self.row_of[column], self.paths[column].0);
            if row == FREE {
                break column;
            }
            settled.push(column);
        };

        settled.into_iter().for_each(|column| self.prices[column] += distance - self.paths[column].0);
        let mut column = end as u32;
        while column != FREE {
            let row = self.paths[column as usize].1;
            self.row_of[column as usize] = row;
            column = replace(&mut self.column_of[row as usize], column);
        }
        reached.into_iter().for_each(|column| self.paths[column].0 = f64::INFINITY);
        true
    }
}

#[cfg(test)]
mod tests {
    use halogrid_comm::Result;

    use super::*;
    use crate::backend::scramble;

    #[test]
    fn no_exchange_of_rows_has_a_larger_diagonal() -> Result<()> {
        fn best(a: &[[f64; 6]], taken: u32) -> f64 {
            let Some((row, rest)) = a.split_first() else { return 1.0 };
            (0..6).filter(|j| taken >> j & 1 == 0).map(|j| row[j] * best(rest, taken | 1 << j)).fold(0.0, f64::max)
        }
        for seed in 0..200_u32 {
            let entry = |i: u32, j: u32| f64::from((scramble(36 * seed + 6 * i + j) % 20).saturating_sub(9));
            let full = [0, 1, 2, 3, 4, 5].map(|i| [0, 1, 2, 3, 4, 5].map(|j| entry(i, j)));
            let mut rows = rows_for_columns(&Csr::from_rows(full.map(|row| (0..).zip(row)), 6)?);
            assert_eq!((0..6).map(|j| full[rows[j] as usize][j]).product::<f64>(), best(&full, 0));
            rows.sort_unstable();
            assert_eq!(rows, [0, 1, 2, 3, 4, 5]);
        }
        Ok(())
    }
}
