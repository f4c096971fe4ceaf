//! A preconditioner made ready for many applications.

use halogrid_comm::Result;

use super::{Space, Vector};
use crate::Preconditioning;
use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, Real, Recording};
use crate::multigrid::Boxed;

/// A fixed linear approximation of `A⁻¹`.
pub(crate) trait Inverse {
    /// `z ← M⁻¹ r`. `norm` is that of `r`, or within a few orders of magnitude of it.
    fn apply(&mut self, r: &Vector, norm: f64, z: &mut Vector) -> Result<()>;
    /// The largest entry of that on this rank, in size. It takes no vector for `z`.
    fn largest_entry(&mut self, r: &Vector, norm: f64) -> Result<f64>;
}

/// A preconditioner in precision `T`. Its input and output stay in place, so that its launches
/// are recorded only once.
pub(crate) struct Prepared<T: Real> {
    device: Device,
    m: Boxed<T>,
    recording: Option<Recording>,
    /// `1 / aᵢᵢ` if `m` takes `D⁻¹r`, and `None` if it takes `r`.
    inverse: Option<Vector>,
    /// One over the largest of these.
    unit: f64,
    /// The constant diagonal by which `m` expects `r` to be divided, if there is no `inverse`.
    diagonal: f64,
    /// The factor on the last residual that was taken.
    factor: f64,
    input: Buffer<T>,
    output: Buffer<T>,
}

impl<T: Real> Prepared<T> {
    pub(crate) fn new(space: &Space, preconditioning: Preconditioning<T>) -> Result<Self> {
        let Preconditioning { preconditioner: mut m, inverse, diagonal, is_recordable, .. } = preconditioning;
        let unit = 1.0 / inverse.as_ref().map_or(Ok(1.0), |inverse| space.largest(inverse))?;
        let (device, input, mut output) = (space.device.clone(), space.vector()?, space.vector()?);
        let record = || Recording::new(&device, &space.comm, || m.apply(&input, &mut output));
        let recording = is_recordable.then(record).transpose()?.flatten();
        Ok(Self { device, m, recording, inverse, unit, diagonal, factor: 1.0, input, output })
    }

    /// `r ← r − αq`, and in the same pass the input becomes that, times a factor that brings a
    /// vector of this `norm` into the range of `T`. Returns this rank's part of `rᵀr`.
    pub(super) fn take_residual(&mut self, alpha: f64, q: &Vector, r: &mut Vector, norm: f64) -> Result<f64> {
        self.factor = self.unit / norm;
        self.device.update_residual(alpha, q, r, self.factor, self.inverse.as_ref(), &mut self.input)
    }

    /// The output over `M⁻¹r`, for the last residual that was taken.
    pub(super) fn output_scale(&self) -> f64 {
        self.factor * self.diagonal
    }

    pub(super) fn input(&self) -> &Buffer<T> {
        &self.input
    }

    /// `M⁻¹` times the input.
    pub(super) fn run(&mut self) -> Result<&Buffer<T>> {
        match &self.recording {
            Some(recording) => recording.replay()?,
            None => self.m.apply(&self.input, &mut self.output)?,
        }
        Ok(&self.output)
    }

    /// Leaves `M⁻¹r` in the output, times its [scale](Self::output_scale).
    fn run_on(&mut self, r: &Vector, norm: f64) -> Result<()> {
        self.factor = if norm > 0.0 { self.unit / norm } else { 1.0 };
        match &self.inverse {
            Some(inverse) => self.device.weigh(self.factor, inverse, r, 0.0, &mut self.input)?,
            None => self.device.axpby(self.factor, r, 0.0, &mut self.input)?,
        }
        self.run().map(drop)
    }
}

impl<T: Real> Inverse for Prepared<T> {
    fn apply(&mut self, r: &Vector, norm: f64, z: &mut Vector) -> Result<()> {
        self.run_on(r, norm)?;
        self.device.axpby(1.0 / self.output_scale(), &self.output, 0.0, z)
    }

    fn largest_entry(&mut self, r: &Vector, norm: f64) -> Result<f64> {
        self.run_on(r, norm)?;
        Ok(self.device.extremes(&self.output, 0.0)?.largest() / self.output_scale())
    }
}
