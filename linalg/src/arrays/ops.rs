//! The rank-local operations on a caller's arrays, and their body on the host.

use std::ops::Range;

use halogrid_comm::Result;
use rayon::prelude::*;

use crate::Cpu;
use crate::backend::Buffer;
use crate::cpu::blocks::by_entries;
use crate::cpu::{CHUNK, offsets_of, tabulate};

/// Columns as the caller gave them: signed integers of one 32-bit word, or of two.
pub struct Columns {
    /// Their bits, the low word first.
    pub words: Buffer<u32>,
    /// Whether they have 64 bits.
    pub is_wide: bool,
}

impl Columns {
    /// The number of entries.
    pub fn entries(&self) -> usize {
        if self.is_wide { self.words.len() / 2 } else { self.words.len() }
    }

    #[inline]
    pub(super) fn get(&self, entry: usize) -> i64 {
        match self.is_wide {
            true => i64::from(self.words[2 * entry]) | i64::from(self.words[2 * entry + 1]) << 32,
            false => i64::from(self.words[entry] as i32),
        }
    }
}

/// The map from the caller's column ids to slots, which are a rank's local column indices.
#[derive(Default)]
pub struct ColumnMap {
    /// These have the slots from 0.
    pub range: Range<u64>,
    /// Other ids, ascending, each with its slot.
    pub listed: Vec<(u64, u32)>,
}

/// How the caller's entries stand for the matrix's.
#[derive(Clone, Copy, PartialEq)]
pub struct Blocks {
    /// Each entry is a square block of this many rows.
    pub size: usize,
    /// Whether a block for each row's diagonal follows the entries' values.
    pub has_diagonal: bool,
    /// Whether a block's values go column by column.
    pub is_transposed: bool,
}

impl Blocks {
    /// Plain entries.
    pub const NONE: Self = Self { size: 1, has_diagonal: false, is_transposed: false };
}

/// Which of the caller's values make each entry of a matrix.
pub struct Sources {
    /// The values' places, in the order of the matrix's entries.
    pub places: Buffer<u32>,
    /// Where each entry's places start, if any has several.
    pub starts: Option<Buffer<u32>>,
}

/// Rows with ascending columns and no repeats.
#[allow(missing_docs)]
pub struct Sorted {
    pub offsets: Buffer<u32>,
    pub columns: Buffer<u32>,
    pub sources: Sources,
}

crate::operations! {
    /// What turns a caller's compressed rows into a matrix without their leaving the device.
    pub trait ArrayOps {
        /// Whether the offsets go from 0 to `entries` and never fall.
        fn offsets_are_sound(&self, offsets: &Buffer<u32>, entries: usize) -> Result<bool>;
        /// Each entry's slot, and in any order the columns of the entries that have none.
        fn slots(&self, columns: &Columns, slots: &ColumnMap) -> Result<(Buffer<u32>, Vec<i64>)>;
        /// Whether the slots rise in every row.
        fn rows_ascend(&self, offsets: &Buffer<u32>, slots: &Buffer<u32>) -> Result<bool>;
        /// The rows of single entries that the blocks make. Repeats keep the order of their values.
        fn sort_rows(&self, offsets: &Buffer<u32>, slots: &Buffer<u32>, blocks: Blocks)
        -> Result<Sorted>;
        /// Each entry's sum of its sources.
        fn sum_sources(&self, sources: &Sources, values: &Buffer<f64>) -> Result<Buffer<f64>>;
        /// The values `k`, `k + width`, and so on.
        fn component(&self, x: &Buffer<f64>, width: usize, k: usize) -> Result<Buffer<f64>>;
    }
}

impl ArrayOps for Cpu {
    fn offsets_are_sound(&self, offsets: &Buffer<u32>, entries: usize) -> Result<bool> {
        let has_ends = offsets.first() == Some(&0) && offsets.last() == Some(&(entries as u32));
        Ok(has_ends && offsets.par_windows(2).all(|row| row[0] <= row[1]))
    }

    fn slots(&self, columns: &Columns, ColumnMap { range, listed }: &ColumnMap) -> Result<(Buffer<u32>, Vec<i64>)> {
        let entries = (0..columns.entries()).into_par_iter();
        let slot = |id: u64| match range.contains(&id) {
            true => (id - range.start) as u32,
            false => listed.binary_search_by_key(&id, |known| known.0).map_or(u32::MAX, |at| listed[at].1),
        };
        let slots: Vec<u32> = entries.clone().map(|entry| slot(columns.get(entry) as u64)).collect();
        let others = entries.filter(|&entry| slots[entry] == u32::MAX).map(|entry| columns.get(entry)).collect();
        Ok((slots.into(), others))
    }

    fn rows_ascend(&self, offsets: &Buffer<u32>, slots: &Buffer<u32>) -> Result<bool> {
        Ok(offsets.par_windows(2).all(|row| slots[row[0] as usize..row[1] as usize].is_sorted_by(|a, b| a < b)))
    }

    fn sort_rows(&self, offsets: &Buffer<u32>, slots: &Buffer<u32>, blocks: Blocks) -> Result<Sorted> {
        let (size, nodes, entries) = (blocks.size, offsets.len() - 1, slots.len());
        let listed = |node: usize| offsets[node] as usize..offsets[node + 1] as usize;
        let length = |row| (listed(row / size).len() + usize::from(blocks.has_diagonal)) * size;
        let firsts = offsets_of((0..nodes * size).map(|row| length(row) as u32));
        // Each value's `(column, place)`.
        let mut keys = vec![(0, 0); firsts[nodes * size] as usize];
        by_entries(&firsts, CHUNK, &mut keys).for_each(|(rows, mut rest)| {
            for (row, keys) in rows.filter_map(|row| Some((row, rest.split_off_mut(..length(row))?))) {
                let (node, i) = (row / size, row % size);
                let own = listed(node).map(|entry| (slots[entry] as usize, entry)).chain([(node, entries + node)]);
                for (keys, (slot, entry)) in keys.chunks_exact_mut(size).zip(own) {
                    for (j, key) in keys.iter_mut().enumerate() {
                        let within = if blocks.is_transposed { j * size + i } else { i * size + j };
                        *key = ((slot * size + j) as u32, (entry * size * size + within) as u32);
                    }
                }
                keys.sort_unstable();
            }
        });

        // Where each column's run of repeats starts among the keys.
        let runs = |row: usize| {
            let (span, keys) = (firsts[row]..firsts[row + 1], &keys);
            span.clone().filter(move |&k| k == span.start || keys[k as usize].0 != keys[k as usize - 1].0)
        };
        let offsets = offsets_of(tabulate(nodes * size, |row| runs(row).count() as u32).into_iter());
        let distinct = offsets[nodes * size] as usize;
        let starts = (distinct < keys.len()).then(|| {
            let mut starts = tabulate(distinct + 1, |_| keys.len() as u32);
            by_entries(&offsets, CHUNK, &mut starts).for_each(|(rows, starts)| {
                starts.iter_mut().zip(rows.flat_map(runs)).for_each(|(start, run)| *start = run);
            });
            starts
        });
        let columns =
            tabulate(distinct, |entry| keys[starts.as_ref().map_or(entry, |starts| starts[entry] as usize)].0);
        let sources = Sources { places: tabulate(keys.len(), |k| keys[k].1).into(), starts: starts.map(Into::into) };
        Ok(Sorted { offsets: offsets.into(), columns: columns.into(), sources })
    }

    fn sum_sources(&self, Sources { places, starts }: &Sources, values: &Buffer<f64>) -> Result<Buffer<f64>> {
        let value = |&place: &u32| values[place as usize];
        let sum = |run: &[u32]| places[run[0] as usize..run[1] as usize].iter().map(value).sum();
        Ok(match starts {
            None => places.par_iter().map(value).collect(),
            Some(starts) => starts.par_windows(2).map(sum).collect(),
        })
    }

    fn component(&self, x: &Buffer<f64>, width: usize, k: usize) -> Result<Buffer<f64>> {
        Ok(x.par_chunks_exact(width).map(|node| node[k]).collect())
    }
}
