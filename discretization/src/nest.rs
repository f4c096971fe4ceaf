//! A refined solid mesh in the terms of multigrid on fluxes: how its unrefined cells adjoin, and
//! how each cell is cut. The tables are described in `halogrid_linalg::fluxes`.

use std::array::from_fn;
use std::iter::successors;
use std::sync::LazyLock;

use halogrid_linalg::Cpu;
use halogrid_linalg::fluxes::{
    Cells, Cuts, HOME, MAX_CELLS, MAX_SHARES, MAX_SIDES, NONE, Nest, OUTER, TRIANGLE, link, unlink,
};
use halogrid_mesh::{Mesh, Shape, reference_children, template_variant};
use rayon::prelude::*;

use crate::Space;
use crate::element::{Element, Family, Operator, Orientation};
use crate::geometry::{Point, Vector};
use crate::space::Essential;

/// The shapes with each variant of their cut.
const KINDS: [(Shape, u8); 5] = [
    (Shape::Hexahedron, 0),
    (Shape::Prism, 0),
    (Shape::Tetrahedron, 0),
    (Shape::Tetrahedron, 1),
    (Shape::Tetrahedron, 2),
];
/// The fewest cells that are worth a task.
const GRAIN: usize = 1 << 14;

/// The unrefined mesh, if a space is of the kind that a [`Nest`] describes.
pub(crate) fn unrefined(space: &Space) -> Option<&Mesh> {
    let mesh = space.mesh();
    let is_fluxes = (space.family(), space.order(), mesh.dimension()) == (Family::Hdiv, 1, 3);
    let fits = space.comm().size() == 1 && !mesh.has_hanging_nodes() && mesh.cell_count() <= MAX_CELLS as u64;
    let coarsest = successors(mesh.coarser(), |mesh| mesh.coarser()).last()?;
    let is_known = |cell| KINDS.contains(&(coarsest.shape(cell), 0));
    (is_fluxes && fits && (0..coarsest.cells().slots()).all(is_known)).then_some(coarsest)
}

/// `coarsest` is the same space on the [`unrefined`] mesh. There is no nest if two of its cells
/// share more than one face, as in a thin periodic mesh.
pub(crate) fn nest(fine: &Space, coarsest: &Essential) -> Option<Nest> {
    let kinds = |mesh: &Mesh| {
        let kind =
            |cell| KINDS.iter().position(|&kind| kind == (mesh.shape(8 * cell), template_variant(mesh, 8 * cell)));
        let parents = (0..mesh.coarser()?.cells().slots()).into_par_iter().with_min_len(GRAIN);
        Some(parents.map(|cell| kind(cell).unwrap_or(0) as u8).collect())
    };
    let mut kinds = Vec::from_iter(successors(Some(fine.mesh()), |mesh| mesh.coarser()).map_while(kinds));
    kinds.reverse();
    let Cuts { places, shares, across, weights } = &*CUTS;
    let cuts =
        Cuts { places: places.clone(), shares: shares.clone(), across: across.clone(), weights: weights.clone() };
    Some(Nest { coarsest: adjoining(coarsest)?, cuts, kinds, inward: inward(fine) })
}

/// For each cell, a bit for each side whose unknown is the flux into it.
fn inward(space: &Space) -> Vec<u8> {
    let (mesh, reversed) = (space.mesh(), Shape::ALL.map(Orientation::reversed_faces));
    let cells = space.orientations().par_iter().enumerate().with_min_len(4 * GRAIN);
    cells.map(|(cell, &orientation)| reversed[mesh.shape(cell) as usize](orientation)).collect()
}

fn adjoining(Essential { space, is_fixed, .. }: &Essential) -> Option<Cells<Cpu>> {
    let (mesh, sides, inward) = (space.mesh(), space.largest_cell(), inward(space));
    let corners = |cell: usize, side: usize| {
        mesh.shape(cell).entities(2)[side].iter().map(move |&corner| mesh.cell_entities(cell, 0)[usize::from(corner)])
    };
    let (mut links, mut homes) = (vec![NONE; sides * mesh.cells().slots()], vec![NONE; is_fixed.len()]);
    let mut faces = links.clone();
    for cell in 0..mesh.cells().slots() {
        for (side, &face) in space.cell(cell).slots.iter().enumerate() {
            let (home, sign) = (&mut homes[face as usize], u32::from(inward[cell] >> side & 1));
            if !is_fixed[face as usize] {
                faces[cell * sides + side] = face << 2 | if *home == NONE { HOME } else { 0 } | sign;
            }
            if *home == NONE {
                *home = link(cell, side, 0) | sign;
                continue;
            }
            let (other, other_side, _) = unlink(*home);
            if other == cell || links[cell * sides..][..side].iter().any(|&link| unlink(link).0 == other) {
                return None;
            }
            let first = corners(cell, side).next()?;
            let twist = corners(other, other_side).position(|corner| corner == first)?;
            links[cell * sides + side] = link(other, other_side, twist);
            links[other * sides + other_side] = link(cell, side, twist);
        }
    }
    homes.iter_mut().zip(is_fixed).filter(|face| *face.1).for_each(|(home, _)| *home = NONE);
    Some(Cells { sides, links, faces, homes })
}

static CUTS: LazyLock<Cuts<Cpu>> = LazyLock::new(|| {
    let cuts = KINDS.map(|(shape, variant)| Cut { shape, children: reference_children(shape, variant).collect() });
    Cuts {
        places: cuts.iter().map(Cut::places).collect(),
        shares: cuts.iter().map(Cut::shares).collect(),
        across: cuts.iter().map(Cut::across).collect(),
        weights: cuts.iter().map(Cut::weights).collect(),
    }
});

/// A reference cell and the vertices of its children.
struct Cut {
    shape: Shape,
    children: Vec<&'static [Point]>,
}

impl Cut {
    fn corners(&self, vertices: &[Point], side: usize) -> Vec<Vector> {
        self.shape.entities(2)[side].iter().map(|&corner| Vector::from(vertices[usize::from(corner)])).collect()
    }

    /// All (child, side).
    fn fine_sides(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..8).flat_map(|child| (0..self.shape.entities(2).len()).map(move |side| (child, side)))
    }

    /// The (child, side, corner) from which on a side has these corners.
    fn find(&self, corners: &[Vector]) -> Option<(usize, usize, usize)> {
        self.fine_sides().find_map(|(child, side)| {
            let mut own = self.corners(self.children[child], side);
            let start = own.iter().position(|corner| *corner == corners[0])?;
            own.rotate_left(start);
            (own == corners).then_some((child, side, start))
        })
    }

    fn pieces(&self, side: usize) -> [(usize, usize, usize); 4] {
        let corners = self.corners(self.shape.vertices(), side);
        from_fn(|piece| {
            let image = |corner: &Vector| match corners.get(piece) {
                Some(fixed) => (fixed + corner) / 2.0,
                None => (corners.iter().sum::<Vector>() - corner) / 2.0,
            };
            self.find(&Vec::from_iter(corners.iter().map(image))).expect("a side is cut into four like itself")
        })
    }

    fn triangle_flag(&self, side: usize) -> u32 {
        if self.shape.entities(2)[side].len() == 3 { TRIANGLE } else { 0 }
    }

    fn places(&self) -> [[u32; MAX_SIDES]; 8] {
        let mut places = [[NONE; MAX_SIDES]; 8];
        for (child, side) in self.fine_sides() {
            let mut from_behind = self.corners(self.children[child], side);
            from_behind[1..].reverse();
            places[child][side] = self.find(&from_behind).map_or(NONE, |(child, side, twist)| link(child, side, twist));
        }
        for outer in 0..self.shape.entities(2).len() {
            for (piece, (child, side, start)) in self.pieces(outer).into_iter().enumerate() {
                places[child][side] = OUTER | self.triangle_flag(outer) | link(piece, outer, start);
            }
        }
        places
    }

    fn shares(&self) -> [[u32; MAX_SHARES]; MAX_SIDES] {
        let (places, weights, mut shares) = (self.places(), self.weights(), [[NONE; MAX_SHARES]; MAX_SIDES]);
        for (outer, shares) in shares.iter_mut().enumerate().take(self.shape.entities(2).len()) {
            let is_reached = |&(child, side): &(usize, usize)| {
                let place = places[child][side];
                place & OUTER == 0 && unlink(place).0 > child && weights[child][side][outer] != 0.0
            };
            let inner = self.fine_sides().filter(is_reached).map(|(child, side)| (child, side, 0));
            for (share, (child, side, start)) in shares.iter_mut().zip(self.pieces(outer).into_iter().chain(inner)) {
                *share = link(child, side, start);
            }
        }
        shares
    }

    /// The other side runs along the edge the other way.
    fn across(&self) -> [[u32; 4]; MAX_SIDES] {
        let edges = Vec::from_iter(self.shape.entities(2).iter().enumerate().flat_map(|(side, corners)| {
            (0..corners.len()).map(move |edge| (side, edge, [corners[edge], corners[(edge + 1) % corners.len()]]))
        }));
        let mut across = [[NONE; 4]; MAX_SIDES];
        for &(side, edge, [from, to]) in &edges {
            for &(other, other_edge, _) in edges.iter().filter(|other| other.2 == [to, from]) {
                across[side][edge] = self.triangle_flag(other) | link(0, other, other_edge);
            }
        }
        across
    }

    /// They are multiples of 1/16, so single precision holds them exactly.
    fn weights(&self) -> [[[f32; MAX_SIDES]; MAX_SIDES]; 8] {
        let (element, mut weights) = (Element::get(Family::Hdiv, self.shape, 1), [[[0.0; MAX_SIDES]; MAX_SIDES]; 8]);
        for (weights, vertices) in weights.iter_mut().zip(&self.children) {
            for (weights, terms) in weights.iter_mut().zip(&*element.transfer(element, Operator::Value, vertices)) {
                terms.iter().for_each(|&(outer, weight)| weights[outer] = weight as f32);
            }
        }
        weights
    }
}
