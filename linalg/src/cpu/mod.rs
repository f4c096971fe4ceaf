//! The back end on the host's cores, through rayon.

pub(crate) mod accumulator;
mod aggregation;
pub(crate) mod blocks;
mod cells;
mod cellwise;
mod factor;
mod fluxes;
mod nodes;
mod operand;
mod packed;
mod sparse;
mod stencil;
mod survey;
mod vector;

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use halogrid_comm::Result;
use multiversion::multiversion;
use rayon::prelude::*;

use crate::backend::{Counted, Element, Memory};
use crate::csr::Csr;

/// The elements in one task. It is fixed, so that sums do not depend on the number of threads.
const CHUNK: usize = 8192;

/// The host's cores.
#[derive(Clone, Copy, Debug)]
pub struct Cpu;

/// `(0..count).map(value)`, in parallel.
fn tabulate<T: Send>(count: usize, value: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    (0..count).into_par_iter().with_min_len(CHUNK / 8).map(value).collect()
}

/// `value` or zero, without a branch.
#[inline(always)]
fn value_if(condition: bool, value: f64) -> f64 {
    f64::from_bits(value.to_bits() & u64::from(condition).wrapping_neg())
}

/// For each key, how many others are smaller. `u32::MAX` pads them. To sort a few by this vectorizes.
#[inline(always)]
fn ranks<const MOST: usize>(keys: &[u32; MOST]) -> [u32; MOST] {
    let mut ranks = [0; MOST];
    for &other in keys.iter().take_while(|&&key| key != u32::MAX) {
        for (rank, &key) in ranks.iter_mut().zip(keys) {
            *rank += u32::from(other < key);
        }
    }
    ranks
}

/// Runs `work` with AVX2 where the processor has it, if `work` is inlined here. Rust neither fuses
/// nor reorders arithmetic, so the bits are the same either way. Arm's vectors need no check.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl<T> Counted for Vec<T> {
    fn count(&self) -> usize {
        self.len()
    }
}

impl Memory for Cpu {
    type Buffer<T: Element> = Vec<T>;
    type Recording = Infallible;

    fn zeros<T: Element>(&self, count: usize) -> Result<Vec<T>> {
        Ok(tabulate(count, |_| T::zeroed()))
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<Vec<T>> {
        Ok(tabulate(values.len(), |i| values[i]))
    }

    fn download<T: Element>(&self, buffer: &Vec<T>) -> Result<Vec<T>> {
        self.upload(buffer)
    }

    fn copy<T: Element>(&self, source: &Vec<T>, range: Range<usize>, target: &mut Vec<T>, at: usize) -> Result<()> {
        let chunks = target[at..at + range.len()].par_chunks_mut(CHUNK).zip(source[range].par_chunks(CHUNK));
        chunks.for_each(|(target, source)| target.copy_from_slice(source));
        Ok(())
    }

    fn gather<T: Element>(&self, buffer: &Vec<T>, indices: &Vec<u32>, width: usize) -> Result<Vec<T>> {
        Ok(indices.iter().flat_map(|&index| &buffer[index as usize * width..][..width]).copied().collect())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn record(&self, _: impl FnOnce() -> Result<()>) -> Result<Option<Infallible>> {
        Ok(None)
    }

    fn replay(&self, recording: &Infallible) -> Result<()> {
        match *recording {}
    }

    fn share(&self, matrix: &Arc<Csr<Self>>) -> Result<Arc<Csr<Self>>> {
        Ok(matrix.clone())
    }
}
