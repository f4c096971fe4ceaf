//! Sums over cells; see `kernels/cellwise.cu`.

use std::sync::Arc;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::{Counted, Memory, Real};
use halogrid_linalg::cellwise::{CellOps, Extras, LANES, Reach, Recipes, Slots, Sum};

use crate::Gpu;
use crate::driver::Grid;
use crate::launch::{Factors, launch, per_item};
use crate::memory::Buffer;
use crate::program::{GROUP_SIZE, Program, SLICE, WIDEST_LOAD};

/// The entries of [`Slots`], in which those that spill name their place in `owners`.
pub struct Table {
    entries: Buffer<u32>,
    owners: Buffer<u32>,
    stride: usize,
    owned: usize,
}

impl Counted for Table {
    fn count(&self) -> usize {
        self.owners.count()
    }
}

/// For the kernels that take no lanes any depth will do, and this one is the likeliest to be compiled.
fn program<T: Real, X: Real>() -> Program {
    Program::cellwise::<T, X>(WIDEST_LOAD / size_of::<T>())
}

impl CellOps for Gpu {
    type Table = Table;

    fn table(&self, slots: &Arc<Slots>) -> Result<Table> {
        let (owned, program) = (slots.layout.owned_len(), program::<f64, f64>());
        let (mut entries, mut counts) = (self.upload(slots.entries.as_flattened())?, self.zeros::<u32>(owned)?);
        let (count, grid) = (entries.count(), per_item(entries.count()));
        launch!(self, program, grid; count_spills(count, &entries, &mut counts))?;
        let ranges = self.scan(&counts)?;
        let (mut list, mut owners) = (self.unset::<u32>(ranges.total as usize)?, self.unset(ranges.total as usize)?);
        launch!(self, program, grid; list_spills(count, &entries, &ranges.offsets, &mut counts, &mut list))?;
        launch!(self, program, grid; place_spills(count, &ranges.offsets, &list, &mut entries, &mut owners))?;
        Ok(Table { entries, owners, stride: slots.stride, owned })
    }

    fn add_cells<T: Real, X: Real>(
        &self,
        &Sum { batches, data, recipes, from: (from, from_reach), to: (to, to_reach), rows, factor }: &Sum<Self, T>,
        x: &Buffer<X>,
        Extras { given, found, spills }: Extras<Self, T>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let Recipes { heads, steps, offsets, indices, values, room, widest } = recipes;
        let (lane_bytes, limit) = (room.max(&1) * size_of::<T>(), self.state().driver.description().shared_bytes);
        ensure_input!(
            lane_bytes <= limit,
            "a cell needs {lane_bytes} bytes of shared memory, and the device has {limit}; store the cells' matrices, \
             or use --device cpu"
        );
        let lanes = LANES.min(1 << (limit / lane_bytes).ilog2());
        let (depth, factor) = (lanes.min(WIDEST_LOAD / size_of::<T>()), Factors::<T, _>::new([factor]));
        let grid = Grid {
            groups: batches.count() * LANES / lanes,
            members: (widest * lanes / depth).next_multiple_of(SLICE).min(GROUP_SIZE),
            shared_bytes: (lanes * lane_bytes).next_multiple_of(WIDEST_LOAD),
            starts_early: false,
        };
        launch!(self, Program::cellwise::<T, X>(depth), grid; add_cells(
            (lanes / depth).ilog2(), batches, data, heads, steps, offsets, indices, values,
            &from.entries, &from.owners, from.stride, from.owned, from_reach as u32,
            &to.entries, to.stride, to.owned, to_reach as u32,
            rows, factor, x, given, found, &mut *spills, &mut *y,
        ))?;
        let count = if to_reach == Reach::Homes { 0 } else { to.count() };
        launch!(self, program::<T, X>(), per_item(count); add_spills(count, &to.owners, &*spills, rows, factor, y))
    }

    fn add_rows<T: Real, X: Real>(
        &self,
        rows: &Buffer<u32>,
        factor: f64,
        x: &Buffer<X>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let (count, factor) = (rows.count(), Factors::<T, _>::new([factor]));
        launch!(self, program::<T, X>(), per_item(count); add_rows(count, rows, factor, x, y))
    }

    fn clear<T: Real>(&self, y: &mut Buffer<T>) -> Result<()> {
        let count = y.count();
        launch!(self, program::<T, T>(), per_item(count); clear(count, y))
    }

    fn inverted(&self, factor: f64, x: &Buffer<f64>) -> Result<Buffer<f64>> {
        let (count, mut inverse) = (x.count(), self.unset(x.count())?);
        launch!(self, program::<f64, f64>(), per_item(count); invert(count, factor, x, &mut inverse))?;
        Ok(inverse)
    }
}
