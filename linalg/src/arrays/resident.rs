//! A caller's compressed rows on a device. Kernels check them, and they are downloaded only to describe a fault.

use halogrid_comm::{Comm, Halo, Layout, Result};

use super::indices::Indices;
use super::ops::{ArrayOps, Blocks, ColumnMap, Columns};
use super::pattern::{Pattern, check_values};
use super::{checked_offsets, on_rank};
use crate::backend::{Buffer, Device};
use crate::matrix::slot_in;
use crate::{Matrix, checked_entries};

/// Whether all these row offsets are zero.
pub fn has_no_entries(offsets: &Buffer<u32>) -> Result<bool> {
    offsets.device().offsets_are_sound(offsets, 0)
}

/// Rows of blocks with valid offsets, whose columns are in the caller's own numbering.
pub struct Compressed {
    device: Device,
    offsets: Buffer<u32>,
    columns: Columns,
    own: ColumnMap,
    slots: Buffer<u32>,
    ghosts: Vec<i64>,
}

impl Compressed {
    /// Checks the offsets, and finds the ghost columns. `own` holds the caller's ids of this rank's rows.
    pub fn new(device: &Device, comm: &Comm, offsets: Buffer<u32>, columns: Columns, own: ColumnMap) -> Result<Self> {
        let entries = columns.entries();
        if !device.offsets_are_sound(&offsets, entries)? {
            let offsets = offsets.download()?;
            checked_offsets(Indices::I32(bytemuck::cast_slice(&offsets)), entries)
                .map_err(|error| on_rank(comm, error))?;
        }
        let (slots, mut ghosts) = device.slots(&columns, &own)?;
        ghosts.sort_unstable();
        ghosts.dedup();
        Ok(Self { device: device.clone(), offsets, columns, own, slots, ghosts })
    }

    /// The columns that are not this rank's rows, ascending.
    pub fn ghosts(&self) -> &[i64] {
        &self.ghosts
    }

    /// The first entry with one of those columns, and its row on this rank.
    pub fn find(&self, ghost: i64) -> Result<(usize, usize)> {
        let columns = Columns { words: self.columns.words.download()?.into(), is_wide: self.columns.is_wide };
        let entry = (0..self.slots.len()).take_while(|&entry| columns.get(entry) != ghost).count();
        Ok((entry, self.offsets.download()?.partition_point(|&start| start as usize <= entry) - 1))
    }

    /// The matrix, given for each ghost its place among the rows of all ranks. Collective.
    pub fn into_matrix(
        self,
        comm: &Comm,
        ghost_ids: &[u64],
        blocks: Blocks,
        values: Buffer<f64>,
    ) -> Result<(Pattern, Matrix)> {
        let Self { device, offsets, columns, mut own, mut slots, ghosts } = self;
        check_values(comm, &values, checked_entries(values.len() as u64)?)?;
        let (layout, size) = (Layout::new(comm, (offsets.len() - 1) * blocks.size)?, blocks.size as u64);
        let halo = Halo::covering(&layout, ghost_ids.iter().flat_map(|id| size * id..size * (id + 1)))?;
        if !ghosts.is_empty() {
            let slot = |id| slot_in(&halo, size * id) / size as u32;
            own.listed.extend(ghosts.iter().zip(ghost_ids).map(|(&ghost, id)| (ghost as u64, slot(id))));
            own.listed.sort();
            slots = device.slots(&columns, &own)?.0;
        }
        drop(columns);
        Pattern::of_rows(&device, &layout, halo, [offsets, slots], blocks, values)
    }
}
