//! The numbers of a Gmsh file, in text or in binary, and long lists of records, which all threads read.

use halogrid_comm::Result;
use rayon::prelude::*;

use crate::mesh::Scanner;

/// A task reads a *run* of this many records.
const RUN: usize = 1 << 11;

/// So many runs for each thread are read before they are handed on.
const RUNS_PER_THREAD: usize = 16;

#[derive(Clone)]
pub(super) struct Input<'a> {
    pub(super) scanner: Scanner<'a>,
    pub(super) is_version_2: bool,
}

impl Input<'_> {
    /// Binary data begins right after the end of a line.
    pub(super) fn start_data(&mut self) {
        if self.scanner.binary {
            self.scanner.end_line();
        }
    }

    #[inline]
    pub(super) fn int(&mut self, wanted: &str) -> Result<i32> {
        if self.scanner.binary { self.scanner.raw(wanted).map(i32::from_le_bytes) } else { self.scanner.whole(wanted) }
    }

    /// A count, or the tag of a node or an element.
    #[inline(always)]
    pub(super) fn size(&mut self, wanted: &str) -> Result<u64> {
        match (self.scanner.binary, self.is_version_2) {
            (true, true) => self.scanner.raw(wanted).map(|bytes| u32::from_le_bytes(bytes).into()),
            (true, false) => self.scanner.raw(wanted).map(u64::from_le_bytes),
            (false, _) => self.scanner.whole(wanted),
        }
    }

    #[inline]
    pub(super) fn real(&mut self) -> Result<f64> {
        if self.scanner.binary {
            self.scanner.raw("a coordinate").map(f64::from_le_bytes)
        } else {
            self.scanner.number("a coordinate")
        }
    }

    pub(super) fn point(&mut self) -> Result<[f64; 3]> {
        let mut coordinate = || self.real().and_then(|x| self.scanner.finite(x));
        Ok([coordinate()?, coordinate()?, coordinate()?])
    }

    pub(super) fn count(&mut self, items: &str) -> Result<usize> {
        let count = self.size("a count")?;
        self.scanner.plausible(count, items)
    }

    /// A count, and that many tags. Their signs, which give orientations, are dropped.
    pub(super) fn tags(&mut self) -> Result<Vec<i32>> {
        (0..self.count("tags")?).map(|_| self.int("a tag").map(i32::saturating_abs)).collect()
    }

    pub(super) fn dimension(&self, dimension: i32) -> Result<usize> {
        match dimension {
            0..=3 => Ok(dimension as usize),
            _ => Err(self.scanner.unexpected(dimension.to_string().as_bytes(), "a dimension up to 3")),
        }
    }

    /// The number of blocks in a section of version 4.1. The totals after it are not needed.
    pub(super) fn blocks(&mut self) -> Result<usize> {
        let blocks = self.count("blocks")?;
        (0..3).try_for_each(|_| self.size("a count or a tag").map(drop))?;
        Ok(blocks)
    }

    /// The dimension and the tag of the entity that a block belongs to.
    pub(super) fn entity(&mut self) -> Result<(usize, i32)> {
        let dimension = self.int("a dimension")?;
        Ok((self.dimension(dimension)?, self.int("an entity's tag")?))
    }

    /// Reads `count` records, each of which has this many `bytes` in binary. `read` makes a piece of a given number
    /// of records. `keep` gets the pieces in order, and the number of records that will follow them.
    ///
    /// In text, a task finds its run by assuming a line for each record. A run counts only if it starts where the one
    /// before has ended, so any other layout gives the same pieces and the same errors, one run at a time.
    pub(super) fn records<P: Send>(
        &mut self,
        count: usize,
        bytes: usize,
        read: impl Fn(&mut Self, usize) -> Result<P> + Sync,
        mut keep: impl FnMut(Vec<P>, usize),
    ) -> Result<()> {
        let (mut left, mut runs_at_once) = (count, RUNS_PER_THREAD * rayon::current_num_threads());
        while left > 0 {
            let read_run = |run: usize| {
                let mut input = self.clone();
                input.scanner.skip_records(run * RUN, bytes);
                (input.scanner.next_item(), read(&mut input, RUN.min(left - run * RUN)), input)
            };
            let runs: Vec<_> = (0..left.div_ceil(RUN).min(runs_at_once)).into_par_iter().map(read_run).collect();
            let mut pieces = Vec::new();
            for (start, piece, end) in runs {
                if start != self.scanner.next_item() {
                    runs_at_once = 1;
                    break;
                }
                pieces.push(piece?);
                (*self, left) = (end, left.saturating_sub(RUN));
            }
            // A false count must not make anyone reserve much more than the file's size.
            keep(pieces, left.min(self.scanner.rest().len() / 8));
        }
        Ok(())
    }
}
