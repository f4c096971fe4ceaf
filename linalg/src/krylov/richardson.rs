//! The preconditioner alone, repeated.

use std::mem::swap;

use halogrid_comm::Result;

use super::{Inverse, Iteration, Product, Space, Vector, Watch};
use crate::backend::{Backend, Terms};

/// `x ← x + M⁻¹(b − Ax)`. A fixed number of steps is a linear map.
pub(crate) struct Richardson<B: Backend> {
    space: Space<B>,
    m: Box<dyn Inverse<B>>,
    vectors: [Vector<B>; 2],
}

impl<B: Backend> Richardson<B> {
    pub(crate) fn new(space: &Space<B>, m: Box<dyn Inverse<B>>) -> Result<Self> {
        Ok(Self { space: space.clone(), m, vectors: space.vectors()? })
    }
}

impl<B: Backend> Iteration<B> for Richardson<B> {
    fn improve(&mut self, a: &Product<B>, r: &mut Vector<B>, x: &mut Vector<B>, watch: &mut Watch) -> Result<()> {
        let Self { space, m, vectors: [z, q] } = self;
        loop {
            m.apply(r, watch.norm, z)?;
            space.axpby(1.0, z, 1.0, x)?;
            a.apply(z, &Terms::residual(r), q)?;
            swap(r, q);
            if watch.is_done(space.norm(r)?) {
                return Ok(());
            }
        }
    }

    fn preconditioner(&mut self) -> &mut dyn Inverse<B> {
        &mut *self.m
    }
}
