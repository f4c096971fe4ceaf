//! Vector operations; see `kernels/vector.cu`.

use std::array;

use halogrid_comm::Result;
use halogrid_linalg::backend::{Counted, Extremes, Real, VectorOps};

use super::MAX_PARTS;
use crate::Gpu;
use crate::driver::Grid;
use crate::launch::{Results, launch, per_item};
use crate::memory::Buffer;
use crate::program::Program;

/// The vectors that `inner_products` and `combine` take in one launch.
const BATCH: usize = 8;

/// Threads that each take four elements.
fn streaming(count: usize) -> Grid {
    per_item(count.div_ceil(4))
}

/// Like [`streaming`], with few enough groups for each to leave a partial result.
pub(super) fn reducing(count: usize) -> Grid {
    let grid = streaming(count);
    Grid { groups: grid.groups.min(MAX_PARTS / 2), ..grid }
}

impl VectorOps for Gpu {
    fn axpby<X: Real, Y: Real>(&self, a: f64, x: &Buffer<X>, b: f64, y: &mut Buffer<Y>) -> Result<()> {
        let count = y.count();
        launch!(self, Program::vector::<X, Y>(), streaming(count).early(); axpby(count as u64, a, x, b, y))
    }

    fn weigh<X: Real, Y: Real>(
        &self,
        a: f64,
        weights: &Buffer<X>,
        x: &Buffer<X>,
        b: f64,
        y: &mut Buffer<Y>,
    ) -> Result<()> {
        let count = y.count();
        launch!(self, Program::vector::<X, Y>(), streaming(count); weigh(count as u64, a, weights, x, b, y))
    }

    fn absolute_sum(&self, x: &Buffer<f64>) -> Result<f64> {
        let grid = reducing(x.count());
        launch!(self, Program::vector::<f64, f64>(), grid; absolute_sum(x.count() as u64, x, Results))?;
        Ok(self.results::<f64>(grid.groups)?.iter().sum())
    }

    fn dots(&self, vectors: &[Buffer<f64>], w: &Buffer<f64>) -> Result<Vec<f64>> {
        let (count, mut dots) = (w.count(), Vec::with_capacity(vectors.len()));
        let grid = Grid { groups: streaming(count).groups.min(2 * MAX_PARTS / BATCH), ..streaming(count) };
        for batch in vectors.chunks(BATCH) {
            let v: [_; BATCH] = array::from_fn(|k| batch.get(k));
            launch!(self, Program::vector::<f64, f64>(), grid; inner_products(count as u64, v, w, Results))?;
            let parts = self.results::<[f64; BATCH]>(grid.groups)?;
            dots.extend((0..batch.len()).map(|k| parts.iter().map(|part| part[k]).sum::<f64>()));
        }
        Ok(dots)
    }

    fn combine(&self, terms: &[(f64, &Buffer<f64>)], w: &mut Buffer<f64>) -> Result<f64> {
        let (count, grid) = (w.count() as u64, reducing(w.count()));
        for batch in terms.chunks(BATCH) {
            let c: [_; BATCH] = array::from_fn(|k| batch.get(k).map_or(0.0, |term| term.0));
            let v: [_; BATCH] = array::from_fn(|k| batch.get(k).map(|term| term.1));
            launch!(self, Program::vector::<f64, f64>(), grid; combine(count, c, v, w, Results))?;
        }
        Ok(self.results::<f64>(grid.groups)?.iter().sum())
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

    fn extremes<T: Real>(&self, x: &Buffer<T>, floor: f64) -> Result<Extremes> {
        let grid = reducing(x.count());
        launch!(self, Program::vector::<T, T>(), grid; extremes(x.count() as u64, x, floor, Results))?;
        let parts = self.results::<[f64; 3]>(grid.groups)?.into_iter();
        Ok(parts
            .map(|[least, most, smallest]| Extremes { least, most, smallest })
            .fold(Extremes::NONE, Extremes::joined))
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
