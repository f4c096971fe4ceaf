//! Joining the ranks' tables: a device links all local cells and numbers its rank's own faces, and this numbers the
//! ghost faces.

use halogrid_comm::{Halo, Layout, Result};

use super::tables::{Cells, Connectivity, FluxOps, INWARD, NONE, OWNER, link, unlink};

/// The whole table of the local `cells`, given what [`FluxOps::refine`] has made. Collective.
pub(super) fn completed(cells: &Halo, mut table: Cells) -> Result<Connectivity> {
    let (sides, layout) = (table.sides, Layout::new(cells.layout().comm(), table.owners.len())?);
    if layout.comm().size() == 1 {
        return Ok(Connectivity { cells: table, halo: Halo::covering(&layout, [])? });
    }
    // The rows below are those of the owned cells that other ranks see, followed by those of the ghost cells.
    let (ghosts, owned) = (cells.layout().owned_len()..cells.slots(), layout.owned());
    let rows = Vec::from_iter(cells.shared().iter().copied().chain(ghosts.start as u32..ghosts.end as u32));
    let (links, mut faces) = (table.links.gather(&rows, sides)?, table.faces.gather(cells.shared(), sides)?);
    let ghost_start = faces.len();
    // Where a side is among those of the ghost cells, as seen from its other cell.
    let across = |place: usize| {
        let (cell, side, _) = unlink(links[place]);
        ghosts.contains(&cell).then(|| (cell - ghosts.start) * sides + side)
    };
    let unowned = (0..ghost_start).filter(|&place| faces[place] & OWNER == 0);
    let foreign = Vec::from_iter(unowned.filter_map(|place| Some((place, across(place)?))));

    // Entries travel with global ids. The first exchange completes the owned cells, and the second the ghost cells.
    let with_id = |&entry: &u32| if entry == NONE { u64::MAX } else { (owned.start << 2) + u64::from(entry) };
    let mut sent = Vec::from_iter(faces.iter().map(with_id));
    let received = cells.exchange(sent.clone(), sides)?;
    for &(place, other) in &foreign {
        sent[place] = received[other] & !3 | sent[place] & 3;
    }

    // The first ghost cell that has a ghost face counts as its owner.
    let (mut ids, mut owners) = (Vec::new(), Vec::new());
    for (place, entry) in cells.exchange(sent, sides)?.into_iter().enumerate() {
        let (id, sign) = (entry >> 2, entry as u32 & INWARD);
        faces.push(match across(ghost_start + place) {
            _ if entry == u64::MAX => NONE,
            _ if owned.contains(&id) => ((id - owned.start) as u32) << 2 | sign,
            Some(other) if other < place => faces[ghost_start + other] & !3 | sign,
            _ => {
                let slot = (table.owners.len() + ids.len()) as u32;
                ids.push(id);
                owners.push(link(ghosts.start + place / sides, place % sides, 0) | sign);
                slot << 2 | OWNER | sign
            }
        });
    }
    for (place, other) in foreign {
        faces[place] = faces[ghost_start + other] & !3 | faces[place] & INWARD;
    }
    table.owners.device().overwrite_rows(&rows, &faces, &mut table.faces)?;
    table.owners = table.owners.extended(table.owners.len(), &owners)?;
    Ok(Connectivity { cells: table, halo: Halo::with_ghosts(&layout, ids)? })
}
