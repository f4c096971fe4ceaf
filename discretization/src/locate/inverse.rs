//! From a position to the reference point that a cell's map takes there, by Newton's method.

use nalgebra::Matrix3;

use crate::geometry::{Jacobian, Piola, Point, Vector, with_normals};

/// The image of a reference point, and its derivatives along the reference axes.
pub type Image = (Point, [Point; 3]);

const MAX_STEPS: usize = 30;
/// A step this short is the last.
const LAST_STEP: f64 = 1e-8;
/// How far a position may lie off a surface or a curve in space, as a share of the cell's size.
const OFF_CELL: f64 = 1e-6;

/// The inverse of the map of a cell.
pub(crate) struct Inverse<M> {
    map: M,
    dimension: usize,
    start: Vector,
    /// The image of the start.
    origin: Vector,
    /// The inverse of the Jacobian there. Its rows beyond the dimension give distances from the cell.
    at_start: Matrix3<f64>,
    size: f64,
    /// The change of the reference point that the round-off of positions causes.
    pub(super) round_off: f64,
}

impl<M: Fn(Point) -> Image> Inverse<M> {
    /// Each search begins at the reference point `start`.
    pub(crate) fn new(map: M, dimension: usize, start: Vector) -> Self {
        let (origin, tangents) = map(start.into());
        let (origin, at_start) = (Vector::from(origin), inverted(tangents, dimension));
        let round_off = 8.0 * f64::EPSILON * origin.amax() * at_start.rows(0, dimension).amax();
        Self { map, dimension, start, origin, at_start, size: Vector::from(tangents[0]).norm(), round_off }
    }

    /// The reference point of `target`, which may lie outside the reference cell.
    ///
    /// Each residual is first judged with the Jacobian of the step before, so an affine map is never inverted again.
    pub(crate) fn of(&self, target: &Vector) -> Option<Vector> {
        let mut inverse = self.at_start;
        let mut at = self.start + self.along_cell(inverse * (target - self.origin));
        for _ in 0..MAX_STEPS {
            let (image, tangents) = (self.map)(at.into());
            let residual = target - Vector::from(image);
            let step = inverse * residual;
            let along = self.along_cell(step);
            if along.norm() <= LAST_STEP + self.round_off {
                return ((step - along).norm() <= OFF_CELL * self.size).then_some(at + along);
            }
            inverse = inverted(tangents, self.dimension);
            at += self.along_cell(inverse * residual);
        }
        None
    }

    fn along_cell(&self, step: Vector) -> Vector {
        Vector::from_fn(|axis, _| if axis < self.dimension { step[axis] } else { 0.0 })
    }
}

fn inverted(tangents: [Point; 3], dimension: usize) -> Matrix3<f64> {
    Piola::Covariant.matrix(&with_normals(Jacobian::from(tangents), dimension)).transpose()
}
