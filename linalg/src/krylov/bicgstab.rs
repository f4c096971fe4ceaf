//! BiCGStab, for any matrix.

use std::mem::replace;

use halogrid_comm::Result;

use super::{Inverse, Iteration, Monitor, Space, Vector};
use crate::Operator;

/// Below this cosine between the residual and its shadow, `ρ` is round-off, and the method restarts.
const ORTHOGONAL: f64 = 1e-13;
/// The least cosine that `ω` is allowed, lest it vanish where the spectrum is nearly imaginary
/// (Sleijpen and van der Vorst, Numer. Algorithms 10 (1995)).
const LEAST_COSINE: f64 = 0.7;

/// Saad, "Iterative methods for sparse linear systems", Algorithm 7.7, preconditioned from the right.
pub(crate) struct Bicgstab {
    space: Space,
    m: Box<dyn Inverse>,
    vectors: [Vector; 5],
}

impl Bicgstab {
    pub(crate) fn new(space: &Space, m: Box<dyn Inverse>) -> Result<Self> {
        Ok(Self { space: space.clone(), m, vectors: space.vectors()? })
    }
}

impl Iteration for Bicgstab {
    fn improve(&mut self, a: &dyn Operator, r: &mut Vector, x: &mut Vector, monitor: &mut Monitor) -> Result<()> {
        const NEEDS: &str = "BiCGStab broke down, as it divides by its inner products";
        let Self { space, m, vectors: [shadow, p, v, z, t] } = self;
        space.axpby(1.0 / monitor.norm, r, 0.0, shadow)?;
        space.axpby(1.0, r, 0.0, p)?;
        let mut rho = monitor.norm;
        loop {
            m.apply(p, monitor.norm, z)?;
            a.apply(z, v)?;
            let slope = space.dot(shadow, v)?;
            if !monitor.is_positive(NEEDS, "|r̂ᵀAp|", slope.abs()) {
                return Ok(());
            }
            let alpha = rho / slope;
            space.axpby(alpha, z, 1.0, x)?;
            let half_way = space.combine(&[(-alpha, v)], r)?;
            if monitor.is_enough(half_way) {
                monitor.show(|| x.try_clone())?;
                monitor.is_done(half_way)?;
                return Ok(());
            }

            m.apply(r, half_way, z)?;
            a.apply(z, t)?;
            let length = space.norm(t)?;
            if !monitor.is_positive(NEEDS, "‖As‖", length) {
                return Ok(());
            }
            let cosine = space.dot(t, r)? / (length * half_way);
            let omega = cosine.abs().max(LEAST_COSINE).copysign(cosine) * half_way / length;
            space.axpby(omega, z, 1.0, x)?;
            monitor.show(|| x.try_clone())?;
            if monitor.is_done(space.combine(&[(-omega, t)], r)?)? {
                return Ok(());
            }

            let old_rho = replace(&mut rho, space.dot(shadow, r)?);
            if rho.abs() < ORTHOGONAL * monitor.norm {
                return Ok(());
            }
            space.axpby(-omega, v, 1.0, p)?;
            space.axpby(1.0, r, rho / old_rho * alpha / omega, p)?; // p ← r + β(p − ωv)
        }
    }

    fn preconditioner(&mut self) -> &mut dyn Inverse {
        &mut *self.m
    }
}
