//! The refinement templates: how a cell of each shape is cut, as tables for a device.

use std::array::from_fn;
use std::sync::LazyLock;

use halogrid_comm::Result;
use halogrid_linalg::Device;
use halogrid_linalg::backend::Memory;
use halogrid_mesh::{Shape, reference_children};

use super::tables::{MAX_SHARES, MAX_SIDES, NONE, OUTER, TRIANGLE, Templates, link, unlink};
use crate::element::{Element, Family, Operator};
use crate::geometry::{Point, Vector};

/// The shapes with each variant of their cut.
const KINDS: [(Shape, u8); 5] = [
    (Shape::Hexahedron, 0),
    (Shape::Prism, 0),
    (Shape::Tetrahedron, 0),
    (Shape::Tetrahedron, 1),
    (Shape::Tetrahedron, 2),
];

/// The entry of the [`Templates`] for a cut.
#[inline]
pub(super) fn kind_of(shape: Shape, variant: u8) -> u8 {
    KINDS.iter().position(|&kind| kind == (shape, variant)).unwrap_or(0) as u8
}

pub(super) fn upload(device: &Device) -> Result<Templates> {
    let Templates { places, shares, across, weights } = &*TEMPLATES;
    Ok(Templates {
        places: device.upload(places)?,
        shares: device.upload(shares)?,
        across: device.upload(across)?,
        weights: device.upload(weights)?,
    })
}

static TEMPLATES: LazyLock<Templates> = LazyLock::new(|| {
    let cuts = KINDS.map(|(shape, variant)| Cut { shape, children: reference_children(shape, variant).collect() });
    Templates {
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
