//! A preconditioner made ready for many applications.

use halogrid_comm::Result;

use super::{Space, Vector};
use crate::backend::{Backend, Real};
use crate::multigrid::Boxed;

/// A fixed linear approximation of `A⁻¹`.
pub(crate) trait Inverse<B: Backend> {
    /// `z ← M⁻¹ r`. `norm` is that of `r`, or within a few orders of magnitude of it.
    fn apply(&mut self, r: &Vector<B>, norm: f64, z: &mut Vector<B>) -> Result<()>;
    /// The largest entry of that on this rank, in size. It takes no vector for `z`.
    fn largest_entry(&mut self, r: &Vector<B>, norm: f64) -> Result<f64>;
}

/// A preconditioner in precision `T`. Its input and output stay in place, so that its launches
/// are recorded only once.
pub(crate) struct Prepared<B: Backend, T: Real> {
    backend: B,
    m: Boxed<B, T>,
    recording: Option<B::Recording>,
    /// `1 / aᵢᵢ` if `m` takes `D⁻¹r`, and `None` if it takes `r`.
    inverse: Option<Vector<B>>,
    /// One over the largest of these.
    unit: f64,
    /// The constant diagonal by which `m` expects `r` to be divided, if there is no `inverse`.
    diagonal: f64,
    /// The factor on the last residual that was taken.
    factor: f64,
    input: B::Buffer<T>,
    output: B::Buffer<T>,
}

impl<B: Backend, T: Real> Prepared<B, T> {
    pub(crate) fn new(space: &Space<B>, m: Boxed<B, T>, inverse: Option<Vector<B>>) -> Result<Self> {
        let unit = 1.0 / inverse.as_ref().map_or(Ok(1.0), |inverse| space.largest(inverse))?;
        let (input, output) = (space.vector()?, space.vector()?);
        Ok(Self {
            backend: space.backend.clone(),
            m,
            recording: None,
            inverse,
            unit,
            diagonal: 1.0,
            factor: 1.0,
            input,
            output,
        })
    }

    pub(crate) fn with_diagonal(self, diagonal: f64) -> Self {
        Self { diagonal, ..self }
    }

    /// For a preconditioner that only launches kernels. Across ranks it also waits for messages,
    /// which cannot be recorded.
    pub(crate) fn recorded(mut self, space: &Space<B>) -> Result<Self> {
        if space.comm.size() == 1 {
            self.recording = self.backend.record(|| self.m.apply(&self.input, &mut self.output))?;
        }
        Ok(self)
    }

    /// `r ← r − αq`, and in the same pass the input becomes that, times a factor that brings a
    /// vector of this `norm` into the range of `T`. Returns this rank's part of `rᵀr`.
    pub(super) fn take_residual(&mut self, alpha: f64, q: &Vector<B>, r: &mut Vector<B>, norm: f64) -> Result<f64> {
        self.factor = self.unit / norm;
        self.backend.update_residual(alpha, q, r, self.factor, self.inverse.as_ref(), &mut self.input)
    }

    /// The output over `M⁻¹r`, for the last residual that was taken.
    pub(super) fn output_scale(&self) -> f64 {
        self.factor * self.diagonal
    }

    pub(super) fn input(&self) -> &B::Buffer<T> {
        &self.input
    }

    /// `M⁻¹` times the input.
    pub(super) fn run(&mut self) -> Result<&B::Buffer<T>> {
        match &self.recording {
            Some(recording) => self.backend.replay(recording)?,
            None => self.m.apply(&self.input, &mut self.output)?,
        }
        Ok(&self.output)
    }

    /// Leaves `M⁻¹r` in the output, times its [scale](Self::output_scale).
    fn run_on(&mut self, r: &Vector<B>, norm: f64) -> Result<()> {
        self.factor = if norm > 0.0 { self.unit / norm } else { 1.0 };
        match &self.inverse {
            Some(inverse) => self.backend.weigh(self.factor, inverse, r, 0.0, &mut self.input)?,
            None => self.backend.axpby(self.factor, r, 0.0, &mut self.input)?,
        }
        self.run().map(drop)
    }
}

impl<B: Backend, T: Real> Inverse<B> for Prepared<B, T> {
    fn apply(&mut self, r: &Vector<B>, norm: f64, z: &mut Vector<B>) -> Result<()> {
        self.run_on(r, norm)?;
        self.backend.axpby(1.0 / self.output_scale(), &self.output, 0.0, z)
    }

    fn largest_entry(&mut self, r: &Vector<B>, norm: f64) -> Result<f64> {
        self.run_on(r, norm)?;
        Ok(self.backend.extremes(&self.output, 0.0)?.largest() / self.output_scale())
    }
}
