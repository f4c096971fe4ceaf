//! MINRES, for symmetric matrices with a positive definite preconditioner.

use std::mem::{replace, swap};

use halogrid_comm::Result;

use super::{Inverse, Iteration, Monitor, Space, Vector};
use crate::{Operator, Terms};

const NEEDS: &str = "MINRES needs a regular symmetric matrix and a positive definite preconditioner";

/// Paige and Saunders, SINUM 12 (1975). It minimizes `rᵀM⁻¹r`, so the residual itself is carried
/// along to know its 2-norm.
pub(crate) struct Minres {
    space: Space,
    m: Box<dyn Inverse>,
    vectors: [Vector; 6],
}

impl Minres {
    pub(crate) fn new(space: &Space, m: Box<dyn Inverse>) -> Result<Self> {
        Ok(Self { space: space.clone(), m, vectors: space.vectors()? })
    }
}

impl Iteration for Minres {
    fn improve(&mut self, a: &dyn Operator, r: &mut Vector, x: &mut Vector, monitor: &mut Monitor) -> Result<()> {
        // Lanczos vectors u, their images z = M⁻¹u, and search directions w.
        let Self { space, m, vectors: [u, old_u, z, next, w, old_w] } = self;
        space.axpby(1.0, r, 0.0, u)?;
        [&mut *old_u, w, old_w].into_iter().try_for_each(|vector| space.axpby(0.0, r, 0.0, vector))?;
        m.apply(u, monitor.norm, z)?;
        let squared = space.dot(u, z)?;
        if !monitor.is_positive(NEEDS, "rᵀM⁻¹r", squared) {
            return Ok(());
        }
        let (mut beta, mut old_beta) = (squared.sqrt(), f64::INFINITY);
        // The last rotation, what the last two put above the diagonal, and the minimized norm.
        let (mut cos, mut sin, mut above, mut epsilon, mut eta) = (-1.0, 0.0, 0.0, 0.0, beta);
        loop {
            a.apply_fused(z, &Terms { b: Some((-beta / old_beta, old_u)), ..Terms::product(1.0 / beta) }, next)?;
            let alpha = space.dot(z, next)? / beta;
            let norm = space.combine(&[(-alpha / beta, u)], next)?;
            swap(old_u, u);
            swap(u, next);
            m.apply(u, norm, next)?;
            let squared = space.dot(u, next)?;
            if norm != 0.0 && !monitor.is_positive(NEEDS, "rᵀM⁻¹r", squared) {
                return Ok(());
            }
            old_beta = replace(&mut beta, squared.sqrt());

            let (delta, pivot) = (cos * above + sin * alpha, sin * above - cos * alpha);
            let gamma = pivot.hypot(beta);
            if !monitor.is_positive(NEEDS, "a pivot", gamma) {
                return Ok(());
            }
            space.axpby(1.0 / (old_beta * gamma), z, -epsilon / gamma, old_w)?;
            space.axpby(-delta / gamma, w, 1.0, old_w)?;
            swap(w, old_w);
            swap(z, next);
            (epsilon, above, cos, sin) = (sin * beta, -cos * beta, pivot / gamma, beta / gamma);
            space.axpby(cos * eta, w, 1.0, x)?;
            space.axpby(-cos * eta / gamma, u, sin * sin, r)?;
            eta *= sin;
            monitor.show(|| x.try_clone())?;
            if monitor.is_done(space.norm(r)?)? {
                return Ok(());
            }
        }
    }

    fn preconditioner(&mut self) -> &mut dyn Inverse {
        &mut *self.m
    }
}
