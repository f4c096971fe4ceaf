//! The test function of a flow.
//!
//! A side is *cut* if u is fixed on it, or if it lies on an interior surface that is being crossed.
//! The cells around an unknown fall into *patches* between the sides of such a surface, and a
//! patch's residual R is the flow through its cut sides. Where these belong to several surfaces,
//! each side takes its own ∫ −k ∇u · n φ, and shares by area what R has beyond their sum. That is
//! exact where u is, and the shares always add up to R.

use halogrid_comm::Result;
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use crate::Space;
use crate::form::Surface;
use crate::form::floating::connect;
use crate::form::surface::Side;

/// A function that may jump from cell to cell. Each rank has the part on its own unknowns.
pub struct FlowTest<'a> {
    space: &'a Space,
    surface: &'a Surface,
    /// (cell, unknown, coefficient), ordered by cell.
    coefficients: Vec<(u32, u16, f64)>,
    /// (cell, facet, unknown, factor) of the terms ∫ −k ∇u · n φ.
    pub(super) corrections: Vec<(u32, u8, u16, f64)>,
}

/// An owned unknown in one of its cells: (slot, cell, its number there).
type Place = (u32, u32, u16);

impl<'a> FlowTest<'a> {
    pub(super) fn new(space: &'a Space, surface: &'a Surface, essential: &[Boundary]) -> Result<Self> {
        let mut cuts = if surface.is_crossed { surface.sides.clone() } else { Vec::new() };
        for boundary in essential {
            let signed =
                |side: Side| Side { sign: surface.side(side.cell, side.facet).map_or(0.0, |s| s.sign), ..side };
            cuts.extend(Surface::outward(space.mesh(), boundary)?.sides.into_iter().map(signed));
        }
        cuts.sort_by_key(|side| (side.cell, side.facet));
        cuts.dedup_by_key(|side| (side.cell, side.facet));

        let mut test = Self { space, surface, coefficients: Vec::new(), corrections: Vec::new() };
        let mut is_wanted = slots_on(space, cuts.iter().filter(|side| side.sign != 0.0));
        let mut weights = Vec::new();
        if space.mesh().has_hanging_nodes() {
            weights = continuous_weights(space, surface, &cuts)?;
            is_wanted.resize(weights.len(), false);
            is_wanted.iter_mut().zip(&weights).for_each(|(is_wanted, &weight)| *is_wanted |= weight != 0.0);
        }
        let places = places(space, &is_wanted);
        let stars = places.par_chunk_by(|a, b| a.0 == b.0).flat_map_iter(|star| test.patches(star));
        let weighed = stars.map(|patch| weigh(space, &patch, &cuts, weights.get(patch[0].0 as usize).copied()));
        let (coefficients, corrections): (Vec<_>, Vec<_>) = weighed.unzip();
        (test.coefficients, test.corrections) = (coefficients.concat(), corrections.concat());
        test.coefficients.par_sort_unstable_by_key(|&(cell, dof, _)| (cell, dof));
        Ok(test)
    }

    /// Splits the cells around an unknown.
    fn patches(&self, star: &[Place]) -> Vec<Vec<Place>> {
        if !self.surface.is_crossed {
            return vec![star.to_vec()];
        }
        let mesh = self.space.mesh();
        let mut open = Vec::new();
        for (member, &(_, cell, _)) in (0..).zip(star) {
            let faces = mesh.cell_entities(cell as usize, mesh.dimension() - 1).iter().zip(0..);
            let faces = faces.filter(|&(_, facet)| self.surface.side(cell, facet).is_none());
            open.extend(faces.map(|(&face, _)| (face, member)));
        }
        open.sort_unstable();
        let roots = connect(star.len(), open.chunk_by(|a, b| a.0 == b.0).map(|face| face.iter().map(|side| side.1)));
        let patch = |root| star.iter().zip(&roots).filter(|&(_, &own)| own == root).map(|(&place, _)| place).collect();
        (0..).zip(&roots).filter(|&(member, &root)| member == root).map(|(root, _)| patch(root)).collect()
    }

    /// The cells in which it is not zero.
    pub(super) fn cells(&self) -> Vec<u32> {
        self.coefficients.chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0).collect()
    }

    /// Its coefficients in a cell, unless all are zero.
    pub(in crate::form) fn in_cell(&self, cell: u32) -> Option<Vec<f64>> {
        let own = of_cell(&self.coefficients, cell, |entry| entry.0);
        (!own.is_empty()).then(|| {
            let mut values = vec![0.0; self.space.cell(cell as usize).slots.len()];
            own.iter().for_each(|&(_, dof, value)| values[usize::from(dof)] = value);
            values
        })
    }

    /// The coefficients for the natural and Robin terms on a facet. On the surface itself, those
    /// terms are the flow; and the flow across a surface does not count what arises in it.
    pub(in crate::form) fn on_facet(&self, cell: u32, facet: u8) -> Option<Vec<f64>> {
        match self.surface.side(cell, facet) {
            None => self.in_cell(cell),
            Some(_) if self.surface.is_crossed => None,
            Some(_) => {
                let (slots, owned) = (self.space.cell(cell as usize).slots, self.space.layout().owned_len());
                let values = self.in_cell(cell).unwrap_or_else(|| vec![0.0; slots.len()]).into_iter().zip(slots);
                Some(values.map(|(value, &slot)| value - f64::from((slot as usize) < owned)).collect())
            }
        }
    }
}

/// The run of a cell in a list that is ordered by cell.
fn of_cell<T>(list: &[T], cell: u32, key: impl Fn(&T) -> u32) -> &[T] {
    let from = &list[list.partition_point(|entry| key(entry) < cell)..];
    &from[..from.iter().take_while(|entry| key(entry) == cell).count()]
}

/// For each slot, a weight that makes a function of the space in spite of hanging nodes. Across a
/// surface it is 0, so the flow there is ∫ −k ∇u · n itself.
fn continuous_weights(space: &Space, surface: &Surface, cuts: &[Side]) -> Result<Vec<f64>> {
    let mut weights = vec![None; space.layout().owned_len()];
    let cuts = if surface.is_crossed { &[] } else { cuts };
    for star in places(space, &slots_on(space, cuts.iter())).chunk_by(|a, b| a.0 == b.0) {
        weights[star[0].0 as usize] = Some(weigh(space, star, cuts, None).0[0].2);
    }
    space.completed(weights)
}

/// For each slot, whether it lies on one of `sides`. Empty if there are none.
fn slots_on<'a>(space: &Space, sides: impl Iterator<Item = &'a Side>) -> Vec<bool> {
    let mut is_wanted = Vec::new();
    for side in sides {
        let dofs = space.cell(side.cell as usize);
        is_wanted.resize(space.halo().slots(), false);
        for slot in dofs.element.facet_dofs[usize::from(side.facet)].iter().map(|&dof| dofs.slots[dof] as usize) {
            is_wanted[slot] = true;
        }
    }
    is_wanted
}

/// All places of the wanted unknowns that this rank owns, ordered by slot.
fn places(space: &Space, is_wanted: &[bool]) -> Vec<Place> {
    let is_wanted = &is_wanted[..is_wanted.len().min(space.layout().owned_len())];
    let cells = 0..if is_wanted.is_empty() { 0 } else { space.mesh().cells().slots() as u32 };
    let places = cells.into_par_iter().flat_map_iter(|cell| {
        let slots = space.cell(cell as usize).slots.iter().zip(0..);
        slots
            .filter(|&(&slot, _)| is_wanted.get(slot as usize) == Some(&true))
            .map(move |(&slot, dof)| (slot, cell, dof))
    });
    let mut places: Vec<_> = places.collect();
    places.par_sort_unstable();
    places
}

/// The coefficients and the corrections of a patch, whose weight may be `given`.
#[allow(clippy::type_complexity, reason = "they are those of the fields")]
fn weigh(
    space: &Space,
    patch: &[Place],
    cuts: &[Side],
    given: Option<f64>,
) -> (Vec<(u32, u16, f64)>, Vec<(u32, u8, u16, f64)>) {
    let mut sides = Vec::new();
    for &(_, cell, dof) in patch {
        let on_facets = &space.cell(cell as usize).element.facet_dofs;
        let own = of_cell(cuts, cell, |side| side.cell).iter();
        sides.extend(
            own.filter(|side| on_facets[usize::from(side.facet)].contains(&dof.into())).map(|side| (side, dof)),
        );
    }
    let weight = given.unwrap_or_else(|| match &sides[..] {
        [] => 0.0,
        [(first, _), others @ ..] if others.iter().all(|(side, _)| side.sign == first.sign) => first.sign,
        _ => {
            let areas = sides.iter().map(|(side, _)| (side.sign, side.area(space.mesh()).norm()));
            let (signed, total) = areas.fold((0.0, 0.0), |sum, (sign, area)| (sum.0 + sign * area, sum.1 + area));
            signed / total
        }
    });
    let corrections = sides.iter().map(|&(side, dof)| (side.cell, side.facet, dof, side.sign - weight));
    let coefficients = patch.iter().map(|&(_, cell, dof)| (cell, dof, weight));
    (coefficients.collect(), corrections.filter(|term| term.3 != 0.0).collect())
}
