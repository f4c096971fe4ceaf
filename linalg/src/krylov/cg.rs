//! Conjugate gradients, for symmetric positive definite matrices.

use std::mem::replace;

use halogrid_comm::Result;

use super::{Inverse, Iteration, Monitor, Prepared, Space, Vector};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Real};
use crate::{Operator, Precision};

/// A step length is at least `1 / λ` for the largest eigenvalue of `M⁻¹A`, which multigrid keeps near one. In single
/// precision, one below this shows that round-off has cost the directions their conjugacy.
const SHORTEST_STEP: f64 = 0.04;

/// Saad, "Iterative methods for sparse linear systems", Algorithm 9.1.
///
/// The search direction has the preconditioner's precision. That harms nothing, since the
/// residual follows the direction as it was rounded.
pub(crate) struct Cg<T: Real> {
    space: Space,
    m: Prepared<T>,
    p: Buffer<T>,
    q: Vector,
    /// Whether a breakdown may have left `p` or `q` with values that are not finite.
    is_spoilt: bool,
    /// The last step was this multiple of `p`.
    last_alpha: f64,
}

impl<T: Real> Cg<T> {
    pub(crate) fn new(space: &Space, m: Prepared<T>) -> Result<Self> {
        Ok(Self { space: space.clone(), m, p: space.vector()?, q: space.vector()?, is_spoilt: false, last_alpha: 0.0 })
    }
}

impl<T: Precision> Iteration for Cg<T> {
    fn improve(&mut self, a: &dyn Operator, r: &mut Vector, x: &mut Vector, monitor: &mut Monitor) -> Result<()> {
        let Self { space, m, p, q, is_spoilt, last_alpha } = self;
        let needs = if T::IS_SINGLE {
            "CG needs a system that is definite in single precision"
        } else {
            "CG needs a positive definite matrix"
        };
        if replace(is_spoilt, true) {
            (*p, *q) = (space.vector()?, space.vector()?);
        }
        // CG is blind to a factor on z, so the one that `m` puts on each residual may stay.
        m.take_residual(0.0, q, r, monitor.norm)?;
        // The preconditioner's input is D⁻¹r over the last norm.
        let scaled_norm = |m: &Prepared<T>, last: f64| space.dot(m.input(), m.input()).map(|sum| last * sum.sqrt());
        if monitor.scales_rows {
            let norm = scaled_norm(m, monitor.norm)?;
            if !monitor.is_positive(needs, "‖D⁻¹r‖", norm) {
                return Ok(());
            }
            monitor.rescale(norm);
            m.take_residual(0.0, q, r, norm)?;
        }
        let (mut rho, mut alpha) = (f64::INFINITY, 0.0);
        loop {
            let z = m.run()?;
            let old_rho = replace(&mut rho, space.dot(r, z)?);
            if !monitor.is_positive(needs, "rᵀM⁻¹r", rho) {
                break;
            }
            space.device.update_direction(alpha, x, z, rho / old_rho, p)?; // x += αp, p ← z + βp
            T::multiply(a, p, q)?;
            let curvature = space.dot(p, q)?;
            if !monitor.is_positive(needs, "pᵀAp", curvature) {
                return Ok(());
            }
            alpha = rho / curvature;
            if T::IS_SINGLE && alpha * m.output_scale() < SHORTEST_STEP {
                monitor.fail(format!("single precision does not suffice at iteration {}", monitor.iterations() + 1));
                break;
            }
            let squared = m.take_residual(alpha, q, r, monitor.norm)?; // r −= αq
            monitor.count_energy(alpha * rho);
            let norm =
                if monitor.scales_rows { scaled_norm(m, monitor.norm)? } else { space.comm.sum(squared)?.sqrt() };
            monitor.show(|| {
                let mut iterate = x.try_clone()?;
                iterate.axpby(alpha, p, 1.0).map(|()| iterate)
            })?;
            if monitor.is_done(norm)? {
                break;
            }
        }
        (*is_spoilt, *last_alpha) = (false, alpha);
        space.device.axpby(alpha, p, 1.0, x)
    }

    fn preconditioner(&mut self) -> &mut dyn Inverse {
        &mut self.m
    }

    fn last_step(&self) -> Result<Option<f64>> {
        Ok(Some(self.last_alpha * self.space.extremes(&self.p, 0.0)?.largest()))
    }
}
