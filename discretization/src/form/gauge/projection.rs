//! The Helmholtz projection onto a [`Kernel`].
//!
//! The field in the kernel whose load W n acts there like a load r is n = G (GᵀWG)⁻¹ Gᵀ r + Σ h (h · r),
//! where the *harmonic* fields h are orthonormal, and orthogonal to the derivatives of all potentials.

use std::sync::Arc;

use halogrid_comm::{Comm, Result};
use halogrid_linalg::Matrix;
use rayon::prelude::*;

use super::kernel::{Kernel, diagonal};
use super::source::Source;
use crate::dense::{add_scaled, dot};

/// Returns the potentials for a load, to a residual whose 2-norm is at most the second argument.
pub type PotentialSolver = Box<dyn FnMut(&[f64], f64) -> Result<Vec<f64>>>;

/// One solve on the potentials lessens their load by this factor, unless it meets round-off first.
const REDUCTION: f64 = 1e-9;

/// A load on the potentials is round-off below this share of its terms.
const ROUND_OFF: f64 = 2e-15;

/// The solves that take a part in the kernel down to round-off, also if that part is nearly all.
const PASSES: usize = 3;

/// A generator gives no new harmonic field if less than this share of it is left.
const DEPENDENT: f64 = 1e-9;

/// A load of this many times its estimated error is true for certain.
const CERTAIN: f64 = 3.0;

pub(super) struct Projection {
    kernel: Arc<Kernel>,
    solver: PotentialSolver,
    harmonic: Vec<Vec<f64>>,
}

impl Projection {
    /// Takes two solves for each harmonic field. Collective, like all methods here.
    pub(super) fn new(kernel: &Arc<Kernel>, solver: PotentialSolver) -> Result<Self> {
        let mut projection = Self { kernel: kernel.clone(), solver, harmonic: Vec::new() };
        for generator in &kernel.generators {
            let mut field = generator.clone();
            for _ in 0..2 {
                let (part, _) = projection.project(&kernel.weights.times(&field)?)?;
                add_scaled(&mut field, -1.0, &part);
            }
            let norm = projection.norm(&field)?;
            if norm > DEPENDENT * projection.norm(generator)? {
                projection.harmonic.push(field.iter().map(|value| value / norm).collect());
            }
        }
        Ok(projection)
    }

    /// A load less the load of its part in the kernel.
    pub(super) fn without_kernel(&mut self, load: &[f64]) -> Result<Vec<f64>> {
        let mut rest = load.to_vec();
        for _ in 0..PASSES {
            let (part, is_round_off) = self.project(&rest)?;
            add_scaled(&mut rest, -1.0, &self.kernel.weights.times(&part)?);
            if is_round_off {
                break;
            }
        }
        Ok(rest)
    }

    /// Makes the sum of `x` and the essential values orthogonal to the kernel.
    pub(super) fn orthogonalize(&mut self, x: &mut [f64]) -> Result<()> {
        let mut load = self.kernel.weights.times(x)?;
        add_scaled(&mut load, -1.0, &self.kernel.lifted);
        add_scaled(x, -1.0, &self.project(&load)?.0);
        Ok(())
    }

    /// The part of a source in the kernel, without what its errors explain.
    pub(super) fn true_part(&mut self, source: &Source) -> Result<Vec<f64>> {
        let kernel = self.kernel.clone();
        let comm = kernel.space.comm();
        let mut loads = kernel.transposed.times(&source.load)?;
        let ratios = self.over_errors(&loads, source)?;
        let energy = |is_beyond: bool| {
            let rows = (0..loads.len()).into_par_iter().filter(|&row| (ratios[row] > 1.0) == is_beyond);
            let terms: Vec<f64> = rows.map(|row| loads[row].powi(2) / diagonal(kernel.system.matrix(), row)).collect();
            comm.sum(terms.iter().sum())
        };
        let has_true_loads = comm.max(ratios.iter().copied().fold(0.0, f64::max))? > CERTAIN;
        // If the loads beyond their errors prevail, the others are likely true too. Those of curls depend on each
        // other, so none can be left out alone.
        let is_all_true = energy(true)? > energy(false)? || has_true_loads && kernel.has_singular_system();
        for (load, ratio) in loads.iter_mut().zip(ratios) {
            let is_true = is_all_true || has_true_loads && ratio > 1.0;
            if !is_true {
                *load = 0.0;
            }
        }
        let mut part = self.derivative_for(&loads, self.round_off(&source.load)?)?;
        if is_all_true || self.has_harmonic_part(source)? {
            self.add_harmonic(&source.load, &mut part)?;
        }
        Ok(part)
    }

    /// Each potential's load over its error, or that of its neighbourhood if this is less. Where a source has a
    /// step inside the cells, one estimate alone may be far too small.
    fn over_errors(&self, loads: &[f64], source: &Source) -> Result<Vec<f64>> {
        let (kernel, matrix) = (&self.kernel, self.kernel.system.matrix());
        let sizes = Vec::from_iter(loads.iter().map(|load| load.abs()));
        let mut errors = kernel.sizes.times(&source.errors)?;
        add_scaled(&mut errors, 1.0, &source.faceting);
        let neighbours = Matrix::from_fn(matrix.row_layout(), matrix.row_layout(), |row, entries| {
            entries.extend(matrix.row(row).map(|(column, _)| (column, 1.0)));
        })?;
        let (sizes_around, errors_around) = (neighbours.times(&sizes)?, neighbours.times(&errors)?);
        let ratio = |row: usize| {
            if sizes[row] == 0.0 { 0.0 } else { (sizes[row] / errors[row]).min(sizes_around[row] / errors_around[row]) }
        };
        Ok((0..loads.len()).map(ratio).collect())
    }

    /// Whether a source's load on a harmonic field is more than its errors. Those of faceting cancel from one
    /// potential to the next, so they act like a load on the field's unknowns there.
    fn has_harmonic_part(&self, source: &Source) -> Result<bool> {
        let (kernel, comm) = (&self.kernel, self.comm());
        let squares = |row: usize| kernel.sizes.row(row).map(|(_, value)| value * value).sum::<f64>();
        for field in &self.harmonic {
            let sizes = Vec::from_iter(field.iter().map(|value| value.abs()));
            let around = kernel.sizes.times(&sizes)?;
            let rows = (0..around.len()).filter(|&row| around[row] > 0.0 && source.faceting[row] > 0.0);
            let faceting: f64 = rows.map(|row| source.faceting[row] * around[row] / squares(row)).sum();
            if comm.sum(dot(field, &source.load))?.abs() > comm.sum(faceting + dot(&sizes, &source.errors))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The field in the kernel that a load gives, and whether it is right to round-off.
    pub(super) fn project(&mut self, load: &[f64]) -> Result<(Vec<f64>, bool)> {
        let (loads, round_off) = (self.kernel.transposed.times(load)?, self.round_off(load)?);
        let mut part = self.derivative_for(&loads, round_off)?;
        self.add_harmonic(load, &mut part)?;
        Ok((part, self.length(&loads)? <= 100.0 * round_off))
    }

    /// G (GᵀWG)⁻¹ `loads`.
    fn derivative_for(&mut self, loads: &[f64], round_off: f64) -> Result<Vec<f64>> {
        let length = self.length(loads)?;
        if length <= round_off {
            return Ok(vec![0.0; self.kernel.lifted.len()]);
        }
        self.kernel.derivative.times(&(self.solver)(loads, round_off.max(REDUCTION * length))?)
    }

    fn add_harmonic(&self, load: &[f64], part: &mut [f64]) -> Result<()> {
        let own = self.harmonic.iter().map(|field| dot(field, load)).collect();
        for (field, factor) in self.harmonic.iter().zip(self.comm().sums(own)?) {
            add_scaled(part, factor, field);
        }
        Ok(())
    }

    /// The length of the round-off in Gᵀ `load`.
    fn round_off(&self, load: &[f64]) -> Result<f64> {
        let terms = self.kernel.sizes.times(&Vec::from_iter(load.iter().map(|value| value.abs())))?;
        Ok(ROUND_OFF * self.length(&terms)?)
    }

    fn norm(&self, field: &[f64]) -> Result<f64> {
        Ok(self.comm().sum(dot(field, &self.kernel.weights.times(field)?))?.sqrt())
    }

    fn length(&self, vector: &[f64]) -> Result<f64> {
        Ok(self.comm().sum(dot(vector, vector))?.sqrt())
    }

    fn comm(&self) -> &Comm {
        self.kernel.space.comm()
    }
}
