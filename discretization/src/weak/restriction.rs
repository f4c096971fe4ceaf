//! The element restriction of a field: the matrix R that takes its unknowns to a cell vector.
//!
//! It holds the DOF transformations and the constraints of hanging nodes, so a load is `Rᵀb` and a matrix `RᵀKR` on any
//! mesh and any ranks. The copies of an unknown follow each other, as AMG needs them.

use std::ops::Range;

use halogrid_comm::{Halo, Layout, Result};
use halogrid_linalg::{Matrix, PackedMatrix, Rows};
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use super::Unknown;
use super::cells::{CellLayout, Cells};
use crate::Space;
use crate::element::Orientation;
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
        let is_free =
            Vec::from_iter((0..layout.owned_len()).map(|k| !is_fixed(k) && space.masters(k / copies).is_empty()));
        let in_cells = CellLayout::new(&cells.by_shape, space.family(), space.order(), *copies);

        let upload = |blocks, more: usize| {
            Matrix::from_slots(&Layout::new(space.comm(), in_cells.len + more)?, &halo, blocks)?.upload(&cells.device)
        };
        let all = upload(rows(space, *copies, cells, |_| true), 0)?;
        let (mut blocks, mut identity) = (rows(space, *copies, cells, |column| !is_fixed(column)), Rows::default());
        for column in (0..is_free.len()).filter(|&column| !is_free[column]) {
            identity.push_distinct(&mut vec![(column as u32, 1.0)]);
        }
        let held = identity.entries();
        blocks.push(identity);
        let free = upload(blocks, held)?;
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

/// The rows of R, with the columns that are kept.
fn rows(space: &Space, copies: usize, cells: &Cells, is_kept: impl Fn(usize) -> bool + Sync) -> Vec<Rows<u32>> {
    let runs = Vec::from_iter(cells.by_shape.iter().flat_map(|cells| cells.chunks(RUN)));
    let blocks = runs.into_par_iter().map(|run| {
        let count = run.len() * copies * space.cell(run[0] as usize).slots.len();
        let (mut block, mut entries) = (Rows::with_capacity(count, count), Vec::new());
        for dofs in run.iter().map(|&cell| space.cell(cell as usize)) {
            let is_plain = dofs.orientation == Orientation::default() && space.constraints().is_none();
            for (copy, dof) in (0..copies as u32).flat_map(|copy| (0..dofs.slots.len()).map(move |dof| (copy, dof))) {
                if is_plain {
                    entries.push((dofs.slots[dof], 1.0));
                } else {
                    for &(other, factor) in &dofs.transformation(dof).coefficient {
                        let masters = space.masters_or_itself(dofs.slots[other]);
                        entries.extend(masters.map(|(slot, weight)| (slot, factor * weight)));
                    }
                }
                if entries.len() > 1 {
                    entries = merged(entries);
                }
                entries.retain_mut(|(slot, _)| {
                    *slot = *slot * copies as u32 + copy;
                    is_kept(*slot as usize)
                });
                block.push_distinct(&mut entries);
            }
        }
        block
    });
    blocks.collect()
}
