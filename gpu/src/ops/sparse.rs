//! Sparse matrix operations; see `kernels/sparse.cu`.

use std::mem::swap;

use halogrid_comm::Result;
use halogrid_linalg::Csr;
use halogrid_linalg::backend::{Counted, Energies, Memory, Order, Real, RowSummary, Scaling, SparseOps, Terms};

use super::packed::Packed;
use super::{mean_row_length, multiply, team_shift};
use crate::Gpu;
use crate::launch::{launch, per_item};
use crate::memory::Buffer;
use crate::program::Program::Sparse;
use crate::program::Stage;

/// Rows up to this length are sorted by counting each entry's smaller ones, which is quadratic.
pub(super) const LONGEST_RANKED: usize = 1024;

impl Gpu {
    /// Sorts rows of up to `longest` entries by their columns, in log₂(longest) passes.
    pub(super) fn merge_sort(&self, a: &mut Csr<Self>, longest: usize) -> Result<()> {
        let (entries, rows) = (a.entries(), a.rows());
        let (mut columns, mut values) = (self.unset(entries)?, self.unset(entries)?);
        for run in (0..longest.next_power_of_two().ilog2()).map(|pass| 1_u32 << pass) {
            launch!(self, Sparse, per_item(entries); merge_runs(entries, rows, &*a, run, &mut columns, &mut values))?;
            swap(&mut a.columns, &mut columns);
            swap(&mut a.values, &mut values);
        }
        Ok(())
    }
}

impl SparseOps for Gpu {
    type Packed<T: Real> = Packed<T>;

    fn pack<T: Real>(&self, a: &Csr<Self>, owned: usize, scaling: &Scaling<Buffer<f64>>) -> Result<Packed<T>> {
        Packed::new(self, a, owned, scaling)
    }

    fn repack<T: Real>(
        &self,
        old: &Packed<T>,
        a: &Csr<Self>,
        owned: usize,
        scaling: &Scaling<Buffer<f64>>,
    ) -> Result<Packed<T>> {
        // Values that were too many for a table will be so again.
        old.with_values(self, a, owned, scaling, old.is_coded())
    }

    fn rescale<T: Real>(
        &self,
        plain: &Packed<f64>,
        a: &Csr<Self>,
        owned: usize,
        rows: &Buffer<f64>,
    ) -> Result<Packed<T>> {
        // Scaling and rounding may leave few values where there were many.
        plain.with_values(self, a, owned, &Scaling { rows: Some(rows), ..Scaling::NONE }, true)
    }

    fn product<T: Real, X: Real>(
        &self,
        m: &Packed<T>,
        x: &Buffer<X>,
        width: usize,
        terms: &Terms<Buffer<T>>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        m.product(self, x, width, terms, y)
    }

    fn multiply(&self, a: &Csr<Self>, b: &Csr<Self>, width: usize, order: Order) -> Result<Csr<Self>> {
        multiply::multiply(self, a, b, width, order)
    }

    fn longest_row(&self, a: &Csr<Self>) -> Result<usize> {
        let (rows, mut lengths) = (a.rows(), self.unset(a.rows())?);
        launch!(self, Sparse, per_item(rows); row_lengths(rows, &a.offsets, &mut lengths))?;
        Ok(self.scan(&lengths)?.largest as usize)
    }

    fn refill(&self, a: &Csr<Self>, b: &Csr<Self>, c: &mut Csr<Self>, longest: usize) -> Result<()> {
        multiply::sum(self, Stage::Refill, [a, b], 1, longest, false, c)
    }

    fn transpose(&self, a: &Csr<Self>, owned: usize) -> Result<Csr<Self>> {
        let (rows, mut counts) = (a.rows(), self.zeros::<u32>(owned)?);
        launch!(self, Sparse, per_item(a.entries()); count_columns(a.entries(), &a.columns, owned, &mut counts))?;
        let lengths = self.scan(&counts)?;
        let (longest, mut t) = (lengths.largest as usize, self.unset_rows(lengths, rows)?);
        let mut pairs = self.unset::<u64>(t.entries())?;
        let shift = team_shift(mean_row_length(a) / 2.0);
        launch!(self, Sparse, per_item(rows << shift); scatter_entries(
            rows, shift, &a.offsets, &a.columns, owned, &t.offsets, &mut counts, &mut pairs,
        ))?;
        if longest > LONGEST_RANKED {
            launch!(self, Sparse, per_item(t.entries()); unpair_entries(
                t.entries(), &pairs, &a.values, &mut t.columns, &mut t.values,
            ))?;
            drop(pairs);
            return self.merge_sort(&mut t, longest).map(|()| t);
        }
        let shift = team_shift(mean_row_length(&t) / 2.0);
        launch!(self, Sparse, per_item(owned << shift); sort_entries(
            owned, shift, &t.offsets, &pairs, &a.values, &mut t.columns, &mut t.values,
        ))?;
        Ok(t)
    }

    fn interleave(&self, a: &Csr<Self>, width: usize) -> Result<Csr<Self>> {
        let (rows, entries) = (a.rows(), a.entries());
        let (mut offsets, mut columns, mut values) =
            (self.unset(rows / width + 1)?, self.unset(entries)?, self.unset(entries)?);
        launch!(self, Sparse, per_item(rows + 1); interleave(
            rows, width, &a.offsets, &a.columns, &mut offsets, &mut columns,
        ))?;
        self.copy(&a.values, 0..entries, &mut values, 0)?;
        Ok(Csr { offsets, columns, values, column_count: width * a.column_count })
    }

    fn rows_with_ghosts(&self, a: &Csr<Self>, owned: usize) -> Result<Vec<u32>> {
        let (rows, mut flags) = (a.rows(), self.unset(a.rows())?);
        launch!(self, Sparse, per_item(rows); flag_ghost_rows(rows, &a.offsets, &a.columns, owned, &mut flags))?;
        let places = self.scan(&flags)?;
        let mut list = self.unset(places.total as usize)?;
        launch!(self, Sparse, per_item(rows); list_flagged(rows, &places.offsets, &mut list))?;
        self.download(&list)
    }

    fn precise_residual(
        &self,
        a: &Csr<Self>,
        b: Option<&Buffer<f64>>,
        x: &Buffer<f64>,
        r: &mut Buffer<f64>,
    ) -> Result<()> {
        launch!(self, Sparse, per_item(a.rows()); precise_residual(a.rows(), a, b, x, r))
    }

    fn scale_diagonal(&self, a: &mut Csr<Self>, factor: f64) -> Result<()> {
        let rows = a.rows();
        launch!(self, Sparse, per_item(rows); scale_diagonal(rows, &a.offsets, &a.columns, factor, &mut a.values))
    }

    fn summarize(&self, a: &Csr<Self>) -> Result<RowSummary<Self>> {
        let (shift, teams) = self.row_teams(a);
        let vector = || self.unset(a.rows());
        let (mut diagonal, mut inverse, mut radius, mut strongest) = (vector()?, vector()?, vector()?, vector()?);
        launch!(self, Sparse, teams; summarize(
            a.rows(), shift, a, &mut diagonal, &mut inverse, &mut radius, &mut strongest,
        ))?;
        Ok(RowSummary { diagonal, inverse, radius, strongest })
    }

    fn dominant_diagonal(&self, a: &Csr<Self>) -> Result<[Buffer<f64>; 2]> {
        let (shift, teams) = self.row_teams(a);
        let (rows, mut diagonal, mut inverse) = (a.rows(), self.unset(a.rows())?, self.unset(a.rows())?);
        launch!(self, Sparse, teams; dominant_diagonal(rows, shift, a, &mut diagonal, &mut inverse))?;
        Ok([diagonal, inverse])
    }

    fn energies(&self, ct: &Csr<Self>, a: &Csr<Self>, ghost_columns: &Buffer<u32>) -> Result<Energies<Self>> {
        let (rows, owned) = (ct.rows(), a.rows() - ghost_columns.count());
        let (mut diagonal, mut inverse, mut cancellation) = (self.unset(rows)?, self.unset(rows)?, self.unset(rows)?);
        launch!(self, Sparse, per_item(rows); energies(
            rows, ct, a, owned, ghost_columns, &mut diagonal, &mut inverse, &mut cancellation,
        ))?;
        Ok(Energies { diagonal, inverse, cancellation })
    }
}
