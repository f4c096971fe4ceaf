//! The points of a finite-difference result.

use halogrid_mesh::BoundingBox;

use super::locate::SLACK;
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
