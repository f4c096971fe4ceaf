//! Conjugate gradients, for symmetric positive definite matrices.

use std::mem::replace;

use halogrid_comm::Result;

use super::{Inverse, Iteration, Prepared, Product, Space, Vector, Watch};
use crate::backend::{Backend, Real};

const NEEDS: &str = "CG needs a positive definite matrix";

/// Saad, "Iterative methods for sparse linear systems", Algorithm 9.1.
///
/// The search direction has the preconditioner's precision. That harms nothing, since the
/// residual follows the direction as it was rounded.
pub(crate) struct Cg<B: Backend, T: Real> {
    space: Space<B>,
    m: Prepared<B, T>,
    p: B::Buffer<T>,
    q: Vector<B>,
    /// Whether a breakdown may have left `p` or `q` with values that are not finite.
    is_spoilt: bool,
}

impl<B: Backend, T: Real> Cg<B, T> {
    pub(crate) fn new(space: &Space<B>, m: Prepared<B, T>) -> Result<Self> {
        Ok(Self { space: space.clone(), m, p: space.vector()?, q: space.vector()?, is_spoilt: false })
    }
}

impl<B: Backend, T: Real> Iteration<B> for Cg<B, T> {
    fn improve(&mut self, a: &Product<B>, r: &mut Vector<B>, x: &mut Vector<B>, watch: &mut Watch) -> Result<()> {
        let Self { space, m, p, q, is_spoilt } = self;
        if replace(is_spoilt, true) {
            (*p, *q) = (space.vector()?, space.vector()?);
        }
        // CG is blind to a factor on z, so the one that `m` puts on each residual may stay.
        m.take_residual(0.0, q, r, watch.norm)?;
        let (mut rho, mut alpha) = (f64::INFINITY, 0.0);
        loop {
            let z = m.run()?;
            let old_rho = replace(&mut rho, space.dot(r, z)?);
            if !watch.is_positive(NEEDS, "rᵀM⁻¹r", rho) {
                break;
            }
            space.backend.update_direction(alpha, x, z, rho / old_rho, p)?; // x += αp, p ← z + βp
            a.times(p, q)?;
            let curvature = space.dot(p, q)?;
            if !watch.is_positive(NEEDS, "pᵀAp", curvature) {
                return Ok(());
            }
            alpha = rho / curvature;
            let squared = m.take_residual(alpha, q, r, watch.norm)?; // r −= αq
            if watch.is_done(space.comm.sum(squared)?.sqrt()) {
                break;
            }
        }
        *is_spoilt = false;
        space.backend.axpby(alpha, p, 1.0, x)
    }

    fn preconditioner(&mut self) -> &mut dyn Inverse<B> {
        &mut self.m
    }
}
