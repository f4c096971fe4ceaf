//! A cell or a facet as the image of the unit cube.
//!
//! Simplices and pyramids are collapsed cubes (Duffy's map). A polynomial of some degree on them
//! then has that degree along each axis of the cube, and each facet lies in a face of the cube. So
//! one kind of bisection serves all shapes, and it can follow a thin layer along a facet.

use std::array::from_fn;

use halogrid_mesh::{Mesh, Shape};

use crate::form::surface::normal;
use crate::formula::Interval;
use crate::geometry::{CellMap, Vector, cofactors, determinant};

/// A cell, and one of its facets if it stands for that.
pub(crate) type Part = (u32, Option<u8>);

/// Boxes lose this share of their extent at each end, so that a jump between cells lies in neither.
const MARGIN: f64 = 1e-9;
/// An extent of this share of the coordinates is round-off.
const FLAT: f64 = 1e-13;

/// A box in the unit cube.
#[derive(Clone, Copy)]
pub(super) struct Brick {
    pub(super) origin: Vector,
    pub(super) size: Vector,
}

impl Brick {
    pub(super) const CUBE: Self = Self { origin: Vector::new(0.0, 0.0, 0.0), size: Vector::new(1.0, 1.0, 1.0) };

    /// The point at these shares of its sides.
    pub(super) fn at(&self, shares: Vector) -> Vector {
        self.origin + self.size.component_mul(&shares)
    }

    pub(super) fn centre(&self) -> Vector {
        self.at(Vector::repeat(0.5))
    }

    pub(super) fn halves(mut self, axis: usize) -> [Self; 2] {
        self.size[axis] *= 0.5;
        [self, Self { origin: self.origin + Vector::ith(axis, self.size[axis]), ..self }]
    }
}

/// The map of the unit cube onto a part.
pub(super) struct Patch<'a> {
    pub(super) shape: Shape,
    map: CellMap<'a>,
    /// The map of a facet into its reference cell, and its normal there.
    facet: Option<(CellMap<'a>, Vector)>,
    is_curved: bool,
}

impl<'a> Patch<'a> {
    #[inline]
    pub(super) fn new(mesh: &'a Mesh, (cell, facet): Part) -> Self {
        let (cell, d) = (cell as usize, mesh.dimension() - 1);
        let (outer, map) = (mesh.shape(cell), CellMap::of(mesh, cell));
        let is_curved = mesh.curve(cell).is_some_and(|curve| !curve.is_linear());
        let Some(facet) = facet.map(usize::from) else { return Self { shape: outer, map, facet: None, is_curved } };
        let shape = outer.entity_shape(d, facet);
        let onto = CellMap::onto(outer, shape, outer.entities(d)[facet]);
        Self { shape, map, facet: Some((onto, normal(outer, facet))), is_curved }
    }

    /// A point of the part's own reference shape, in the reference cell.
    #[inline]
    pub(super) fn in_cell(&self, at: Vector) -> Vector {
        self.facet.as_ref().map_or(at, |(onto, _)| onto.point(&at))
    }

    /// The volume or the area of the part over that of its reference shape, at a point of the reference cell.
    #[inline]
    pub(super) fn stretch(&self, in_cell: &Vector) -> f64 {
        let jacobian = self.map.jacobian(in_cell);
        match &self.facet {
            None => determinant(&jacobian),
            Some((_, normal)) => (cofactors(&jacobian) * normal).norm(),
        }
    }

    /// The image of a point of the cube, and the volume or the area there over that in the cube.
    #[inline]
    pub(super) fn place(&self, in_cube: Vector) -> (Vector, f64) {
        let (at, shrinking) = collapse(self.shape, in_cube);
        let in_cell = self.in_cell(at);
        (self.map.point(&in_cell), shrinking * self.stretch(&in_cell))
    }

    pub(super) fn point(&self, in_cube: Vector) -> Vector {
        self.map.point(&self.in_cell(collapse(self.shape, in_cube).0))
    }

    /// A box around the image of a brick. A straight cell's map is multilinear on the cube, so the
    /// corners tell. A curved cell gets room for its departure from that at the midpoints.
    pub(super) fn enclose(&self, brick: &Brick) -> [Interval; 3] {
        let dimension = self.shape.dimension();
        let mut corners = [Vector::zeros(); 8];
        let corners = &mut corners[..1 << dimension];
        for (number, corner) in corners.iter_mut().enumerate() {
            *corner = self.point(brick.at(Vector::from_fn(|axis, _| (number >> axis & 1) as f64)));
        }
        let mut bulge = Vector::zeros();
        if self.is_curved {
            for number in 0..3usize.pow(dimension as u32) {
                let shares = Vector::from_fn(|axis, _| 0.5 * (number / 3usize.pow(axis as u32) % 3) as f64);
                let straight = corners.iter().enumerate().map(|(corner, point)| {
                    let weight = |axis: usize| if corner >> axis & 1 == 1 { shares[axis] } else { 1.0 - shares[axis] };
                    point * (0..dimension).map(weight).product::<f64>()
                });
                bulge = bulge.sup(&(self.point(brick.at(shares)) - straight.sum::<Vector>()).abs());
            }
        }
        let low = corners.iter().fold(corners[0], |low, corner| low.inf(corner));
        let high = corners.iter().fold(corners[0], |high, corner| high.sup(corner));
        open_box([low - 1.5 * bulge, high + 1.5 * bulge])
    }
}

/// The inside of the box between two corners.
#[inline]
pub(super) fn open_box([low, high]: [Vector; 2]) -> [Interval; 3] {
    from_fn(|axis| {
        let extent = high[axis] - low[axis];
        if extent <= FLAT * high[axis].abs() {
            Interval::point(low[axis])
        } else {
            Interval { low: low[axis] + MARGIN * extent, high: high[axis] - MARGIN * extent }
        }
    })
}

/// Duffy's map of the cube onto a reference shape, and its determinant.
#[inline]
pub(super) fn collapse(shape: Shape, at: Vector) -> (Vector, f64) {
    let [u, v, w] = at.into();
    let (rest_v, rest_w) = (1.0 - v, 1.0 - w);
    let (point, determinant) = match shape {
        Shape::Segment => ([u, 0.0, 0.0], 1.0),
        Shape::Triangle => ([u * rest_v, v, 0.0], rest_v),
        Shape::Quadrilateral => ([u, v, 0.0], 1.0),
        Shape::Tetrahedron => ([u * rest_v * rest_w, v * rest_w, w], rest_v * rest_w * rest_w),
        Shape::Hexahedron => ([u, v, w], 1.0),
        Shape::Prism => ([u * rest_v, v, w], rest_v),
        Shape::Pyramid => ([u * rest_w, v * rest_w, w], rest_w * rest_w),
        _ => ([0.0; 3], 1.0),
    };
    (point.into(), determinant)
}
