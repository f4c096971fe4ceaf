//! Multigrid's levels in lowest-order H(div), whose unknowns are the fluxes through the faces of a refined solid mesh.
//!
//! From how the coarsest cells adjoin and how each is cut, the device works out the finer levels. The curl and the
//! prolongation are never stored as matrices. Only the face numbers at a rank's border pass through the host.

mod border;
mod gpu;
mod host;
mod host_setup;
mod level;
mod tables;
mod templates;
#[cfg(test)]
mod tests;

use std::iter::successors;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Halo, Result};
use halogrid_linalg::Device;
use halogrid_linalg::backend::Memory;
use halogrid_mesh::{Mesh, Shape, template_variant};
use rayon::prelude::*;

pub(crate) use self::gpu::kernel_sources;
use self::level::FluxCoarsening;
use self::tables::{Connectivity, FluxOps, MAX_CELLS, NONE, OWNER, Refinement, Templates, link, unlink};
use self::templates::kind_of;
use crate::Space;
use crate::element::{Family, Orientation};
use crate::space::Essential;
use crate::system::related;

/// The fewest cells that are worth a task.
const GRAIN: usize = 1 << 14;

/// Whether a space is of the kind that these levels are for.
pub(crate) fn suits(space: &Space) -> bool {
    let mesh = space.mesh();
    let is_fluxes = (space.family(), space.order(), mesh.dimension()) == (Family::Hdiv, 1, 3);
    is_fluxes && !mesh.has_hanging_nodes() && !mesh.has_pyramids()
}

/// The steps that undo the refinements which each rank has made of its own part, and the space below them. There are
/// none if two cells there share more than one face, as in a thin periodic mesh. Collective.
pub(crate) fn coarsenings(fine: &Essential, device: &Device) -> Result<Option<(Vec<Rc<FluxCoarsening>>, Essential)>> {
    let meshes = successors(Some(fine.space.mesh()), |mesh| mesh.coarser().filter(|_| mesh.is_refined_in_place()));
    let meshes = Vec::from_iter(meshes);
    let (true, [finest, next, ..]) = (suits(&fine.space), &meshes[..]) else { return Ok(None) };
    let coarse = related(fine, meshes[meshes.len() - 1], Family::Hdiv, 1)?;
    let table = adjoining(&coarse).filter(|_| 8 * next.cells().slots() <= MAX_CELLS);
    let (true, Some(table)) = (finest.comm().all_reduce(table.is_some(), |a, b| a && b)?, table) else {
        return Ok(None);
    };

    let (templates, estimates) = (Arc::new(templates::upload(device)?), Rc::default());
    let (mut table, mut steps) = (Arc::new(table.upload(device)?), Vec::new());
    for (depth, pair) in meshes.windows(2).enumerate().rev() {
        let (mesh, parents) = (pair[0], pair[1].cells());
        let step = refinement(mesh, parents, table, templates.clone())?;
        let inward = (depth == 0).then(|| device.upload(&inward(&fine.space))).transpose()?;
        table = Arc::new(border::completed(mesh.cells(), device.refine(&step, inward.as_ref())?)?);
        let (fine, parents, estimates) = (table.clone(), parents.clone(), Rc::clone(&estimates));
        steps.push(Rc::new(FluxCoarsening { step: Rc::new(step), fine, parents, is_finest: depth == 0, estimates }));
    }
    steps.reverse();
    Ok(Some((steps, coarse)))
}

/// How the `parents`, whose table is `coarse`, are cut into a `fine` mesh.
fn refinement(fine: &Mesh, parents: &Halo, coarse: Arc<Connectivity>, templates: Arc<Templates>) -> Result<Refinement> {
    let (device, cells, owned) = (templates.places.device(), fine.cells(), parents.layout().owned_len());
    let kind = |cell: usize| kind_of(fine.shape(cell), template_variant(fine, cell));
    let mut kinds: Vec<u8> = (0..owned).into_par_iter().with_min_len(GRAIN).map(|parent| kind(8 * parent)).collect();
    kinds.resize(parents.slots(), 0);
    let (mut names, mut slots) = (Vec::new(), vec![NONE; 8 * parents.ghosts().len()]);
    for (cell, &id) in (8 * owned..).zip(cells.ghosts()) {
        let name = 8 * fine.parent(cell).0 as usize + id as usize % 8;
        (kinds[name / 8], slots[name - 8 * owned]) = (kind(cell), cell as u32);
        names.push(name as u32);
    }
    let is_lower = Vec::from_iter(cells.ghosts().iter().map(|&id| u8::from(id < cells.layout().owned().start)));
    let (kinds, is_lower) = (device.upload(&kinds)?, device.upload(&is_lower)?);
    let (ghost_names, ghost_cells) = (device.upload(&names)?, device.upload(&slots)?);
    Ok(Refinement { coarse, templates, parents: owned, kinds, ghost_names, ghost_cells, is_lower })
}

/// For each cell, a bit for each side whose unknown is the flux into it.
fn inward(space: &Space) -> Vec<u8> {
    let (mesh, reversed) = (space.mesh(), Shape::ALL.map(Orientation::reversed_faces));
    let cells = space.orientations().par_iter().enumerate().with_min_len(4 * GRAIN);
    cells.map(|(cell, &orientation)| reversed[mesh.shape(cell) as usize](orientation)).collect()
}

/// The corner of a cell's side that is corner 0 of the same face in another cell.
fn twist(mesh: &Mesh, (cell, side): (usize, usize), (other, other_side): (usize, usize)) -> Option<usize> {
    let corners = |cell: usize, side: usize| {
        mesh.shape(cell).entities(2)[side].iter().map(move |&corner| mesh.cell_entities(cell, 0)[usize::from(corner)])
    };
    let first = corners(cell, side).next()?;
    corners(other, other_side).position(|corner| corner == first)
}

/// The table of a space's own unknowns, on the host.
fn adjoining(Essential { space, is_fixed, .. }: &Essential) -> Option<Connectivity> {
    let (mesh, sides, inward) = (space.mesh(), space.largest_cell(), inward(space));
    let (mut links, mut owners) = (vec![NONE; sides * mesh.cells().slots()], vec![NONE; is_fixed.len()]);
    let mut faces = links.clone();
    for cell in 0..mesh.cells().slots() {
        for (side, &face) in space.cell(cell).slots.iter().enumerate() {
            let (owner, sign) = (&mut owners[face as usize], u32::from(inward[cell] >> side & 1));
            if !is_fixed[face as usize] {
                faces[cell * sides + side] = face << 2 | if *owner == NONE { OWNER } else { 0 } | sign;
            }
            if *owner == NONE {
                *owner = link(cell, side, 0) | sign;
                continue;
            }
            let (other, other_side, _) = unlink(*owner);
            if other == cell || links[cell * sides..][..side].iter().any(|&link| unlink(link).0 == other) {
                return None;
            }
            let twist = twist(mesh, (cell, side), (other, other_side))?;
            links[cell * sides + side] = link(other, other_side, twist);
            links[other * sides + other_side] = link(cell, side, twist);
        }
    }
    owners.iter_mut().zip(is_fixed).filter(|face| *face.1).for_each(|(owner, _)| *owner = NONE);
    let cells = tables::Cells { sides, links: links.into(), faces: faces.into(), owners: owners.into() };
    Some(Connectivity { cells, halo: space.halo().clone() })
}
