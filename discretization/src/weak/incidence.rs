//! The matrix L from a rank's slots in a space to the coefficients of its cells, which holds the DOF transformations.

use std::borrow::Cow;
use std::cell::OnceCell;

use halogrid_cell::arrays::{GRAIN, tabulate};
use halogrid_comm::Result;
use halogrid_linalg::backend::{Memory, Order, SparseOps, VectorOps};
use halogrid_linalg::{Csr, Device, Vector, checked_entries};
use rayon::prelude::*;

use super::cells::{CellLayout, Cells, SHAPES};
use super::pass::PassOps;
use super::rows::{RowOps, Run};
use crate::{Field, Space};

/// It acts on each of some copies, which are interleaved in the slots.
pub(super) struct Incidence {
    space: Space,
    /// That of one copy.
    pub(super) cells: CellLayout,
    pub(super) local: Csr,
    transposed: OnceCell<Csr>,
}

/// The components of a field as a cell vector.
pub(super) struct CellVector {
    pub(super) layout: CellLayout,
    pub(super) values: Vector,
}

impl CellVector {
    pub(super) fn new(components: &[Field], cells: &Cells) -> Result<Self> {
        let (space, copies) = (components[0].space(), components.len());
        let slots = tabulate(copies * space.halo().slots(), |place| components[place % copies].slots()[place / copies]);
        Ok(Self {
            layout: CellLayout::new(&cells.by_shape, space.family(), space.order(), copies),
            values: Incidence::new(space, cells)?.gather(&cells.device.upload(&slots)?, copies)?,
        })
    }
}

impl Incidence {
    pub(super) fn new(space: &Space, cells: &Cells) -> Result<Self> {
        let (layout, slots) =
            (CellLayout::new(&cells.by_shape, space.family(), space.order(), 1), space.halo().slots());
        let local = if space.orientations().is_empty() {
            selection(&cells.device, &cell_slots(space, cells, &layout), slots)?
        } else {
            let rows = |cell: &u32| {
                let dofs = space.cell(*cell as usize);
                let terms = move |dof| dofs.transformation(dof).coefficient.iter();
                (0..dofs.slots.len())
                    .map(move |dof| terms(dof).map(move |&(other, factor)| (dofs.slots[other], factor)))
            };
            let runs = cells.by_shape.par_iter().flat_map(|own| own.par_chunks(GRAIN));
            Csr::from_runs(runs.map(|run| run.iter().flat_map(rows)), slots)?.upload(&cells.device)?
        };
        Ok(Self { space: space.clone(), cells: layout, local, transposed: OnceCell::new() })
    }

    pub(super) fn transposed(&self) -> Result<&Csr> {
        if let Some(known) = self.transposed.get() {
            return Ok(known);
        }
        let transposed = self.local.values.device().transpose(&self.local, self.local.column_count)?;
        Ok(self.transposed.get_or_init(|| transposed))
    }

    /// The rows of each shape that there is.
    fn runs(&self) -> impl Iterator<Item = Run> {
        let CellLayout { functions, starts, len, .. } = &self.cells;
        (0..SHAPES).filter(|&shape| functions[shape] > 0).map(move |shape| {
            let next = (shape + 1..SHAPES).find(|&next| functions[next] > 0);
            Run { first: starts[shape], end: next.map_or(*len, |next| starts[next]), functions: functions[shape] }
        })
    }

    /// The cell vector.
    pub(super) fn gather(&self, slots: &Vector, copies: usize) -> Result<Vector> {
        let device = slots.device();
        let mut values = device.unset(copies * self.cells.len)?;
        self.runs().try_for_each(|run| device.gather_cells(&self.local, run, copies, slots, &mut values))?;
        Ok(values)
    }

    /// Lᵀ times a cell vector.
    pub(super) fn scatter(&self, values: &Vector, copies: usize) -> Result<Vector> {
        let (device, transposed) = (values.device(), self.transposed()?);
        let mut slots = device.zeros(copies * transposed.rows())?;
        self.runs().try_for_each(|run| device.scatter_cells(transposed, run, copies, values, &mut slots))?;
        Ok(slots)
    }

    /// The matrix that has an entry for each pair of one of its slots and one of the `other`'s that lie in a common
    /// cell.
    pub(super) fn neighbours(&self, other: &Self, cells: &Cells) -> Result<Csr> {
        let (device, own) = (&cells.device, self.by_cells(cells)?);
        let others = (!std::ptr::eq(self, other)).then(|| other.by_cells(cells)).transpose()?;
        device.multiply(&device.transpose(&own, own.column_count)?, others.as_ref().unwrap_or(&own), 1, Order::Sorted)
    }

    /// The matrix that has a row with the slots of each cell.
    fn by_cells(&self, cells: &Cells) -> Result<Csr> {
        let (device, mut done) = (&cells.device, 0);
        let mut offsets = device.zeros(cells.places.len() + 1)?;
        for Run { first, end, functions } in self.runs() {
            let count = (end - first) / functions;
            device.tile(&[0], count + 1, [first as u32, functions as u32], done, &mut offsets)?;
            done += count;
        }
        let columns = match self.space.orientations() {
            [] => self.local.columns.try_clone()?,
            _ => device.upload(&cell_slots(&self.space, cells, &self.cells))?,
        };
        Ok(Csr { offsets, values: ones(device, columns.len())?, columns, column_count: self.local.column_count })
    }
}

/// The matrix whose row k has a single 1, in `columns[k]`.
pub(super) fn selection(device: &Device, columns: &[u32], column_count: usize) -> Result<Csr> {
    let count = checked_entries(columns.len() as u64)?;
    let mut offsets = device.unset(count + 1)?;
    device.tile(&[0], count + 1, [0, 1], 0, &mut offsets)?;
    Ok(Csr { offsets, columns: device.upload(columns)?, values: ones(device, count)?, column_count })
}

pub(super) fn ones(device: &Device, count: usize) -> Result<Vector> {
    let mut values = device.unset(count)?;
    device.scatter(&device.upload(&[1.0])?, Some(&device.zeros(count)?), None, 1, 0.0, &mut values).map(|()| values)
}

/// The slots of one cell after the other, in the order of a cell vector.
fn cell_slots<'a>(space: &'a Space, cells: &Cells, layout: &CellLayout) -> Cow<'a, [u32]> {
    if cells.by_shape.iter().filter(|own| !own.is_empty()).count() == 1
        && layout.functions.contains(&space.largest_cell())
    {
        return space.cell_slots()[..layout.len].into();
    }
    let mut columns = tabulate(layout.len, |_| 0);
    for (shape, cells) in cells.by_shape.iter().enumerate().filter(|(_, cells)| !cells.is_empty()) {
        let rows = columns[layout.starts[shape]..].par_chunks_mut(layout.functions[shape]).zip(cells);
        rows.for_each(|(row, &cell)| row.copy_from_slice(space.cell(cell as usize).slots));
    }
    columns.into()
}
