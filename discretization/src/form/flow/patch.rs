//! How the residual of one unknown is shared among the surfaces around it.
//!
//! The unknown's star falls into *patches* between the sides of a surface that is crossed. A face is
//! *cut* if it lies between two patches, or if u is held on it. A patch's residual R is the flow
//! through its cut faces. Where these belong to several surfaces, each face takes its own
//! ∫ −k ∇u · n φ, and shares by area what R has beyond their sum. That is exact where u is, and the
//! shares always add up to R.
//!
//! The flow through a Robin face is its term, ∫ (h u − g) φ. If that dominates the unknown's row, it is
//! a small difference of large numbers, so the residual of the other terms takes its place.

use std::collections::HashMap;

use halogrid_linalg::UnionFind;

use super::roles::Role;
use super::star::{Face, Member};

/// A film, which is a Robin term, holds u like a fixed value if it is this much larger than the other terms of a row.
const HOLDING_FILM: f64 = 100.0;

/// The factors with which a member counts in a flow.
pub(super) struct Weights {
    /// Of its residual inside the cell.
    pub(super) inside: f64,
    /// For each of its faces.
    pub(super) faces: Vec<FaceWeights>,
}

/// The factors with which a face counts in a flow.
pub(super) struct FaceWeights {
    /// Of the residual of its natural and Robin terms.
    pub(super) terms: f64,
    /// Of ∫ −k ∇u · n φ.
    pub(super) direct: f64,
}

/// The members of an unknown's function.
pub(super) struct Star<'a> {
    members: Vec<&'a Member>,
    /// Whether films are the larger part of its row.
    is_dominated_by_films: bool,
    /// The coefficient above which a film holds u.
    holding_film: f64,
}

/// Members that are joined by faces which are not cut.
struct StarPatch<'a> {
    /// Their numbers in the star.
    members: Vec<usize>,
    /// The cut faces.
    cuts: Vec<&'a Face>,
}

impl<'a> Star<'a> {
    pub(super) fn new(members: Vec<&'a Member>) -> Self {
        let stiffness: f64 = members.iter().map(|member| member.stiffness * member.share.powi(2)).sum();
        let films = members.iter().flat_map(|member| &member.faces).filter(|face| face.film() > 0.0);
        let (area, film) =
            films.fold((0.0, 0.0), |(area, film), face| (area + face.area, film + face.film() * face.area));
        Self { members, is_dominated_by_films: film > stiffness, holding_film: HOLDING_FILM * stiffness / area }
    }

    /// The numbers of the surfaces that it touches.
    pub(super) fn surfaces(&self) -> Vec<u32> {
        let on = |role: &Role| if let Role::On { surface, .. } = *role { Some(surface) } else { None };
        let mut surfaces = Vec::from_iter(self.faces().flat_map(|face| &face.roles).filter_map(on));
        surfaces.sort_unstable();
        surfaces.dedup();
        surfaces
    }

    /// Each member's weights in the flow out of the cells through a surface.
    pub(super) fn outward(&self, surface: u32) -> Vec<Weights> {
        let sign = |face: &Face| face.sign(surface).unwrap_or(0.0);
        let held = self.faces().filter(|face| self.is_held(face)).map(|face| (sign(face), face.area));
        let films = self.faces().filter(|face| self.is_dominated_by_films && face.film() > 0.0);
        let films = films.map(|face| (sign(face), face.film() * face.area));
        let inside = mean(held).or_else(|| mean(films)).unwrap_or(0.0);
        let weights = |face: &Face| {
            if self.is_held(face) {
                FaceWeights { terms: 0.0, direct: sign(face) - inside }
            } else {
                FaceWeights { terms: inside - sign(face), direct: 0.0 }
            }
        };
        self.members
            .iter()
            .map(|member| Weights { inside, faces: member.faces.iter().map(weights).collect() })
            .collect()
    }

    /// Each member's weights in the flow across a surface.
    pub(super) fn across(&self, surface: u32) -> Vec<Weights> {
        let patches = self.separated(surface);
        let [positive, negative] = self.shares(surface, &patches);
        let sign = |face: &Face| face.sign(surface).map_or(0.0, |sign| if sign > 0.0 { positive } else { -negative });
        // The flows on the two sides differ by what arises in the surface, and the result is their mean.
        let in_sheet = 0.5 * (positive - negative);
        let mut all = Vec::from_iter(self.members.iter().map(|_| Weights { inside: 0.0, faces: Vec::new() }));
        for patch in &patches {
            let inside = mean(patch.cuts.iter().map(|face| (sign(face), face.area))).unwrap_or(0.0);
            let weights = |face: &Face| {
                if face.sign(surface).is_some() {
                    FaceWeights { terms: in_sheet, direct: sign(face) - inside }
                } else if patch.cuts.iter().any(|cut| cut.id == face.id) {
                    FaceWeights { terms: 0.0, direct: -inside }
                } else {
                    FaceWeights { terms: inside, direct: 0.0 }
                }
            };
            for &member in &patch.members {
                all[member] = Weights { inside, faces: self.members[member].faces.iter().map(weights).collect() };
            }
        }
        all
    }

    fn faces(&self) -> impl Iterator<Item = &'a Face> + Clone {
        self.members.iter().flat_map(|member| &member.faces)
    }

    fn is_held(&self, face: &Face) -> bool {
        face.roles.iter().any(|role| matches!(role, Role::Fixed)) || face.film() > self.holding_film
    }

    /// The patches on the two sides of a surface. At its edge the sides are joined, unless the surface
    /// goes on as an interface of materials.
    fn separated(&self, surface: u32) -> Vec<StarPatch<'a>> {
        let has_both_sides = |patch: &StarPatch| patch.has_both_sides(surface);
        let patches = self.patches(|face| face.sign(surface).is_some());
        if !patches.iter().any(has_both_sides) {
            return patches;
        }
        let mut materials = HashMap::<u64, Vec<i32>>::new();
        for member in &self.members {
            member.faces.iter().for_each(|face| materials.entry(face.id).or_default().push(member.material));
        }
        let is_interface = |face: &Face| materials[&face.id].windows(2).any(|pair| pair[0] != pair[1]);
        let finer = self.patches(|face| face.sign(surface).is_some() || is_interface(face));
        if finer.iter().any(has_both_sides) { patches } else { finer }
    }

    fn patches(&self, is_wall: impl Fn(&Face) -> bool) -> Vec<StarPatch<'a>> {
        let (mut by_cell, mut by_face) = (Vec::new(), Vec::new());
        for (number, member) in (0..).zip(&self.members) {
            by_cell.push((member.id, number));
            by_face.extend(member.faces.iter().filter(|face| !is_wall(face)).map(|face| (face.id, number)));
        }
        by_cell.sort_unstable();
        by_face.sort_unstable();
        let links = [&by_cell, &by_face].into_iter().flat_map(|links| links.chunk_by(|a, b| a.0 == b.0));
        let sets = UnionFind::new(self.members.len());
        links.for_each(|link| sets.join(link.iter().map(|&(_, number)| number)));
        let roots = sets.roots();

        let patch = |root: usize| {
            let members = Vec::from_iter((0..roots.len()).filter(|&member| roots[member] as usize == root));
            let faces = members.iter().flat_map(|&member| &self.members[member].faces);
            let cuts = faces.filter(|face| is_wall(face) || self.is_held(face)).collect();
            StarPatch { members, cuts }
        };
        (0..roots.len()).filter(|&member| roots[member] as usize == member).map(patch).collect()
    }

    /// Each side of a surface gives the flow across it. Returns the shares with which the sides with the
    /// positive and the negative sign count.
    ///
    /// A side on which u is held nowhere gives the flow exactly. Between equals, the softer side counts
    /// more, as errors in u are multiplied by the stiffness.
    fn shares(&self, surface: u32, patches: &[StarPatch]) -> [f64; 2] {
        let is_sink = |face: &Face| face.sign(surface).is_some() && (self.is_held(face) || face.film() > 0.0);
        if self.faces().any(is_sink) || patches.iter().any(|patch| patch.has_both_sides(surface)) {
            return [0.5, 0.5];
        }
        let side = |is_positive: bool| {
            patches.iter().filter(move |patch| patch.signs(surface).any(|sign| (sign > 0.0) == is_positive))
        };
        let is_held = |is_positive| side(is_positive).flat_map(|patch| &patch.cuts).any(|face| self.is_held(face));
        let stiffness = |is_positive| -> f64 {
            side(is_positive).flat_map(|patch| &patch.members).map(|&member| self.members[member].stiffness).sum()
        };
        let (positive, negative) = (stiffness(true), stiffness(false));
        match (is_held(true), is_held(false)) {
            (false, true) => [1.0, 0.0],
            (true, false) => [0.0, 1.0],
            _ if positive == negative => [0.5, 0.5],
            _ => [negative, positive].map(|other| other / (positive + negative)),
        }
    }
}

impl StarPatch<'_> {
    /// Those of its faces on a surface.
    fn signs(&self, surface: u32) -> impl Iterator<Item = f64> {
        self.cuts.iter().filter_map(move |face| face.sign(surface))
    }

    fn has_both_sides(&self, surface: u32) -> bool {
        self.signs(surface).any(|sign| sign > 0.0) && self.signs(surface).any(|sign| sign < 0.0)
    }
}

/// The weighted mean of some (value, weight), if there are any. That of equal values is exact.
fn mean(terms: impl Iterator<Item = (f64, f64)> + Clone) -> Option<f64> {
    let (first, _) = terms.clone().next()?;
    let total: f64 = terms.clone().map(|(_, weight)| weight).sum();
    Some(first + terms.map(|(value, weight)| (value - first) * weight).sum::<f64>() / total)
}
