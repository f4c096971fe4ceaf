//! What the sides of cells mean for flows: their conditions, and the surfaces that they lie on.

use halogrid_cell::arrays::{concatenate, tabulate};
use halogrid_comm::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Form;
use crate::form::Surface;
use crate::form::by_cell::{ByCell, InCell};
use crate::form::cell::{Integrals, Work};
use crate::form::facet::FacetTerm;
use crate::form::surface::Side;
use crate::space::in_order;

/// One thing that holds on a side. A side may have several roles.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Role {
    /// u is fixed.
    Fixed,
    /// There is a natural or a Robin term.
    Loaded,
    /// There is a Robin term that is larger than the terms inside the cell, with this coefficient.
    Film(f64),
    /// It lies on the surface with this number, where what leaves the cell counts with `sign`.
    On { surface: u32, sign: f64 },
}

/// A role of a cell's facet.
pub(super) type SideRole = (Side, Role);

impl InCell for SideRole {
    #[inline]
    fn cell(&self) -> u32 {
        self.0.cell
    }
}

/// The roles of all local sides, ordered by cell and facet.
pub(super) struct Roles(ByCell<SideRole>);

impl Roles {
    pub(super) fn new(form: &Form, integrals: &Integrals, surfaces: &[Surface]) -> Result<Self> {
        let sides = |boundary| Surface::outward(form.space.mesh(), boundary).map(|surface| surface.sides);
        let with_role = |sides: &[Side], role: &(dyn Fn(Side) -> Role + Sync)| {
            tabulate(sides.len(), |k| (sides[k], role(sides[k])))
        };
        let mut lists = Vec::new();
        for (boundary, _) in &form.essential {
            lists.push(with_role(&sides(boundary)?, &|_| Role::Fixed));
        }
        // Every Robin term comes with a natural one.
        for (boundary, _) in &form.natural {
            lists.push(with_role(&sides(boundary)?, &|_| Role::Loaded));
        }
        for ((boundary, _), term) in form.robin.iter().zip(integrals.robin.terms()) {
            lists.push(films(integrals, term, &sides(boundary)?)?);
        }
        for (surface, Surface { sides, .. }) in (0..).zip(surfaces) {
            lists.push(with_role(sides, &|side| Role::On { surface, sign: side.sign }));
        }
        let mut roles = concatenate(&lists);
        roles.par_sort_by_key(|(side, _)| (side.cell, side.facet));
        Ok(Self(ByCell::new(roles)))
    }

    /// The roles of each side that has some.
    pub(super) fn by_side(&self) -> impl ParallelIterator<Item = &[SideRole]> {
        self.0.all().par_chunk_by(|(a, _), (b, _)| (a.cell, a.facet) == (b.cell, b.facet))
    }

    /// The roles of a cell's sides.
    pub(super) fn of_cell(&self, cell: u32) -> &[SideRole] {
        self.0.of(cell)
    }
}

/// The sides on which a Robin term is larger than the terms inside the cell.
fn films(integrals: &Integrals, term: &FacetTerm, sides: &[Side]) -> Result<Vec<SideRole>> {
    let parts = sides.par_chunks(512).map(|sides| {
        let (mut work, mut films) = (Work::default(), Vec::new());
        work.expect(sides.chunk_by(|a, b| a.cell == b.cell).map(|own| own[0].cell as usize));
        for &side in sides {
            let h = term.largest(side.cell as usize, side.facet.into(), &mut work)?;
            if h * side.area(integrals.space.mesh()).norm() > integrals.stiffness(side.cell as usize, &mut work)? {
                films.push((side, Role::Film(h)));
            }
        }
        Ok(films)
    });
    Ok(in_order(parts)?.concat())
}

impl Integrals<'_> {
    /// The largest diagonal entry of the terms inside a cell.
    pub(super) fn stiffness(&self, cell: usize, work: &mut Work) -> Result<f64> {
        let diagonal = self.reference_matrix(cell, work)?.iter().step_by(self.space.cell(cell).element.len() + 1);
        Ok(diagonal.copied().fold(0.0, f64::max))
    }
}
