//! The numbers of a Gmsh file, in text or in binary, and long lists of records, which all threads read.

use halogrid_comm::Result;
use rayon::prelude::*;

use crate::mesh::Scanner;
use crate::mesh::ids::Ids;

/// A task reads a *run* of this many records.
const RUN: usize = 1 << 11;

/// So many runs for each thread are read before they are handed on.
const RUNS_PER_THREAD: usize = 16;

#[derive(Clone)]
pub(super) struct Input<'a> {
    pub(super) scanner: Scanner<'a>,
    pub(super) version: Version,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Version {
    One,
    /// 2.0 to 2.2.
    Two,
    FourZero,
    FourOne,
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

    /// In binary it has eight bytes if it `is_long`, and else four.
    #[inline(always)]
    pub(super) fn unsigned(&mut self, is_long: bool, wanted: &str) -> Result<u64> {
        match (self.scanner.binary, is_long) {
            (true, false) => self.scanner.raw(wanted).map(|bytes| u32::from_le_bytes(bytes).into()),
            (true, true) => self.scanner.raw(wanted).map(u64::from_le_bytes),
            (false, _) => self.scanner.whole(wanted),
        }
    }

    /// The tag of a node or an element.
    #[inline(always)]
    pub(super) fn size(&mut self, wanted: &str) -> Result<u64> {
        self.unsigned(self.version == Version::FourOne, wanted)
    }

    /// The bytes of such a tag in binary.
    pub(super) fn tag_bytes(&self) -> usize {
        if self.version == Version::FourOne { 8 } else { 4 }
    }

    /// The index of the node whose tag comes next, in the element with this `number`.
    #[inline(always)]
    pub(super) fn node(&mut self, nodes: &Ids, number: u64) -> Result<u32> {
        let tag = self.size("a node's tag")?;
        let unknown = || self.scanner.error(format!("element {number} uses node {tag}; list that in `$Nodes` before"));
        nodes.index(tag).ok_or_else(unknown)
    }

    #[inline]
    pub(super) fn real(&mut self) -> Result<f64> {
        if self.scanner.binary {
            self.scanner.raw("a coordinate").map(f64::from_le_bytes)
        } else {
            self.scanner.real("a coordinate")
        }
    }

    pub(super) fn point(&mut self) -> Result<[f64; 3]> {
        let mut coordinate = || self.real().and_then(|x| self.scanner.finite(x));
        Ok([coordinate()?, coordinate()?, coordinate()?])
    }

    pub(super) fn count(&mut self, items: &str) -> Result<usize> {
        let count = self.unsigned(self.version > Version::Two, "a count")?;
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

    /// The number of blocks in a section of version 4. The totals after it are not needed.
    pub(super) fn blocks(&mut self) -> Result<usize> {
        let blocks = self.count("blocks")?;
        let totals = if self.version == Version::FourOne { 3 } else { 1 };
        (0..totals).try_for_each(|_| self.unsigned(true, "a count or a tag").map(drop))?;
        Ok(blocks)
    }

    /// The dimension and the tag of the entity that a block belongs to.
    pub(super) fn entity(&mut self) -> Result<(usize, i32)> {
        let mut pair = [self.int("an entity")?, self.int("an entity")?];
        if self.version == Version::FourZero {
            pair.reverse();
        }
        Ok((self.dimension(pair[0])?, pair[1]))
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
