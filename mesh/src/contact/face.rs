//! An outer face as a flat polygon, a segment or a point, and how two such faces lie to each other.

use std::ops::Deref;

use halogrid_cell::{Geometry, mean};
use nalgebra::Vector3;

use super::ContactKind;
use crate::Mesh;
use crate::groups::Side;
use crate::tree::BoundingBox;

type Point = Vector3<f64>;

/// Points coincide if they are closer than this share of the mesh's size, which is the rounding
/// error of six digits, and than `CELL_SHARE` of their cells' least extent.
const MESH_SHARE: f64 = 5e-6;
const CELL_SHARE: f64 = 1e-3;

/// No tolerance is below this share of the coordinates.
const ROUND_OFF: f64 = 1e-14;

/// Up to four corners. The spare entries repeat the first.
#[derive(Clone, Copy)]
pub(super) struct Polygon {
    corners: [[f64; 3]; 4],
    len: usize,
}

impl Polygon {
    #[inline]
    fn new(corners: &[[f64; 3]]) -> Self {
        Self { corners: std::array::from_fn(|i| corners.get(i).copied().unwrap_or(corners[0])), len: corners.len() }
    }

    /// The least and the greatest value of `direction` · (x − `origin`) at a corner x.
    #[inline]
    fn span(&self, direction: &Point, origin: &Point) -> [f64; 2] {
        let values = self.corners.map(|x| direction.dot(&(Point::from(x) - origin)));
        values.into_iter().fold([values[0]; 2], |[low, high], value| {
            [if value < low { value } else { low }, if value > high { value } else { high }]
        })
    }
}

impl Deref for Polygon {
    type Target = [[f64; 3]];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.corners[..self.len]
    }
}

/// An outer face.
#[derive(Clone, Copy)]
pub(super) struct Face {
    pub(super) cell: usize,
    pub(super) facet: usize,
    pub(super) corners: Polygon,
    /// The mean of its corners.
    pub(super) centre: Point,
    /// Outward, of length 1. On a surface or a curve it is tangent to that.
    pub(super) normal: Point,
    /// How far the cell's centre lies behind it.
    pub(super) depth: f64,
    /// The distance within which something touches it.
    pub(super) tolerance: f64,
    /// How far a curved or warped face may be from its polygon.
    bulge: f64,
}

impl Face {
    pub(super) fn new(mesh: &Mesh, side: &Side, mesh_size: f64) -> Self {
        let (cell, facet) = (side.cell as usize, usize::from(side.facet));
        let solid = mesh.geometry(cell);
        let geometry = solid.facet(facet);
        let corners = &geometry.corners;
        let corner = |i: usize| Point::from(corners[i % corners.len()]);

        let centre = Point::from(mean(corners));
        let outward = centre - Point::from(mean(&solid.corners));
        let normal = match corners.len() {
            1 => outward,
            2 => (corner(1) - corner(0)).cross(&outward).cross(&(corner(1) - corner(0))),
            count => (corner(2) - corner(0)).cross(&(corner(count - 1) - corner(1))),
        };
        let normal = normal.normalize() * normal.dot(&outward).signum();
        let depth = normal.dot(&outward);

        let edges = (0..corners.len()).map(|i| (corner(i + 1) - corner(i)).norm());
        let least_extent = edges.filter(|&length| length > 0.0).fold(depth, f64::min);
        let tolerance = (MESH_SHARE * mesh_size).min(CELL_SHARE * least_extent).max(ROUND_OFF * centre.amax());
        let warp = normal.dot(&(corner(0) - centre)).abs();
        let bulge = warp + distance_from_straight(&geometry);
        Self { cell, facet, corners: Polygon::new(corners), centre, normal, depth, tolerance, bulge }
    }

    pub(super) fn geometry<'a>(&self, mesh: &'a Mesh) -> Geometry<'a> {
        mesh.geometry(self.cell).facet(self.facet)
    }

    /// Its corners, by their numbers in the cell.
    pub(super) fn local_corners(&self, mesh: &Mesh) -> &'static [u8] {
        mesh.shape(self.cell).entities(mesh.dimension() - 1)[self.facet]
    }

    pub(super) fn vertices(&self, mesh: &Mesh) -> impl Iterator<Item = u32> {
        let vertices = mesh.cell_entities(self.cell, 0);
        self.local_corners(mesh).iter().map(|&corner| vertices[usize::from(corner)])
    }

    /// Holds all that touches the face.
    pub(super) fn bounds(&self) -> BoundingBox {
        BoundingBox::around(self.corners.iter()).padded(self.tolerance + self.bulge)
    }

    /// For each edge, or each end of a segment, the unit vector that points from it into the face.
    pub(super) fn rim(&self) -> Polygon {
        let (corners, mut rim) = (&self.corners, self.corners);
        for (i, &start) in corners.iter().enumerate() {
            let edge = Point::from(*corners.get(i + 1).unwrap_or(&corners[0])) - Point::from(start);
            let inward = if corners.len() == 2 { edge } else { self.normal.cross(&edge) };
            rim.corners[i] =
                (inward * (inward.dot(&(self.centre - Point::from(start))).signum() / inward.norm())).into();
        }
        // A point has no rim.
        Polygon { len: if corners.len() == 1 { 0 } else { corners.len() }, ..rim }
    }

    /// Whether `other` lies flush on this face or passes through it, by more than an edge or a point.
    /// Faces that are not flat never count as flush, and must pass by more than their bulges.
    #[inline]
    pub(super) fn contact(&self, rim: &Polygon, other: &Self) -> Option<ContactKind> {
        let tolerance = self.tolerance.min(other.tolerance);
        let margin = tolerance + self.bulge + other.bulge;
        let is_beyond =
            |(&inward, &start): (&[f64; 3], &[f64; 3])| other.corners.span(&inward.into(), &start.into())[1] <= margin;
        if rim.iter().zip(self.corners.iter()).fold(false, |any, edge| any | is_beyond(edge)) {
            return None;
        }
        let [low, high] = other.corners.span(&self.normal, &self.centre);
        let are_flat = self.bulge.max(other.bulge) <= tolerance;
        let is_coplanar = are_flat && -tolerance <= low && high <= tolerance;
        if !(is_coplanar || low < -margin && margin < high) || self.is_beyond_an_edge_of(other, margin) {
            return None;
        }

        let over_this = self.clip(rim, &other.corners, margin);
        if is_coplanar && !over_this.is_empty() {
            let are_opposed = self.normal.dot(&other.normal) < 0.0;
            return Some(if are_opposed { ContactKind::Touch } else { ContactKind::Overlap });
        }
        let heights = || over_this.iter().map(|&point| self.normal.dot(&(Point::from(point) - self.centre)));
        (heights().any(|height| height > margin) && heights().any(|height| height < -margin))
            .then_some(ContactKind::Overlap)
    }

    /// Whether, seen along this face's normal, an edge of `other` parts the two, but for less than `margin`.
    fn is_beyond_an_edge_of(&self, other: &Self, margin: f64) -> bool {
        let parts = |i: usize| {
            let [start, end] = [i, (i + 1) % 4].map(|i| Point::from(other.corners.corners[i]));
            let across = self.normal.cross(&(end - start));
            let [[low, high], [other_low, other_high]] = [self, other].map(|face| face.corners.span(&across, &start));
            (high - other_low).min(other_high - low) < 0.5 * margin * across.norm()
        };
        self.corners.len() > 2 && (0..other.corners.len()).any(parts)
    }

    /// The part of `polygon` that lies over or under this face, at least `margin` inside its rim
    /// (Sutherland and Hodgman's algorithm).
    fn clip(&self, rim: &Polygon, polygon: &[[f64; 3]], margin: f64) -> Vec<[f64; 3]> {
        let mut polygon = polygon.to_vec();
        for (&inward, &start) in rim.iter().zip(self.corners.iter()) {
            let clearance = |point: Point| Point::from(inward).dot(&(point - Point::from(start))) - margin;
            let mut kept = Vec::new();
            for (j, &from) in polygon.iter().enumerate() {
                let [from, to] = [from, polygon[(j + 1) % polygon.len()]].map(Point::from);
                let [before, after] = [from, to].map(clearance);
                if before > 0.0 {
                    kept.push(from.into());
                }
                if (before > 0.0) != (after > 0.0) {
                    kept.push(from.lerp(&to, before / (before - after)).into());
                }
            }
            polygon = kept;
        }
        polygon
    }
}

/// How far a face is from the straight one with its corners: twice the most that is seen at its
/// centre and along its edges.
fn distance_from_straight(face: &Geometry) -> f64 {
    if !face.is_curved() {
        return 0.0;
    }
    let shape = face.shape;
    let on_edges = shape.entities(1).iter().flat_map(|ends| {
        let [from, to] = [ends[0], ends[1]].map(|end| Point::from(shape.vertices()[usize::from(end)]));
        [0.25, 0.5, 0.75].map(|share| from.lerp(&to, share).into())
    });
    let distance = |x| (Point::from(face.map(x).0) - Point::from(shape.map(&face.corners, x).0)).norm();
    2.0 * on_edges.chain([shape.centre()]).map(distance).fold(0.0, f64::max)
}
