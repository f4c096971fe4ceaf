//! Sends each rank its part of a whole mesh, on every level.

mod part;
mod split;

use std::sync::{MutexGuard, PoisonError};
use std::time::Instant;

use halogrid_comm::{Comm, Result};

use self::part::Part;
use self::split::Split;
use crate::Mesh;

/// Spreads over `comm` the mesh that rank 0 makes on the single rank that it is given.
pub(crate) fn distribute(comm: &Comm, make: impl FnOnce(&Comm) -> Result<Mesh>) -> Result<Mesh> {
    if comm.size() == 1 {
        return make(comm);
    }
    comm.together(|| {
        let whole = comm.on_root(|| make(&Comm::alone())).transpose()?;
        let start = Instant::now();
        let splits = whole.as_ref().map(|whole| Split::all_levels(whole, comm.size())).transpose()?;
        let splits = splits.unwrap_or_default();
        let levels = comm.broadcast(|| Ok(splits.len()))?;
        let part_of = |level: usize| -> Result<Part> {
            let Some(split) = splits.get(level) else { return Part::receive(comm) };
            let part = |rank| split.part(rank, splits[..level].last());
            (1..comm.size()).try_for_each(|rank| part(rank).send(comm, rank))?;
            Ok(part(0))
        };
        let parts = (0..levels).map(part_of).collect::<Result<Vec<_>>>()?;
        drop(splits);
        let file = whole.as_ref().map(|whole| whole.whole().clone());
        let mesh = parts.into_iter().try_fold(file, |source, part| part.into_mesh(comm, source).map(Some))?;
        let mesh = mesh.expect("a mesh has at least one level");
        *mesh.partition_clock() += start.elapsed().as_secs_f64();
        Ok(mesh)
    })
}

impl Mesh {
    /// The seconds that rank 0 has spent on splitting this mesh and sending out its parts. Collective.
    pub fn partition_seconds(&self) -> Result<f64> {
        self.comm().broadcast(|| Ok(*self.partition_clock()))
    }

    fn partition_clock(&self) -> MutexGuard<'_, f64> {
        self.whole().unrefined().partition_seconds.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
