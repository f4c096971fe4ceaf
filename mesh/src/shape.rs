//! The reference cells, with MFEM's numbering of their vertices, edges and faces.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The shape of a cell, or of one of its faces, edges or vertices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Shape {
    /// A vertex.
    Point,
    /// An edge.
    Segment,
    /// Three vertices, counter-clockwise.
    Triangle,
    /// Four vertices, counter-clockwise.
    Quadrilateral,
    /// A triangle, then the vertex above it.
    Tetrahedron,
    /// A quadrilateral, then the one above it.
    Hexahedron,
    /// A triangle, then the one above it.
    Prism,
}

use Shape::{Hexahedron, Point, Prism, Quadrilateral, Segment, Tetrahedron, Triangle};

type Entities = &'static [&'static [u8]];

impl Shape {
    pub(crate) const MAX_VERTICES: usize = 8;

    /// Every shape, in the order of their discriminants.
    #[doc(hidden)]
    pub const ALL: [Self; 7] = [Point, Segment, Triangle, Quadrilateral, Tetrahedron, Hexahedron, Prism];

    /// From 0 for a point to 3 for a solid.
    #[inline]
    pub const fn dimension(self) -> usize {
        match self {
            Point => 0,
            Segment => 1,
            Triangle | Quadrilateral => 2,
            Tetrahedron | Hexahedron | Prism => 3,
        }
    }

    /// The vertices of the reference cell, which are corners of the unit cube.
    #[inline]
    #[rustfmt::skip]
    pub const fn vertices(self) -> &'static [[f64; 3]] {
        match self {
            Point => &[[0., 0., 0.]],
            Segment => &[[0., 0., 0.], [1., 0., 0.]],
            Triangle => &[[0., 0., 0.], [1., 0., 0.], [0., 1., 0.]],
            Quadrilateral => &[[0., 0., 0.], [1., 0., 0.], [1., 1., 0.], [0., 1., 0.]],
            Tetrahedron => &[[0., 0., 0.], [1., 0., 0.], [0., 1., 0.], [0., 0., 1.]],
            Hexahedron => &[
                [0., 0., 0.], [1., 0., 0.], [1., 1., 0.], [0., 1., 0.],
                [0., 0., 1.], [1., 0., 1.], [1., 1., 1.], [0., 1., 1.],
            ],
            Prism => &[
                [0., 0., 0.], [1., 0., 0.], [0., 1., 0.],
                [0., 0., 1.], [1., 0., 1.], [0., 1., 1.],
            ],
        }
    }

    /// The vertices of each sub-entity of dimension `d`; there are none above the shape's own.
    /// Facets are cyclic, with their normal pointing outward.
    #[doc(hidden)]
    #[inline]
    #[rustfmt::skip]
    pub const fn entities(self, d: usize) -> Entities {
        const VERTICES: Entities = &[&[0], &[1], &[2], &[3], &[4], &[5], &[6], &[7]];
        match (self, d) {
            (_, 0) => VERTICES.split_at(self.vertices().len()).0,
            (Segment, 1) => &[&[0, 1]],
            (Triangle, 1) => &[&[0, 1], &[1, 2], &[2, 0]],
            (Triangle, 2) => &[&[0, 1, 2]],
            (Quadrilateral, 1) => &[&[0, 1], &[1, 2], &[2, 3], &[3, 0]],
            (Quadrilateral, 2) | (Tetrahedron, 3) => &[&[0, 1, 2, 3]],
            (Tetrahedron, 1) => &[&[0, 1], &[0, 2], &[0, 3], &[1, 2], &[1, 3], &[2, 3]],
            (Tetrahedron, 2) => &[&[1, 2, 3], &[0, 3, 2], &[0, 1, 3], &[0, 2, 1]],
            (Hexahedron, 1) => &[
                &[0, 1], &[1, 2], &[3, 2], &[0, 3], &[4, 5], &[5, 6], &[7, 6], &[4, 7],
                &[0, 4], &[1, 5], &[2, 6], &[3, 7],
            ],
            (Hexahedron, 2) => &[
                &[3, 2, 1, 0], &[0, 1, 5, 4], &[1, 2, 6, 5],
                &[2, 3, 7, 6], &[3, 0, 4, 7], &[4, 5, 6, 7],
            ],
            (Hexahedron, 3) => &[&[0, 1, 2, 3, 4, 5, 6, 7]],
            (Prism, 1) => &[
                &[0, 1], &[1, 2], &[2, 0], &[3, 4], &[4, 5], &[5, 3], &[0, 3], &[1, 4], &[2, 5],
            ],
            (Prism, 2) => &[&[0, 2, 1], &[3, 4, 5], &[0, 1, 4, 3], &[1, 2, 5, 4], &[2, 0, 3, 5]],
            (Prism, 3) => &[&[0, 1, 2, 3, 4, 5]],
            _ => &[],
        }
    }

    /// The shape of sub-entity `i` of dimension `d`.
    #[doc(hidden)]
    #[inline]
    pub const fn entity_shape(self, d: usize, i: usize) -> Self {
        match (d, self.entities(d)[i].len()) {
            (0, _) => Point,
            (1, _) => Segment,
            (2, 3) => Triangle,
            (2, _) => Quadrilateral,
            _ => self,
        }
    }

    /// The number of leading axes that span a simplex; the cell is its product with intervals.
    #[inline]
    pub(crate) const fn simplex_axes(self) -> usize {
        match self {
            Tetrahedron => 3,
            Triangle | Prism => 2,
            _ => 0,
        }
    }

    /// Whether every cell of this shape is an affine image of the reference cell.
    pub(crate) const fn is_simplex(self) -> bool {
        self.vertices().len() == self.dimension() + 1
    }

    /// The value and the gradient at `x` of the (multi)linear function that is 1 at `vertex` and
    /// 0 at the others.
    #[doc(hidden)]
    #[inline(always)]
    pub fn vertex_function(self, vertex: usize, x: [f64; 3]) -> (f64, [f64; 3]) {
        let (corner, simplex) = (self.vertices()[vertex], self.simplex_axes());
        let mut gradient = [0.0; 3];
        let mut value = if let Some(axis) = corner[..simplex].iter().position(|&c| c == 1.0) {
            gradient[axis] = 1.0;
            x[axis]
        } else {
            gradient[..simplex].fill(-1.0);
            1.0 - x[..simplex].iter().sum::<f64>()
        };
        for axis in simplex..self.dimension() {
            let slope = 2.0 * corner[axis] - 1.0;
            let factor = 1.0 - corner[axis] + slope * x[axis];
            gradient = gradient.map(|g| g * factor);
            gradient[axis] = slope * value;
            value *= factor;
        }
        (value, gradient)
    }

    /// The image of `x` in the cell with these vertices, and its derivative along each axis.
    #[doc(hidden)]
    #[inline]
    pub fn map(self, points: &[[f64; 3]], x: [f64; 3]) -> ([f64; 3], [[f64; 3]; 3]) {
        // With a constant shape the loops unroll into straight code.
        match self {
            Triangle => Triangle.map_inline(points, x),
            Quadrilateral => Quadrilateral.map_inline(points, x),
            Tetrahedron => Tetrahedron.map_inline(points, x),
            Hexahedron => Hexahedron.map_inline(points, x),
            Prism => Prism.map_inline(points, x),
            Point | Segment => self.map_inline(points, x),
        }
    }

    #[inline(always)]
    fn map_inline(self, points: &[[f64; 3]], x: [f64; 3]) -> ([f64; 3], [[f64; 3]; 3]) {
        let (mut image, mut tangents) = ([0.0; 3], [[0.0; 3]; 3]);
        for (vertex, point) in points[..self.vertices().len()].iter().enumerate() {
            let (value, gradient) = self.vertex_function(vertex, x);
            for i in 0..3 {
                image[i] += value * point[i];
                for axis in 0..3 {
                    tangents[axis][i] += gradient[axis] * point[i];
                }
            }
        }
        (image, tangents)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
