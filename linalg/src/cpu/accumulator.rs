//! Summing the terms of a sparse row by column.

use std::mem::take;

/// A dense row with the list of its columns in use (Gustavson, ACM TOMS 4 (1978)). Adding a term
/// takes no branch on whether its column is new.
pub struct Accumulator {
    /// Each sum, negated. A sum is never −0, so +0 marks a column that is not in use.
    negated: Vec<f64>,
    /// The first `count` are the columns in use, in the order of their first terms.
    listed: Vec<u32>,
    count: usize,
}

impl Accumulator {
    /// An empty row with this many columns.
    pub fn new(columns: usize) -> Self {
        Self { negated: vec![0.0; columns], listed: vec![0; columns + 1], count: 0 }
    }

    /// Adds groups of `(column, value)`.
    #[inline(always)]
    pub fn add<G: IntoIterator<Item = (usize, f64)>>(&mut self, groups: impl IntoIterator<Item = G>) {
        let (negated, listed, mut count) = (&mut self.negated[..], &mut self.listed[..], self.count);
        for group in groups {
            for (column, value) in group {
                let old = negated[column];
                negated[column] = -((value + 0.0) - old); // −0 + 0 = +0
                listed[count] = column as u32;
                count += usize::from(old.to_bits() == 0);
            }
        }
        self.count = count;
    }

    /// The `(column, sum)` of the row, which is empty again once all are taken.
    #[inline(always)]
    pub fn drain(&mut self) -> impl Iterator<Item = (u32, f64)> {
        let (negated, listed) = (&mut self.negated[..], &self.listed[..take(&mut self.count)]);
        listed.iter().map(|&column| (column, -take(&mut negated[column as usize])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_listed_once_though_its_sum_passes_through_zero() {
        let mut row = Accumulator::new(2);
        for _ in 0..2 {
            row.add([[(1, -0.0), (1, 0.0), (0, 2.0)], [(0, -2.0), (0, 3.0), (1, -0.0)]]);
            assert_eq!(Vec::from_iter(row.drain()), [(1, 0.0), (0, 3.0)]);
        }
    }
}
