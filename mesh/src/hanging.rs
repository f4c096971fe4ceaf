//! Non-conforming meshes: facets that are only a part of their neighbour's.
//!
//! The part and the whole are separate entities, as if the mesh were cut open there. A list of
//! [`Hanging`] facets tells the spaces how to join them.

use std::collections::{BTreeMap, HashMap, HashSet};

use halogrid_cell::{Groups, MAX_DEPTH, Midpoints, mean, sorted_key};
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::groups::Side;
use crate::incidences::{Cells, Use};
use crate::{Mesh, Shape};

/// A cell's facet that lies inside the larger facet of a *master* cell, or is its periodic image.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Hanging {
    /// The small cell.
    pub cell: u32,
    /// Its facet.
    pub facet: u8,
    /// The large cell.
    pub master: u32,
    /// Its facet.
    pub master_facet: u8,
    /// The corners of the small facet, in the master's reference cell.
    pub corners: [[f64; 3]; 4],
}

impl Hanging {
    /// Whether it is the whole of its master's facet, as the periodic image of that.
    pub(crate) fn is_tie(&self) -> bool {
        self.corners.as_flattened().iter().all(|x| x.fract() == 0.0)
    }

    /// Whether it is a quadrilateral that was halved more often along one axis of its master than along the other.
    pub(crate) fn is_anisotropic(&self, shape: Shape) -> bool {
        let length = |end: usize| (Vector3::from(self.corners[end]) - Vector3::from(self.corners[0])).amax();
        shape.entities(shape.dimension() - 1)[usize::from(self.facet)].len() == 4 && length(1) != length(3)
    }
}

impl Mesh {
    /// Whether any rank has hanging facets.
    #[inline]
    pub fn has_hanging_nodes(&self) -> bool {
        self.0.properties.has_hanging_nodes
    }

    /// The hanging facets of the owned cells. Their masters are local.
    pub fn hanging_facets(&self) -> &[Hanging] {
        &self.0.hanging
    }
}

/// A vertex, and where it lies in the master's reference cell.
pub(crate) type Corner = (u32, [f64; 3]);

/// Covers a facet with smaller ones, by halving it wherever there are midpoints.
struct Search<'a> {
    midpoints: &'a Midpoints,
    /// The use of each facet that has no twin.
    lone: &'a HashMap<[u32; 4], Use>,
    found: Vec<(Use, Vec<Corner>)>,
    /// Pieces that cannot be covered. Many orders of halving may lead to one.
    failed: HashSet<[u32; 4]>,
}

impl Search<'_> {
    fn covers(&mut self, piece: &[Corner], depth: usize) -> bool {
        let key = sorted_key(piece.iter().map(|corner| corner.0));
        if let Some(&user) = self.lone.get(&key).filter(|_| depth > 0) {
            self.found.push((user, piece.into()));
            return true;
        }
        if depth == MAX_DEPTH || self.failed.contains(&key) {
            return false;
        }
        let known = self.found.len();
        let middle =
            |a: Corner, b: Corner| Some((*self.midpoints.get(&sorted_key([a.0, b.0].into_iter()))?, mean(&[a.1, b.1])));
        for parts in cuts(piece, middle).into_iter().flatten() {
            if parts.iter().all(|part| self.covers(part, depth + 1)) {
                return true;
            }
            self.found.truncate(known);
        }
        self.failed.insert(key);
        false
    }
}

/// The ways to cut a piece of a facet, given the `middle` of each edge that has one. A quadrilateral is
/// halved along one axis at a time.
pub(crate) fn cuts(
    piece: &[Corner],
    mut middle: impl FnMut(Corner, Corner) -> Option<Corner>,
) -> [Option<Vec<Vec<Corner>>>; 2] {
    match *piece {
        [a, b] => [middle(a, b).map(|ab| vec![vec![a, ab], vec![ab, b]]), None],
        [a, b, c] => {
            let (Some(ab), Some(bc), Some(ca)) = (middle(a, b), middle(b, c), middle(c, a)) else {
                return [None, None];
            };
            [Some(vec![vec![a, ab, ca], vec![ab, b, bc], vec![ca, bc, c], vec![ab, bc, ca]]), None]
        }
        [a, b, c, d] => [[a, b, c, d], [b, c, d, a]].map(|[a, b, c, d]| {
            let (ab, cd) = (middle(a, b)?, middle(c, d)?);
            Some(vec![vec![a, ab, cd, d], vec![ab, b, c, cd]])
        }),
        _ => [None, None],
    }
}

/// Some uses of facets, by the keys of their vertices.
pub(crate) fn by_keys(draft: &Draft, uses: Vec<Use>) -> HashMap<[u32; 4], Use> {
    let (cells, d) = (Cells::of(&draft.cells, draft.points.len()), draft.dimension() - 1);
    uses.into_iter().map(|using| (sorted_key(cells.corners(using, d)), using)).collect()
}

/// The hanging facets of a whole mesh, ordered by cell. `lone` gives the facets that have no twin.
pub(crate) fn find(draft: &Draft, lone: impl FnOnce() -> Vec<Use>) -> Vec<Hanging> {
    if draft.midpoints.is_empty() && draft.ties.is_empty() {
        return Vec::new();
    }
    let (cells, d) = (Cells::of(&draft.cells, draft.points.len()), draft.dimension() - 1);
    let lone = by_keys(draft, lone());
    let mut search = Search { midpoints: &draft.midpoints, lone: &lone, found: Vec::new(), failed: HashSet::new() };
    let mut hanging = Vec::from_iter(draft.tied_facets(&lone).into_iter().map(|(_, hanging)| hanging));
    for &whole in lone.values() {
        let shape = cells.shapes[whole.cell()];
        let places = shape.entities(d)[whole.local()].iter().map(|&i| shape.vertices()[usize::from(i)]);
        search.covers(&Vec::from_iter(cells.corners(whole, d).zip(places)), 0);
        for (part, piece) in search.found.drain(..) {
            let mut corners = [[0.0; 3]; 4];
            for (corner, vertex) in corners.iter_mut().zip(cells.corners(part, d)) {
                *corner = piece.iter().find(|known| known.0 == vertex).map_or([0.0; 3], |known| known.1);
            }
            let [(cell, facet), (master, master_facet)] =
                [part, whole].map(|using| (using.cell() as u32, using.local() as u8));
            hanging.push(Hanging { cell, facet, master, master_facet, corners });
        }
    }
    hanging.sort_unstable_by_key(|hanging| (hanging.cell, hanging.facet));
    hanging
}

/// A master and its parts look outer, but are not. All of them are in the groups in which the
/// file lists any; if it lists none, they are no sides at all.
pub(crate) fn mark_interior_sides(
    sides: &mut Vec<Side>,
    hanging: &[Hanging],
    groups: &mut Groups,
    is_any_listed: bool,
) {
    if hanging.is_empty() {
        return;
    }
    let whole_of = |hanging: &Hanging| {
        let whole = (hanging.master, hanging.master_facet);
        [((hanging.cell, hanging.facet), whole), (whole, whole)]
    };
    let wholes: HashMap<_, _> = hanging.iter().flat_map(whole_of).collect();
    let mut listed = BTreeMap::<_, Vec<_>>::new();
    for side in sides.iter().filter(|_| is_any_listed) {
        if let (Some(&whole), Some(label)) = (wholes.get(&(side.cell, side.facet)), side.label) {
            listed.entry(whole).or_default().push(label);
        }
    }
    let labels: HashMap<_, _> = listed.into_iter().map(|(whole, own)| (whole, groups.union(own.into_iter()))).collect();
    sides.retain_mut(|side| {
        let Some(whole) = wholes.get(&(side.cell, side.facet)) else { return true };
        *side =
            Side { outer: false, hangs: *whole != (side.cell, side.facet), label: labels.get(whole).copied(), ..*side };
        side.label.is_some()
    });
}
