//! What a time step does on a device beside solving: it measures and limits the solution.

mod gpu;

use halogrid_comm::Result;
use halogrid_linalg::backend::{Buffer, Memory, SparseOps};
use halogrid_linalg::{Cpu, Csr, Device, Matrix};
use rayon::prelude::*;

pub(crate) use self::gpu::kernel_source;

/// The terms of a sum that one row takes.
const ROW_TERMS: usize = 256;
/// The entries of a vector that one task takes.
const CHUNK: usize = 8192;

halogrid_linalg::operations! {
    /// The operations that keep a solution within a range.
    pub trait LimiterOps {
        /// `[min wᵢ (xᵢ − a yᵢ), max wᵢ (xᵢ − b yᵢ)]` where `wᵢ` is not zero, for a `shift` of `(y, [a, b])`
        /// or none. If there is no such entry, they are ∞ and −∞.
        fn weighted_extremes(
            &self,
            weights: &Buffer<f64>,
            x: &Buffer<f64>,
            shift: Option<(&Buffer<f64>, [f64; 2])>,
        ) -> Result<[f64; 2]>;
        /// `yᵢ ← wᵢ (xᵢ − clamp(xᵢ, low, high))`
        fn excess(
            &self,
            weights: &Buffer<f64>,
            x: &Buffer<f64>,
            range: [f64; 2],
            y: &mut Buffer<f64>,
        ) -> Result<()>;
    }
}

impl LimiterOps for Cpu {
    fn weighted_extremes(
        &self,
        weights: &Buffer<f64>,
        x: &Buffer<f64>,
        shift: Option<(&Buffer<f64>, [f64; 2])>,
    ) -> Result<[f64; 2]> {
        const NONE: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];
        let (y, [a, b]) = shift.unwrap_or((x, [0.0; 2]));
        let join = |[low, high]: [f64; 2], other: [f64; 2]| [low.min(other[0]), high.max(other[1])];
        let chunks = (weights.par_chunks(CHUNK), x.par_chunks(CHUNK), y.par_chunks(CHUNK));
        let parts = chunks.into_par_iter().map(|(weights, x, y)| {
            let counted = weights.iter().zip(x).zip(y).filter(|((weight, _), _)| **weight != 0.0);
            counted.map(|((weight, x), y)| [weight * (x - a * y), weight * (x - b * y)]).fold(NONE, join)
        });
        Ok(parts.reduce(|| NONE, join))
    }

    fn excess(&self, weights: &Buffer<f64>, x: &Buffer<f64>, [low, high]: [f64; 2], y: &mut Buffer<f64>) -> Result<()> {
        let entries = (&mut y[..], weights, x).into_par_iter().with_min_len(CHUNK);
        entries.for_each(|(y, weight, x)| *y = weight * (x - x.max(low).min(high)));
        Ok(())
    }
}

/// Some long sums `Σ weight · x[index]`. The device adds runs of their terms, and the host those.
pub struct Sums {
    /// A row for each run. Its columns may repeat.
    runs: Csr,
    /// The sum to which each run belongs.
    owners: Vec<usize>,
}

impl Sums {
    /// From the (index, weight) of each sum.
    pub fn new(device: &Device, sums: Vec<Vec<(u32, f64)>>) -> Result<Self> {
        Self::numbered(device, sums.into_iter().enumerate())
    }

    /// The same for some of the sums, each with its number.
    pub(crate) fn numbered(device: &Device, sums: impl Iterator<Item = (usize, Vec<(u32, f64)>)>) -> Result<Self> {
        let sums = Vec::from_iter(sums);
        let runs = sums.iter().flat_map(|(owner, sum)| sum.chunks(ROW_TERMS).map(move |run| (*owner, run)));
        let columns = sums.iter().flat_map(|(_, sum)| sum).map(|&(index, _)| index as usize + 1).max().unwrap_or(0);
        let matrix = Csr::from_rows(runs.clone().map(|(_, run)| run.iter().copied()), columns)?;
        Ok(Self { runs: matrix.upload(device)?, owners: runs.map(|(owner, _)| owner).collect() })
    }

    /// Adds each sum to its entry of `totals`.
    pub fn add(&self, device: &Device, x: &Buffer<f64>, totals: &mut [f64]) -> Result<()> {
        if !self.owners.is_empty() {
            let mut negated = device.unset(self.owners.len())?;
            device.precise_residual(&self.runs, None, x, &mut negated)?;
            self.owners.iter().zip(negated.download()?).for_each(|(&owner, part)| totals[owner] -= part);
        }
        Ok(())
    }
}

/// The sums of this rank's rows, each times a factor. Those of a diffusion matrix are the exact ones.
pub fn row_sums(matrix: &Matrix, factors: &[f64]) -> Vec<f64> {
    let sum = |row: usize| match matrix.conservation() {
        Some(conservation) => conservation.row_sums[row].rounded(),
        None => matrix.local().row(row).map(|(_, entry)| entry).sum(),
    };
    factors.par_iter().enumerate().with_min_len(CHUNK).map(|(row, factor)| sum(row) * factor).collect()
}
