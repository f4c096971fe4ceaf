//! Looking at a matrix; see `kernels/classify.cu`.

use halogrid_comm::Result;
use halogrid_gpu::{GROUP_SIZE, Gpu, Results, Threads, launch, per_item};

use super::program::Program;
use super::{MAX_PARTS, row_teams};
use crate::Csr;
use crate::backend::{Buffer, Memory};
use crate::classify::{ClassifyOps, KINDS, RowClasses, Tally, Thresholds};

impl ClassifyOps for Gpu {
    fn classify_rows(
        &self,
        a: &Csr,
        first: u64,
        ghost_ids: &Buffer<u64>,
        scale: Option<&Buffer<f64>>,
        thresholds: Thresholds,
    ) -> Result<RowClasses> {
        let (rows, (shift, teams)) = (a.rows(), row_teams(self, a));
        let grid = Threads { groups: teams.groups.min(MAX_PARTS), ..teams };
        let (mut kinds, mut sizes) = (self.unset(rows)?, self.unset(rows)?);
        let mut tallies = self.unset::<[f64; KINDS + 6]>(grid.groups)?;
        launch!(self, Program::Classify, grid; classify_rows(
            rows, shift, a, first, ghost_ids, scale, thresholds.fixed, thresholds.balanced,
            &mut kinds, &mut sizes, &mut tallies,
        ))?;
        let group_for_each = per_item((KINDS + 6) * GROUP_SIZE);
        launch!(self, Program::Classify, group_for_each; join_tallies(grid.groups, &tallies, Results))?;
        let [sums @ .., a, b, c, d] = self.results::<[f64; KINDS + 6]>(1)?[0];
        Ok(RowClasses { kinds, sizes, tally: Tally { sums, maxima: [a, b, c, d] } })
    }

    fn row_factors(&self, classes: &RowClasses, wanted: u32, power: u32, signed: u32) -> Result<Buffer<f64>> {
        let (rows, mut factors) = (classes.kinds.len(), self.unset(classes.kinds.len())?);
        launch!(self, Program::Classify, per_item(rows); row_factors(
            rows, &classes.kinds, &classes.sizes, wanted, power, signed, &mut factors,
        ))?;
        Ok(factors)
    }

    fn scale_and_eliminate(&self, a: &Csr, factors: &Buffer<f64>, diagonal: f64) -> Result<Csr> {
        let (rows, (shift, teams)) = (a.rows(), row_teams(self, a));
        let (mut offsets, mut columns, mut values) =
            (self.unset(rows + 1)?, self.unset(a.entries())?, self.unset(a.entries())?);
        offsets.copy_from(0, &a.offsets, 0..rows + 1)?;
        launch!(self, Program::Classify, teams; scale_and_eliminate(
            rows, shift, a, factors, diagonal, &mut columns, &mut values,
        ))?;
        Ok(Csr { offsets, columns, values, column_count: a.column_count })
    }

    fn balanced_pieces(&self, a: &Csr, kinds: &Buffer<u32>) -> Result<Vec<u32>> {
        let (rows, (shift, teams)) = (a.rows(), row_teams(self, a));
        let (mut parents, mut labels) = (self.unset::<u32>(rows)?, self.unset(rows)?);
        let (mut is_held, mut any_floats) = (self.zeros::<u32>(rows)?, self.zeros::<u32>(1)?);
        launch!(self, Program::Classify, per_item(rows); first_links(rows, a, &mut parents))?;
        launch!(self, Program::Classify, per_item(rows); find_roots(rows, &mut parents, &mut labels))?;
        launch!(self, Program::Classify, teams; hook(rows, shift, a, &labels, &mut parents))?;
        launch!(self, Program::Classify, per_item(rows); find_roots(rows, &mut parents, &mut labels))?;
        launch!(self, Program::Classify, teams; unite(rows, shift, a, &labels, &mut parents))?;
        launch!(self, Program::Classify, per_item(rows); hold_pieces(
            rows, &mut parents, kinds, &mut labels, &mut is_held,
        ))?;
        launch!(self, Program::Classify, per_item(rows); drop_held(rows, &is_held, &mut labels, &mut any_floats))?;
        if any_floats.download()? == [0] { Ok(Vec::new()) } else { labels.download() }
    }

    fn are_equal(&self, x: &Buffer<u32>, y: &Buffer<u32>) -> Result<bool> {
        let mut any_differs = self.zeros::<u32>(1)?;
        launch!(self, Program::Classify, per_item(x.len()); compare(x.len(), x, y, &mut any_differs))?;
        Ok(any_differs.download()? == [0])
    }
}
