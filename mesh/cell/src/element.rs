//! Cells and facets as a file lists them, by their vertices.

use std::collections::HashMap;

use crate::{AffineMap, Curve, Geometry, Label, Shape};

/// No facet is halved more often: its vertices would be the same numbers.
pub const MAX_DEPTH: usize = 128;

/// The vertex halfway between two others, which are in ascending order.
pub type Midpoints = HashMap<[u32; 2], u32>;

/// The vertices of one surface, each with its image on another.
pub type Pairing = Vec<[u32; 2]>;

/// Names a set of at most `N` vertices, whatever their order.
#[inline(always)]
pub fn sorted_key<const N: usize>(mut vertices: impl Iterator<Item = u32>) -> [u32; N] {
    let mut key = std::array::from_fn(|_| vertices.next().unwrap_or(u32::MAX));
    // An insertion sort that never stops early unrolls into code without branches.
    for end in 1..N {
        for i in (0..end).rev() {
            (key[i], key[i + 1]) = (key[i].min(key[i + 1]), key[i].max(key[i + 1]));
        }
    }
    key
}

/// A cell or a facet.
#[derive(Clone)]
pub struct Element {
    /// Its reference cell.
    pub shape: Shape,
    /// Its set of tags.
    pub label: Label,
    /// What the file and our messages call it.
    pub number: u64,
    /// Its map, unless the points of its vertices determine it.
    pub curve: Option<Box<Curve>>,
    pub(crate) corners: [u32; Shape::MAX_VERTICES],
}

impl Element {
    /// A straight-sided element.
    #[inline]
    pub fn new(shape: Shape, vertices: impl IntoIterator<Item = u32>, label: Label, number: u64) -> Self {
        let mut corners = [0; Shape::MAX_VERTICES];
        corners.iter_mut().zip(vertices).for_each(|(corner, vertex)| *corner = vertex);
        Self { shape, label, number, curve: None, corners }
    }

    /// The indices of its vertices, in the order of its shape.
    #[inline]
    pub fn vertices(&self) -> &[u32] {
        &self.corners[..self.shape.vertices().len()]
    }

    /// The same, to be changed.
    #[inline]
    pub fn vertices_mut(&mut self) -> &mut [u32] {
        &mut self.corners[..self.shape.vertices().len()]
    }

    /// Some of its vertices, by their local numbers.
    #[inline]
    pub fn select(&self, corners: &[u8]) -> impl Iterator<Item = u32> {
        corners.iter().map(|&corner| self.corners[usize::from(corner)])
    }

    /// The [`sorted_key`] of its vertices.
    pub fn key<const N: usize>(&self) -> [u32; N] {
        sorted_key(self.vertices().iter().copied())
    }

    /// One of its facets, as an element with this label and number.
    pub fn facet(&self, facet: usize, label: Label, number: u64) -> Self {
        let d = self.shape.dimension() - 1;
        Self::new(self.shape.entity_shape(d, facet), self.select(self.shape.entities(d)[facet]), label, number)
    }

    /// Where it lies, given the positions of all vertices.
    #[inline]
    pub fn geometry(&self, points: &[[f64; 3]]) -> Geometry<'_> {
        Geometry::new(self.shape, self.curve.as_deref().map(Curve::whole), points, self.vertices())
    }

    /// Moves vertex `order[i]` to place `i`, by a symmetry of the shape.
    pub fn permute(&mut self, order: &[u8]) {
        self.corners = Self::new(self.shape, self.select(order), 0, 0).corners;
        if let Some(curve) = &mut self.curve {
            curve.restrict(&AffineMap::onto(self.shape, |corner| self.shape.vertices()[usize::from(order[corner])]));
        }
    }

    /// Exchanges its first two axes, or the ends of a segment.
    pub fn mirror(&mut self) {
        self.permute(match self.shape {
            Shape::Segment => &[1, 0],
            Shape::Quadrilateral | Shape::Hexahedron | Shape::Pyramid => &[0, 3, 2, 1, 4, 7, 6, 5],
            _ => &[0, 2, 1, 3, 5, 4],
        });
    }
}
