//! Small levels move to fewer ranks, where a few messages cost less than their many halos.

use halogrid_comm::{Layout, Result};

use super::{Boxed, LevelMatrix};
use crate::backend::prelude::*;
use crate::backend::{Real, Vector};
use crate::operator::Redistribution;
use crate::{Matrix, Precondition};

/// A block of this many consecutive rows goes to the owner of its first.
const BLOCK_ROWS: u64 = 2048;

/// A solver that works in another layout. The vectors move there and back without leaving their devices.
pub(crate) struct Agglomerated<T> {
    there: Redistribution<T>,
    back: Redistribution<T>,
    /// `None` on a rank that takes no part.
    solver: Option<Boxed<T>>,
    b: Vector<T>,
    x: Vector<T>,
}

impl<T: Real> Agglomerated<T> {
    /// `b` is a vector in the solver's layout.
    pub(crate) fn new([there, back]: [Redistribution<T>; 2], solver: Option<Boxed<T>>, b: Vector<T>) -> Result<Self> {
        Ok(Self { there, back, solver, x: b.device().zeros(b.len())?, b })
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
        let (device, rows) = (level.device(), level.matrix.row_layout());
        let moving = |from, to: &Layout| Redistribution::new(device, from, &Vec::from_iter(to.owned()), level.width);
        Self::new([moving(rows, fewer)?, moving(fewer, rows)?], solver, device.zeros(level.width * fewer.owned_len())?)
    }
}

impl<T: Real> Precondition<T> for Agglomerated<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.there.apply(b, &mut self.b)?;
        self.solver.iter_mut().try_for_each(|solver| solver.apply(&self.b, &mut self.x))?;
        self.back.apply(&self.x, x)
    }
}
