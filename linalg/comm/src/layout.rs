//! Who owns which global ids.

use std::ops::Range;
use std::sync::Arc;

use crate::{Comm, Result, ensure_input};

/// Global ids `0..global_len`, of which each rank owns a contiguous range, perhaps an empty one.
#[derive(Clone)]
pub struct Layout {
    comm: Comm,
    starts: Arc<[u64]>,
}

impl Layout {
    /// The most ids that one rank may own. Local ids are 32-bit, and ghosts need some of them.
    pub const MAX_OWNED: usize = i32::MAX as usize;

    /// Gives this rank `owned` ids, after those of the lower ranks.
    #[track_caller]
    pub fn new(comm: &Comm, owned: usize) -> Result<Self> {
        let mut starts = vec![0];
        for (rank, count) in comm.all_gather(vec![owned as u64])?.into_iter().enumerate() {
            ensure_input!(
                count <= Self::MAX_OWNED as u64,
                "rank {rank} would own {count} items, more than the limit of {}; use more ranks",
                Self::MAX_OWNED
            );
            starts.push(starts[rank] + count);
        }
        Ok(Self { comm: comm.clone(), starts: starts.into() })
    }

    /// The ranks that share the ids.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// The ids that `rank` owns.
    #[inline]
    pub fn range_of(&self, rank: usize) -> Range<u64> {
        self.starts[rank]..self.starts[rank + 1]
    }

    /// The ids that this rank owns.
    #[inline]
    pub fn owned(&self) -> Range<u64> {
        self.range_of(self.comm.rank())
    }

    /// How many ids this rank owns.
    pub fn owned_len(&self) -> usize {
        let owned = self.owned();
        (owned.end - owned.start) as usize
    }

    /// How many ids there are on all ranks.
    pub fn global_len(&self) -> u64 {
        self.starts[self.comm.size()]
    }

    /// The rank that owns `id`.
    pub fn owner(&self, id: u64) -> usize {
        self.starts.partition_point(|&start| start <= id) - 1
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.starts == other.starts
    }
}
