//! Numbers the fine entities from their hosts, with no search.
//!
//! A fine entity belongs to the owner of its host. Those in one host are consecutive, and hosts
//! follow the order of their *lead* cells, so that entities near in space are near in number.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::Connectivity;
use halogrid_comm::{Halo, Layout, Result};
use rayon::prelude::*;

use super::template::{CornerSet, Host, MAX_ENTITIES, MAX_HOSTED, Template, entities_of};
use crate::buckets::{atomics, lower};
use crate::{Mesh, Shape};

/// Cells are counted and numbered in runs of this many.
const RUN: usize = 1 << 12;

/// The slot of a cell's entity, which may be the cell itself.
#[inline]
fn slot_of(mesh: &Mesh, cell: usize, d: usize, index: usize) -> usize {
    if d == mesh.dimension() { cell } else { mesh.cell_entities(cell, d)[index] as usize }
}

/// For each local cell, a set of its entities, as bits like [`Host::bit`]. For an owned cell, these are the entities
/// that it *leads*, which this rank owns and no earlier cell contains. For a ghost cell, they are the entities that it
/// shares with owned cells.
pub(super) fn roles(mesh: &Mesh) -> Vec<u32> {
    let owned_cells = mesh.cells().layout().owned_len();
    let first_cells = |d| {
        let first = atomics(mesh.entities(d).slots(), u32::MAX);
        (0..owned_cells).into_par_iter().for_each(|cell| {
            mesh.cell_entities(cell, d).iter().for_each(|&entity| lower(&first[entity as usize], cell as u32));
        });
        (first, mesh.entities(d).layout().owned_len())
    };
    let first_cells: Vec<_> = (0..mesh.dimension()).map(first_cells).collect();
    let role = |cell| {
        let has = |(d, index): (usize, usize)| {
            let Some((first, owned)) = first_cells.get(d) else { return cell < owned_cells };
            let entity = slot_of(mesh, cell, d, index);
            let first = first[entity].load(Relaxed);
            if cell < owned_cells { first == cell as u32 && entity < *owned } else { first != u32::MAX }
        };
        entities_of(mesh.shape(cell)).enumerate().map(|(bit, entity)| u32::from(has(entity)) << bit).sum::<u32>()
    };
    (0..mesh.cells().slots()).into_par_iter().map(role).collect()
}

/// The hosts of fine entities of dimension `d` that an owned cell leads.
pub(super) fn led_hosts(shape: Shape, role: u32, d: usize) -> impl Iterator<Item = &'static Host> {
    Template::of(shape, 0).hosts[d].iter().filter(move |host| role & host.bit != 0)
}

/// The fine entities of one dimension.
///
/// An owned entity's *position* is its slot. A ghost host reserves [`MAX_HOSTED`] positions after
/// those, of which only the ones in local cells get a slot.
pub(crate) struct Numbering {
    d: usize,
    pub(crate) stride: usize,
    owned: u32,
    /// For each dimension from `d` up, the first position in each coarse entity.
    firsts: Vec<Vec<AtomicU32>>,
    ghost_slots: Vec<u32>,
}

impl Numbering {
    /// Collective. `ghosts` are the (parent, embedding) of the fine ghost cells.
    pub(super) fn new(coarse: &Mesh, d: usize, roles: &[u32], ghosts: &[(u32, u8)]) -> Result<(Self, Halo)> {
        let roles = &roles[..coarse.cells().layout().owned_len()];
        let led_in = |run: usize| {
            let cells = run * RUN..roles.len().min((run + 1) * RUN);
            cells.flat_map(|cell| led_hosts(coarse.shape(cell), roles[cell], d).map(move |host| (cell, host)))
        };
        let runs = (0..roles.len().div_ceil(RUN)).into_par_iter();
        let mut starts: Vec<usize> = runs.map(|run| led_in(run).map(|(_, host)| host.anchors.len()).sum()).collect();
        let owned = starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let layout = Layout::new(coarse.comm(), owned)?;

        let host_halos = Vec::from_iter((d..=coarse.dimension()).map(|d| coarse.entities(d)));
        let firsts: Vec<_> = host_halos.iter().map(|hosts| atomics(hosts.slots(), 0)).collect();
        starts.into_par_iter().enumerate().for_each(|(run, start)| {
            led_in(run).fold(start, |next, (cell, host)| {
                let slot = slot_of(coarse, cell, host.dimension, host.index);
                firsts[host.dimension - d][slot].store(next as u32, Relaxed);
                next + host.anchors.len()
            });
        });
        let mut first_ids = Vec::new();
        for (hosts, firsts) in host_halos.iter().zip(&firsts) {
            let ids = hosts.fetch(|slot| layout.owned().start + u64::from(firsts[slot].load(Relaxed)))?;
            for (first, id) in firsts[hosts.layout().owned_len()..].iter().zip(ids) {
                first.store((owned + first_ids.len() * MAX_HOSTED) as u32, Relaxed);
                first_ids.push(id);
            }
        }
        let ghost_slots = vec![u32::MAX; first_ids.len() * MAX_HOSTED];
        let mut numbering = Self { d, stride: coarse.stride(d), owned: owned as u32, firsts, ghost_slots };

        // Every ghost entity lies in a ghost cell: one of its owner's.
        let positions_in = |&(parent, embedding): &(u32, u8)| {
            let (template, child) = Template::embedded(coarse.shape(parent as usize), embedding);
            let positions = numbering.positions(coarse, parent as usize, template);
            child.entities[d].iter().map(move |&entity| positions[usize::from(entity)] as usize)
        };
        let used: Vec<_> = ghosts.par_iter().flat_map_iter(positions_in).collect();
        let mut ids = Vec::new();
        for ghost in used.into_iter().filter_map(|position| position.checked_sub(owned)) {
            if numbering.ghost_slots[ghost] == u32::MAX {
                numbering.ghost_slots[ghost] = (owned + ids.len()) as u32;
                ids.push(first_ids[ghost / MAX_HOSTED] + (ghost % MAX_HOSTED) as u64);
            }
        }
        Ok((numbering, Halo::covering(&layout, ids)?))
    }

    /// The positions of the template's entities in a coarse cell. Inside an edge or a face they
    /// follow the global ids of their anchors, on which all cells and ranks agree.
    fn positions(&self, coarse: &Mesh, cell: usize, template: &Template) -> [u32; MAX_ENTITIES] {
        let order = if self.d > 0 { corner_order(coarse, cell) } else { Default::default() };
        let key = |anchor: CornerSet| {
            let (first, rest) = (anchor.trailing_zeros(), anchor & anchor.wrapping_sub(1));
            order[first as usize] | order[rest.trailing_zeros() as usize]
        };
        let mut positions = [0; MAX_ENTITIES];
        let mut next = 0;
        for host in &template.hosts[self.d] {
            let slot = slot_of(coarse, cell, host.dimension, host.index);
            let first = self.firsts[host.dimension - self.d][slot].load(Relaxed);
            let hosted = &mut positions[next..][..host.anchors.len()];
            next += hosted.len();
            if hosted.len() == 1 || host.dimension == coarse.dimension() {
                hosted.iter_mut().zip(first..).for_each(|(position, value)| *position = value);
                continue;
            }
            let mut keys = [CornerSet::MAX; 4];
            keys.iter_mut().zip(&host.anchors).for_each(|(entry, &anchor)| *entry = key(anchor));
            for (position, own) in hosted.iter_mut().zip(keys) {
                *position = first + keys.iter().filter(|&&other| other < own).count() as u32;
            }
        }
        positions
    }

    /// The entities of the fine cells with these parents and embeddings.
    pub(crate) fn connectivity(&self, coarse: &Mesh, parents: &[u32], embeddings: &[u8]) -> Connectivity {
        let stride = self.stride;
        let fill_siblings = |first: usize, rows: &mut [u32]| {
            let (parent, shape) = (parents[first] as usize, coarse.shape(parents[first] as usize));
            let positions = self.positions(coarse, parent, Template::embedded(shape, embeddings[first]).0);
            for (row, &embedding) in rows.chunks_exact_mut(stride).zip(&embeddings[first..]) {
                for (slot, &entity) in row.iter_mut().zip(&Template::embedded(shape, embedding).1.entities[self.d]) {
                    let position = positions[usize::from(entity)];
                    *slot = position.checked_sub(self.owned).map_or(position, |ghost| self.ghost_slots[ghost as usize]);
                }
            }
        };
        let mut slots = vec![0; parents.len() * stride];
        slots.par_chunks_mut(RUN * stride).zip(parents.par_chunks(RUN)).enumerate().for_each(
            |(run, (rows, parents))| {
                parents.chunk_by(u32::eq).fold(0, |first, siblings| {
                    fill_siblings(run * RUN + first, &mut rows[first * stride..][..siblings.len() * stride]);
                    first + siblings.len()
                });
            },
        );
        Connectivity { stride, slots }
    }
}

/// For each corner of a cell, one bit whose place is that of its global id among the corners'.
/// The entry past the last corner is empty.
fn corner_order(mesh: &Mesh, cell: usize) -> [CornerSet; Shape::MAX_VERTICES + 1] {
    let vertices = mesh.cell_entities(cell, 0);
    let mut ids = [u64::MAX; Shape::MAX_VERTICES];
    ids.iter_mut().zip(vertices).for_each(|(id, &vertex)| *id = mesh.entities(0).id(vertex));
    let mut order = [0; Shape::MAX_VERTICES + 1];
    for (bit, own) in order[..vertices.len()].iter_mut().zip(ids) {
        *bit = 1 << ids.iter().filter(|&&other| other < own).count();
    }
    order
}
