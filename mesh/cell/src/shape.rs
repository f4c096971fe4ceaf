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
    /// A quadrilateral, then the apex above it.
    Pyramid,
}

use Shape::{Hexahedron, Point, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};

type Entities = &'static [&'static [u8]];

impl Shape {
    /// The most vertices of any shape.
    pub const MAX_VERTICES: usize = 8;

    /// Every shape, in the order of their discriminants.
    pub const ALL: [Self; 8] = [Point, Segment, Triangle, Quadrilateral, Tetrahedron, Hexahedron, Prism, Pyramid];

    /// From 0 for a point to 3 for a solid.
    #[inline]
    pub const fn dimension(self) -> usize {
        match self {
            Point => 0,
            Segment => 1,
            Triangle | Quadrilateral => 2,
            Tetrahedron | Hexahedron | Prism | Pyramid => 3,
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
            Pyramid => &[[0., 0., 0.], [1., 0., 0.], [1., 1., 0.], [0., 1., 0.], [0., 0., 1.]],
        }
    }

    /// The vertices of each sub-entity of dimension `d`; there are none above the shape's own.
    /// Facets are cyclic, with their normal pointing outward.
    #[inline]
    pub const fn entities(self, d: usize) -> Entities {
        // In a loop over cells, one load from a table is much cheaper than the branches of a `match`.
        const TABLE: &[[Entities; 4]; 8] = &{
            let (mut table, mut i) = ([[&[] as Entities; 4]; 8], 0);
            while i < 8 * 4 {
                table[i / 4][i % 4] = Shape::ALL[i / 4].list_entities(i % 4);
                i += 1;
            }
            table
        };
        if d < 4 { TABLE[self as usize][d] } else { &[] }
    }

    #[rustfmt::skip]
    const fn list_entities(self, d: usize) -> Entities {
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
            (Pyramid, 1) => &[&[0, 1], &[1, 2], &[3, 2], &[0, 3], &[0, 4], &[1, 4], &[2, 4], &[3, 4]],
            (Pyramid, 2) => &[&[3, 2, 1, 0], &[0, 1, 4], &[1, 2, 4], &[2, 3, 4], &[3, 0, 4]],
            (Pyramid, 3) => &[&[0, 1, 2, 3, 4]],
            _ => &[],
        }
    }

    /// The shape of sub-entity `i` of dimension `d`.
    #[inline]
    pub const fn entity_shape(self, d: usize, i: usize) -> Self {
        self.sub_shape(d, self.entities(d)[i].len())
    }

    /// The shape of a sub-entity of dimension `d` with this many corners.
    #[inline]
    pub(crate) const fn sub_shape(self, d: usize, corners: usize) -> Self {
        match (d, corners) {
            (0, _) => Point,
            (1, _) => Segment,
            (2, 3) => Triangle,
            (2, _) => Quadrilateral,
            _ => self,
        }
    }

    /// For each axis, the vertex that lies along it from vertex 0.
    pub const fn axis_ends(self) -> &'static [usize] {
        let ends: &[usize] = if self.simplex_axes() > 0 { &[1, 2, 3] } else { &[1, 3, 4] };
        ends.split_at(self.dimension()).0
    }

    /// The mean of the reference cell's vertices.
    pub fn centre(self) -> [f64; 3] {
        crate::geometry::mean(self.vertices())
    }

    /// The number of leading axes that span a simplex; the cell is its product with intervals.
    /// A pyramid counts as the cube that [`collapsed_coordinates`] makes of it.
    #[inline]
    pub(crate) const fn simplex_axes(self) -> usize {
        match self {
            Tetrahedron => 3,
            Triangle | Prism => 2,
            _ => 0,
        }
    }

    /// Whether every cell of this shape is an affine image of the reference cell.
    pub const fn is_simplex(self) -> bool {
        self.vertices().len() == self.dimension() + 1
    }

    /// Whether `x` lies in the reference cell, or within `slack` of it.
    #[inline]
    pub fn contains(self, x: [f64; 3], slack: f64) -> bool {
        self.excess(x) <= slack
    }

    /// The most by which `x` violates a bound of the reference cell. It is negative inside.
    #[inline]
    pub fn excess(self, x: [f64; 3]) -> f64 {
        if x.iter().any(|x| x.is_nan()) {
            return f64::INFINITY;
        }
        let reach = match self {
            Pyramid => x[0].max(x[1]) + x[2],
            _ => x[..self.simplex_axes()].iter().sum(),
        };
        x[..self.dimension()].iter().fold(reach - 1.0, |excess, x| excess.max(-x).max(x - 1.0))
    }

    /// `x` if it lies in the reference cell, and else a point near it on the cell's surface.
    pub(crate) fn clamp(self, x: [f64; 3]) -> [f64; 3] {
        let mut x = x.map(|x| x.clamp(0.0, 1.0));
        x[self.dimension()..].fill(0.0);
        if self == Pyramid {
            return [x[0].min(1.0 - x[2]), x[1].min(1.0 - x[2]), x[2]];
        }
        let simplex = &mut x[..self.simplex_axes()];
        let sum = simplex.iter().sum::<f64>().max(1.0);
        simplex.iter_mut().for_each(|x| *x /= sum);
        x
    }

    /// The value and the gradient at `x` of the (multi)linear function that is 1 at `vertex` and
    /// 0 at the others. On a pyramid it is rational.
    #[inline(always)]
    pub fn vertex_function(self, vertex: usize, x: [f64; 3]) -> (f64, [f64; 3]) {
        let (corner, simplex) = (self.vertices()[vertex], self.simplex_axes());
        if self == Pyramid {
            // Each is linear but for a multiple of xy / (1 − z).
            let [u, v, _] = collapsed_coordinates(x);
            let [a, b, c, d, e] = [
                [1., -1., -1., -1., 1.],
                [0., 1., 0., 0., -1.],
                [0., 0., 0., 0., 1.],
                [0., 0., 1., 0., -1.],
                [0., 0., 0., 1., 0.],
            ][vertex];
            return (a + b * x[0] + c * x[1] + d * x[2] + e * u * x[1], [b + e * v, c + e * u, d + e * u * v]);
        }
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
    #[inline]
    pub fn map(self, points: &[[f64; 3]], x: [f64; 3]) -> ([f64; 3], [[f64; 3]; 3]) {
        // With a constant shape the loops unroll into straight code.
        match self {
            Triangle => Triangle.map_inline(points, x),
            Quadrilateral => Quadrilateral.map_inline(points, x),
            Tetrahedron => {
                let edges = [1, 2, 3].map(|vertex| [0, 1, 2].map(|i| points[vertex][i] - points[0][i]));
                (Tetrahedron.map_inline(points, x).0, edges)
            }
            Hexahedron => Hexahedron.map_inline(points, x),
            Prism => Prism.map_inline(points, x),
            Point | Segment | Pyramid => self.map_inline(points, x),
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

/// The coordinates (x / t, y / t, t) of a point in the reference pyramid, with t = 1 − z. They
/// fill the unit cube. The apex is approached from the centre of the base.
#[inline]
pub fn collapsed_coordinates([x, y, z]: [f64; 3]) -> [f64; 3] {
    let t = 1.0 - z;
    if t.abs() < 1e-14 { [0.5, 0.5, 1e-50] } else { [x / t, y / t, t] }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
