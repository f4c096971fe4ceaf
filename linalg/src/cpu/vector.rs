//! Vector operations on the host.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::{CHUNK, Cpu, tabulate};
use crate::Terms;
use crate::backend::{Buffer, Extremes, Real, VectorOps, scramble};

/// `Σ term(i)` over `0..count`, in eight running sums so that the additions overlap.
#[inline(always)]
fn sum(count: usize, mut term: impl FnMut(usize) -> f64) -> f64 {
    let mut sums = [0.0; 8];
    for start in (0..count / 8).map(|group| 8 * group) {
        (0..8).for_each(|lane| sums[lane] += term(start + lane));
    }
    sums.iter().sum::<f64>() + (count / 8 * 8..count).map(term).sum::<f64>()
}

fn sum_in_order(parts: impl IndexedParallelIterator<Item = f64>) -> f64 {
    parts.collect::<Vec<_>>().iter().sum()
}

/// Sets `y`, whose entries start at `first`, to all terms but the product.
#[inline(always)]
pub(super) fn set_vector_terms<T: Real, X: Real>(x: &[X], terms: &Terms<T>, first: usize, y: &mut [T]) {
    let [of_x, of_y] = [T::round_from(terms.x), T::round_from(terms.y)];
    if terms.y == 0.0 {
        y.fill(T::zeroed());
    } else {
        y.iter_mut().for_each(|y| *y = of_y * *y);
    }
    if terms.x != 0.0 {
        y.iter_mut().zip(&x[first..]).for_each(|(y, &x)| *y += of_x * T::round_from(x.into()));
    }
    if let Some((factor, b)) = terms.b {
        let of_b = T::round_from(factor);
        y.iter_mut().zip(&b[first..]).for_each(|(y, &b)| *y += of_b * b);
    }
}

impl VectorOps for Cpu {
    fn axpby<X: Real, Y: Real>(&self, a: f64, x: &Buffer<X>, b: f64, y: &mut Buffer<Y>) -> Result<()> {
        y.par_chunks_mut(CHUNK).zip(x.par_chunks(CHUNK)).for_each(|(y, x)| {
            for (y, &x) in y.iter_mut().zip(x) {
                let kept = if b == 0.0 { 0.0 } else { b * (*y).into() };
                *y = Y::round_from(a * x.into() + kept);
            }
        });
        Ok(())
    }

    fn scale<T: Real>(&self, a: f64, y: &mut Buffer<T>) -> Result<()> {
        let terms = Terms { y: a, ..Terms::product(0.0) };
        y.par_chunks_mut(CHUNK).for_each(|y| set_vector_terms::<T, T>(&[], &terms, 0, y));
        Ok(())
    }

    fn weigh<X: Real, Y: Real>(
        &self,
        a: f64,
        weights: &Buffer<X>,
        x: &Buffer<X>,
        b: f64,
        y: &mut Buffer<Y>,
    ) -> Result<()> {
        let chunks = (weights.par_chunks(CHUNK), x.par_chunks(CHUNK), y.par_chunks_mut(CHUNK));
        chunks.into_par_iter().for_each(|(weights, x, y)| {
            for ((y, &x), &weight) in y.iter_mut().zip(x).zip(weights) {
                let kept = if b == 0.0 { 0.0 } else { b * (*y).into() };
                *y = Y::round_from(a * weight.into() * x.into() + kept);
            }
        });
        Ok(())
    }

    fn absolute_sum(&self, x: &Buffer<f64>) -> Result<f64> {
        Ok(sum_in_order(x.par_chunks(CHUNK).map(|x| sum(x.len(), |i| x[i].abs()))))
    }

    fn dots(&self, vectors: &[Buffer<f64>], w: &Buffer<f64>) -> Result<Vec<f64>> {
        let parts = w.par_chunks(CHUNK).enumerate().map(|(chunk, w)| {
            let pieces = vectors.iter().map(|v| &v[chunk * CHUNK..][..w.len()]);
            Vec::from_iter(pieces.map(|v| sum(w.len(), |i| v[i] * w[i])))
        });
        let parts: Vec<_> = parts.collect();
        Ok((0..vectors.len()).map(|k| parts.iter().map(|part| part[k]).sum()).collect())
    }

    fn combine(&self, terms: &[(f64, &Buffer<f64>)], w: &mut Buffer<f64>) -> Result<f64> {
        Ok(sum_in_order(w.par_chunks_mut(CHUNK).enumerate().map(|(chunk, w)| {
            for (factor, v) in terms {
                w.iter_mut().zip(&v[chunk * CHUNK..]).for_each(|(w, v)| *w += factor * v);
            }
            sum(w.len(), |i| w[i] * w[i])
        })))
    }

    fn dot<X: Real, Y: Real>(&self, weights: Option<&Buffer<f64>>, x: &Buffer<X>, y: &Buffer<Y>) -> Result<f64> {
        let chunks = x.par_chunks(CHUNK).zip(y.par_chunks(CHUNK)).enumerate();
        Ok(sum_in_order(chunks.map(|(chunk, (x, y))| match weights {
            Some(weights) => sum(x.len(), |i| weights[chunk * CHUNK + i] * x[i].into() * y[i].into()),
            None => sum(x.len(), |i| x[i].into() * y[i].into()),
        })))
    }

    fn largest(&self, x: &Buffer<f64>) -> Result<f64> {
        let sizes = x.par_iter().with_min_len(CHUNK).map(|x| if x.is_nan() { f64::INFINITY } else { x.abs() });
        Ok(sizes.reduce(|| 0.0, f64::max))
    }

    fn extremes<T: Real>(&self, x: &Buffer<T>, floor: f64) -> Result<Extremes> {
        let entries = x.par_iter().with_min_len(CHUNK).map(|&x| x.into());
        let entries = entries.map(|x: f64| if x.is_nan() { f64::INFINITY } else { x }).filter(|x| x.abs() > floor);
        Ok(entries
            .map(|x| Extremes { least: x, most: x, smallest: x.abs() })
            .reduce(|| Extremes::NONE, Extremes::joined))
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
        let set = |k: usize, target: &mut [Y]| {
            let source = &x[from.map_or(k, |from| from[k] as usize) * width..];
            for (y, &x) in target.iter_mut().zip(source) {
                *y = Y::round_from(x.into() + if kept == 0.0 { 0.0 } else { kept * (*y).into() });
            }
        };
        if let Some(to) = to {
            to.iter().enumerate().for_each(|(k, &place)| set(k, &mut y[place as usize * width..][..width]));
        } else {
            let targets = y[..from.map_or(0, Buffer::len) * width].par_chunks_mut(width).with_min_len(CHUNK);
            targets.enumerate().for_each(|(k, target)| set(k, target));
        }
        Ok(())
    }

    fn repeated(&self, x: &Buffer<f64>, times: usize) -> Result<Buffer<f64>> {
        Ok(tabulate(x.len() * times, |i| x[i / times]).into())
    }

    fn noise<T: Real>(&self, first: u64, scale: &Buffer<f64>) -> Result<Buffer<T>> {
        let uniform = |i| f64::from(scramble((first + i as u64) as u32)) / f64::from(1 << 30) - 1.0;
        Ok(tabulate(scale.len(), |i| T::round_from(uniform(i) * scale[i].abs().sqrt())).into())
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
        let chunks = (q.par_chunks(CHUNK), r.par_chunks_mut(CHUNK), scaled.par_chunks_mut(CHUNK));
        Ok(sum_in_order(chunks.into_par_iter().enumerate().map(|(chunk, (q, r, scaled))| {
            let inverse = inverse.map_or(&[1.0; CHUNK][..], |inverse| &inverse[chunk * CHUNK..]);
            for (((r, scaled), q), inverse) in r.iter_mut().zip(scaled).zip(q).zip(inverse) {
                *r -= alpha * q;
                *scaled = T::round_from(factor * inverse * *r);
            }
            sum(r.len(), |i| r[i] * r[i])
        })))
    }

    fn update_direction<T: Real>(
        &self,
        alpha: f64,
        x: &mut Buffer<f64>,
        z: &Buffer<T>,
        beta: f64,
        p: &mut Buffer<T>,
    ) -> Result<()> {
        let chunks = (x.par_chunks_mut(CHUNK), z.par_chunks(CHUNK), p.par_chunks_mut(CHUNK));
        chunks.into_par_iter().for_each(|(x, z, p)| {
            for ((x, &z), p) in x.iter_mut().zip(z).zip(p) {
                *x += alpha * (*p).into();
                *p = Real::round_from(z.into() + beta * (*p).into());
            }
        });
        Ok(())
    }
}
