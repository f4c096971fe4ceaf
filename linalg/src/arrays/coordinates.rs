//! Groups coordinate entries by row.
//!
//! It is a stable counting sort in two steps, neither of which needs atomics. Each task deals its entries out to bands
//! of rows, and each band is then sorted in the cache.

use std::ops::Range;

use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;

use super::indices::Indices;
use crate::cpu::blocks::by_entries;
use crate::cpu::{CHUNK, offsets_of, tabulate};

/// There are at most this many bands, and tasks.
const BANDS: usize = 1024;
const TASKS: usize = 256;

/// The offsets of the `owned` rows, and the entries in their new order if they must move.
pub(super) fn sort_by_row(rows: Indices, entries: usize, owned: Range<u64>) -> Result<(Vec<u32>, Option<Vec<u32>>)> {
    ensure_input!(rows.len() == entries, "there are {} row indices for {entries} values", rows.len());
    let length = entries.div_ceil(TASKS).max(CHUNK);
    let tasks = Vec::from_iter((0..entries).step_by(length).map(|first| first..entries.min(first + length)));
    let stray_in = |task: &Range<usize>| {
        if rows.are_within(task.clone(), &owned) {
            return None;
        }
        task.clone().find(|&entry| !owned.contains(&(rows.get(entry) as u64)))
    };
    if let Some(entry) = tasks.par_iter().find_map_first(stray_in) {
        return Err(Error::Input(format!(
            "entry {entry} is in row {}, outside the rows {owned:?}; rows are global, and count from 0",
            rows.get(entry)
        )));
    }
    let row_of = |entry: usize| (rows.get(entry) as u64 - owned.start) as usize;
    let count = (owned.end - owned.start) as usize;
    if (1..entries).into_par_iter().with_min_len(CHUNK).all(|entry| row_of(entry - 1) <= row_of(entry)) {
        return Ok((tabulate(count + 1, |row| rows.count_below((owned.start + row as u64) as i64) as u32), None));
    }
    let shift = count.div_ceil(BANDS).next_power_of_two().ilog2();
    let (mut order, starts) = by_band(&tasks, count.div_ceil(1 << shift), |entry| row_of(entry) >> shift);

    let mut offsets = tabulate(count + 1, |_| 0);
    let bands = by_entries(&starts, 1, &mut order).zip(offsets[1..].par_chunks_mut(1 << shift));
    bands.for_each(|((band, order), ends)| {
        let within = |entry: u32| row_of(entry as usize) - (band.start << shift);
        let listed = Vec::from_iter(order.iter().map(|&entry| (within(entry) as u32, entry)));
        listed.iter().for_each(|&(row, _)| ends[row as usize] += 1);
        // Each row's end is its start at first, and moves on with its entries.
        let first = starts[band.start];
        ends.iter_mut().fold(first, |start, end| start + std::mem::replace(end, start));
        for (row, entry) in listed {
            order[(ends[row as usize] - first) as usize] = entry;
            ends[row as usize] += 1;
        }
    });
    Ok((offsets, Some(order)))
}

/// The entries of all tasks, ordered by band, and where each band starts.
fn by_band(tasks: &[Range<usize>], bands: usize, band_of: impl Fn(usize) -> usize + Sync) -> (Vec<u32>, Vec<u32>) {
    let counted = |task: &Range<usize>| {
        let mut counts = vec![0; bands];
        task.clone().for_each(|entry| counts[band_of(entry)] += 1);
        counts
    };
    let counts: Vec<Vec<u32>> = tasks.par_iter().map(counted).collect();
    let starts = offsets_of((0..bands).map(|band| counts.iter().map(|counts| counts[band]).sum()));

    let mut order = tabulate(starts[bands] as usize, |_| 0);
    let (mut rest, mut places) = (&mut order[..], Vec::from_iter(tasks.iter().map(|_| Vec::with_capacity(bands))));
    for band in 0..bands {
        for (places, counts) in places.iter_mut().zip(&counts) {
            places.push(rest.split_off_mut(..counts[band] as usize).unwrap_or_default().iter_mut());
        }
    }
    tasks.par_iter().zip(places).for_each(|(task, mut places)| {
        for entry in task.clone() {
            *places[band_of(entry)].next().expect("each entry has been counted") = entry as u32;
        }
    });
    (order, starts)
}
