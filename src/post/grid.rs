//! The points of a finite-difference result.

use halogrid_discretization::locate::{Place, SLACK};
use halogrid_discretization::result::StoredExpression;
use halogrid_mesh::BoundingBox;
use rayon::prelude::*;

use super::field::Value;
use super::snapshot::Snapshot;
use crate::io::ResultFile;
use crate::{Point, Result};

/// Point (i, j, k) lies at (i + 1, j + 1, k + 1) times the spacing, and i runs fastest.
#[derive(Clone, Copy)]
pub(super) struct SavedGrid {
    pub(super) shape: [usize; 3],
    pub(super) spacing: [f64; 3],
}

impl SavedGrid {
    pub(super) fn read(file: &ResultFile, spacing: [f64; 3]) -> Result<Self> {
        match file.dimensions("mesh/rank")?[..] {
            [z, y, x] if x.min(y).min(z) > 0 => Ok(Self { shape: [x, y, z], spacing }),
            _ => Err(file.damaged("mesh/rank", "it is not on a grid")),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn strides(&self) -> [usize; 3] {
        [1, self.shape[0], self.shape[0] * self.shape[1]]
    }

    pub(super) fn indices(&self, point: usize) -> [usize; 3] {
        std::array::from_fn(|axis| point / self.strides()[axis] % self.shape[axis])
    }

    pub(super) fn point(&self, point: usize) -> Point {
        let indices = self.indices(point);
        std::array::from_fn(|axis| (indices[axis] + 1) as f64 * self.spacing[axis])
    }

    pub(super) fn bounds(&self) -> BoundingBox {
        BoundingBox::around([0, self.len() - 1].map(|point| self.point(point)))
    }

    /// The values of a scalar or a vector, point after point.
    pub(super) fn field(&self, file: &ResultFile, dataset: &str) -> Result<Vec<f64>> {
        let values = file.read(dataset)?;
        let fits = [self.len(), 3 * self.len()].contains(&values.len());
        fits.then_some(values).ok_or_else(|| file.damaged(dataset, "it does not fit the grid"))
    }

    /// The same of an expression.
    pub(super) fn compute(&self, snapshot: &Snapshot, expression: &StoredExpression) -> Result<Vec<f64>> {
        let fields = expression.operands.iter().map(|own| self.field(&snapshot.file, &snapshot.dataset(&own.name)?.0));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let mut values = vec![0.0; self.len() * expression.components];
        values.par_chunks_mut(expression.components).enumerate().for_each(|(point, row)| {
            let operands = expression.operands.iter().zip(&fields).map(|(operand, field)| -> Value {
                let width = field.len() / self.len();
                std::array::from_fn(|k| match operand.is_derivative {
                    true if k < 3 * width => self.slope(|other| field[other * width + k / 3], point, k % 3),
                    false if k < width => field[point * width + k],
                    _ => 0.0,
                })
            });
            row.copy_from_slice(&expression.at(self.point(point), &Vec::from_iter(operands))[..row.len()]);
        });
        Ok(values)
    }

    /// The derivative of `u` along an axis: a central difference, or a one-sided one at the ends.
    fn slope(&self, u: impl Fn(usize) -> f64, point: usize, axis: usize) -> f64 {
        let (index, stride) = (self.indices(point)[axis], self.strides()[axis]);
        let (back, ahead) = (usize::from(index > 0), usize::from(index + 1 < self.shape[axis]));
        (u(point + ahead * stride) - u(point - back * stride)) / ((back + ahead).max(1) as f64 * self.spacing[axis])
    }

    /// The place of each point that lies within it.
    pub(super) fn find(&self, points: &[Point]) -> Vec<Option<Place>> {
        points.iter().map(|&at| self.around(&at).map(|_| Place { cell: 0, at })).collect()
    }

    /// The points around a position, with their weights in trilinear interpolation.
    pub(super) fn around(&self, at: &Point) -> Option<[(usize, f64); 8]> {
        let mut corners = [(0, 1.0); 8];
        for (axis, stride) in self.strides().into_iter().enumerate() {
            let (index, last) = (at[axis] / self.spacing[axis] - 1.0, (self.shape[axis] - 1) as f64);
            let index = Some(index.clamp(0.0, last)).filter(|inside| (inside - index).abs() <= SLACK)?;
            let ends = [(index.floor(), 1.0 - index.fract()), (index.ceil(), index.fract())];
            for (corner, (point, weight)) in corners.iter_mut().enumerate() {
                let (index, share) = ends[corner >> axis & 1];
                (*point, *weight) = (*point + index as usize * stride, *weight * share);
            }
        }
        Some(corners)
    }
}
