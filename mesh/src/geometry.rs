//! Sizes and distortions of cells.

use nalgebra::{Matrix3, Vector3};

use crate::Shape;

/// The derivative at `x` of the map from the regular cell. For a plane cell, the third column is
/// the z axis scaled to the cell's size, which keeps the orientation and the condition number.
pub(crate) fn jacobian(shape: Shape, points: &[[f64; 3]], x: [f64; 3]) -> Matrix3<f64> {
    let mut jacobian = Matrix3::from(shape.map(points, x).1) * from_regular(shape);
    if shape.dimension() == 2 {
        jacobian.m33 = jacobian.fixed_view::<2, 2>(0, 0).determinant().abs().sqrt();
    }
    jacobian
}

/// The linear map from the cell with unit edges and equal angles onto the reference cell.
pub(crate) fn from_regular(shape: Shape) -> Matrix3<f64> {
    let (a, b) = (3f64.sqrt().recip(), 6f64.sqrt().recip());
    match shape.simplex_axes() {
        3 => Matrix3::new(1.0, -a, -b, 0.0, 2.0 * a, -b, 0.0, 0.0, 3.0 * b),
        2 => Matrix3::new(1.0, -a, 0.0, 0.0, 2.0 * a, 0.0, 0.0, 0.0, 1.0),
        _ => Matrix3::identity(),
    }
}

pub(crate) fn mean(points: &[[f64; 3]]) -> [f64; 3] {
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
pub(crate) fn condition_number(jacobian: &Matrix3<f64>) -> f64 {
    let j = jacobian * jacobian.norm().recip();
    let [x, y, z] = [0, 1, 2].map(|axis| j.column(axis));
    let minors = [x.cross(&y), y.cross(&z), z.cross(&x)];
    let b: f64 = minors.iter().map(Vector3::norm_squared).sum();
    let c = minors[0].dot(&z).powi(2);
    if c > 0.0 { (largest_root(1.0, b, c) * largest_root(b, c, c * c) / c).sqrt() } else { f64::INFINITY }
}

/// The reciprocal of the largest condition number at a corner: 1 for a regular cell, 0 if flat.
pub(crate) fn quality(shape: Shape, points: &[[f64; 3]]) -> f64 {
    let corners = if shape.is_simplex() { &shape.vertices()[..1] } else { shape.vertices() };
    let conditions = corners.iter().map(|&x| condition_number(&jacobian(shape, points, x)));
    conditions.fold(1.0, f64::max).recip()
}

/// A length, an area or a volume: by the centroid on the simplex and two Gauss points along each
/// other axis, which is exact except for a warped face.
pub(crate) fn measure(shape: Shape, points: &[[f64; 3]]) -> f64 {
    let (simplex, dimension) = (shape.simplex_axes(), shape.dimension());
    let density = |sample: usize| {
        let x = [0, 1, 2].map(|axis| match axis < simplex {
            true => 1.0 / (simplex + 1) as f64,
            false => 0.5 + ((sample >> (axis - simplex) & 1) as f64 - 0.5) / 3f64.sqrt(),
        });
        let [u, v, w] = shape.map(points, x).1.map(Vector3::from);
        match dimension {
            1 => u.norm(),
            2 => u.cross(&v).norm(),
            _ => u.cross(&v).dot(&w),
        }
    };
    let samples = 1 << (dimension - simplex);
    (0..samples).map(density).sum::<f64>() / (samples * (1..=simplex).product::<usize>()) as f64
}
