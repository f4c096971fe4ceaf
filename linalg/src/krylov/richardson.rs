//! The preconditioner alone, repeated.

use std::mem::swap;

use halogrid_comm::Result;

use super::{Inverse, Iteration, Monitor, Space, Vector};
use crate::{Operator, Terms};

/// `x ← x + M⁻¹(b − Ax)`. A fixed number of steps is a linear map.
pub(crate) struct Richardson {
    space: Space,
    m: Box<dyn Inverse>,
    vectors: [Vector; 2],
}

impl Richardson {
    pub(crate) fn new(space: &Space, m: Box<dyn Inverse>) -> Result<Self> {
        Ok(Self { space: space.clone(), m, vectors: space.vectors()? })
    }
}

impl Iteration for Richardson {
    fn improve(&mut self, a: &dyn Operator, r: &mut Vector, x: &mut Vector, monitor: &mut Monitor) -> Result<()> {
        let Self { space, m, vectors: [z, q] } = self;
        loop {
            m.apply(r, monitor.norm, z)?;
            space.axpby(1.0, z, 1.0, x)?;
            a.apply_fused(z, &Terms::residual(r), q)?;
            swap(r, q);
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
