//! The unknowns of a field that are not free: those that are fixed, that hang, or that are *tied* to others.
//!
//! A tied unknown is replaced by the gap `g = uₖ − Σ wⱼ uⱼ` in its constraint, which is fixed at zero. So the free
//! unknowns stay what they were, as multigrid needs them, and the residual of a gap is the constraint's multiplier.

use std::collections::BTreeMap;

use halogrid_comm::{Layout, Result, ensure_input};
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use crate::Space;
use crate::element::Family;
use crate::form::surface::normal;
use crate::geometry::{CellMap, Vector, cofactors};
use crate::space::Essential;

/// Faces are parts of one smooth surface if the cosine of their angle is above this, which is that of 35°.
const SMOOTH: f64 = 0.82;
/// The sine of an angle that is round-off.
const FLAT: f64 = 1e-7;
/// The normal of a curved surface is known so roughly that it adds nothing to other conditions if less is left of it.
const ROUGH: f64 = 0.2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tying {
    /// u · n = 0.
    Slide,
    /// All values are the same.
    Float,
}

/// What holds a field, in a space of any order.
#[derive(Clone)]
pub(super) struct Conditions {
    pub(super) name: String,
    /// For each copy.
    pub(super) fixed_on: Vec<Vec<Boundary>>,
    /// Each with its number among those of all fields.
    pub(super) ties: Vec<(usize, Boundary, Tying)>,
}

/// An unknown by its global id, with a weight, and whether it is free.
pub(super) type Term = (u64, f64, bool);

/// A *place* is a slot times the number of copies, plus a copy.
pub(super) struct Constraints {
    pub(super) conditions: Conditions,
    pub(super) layout: Layout,
    /// For each copy.
    pub(super) essential: Vec<Essential>,
    /// The masters of each local place that is tied.
    masters: BTreeMap<usize, Vec<Term>>,
    /// Those of the owned nodes.
    pub(super) slides: Vec<Slide>,
}

/// The constraint `across · u = 0` at a node.
pub(super) struct Slide {
    /// That of its gap, for whose copy `across` has a 1.
    pub(super) place: usize,
    pub(super) across: Vector,
    /// For a multiplier of 1, the force of each of the ties that meet there, by their numbers.
    pub(super) forces: Vec<(usize, Vector)>,
}

/// The faces of one smooth surface around a node.
struct Patch {
    tie: usize,
    is_plane: bool,
    /// The weighted sum of their normals.
    normal: Vector,
}

impl Constraints {
    /// Collective.
    pub(super) fn new(space: &Space, conditions: &Conditions) -> Result<Self> {
        let Conditions { name, fixed_on, ties } = conditions;
        let (copies, owned) = (fixed_on.len(), space.layout().owned_len());
        let mut constraints = Self {
            conditions: conditions.clone(),
            layout: Layout::new(space.comm(), copies * owned)?,
            essential: fixed_on.iter().map(|own| Essential::new(space, own)).collect::<Result<_>>()?,
            masters: BTreeMap::new(),
            slides: Vec::new(),
        };
        if ties.is_empty() {
            return Ok(constraints);
        }
        let family = space.family();
        ensure_input!(family == Family::H1, "`{name}` is in {family}, so it can neither slide nor float; give it H1");
        constraints.slide()?;
        for (_, boundary, _) in ties.iter().filter(|tie| tie.2 == Tying::Float) {
            constraints.float(boundary)?;
        }
        let of_slot =
            |slot| Vec::from_iter((0..copies).map(|copy| constraints.masters.get(&(slot * copies + copy)).cloned()));
        let ghosts = space.halo().fetch(of_slot)?.into_iter().flatten();
        constraints.masters.extend((owned * copies..).zip(ghosts).filter_map(|(place, own)| Some((place, own?))));
        Ok(constraints)
    }

    pub(super) fn space(&self) -> &Space {
        &self.essential[0].space
    }

    pub(super) fn copies(&self) -> usize {
        self.essential.len()
    }

    /// Whether this rank has an unknown that follows from others.
    pub(super) fn has_masters(&self) -> bool {
        self.space().constraints().is_some() || self.masters.values().any(|masters| !masters.is_empty())
    }

    /// The owned places that are tied.
    pub(super) fn tied(&self) -> impl Iterator<Item = usize> {
        self.masters.range(..self.layout.owned_len()).map(|(&place, _)| place)
    }

    pub(super) fn is_fixed(&self, place: usize) -> bool {
        self.essential[place % self.copies()].is_fixed[place / self.copies()]
    }

    pub(super) fn is_free(&self, place: usize) -> bool {
        !self.is_fixed(place)
            && self.space().masters(place / self.copies()).is_empty()
            && !self.masters.contains_key(&place)
    }

    /// 1 for each owned unknown that is free, and else 0.
    pub(super) fn mask(&self) -> impl IndexedParallelIterator<Item = f64> {
        (0..self.layout.owned_len()).into_par_iter().map(|place| f64::from(self.is_free(place)))
    }

    fn id(&self, place: usize) -> u64 {
        let copies = self.copies();
        self.space().halo().id((place / copies) as u32) * copies as u64 + (place % copies) as u64
    }

    /// The value at a local place as a combination of unknowns.
    pub(super) fn terms(&self, place: usize) -> impl Iterator<Item = Term> {
        let copies = self.copies();
        self.space().masters_or_itself((place / copies) as u32).flat_map(move |(slot, share)| {
            let place = slot as usize * copies + place % copies;
            let masters = self.masters.get(&place);
            let others = masters.into_iter().flatten().map(move |&(id, weight, is_free)| (id, share * weight, is_free));
            [(self.id(place), share, masters.is_none() && !self.is_fixed(place))].into_iter().chain(others)
        })
    }

    /// Ties the unknowns on a boundary to the first of them.
    fn float(&mut self, boundary: &Boundary) -> Result<()> {
        let (space, copies) = (self.space().clone(), self.copies());
        let is_on_it = Essential::new(&space, std::slice::from_ref(boundary))?.is_fixed;
        let slots = (0..space.layout().owned_len()).filter(|&slot| is_on_it[slot] && space.masters(slot).is_empty());
        let places = Vec::from_iter(slots.flat_map(|slot| slot * copies..(slot + 1) * copies));
        let first = space.comm().all_reduce(places.first().map_or(u64::MAX, |&place| self.id(place)), u64::min)?;
        for place in places {
            ensure_input!(
                self.is_free(place),
                "`{}` floats on a surface that touches one where it has a value or floats too; keep the two apart, or \
                 make them one",
                self.conditions.name
            );
            let master = first + (place % copies) as u64;
            if self.id(place) != master {
                self.masters.insert(place, vec![(master, 1.0, true)]);
            }
        }
        Ok(())
    }

    /// At each node, Gauss-Jordan elimination on the normals picks the components that follow from the others.
    fn slide(&mut self) -> Result<()> {
        let copies = self.copies();
        for (slot, mut patches) in self.patches()? {
            patches.sort_by_key(|patch| !patch.is_plane);
            let mut own = Vec::<Slide>::new();
            for Patch { tie, is_plane, normal } in patches {
                let across = normal.normalize();
                let mut next = Slide { place: 0, across, forces: vec![(tie, across)] };
                own.iter().for_each(|earlier| next.eliminate(earlier, copies));
                let open = (0..copies).filter(|copy| !self.is_fixed(slot * copies + copy));
                let pivot = open.max_by(|&a, &b| next.across[a].abs().total_cmp(&next.across[b].abs()));
                let least = if is_plane { 100.0 * FLAT } else { ROUGH };
                let Some(pivot) = pivot.filter(|&copy| next.across[copy].abs() > least) else { continue };
                let size = next.across[pivot];
                (next.place, next.across) = (slot * copies + pivot, next.across / size);
                next.forces.iter_mut().for_each(|(_, force)| *force /= size);
                own.iter_mut().for_each(|earlier| earlier.eliminate(&next, copies));
                own.push(next);
            }
            for slide in own {
                let others = (slot * copies..).zip(&slide.across).take(copies);
                let others = others.filter(|&(place, weight)| place != slide.place && weight.abs() > 1e-12);
                let masters = others.map(|(place, weight)| (self.id(place), -weight, !self.is_fixed(place))).collect();
                self.masters.insert(slide.place, masters);
                self.slides.push(slide);
            }
        }
        Ok(())
    }

    /// For each owned node that slides. A boundary that is one plane counts by itself, at any angle to the others.
    ///
    /// Each face weighs with the inverse of its size, which gives the radius of a circle through the nodes (Max,
    /// Journal of Graphics Tools 4, 1999).
    fn patches(&self) -> Result<BTreeMap<usize, Vec<Patch>>> {
        let (space, mesh, name) = (self.space(), self.space().mesh(), &self.conditions.name);
        let mut patches = BTreeMap::<usize, Vec<Patch>>::new();
        for (tie, boundary, _) in self.conditions.ties.iter().filter(|tie| tie.2 == Tying::Slide) {
            ensure_input!(
                self.copies() >= mesh.space_dimension(),
                "`{name}` cannot slide, as it is no vector; give it {} components",
                mesh.space_dimension()
            );
            let mut normals = Vec::new();
            for (cell, facet, _) in mesh.boundary_sides(boundary)? {
                let (dofs, map) = (space.cell(cell as usize), CellMap::of(mesh, cell as usize));
                for &dof in &dofs.element.facet_dofs[usize::from(facet)] {
                    let jacobian = map.jacobian(&dofs.element.samples[dofs.node_of(dof)].point);
                    let area: Vector = cofactors(&jacobian) * normal(dofs.element.shape, facet.into());
                    normals.push((dofs.slots[dof] as usize, area.normalize(), area.norm()));
                }
            }
            let first = space.comm().all_reduce(normals.first().map(|own| <[f64; 3]>::from(own.1)), Option::or)?;
            let is_plane =
                normals.iter().all(|own| own.1.cross(&Vector::from(first.unwrap_or_default())).norm() < FLAT);
            let is_plane = space.comm().all_reduce(is_plane, |a, b| a && b)?;
            normals.retain(|&(slot, ..)| slot < space.layout().owned_len() && space.masters(slot).is_empty());
            for (slot, unit, area) in normals {
                let (own, weighted) =
                    (patches.entry(slot).or_default(), unit / area.powf(1.0 / (mesh.dimension().max(2) - 1) as f64));
                let is_same = |patch: &&mut Patch| match is_plane {
                    true => patch.tie == *tie,
                    false => !patch.is_plane && patch.normal.normalize().dot(&unit).abs() > SMOOTH,
                };
                match own.iter_mut().find(is_same) {
                    Some(patch) => patch.normal += weighted * patch.normal.dot(&unit).signum(),
                    None => own.push(Patch { tie: *tie, is_plane, normal: weighted }),
                }
            }
        }
        Ok(patches)
    }
}

impl Slide {
    /// Takes the component of another's gap out of this constraint.
    fn eliminate(&mut self, other: &Self, copies: usize) {
        let factor = self.across[other.place % copies];
        self.across -= other.across * factor;
        self.forces.extend(other.forces.iter().map(|&(tie, force)| (tie, -force * factor)));
    }
}
