//! Sums over cells; see `kernels/cellwise.cu`.

use std::sync::Arc;

use halogrid_comm::{Result, ensure_input};
use halogrid_gpu::{GROUP_SIZE, Gpu, Threads, launch, per_item, with_constants};
use halogrid_linalg::backend::{Buffer, Memory, Real};
use halogrid_linalg::gpu::{Factors, SLICE, scan};

use super::{
    ABSENT, BasisActions, CELL, COLUMN_BITS, CellOps, DATA, ElementRestriction, Extras, LANES, NEGATED, NOT_OWNER,
    Reach, Sum, Table,
};

/// The most bytes that a thread loads at once.
const WIDEST_LOAD: usize = 16;

/// The kernels for data of one precision and vectors of another, where a thread takes `depth` lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Program {
    values: &'static str,
    x: &'static str,
    depth: usize,
}

impl Program {
    fn cellwise<T: Real, X: Real>(depth: usize) -> Self {
        Self { values: T::C_NAME, x: X::C_NAME, depth }
    }
}

// SAFETY: each launch is in this file, and the tests run it against the body on the host.
#[allow(unsafe_code)]
unsafe impl halogrid_gpu::Program for Program {
    fn source(&self) -> String {
        with_constants(
            include_str!("../../../kernels/cellwise.cu"),
            &[
                ("T", &self.values),
                ("X", &self.x),
                ("DEPTH", &self.depth),
                ("LANES", &LANES),
                ("NEGATED", &NEGATED),
                ("NOT_OWNER", &NOT_OWNER),
                ("ABSENT", &format_args!("{ABSENT}u")),
                ("CELL", &CELL),
                ("DATA", &DATA),
                ("COLUMN_BITS", &COLUMN_BITS),
                ("OWNERS", &(Reach::Owners as u32)),
                ("SQUARES", &(Reach::Squares as u32)),
            ],
        )
    }
}

pub(crate) fn kernel_sources() -> impl Iterator<Item = String> {
    let double = [1, 2].map(|depth| [Program::cellwise::<f64, f32>(depth), Program::cellwise::<f64, f64>(depth)]);
    let all = [1, 2, 4].map(Program::cellwise::<f32, f32>).into_iter().chain(double.into_iter().flatten());
    all.map(|program| halogrid_gpu::Program::source(&program))
}

/// For the kernels that take no lanes any depth will do, and this one is the likeliest to be compiled.
fn program<T: Real, X: Real>() -> Program {
    Program::cellwise::<T, X>(WIDEST_LOAD / size_of::<T>())
}

impl CellOps for Gpu {
    fn table(&self, slots: &Arc<ElementRestriction>) -> Result<Table> {
        let (owned, program) = (slots.layout.owned_len(), program::<f64, f64>());
        let (mut entries, mut counts) = (self.upload(slots.entries.as_flattened())?, self.zeros::<u32>(owned)?);
        let (count, grid) = (entries.len(), per_item(entries.len()));
        launch!(self, program, grid; count_spills(count, &entries, &mut counts))?;
        let ranges = scan(self, &counts)?;
        let (mut list, mut owners) = (self.unset::<u32>(ranges.total as usize)?, self.unset(ranges.total as usize)?);
        launch!(self, program, grid; list_spills(count, &entries, &ranges.offsets, &mut counts, &mut list))?;
        launch!(self, program, grid; place_spills(count, &ranges.offsets, &list, &mut entries, &mut owners))?;
        Ok(Table { slots: slots.clone(), ends: Vec::new(), entries, owners })
    }

    fn add_cells<T: Real, X: Real>(
        &self,
        &Sum { batches, data, actions, from: (from, from_reach), to: (to, to_reach), rows, factor }: &Sum<T>,
        x: &Buffer<X>,
        Extras { given, found, spills }: Extras<T>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let BasisActions { heads, steps, offsets, indices, values, room, widest } = actions;
        let (lane_bytes, limit) = (room.max(&1) * size_of::<T>(), self.shared_bytes());
        ensure_input!(
            lane_bytes <= limit,
            "a cell needs {lane_bytes} bytes of shared memory, and the device has {limit}; store the cells' matrices, \
             or use --device cpu"
        );
        let lanes = LANES.min(1 << (limit / lane_bytes).ilog2());
        let (depth, factor) = (lanes.min(WIDEST_LOAD / size_of::<T>()), Factors::<T, _>::new([factor]));
        let grid = Threads {
            groups: batches.len() * LANES / lanes,
            members: (widest * lanes / depth).next_multiple_of(SLICE).min(GROUP_SIZE),
            shared_bytes: (lanes * lane_bytes).next_multiple_of(WIDEST_LOAD),
            starts_early: false,
        };
        launch!(self, Program::cellwise::<T, X>(depth), grid; add_cells(
            (lanes / depth).ilog2(), batches, data, heads, steps, offsets, indices, values,
            &from.entries, &from.owners, from.slots.stride, from.slots.layout.owned_len(), from_reach as u32,
            &to.entries, to.slots.stride, to.slots.layout.owned_len(), to_reach as u32,
            rows, factor, x, given, found, &mut *spills, &mut *y,
        ))?;
        let count = if to_reach == Reach::Owners { 0 } else { to.owners.len() };
        launch!(self, program::<T, X>(), per_item(count); add_spills(count, &to.owners, &*spills, rows, factor, y))
    }

    fn add_rows<T: Real, X: Real>(
        &self,
        rows: &Buffer<u32>,
        factor: f64,
        x: &Buffer<X>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let (count, factor) = (rows.len(), Factors::<T, _>::new([factor]));
        launch!(self, program::<T, X>(), per_item(count); add_rows(count, rows, factor, x, y))
    }

    fn inverted(&self, factor: f64, x: &Buffer<f64>) -> Result<Buffer<f64>> {
        let (count, mut inverse) = (x.len(), self.unset(x.len())?);
        launch!(self, program::<f64, f64>(), per_item(count); invert(count, factor, x, &mut inverse))?;
        Ok(inverse)
    }
}
