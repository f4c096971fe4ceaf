//! Non-conforming meshes: facets that are only a part of their neighbour's.
//!
//! The part and the whole are separate entities, as if the mesh were cut open there. A list of
//! [`Hanging`] facets tells the spaces how to join them.

use std::collections::{BTreeMap, HashMap, HashSet};

use halogrid_cell::{Element, Groups, MAX_DEPTH, Midpoints, mean, sorted_key};
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use crate::Mesh;
use crate::connect::Incidences;
use crate::groups::Side;

/// A cell's facet that lies inside the larger facet of a *master* cell.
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
    /// Whether it is a quadrilateral that was halved more often along one axis of its master than along the other.
    pub(crate) fn is_anisotropic(&self, cell: &Element) -> bool {
        let length = |end: usize| (Vector3::from(self.corners[end]) - Vector3::from(self.corners[0])).amax();
        cell.shape.entities(cell.shape.dimension() - 1)[usize::from(self.facet)].len() == 4 && length(1) != length(3)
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
    /// The cell and the local number of each facet that has no twin.
    lone: &'a HashMap<[u32; 4], (usize, usize)>,
    found: Vec<((usize, usize), Vec<Corner>)>,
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

/// The hanging facets of a whole mesh, ordered by cell.
pub(crate) fn find(cells: &[Element], facets: &Incidences<4>, midpoints: &Midpoints) -> Vec<Hanging> {
    if midpoints.is_empty() {
        return Vec::new();
    }
    let lone = facets.by_entity().filter(|uses| uses.len() == 1);
    let lone: HashMap<_, _> = lone.map(|uses| (uses[0].0, facets.cell_and_local(uses[0].1))).collect();
    let corners_of =
        |(cell, facet): (usize, usize)| cells[cell].shape.entities(cells[cell].shape.dimension() - 1)[facet];
    let mut search = Search { midpoints, lone: &lone, found: Vec::new(), failed: HashSet::new() };
    let mut hanging = Vec::new();
    for &(master, master_facet) in lone.values() {
        let corner =
            |&i: &u8| (cells[master].vertices()[usize::from(i)], cells[master].shape.vertices()[usize::from(i)]);
        search.covers(&Vec::from_iter(corners_of((master, master_facet)).iter().map(corner)), 0);
        for ((cell, facet), piece) in search.found.drain(..) {
            let mut corners = [[0.0; 3]; 4];
            for (corner, vertex) in corners.iter_mut().zip(cells[cell].select(corners_of((cell, facet)))) {
                *corner = piece.iter().find(|known| known.0 == vertex).map_or([0.0; 3], |known| known.1);
            }
            let (cell, master) = (cell as u32, master as u32);
            hanging.push(Hanging { cell, facet: facet as u8, master, master_facet: master_facet as u8, corners });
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
