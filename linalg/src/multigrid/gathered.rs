//! Small levels, which every rank solves whole: one gather costs less than their many halos.

use halogrid_comm::{Layout, Result};

use super::{Boxed, Preconditioner, Problem};
use crate::backend::{Backend, Real};

pub(super) struct Gathered<B: Backend, T: Real> {
    backend: B,
    rows: Layout,
    width: usize,
    whole: Boxed<B, T>,
    x: B::Buffer<T>,
}

impl<B: Backend, T: Real> Gathered<B, T> {
    /// `solver` makes the preconditioner of the whole matrix.
    pub(super) fn new(problem: &Problem<B>, solver: impl FnOnce(&Problem<B>) -> Result<Boxed<B, T>>) -> Result<Self> {
        let matrix = problem.matrix.gathered()?;
        let whole = Problem::new(&matrix, problem.width)?;
        let whole = if problem.is_dominant { whole.dominant()? } else { whole };
        let (backend, rows) = (problem.backend().clone(), problem.matrix.row_layout().clone());
        Ok(Self { backend, rows, width: problem.width, x: whole.vector()?, whole: solver(&whole)? })
    }
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Gathered<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        let words: Vec<u32> = self.rows.comm().all_gather(bytemuck::pod_collect_to_vec(&self.backend.download(b)?))?;
        self.whole.apply(&self.backend.upload(&bytemuck::pod_collect_to_vec(&words))?, &mut self.x)?;
        let owned = self.rows.owned();
        self.backend.copy(&self.x, owned.start as usize * self.width..owned.end as usize * self.width, x, 0)
    }
}
