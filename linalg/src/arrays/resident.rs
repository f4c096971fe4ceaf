//! A caller's compressed rows on a device. Kernels find faults; only to name one do arrays come to the host.

use halogrid_comm::{Comm, Halo, Layout, Result};

use super::indices::Indices;
use super::ops::{ArrayOps, Blocks, Columns, Slots};
use super::pattern::{Pattern, check_values};
use super::{checked_offsets, on_rank};
use crate::backend::Counted;
use crate::matrix::slot_in;
use crate::{Cpu, Matrix, checked_entries};

/// Rows of blocks with sound offsets, whose columns are in the caller's own numbering.
pub struct Compressed<B: ArrayOps> {
    backend: B,
    offsets: B::Buffer<u32>,
    columns: Columns<B>,
    own: Slots,
    slots: B::Buffer<u32>,
    ghosts: Vec<i64>,
}

impl<B: ArrayOps> Compressed<B> {
    /// `own` holds the caller's ids of this rank's rows.
    pub fn new(backend: &B, comm: &Comm, offsets: B::Buffer<u32>, columns: Columns<B>, own: Slots) -> Result<Self> {
        let entries = columns.words.count() >> u8::from(columns.is_wide);
        if !backend.offsets_are_sound(&offsets, entries)? {
            let offsets = backend.download(&offsets)?;
            checked_offsets(Indices::I32(bytemuck::cast_slice(&offsets)), entries)
                .map_err(|error| on_rank(comm, error))?;
        }
        let (slots, mut ghosts) = backend.slots(&columns, &own)?;
        ghosts.sort_unstable();
        ghosts.dedup();
        Ok(Self { backend: backend.clone(), offsets, columns, own, slots, ghosts })
    }

    /// The columns that are not this rank's rows, ascending.
    pub fn ghosts(&self) -> &[i64] {
        &self.ghosts
    }

    /// The first entry with one of those columns, and its row on this rank.
    pub fn find(&self, ghost: i64) -> Result<(usize, usize)> {
        let columns =
            Columns::<Cpu> { words: self.backend.download(&self.columns.words)?, is_wide: self.columns.is_wide };
        let entry = (0..self.slots.count()).take_while(|&entry| columns.get(entry) != ghost).count();
        Ok((entry, self.backend.download(&self.offsets)?.partition_point(|&start| start as usize <= entry) - 1))
    }

    /// The matrix, given for each ghost its place among the rows of all ranks. Collective.
    pub fn into_matrix(
        self,
        comm: &Comm,
        ghost_ids: &[u64],
        blocks: Blocks,
        values: B::Buffer<f64>,
    ) -> Result<(Pattern<B>, Matrix<B>)> {
        let Self { backend, offsets, columns, mut own, mut slots, ghosts } = self;
        check_values(&backend, comm, &values, checked_entries(values.count() as u64)?)?;
        let (layout, size) = (Layout::new(comm, (offsets.count() - 1) * blocks.size)?, blocks.size as u64);
        let halo = Halo::covering(&layout, ghost_ids.iter().flat_map(|id| size * id..size * (id + 1)))?;
        if !ghosts.is_empty() {
            let slot = |id| slot_in(&halo, size * id) / size as u32;
            own.listed.extend(ghosts.iter().zip(ghost_ids).map(|(&ghost, id)| (ghost as u64, slot(id))));
            own.listed.sort();
            slots = backend.slots(&columns, &own)?.0;
        }
        drop(columns);
        Pattern::of_rows(&backend, &layout, halo, [offsets, slots], blocks, values)
    }
}
