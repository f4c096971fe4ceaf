//! What a time step does on a device beside solving: it evaluates loads, and measures and limits the solution.

mod gpu;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::{Buffer, Memory};
use halogrid_linalg::{Cpu, Device, Matrix};
use rayon::prelude::*;

pub(crate) use self::gpu::kernel_source;

/// The terms of a sum that one row takes.
const ROW_TERMS: usize = 256;
/// The entries of a vector that one task takes.
const CHUNK: usize = 8192;

/// A function of x, y and z, with a body for each kind of device.
pub trait Function: Sync {
    /// C statements that return its value, from `x`, `y`, `z` and the array `numbers`. A device
    /// compiles each text once.
    fn source(&self) -> String;
    /// That array.
    fn numbers(&self) -> Vec<f64>;
    /// Sets the first entry of each of `values` to its value at one of `points`.
    fn evaluate(&self, points: &[[f64; 3]], values: &mut [[f64; 3]]);
}

/// A matrix whose rows are sums of a few patterns, each shifted to some column. A load is this
/// matrix times the samples at the quadrature points, and its patterns are the basis functions there.
pub struct Shares {
    /// Where each row's shares start, and where the last one's end.
    pub offsets: Buffer<u32>,
    /// The first column and the pattern of each share.
    pub shares: Buffer<[u32; 2]>,
    /// Where each pattern starts in `weights`, and where the last one ends.
    pub patterns: Buffer<u32>,
    /// The entries of the patterns, in consecutive columns.
    pub weights: Buffer<f64>,
}

halogrid_linalg::operations! {
    /// The operations of a time step.
    pub trait LoadOps {
        /// `samples[i] ← w · f(x, y, z)` for each point `[x, y, z, w]`.
        fn sample(&self, f: &dyn Function, points: &Buffer<[f64; 4]>, samples: &mut Buffer<f64>) -> Result<()>;
        /// `y ← y + m x`
        fn add_shares(&self, m: &Shares, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()>;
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

impl Shares {
    /// Copies the matrix to a device.
    pub fn upload(&self, device: &Device) -> Result<Shares> {
        Ok(Shares {
            offsets: device.upload(&self.offsets)?,
            shares: device.upload(&self.shares)?,
            patterns: device.upload(&self.patterns)?,
            weights: device.upload(&self.weights)?,
        })
    }
}

impl LoadOps for Cpu {
    fn sample(&self, f: &dyn Function, points: &Buffer<[f64; 4]>, samples: &mut Buffer<f64>) -> Result<()> {
        const RUN: usize = 256;
        samples.par_chunks_mut(RUN).zip(points.par_chunks(RUN)).with_min_len(16).for_each(|(samples, points)| {
            let (mut positions, mut values) = ([[0.0; 3]; RUN], [[0.0; 3]; RUN]);
            positions.iter_mut().zip(points).for_each(|(position, &[x, y, z, _])| *position = [x, y, z]);
            f.evaluate(&positions[..points.len()], &mut values[..points.len()]);
            samples
                .iter_mut()
                .zip(points)
                .zip(values)
                .for_each(|((sample, point), value)| *sample = point[3] * value[0]);
        });
        Ok(())
    }

    fn add_shares(&self, m: &Shares, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        let share = |&[first, pattern]: &[u32; 2]| {
            let weights = &m.weights[m.patterns[pattern as usize] as usize..m.patterns[pattern as usize + 1] as usize];
            weights.iter().zip(&x[first as usize..]).map(|(weight, x)| weight * x).sum::<f64>()
        };
        y.par_iter_mut().zip(m.offsets.par_windows(2)).with_min_len(1 << 9).for_each(|(y, row)| {
            *y += m.shares[row[0] as usize..row[1] as usize].iter().map(share).sum::<f64>();
        });
        Ok(())
    }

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
    runs: Shares,
    /// The sum to which each run belongs.
    owners: Vec<usize>,
}

impl Sums {
    /// From the (index, weight) of each sum.
    pub fn new(device: &Device, sums: impl Iterator<Item = Vec<(u32, f64)>>) -> Result<Self> {
        let (mut offsets, mut terms, mut owners) = (vec![0], Vec::<(u32, f64)>::new(), Vec::new());
        for (owner, sum) in sums.enumerate() {
            for run in sum.chunks(ROW_TERMS) {
                terms.extend(run);
                offsets.push(terms.len() as u32);
                owners.push(owner);
            }
        }
        ensure_input!(terms.len() < u32::MAX as usize, "the flows have too many terms for one rank; use more ranks");
        let (shares, weights): (Vec<_>, Vec<_>) =
            terms.iter().zip(0..).map(|(&(index, weight), term)| ([index, term], weight)).unzip();
        let runs = Shares {
            offsets: offsets.into(),
            shares: shares.into(),
            patterns: (0..=terms.len() as u32).collect(),
            weights: weights.into(),
        };
        Ok(Self { runs: runs.upload(device)?, owners })
    }

    /// Adds each sum to its entry of `totals`.
    pub fn add(&self, device: &Device, x: &Buffer<f64>, totals: &mut [f64]) -> Result<()> {
        if !self.runs.shares.is_empty() {
            let mut parts = device.zeros(self.owners.len())?;
            device.add_shares(&self.runs, x, &mut parts)?;
            self.owners.iter().zip(parts.download()?).for_each(|(&owner, part)| totals[owner] += part);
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
