//! Joining the ranks' tables: a device refines its rank's own cells, and this adds the ghost cells around them.

use halogrid_comm::{Halo, Layout, Result};
use halogrid_linalg::backend::Buffer;
use halogrid_linalg::cpu::tabulate;
use halogrid_mesh::Mesh;
use rayon::prelude::*;

use super::tables::{Cells, Connectivity, FluxOps, INWARD, NONE, OWNER, link};
use super::{GRAIN, twist};

/// The id of an essential face, which no other rank needs.
const ESSENTIAL: u64 = u64::MAX;

/// The table of all local cells of `mesh`, given that of the owned ones. Collective.
pub(super) fn completed(mesh: &Mesh, own: Cells) -> Result<Connectivity> {
    let (cells, sides, layout) = (mesh.cells(), own.sides, Layout::new(mesh.comm(), own.owners.len())?);
    if mesh.comm().size() == 1 {
        return Ok(Connectivity { cells: own, halo: Halo::covering(&layout, [])? });
    }
    // The rows below are those of the owned cells that other ranks see, followed by those of the ghost cells.
    let mut border = cells.shared().to_vec();
    border.par_sort_unstable();
    border.dedup();
    let (owned_cells, owned_faces) = (cells.layout().owned_len(), layout.owned_len());
    let cell_of = |row: usize| border.get(row).map_or_else(|| owned_cells + row - border.len(), |&cell| cell as usize);
    let (mut links, mut faces) = (own.links.gather(&border, sides)?, own.faces.gather(&border, sides)?);
    let row_of = |cell: &u32| border.partition_point(|other| other < cell);
    let sent = cells.shared().par_iter().flat_map_iter(|cell| &faces[row_of(cell) * sides..][..sides]);
    faces.extend(cells.exchange(sent.copied().collect(), sides)?);
    links.resize(faces.len(), NONE);

    // The mesh has the same faces with the same owners, but in another order. For each of those, this is one more than
    // its first place in the rows. Ghost cells come first, so that one of them is the owner of each ghost face.
    let (mut first_places, mut pairs) = (tabulate(mesh.entities(2).slots(), |_| 0_u32), Vec::new());
    let places_in =
        |row: usize| (row * sides..).zip(mesh.cell_entities(cell_of(row), 2).iter().map(|&face| face as usize));
    let (border_rows, ghost_rows) = (0..border.len(), border.len()..faces.len() / sides);
    for (place, face) in border_rows.clone().flat_map(places_in).filter(|&(_, face)| face < owned_faces) {
        first_places[face] = place as u32 + 1;
    }
    // The mesh's halo brings the ids of the ghost faces.
    let id_of = |&face: &u32| match first_places[face as usize].checked_sub(1).map(|place| faces[place as usize]) {
        Some(entry) if entry != NONE => layout.owned().start + u64::from(entry >> 2),
        _ => ESSENTIAL,
    };
    let ghost_ids = mesh.entities(2).exchange(mesh.entities(2).shared().iter().map(id_of).collect(), 1)?;
    let halo = Halo::with_ghosts(&layout, ghost_ids.iter().copied().filter(|&id| id != ESSENTIAL).collect())?;
    let mut free_slots = owned_faces as u32..;
    let slots = Vec::from_iter(ghost_ids.iter().map(|&id| if id == ESSENTIAL { None } else { free_slots.next() }));

    let mut owners = vec![NONE; halo.ghosts().len()];
    let in_border = border_rows.flat_map(places_in).filter(|&(_, face)| face >= owned_faces);
    for (place, face) in ghost_rows.flat_map(places_in).chain(in_border) {
        let sign = faces[place] & INWARD;
        if let Some(first) = (first_places[face] as usize).checked_sub(1) {
            faces[place] = if faces[first] == NONE { NONE } else { faces[first] & !(OWNER | INWARD) | sign };
            pairs.push([place, first]);
            continue;
        }
        let slot = slots[face - owned_faces];
        (first_places[face], faces[place]) = (place as u32 + 1, slot.map_or(NONE, |slot| slot << 2 | OWNER | sign));
        if let Some(slot) = slot {
            owners[slot as usize - owned_faces] = link(cell_of(place / sides), place % sides, 0) | sign;
        }
    }
    let linked = pairs.par_iter().with_min_len(GRAIN / 8).map(|places| {
        let [one, other] = places.map(|place| (cell_of(place / sides), place % sides));
        let twist = twist(mesh, one, other).expect("two views of a face have the same corners");
        [link(other.0, other.1, twist), link(one.0, one.1, twist)]
    });
    for (&[one, other], joining) in pairs.iter().zip(linked.collect::<Vec<_>>()) {
        [links[one], links[other]] = joining;
    }

    let device = own.owners.device();
    let joined = |table: &Buffer<u32>, rows: &[u32]| {
        let (border_rows, ghost_rows) = rows.split_at(border.len() * sides);
        let mut joined = table.extended(table.len(), ghost_rows)?;
        device.overwrite_rows(&border, border_rows, &mut joined).map(|()| joined)
    };
    let (links, faces) = (joined(&own.links, &links)?, joined(&own.faces, &faces)?);
    Ok(Connectivity { cells: Cells { sides, links, faces, owners: own.owners.extended(owned_faces, &owners)? }, halo })
}
