//! The test function of a flow.

use std::sync::Arc;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::patch::Star;
use super::roles::{Role, Roles, SideRole};
use super::star::{Member, Stars};
use crate::form::Surface;
use crate::form::by_cell::{ByCell, InCell};
use crate::form::cell::Integrals;
use crate::form::surface::Side;
use crate::{Form, Space};

/// (cell, facet, unknown, factor). The facet is 0 where it has no meaning, and so is the unknown.
type Entry = (u32, u8, u16, f64);

impl InCell for Entry {
    #[inline]
    fn cell(&self) -> u32 {
        self.0
    }
}

/// A function that may jump from cell to cell. Each rank has the part on its own unknowns.
///
/// Its lists are ordered by cell, facet and unknown.
pub(crate) struct FlowTest<'a> {
    space: &'a Space,
    /// Its coefficients for the terms inside the cells.
    inside: ByCell<Entry>,
    /// Its coefficients for the natural and Robin terms, at the unknowns that have a star.
    on_facets: ByCell<Entry>,
    /// At the others the flow is those terms themselves, with one factor for each facet.
    plain: ByCell<Entry>,
    /// For each slot.
    has_star: Arc<Vec<bool>>,
    /// The factors of the terms ∫ −k ∇u · n φ.
    pub(crate) corrections: Vec<Entry>,
}

/// The lists of some tests, in any order. Each entry has the number of its surface.
#[derive(Default)]
struct Entries {
    inside: Vec<(u32, Entry)>,
    on_facets: Vec<(u32, Entry)>,
    plain: Vec<(u32, Entry)>,
    corrections: Vec<(u32, Entry)>,
}

impl<'a> FlowTest<'a> {
    /// The tests of some surfaces, in a time that does not grow with their number. Collective.
    pub(super) fn all(form: &'a Form, integrals: &Integrals, surfaces: &[Surface]) -> Result<Vec<Self>> {
        let is_crossed = Vec::from_iter(surfaces.iter().map(|surface| surface.is_crossed));
        let roles = Roles::new(form, integrals, surfaces)?;
        let Stars { members, has_star } = Stars::new(integrals, &roles, &is_crossed)?;

        let (space, has_star) = (&form.space, Arc::new(has_star));
        let by_star = Vec::from_iter(members.chunk_by(|a, b| a.0 == b.0));
        let parts = by_star.par_chunks(256).map(|stars| {
            let mut entries = Entries::default();
            stars.iter().for_each(|star| entries.add_star(star, &is_crossed, space.comm().rank() as u32));
            entries
        });
        let mut parts: Vec<_> = parts.collect();
        // Each member has lists of its own, and one thread would take long to free them all.
        members.into_par_iter().for_each(drop);
        parts.par_extend(roles.by_side().fold(Entries::default, Entries::with_side));

        let mut lists = vec![<[Vec<Entry>; 4]>::default(); surfaces.len()];
        for Entries { inside, on_facets, plain, corrections } in parts {
            for (kind, entries) in [inside, on_facets, plain, corrections].into_iter().enumerate() {
                entries.into_iter().for_each(|(surface, entry)| lists[surface as usize][kind].push(entry));
            }
        }
        let tests = lists.into_par_iter().map(|mut lists| {
            lists.iter_mut().for_each(sum_repeats);
            let [inside, on_facets, plain, corrections] = lists;
            let [inside, on_facets, plain] = [inside, on_facets, plain].map(ByCell::new);
            Self { space, inside, on_facets, plain, has_star: has_star.clone(), corrections }
        });
        Ok(tests.collect())
    }

    /// Its coefficients for the terms inside the cells.
    pub(crate) fn inside(&self) -> &[Entry] {
        self.inside.all()
    }

    /// The cells in which it is not zero.
    pub(super) fn cells(&self) -> Vec<u32> {
        self.inside.all().chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0).collect()
    }

    /// The (cell, facet) whose natural and Robin terms count.
    pub(super) fn facets(&self) -> Vec<(u32, u8)> {
        let by_facet = self.on_facets.all().chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(|run| &run[0]);
        let others = by_facet.filter(|entry| on(&self.plain, entry.0, entry.1).next().is_none());
        self.plain.all().iter().chain(others).map(|&(cell, facet, ..)| (cell, facet)).collect()
    }

    /// Its coefficients in a cell, unless all are zero.
    pub(crate) fn in_cell(&self, cell: u32) -> Option<Vec<f64>> {
        let own = Some(self.inside.of(cell)).filter(|own| !own.is_empty())?;
        let mut values = vec![0.0; self.space.slots_of(cell as usize).len()];
        own.iter().for_each(|&(_, _, dof, value)| values[usize::from(dof)] = value);
        Some(values)
    }

    /// The coefficients for the natural and Robin terms on a facet, unless all are zero.
    pub(crate) fn on_facet(&self, cell: u32, facet: u8) -> Option<Vec<f64>> {
        on(&self.plain, cell, facet).chain(on(&self.on_facets, cell, facet)).next()?;
        let (dofs, mut own) = (self.space.cell(cell as usize), Vec::new());
        self.on_facet_dofs(cell, facet, &mut own);
        let mut values = vec![0.0; dofs.slots.len()];
        dofs.element.facet_dofs[usize::from(facet)].iter().zip(own).for_each(|(&dof, value)| values[dof] = value);
        Some(values)
    }

    /// Sets `values` to those coefficients for the unknowns on the facet.
    pub(super) fn on_facet_dofs(&self, cell: u32, facet: u8, values: &mut Vec<f64>) {
        let (space, dofs) = (self.space, self.space.cell(cell as usize));
        let (own, owned) = (&dofs.element.facet_dofs[usize::from(facet)], space.layout().owned_len());
        let factor: f64 = on(&self.plain, cell, facet).map(|entry| entry.3).sum();
        let plain = |slot: u32| -> f64 {
            let masters = space.masters_or_itself(slot).filter(|&(master, _)| !self.has_star[master as usize]);
            if (slot as usize) < owned { masters.map(|(_, share)| factor * share).sum() } else { 0.0 }
        };
        values.clear();
        values.extend(own.iter().map(|&dof| plain(dofs.slots[dof])));
        for &(_, _, dof, value) in on(&self.on_facets, cell, facet) {
            values.iter_mut().zip(own).filter(|(_, own)| **own == usize::from(dof)).for_each(|(sum, _)| *sum += value);
        }
    }
}

/// Some tests, which are found by the cells on which or on whose facets they are not zero.
pub(crate) struct TestsByCell<'t> {
    tests: &'t [FlowTest<'t>],
    /// (cell, number of the test)
    numbers: ByCell<(u32, u32)>,
}

impl InCell for (u32, u32) {
    #[inline]
    fn cell(&self) -> u32 {
        self.0
    }
}

impl<'t> TestsByCell<'t> {
    pub(crate) fn new(tests: &'t [FlowTest<'t>]) -> Self {
        let mut numbers = Vec::new();
        for (number, FlowTest { inside, on_facets, plain, .. }) in (0..).zip(tests) {
            numbers.extend([inside, on_facets, plain].into_iter().flat_map(ByCell::all).map(|entry| (entry.0, number)));
        }
        numbers.par_sort();
        numbers.dedup();
        Self { tests, numbers: ByCell::new(numbers) }
    }

    /// The number of all tests.
    pub(crate) fn count(&self) -> usize {
        self.tests.len()
    }

    /// Those of some cells, each with its number.
    pub(crate) fn among(
        &self,
        cells: impl ParallelIterator<Item = u32>,
    ) -> impl Iterator<Item = (usize, &'t FlowTest<'t>)> {
        let numbers = cells.flat_map_iter(|cell| self.numbers.of(cell)).map(|&(_, number)| number as usize);
        let mut numbers: Vec<_> = numbers.collect();
        numbers.par_sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| (number, &self.tests[number]))
    }
}

/// The entries of one facet.
#[inline]
fn on(list: &ByCell<Entry>, cell: u32, facet: u8) -> impl Iterator<Item = &Entry> {
    list.of(cell).iter().filter(move |entry| entry.1 == facet)
}

impl Entries {
    /// Adds the weights of a star's members on this `rank`, for each surface that it touches.
    fn add_star(&mut self, members: &[(usize, Member)], is_crossed: &[bool], rank: u32) {
        let star = Star::new(members.iter().map(|(_, member)| member).collect());
        for surface in star.surfaces() {
            let weights = if is_crossed[surface as usize] { star.across(surface) } else { star.outward(surface) };
            for ((_, member), weights) in members.iter().zip(weights).filter(|((_, member), _)| member.rank == rank) {
                let entry = |facet: u8, weight: f64| {
                    (weight != 0.0).then_some((surface, (member.cell, facet, member.dof, member.share * weight)))
                };
                self.inside.extend(entry(0, weights.inside));
                for (face, weights) in member.faces.iter().zip(weights.faces) {
                    self.corrections.extend(entry(face.facet, weights.direct));
                    if face.roles.iter().any(|role| matches!(role, Role::Loaded)) {
                        self.on_facets.extend(entry(face.facet, weights.terms));
                    }
                }
            }
        }
    }

    /// Adds the plain factors of a side that has these `roles`.
    fn with_side(mut self, roles: &[SideRole]) -> Self {
        if roles.iter().any(|(_, role)| matches!(role, Role::Loaded)) {
            for &(Side { cell, facet, .. }, role) in roles {
                if let Role::On { surface, sign } = role {
                    self.plain.push((surface, (cell, facet, 0, -sign)));
                }
            }
        }
        self
    }
}

/// Orders a list, and sums the factors of each unknown.
fn sum_repeats(list: &mut Vec<Entry>) {
    let key = |&(cell, facet, dof, _): &Entry| (cell, facet, dof);
    list.par_sort_by_key(key);
    list.dedup_by(|next, kept| {
        let is_repeat = key(next) == key(kept);
        if is_repeat {
            kept.3 += next.3;
        }
        is_repeat
    });
}
