//! Periodic faces that cannot be joined by their vertices.
//!
//! Edges and faces are known by their vertices. Where a period has fewer than three cells, as near the axis of a
//! sector, joining those would make one of two different edges. Then the mesh stays cut open, and each face of one
//! side [hangs](Hanging) on its image.

use std::collections::{HashMap, HashSet};

use halogrid_cell::{Midpoints, sorted_key};
use serde::{Deserialize, Serialize};

use super::{Draft, joined_vertices};
use crate::Hanging;
use crate::incidences::{Cells, Use};

/// The vertices of a facet in cyclic order, each with its image on the master.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Tie(pub(crate) Vec<[u32; 2]>);

impl Tie {
    /// That of the facet on `side` 0, or of its master on side 1.
    pub(crate) fn key(&self, side: usize) -> [u32; 4] {
        sorted_key(self.0.iter().map(|pair| pair[side]))
    }

    /// Its edges, each as the keys on both sides.
    pub(super) fn edges(&self) -> impl Iterator<Item = [[u32; 2]; 2]> {
        let ends = self.0.iter().zip(self.0.iter().cycle().skip(1));
        ends.map(|(a, b)| [0, 1].map(|side| sorted_key([a[side], b[side]].into_iter())))
    }

    /// `lone` has the use of each facet without a twin. It lacks those that were merged with another part.
    pub(crate) fn hanging(&self, cells: Cells, d: usize, lone: &HashMap<[u32; 4], Use>) -> Option<Hanging> {
        let (part, whole) = (*lone.get(&self.key(0))?, *lone.get(&self.key(1))?);
        let shape = cells.shapes[whole.cell()];
        let mut corners = [[0.0; 3]; 4];
        for (corner, vertex) in corners.iter_mut().zip(cells.corners(part, d)) {
            let [_, image] = *self.0.iter().find(|pair| pair[0] == vertex)?;
            let place = cells.vertices.row(whole.cell(), shape, 0).iter().position(|&own| own == image)?;
            *corner = shape.vertices()[place];
        }
        let [(cell, facet), (master, master_facet)] = [part, whole].map(|own| (own.cell() as u32, own.local() as u8));
        Some(Hanging { cell, facet, master, master_facet, corners })
    }

    /// Its pieces, once the cells on both sides are refined.
    pub(crate) fn pieces(&self, midpoints: &Midpoints) -> Vec<Self> {
        let between =
            |a: [u32; 2], b: [u32; 2], side: usize| midpoints.get(&sorted_key([a[side], b[side]].into_iter()));
        let middle = |a, b| [0, 1].map(|side| *between(a, b, side).expect("a refined cell has midpoints"));
        let pieces = match self.0[..] {
            [a, b] => vec![vec![a, middle(a, b)], vec![middle(a, b), b]],
            [a, b, c] => {
                let [ab, bc, ca] = [middle(a, b), middle(b, c), middle(c, a)];
                vec![vec![a, ab, ca], vec![ab, b, bc], vec![ca, bc, c], vec![ab, bc, ca]]
            }
            [a, b, c, d] => {
                let [ab, bc, cd, da] = [middle(a, b), middle(b, c), middle(c, d), middle(d, a)];
                let centre =
                    |side| between(ab, cd, side).or(between(bc, da, side)).expect("a refined face has a centre");
                let centre = [*centre(0), *centre(1)];
                vec![vec![a, ab, centre, da], vec![ab, b, bc, centre], vec![centre, bc, c, cd], vec![da, centre, cd, d]]
            }
            _ => vec![self.0.clone()],
        };
        pieces.into_iter().map(Self).collect()
    }
}

impl Draft {
    /// Whether the ties lead all images of a vertex to the same one, which is tied to no other.
    pub(super) fn ties_have_one_end(&self, ties: &[Tie]) -> bool {
        let pairs =
            Vec::from_iter(ties.iter().flat_map(|tie| &tie.0).copied().filter(|[vertex, image]| vertex != image));
        let tied = HashSet::<u32>::from_iter(pairs.iter().map(|pair| pair[0]));
        let ends = HashSet::<u32>::from_iter(pairs.iter().map(|pair| pair[1]).filter(|image| !tied.contains(image)));
        let joined = joined_vertices(self.points.len(), pairs);
        let [with_ties, with_ends] =
            [&tied, &ends].map(|set| HashSet::<u32>::from_iter(set.iter().map(|&vertex| joined[vertex as usize])));
        with_ends.len() == ends.len() && with_ends == with_ties
    }

    /// The hanging facet of each tie that has one.
    pub(crate) fn tied_facets<'a>(&'a self, lone: &HashMap<[u32; 4], Use>) -> Vec<(&'a Tie, Hanging)> {
        let (cells, d) = (Cells::of(&self.cells, self.points.len()), self.dimension() - 1);
        self.ties.iter().filter_map(|tie| Some((tie, tie.hanging(cells, d, lone)?))).collect()
    }
}
