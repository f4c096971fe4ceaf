//! The test function of a flow.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::of_cell;
use super::patch::Star;
use super::roles::{Role, Roles, SideRole};
use super::star::{Member, Stars};
use crate::form::Surface;
use crate::{Form, Space};

/// (cell, facet, unknown, factor). The facet is 0 where it has no meaning.
type Entry = (u32, u8, u16, f64);

/// A function that may jump from cell to cell. Each rank has the part on its own unknowns.
///
/// Its lists are ordered by cell, facet and unknown.
pub(crate) struct FlowTest<'a> {
    space: &'a Space,
    /// Its coefficients for the terms inside the cells.
    inside: Vec<Entry>,
    /// Its coefficients for the natural and Robin terms.
    on_facets: Vec<Entry>,
    /// The factors of the terms ∫ −k ∇u · n φ.
    pub(super) corrections: Vec<Entry>,
}

/// The lists of some tests, in any order. Each entry has the number of its surface.
#[derive(Default)]
struct Entries {
    inside: Vec<(u32, Entry)>,
    on_facets: Vec<(u32, Entry)>,
    corrections: Vec<(u32, Entry)>,
}

impl<'a> FlowTest<'a> {
    /// The tests of some surfaces, in a time that does not grow with their number. Collective.
    pub(super) fn all(form: &'a Form, surfaces: &[Surface]) -> Result<Vec<Self>> {
        let (space, integrals) = (&form.space, form.matrix_integrals()?);
        let is_crossed = Vec::from_iter(surfaces.iter().map(|surface| surface.is_crossed));
        let roles = Roles::new(form, &integrals, surfaces)?;
        let stars = Stars::new(&integrals, &roles, &is_crossed)?;

        let rank = space.comm().rank() as u32;
        let by_star = Vec::from_iter(stars.members.chunk_by(|a, b| a.0 == b.0));
        let parts = by_star.par_chunks(256).map(|stars| {
            let mut entries = Entries::default();
            stars.iter().for_each(|star| entries.add_star(star, &is_crossed, rank));
            entries
        });
        let mut parts: Vec<_> = parts.collect();
        let by_side = Vec::from_iter(roles.by_side());
        parts.par_extend(by_side.par_chunks(1024).map(|sides| Entries::without_stars(space, sides, &stars.has_star)));

        let empty = || Self { space, inside: Vec::new(), on_facets: Vec::new(), corrections: Vec::new() };
        let mut tests = Vec::from_iter(surfaces.iter().map(|_| empty()));
        for Entries { inside, on_facets, corrections } in parts {
            inside.into_iter().for_each(|(surface, entry)| tests[surface as usize].inside.push(entry));
            on_facets.into_iter().for_each(|(surface, entry)| tests[surface as usize].on_facets.push(entry));
            corrections.into_iter().for_each(|(surface, entry)| tests[surface as usize].corrections.push(entry));
        }
        tests.par_iter_mut().for_each(|test| {
            [&mut test.inside, &mut test.on_facets, &mut test.corrections].into_iter().for_each(sum_repeats);
        });
        Ok(tests)
    }

    /// The cells in which it is not zero.
    pub(super) fn cells(&self) -> Vec<u32> {
        self.inside.chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0).collect()
    }

    /// The (cell, facet) whose natural and Robin terms count.
    pub(super) fn facets(&self) -> Vec<(u32, u8)> {
        self.on_facets.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(|run| (run[0].0, run[0].1)).collect()
    }

    /// Its coefficients in a cell, unless all are zero.
    pub(crate) fn in_cell(&self, cell: u32) -> Option<Vec<f64>> {
        self.coefficients(&self.inside, cell, 0)
    }

    /// The coefficients for the natural and Robin terms on a facet, unless all are zero.
    pub(crate) fn on_facet(&self, cell: u32, facet: u8) -> Option<Vec<f64>> {
        self.coefficients(&self.on_facets, cell, facet)
    }

    fn coefficients(&self, list: &[Entry], cell: u32, facet: u8) -> Option<Vec<f64>> {
        let mut own = of_cell(list, cell, |entry| entry.0).iter().filter(|entry| entry.1 == facet).peekable();
        own.peek()?;
        let mut values = vec![0.0; self.space.cell(cell as usize).slots.len()];
        own.for_each(|&(_, _, dof, value)| values[usize::from(dof)] = value);
        Some(values)
    }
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

    /// At an unknown without a star, the flow is the natural and Robin terms themselves.
    fn without_stars(space: &Space, sides: &[&[SideRole]], has_star: &[bool]) -> Self {
        let (mut entries, owned) = (Self::default(), space.layout().owned_len());
        let loaded = sides.iter().copied().filter(|roles| roles.iter().any(|(_, role)| matches!(role, Role::Loaded)));
        for &(side, role) in loaded.flatten() {
            let Role::On { surface, sign } = role else { continue };
            let dofs = space.cell(side.cell as usize);
            let on_facet = dofs.element.facet_dofs[usize::from(side.facet)].iter();
            for &dof in on_facet.filter(|&&dof| (dofs.slots[dof] as usize) < owned) {
                let masters = space.masters_or_itself(dofs.slots[dof]);
                for (_, share) in masters.filter(|&(master, _)| !has_star[master as usize]) {
                    entries.on_facets.push((surface, (side.cell, side.facet, dof as u16, -sign * share)));
                }
            }
        }
        entries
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
