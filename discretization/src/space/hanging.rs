//! Hanging unknowns, which follow from those of the larger facet that they lie on.
//!
//! They keep their slots. With P the prolongation that fills them in, a system is PᵀAP, plus rows
//! of the identity for them, as for essential unknowns.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use halogrid_comm::{Error, Halo, Layout, Result};
use halogrid_mesh::{Hanging, Mesh, Shape};
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Space;
use crate::dense::Terms;

/// A combination of unknowns, by their global ids.
pub(super) type Combination = Vec<(u64, f64)>;

/// The rows of P that are not those of the identity.
pub(crate) struct Constraints {
    /// Where the terms of each slot start. The slots of masters that no local cell has come last.
    starts: Vec<u32>,
    /// Slots that do not hang, and their weights.
    terms: Vec<(u32, f64)>,
    /// The hanging unknowns on all ranks.
    pub(super) count: u64,
}

impl Space {
    /// This new space, with the unknowns on hanging facets tied to their masters.
    pub(super) fn with_hanging_constraints(self) -> Result<Self> {
        if !self.mesh.has_hanging_nodes() {
            return Ok(self);
        }
        let chunks = self.mesh.hanging_facets().par_chunks(1 << 12);
        let direct = chunks.flat_map_iter(|facets| direct_rows(&self, facets)).collect();
        let mut rows = BTreeMap::new();
        for (slot, row) in to_owners(self.layout(), direct)? {
            rows.entry(slot).or_insert(row);
        }
        resolve(self.layout(), &mut rows)?;
        self.constrained(&rows)
    }

    /// The space of the multipliers that enforce this one's constraints, given each slot's factor E in
    /// them. There the masters follow from the hanging unknowns: Eₘλₘ = −Σ EₕPₕₘλₕ.
    pub(crate) fn for_multipliers(&self, factors: &[f64]) -> Result<Self> {
        let halo = self.halo();
        let shares = (0..self.layout().owned_len()).flat_map(|slot| {
            let share =
                move |&(master, weight): &(u32, f64)| (halo.id(master), (halo.id(slot as u32), factors[slot] * weight));
            self.masters(slot).iter().map(share)
        });
        let mut rows = BTreeMap::<usize, Combination>::new();
        for (master, (id, weight)) in to_owners(self.layout(), shares.collect())? {
            rows.entry(master).or_default().push((id, -weight / factors[master]));
        }
        Self::unconstrained(&self.mesh, self.family, self.order, self.is_skeleton)?.constrained(&rows)
    }

    fn constrained(mut self, rows: &BTreeMap<usize, Combination>) -> Result<Self> {
        let (constraints, halo) = Constraints::new(&self, rows)?;
        let numbering = Arc::get_mut(&mut self.numbering).expect("a new space has no clones");
        (numbering.constraints, numbering.halo) = (Some(constraints), halo);
        Ok(self)
    }
}

impl Constraints {
    /// From the rows of the owned slots. Also returns the space's halo, widened by the masters.
    fn new(space: &Space, rows: &BTreeMap<usize, Combination>) -> Result<(Self, Halo)> {
        let (layout, halo) = (space.layout(), space.halo());
        let ghosts = halo.fetch(|slot| rows.get(&slot).cloned().unwrap_or_default())?;
        let masters = rows.values().chain(&ghosts).flatten().map(|&(id, _)| id);
        let wider = Halo::covering(layout, halo.ghosts().iter().copied().chain(masters))?;
        let count = space.comm().all_reduce(rows.len() as u64, |a, b| a + b)?;
        let mut constraints = Self { starts: vec![0], terms: Vec::new(), count };
        for slot in 0..wider.slots() {
            let row = slot.checked_sub(layout.owned_len()).map_or(rows.get(&slot), |ghost| ghosts.get(ghost));
            let terms = row.into_iter().flatten().filter_map(|&(id, weight)| Some((wider.slot(id)?, weight)));
            constraints.terms.extend(terms);
            constraints.starts.push(constraints.terms.len() as u32);
        }
        Ok((constraints, wider))
    }

    /// The masters of a slot, or none if it does not hang.
    #[inline]
    pub(crate) fn of(&self, slot: usize) -> &[(u32, f64)] {
        &self.terms[self.starts[slot] as usize..self.starts[slot + 1] as usize]
    }

    /// Sets the hanging slots from their masters.
    pub(super) fn fill(&self, values: &mut [f64]) {
        for slot in (0..values.len()).filter(|&slot| !self.of(slot).is_empty()) {
            values[slot] = self.of(slot).iter().map(|&(master, weight)| weight * values[master as usize]).sum();
        }
    }

    /// Also fixes the owned masters of fixed slots. A master's own cells may have no face on the boundary.
    pub(super) fn fix_masters(&self, halo: &Halo, is_fixed: &mut [bool]) -> Result<()> {
        let fixed = (0..halo.layout().owned_len()).filter(|&slot| is_fixed[slot]);
        let masters = fixed.flat_map(|slot| self.of(slot)).map(|&(master, _)| (halo.id(master), ()));
        to_owners(halo.layout(), masters.collect())?.into_iter().for_each(|(slot, ())| is_fixed[slot] = true);
        Ok(())
    }
}

/// For each local face its global id, or that of the face on which it hangs. Collective.
pub(crate) fn face_ids(mesh: &Mesh) -> Result<Vec<u64>> {
    let faces = mesh.entities(mesh.dimension() - 1);
    let face = |cell: u32, facet: u8| mesh.cell_entities(cell as usize, mesh.dimension() - 1)[usize::from(facet)];
    let mut ids = Vec::from_iter((0..faces.slots() as u32).map(|slot| faces.id(slot)));
    for hanging in mesh.hanging_facets() {
        ids[face(hanging.cell, hanging.facet) as usize] = faces.id(face(hanging.master, hanging.master_facet));
    }
    let ghosts = faces.fetch(|slot| ids[slot])?;
    ids[faces.layout().owned_len()..].copy_from_slice(&ghosts);
    Ok(ids)
}

/// Sends each item to the owner of its id. Returns those that came, with their slots, by sender.
pub(crate) fn to_owners<T: Serialize + DeserializeOwned>(
    layout: &Layout,
    mut items: Vec<(u64, T)>,
) -> Result<Vec<(usize, T)>> {
    let mut outgoing = BTreeMap::<usize, Vec<_>>::new();
    for item in items.extract_if(.., |item| !layout.owned().contains(&item.0)) {
        outgoing.entry(layout.owner(item.0)).or_default().push(item);
    }
    items.extend(layout.comm().exchange(outgoing.into_iter().collect())?.into_iter().flat_map(|(_, items)| items));
    Ok(items.into_iter().map(|(id, item)| ((id - layout.owned().start) as usize, item)).collect())
}

/// Sums the repeats, and drops the sums that are round-off beside their own terms.
pub(crate) fn merged<I: Copy + Ord>(terms: impl IntoIterator<Item = (I, f64)>) -> Vec<(I, f64)> {
    let mut terms = Vec::from_iter(terms);
    terms.sort_by_key(|&(id, _)| id);
    let sum = |same: &[(I, f64)]| {
        let (sum, size) = same.iter().fold((0.0, 0.0), |(sum, size), term| (sum + term.1, size + term.1.abs()));
        (f64::abs(sum) > 64.0 * f64::EPSILON * size).then_some((same[0].0, sum))
    };
    terms.chunk_by(|a, b| a.0 == b.0).filter_map(sum).collect()
}

/// For each unknown on these facets that its master does not share, its functional applied to the
/// master's basis.
fn direct_rows(space: &Space, facets: &[Hanging]) -> Vec<(u64, Combination)> {
    let mut known = HashMap::<([Shape; 2], [u8; 2], [[u64; 3]; 4]), Vec<Terms>>::new();
    let (halo, mut seen, mut rows) = (space.halo(), HashSet::new(), Vec::new());
    let is_joined = |own: &&Hanging| space.seams.as_ref().is_none_or(|seams| seams.joins(own));
    for hanging in facets.iter().filter(is_joined) {
        let (to, from) = (space.cell(hanging.cell as usize), space.cell(hanging.master as usize));
        let (facet, master_facet) = (hanging.facet, hanging.master_facet);
        let key = (
            [to.element.shape, from.element.shape],
            [facet, master_facet],
            hanging.corners.map(|x| x.map(f64::to_bits)),
        );
        let local = known.entry(key).or_insert_with(|| to.element.trace(from.element, hanging));
        for &dof in &to.element.facet_dofs[usize::from(facet)] {
            if seen.contains(&to.slots[dof]) {
                continue;
            }
            let mut terms = Vec::new();
            for &(row, left) in &to.transformation(dof).functional {
                for &(column, value) in local[row].iter().filter(|term| term.0 < from.slots.len()) {
                    let shared = from.transformation(column).coefficient.iter();
                    terms.extend(shared.map(|&(other, right)| (halo.id(from.slots[other]), left * value * right)));
                }
            }
            // A periodic master may have the unknown elsewhere, so only its weight tells that it is shared.
            let (own, row) = (halo.id(to.slots[dof]), merged(terms));
            if !row.iter().any(|&(id, weight)| id == own && weight > 0.5) {
                seen.insert(to.slots[dof]);
                rows.push((own, row));
            }
        }
    }
    rows
}

/// Replaces masters that hang themselves by their own. Each round halves the chains.
fn resolve(layout: &Layout, rows: &mut BTreeMap<usize, Combination>) -> Result<()> {
    for _ in 0..16 {
        let masters = Halo::covering(layout, rows.values().flatten().map(|&(id, _)| id))?;
        let ghosts = masters.fetch(|slot| rows.get(&slot).cloned())?;
        let row_of = |id: u64| {
            let slot = masters.slot(id)? as usize;
            slot.checked_sub(layout.owned_len()).map_or(rows.get(&slot), |ghost| ghosts[ghost].as_ref())
        };
        let substituted = |(&slot, row): (&usize, &Combination)| {
            let terms = row.iter().flat_map(|&(id, weight)| match row_of(id) {
                Some(row) => row.iter().map(|&(id, inner)| (id, weight * inner)).collect(),
                None => vec![(id, weight)],
            });
            (slot, merged(terms))
        };
        let chained = rows.par_iter().filter(|(_, row)| row.iter().any(|&(id, _)| row_of(id).is_some()));
        let changed: Vec<_> = chained.map(substituted).collect();
        if layout.comm().all_reduce(changed.is_empty(), |a, b| a && b)? {
            return Ok(());
        }
        rows.extend(changed);
    }
    Err(Error::Input("the mesh's hanging nodes depend on each other in a circle; check its `vertex_parents`".into()))
}
