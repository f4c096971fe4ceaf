//! Sends each rank its part of a whole mesh, on every level.

mod part;
mod split;

use std::sync::{MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use halogrid_comm::{Comm, Result};
use rayon::ThreadPoolBuilder;
use tracing::dispatcher;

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
        let ranks = comm.size();
        let splits = match &whole {
            Some(whole) => with_threads_of_node(comm, || Split::all_levels(whole, ranks))?,
            None => Vec::new(),
        };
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

/// Runs `work` of rank 0, for which the other ranks wait, with the threads of all on its node. It takes no more than
/// the cores to which it is bound.
pub(crate) fn with_threads_of_node<T: Send>(comm: &Comm, work: impl FnOnce() -> T + Send) -> T {
    let own = rayon::current_num_threads();
    let threads = thread::available_parallelism().map_or(own, |cores| cores.get().min(own * comm.node_size()));
    if threads <= own {
        return work();
    }
    let Ok(pool) = ThreadPoolBuilder::new().num_threads(threads).build() else { return work() };
    // The caller may listen to the warnings of its own thread alone.
    let listener = dispatcher::get_default(Clone::clone);
    pool.install(|| dispatcher::with_default(&listener, work))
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
