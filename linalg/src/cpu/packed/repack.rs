//! New values in an old arrangement, which saves the sorting and hashing of packing.

use std::array::from_fn;

use rayon::prelude::*;

use super::packer::{LONGEST_RUN, merge_values};
use super::{BLOCK, Block, Packed, Run, SLICE, Tile};
use crate::backend::{Real, Scaling};
use crate::cpu::blocks::Scratch;
use crate::csr::Csr;

impl<T: Real> Packed<T> {
    /// `a` has the pattern that this was packed from.
    pub(in crate::cpu) fn with_values(&self, a: &Csr, scaling: &Scaling) -> Self {
        let (pool, new_row) = (Scratch::default(), || vec![0.0; a.column_count]);
        let blocks = self
            .0
            .par_iter()
            .enumerate()
            .map(|(index, block)| pool.with(new_row, |dense| block.with_values(index * BLOCK, a, scaling, dense)));
        Self(blocks.collect())
    }
}

impl Packed<f64> {
    /// With a factor for each row.
    pub(in crate::cpu) fn rescaled<T: Real>(&self, factors: &[f64]) -> Packed<T> {
        Packed(
            self.0.par_iter().zip(factors.par_chunks(BLOCK)).map(|(block, factors)| block.rescaled(factors)).collect(),
        )
    }
}

impl Block<f64> {
    fn rescaled<T: Real>(&self, factors: &[f64]) -> Block<T> {
        let mut by_slice = [[0.0; SLICE]; BLOCK / SLICE];
        self.ranks
            .iter()
            .zip(factors)
            .for_each(|(&rank, &factor)| by_slice.as_flattened_mut()[usize::from(rank)] = factor);
        let mut values = Vec::new();
        let tiles = self.tiles.iter().map(|tile| {
            values.clear();
            let runs = Vec::from_iter(tile.runs.iter().map(|&run| {
                let (slots, factors) = (usize::from(run.slots), by_slice[usize::from(run.slice)]);
                let scaled = |slot: &[f64; SLICE]| from_fn(|lane| T::round_from(factors[lane] * slot[lane]));
                values.extend(tile.values[run.first_value as usize..][..slots].iter().map(scaled));
                Run { first_value: merge_values(&mut values, slots), ..run }
            }));
            Tile { columns: tile.columns.clone(), runs, places: tile.places.clone(), values: values.clone() }
        });
        Block { tiles: tiles.collect(), ranks: self.ranks.clone() }
    }
}

impl<T: Real> Block<T> {
    /// Spreads each row's share of a run over `dense`, from where its slots pick by their columns.
    fn with_values(&self, first: usize, a: &Csr, scaling: &Scaling, dense: &mut [f64]) -> Self {
        let mut rows = vec![0; self.ranks.len()];
        (first..).zip(&self.ranks).for_each(|(row, &rank)| rows[usize::from(rank)] = row);
        let (mut slice, mut next) = (0, 0);
        let tiles = self.tiles.iter().map(|Tile { columns, runs, places, .. }| {
            let (mut values, mut left) = (Vec::with_capacity(places.len()), &places[..]);
            let runs = Vec::from_iter(runs.iter().map(|&run| {
                let (slots, start) = (usize::from(run.slots), values.len());
                let done = if run.slice == slice { next } else { 0 };
                (slice, next) = (run.slice, done + LONGEST_RUN);
                let places = left.split_off(..slots).unwrap_or_default();
                values.resize(start + slots, [T::zeroed(); SLICE]);
                for (lane, &row) in (0..SLICE).zip(&rows[SLICE * usize::from(slice)..]) {
                    let span = a.span(row);
                    let entries = span.end.min(span.start + done)..span.end.min(span.start + done + slots);
                    let given = a.columns[entries.clone()].iter().zip(&a.values[entries]);
                    given.for_each(|(&column, &value)| dense[column as usize] = value);
                    let of_row = scaling.rows.map_or(1.0, |factors| factors[row]);
                    for (places, values) in places.iter().zip(&mut values[start..]) {
                        if let Some(&column) = columns.get(places.of(lane)) {
                            let of_column = scaling.columns.map_or(1.0, |factors| factors[column as usize]);
                            values[lane] = T::round_from(of_row * dense[column as usize] * of_column);
                        }
                    }
                }
                Run { first_value: merge_values(&mut values, slots), ..run }
            }));
            values.shrink_to_fit();
            Tile { columns: columns.clone(), runs, places: places.clone(), values }
        });
        Self { tiles: tiles.collect(), ranks: self.ranks.clone() }
    }
}
