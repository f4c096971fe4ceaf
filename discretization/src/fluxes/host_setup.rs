//! The set-up of multigrid on fluxes, on the host.

use std::iter::successors;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_comm::Result;
use halogrid_linalg::Csr;
use halogrid_linalg::backend::Buffer;
use halogrid_linalg::cpu::blocks::{fill_blocks, join};
use halogrid_linalg::cpu::{CHUNK, positive_inverse, tabulate};
use rayon::prelude::*;

use super::host::signed;
use super::tables::{
    Cells, Connectivity, EdgeEnergies, EdgeFaces, INWARD, MAX_SIDES, NONE, OUTER, OWNER, Overlapped, Refinement,
    TRIANGLE, link, unlink,
};

fn corners(entry: u32) -> usize {
    if entry & TRIANGLE == 0 { 4 } else { 3 }
}

impl Cells {
    /// The place of a linked side in `links` and `faces`.
    #[inline(always)]
    pub(super) fn at(&self, link: u32) -> usize {
        let (cell, side, _) = unlink(link);
        cell * self.sides + side
    }

    #[inline(always)]
    pub(super) fn faces_of(&self, cell: usize) -> &[u32] {
        &self.faces[cell * self.sides..][..self.sides]
    }

    /// The links to a face in its one or two cells; none if it is essential.
    #[inline(always)]
    pub(super) fn views(&self, face: usize) -> impl Iterator<Item = u32> {
        let some = |link: u32| (link != NONE).then_some(link);
        successors(some(self.owners[face]), move |&link| some(self.links[self.at(link)])).take(2)
    }
}

impl Refinement {
    #[inline(always)]
    fn name(&self, cell: usize) -> usize {
        cell.checked_sub(8 * self.parents).map_or(cell, |ghost| self.ghost_names[ghost] as usize)
    }
}

impl Overlapped<'_> {
    /// The `(face, value)` in a face's row.
    #[inline(always)]
    fn row(&self, face: usize) -> impl Iterator<Item = (usize, f64)> {
        let (own, slots) = (self.own.local(), &self.ghost_slots[..]);
        let (owned, is_own) = (own.rows(), face < own.rows());
        let entries = if is_own { own.row(face) } else { self.ghost_rows.row(face - owned) };
        entries.map(move |(column, value)| {
            (if is_own && column >= owned { slots[column - owned] as usize } else { column }, value)
        })
    }
}

pub(super) fn refine(step: &Refinement, inward: Option<&Buffer<u8>>) -> Cells {
    let Refinement { coarse, templates, parents, kinds, ghost_names, ghost_cells, is_lower } = step;
    let (cells, sides, coarse) = (8 * parents, coarse.cells.sides, &coarse.cells);
    let place = |name: usize, side: usize| templates.places[usize::from(kinds[name / 8])][name % 8][side];
    let on_parent = |name: usize, place: u32| name / 8 * sides + unlink(place).1;
    let link_by_names = |name: usize, side: usize| {
        let place = place(name, side);
        if place == NONE || place & OUTER == 0 {
            return place.saturating_add(link(name & !7, 0, 0));
        }
        let neighbour = coarse.links[on_parent(name, place)];
        if neighbour == NONE {
            return NONE;
        }
        // Corner k here is corner twist − k there.
        let ((piece, _, turn), (parent, side, twist)) = (unlink(place & !(OUTER | TRIANGLE)), unlink(neighbour));
        let corners = corners(place);
        let piece = if piece < corners { (twist + corners - piece) % corners } else { piece };
        let (child, side, other_turn) = unlink(templates.shares[usize::from(kinds[parent])][side][piece]);
        link(8 * parent + child, side, (twist + turn + other_turn) % corners)
    };
    let links = tabulate((cells + ghost_names.len()) * sides, |i| {
        let named = link_by_names(step.name(i / sides), i % sides);
        let (name, side, twist) = unlink(named);
        match ghost_cells.get(name.wrapping_sub(cells)) {
            None => named,
            Some(&NONE) => NONE,
            Some(&ghost) => link(ghost as usize, side, twist),
        }
    });

    let is_owner = |cell: usize, side: usize| {
        let other = unlink(links[cell * sides + side]).0;
        place(cell, side) != NONE && other > cell && is_lower.get(other.wrapping_sub(cells)) != Some(&1)
    };
    let owned_sides = tabulate(cells, |cell| (0..sides).map(|side| u8::from(is_owner(cell, side)) << side).sum::<u8>());
    let starts =
        Vec::from_iter(owned_sides.iter().scan(0, |end, bits| Some(std::mem::replace(end, *end + bits.count_ones()))));
    let faces = tabulate(links.len(), |i| {
        let (cell, side) = (i / sides, i % sides);
        if cell >= cells {
            return NONE;
        }
        let (place, is_owner) = (place(cell, side), owned_sides[cell] >> side & 1 == 1);
        if place == NONE || place & OUTER != 0 && coarse.faces[on_parent(cell, place)] == NONE {
            return NONE;
        }
        let (owner, own, _) = if is_owner { (cell, side, 0) } else { unlink(links[i]) };
        let sign = inward.map_or(u32::from(!is_owner), |inward| u32::from(inward[cell] >> side & 1));
        if owner >= cells {
            return sign;
        }
        (starts[owner] + (owned_sides[owner] & ((1 << own) - 1)).count_ones()) << 2
            | if is_owner { OWNER } else { 0 }
            | sign
    });
    let homes_in = |(cell, &bits): (usize, &u8)| {
        let entries = faces[cell * sides..][..sides].iter().enumerate().filter(move |(side, _)| bits >> side & 1 == 1);
        entries.map(move |(side, &entry)| if entry == NONE { NONE } else { link(cell, side, 0) | entry & INWARD })
    };
    let owners = owned_sides.par_iter().enumerate().with_min_len(CHUNK).flat_map_iter(homes_in).collect();
    Cells { sides, links: links.into(), faces: faces.into(), owners }
}

/// Goes round an edge of a face, first into the face's owner, and notes each face's entry with the
/// number that the edge has in its owner. Returns whether a ring starts here.
fn walk(step: &Refinement, fine: &Cells, mut at: u32, path: &mut Vec<(u32, usize)>) -> bool {
    let (is_open, first) = (fine.links[fine.at(at)] == NONE, fine.faces[fine.at(at)]);
    path.clear();
    path.push((first ^ INWARD, unlink(at).2));
    loop {
        let (cell, side, edge) = unlink(at);
        let turn = step.templates.across[usize::from(step.kinds[step.name(cell) / 8])][side][edge];
        if turn == NONE {
            return false;
        }
        let (out, corners) = (link(cell, 0, 0) | turn & !TRIANGLE, corners(turn));
        let (entry, next, edge) = (fine.faces[fine.at(out)], fine.links[fine.at(out)], unlink(out).2);
        if entry >> 2 == first >> 2 {
            return true;
        }
        if next == NONE {
            path.push((entry, edge));
            return is_open && entry != NONE && entry > first;
        }
        if entry == NONE || !is_open && entry < first {
            return false;
        }
        let (cell, side, twist) = unlink(next);
        let other_edge = (twist + 2 * corners - edge - 1) % corners;
        path.push((entry, if entry & OWNER != 0 { edge } else { other_edge }));
        at = link(cell, side, other_edge);
    }
}

pub(super) fn edge_faces(step: &Refinement, Connectivity { cells: fine, halo }: &Connectivity) -> EdgeFaces {
    let is_owned = |&(entry, _): &(u32, usize)| (entry as usize >> 2) < halo.layout().owned_len();
    let runs = fine.owners.par_chunks(CHUNK).map(|owners| {
        let (mut ends, mut steps, mut path) = (Vec::new(), Vec::new(), Vec::new());
        for at in
            owners.iter().filter(|&&owner| owner != NONE).flat_map(|owner| (0..4).map(move |edge| owner & !3 | edge))
        {
            if walk(step, fine, at, &mut path) && path.iter().any(is_owned) {
                steps.extend(path.iter().map(|&(entry, edge)| (entry >> 2 << 1 | entry & INWARD, edge as u8)));
                ends.push(steps.len() as u32);
            }
        }
        (ends, steps)
    });
    let (mut offsets, mut steps) = (vec![0], Vec::new());
    for (ends, run) in runs.collect::<Vec<_>>() {
        offsets.extend(ends.iter().map(|end| steps.len() as u32 + end));
        steps.extend(run);
    }
    let edges = tabulate(fine.owners.len(), |_| <[AtomicU32; 4]>::default());
    offsets.par_windows(2).enumerate().with_min_len(CHUNK).for_each(|(ring, span)| {
        for &(entry, edge) in &steps[span[0] as usize..span[1] as usize] {
            edges[entry as usize >> 1][usize::from(edge)].store((ring as u32 + 1) << 1 | entry & INWARD, Relaxed);
        }
    });
    let edges = edges.into_iter().map(|rim| rim.map(AtomicU32::into_inner)).collect();
    EdgeFaces { offsets: offsets.into(), faces: tabulate(steps.len(), |i| steps[i].0).into(), edges }
}

/// Only neighbours in a ring share a cell.
pub(super) fn edge_energies(rings: &EdgeFaces, a: &Overlapped) -> EdgeEnergies {
    let of_ring = |span: &[u32]| {
        let ring = &rings.faces[span[0] as usize..span[1] as usize];
        let nexts = ring[1..].iter().copied().chain([if ring.len() > 2 { ring[0] } else { NONE }]);
        let (mut own, mut coupling) = (0.0, 0.0);
        for (&entry, next) in ring.iter().zip(nexts) {
            let find = |entry: u32, row| a.row(row).find(|e| e.0 == entry as usize >> 1).map_or(0.0, |e| e.1);
            own += find(entry, entry as usize >> 1);
            coupling += signed(entry ^ next, find(next, entry as usize >> 1));
        }
        let owned = ring.iter().filter(|&&entry| (entry as usize >> 1) < a.own.local().rows()).count();
        let energy = own + 2.0 * coupling;
        (energy, (energy * (owned as f64 / ring.len() as f64), own / energy.abs()))
    };
    let (energies, (diagonal, ratios)): (Vec<f64>, (Vec<f64>, Vec<f64>)) =
        rings.offsets.par_windows(2).with_min_len(CHUNK).map(of_ring).unzip();
    let cancellation = [ratios.iter().copied().fold(f64::INFINITY, f64::min), ratios.into_iter().fold(0.0, f64::max)];
    EdgeEnergies { inverse: positive_inverse(&energies), diagonal: diagonal.into(), cancellation }
}

pub(super) fn coarsen_cell(
    step: &Refinement,
    fine: &Cells,
    a: &Overlapped,
    parent: usize,
) -> [[f64; MAX_SIDES]; MAX_SIDES] {
    let add =
        |y: &mut [f64; MAX_SIDES], factor: f64, x: [f64; MAX_SIDES]| (0..MAX_SIDES).for_each(|j| y[j] += factor * x[j]);
    let mut matrix = [[0.0; MAX_SIDES]; MAX_SIDES];
    for (child, weights) in step.templates.weights[usize::from(step.kinds[parent])].iter().enumerate() {
        let (faces, weights) = (fine.faces_of(8 * parent + child), weights.map(|row| row.map(f64::from)));
        for (&own, left) in faces.iter().zip(weights).filter(|side| *side.0 != NONE) {
            let mut product = [0.0; MAX_SIDES];
            for (column, value) in a.row(own as usize >> 2) {
                if let Some(k) = faces.iter().position(|&entry| entry as usize >> 2 == column)
                    && (faces[k] != own || own & OWNER != 0)
                {
                    add(&mut product, signed(own ^ faces[k], value), weights[k]);
                }
            }
            matrix.iter_mut().zip(left).filter(|row| row.1 != 0.0).for_each(|(row, left)| add(row, left, product));
        }
    }
    matrix
}

pub(super) fn join_cells(Connectivity { cells: coarse, halo }: &Connectivity, matrices: &[f64]) -> Result<Csr> {
    let blocks = fill_blocks(halo.layout().owned_len(), Vec::new, |entries: &mut Vec<(u32, f64)>, face, block| {
        entries.extend(coarse.views(face).next().map(|_| (face as u32, 0.0)));
        for (cell, side, _) in coarse.views(face).map(unlink) {
            let (faces, row) = (coarse.faces_of(cell), &matrices[(cell * coarse.sides + side) * coarse.sides..]);
            let others = faces.iter().zip(row).filter(|&(&other, _)| other != NONE && other != faces[side]);
            entries.extend(others.map(|(other, &value)| (other >> 2, signed(faces[side] ^ other, value))));
            entries[0].1 += row[side];
        }
        block.push_row(entries.drain(..));
    });
    join(blocks, halo.slots())
}
