//! Joining the ranks' tables: a device refines its rank's own cells, and this adds the ghost cells around them.

use halogrid_comm::{Halo, Layout, Result};
use halogrid_linalg::backend::Buffer;
use halogrid_mesh::Mesh;
use rustc_hash::FxHashMap;

use super::tables::{Cells, Connectivity, FluxOps, HOME, INWARD, NONE, link, unlink};
use super::twist;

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
    border.sort_unstable();
    border.dedup();
    let (owned_cells, owned_faces) = (cells.layout().owned_len(), layout.owned_len());
    let row_of = |cell: usize| match cell.checked_sub(owned_cells) {
        Some(ghost) => border.len() + ghost,
        None => border.partition_point(|&other| (other as usize) < cell),
    };
    let (mut links, mut faces) = (own.links.gather(&border, sides)?, own.faces.gather(&border, sides)?);

    // The mesh has the same faces with the same owners, but in another order. Its halos bring the ids and the signs.
    let mut owned = FxHashMap::default();
    for (&cell, entries) in border.iter().zip(faces.chunks_exact(sides)) {
        for (side, (&face, &entry)) in mesh.cell_entities(cell as usize, 2).iter().zip(entries).enumerate() {
            if (face as usize) < owned_faces {
                owned.insert(face as usize, (entry, (cell as usize, side)));
            }
        }
    }
    let id_of = |face: &u32| match owned.get(&(*face as usize)) {
        Some(&(entry, _)) if entry != NONE => layout.owned().start + u64::from(entry >> 2),
        _ => ESSENTIAL,
    };
    let ghost_ids = mesh.entities(2).exchange(mesh.entities(2).shared().iter().map(id_of).collect(), 1)?;
    let halo = Halo::covering(&layout, ghost_ids.iter().copied().filter(|&id| id != ESSENTIAL))?;
    let sent = cells.shared().iter().flat_map(|&cell| &faces[row_of(cell as usize) * sides..][..sides]);
    faces.extend(cells.exchange(sent.copied().collect(), sides)?);
    links.resize(faces.len(), NONE);

    // Ghost cells come first, so that one of them is the owner of each ghost face.
    let (mut first_sides, mut owners) = (vec![NONE; ghost_ids.len()], vec![NONE; halo.ghosts().len()]);
    let ghost_cells = (owned_cells..cells.slots()).zip(border.len()..);
    for (cell, row) in ghost_cells.chain(border.iter().map(|&cell| cell as usize).zip(0..)) {
        for (side, &face) in mesh.cell_entities(cell, 2).iter().enumerate() {
            let sign = faces[row * sides + side] & INWARD;
            let (entry, other) = match (face as usize).checked_sub(owned_faces) {
                None if cell < owned_cells => continue,
                None => {
                    let (entry, other) = owned[&(face as usize)];
                    (if entry == NONE { NONE } else { entry & !(HOME | INWARD) | sign }, Some(other))
                }
                Some(ghost) => {
                    let first = std::mem::replace(&mut first_sides[ghost], link(cell, side, 0));
                    let other = (first != NONE).then(|| (unlink(first).0, unlink(first).1));
                    let slot = halo.slot(ghost_ids[ghost]);
                    if let (Some(slot), None) = (slot, other) {
                        owners[slot as usize - owned_faces] = link(cell, side, 0) | sign;
                    }
                    (slot.map_or(NONE, |slot| slot << 2 | if other.is_none() { HOME } else { 0 } | sign), other)
                }
            };
            faces[row * sides + side] = entry;
            if let Some(other @ (other_cell, other_side)) = other {
                let twist = twist(mesh, (cell, side), other).expect("two views of a face have the same corners");
                links[row * sides + side] = link(other_cell, other_side, twist);
                links[row_of(other_cell) * sides + other_side] = link(cell, side, twist);
            }
        }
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
