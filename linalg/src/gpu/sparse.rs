//! Sparse matrix operations; see `kernels/sparse.cu`.

use std::mem::swap;

use halogrid_comm::Result;
use halogrid_gpu::{GROUP_SIZE, Gpu, NULL, launch, per_item};

use super::multiply::{Product, Right};
use super::program::Program::Sparse;
use super::{RESIDENT_THREADS, blocks, mean_row_length, row_teams, scan, team_shift, unset_rows};
use crate::Csr;
use crate::backend::{Buffer, Energies, Memory, Order, RowSummary, SparseOps};

/// Rows up to this length are sorted by counting each entry's smaller ones, which is quadratic.
pub(super) const LONGEST_RANKED: usize = 1024;

/// The base-2 logarithm of the threads that rank the entries of a row, with a mean `share` for each. They fold nothing,
/// so they may be more than a warp. A lane's time grows with the square of the `longest` row, which matters in few
/// rows.
pub(super) fn ranking_shift(a: &Csr, longest: usize, share: f64) -> usize {
    let for_longest = longest.min(RESIDENT_THREADS / a.rows().max(1));
    ((mean_row_length(a) / share).ceil() as usize).max(for_longest).next_power_of_two().min(GROUP_SIZE).ilog2() as usize
}

/// Sorts rows of up to `longest` entries by their columns, in log₂(longest) passes.
pub(super) fn merge_sort(gpu: &Gpu, a: &mut Csr, longest: usize) -> Result<()> {
    let (entries, rows) = (a.entries(), a.rows());
    let (mut columns, mut values) = (gpu.unset(entries)?, gpu.unset(entries)?);
    for run in (0..longest.next_power_of_two().ilog2()).map(|pass| 1_u32 << pass) {
        launch!(gpu, Sparse, per_item(entries); merge_runs(entries, rows, &*a, run, &mut columns, &mut values))?;
        swap(&mut a.columns, &mut columns);
        swap(&mut a.values, &mut values);
    }
    Ok(())
}

/// Block by block if the factors are in nodes of these `sizes`, and else entry by entry.
fn product(gpu: &Gpu, [a, b]: [&Csr; 2], width: usize, sizes: [usize; 3], order: Order) -> Result<Csr> {
    blocks::multiply(gpu, a, b, sizes)?.map_or_else(|| gpu.multiply(a, b, width, order), Ok)
}

impl SparseOps for Gpu {
    fn triple_product(
        &self,
        [r, a, p]: [&Csr; 3],
        ghosts: Option<&Csr>,
        width: usize,
        [fine, coarse]: [usize; 2],
    ) -> Result<Csr> {
        // Only ghost rows and blocks need `AP` in compressed rows.
        if ghosts.is_none() && fine * coarse == 1 {
            let right = Product { gpu: self, a, b: Right::Compressed(p), width }.compute()?;
            let whole = Product { gpu: self, a: r, b: Right::Unordered(&right), width: 1 }.compute()?;
            drop(right);
            return whole.compressed(self, Order::Sorted);
        }
        let mut right = product(self, [a, p], width, [fine, fine, coarse], Order::Any)?;
        if let Some(ghosts) = ghosts {
            right = right.with_rows(ghosts)?;
        }
        self.multiply_blocks(r, &right, [coarse, fine, coarse])
    }

    fn multiply(&self, a: &Csr, b: &Csr, width: usize, order: Order) -> Result<Csr> {
        Product { gpu: self, a, b: Right::Compressed(b), width }.compute()?.compressed(self, order)
    }

    fn multiply_blocks(&self, a: &Csr, b: &Csr, sizes: [usize; 3]) -> Result<Csr> {
        product(self, [a, b], 1, sizes, Order::Sorted)
    }

    /// To find the pattern again costs no more than to look it up.
    fn refill(&self, a: &Csr, b: &Csr, sizes: [usize; 3], order: Order, c: &mut Csr) -> Result<()> {
        // The old entries make room for the new ones.
        (c.columns, c.values) = (self.unset(0)?, self.unset(0)?);
        *c = product(self, [a, b], 1, sizes, order)?;
        Ok(())
    }

    fn transpose_blocks(&self, a: &Csr, owned: usize, sizes: [usize; 2]) -> Result<Csr> {
        blocks::transpose(self, a, owned, sizes)?.map_or_else(|| self.transpose(a, owned), Ok)
    }

    fn transpose(&self, a: &Csr, owned: usize) -> Result<Csr> {
        let (rows, mut counts) = (a.rows(), self.zeros::<u32>(owned)?);
        launch!(self, Sparse, per_item(a.entries()); count_columns(a.entries(), &a.columns, owned, &mut counts))?;
        let lengths = scan(self, &counts)?;
        let (longest, mut t) = (lengths.largest as usize, unset_rows(self, lengths, rows)?);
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
            return merge_sort(self, &mut t, longest).map(|()| t);
        }
        let shift = ranking_shift(&t, longest, 2.0);
        launch!(self, Sparse, per_item(owned << shift); sort_entries(
            owned, shift, &t.offsets, &pairs, &a.values, &mut t.columns, &mut t.values,
        ))?;
        Ok(t)
    }

    fn interleave(&self, a: &Csr, width: usize) -> Result<Csr> {
        let (rows, entries) = (a.rows(), a.entries());
        let (mut offsets, mut columns, mut values) =
            (self.unset(rows / width + 1)?, self.unset(entries)?, self.unset(entries)?);
        launch!(self, Sparse, per_item(rows + 1); interleave(
            rows, width, &a.offsets, &a.columns, &mut offsets, &mut columns,
        ))?;
        values.copy_from(0, &a.values, 0..entries)?;
        Ok(Csr { offsets, columns, values, column_count: width * a.column_count })
    }

    fn rows_with_ghosts(&self, a: &Csr, owned: usize) -> Result<Vec<u32>> {
        let (rows, mut flags) = (a.rows(), self.unset(a.rows())?);
        launch!(self, Sparse, per_item(rows); flag_ghost_rows(rows, &a.offsets, &a.columns, owned, &mut flags))?;
        let places = scan(self, &flags)?;
        let mut list = self.unset(places.total as usize)?;
        launch!(self, Sparse, per_item(rows); list_flagged(rows, &places.offsets, &mut list))?;
        list.download()
    }

    fn ghost_entries(&self, a: &Csr, rows: &Buffer<u32>, owned: usize, ghosts: usize) -> Result<Csr> {
        let (count, mut lengths) = (rows.len(), self.unset(rows.len())?);
        launch!(self, Sparse, per_item(count); ghost_entries(count, rows, a, owned, NULL, &mut lengths, NULL))?;
        let mut part = unset_rows(self, scan(self, &lengths)?, ghosts)?;
        launch!(self, Sparse, per_item(count); ghost_entries(count, rows, a, owned, &mut part)).map(|()| part)
    }

    fn precise_residual(&self, a: &Csr, b: Option<&Buffer<f64>>, x: &Buffer<f64>, r: &mut Buffer<f64>) -> Result<()> {
        launch!(self, Sparse, per_item(a.rows()); precise_residual(a.rows(), a, b, x, r))
    }

    fn scale_diagonal(&self, a: &mut Csr, factor: f64) -> Result<()> {
        let rows = a.rows();
        launch!(self, Sparse, per_item(rows); scale_diagonal(rows, &a.offsets, &a.columns, factor, &mut a.values))
    }

    fn summarize(&self, a: &Csr) -> Result<RowSummary> {
        let (shift, teams) = row_teams(self, a);
        let vector = || self.unset(a.rows());
        let (mut diagonal, mut inverse, mut radius) = (vector()?, vector()?, vector()?);
        let (mut strongest, mut sum) = (vector()?, vector()?);
        launch!(self, Sparse, teams; summarize(
            a.rows(), shift, a, &mut diagonal, &mut inverse, &mut radius, &mut strongest, &mut sum,
        ))?;
        Ok(RowSummary { diagonal, inverse, radius, strongest, sum })
    }

    fn dominant_diagonal(&self, a: &Csr) -> Result<[Buffer<f64>; 2]> {
        let (shift, teams) = row_teams(self, a);
        let (rows, mut diagonal, mut inverse) = (a.rows(), self.unset(a.rows())?, self.unset(a.rows())?);
        launch!(self, Sparse, teams; dominant_diagonal(rows, shift, a, &mut diagonal, &mut inverse))?;
        Ok([diagonal, inverse])
    }

    fn energies(&self, ct: &Csr, a: &Csr, ghost_columns: &Buffer<u32>) -> Result<Energies> {
        let (rows, owned) = (ct.rows(), a.rows() - ghost_columns.len());
        let (mut diagonal, mut inverse, mut cancellation) = (self.unset(rows)?, self.unset(rows)?, self.unset(rows)?);
        launch!(self, Sparse, per_item(rows); energies(
            rows, ct, a, owned, ghost_columns, &mut diagonal, &mut inverse, &mut cancellation,
        ))?;
        Ok(Energies { diagonal, inverse, cancellation })
    }
}
