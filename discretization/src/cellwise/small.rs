//! Sparse matrices on a reference cell.

use halogrid_linalg::cellwise::{Recipe, Step};
use rayon::prelude::*;

use crate::dense::Terms;

#[derive(Clone)]
pub(super) struct Small {
    pub(super) columns: usize,
    pub(super) rows: Vec<Terms>,
}

impl Small {
    pub(super) fn identity(size: usize) -> Self {
        Self { columns: size, rows: (0..size).map(|i| vec![(i, 1.0)]).collect() }
    }

    /// The entries, and two more for each row: about what it costs to apply.
    pub(super) fn cost(&self) -> usize {
        self.rows.iter().map(|row| row.len() + 2).sum()
    }

    pub(super) fn transposed(&self) -> Self {
        let mut rows = vec![Terms::new(); self.columns];
        for (i, row) in self.rows.iter().enumerate() {
            row.iter().for_each(|&(j, value)| rows[j].push((i, value)));
        }
        Self { columns: self.rows.len(), rows }
    }

    pub(super) fn times(&self, right: &Self) -> Self {
        let product = |row: &Terms| {
            summed(row.iter().flat_map(|&(k, a)| right.rows[k].iter().map(move |&(j, b)| (j, a * b))).collect())
        };
        Self { columns: right.columns, rows: self.rows.par_iter().with_min_len(64).map(product).collect() }
    }

    /// Adds the rows of `other`, whose columns start at `first`.
    pub(super) fn append(&mut self, other: &Self, first: usize) {
        self.rows.extend(other.rows.iter().map(|row| row.iter().map(|&(j, value)| (first + j, value)).collect()));
        self.columns = self.columns.max(first + other.columns);
    }

    pub(super) fn recipe(self) -> Recipe {
        Recipe { inputs: self.columns, steps: vec![Step::Reference(self.rows)] }
    }
}

/// Sums the repeats in a row, and drops the sums that are round-off beside their terms.
pub(super) fn summed(mut terms: Terms) -> Terms {
    terms.sort_by_key(|term| term.0);
    let sum = |same: &[(usize, f64)]| {
        let (sum, size) = same.iter().fold((0.0, 0.0), |(sum, size), term| (sum + term.1, size + term.1.abs()));
        (f64::abs(sum) > 1e-13 * size).then_some((same[0].0, sum))
    };
    terms.chunk_by(|a, b| a.0 == b.0).filter_map(sum).collect()
}
