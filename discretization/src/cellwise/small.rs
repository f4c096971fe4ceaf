//! Sparse matrices on a reference cell.

use rayon::prelude::*;

use crate::cellwise::operator::{BasisAction, Step};
use crate::dense::Terms;
use crate::space::merged;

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
        let product =
            |row: &Terms| merged(row.iter().flat_map(|&(k, a)| right.rows[k].iter().map(move |&(j, b)| (j, a * b))));
        Self { columns: right.columns, rows: self.rows.par_iter().with_min_len(64).map(product).collect() }
    }

    /// Adds the rows of `other`, whose columns start at `first`.
    pub(super) fn append(&mut self, other: &Self, first: usize) {
        self.rows.extend(other.rows.iter().map(|row| row.iter().map(|&(j, value)| (first + j, value)).collect()));
        self.columns = self.columns.max(first + other.columns);
    }

    pub(super) fn action(self) -> BasisAction {
        BasisAction { inputs: self.columns, steps: vec![Step::Reference(self.rows)] }
    }
}
