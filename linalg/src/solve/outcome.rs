//! What a solve tells.

use halogrid_comm::{Error, Failure, Result};

use crate::backend::Buffer;

/// What a solve gives.
pub struct Outcome {
    /// This rank's part of the solution, or of the last iterate.
    pub x: Buffer<f64>,
    /// The digits of the solution that lie beyond double precision, if it took those to make the error small.
    pub tail: Option<Buffer<f64>>,
    /// How it was reached.
    pub convergence: Convergence,
}

/// How a solve has converged.
pub struct Convergence {
    /// Why the tolerance was not met, and what to try.
    pub failure: Option<Failure>,
    /// `‖b − Ax‖₂ / ‖b‖₂`, recomputed in fp64 from `x`.
    pub relative_residual: f64,
    /// The largest error in `x`, over the range of its values. A failed solve may have none.
    pub error_estimate: Option<f64>,
    /// That of a diffusion matrix. The error in a flow may be larger than that in `x` by this factor.
    pub contrast: Option<f64>,
    /// The residual in the norm of the `Stop`: at first, and after each iteration. The first
    /// and the last are recomputed, and the others follow the method's recurrence.
    pub norms: Vec<f64>,
    /// Those after each iteration, over what the tolerance is relative to.
    pub history: Vec<f64>,
    /// The iteration, its preconditioner and its precision.
    pub method: String,
    /// The preconditioners that were tried in turn.
    pub preconditioners: Vec<super::Preconditioner>,
    /// What was seen in the matrix, and what was given up.
    pub notes: Vec<String>,
    /// The time since the last solve.
    pub seconds: Timings,
}

/// Seconds of work.
#[derive(Clone, Copy, Default)]
pub struct Timings {
    /// Assembling the matrix of a stencil.
    pub assemble: f64,
    /// Setting up.
    pub setup: f64,
    /// Iterating.
    pub solve: f64,
}

impl Convergence {
    /// The failure as an error.
    pub fn ensure_converged(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(Error::NotConverged(failure)))
    }
}
