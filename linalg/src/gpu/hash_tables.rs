//! The size of the hash tables in which a sparse product sums its rows, and of the teams that fill them.

use halogrid_gpu::{GROUP_SIZE, Gpu, Threads};

use super::RESIDENT_THREADS;
use super::program::SLICE;

/// The threads in a group, where teams can share one. They wait for each other before they write their rows.
const MEMBERS: usize = 64;
/// A warp probes as long as its unluckiest lane, so the first tables are sparse.
pub(super) const SLOTS_PER_ENTRY: f64 = 4.0;
const MOST_LOAD: f64 = 0.7;
/// The slots of a table for each lane of its team, and the most if further lanes would only be idle.
const LANE_SLOTS: usize = 8;
const MOST_LANE_SLOTS: usize = 16;
/// The memory for tables that do not fit shared memory.
const WORKSPACE_BYTES: usize = 1 << 28;
/// About the slots that the shared memory of a large GPU holds at once. With fewer, larger tables cost nothing.
const RESIDENT_SLOTS: usize = 1 << 21;
/// With up to this many rows, a product is bound by the time of one row, and a sample would double that.
pub(super) const FEW_ROWS: usize = 1 << 15;
/// The groups of a pass over a list, whose length only the GPU knows.
const LIST_GROUPS: usize = 4096;

/// The hash tables of a group, one for each of its teams.
pub(super) struct Tables {
    pub(super) slots: usize,
    pub(super) lanes: usize,
    teams: usize,
    /// Whether they are too large for shared memory.
    pub(super) spilled: bool,
}

impl Tables {
    /// Slots for this many `rows` that are likely to have a `length`, and seldom more than `most` entries. Few rows get
    /// more than they need, which costs them nothing and may save a pass.
    pub(super) fn slots_for(gpu: &Gpu, rows: usize, length: f64, most: f64) -> usize {
        let spare = (RESIDENT_SLOTS / rows.max(1)).min(3 * most as usize).min(gpu.shared_bytes() / 32);
        spare.max((SLOTS_PER_ENTRY * length) as usize)
    }

    /// For about this many `rows`, and for rows of `B` of this mean `length`.
    pub(super) fn new(gpu: &Gpu, slots: usize, rows: usize, length: f64) -> Self {
        // Narrow teams leave few lanes idle, but a large table needs a wide one, or shared memory would hold too few
        // threads.
        let useful = (length.ceil() as usize).next_power_of_two().max(slots / MOST_LANE_SLOTS).next_power_of_two();
        let wanted = (slots / LANE_SLOTS).max(RESIDENT_THREADS / rows.max(1)).next_power_of_two();
        let mut lanes = wanted.min(useful).min(if rows > FEW_ROWS { SLICE } else { GROUP_SIZE });
        loop {
            // An odd size starts neighbouring tables on different banks.
            let slots = slots.max(4 * lanes).max(8) | 1;
            let fitting = (gpu.shared_bytes() - 64) / (8 * Self { slots, lanes, teams: 1, spilled: false }.doubles());
            if fitting == 0 {
                return Self { slots, lanes: GROUP_SIZE, teams: 1, spilled: true };
            }
            let teams = if lanes > SLICE { 1 } else { (MEMBERS / lanes).min(1 << fitting.ilog2()) };
            if teams * lanes >= SLICE {
                return Self { slots, lanes, teams, spilled: false };
            }
            lanes *= 2;
        }
    }

    /// The most columns in a table. Probes grow long in a fuller one, and a step may add a column for each lane.
    pub(super) fn limit(&self) -> usize {
        ((MOST_LOAD * self.slots as f64) as usize).min(self.slots - self.lanes - 1)
    }

    /// The memory of all, in units of eight bytes.
    pub(super) fn doubles(&self) -> usize {
        (self.teams * (12 * self.slots + 4)).div_ceil(8)
    }

    /// Those of a `pass` over at most this many `rows`.
    pub(super) fn threads(&self, rows: usize, pass: usize) -> Threads {
        let most_groups = match (self.spilled, pass) {
            (true, _) => (WORKSPACE_BYTES / (8 * self.doubles())).clamp(1, LIST_GROUPS),
            (false, 0) => rows,
            (false, _) => LIST_GROUPS,
        };
        Threads {
            groups: rows.div_ceil(self.teams).min(most_groups),
            members: self.teams * self.lanes,
            shared_bytes: if self.spilled { 8 } else { 8 * self.doubles() },
            starts_early: false,
        }
    }
}
