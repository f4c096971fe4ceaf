//! Vector operations; see `kernels/vector.cu`.

use std::array;

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, Results, Threads, launch, per_item};

use super::MAX_PARTS;
use super::program::Program;
use crate::backend::prelude::*;
use crate::backend::{Buffer, Extremes, Real, VectorOps};

/// The vectors that `inner_products` and `combine` take in one launch.
const BATCH: usize = 8;

/// Threads that each take four elements.
fn streaming(count: usize) -> Threads {
    per_item(count.div_ceil(4))
}

/// Threads that each take at least four elements, in few enough groups for each to leave a partial result.
pub fn reducing(count: usize) -> Threads {
    let grid = streaming(count);
    Threads { groups: grid.groups.min(MAX_PARTS / 2), ..grid }
}

impl VectorOps for Gpu {
    fn axpby<X: Real, Y: Real>(&self, a: f64, x: &Buffer<X>, b: f64, y: &mut Buffer<Y>) -> Result<()> {
        let count = y.len();
        launch!(self, Program::vector::<X, Y>(), streaming(count).early(); axpby(count as u64, a, x, b, y))
    }

    fn scale<T: Real>(&self, a: f64, y: &mut Buffer<T>) -> Result<()> {
        let count = y.len();
        launch!(self, Program::vector::<T, T>(), streaming(count); scale(count as u64, a, y))
    }

    fn weigh<X: Real, Y: Real>(
        &self,
        a: f64,
        weights: &Buffer<X>,
        x: &Buffer<X>,
        b: f64,
        y: &mut Buffer<Y>,
    ) -> Result<()> {
        let count = y.len();
        launch!(self, Program::vector::<X, Y>(), streaming(count); weigh(count as u64, a, weights, x, b, y))
    }

    fn absolute_sum(&self, x: &Buffer<f64>) -> Result<f64> {
        let grid = reducing(x.len());
        launch!(self, Program::vector::<f64, f64>(), grid; absolute_sum(x.len() as u64, x, Results))?;
        Ok(self.results::<f64>(grid.groups)?.iter().sum())
    }

    fn dots(&self, vectors: &[Buffer<f64>], w: &Buffer<f64>) -> Result<Vec<f64>> {
        let (count, mut dots) = (w.len(), Vec::with_capacity(vectors.len()));
        let grid = Threads { groups: streaming(count).groups.min(2 * MAX_PARTS / BATCH), ..streaming(count) };
        for batch in vectors.chunks(BATCH) {
            let v: [_; BATCH] = array::from_fn(|k| batch.get(k));
            launch!(self, Program::vector::<f64, f64>(), grid; inner_products(count as u64, v, w, Results))?;
            let parts = self.results::<[f64; BATCH]>(grid.groups)?;
            dots.extend((0..batch.len()).map(|k| parts.iter().map(|part| part[k]).sum::<f64>()));
        }
        Ok(dots)
    }

    fn combine(&self, terms: &[(f64, &Buffer<f64>)], w: &mut Buffer<f64>) -> Result<f64> {
        let (count, grid) = (w.len() as u64, reducing(w.len()));
        for batch in terms.chunks(BATCH) {
            let c: [_; BATCH] = array::from_fn(|k| batch.get(k).map_or(0.0, |term| term.0));
            let v: [_; BATCH] = array::from_fn(|k| batch.get(k).map(|term| term.1));
            launch!(self, Program::vector::<f64, f64>(), grid; combine(count, c, v, w, Results))?;
        }
        Ok(self.results::<f64>(grid.groups)?.iter().sum())
    }

    fn dot<X: Real, Y: Real>(&self, weights: Option<&Buffer<f64>>, x: &Buffer<X>, y: &Buffer<Y>) -> Result<f64> {
        let grid = reducing(x.len());
        launch!(self, Program::vector::<X, Y>(), grid; inner_product(x.len() as u64, weights, x, y, Results))?;
        Ok(self.results::<f64>(grid.groups)?.iter().sum())
    }

    fn largest(&self, x: &Buffer<f64>) -> Result<f64> {
        let grid = reducing(x.len());
        launch!(self, Program::vector::<f64, f64>(), grid; largest(x.len() as u64, x, Results))?;
        Ok(self.results(grid.groups)?.into_iter().fold(0.0, f64::max))
    }

    fn extremes<T: Real>(&self, x: &Buffer<T>, floor: f64) -> Result<Extremes> {
        // Each thread has eight loads under way, so few groups fill the memory's bandwidth.
        let grid = per_item(x.len().div_ceil(8).min(1 << 16));
        launch!(self, Program::vector::<T, T>(), grid; extremes(x.len() as u64, x, floor, Results))?;
        let parts = self.results::<[f64; 3]>(grid.groups)?.into_iter();
        Ok(parts
            .map(|[least, negated, smallest]| Extremes { least, most: -negated, smallest })
            .fold(Extremes::NONE, Extremes::joined))
    }

    fn scatter<X: Real, Y: Real>(
        &self,
        x: &Buffer<X>,
        from: Option<&Buffer<u32>>,
        to: Option<&Buffer<u32>>,
        width: usize,
        kept: f64,
        y: &mut Buffer<Y>,
    ) -> Result<()> {
        let count = to.or(from).map_or(0, Buffer::len);
        launch!(self, Program::vector::<X, Y>(), per_item(count * width).early(); scatter(
            count as u64, width, x, from, to, kept, y,
        ))
    }

    fn repeated(&self, x: &Buffer<f64>, times: usize) -> Result<Buffer<f64>> {
        let (count, mut y) = (x.len(), self.unset(x.len() * times)?);
        launch!(self, Program::vector::<f64, f64>(), streaming(y.len()); repeat(count as u64, times, x, &mut y))?;
        Ok(y)
    }

    fn noise<T: Real>(&self, first: u64, scale: &Buffer<f64>) -> Result<Buffer<T>> {
        let (count, mut x) = (scale.len(), self.unset(scale.len())?);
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
        let (count, grid) = (r.len() as u64, reducing(r.len()));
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
        let count = x.len();
        launch!(self, Program::vector::<T, T>(), streaming(count); update_direction(
            count as u64, alpha, x, z, beta, p,
        ))
    }
}
