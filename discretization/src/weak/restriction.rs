//! The element restriction of a field: the matrix R that takes its unknowns to a cell vector.
//!
//! It holds the DOF transformations and the constraints of hanging nodes, so a load is `Rᵀb` and a matrix `RᵀKR` on any
//! mesh and any ranks. The copies of an unknown follow each other, as AMG needs them.

use std::borrow::Cow;
use std::ops::Range;

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Halo, Layout, Result};
use halogrid_linalg::backend::{Memory, Order, SparseOps, VectorOps};
use halogrid_linalg::{Csr, Device, Matrix, PackedMatrix, Rows, checked_entries};
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use super::Unknown;
use super::cells::{CellLayout, Cells};
use super::pass::PassOps;
use crate::Space;
use crate::space::{Essential, merged};

/// The cells of a task.
const RUN: usize = 2048;

pub(super) struct Restriction {
    pub(super) layout: Layout,
    /// Where this rank's unknowns are among those of all fields.
    pub(super) range: Range<usize>,
    pub(super) cells: CellLayout,
    /// For each copy.
    pub(super) essential: Vec<Essential>,
    /// For each owned unknown, whether it neither is fixed nor hangs.
    pub(super) is_free: Vec<bool>,
    pub(super) gather: PackedMatrix,
    pub(super) scatter: PackedMatrix,
    /// R without the columns that are not free. Below it is a row of the identity for each of those that this rank owns,
    /// through which a matrix gets their diagonal.
    pub(super) free: Matrix,
    pub(super) free_transposed: Matrix,
}

impl Restriction {
    /// For a field whose unknowns come after `start` others, with the boundaries on which each copy is fixed. Collective.
    pub(super) fn new(field: &Unknown, fixed_on: &[Vec<Boundary>], start: usize, cells: &Cells) -> Result<Self> {
        let Unknown { space, copies, .. } = field;
        let essential = fixed_on.iter().map(|own| Essential::new(space, own)).collect::<Result<Vec<_>>>()?;
        let layout = Layout::new(space.comm(), copies * space.layout().owned_len())?;
        let width = *copies as u64;
        let halo = Halo::covering(&layout, space.halo().ghosts().iter().flat_map(|id| width * id..width * (id + 1)))?;
        let is_fixed = |column: usize| essential[column % copies].is_fixed[column / copies];
        let owned = (0..layout.owned_len()).into_par_iter();
        let is_free: Vec<_> = owned.map(|k| !is_fixed(k) && space.masters(k / copies).is_empty()).collect();
        let in_cells = CellLayout::new(&cells.by_shape, space.family(), space.order(), *copies);

        let (device, rows) = (&cells.device, Layout::new(space.comm(), in_cells.len)?);
        let is_plain = space.orientations().is_empty() && space.constraints().is_none();
        let all = if space.comm().all_reduce(is_plain, |a, b| a && b)? {
            Matrix::new(&rows, halo.clone(), selection(device, &columns(space, cells, &in_cells), halo.slots())?)
        } else {
            Matrix::from_slots(&rows, &halo, weighted_rows(space, *copies, cells))?.upload(device)?
        };

        // A fixed unknown gets a column past the last, which the transpose leaves out.
        let count = halo.slots();
        let kept: Vec<_> = (0..count).into_par_iter().map(|k| if is_fixed(k) { count } else { k } as u32).collect();
        let mask = device.transpose(&selection(device, &kept, count + 1)?, count)?;
        let held = (0..is_free.len()).filter(|&column| !is_free[column]).map(|column| [(column as u32, 1.0)]);
        let free = device.multiply(all.local(), &mask, 1, Order::Sorted)?.with_rows(&Csr::from_rows(held, count)?)?;
        let free = Matrix::new(&Layout::new(space.comm(), free.rows())?, halo, free);
        Ok(Self {
            range: start..start + layout.owned_len(),
            layout,
            cells: in_cells,
            essential,
            is_free,
            gather: PackedMatrix::new(&all)?,
            scatter: PackedMatrix::new(&all.transpose()?)?,
            free_transposed: free.transpose()?,
            free,
        })
    }
}

/// The matrix whose row k has a single 1, in `columns[k]`.
pub(super) fn selection(device: &Device, columns: &[u32], column_count: usize) -> Result<Csr> {
    let count = checked_entries(columns.len() as u64)?;
    let (mut offsets, mut values) = (device.unset(count + 1)?, device.unset(count)?);
    device.tile(&[0], count + 1, [0, 1], 0, &mut offsets)?;
    device.scatter(&device.upload(&[1.0])?, Some(&device.zeros(count)?), None, 1, 0.0, &mut values)?;
    Ok(Csr { offsets, columns: device.upload(columns)?, values, column_count })
}

/// The column of each row of R, if no unknown is transformed or hangs.
fn columns<'a>(space: &'a Space, cells: &Cells, layout: &CellLayout) -> Cow<'a, [u32]> {
    let copies = layout.copies;
    if copies == 1
        && cells.by_shape.iter().filter(|own| !own.is_empty()).count() == 1
        && layout.functions.contains(&space.largest_cell())
    {
        return space.cell_slots()[..layout.len].into();
    }
    let mut columns = tabulate(layout.len, |_| 0);
    for (shape, cells) in cells.by_shape.iter().enumerate().filter(|(_, cells)| !cells.is_empty()) {
        let functions = layout.functions[shape];
        columns[layout.starts[shape]..].par_chunks_mut(copies * functions).zip(cells).for_each(|(rows, &cell)| {
            for (rows, copy) in rows.chunks_mut(functions).zip(0..) {
                let slots = space.cell(cell as usize).slots;
                rows.iter_mut().zip(slots).for_each(|(column, slot)| *column = slot * copies as u32 + copy);
            }
        });
    }
    columns.into()
}

/// The rows of R in general.
fn weighted_rows(space: &Space, copies: usize, cells: &Cells) -> Vec<Rows<u32>> {
    let runs = Vec::from_iter(cells.by_shape.iter().flat_map(|cells| cells.chunks(RUN)));
    let blocks = runs.into_par_iter().map(|run| {
        let count = run.len() * copies * space.cell(run[0] as usize).slots.len();
        let (mut block, mut entries) = (Rows::with_capacity(count, count), Vec::new());
        for dofs in run.iter().map(|&cell| space.cell(cell as usize)) {
            for (copy, dof) in (0..copies as u32).flat_map(|copy| (0..dofs.slots.len()).map(move |dof| (copy, dof))) {
                for &(other, factor) in &dofs.transformation(dof).coefficient {
                    let masters = space.masters_or_itself(dofs.slots[other]);
                    entries.extend(masters.map(|(slot, weight)| (slot * copies as u32 + copy, factor * weight)));
                }
                if entries.len() > 1 {
                    entries = merged(entries);
                }
                block.push_distinct(&mut entries);
            }
        }
        block
    });
    blocks.collect()
}
