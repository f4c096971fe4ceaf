//! Lists in which a few of the cells have entries, such as those at a boundary.

use halogrid_cell::arrays::{GRAIN, tabulate};
use rayon::prelude::*;

/// An entry that belongs to a cell.
pub(super) trait InCell: Sync {
    fn cell(&self) -> u32;
}

/// A list that is ordered by cell. The cells are cut into about as many equal runs as it has entries, and a search looks
/// only at the entries of one run.
pub(super) struct ByCell<T> {
    entries: Vec<T>,
    /// Where the entries of each run start, and where those of the last one end.
    starts: Vec<u32>,
    /// A run has 2 to this power of cells.
    shift: u32,
}

impl<T: InCell> ByCell<T> {
    pub(super) fn new(entries: Vec<T>) -> Self {
        let cells = entries.last().map_or(0, |entry| entry.cell() as usize + 1);
        let shift = (cells / entries.len().max(1)).max(1).ilog2();
        let is_before = |entry: &T, run: usize| (entry.cell() as usize) < run << shift;
        let mut starts = tabulate(cells.div_ceil(1 << shift) + 1, |_| 0);
        starts.par_chunks_mut(GRAIN).enumerate().for_each(|(chunk, starts)| {
            let mut next = entries.partition_point(|entry| is_before(entry, chunk * GRAIN));
            for (run, start) in (chunk * GRAIN..).zip(starts) {
                next += entries[next..].iter().take_while(|entry| is_before(entry, run)).count();
                *start = next as u32;
            }
        });
        Self { entries, starts, shift }
    }

    pub(super) fn all(&self) -> &[T] {
        &self.entries
    }

    /// The entries of one cell.
    #[inline]
    pub(super) fn of(&self, cell: u32) -> &[T] {
        let run = (cell >> self.shift) as usize;
        let Some(&[start, end]) = self.starts.get(run..run + 2) else { return &[] };
        let near = &self.entries[start as usize..end as usize];
        let from = &near[near.partition_point(|entry| entry.cell() < cell)..];
        &from[..from.iter().take_while(|entry| entry.cell() == cell).count()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl InCell for u32 {
        fn cell(&self) -> u32 {
            *self
        }
    }

    #[test]
    fn each_cell_finds_all_its_entries_and_no_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, cells) in [(0, 5), (1, 1), (3, 1000), (100, 64), (100, 999), (9000, 20_000)] {
            let mut entries = Vec::from_iter((0..count).map(|_| random.u32(..cells)));
            entries.sort_unstable();
            let list = ByCell::new(entries.clone());
            for cell in (0..2 * cells).step_by(1 + count / 1000) {
                assert_eq!(list.of(cell), Vec::from_iter(entries.iter().copied().filter(|&own| own == cell)));
            }
        }
    }
}
