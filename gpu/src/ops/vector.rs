//! Vector operations; see `kernels/vector.cu`.

use halogrid_comm::Result;
use halogrid_linalg::backend::{Counted, Real, VectorOps};

use super::MAX_PARTS;
use crate::Gpu;
use crate::driver::Grid;
use crate::launch::{Results, launch, per_item};
use crate::memory::Buffer;
use crate::program::Program;

/// Threads that each take a few elements.
fn streaming(count: usize) -> Grid {
    per_item(count.div_ceil(4))
}

/// Like [`streaming`], with few enough groups for each to leave a partial result.
fn reducing(count: usize) -> Grid {
    let grid = streaming(count);
    Grid { groups: grid.groups.min(MAX_PARTS / 2), ..grid }
}

impl VectorOps for Gpu {
    fn axpby<X: Real, Y: Real>(&self, a: f64, x: &Buffer<X>, b: f64, y: &mut Buffer<Y>) -> Result<()> {
        let count = y.count();
        launch!(self, Program::vector::<X, Y>(), streaming(count); axpby(count as u64, a, x, b, y))
    }

    fn dot<X: Real, Y: Real>(&self, weights: Option<&Buffer<f64>>, x: &Buffer<X>, y: &Buffer<Y>) -> Result<f64> {
        let grid = reducing(x.count());
        launch!(self, Program::vector::<X, Y>(), grid; inner_product(x.count() as u64, weights, x, y, Results))?;
        Ok(self.results::<f64>(grid.groups)?.iter().sum())
    }

    fn largest(&self, x: &Buffer<f64>) -> Result<f64> {
        let grid = reducing(x.count());
        launch!(self, Program::vector::<f64, f64>(), grid; largest(x.count() as u64, x, Results))?;
        Ok(self.results(grid.groups)?.into_iter().fold(0.0, f64::max))
    }

    fn scatter_add<T: Real>(
        &self,
        values: &Buffer<T>,
        indices: &Buffer<u32>,
        width: usize,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let count = values.count();
        launch!(self, Program::vector::<T, T>(), per_item(count); scatter_add(
            count as u64, values, indices, width, y,
        ))
    }

    fn noise<T: Real>(&self, first: u64, scale: &Buffer<f64>) -> Result<Buffer<T>> {
        let (count, mut x) = (scale.count(), self.unset(scale.count())?);
        launch!(self, Program::vector::<T, T>(), streaming(count); fill_noise(
            count as u64, first as u32, scale, &mut x,
        ))?;
        Ok(x)
    }

    fn update_residual<T: Real>(
        &self,
        alpha: f64,
        q: &Buffer<f64>,
        r: &mut Buffer<f64>,
        factor: f64,
        inverse: Option<&Buffer<f64>>,
        scaled: &mut Buffer<T>,
    ) -> Result<f64> {
        let (count, grid) = (r.count() as u64, reducing(r.count()));
        launch!(self, Program::vector::<T, T>(), grid; update_residual(
            count, alpha, q, r, factor, inverse, scaled, Results,
        ))?;
        Ok(self.results::<f64>(grid.groups)?.iter().sum())
    }

    fn update_direction<T: Real>(
        &self,
        alpha: f64,
        x: &mut Buffer<f64>,
        z: &Buffer<T>,
        beta: f64,
        p: &mut Buffer<T>,
    ) -> Result<()> {
        let count = x.count();
        launch!(self, Program::vector::<T, T>(), streaming(count); update_direction(
            count as u64, alpha, x, z, beta, p,
        ))
    }
}
