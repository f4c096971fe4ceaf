//! The Helmholtz projection onto a [`Kernel`].
//!
//! The field in the kernel whose load W n acts there like a load r is n = G (GᵀWG)⁻¹ Gᵀ r + Σ h (h · r),
//! where the *harmonic* fields h are orthonormal, and orthogonal to the derivatives of all potentials.

use std::sync::Arc;

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Comm, Result};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Device, Matrix, Norm, Operator, PackedMatrix, Terms, Vector};
use rayon::prelude::*;

use super::kernel::{Kernel, diagonal};
use super::source::Source;
use crate::dense::{add_scaled, dot};
use crate::stepping::LimiterOps;

/// Returns the potentials for a load, to a residual whose 2-norm is at most the second argument.
pub type PotentialSolver = Box<dyn FnMut(&Vector, f64) -> Result<Vector>>;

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

/// Its vectors and matrices are on a device.
pub(super) struct Projection {
    kernel: Arc<Kernel>,
    /// W, G, Gᵀ and |Gᵀ|, as in the kernel.
    weights: PackedMatrix,
    derivative: PackedMatrix,
    transposed: PackedMatrix,
    sizes: PackedMatrix,
    lifted: Vector,
    ones: Vector,
    solver: PotentialSolver,
    harmonic: Vec<Vector>,
}

impl Projection {
    /// Takes two solves for each harmonic field. Collective, like all methods here.
    pub(super) fn new(kernel: &Arc<Kernel>, device: &Device, solver: PotentialSolver) -> Result<Self> {
        let packed = |matrix: &Matrix| PackedMatrix::new(&matrix.upload(device)?);
        let mut projection = Self {
            kernel: kernel.clone(),
            weights: packed(&kernel.weights)?,
            derivative: packed(&kernel.derivative)?,
            transposed: packed(&kernel.transposed)?,
            sizes: packed(&kernel.sizes)?,
            lifted: device.upload(&kernel.lifted)?,
            ones: device.upload(&tabulate(kernel.lifted.len(), |_| 1.0))?,
            solver,
            harmonic: Vec::new(),
        };
        for generator in &kernel.generators {
            let mut field = device.upload(generator)?;
            let whole = projection.norm(&field)?;
            for _ in 0..2 {
                let (part, _) = projection.project(&projection.load_of(&field)?)?;
                field.axpby(-1.0, &part, 1.0)?;
            }
            let norm = projection.norm(&field)?;
            if norm > DEPENDENT * whole {
                field.scale(norm.recip())?;
                projection.harmonic.push(field);
            }
        }
        Ok(projection)
    }

    /// Takes from a load that of its part in the kernel.
    pub(super) fn remove_kernel(&mut self, load: &mut Vector) -> Result<()> {
        for _ in 0..PASSES {
            let (part, is_round_off) = self.project(load)?;
            self.weights.product(&part, &Terms::added(-1.0), load)?;
            if is_round_off {
                break;
            }
        }
        Ok(())
    }

    /// Makes the sum of `x` and the essential values orthogonal to the kernel.
    pub(super) fn orthogonalize(&mut self, x: &mut Vector) -> Result<()> {
        let mut load = self.load_of(x)?;
        load.axpby(-1.0, &self.lifted, 1.0)?;
        x.axpby(-1.0, &self.project(&load)?.0, 1.0)
    }

    /// The part of a source in the kernel, without what its errors explain.
    pub(super) fn true_part(&mut self, source: &Source) -> Result<Vector> {
        let (kernel, device) = (self.kernel.clone(), self.lifted.device());
        let (comm, load) = (kernel.space.comm(), device.upload(&source.load)?);
        let mut loads = self.on_potentials(&self.transposed, &load)?.into_vec()?;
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
        let mut part = self.derivative_for(&device.upload(&loads)?, self.round_off(&load)?)?;
        if is_all_true || self.has_harmonic_part(source)? {
            self.add_harmonic(&load, &mut part)?;
        }
        Ok(part)
    }

    /// Each potential's load over its error, or that of its neighbourhood if this is less. Where a source has a
    /// step inside the cells, one estimate alone may be far too small.
    fn over_errors(&self, loads: &[f64], source: &Source) -> Result<Vec<f64>> {
        let matrix = self.kernel.system.matrix();
        let sizes = Vec::from_iter(loads.iter().map(|load| load.abs()));
        let mut errors = self.around(&source.errors)?;
        add_scaled(&mut errors, 1.0, &source.faceting);
        let neighbours = matrix.with_values(tabulate(matrix.local_entries(), |_| 1.0).into())?;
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
            let field = &field.download()?;
            let sizes = tabulate(field.len(), |row| field[row].abs());
            let around = self.around(&sizes)?;
            let rows = (0..around.len()).filter(|&row| around[row] > 0.0 && source.faceting[row] > 0.0);
            let faceting: f64 = rows.map(|row| source.faceting[row] * around[row] / squares(row)).sum();
            if comm.sum(dot(field, &source.load))?.abs() > comm.sum(faceting + dot(&sizes, &source.errors))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// |Gᵀ| `sizes`, on the host.
    fn around(&self, sizes: &[f64]) -> Result<Vec<f64>> {
        self.on_potentials(&self.sizes, &self.lifted.device().upload(sizes)?)?.into_vec()
    }

    /// The field in the kernel that a load gives, and whether it is right to round-off.
    pub(super) fn project(&mut self, load: &Vector) -> Result<(Vector, bool)> {
        let (loads, round_off) = (self.on_potentials(&self.transposed, load)?, self.round_off(load)?);
        let mut part = self.derivative_for(&loads, round_off)?;
        self.add_harmonic(load, &mut part)?;
        Ok((part, loads.norm(Norm::L2, self.comm())? <= 100.0 * round_off))
    }

    /// G (GᵀWG)⁻¹ `loads`.
    fn derivative_for(&mut self, loads: &Vector, round_off: f64) -> Result<Vector> {
        let (length, mut field) = (loads.norm(Norm::L2, self.comm())?, loads.device().zeros(self.lifted.len())?);
        if length > round_off {
            self.derivative.apply(&(self.solver)(loads, round_off.max(REDUCTION * length))?, &mut field)?;
        }
        Ok(field)
    }

    fn add_harmonic(&self, load: &Vector, part: &mut Vector) -> Result<()> {
        self.harmonic.iter().try_for_each(|field| part.axpby(field.dot(load, self.comm())?, field, 1.0))
    }

    /// The length of the round-off in Gᵀ `load`.
    fn round_off(&self, load: &Vector) -> Result<f64> {
        // |x| = x − 2 min(x, 0)
        let (device, mut sizes) = (load.device(), load.device().unset(load.len())?);
        device.excess(&self.ones, load, [0.0, f64::MAX], &mut sizes)?;
        sizes.axpby(1.0, load, -2.0)?;
        Ok(ROUND_OFF * self.on_potentials(&self.sizes, &sizes)?.norm(Norm::L2, self.comm())?)
    }

    fn norm(&self, field: &Vector) -> Result<f64> {
        Ok(field.dot(&self.load_of(field)?, self.comm())?.sqrt())
    }

    /// W `field`
    pub(super) fn load_of(&self, field: &Vector) -> Result<Vector> {
        let mut load = field.device().unset(field.len())?;
        self.weights.apply(field, &mut load).map(|()| load)
    }

    /// The product with a matrix that has a row for each potential.
    fn on_potentials(&self, matrix: &PackedMatrix, x: &Vector) -> Result<Vector> {
        let mut y = x.device().unset(self.kernel.transposed.row_layout().owned_len())?;
        matrix.apply(x, &mut y).map(|()| y)
    }

    pub(super) fn comm(&self) -> &Comm {
        self.kernel.space.comm()
    }
}
