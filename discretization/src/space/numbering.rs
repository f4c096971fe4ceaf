//! The global numbering of a space's unknowns.
//!
//! The *owning cell* of an entity is the first owned cell that contains it. Unknowns are numbered in the order of
//! their owning cells, so they are as local as the cells are, and a run of cells owns a run of rows.

use std::mem::replace;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_comm::{Halo, Layout, Result};
use halogrid_linalg::Cpu;
use halogrid_linalg::backend::Memory;
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use super::Space;
use super::hanging::Constraints;
use crate::element::{Element, Family, Orientation};

/// The fewest cells that are worth a task.
const GRAIN: usize = 1024;

pub(super) struct Numbering {
    pub(super) halo: Halo,
    /// Cell c is the owning cell of the slots from `starts[c]` to `starts[c + 1]`.
    pub(super) starts: Vec<u32>,
    /// The slots of each local cell, in rows of `stride`.
    pub(super) slots: Vec<u32>,
    pub(super) stride: usize,
    /// How many unknowns a cell of each shape has.
    pub(super) lengths: [usize; Shape::ALL.len()],
    /// For each local cell; empty if no element needs them.
    pub(super) orientations: Vec<Orientation>,
    pub(super) constraints: Option<Constraints>,
}

/// Walks over the entities that have unknowns.
struct Entities<'a> {
    mesh: &'a Mesh,
    family: Family,
    order: usize,
    /// The dimensions that have unknowns on some rank.
    dimensions: Vec<usize>,
}

/// A number for each local entity of each dimension.
type ByEntity = [Vec<AtomicU32>; 4];

impl Entities<'_> {
    #[inline]
    fn element(&self, cell: usize) -> &'static Element {
        Element::get(self.family, self.mesh.shape(cell), self.order)
    }

    /// Calls `visit(dimension, entity, the cell's unknowns on it)`.
    #[inline]
    fn of(&self, cell: usize, mut visit: impl FnMut(usize, usize, Range<usize>)) {
        let (element, itself) = (self.element(cell), [cell as u32]);
        for &d in &self.dimensions {
            let is_cell = d == self.mesh.dimension();
            let entities = if is_cell { &itself } else { self.mesh.cell_entities(cell, d) };
            for (&entity, dofs) in entities.iter().zip(&element.entity_dofs[d]) {
                visit(d, entity as usize, dofs.clone());
            }
        }
    }

    fn filled(&self, value: u32) -> ByEntity {
        std::array::from_fn(|d| {
            let count = if self.dimensions.contains(&d) { self.mesh.entities(d).slots() } else { 0 };
            (0..count).into_par_iter().with_min_len(GRAIN).map(|_| AtomicU32::new(value)).collect()
        })
    }

    fn owned_cells(&self) -> impl IndexedParallelIterator<Item = usize> + use<> {
        (0..self.mesh.cells().layout().owned_len()).into_par_iter().with_min_len(GRAIN)
    }

    /// The owning cell of each owned entity, and `u32::MAX` for ghosts.
    fn owning_cells(&self) -> ByEntity {
        let owning_cells = self.filled(u32::MAX);
        let mut owned = [0; 4];
        self.dimensions.iter().for_each(|&d| owned[d] = self.mesh.entities(d).layout().owned_len());
        self.owned_cells().for_each(|cell| {
            self.of(cell, |d, entity, _| {
                if entity < owned[d] && owning_cells[d][entity].load(Relaxed) > cell as u32 {
                    owning_cells[d][entity].fetch_min(cell as u32, Relaxed);
                }
            });
        });
        owning_cells
    }

    /// Gives the ghost entities their first slots, from the ids that their owners chose.
    fn number_ghosts(&self, layout: &Layout, owning_cells: &ByEntity, firsts: &ByEntity) -> Result<Halo> {
        let mut ids = Vec::new();
        for &d in &self.dimensions {
            let ghosts = self.mesh.entities(d).fetch(|entity| {
                let mut count = 0;
                self.of(owning_cells[d][entity].load(Relaxed) as usize, |dimension, other, dofs| {
                    count += if (dimension, other) == (d, entity) { dofs.len() as u64 } else { 0 };
                });
                (layout.owned().start + u64::from(firsts[d][entity].load(Relaxed)), count)
            })?;
            let owned = self.mesh.entities(d).layout().owned_len();
            for (first, (id, count)) in firsts[d][owned..].iter().zip(ghosts) {
                first.store((layout.owned_len() + ids.len()) as u32, Relaxed);
                ids.extend(id..id + count);
            }
        }
        Halo::covering(layout, ids)
    }

    fn orientations(&self) -> Vec<Orientation> {
        let (mesh, vertices) = (self.mesh, self.mesh.entities(0));
        let orient = |cell| {
            let mut ids = [0; 8];
            ids.iter_mut().zip(mesh.cell_entities(cell, 0)).for_each(|(id, &v)| *id = vertices.id(v));
            self.element(cell).orientation(&ids)
        };
        (0..mesh.cells().slots()).into_par_iter().with_min_len(GRAIN).map(orient).collect()
    }
}

impl Numbering {
    pub(super) fn new(mesh: &Mesh, family: Family, order: usize, is_skeleton: bool) -> Result<Self> {
        let elements: Vec<_> = shapes(mesh)?.map(|shape| Element::get(family, shape, order)).collect();
        let has_dofs =
            |&d: &usize| elements.iter().flat_map(|element| &element.entity_dofs[d]).any(|dofs| !dofs.is_empty());
        let dimensions = (0..mesh.dimension() + usize::from(!is_skeleton)).filter(has_dofs).collect();
        let entities = Entities { mesh, family, order, dimensions };

        let owning_cells = entities.owning_cells();
        let owns = |cell, d: usize, entity: usize| owning_cells[d][entity].load(Relaxed) == cell as u32;
        let counts = entities.owned_cells().map(|cell| {
            let mut count = 0;
            entities.of(cell, |d, entity, dofs| {
                count += if owns(cell, d, entity) { dofs.len() } else { 0 };
            });
            count as u32
        });
        let mut starts: Vec<u32> = counts.chain([0]).collect();
        let owned = accumulate(&mut starts);
        let layout = Layout::new(mesh.comm(), owned)?;

        let firsts = entities.filled(0);
        entities.owned_cells().filter(|&cell| starts[cell] < starts[cell + 1]).for_each(|cell| {
            let mut next = starts[cell];
            entities.of(cell, |d, entity, dofs| {
                if owns(cell, d, entity) {
                    firsts[d][entity].store(next, Relaxed);
                    next += dofs.len() as u32;
                }
            });
        });
        let halo = entities.number_ghosts(&layout, &owning_cells, &firsts)?;

        let mut lengths = [0; Shape::ALL.len()];
        for element in &elements {
            lengths[element.shape as usize] = if is_skeleton { element.boundary_len() } else { element.len() };
        }
        let stride = lengths.into_iter().fold(1, usize::max);
        let bytes = size_of::<u32>() * stride * mesh.cells().slots() + size_of::<f64>() * owned;
        mesh.comm().ensure_memory(bytes as f64, &format!("a field in {family} of order {order}"))?;
        let mut slots = Cpu.zeros(stride * mesh.cells().slots())?.into_vec()?;
        slots.par_chunks_mut(stride).with_min_len(GRAIN).enumerate().for_each(|(cell, row)| {
            entities.of(cell, |d, entity, dofs| {
                let first = firsts[d][entity].load(Relaxed);
                dofs.zip(first..).for_each(|(dof, slot)| row[dof] = slot);
            });
        });
        let is_oriented = elements.iter().any(|element| element.needs_orientation());
        let orientations = if is_oriented { entities.orientations() } else { Vec::new() };
        Ok(Self { halo, starts, slots, stride, lengths, orientations, constraints: None })
    }
}

impl Space {
    /// The slots of a local cell's unknowns.
    #[inline]
    pub(crate) fn slots_of(&self, cell: usize) -> &[u32] {
        let Numbering { slots, stride, lengths, .. } = &*self.numbering;
        &slots[cell * stride..][..lengths[self.mesh.shape(cell) as usize]]
    }
}

/// Replaces each count by the sum of those before it, and returns the sum of all.
pub(super) fn accumulate(counts: &mut [u32]) -> usize {
    const CHUNK: usize = 1 << 16;
    let sum = |counts: &[u32]| counts.iter().map(|&count| count as usize).sum();
    let mut firsts: Vec<usize> = counts.par_chunks(CHUNK).map(sum).collect();
    let total = firsts.iter_mut().fold(0, |first, sum| first + replace(sum, first));
    counts.par_chunks_mut(CHUNK).zip(firsts).for_each(|(counts, first)| {
        counts.iter_mut().fold(first, |start, count| start + replace(count, start as u32) as usize);
    });
    total
}

/// The shapes of the cells on any rank.
pub(crate) fn shapes(mesh: &Mesh) -> Result<impl Iterator<Item = Shape> + use<>> {
    let cells = (0..mesh.cells().slots()).into_par_iter().with_min_len(GRAIN);
    let here = cells.map(|cell| 1u32 << mesh.shape(cell) as u32).reduce(|| 0, |a, b| a | b);
    let anywhere = mesh.comm().all_reduce(here, |a, b| a | b)?;
    Ok(Shape::ALL.into_iter().filter(move |&shape| anywhere >> shape as u32 & 1 == 1))
}
