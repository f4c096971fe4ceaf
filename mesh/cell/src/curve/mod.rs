//! Geometry apart from topology: the maps of cells that their vertices do not determine.
//!
//! Only the file's cells store a map. A refined cell is its ancestor's map after an affine one, so
//! refinement follows the curve exactly, rational or not, and takes no memory.

mod fit;

use nalgebra::{Matrix3, Vector3, Vector4};
use serde::{Deserialize, Serialize};

pub use self::fit::Interpolator;
use crate::{Shape, collapsed_coordinates};

/// The highest degree of a curved cell.
pub const MAX_ORDER: usize = 10;

/// The image of a point, and the derivative along each reference axis.
pub(crate) type Image = ([f64; 3], [[f64; 3]; 3]);

/// An affine map between reference cells.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct AffineMap {
    origin: [f64; 3],
    axes: [[f64; 3]; 3],
}

impl AffineMap {
    const IDENTITY: Self = Self { origin: [0.0; 3], axes: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]] };

    /// The one that takes each vertex of `shape` to `corner(vertex)`.
    pub fn onto(shape: Shape, corner: impl Fn(usize) -> [f64; 3]) -> Self {
        let (origin, mut axes) = (corner(0), [[0.0; 3]; 3]);
        for (axis, &end) in axes.iter_mut().zip(shape.axis_ends()) {
            *axis = (Vector3::from(corner(end)) - Vector3::from(origin)).into();
        }
        Self { origin, axes }
    }

    /// The image of `x`.
    #[inline]
    pub fn apply(&self, x: [f64; 3]) -> [f64; 3] {
        (Vector3::from(self.origin) + Matrix3::from(self.axes) * Vector3::from(x)).into()
    }

    /// The map back, between cells of `dimension`.
    pub fn inverse(&self, dimension: usize) -> Self {
        let axes = Matrix3::from_fn(|i, j| if j < dimension { self.axes[j][i] } else { f64::from(i == j) });
        let inverse = axes.try_inverse().expect("a child is not flat");
        Self { origin: (inverse * -Vector3::from(self.origin)).into(), axes: inverse.into() }
    }

    /// The map of the part of a cell, a child or a facet, onto which this leads.
    pub fn pull_back<'a>(&self, cell: CellCurve<'a>) -> CellCurve<'a> {
        CellCurve { curve: cell.curve, embedding: cell.embedding.after(self) }
    }

    /// This map applied to the result of `inner`.
    fn after(&self, inner: &Self) -> Self {
        Self { origin: self.apply(inner.origin), axes: (Matrix3::from(self.axes) * Matrix3::from(inner.axes)).into() }
    }
}

/// The Lagrange polynomials of one degree on a shape, as monomials about the middle of the unit cube.
/// On a pyramid they are those of Bergot, Cohen and Duruflé: uⁱvʲtᵏ with i, j ≤ k, in collapsed coordinates.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Monomials {
    shape: Shape,
    order: u8,
}

impl Monomials {
    /// How many powers of z there are.
    #[inline]
    fn layers(self) -> usize {
        if self.shape.dimension() == 3 { usize::from(self.order) + 1 } else { 1 }
    }

    /// How many powers of y go with zᵏ.
    #[inline]
    fn rows(self, k: usize) -> usize {
        match self.shape {
            Shape::Point | Shape::Segment => 1,
            Shape::Tetrahedron => usize::from(self.order) + 1 - k,
            Shape::Pyramid => k + 1,
            _ => usize::from(self.order) + 1,
        }
    }

    /// How many powers of x go with yʲzᵏ.
    #[inline]
    fn row(self, j: usize, k: usize) -> usize {
        match self.shape.simplex_axes() {
            0 if self.shape == Shape::Pyramid => k + 1,
            0 => usize::from(self.order) + 1,
            _ => self.rows(k) - j,
        }
    }

    /// The exponents, from the highest to the lowest.
    fn exponents(self) -> impl Iterator<Item = [usize; 3]> {
        let layer = move |k| (0..self.rows(k)).flat_map(move |j| (0..self.row(j, k)).map(move |i| [i, j, k]));
        (0..self.layers()).flat_map(layer).rev()
    }

    /// The variables of the monomials at a reference point, and their derivatives.
    #[inline]
    fn variables(self, x: [f64; 3]) -> ([f64; 3], Matrix3<f64>) {
        if self.shape == Shape::Pyramid {
            let [u, v, t] = collapsed_coordinates(x);
            let slopes = Matrix3::new(2.0, 0.0, 2.0 * u, 0.0, 2.0, 2.0 * v, 0.0, 0.0, -t) / t;
            return ([2.0 * u - 1.0, 2.0 * v - 1.0, t], slopes);
        }
        (x.map(|x| 2.0 * x - 1.0), Matrix3::from_diagonal_element(2.0))
    }
}

/// A polynomial in homogeneous coordinates (wx, wy, wz, w), after an affine map.
#[derive(Clone, Serialize, Deserialize)]
pub struct Curve {
    monomials: Monomials,
    embedding: AffineMap,
    /// In the order of [`Monomials::exponents`].
    coefficients: Box<[[f64; 4]]>,
}

impl Curve {
    /// The degree of the polynomial.
    pub fn order(&self) -> usize {
        self.monomials.order.into()
    }

    /// The map of the whole cell, from which those of its parts follow.
    pub fn whole(&self) -> CellCurve<'_> {
        CellCurve { curve: self, embedding: self.embedding }
    }

    /// Makes this the map of the cell onto which `embedding` leads.
    pub fn restrict(&mut self, embedding: &AffineMap) {
        self.embedding = self.embedding.after(embedding);
    }

    /// Multiplies each coordinate by its factor.
    pub fn scale(&mut self, factors: [f64; 3]) {
        for coefficient in &mut self.coefficients {
            coefficient.iter_mut().zip(factors).for_each(|(x, factor)| *x *= factor);
        }
    }

    /// The value and the three derivatives, by Horner's rule along each axis.
    #[inline]
    fn evaluate(&self, [x, y, z]: [f64; 3]) -> [Vector4<f64>; 4] {
        let (zero, mut coefficients) = (Vector4::zeros(), self.coefficients.iter());
        let mut solid = [zero; 4];
        for k in (0..self.monomials.layers()).rev() {
            let mut layer = [zero; 3];
            for j in (0..self.monomials.rows(k)).rev() {
                let row = coefficients.by_ref().take(self.monomials.row(j, k));
                let row = row.fold([zero; 2], |[sum, slope], &c| [sum * x + Vector4::from(c), slope * x + sum]);
                layer = [layer[0] * y + row[0], layer[1] * y + row[1], layer[2] * y + layer[0]];
            }
            solid =
                [solid[0] * z + layer[0], solid[1] * z + layer[1], solid[2] * z + layer[2], solid[3] * z + solid[0]];
        }
        solid
    }
}

/// The map of a cell that is curved, or lies in a periodic mesh.
#[derive(Clone, Copy)]
pub struct CellCurve<'a> {
    curve: &'a Curve,
    embedding: AffineMap,
}

impl CellCurve<'_> {
    /// Whether the cell is straight-sided after all.
    pub fn is_linear(&self) -> bool {
        self.curve.order() == 1
    }

    /// The image of `x`, and the derivative along each axis.
    pub fn map(&self, x: [f64; 3]) -> Image {
        let (variables, chain) = self.curve.monomials.variables(self.embedding.apply(x));
        let [value, slopes @ ..] = self.curve.evaluate(variables);
        let scale = value.w.recip();
        let point = value.xyz() * scale;
        let slopes = Matrix3::from_columns(&slopes.map(|slope| (slope.xyz() - point * slope.w) * scale));
        (point.into(), (slopes * chain * Matrix3::from(self.embedding.axes)).into())
    }
}
