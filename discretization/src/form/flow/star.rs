//! The stars of unknowns: the cells in which their basis functions are not zero.
//!
//! With hanging nodes, the function of an unknown is its own in each of its cells, plus a share of
//! those that hang on it. Their cells may be on other ranks, so a star describes itself in full.

use halogrid_comm::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::roles::{Role, Roles, SideRole};
use crate::Space;
use crate::form::cell::{Integrals, Work};
use crate::form::surface::area;
use crate::space::{face_ids, in_order, runs, to_owners};

/// A basis function of one cell, as a part of the function of an unknown.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    /// The rank that owns the cell's unknown. `cell` is in its numbering.
    pub(super) rank: u32,
    pub(super) cell: u32,
    pub(super) dof: u16,
    /// Its factor, which is 1 unless it hangs.
    pub(super) share: f64,
    /// The cell's global id.
    pub(super) id: u64,
    pub(super) material: i32,
    /// The size of the cell's matrix; 0 if there is no film and no crossed surface.
    pub(super) stiffness: f64,
    /// The facets on which it is not zero. Those without a role are left out if no surface is crossed.
    pub(super) faces: Vec<Face>,
}

/// A facet of a member.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Face {
    pub(super) facet: u8,
    /// The same in the cells on both sides; 0 if no surface is crossed.
    pub(super) id: u64,
    /// Its area, times the size of the member's share.
    pub(super) area: f64,
    pub(super) roles: Vec<Role>,
}

impl Face {
    /// The factor with which it counts in a surface, if it lies on that.
    pub(super) fn sign(&self, number: u32) -> Option<f64> {
        self.roles.iter().find_map(|role| match *role {
            Role::On { surface, sign } if surface == number => Some(sign),
            _ => None,
        })
    }

    /// The coefficient of its films, or 0.
    pub(super) fn film(&self) -> f64 {
        self.roles.iter().map(|role| if let Role::Film(h) = *role { h } else { 0.0 }).sum()
    }
}

/// The stars of the unknowns whose residuals are a part of some flow.
pub(super) struct Stars {
    /// For each slot, whether it is such an unknown.
    pub(super) has_star: Vec<bool>,
    /// (slot, member), ordered by slot. It has all stars with a member of this rank.
    pub(super) members: Vec<(usize, Member)>,
}

impl Stars {
    /// `is_crossed` tells that of each surface. Collective.
    pub(super) fn new(integrals: &Integrals, roles: &Roles, is_crossed: &[bool]) -> Result<Self> {
        let (space, halo) = (integrals.space, integrals.space.halo());
        let has_star = with_stars(space, roles, is_crossed)?;
        let face_ids = is_crossed.contains(&true).then(|| face_ids(space.mesh())).transpose()?;
        let builder = Builder { integrals, roles, has_star: &has_star, face_ids };
        let searched = if has_star.contains(&true) { space.mesh().cells().slots() } else { 0 };
        let parts = runs(searched, 2048).map(|cells| {
            let (mut work, mut members) = (Work::default(), Vec::new());
            for cell in cells {
                builder.add_members(cell, &mut work, &mut members)?;
            }
            Ok(members)
        });
        let mut members = to_owners(space.layout(), in_order(parts)?.into_iter().flatten().collect())?;
        members.par_sort_by_key(|&(slot, _)| slot);

        if space.mesh().has_hanging_nodes() {
            let ghosts = halo.fetch(|slot| {
                let from = &members[members.partition_point(|&(other, _)| other < slot)..];
                Vec::from_iter(from.iter().take_while(|&&(other, _)| other == slot).map(|(_, member)| member.clone()))
            })?;
            for (slot, star) in (space.layout().owned_len()..).zip(ghosts) {
                members.extend(star.into_iter().map(|member| (slot, member)));
            }
        }
        Ok(Self { has_star, members })
    }
}

/// For each slot, whether its function is not zero on a side of a surface that is crossed, fixed or a film.
fn with_stars(space: &Space, roles: &Roles, is_crossed: &[bool]) -> Result<Vec<bool>> {
    let (halo, owned) = (space.halo(), space.layout().owned_len());
    let needs_residual = |roles: &&[SideRole]| {
        let is_held = roles.iter().any(|(_, role)| matches!(role, Role::Fixed | Role::Film(_)));
        roles
            .iter()
            .any(|(_, role)| matches!(*role, Role::On { surface, .. } if is_held || is_crossed[surface as usize]))
    };
    let mut ids = Vec::new();
    for side in roles.by_side().filter(needs_residual).map(|roles| roles[0].0).collect::<Vec<_>>() {
        let dofs = space.cell(side.cell as usize);
        let slots = dofs.element.facet_dofs[usize::from(side.facet)].iter().map(|&dof| dofs.slots[dof]);
        for slot in slots.filter(|&slot| (slot as usize) < owned) {
            ids.extend(space.masters_or_itself(slot).map(|(master, _)| (halo.id(master), ())));
        }
    }
    let mut has_star = vec![false; owned];
    for (slot, ()) in to_owners(space.layout(), ids)? {
        has_star[slot] = true;
    }
    has_star.extend(halo.fetch(|slot| has_star[slot])?);
    Ok(has_star)
}

/// What members are made from.
struct Builder<'a> {
    integrals: &'a Integrals<'a>,
    roles: &'a Roles,
    has_star: &'a [bool],
    /// `None` if no surface is crossed.
    face_ids: Option<Vec<u64>>,
}

impl Builder<'_> {
    /// Adds the members that a cell's owned unknowns give, each with the global id of its star.
    fn add_members(&self, cell: usize, work: &mut Work, members: &mut Vec<(u64, Member)>) -> Result<()> {
        let (space, mesh) = (self.integrals.space, self.integrals.space.mesh());
        if !mesh.has_hanging_nodes() && !space.slots_of(cell).iter().any(|&slot| self.has_star[slot as usize]) {
            return Ok(());
        }
        let needs_stiffness = self.face_ids.is_some() || !self.integrals.robin.terms().is_empty();
        let (first, owned) = (members.len(), space.layout().owned_len());
        for (dof, &slot) in space.cell(cell).slots.iter().enumerate().filter(|&(_, &slot)| (slot as usize) < owned) {
            for (master, share) in space.masters_or_itself(slot).filter(|&(master, _)| self.has_star[master as usize]) {
                let member = Member {
                    rank: space.comm().rank() as u32,
                    cell: cell as u32,
                    dof: dof as u16,
                    share,
                    id: mesh.cells().id(cell as u32),
                    material: mesh.material(cell),
                    stiffness: 0.0,
                    faces: self.faces(cell, dof, share),
                };
                members.push((space.halo().id(master), member));
            }
        }
        if needs_stiffness && members.len() > first {
            let stiffness = self.integrals.stiffness(cell, work)?;
            members[first..].iter_mut().for_each(|(_, member)| member.stiffness = stiffness);
        }
        Ok(())
    }

    fn faces(&self, cell: usize, dof: usize, share: f64) -> Vec<Face> {
        let (space, mesh) = (self.integrals.space, self.integrals.space.mesh());
        let (all_roles, mut faces) = (self.roles.of_cell(cell as u32), Vec::new());
        for (facet, _) in (0..).zip(&space.cell(cell).element.facet_dofs).filter(|(_, dofs)| dofs.contains(&dof)) {
            let roles = Vec::from_iter(all_roles.iter().filter(|(side, _)| side.facet == facet).map(|&(_, role)| role));
            let id = match &self.face_ids {
                Some(ids) => ids[mesh.cell_entities(cell, mesh.dimension() - 1)[usize::from(facet)] as usize],
                None if roles.is_empty() => continue,
                None => 0,
            };
            faces.push(Face { facet, id, area: share.abs() * area(mesh, cell, facet.into()).norm(), roles });
        }
        faces
    }
}
