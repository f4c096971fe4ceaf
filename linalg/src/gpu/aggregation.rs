//! The steps of smoothed aggregation; see `kernels/aggregation.cu`.

use std::iter::repeat;

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, launch, per_item};

use super::program::LONG_ROW;
use super::program::Program::Aggregation;
use super::{Scan, row_teams, scan, teams_for, unfilled, unset_rows};
use crate::aggregation::{AggregationOps, Roots};
use crate::backend::{Buffer, Memory, RowSummary};
use crate::{Csr, checked_entries};

/// Rounds of the search for roots before the first look at its state, and between later ones.
const FIRST_ROUNDS: usize = 11;
const LATER_ROUNDS: usize = 3;

impl AggregationOps for Gpu {
    fn strong_part(&self, a: &Csr, strongest: &Buffer<f64>, most: usize) -> Result<Option<Csr>> {
        let ((shift, teams), rows) = (row_teams(self, a), a.rows());
        let (mut counts, mut dropped) = (self.unset(rows)?, self.unset::<f64>(rows)?);
        let mut is_kept = self.unset::<u8>(a.entries())?;
        launch!(self, Aggregation, teams; count_strong(
            rows, shift, a, strongest, &mut is_kept, &mut counts, &mut dropped,
        ))?;
        let lengths = scan(self, &counts)?;
        if lengths.total > most as u64 {
            return Ok(None);
        }
        let mut part = unset_rows(self, lengths, a.column_count)?;
        launch!(self, Aggregation, teams; fill_strong(rows, shift, a, &is_kept, &dropped, &mut part))?;
        Ok(Some(part))
    }

    fn side_by_side(&self, a: &Csr, b: &Csr) -> Result<Csr> {
        let ((shift, teams), rows) = (row_teams(self, a), a.rows());
        let entries = checked_entries((a.entries() + b.entries()) as u64)?;
        let mut c = unfilled(self, rows, entries, a.column_count.max(b.column_count))?;
        launch!(self, Aggregation, teams; side_by_side(rows, shift, a, b, &mut c))?;
        Ok(c)
    }

    fn label_cores(&self, a: &Csr, strongest: &Buffer<f64>, roots: Roots) -> Result<Buffer<u32>> {
        let ((shift, teams), rows) = (row_teams(self, a), a.rows());
        let (mut listed, mut counts, mut keys) =
            (self.unset::<u32>(a.entries())?, self.unset(rows)?, self.unset::<u32>(rows)?);
        launch!(self, Aggregation, teams; mutual_links(
            rows, shift, a, strongest, roots == Roots::MostLinked, &mut listed, &mut counts, &mut keys,
        ))?;

        // Few entries are mutual, so the rounds run on a graph of those alone.
        let Scan { offsets, total, largest } = scan(self, &counts)?;
        let length = if largest as usize > LONG_ROW { largest.into() } else { total as f64 / rows.max(1) as f64 };
        let ((shift, teams), mut links) = (teams_for(self, rows, length), self.unset::<u32>(total as usize)?);
        launch!(self, Aggregation, teams; pack_links(rows, shift, &offsets, &a.offsets, &listed, &mut links))?;
        drop((listed, counts));

        let mut nearby = self.zeros::<u32>(rows)?;
        for rounds in [FIRST_ROUNDS].into_iter().chain(repeat(LATER_ROUNDS)) {
            let mut any_open = self.zeros::<u32>(1)?;
            for round in 1..=rounds {
                let flag = (round == rounds).then_some(&mut any_open);
                launch!(self, Aggregation, teams; spread_keys(rows, shift, &offsets, &links, &keys, &mut nearby))?;
                launch!(self, Aggregation, teams; decide_keys(
                    rows, shift, &offsets, &links, &nearby, &mut keys, flag,
                ))?;
            }
            if any_open.download()? == [0] {
                break;
            }
        }
        let mut labels = nearby;
        launch!(self, Aggregation, teams; label_cores(rows, shift, &offsets, &links, &keys, &mut labels))?;
        Ok(labels)
    }

    fn spread_labels(&self, a: &Csr, strongest: &Buffer<f64>, labels: &Buffer<u32>) -> Result<Buffer<u32>> {
        let (shift, teams) = row_teams(self, a);
        let (rows, mut spread) = (a.rows(), self.unset(a.rows())?);
        launch!(self, Aggregation, teams; spread_labels(rows, shift, a, strongest, labels, &mut spread))?;
        Ok(spread)
    }

    fn number_aggregates(&self, strongest: &Buffer<f64>, labels: &Buffer<u32>) -> Result<(Buffer<u32>, usize)> {
        let (rows, mut aggregates) = (labels.len(), self.unset(labels.len())?);
        launch!(self, Aggregation, per_item(rows); flag_roots(rows, strongest, labels, &mut aggregates))?;
        let numbers = scan(self, &aggregates)?;
        launch!(self, Aggregation, per_item(rows); number_aggregates(
            rows, strongest, labels, &numbers.offsets, &mut aggregates,
        ))?;
        Ok((aggregates, numbers.total as usize))
    }

    fn smooth_prolongation(
        &self,
        a: &Csr,
        summary: &RowSummary,
        aggregates: &Buffer<u32>,
        columns: usize,
        omega: f64,
        longest: usize,
    ) -> Result<Csr> {
        let ((shift, teams), RowSummary { diagonal, strongest, sum, .. }) = (row_teams(self, a), summary);
        let (rows, mut counts) = (a.rows(), self.unset(a.rows())?);
        launch!(self, Aggregation, teams; count_prolongation(
            rows, shift, a, strongest, aggregates, longest, &mut counts,
        ))?;
        let mut p = unset_rows(self, scan(self, &counts)?, columns)?;
        launch!(self, Aggregation, teams; fill_prolongation(
            rows, shift, a, strongest, aggregates, longest, diagonal, sum, omega, &mut p,
        ))?;
        Ok(p)
    }

    fn strengths(&self, a: &Csr, summary: &RowSummary, least_sum: f64) -> Result<Buffer<u8>> {
        let ((shift, teams), RowSummary { inverse, strongest, sum, .. }) = (row_teams(self, a), summary);
        let (rows, mut strengths) = (a.rows(), self.unset(a.entries())?);
        launch!(self, Aggregation, teams; note_strengths(
            rows, shift, a, inverse, strongest, sum, least_sum, &mut strengths,
        ))?;
        Ok(strengths)
    }

    fn weakened_rows(&self, a: &Csr, summary: &RowSummary, strengths: &Buffer<u8>) -> Result<usize> {
        let ((shift, teams), RowSummary { inverse, strongest, sum, .. }) = (row_teams(self, a), summary);
        let (rows, mut count) = (a.rows(), self.zeros::<u32>(1)?);
        launch!(self, Aggregation, teams; count_weakened(
            rows, shift, a, inverse, strongest, sum, strengths, &mut count,
        ))?;
        Ok(count.download()?[0] as usize)
    }
}
