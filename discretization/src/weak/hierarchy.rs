//! The coarser spaces of the fields that a scalar [`Form`](crate::Form) does not have.

use std::rc::Rc;

use halogrid_comm::Result;
use halogrid_linalg::multigrid::{AmgKind, Hierarchy, NestedSpace};
use halogrid_linalg::{Device, Matrix, NearNull};

use super::constraints::Constraints;
use crate::element::Family;
use crate::space::Essential;
use crate::system::hierarchy;
use crate::transfer::embedding;

/// Those of the smoothers.
const DEGREE: usize = 3;
const LOW_DEGREE: usize = 2;

/// For a field in H(curl) or H(div) without a mass. One application of AMS or ADS leaves much of an error there, above
/// all around iron. So a space that has no coarser one is its own, and gets the polynomial that sharpens a coarse
/// solver.
pub(super) fn sharpened_hierarchy(finest: &Essential, device: &Device) -> Result<Hierarchy> {
    let mut hierarchy = hierarchy(finest, device)?;
    if let (Some(auxiliary), []) = (&hierarchy.coarsest, &hierarchy.coarsenings[..]) {
        let (prolongation, potential) = (embedding(finest, finest)?.upload(device)?, Some(auxiliary.potential.clone()));
        hierarchy.coarsenings.push(Rc::new(NestedSpace { prolongation, potential, degree: LOW_DEGREE }));
    }
    Ok(hierarchy)
}

/// For a field in H1 that has several copies or ties. The order is halved until it is 1. If the copies
/// `are_coupled`, AMG then takes whole nodes, with their rigid motions if there is a copy for each coordinate.
pub(super) fn nodal_hierarchy(finest: &Constraints, are_coupled: bool, device: &Device) -> Result<Hierarchy> {
    let (mut hierarchy, mut coarsest, copies) = (Hierarchy::default(), None, finest.copies());
    while let Some(fine) = Some(coarsest.as_ref().unwrap_or(finest)).filter(|fine| fine.space().order() > 1) {
        let space = fine.space().related(fine.space().mesh(), Family::H1, fine.space().order().div_ceil(2))?;
        let coarse = Constraints::new(&space, &fine.conditions)?;
        let scalar = embedding(&Essential::none(fine.space()), &Essential::none(&space))?;
        let prolongation = Matrix::from_fn(&fine.layout, &coarse.layout, |row, entries| {
            for (id, value) in scalar.row(row / copies).filter(|_| fine.is_free(row)) {
                let slot = space.halo().slot(id).expect("a cell's unknowns are local") as usize;
                let free = coarse.terms(slot * copies + row % copies).filter(|term| term.2);
                entries.extend(free.map(|(id, weight, _)| (id, value * weight)));
            }
        })?;
        // From order 2, the aggregates of a solid limit the rate, and a third step of the smoother saves no iteration.
        let degree = if are_coupled && fine.space().order() == 2 { LOW_DEGREE } else { DEGREE };
        let level = NestedSpace { prolongation: prolongation.upload(device)?, potential: None, degree };
        hierarchy.coarsenings.push(Rc::new(level));
        coarsest = Some(coarse);
    }
    let space = coarsest.as_ref().unwrap_or(finest).space();
    if are_coupled && copies == space.mesh().space_dimension() {
        let coordinates = Vec::from_iter(space.centred_nodes()?.iter().flat_map(|node| &node[..copies]).copied());
        hierarchy.amg = AmgKind::Blocks(NearNull::rigid_body(copies, &coordinates).into());
    } else if are_coupled {
        hierarchy.amg = AmgKind::Blocks(NearNull::constants(copies).into());
    }
    Ok(hierarchy)
}
