//! Matrices and values that were made cell by cell, taken to the unknowns that do not hang.

use std::collections::HashMap;
use std::mem::replace;

use halogrid_comm::{Halo, Result};
use halogrid_linalg::{Matrix, Twofold};
use rayon::prelude::*;

use super::Essential;
use super::hanging::{Combination, Constraints, merged, to_owners};
use crate::form::Totals;

impl Constraints {
    /// The (slot, value) of a matrix's row times P. Slots may repeat.
    fn spread(&self, halo: &Halo, matrix: &Matrix, row: usize) -> impl Iterator<Item = (u32, f64)> {
        matrix.row(row).filter_map(|(id, value)| Some((halo.slot(id)?, value))).flat_map(|(slot, value)| {
            let masters = self.of(slot as usize);
            let itself = masters.is_empty().then_some((slot, value));
            itself.into_iter().chain(masters.iter().map(move |&(master, weight)| (master, value * weight)))
        })
    }
}

impl Essential {
    /// Takes a system that was assembled cell by cell to the unknowns that do not hang.
    pub(crate) fn constrain_system(&self, matrix: Matrix, lift: &[f64], totals: &mut [Totals]) -> Result<Matrix> {
        let (halo, layout) = (self.space.halo(), self.space.layout());
        let Some(constraints) = self.space.constraints() else { return Ok(matrix) };
        let is_free = |slot: u32| !self.is_fixed[slot as usize];
        let free = |row| {
            constraints
                .spread(halo, &matrix, row)
                .filter(|term| is_free(term.0))
                .map(|(slot, value)| (halo.id(slot), value))
        };
        totals.par_iter_mut().enumerate().filter(|&(row, _)| is_free(row as u32)).for_each(|(row, totals)| {
            let fixed = constraints.spread(halo, &matrix, row).filter(|term| !is_free(term.0));
            fixed.for_each(|(slot, value)| totals.eliminate(value, lift[slot as usize]));
        });

        let hangs = |row: usize| !constraints.of(row).is_empty();
        let shares = totals.par_iter_mut().enumerate().filter(|&(row, _)| hangs(row)).flat_map_iter(|(row, totals)| {
            let (entries, Totals { load, sum }) = (merged(free(row)), replace(totals, Totals::FIXED));
            constraints.of(row).iter().filter(|term| is_free(term.0)).map(move |&(master, weight)| {
                let totals = [load, sum].map(|total| total.times(weight)).map(|total| (total.head, total.tail));
                let entries = Vec::from_iter(entries.iter().map(|&(id, value)| (id, weight * value)));
                (halo.id(master), (totals, entries))
            })
        });
        let mut added = HashMap::<usize, Combination>::new();
        for (row, (share, entries)) in to_owners(layout, shares.collect())? {
            let [load, sum] = share.map(|(head, tail)| Twofold { head, tail });
            totals[row].load += load;
            totals[row].sum += sum;
            added.entry(row).or_default().extend(entries);
        }
        Matrix::from_fn(layout, layout, |row, entries| match is_free(row as u32) && !hangs(row) {
            true => entries.extend(free(row).chain(added.get(&row).into_iter().flatten().copied())),
            false => entries.push((halo.id(row as u32), 1.0)),
        })
    }

    /// Takes a map from `source` into this space, with `width` rows an unknown, to those that do not hang.
    pub(crate) fn constrain_transfer(&self, matrix: Matrix, width: usize, source: &Self) -> Result<Matrix> {
        let halo = source.space.halo();
        let (Some(rows), Some(columns)) = (self.space.constraints(), source.space.constraints()) else {
            return Ok(matrix);
        };
        Matrix::from_fn(matrix.row_layout(), halo.layout(), |row, entries| {
            if rows.of(row / width).is_empty() {
                let free = columns.spread(halo, &matrix, row).filter(|term| !source.is_fixed[term.0 as usize]);
                *entries = merged(free.map(|(slot, value)| (halo.id(slot), value)));
            }
        })
    }
}
