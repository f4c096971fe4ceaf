//! Small levels move to fewer ranks, where a few messages cost less than their many halos.

use halogrid_comm::{Layout, Result, Scatter};

use super::{Boxed, LevelMatrix};
use crate::backend::prelude::*;
use crate::backend::{Device, Exchange, Real, Vector};
use crate::{Matrix, Precondition};

/// A block of this many consecutive rows goes to the owner of its first.
const BLOCK_ROWS: u64 = 2048;

/// A solver that works in another layout. The vectors move there and back without leaving their devices.
pub(crate) struct Agglomerated<T> {
    there: Exchange<T>,
    back: Exchange<T>,
    /// `None` on a rank that takes no part.
    solver: Option<Boxed<T>>,
    /// The values of each entry.
    width: usize,
    /// In the solver's layout.
    x: Vector<T>,
}

impl<T: Real> Agglomerated<T> {
    /// From the scatters to the solver's layout and back. Collective.
    pub(crate) fn new(
        device: &Device,
        [there, back]: [Scatter; 2],
        width: usize,
        solver: Option<Boxed<T>>,
    ) -> Result<Self> {
        let exchange = |scatter: &Scatter| Exchange::new(device, scatter, scatter.incoming.indices.len(), width);
        let x = device.zeros(width * there.incoming.indices.len())?;
        Ok(Self { there: exchange(&there)?, back: exchange(&back)?, solver, width, x })
    }

    /// Rank 0 gets the whole matrix, and `solver` makes its preconditioner there.
    pub(super) fn on_root(level: &LevelMatrix, solver: impl FnOnce(&LevelMatrix) -> Result<Boxed<T>>) -> Result<Self> {
        let (comm, matrix) = (level.matrix.comm(), level.matrix.gathered()?);
        let made = comm.on_root(|| solver(&level.moved(&matrix)?)).transpose();
        // All ranks must learn of a failure now, since they may go on with another method.
        comm.broadcast(|| Ok(made.as_ref().err().cloned()))?.map_or(Ok(()), Err)?;
        Self::in_order(level, &Layout::new(comm, matrix.local().rows())?, made?)
    }

    /// For a level with a few rows on each of many ranks, where a row reaches far beyond the neighbours. After this,
    /// neither its messages nor what is gathered in the end grow with the ranks.
    pub(super) fn in_blocks(
        level: &LevelMatrix,
        solver: impl FnOnce(&LevelMatrix) -> Result<Boxed<T>>,
    ) -> Result<Self> {
        let (rows, owned) = (level.matrix.row_layout(), level.matrix.row_layout().owned());
        let [start, end] = [owned.start, owned.end].map(|id| id.next_multiple_of(BLOCK_ROWS).min(rows.global_len()));
        let fewer = Layout::new(rows.comm(), (end - start) as usize)?;
        let identity = Matrix::from_fn(rows, &fewer, |row, entries| entries.push((owned.start + row as u64, 1.0)))?;
        let identity = identity.upload(level.device())?;
        let matrix = level.matrix.galerkin(&identity.transpose()?, &identity, 1)?;
        Self::in_order(level, &fewer, Some(solver(&level.moved(&matrix)?)?))
    }

    /// The rows keep their ids.
    fn in_order(level: &LevelMatrix, fewer: &Layout, solver: Option<Boxed<T>>) -> Result<Self> {
        let rows = level.matrix.row_layout();
        Self::new(level.device(), [Scatter::between(rows, fewer), Scatter::between(fewer, rows)], level.width, solver)
    }
}

impl<T: Real> Precondition<T> for Agglomerated<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let (b, width) = (self.there.fetch(b, self.width, || Ok(()))?, self.width);
        self.solver.iter_mut().try_for_each(|solver| solver.apply(&b, &mut self.x))?;
        x.axpby(1.0, &*self.back.fetch(&self.x, width, || Ok(()))?, 0.0)
    }
}
