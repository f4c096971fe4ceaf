//! Sizes and distortions of cells.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::ops::Deref;

use nalgebra::{Matrix3, Vector3};

use crate::Shape;
use crate::curve::{AffineMap, CellCurve, Image};
use crate::quadrature::Rule;

/// The positions of a cell's vertices.
#[derive(Clone, Copy)]
pub struct CellPoints {
    points: [[f64; 3]; Shape::MAX_VERTICES],
    len: usize,
}

impl CellPoints {
    /// The `points` with these indices.
    #[inline(always)]
    pub fn gather(points: &[[f64; 3]], vertices: &[u32]) -> Self {
        // With constant indices the points go straight to their final place.
        let point = |i: usize| vertices.get(i).map_or([0.0; 3], |&vertex| points[vertex as usize]);
        let points = [point(0), point(1), point(2), point(3), point(4), point(5), point(6), point(7)];
        Self { points, len: vertices.len().min(Shape::MAX_VERTICES) }
    }

    /// The images of the vertices of `shape`.
    pub fn on(curve: &CellCurve, shape: Shape) -> Self {
        shape.vertices().iter().map(|&corner| curve.map(corner).0).collect()
    }
}

impl FromIterator<[f64; 3]> for CellPoints {
    #[inline]
    fn from_iter<I: IntoIterator<Item = [f64; 3]>>(points: I) -> Self {
        let mut cell = Self { points: Default::default(), len: 0 };
        cell.len = cell.points.iter_mut().zip(points).map(|(entry, point)| *entry = point).count();
        cell
    }
}

impl Deref for CellPoints {
    type Target = [[f64; 3]];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.points[..self.len]
    }
}

/// Where a cell or a facet lies.
pub struct Geometry<'a> {
    /// The reference cell.
    pub shape: Shape,
    /// The images of its vertices.
    pub corners: CellPoints,
    /// `None` if the corners determine the map.
    curve: Option<CellCurve<'a>>,
}

impl<'a> Geometry<'a> {
    /// The cell with this curve, or else the straight one between its `vertices`, which are indices of `points`.
    #[inline(always)]
    pub fn new(shape: Shape, curve: Option<CellCurve<'a>>, points: &[[f64; 3]], vertices: &[u32]) -> Self {
        match curve {
            None => Self { shape, corners: CellPoints::gather(points, vertices), curve: None },
            Some(curve) => Self::on(shape, curve),
        }
    }

    #[inline(never)]
    fn on(shape: Shape, curve: CellCurve<'a>) -> Self {
        Self { shape, corners: CellPoints::on(&curve, shape), curve: (!curve.is_linear()).then_some(curve) }
    }

    /// Whether the map differs from the (multi)linear one between the corners.
    #[inline]
    pub fn is_curved(&self) -> bool {
        self.curve.is_some()
    }

    /// The image of `x`, and the derivative along each axis.
    #[inline]
    pub fn map(&self, x: [f64; 3]) -> Image {
        self.curve.as_ref().map_or_else(|| self.shape.map(&self.corners, x), |curve| curve.map(x))
    }

    /// The reference point that the map takes to `point`, by Newton's method within the reference
    /// cell, and the distance that is left. For a point outside, that is at least its distance from the cell.
    pub fn locate(&self, point: [f64; 3]) -> ([f64; 3], f64) {
        const MAX_STEPS: usize = 20;
        let mut x = self.shape.centre();
        for _ in 0..MAX_STEPS {
            let (image, tangents) = self.map(x);
            let (residual, [u, v, w]) = (Vector3::from(point) - Vector3::from(image), tangents.map(Vector3::from));
            let step = match self.shape.dimension() {
                1 => Some(Vector3::x() * u.dot(&residual) / u.norm_squared()),
                2 => Matrix3::from_columns(&[u, v, u.cross(&v)]).try_inverse().map(|inverse| inverse * residual),
                _ => Matrix3::from_columns(&[u, v, w]).try_inverse().map(|inverse| inverse * residual),
            };
            let next = self.shape.clamp((Vector3::from(x) + step.unwrap_or_default()).into());
            if (Vector3::from(next) - Vector3::from(x)).amax() < 1e-9 {
                return (x, residual.norm());
            }
            x = next;
        }
        (x, (Vector3::from(point) - Vector3::from(self.map(x).0)).norm())
    }

    /// Where one of its facets lies.
    pub fn facet(&self, facet: usize) -> Self {
        let d = self.shape.dimension() - 1;
        let (shape, corners) = (self.shape.entity_shape(d, facet), self.shape.entities(d)[facet]);
        let embedding = || AffineMap::onto(shape, |corner| self.shape.vertices()[usize::from(corners[corner])]);
        let curve = self.curve.map(|curve| embedding().pull_back(curve));
        let corners = corners.iter().map(|&corner| self.corners[usize::from(corner)]).collect();
        Self { shape, corners, curve }
    }

    /// The derivative at `x` of the map from the regular cell. Below three dimensions it is filled up
    /// with normals of the cell's size, which keeps the condition number, and the orientation in the
    /// xy plane or on the x axis.
    #[inline]
    pub fn jacobian(&self, x: [f64; 3]) -> Matrix3<f64> {
        let mut jacobian = Matrix3::from(self.map(x).1) * from_regular(self.shape);
        match self.shape.dimension() {
            1 => return Matrix3::from_diagonal_element(jacobian.norm().copysign(jacobian.m11)),
            2 => {
                let normal = jacobian.column(0).cross(&jacobian.column(1));
                jacobian.set_column(2, &(normal / normal.norm().sqrt().max(f64::MIN_POSITIVE).copysign(normal.z)));
            }
            _ => {}
        }
        jacobian
    }

    /// Whether the Jacobian determinant is negative at the centre.
    pub fn is_mirrored(&self) -> bool {
        self.jacobian(self.shape.centre()).determinant() < 0.0
    }

    /// The reciprocal of the largest condition number at a corner: 1 for a regular cell, 0 if flat.
    pub fn quality(&self) -> f64 {
        let is_affine = self.shape.is_simplex() && !self.is_curved();
        let corners = if is_affine { &self.shape.vertices()[..1] } else { self.shape.vertices() };
        corners.iter().map(|&x| condition_number(&self.jacobian(x))).fold(1.0, f64::max).recip()
    }

    /// A length, an area or a volume; 1 for a point.
    #[inline]
    pub fn measure(&self, rule: &Rule) -> f64 {
        let density = |x: &Vector3<f64>| {
            let [u, v, w] = self.map((*x).into()).1.map(Vector3::from);
            match self.shape.dimension() {
                0 => 1.0,
                1 => u.norm(),
                2 => u.cross(&v).norm(),
                _ => u.cross(&v).dot(&w),
            }
        };
        rule.iter().map(|(x, weight)| weight * density(x)).sum()
    }
}

/// The linear map from the cell with unit edges and equal angles onto the reference cell.
#[inline]
pub fn from_regular(shape: Shape) -> Matrix3<f64> {
    let (a, b) = (3f64.sqrt().recip(), 6f64.sqrt().recip());
    match shape.simplex_axes() {
        3 => Matrix3::new(1.0, -a, -b, 0.0, 2.0 * a, -b, 0.0, 0.0, 3.0 * b),
        2 => Matrix3::new(1.0, -a, 0.0, 0.0, 2.0 * a, 0.0, 0.0, 0.0, 1.0),
        _ if shape == Shape::Pyramid => {
            Matrix3::new(1.0, 0.0, -FRAC_1_SQRT_2, 0.0, 1.0, -FRAC_1_SQRT_2, 0.0, 0.0, SQRT_2)
        }
        _ => Matrix3::identity(),
    }
}

/// The centroid of some points.
#[inline]
pub fn mean(points: &[[f64; 3]]) -> [f64; 3] {
    (points.iter().map(|&point| Vector3::from(point)).sum::<Vector3<f64>>() / points.len() as f64).into()
}

/// The largest root of λ³ − aλ² + bλ − c, whose roots are all real (Viète's formula).
fn largest_root(a: f64, b: f64, c: f64) -> f64 {
    let mean = a / 3.0;
    let radius = (mean * mean - b / 3.0).max(0.0).sqrt();
    let cosine = (mean.powi(3) + (c - mean * b) / 2.0) / radius.powi(3).max(f64::MIN_POSITIVE);
    mean + 2.0 * radius * (cosine.clamp(-1.0, 1.0).acos() / 3.0).cos()
}

/// ‖J‖₂‖J⁻¹‖₂, from the characteristic polynomials of JᵀJ and its inverse.
pub fn condition_number(jacobian: &Matrix3<f64>) -> f64 {
    let j = jacobian * jacobian.norm().recip();
    let [x, y, z] = [0, 1, 2].map(|axis| j.column(axis));
    let minors = [x.cross(&y), y.cross(&z), z.cross(&x)];
    let b: f64 = minors.iter().map(Vector3::norm_squared).sum();
    let c = minors[0].dot(&z).powi(2);
    if c > 0.0 { (largest_root(1.0, b, c) * largest_root(b, c, c * c) / c).sqrt() } else { f64::INFINITY }
}
