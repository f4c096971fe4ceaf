//! Halo exchanges between devices, made ready for many repeats.

use std::cell::{Ref, RefCell};
use std::ops::Range;

use halogrid_comm::{Result, Scatter, ensure_input};
use halogrid_gpu::{Array, Gpu, launch, per_item};

use super::buffer::Storage;
use super::{Buffer, Device, Memory, Real, VectorOps};
use crate::gpu::Program;

/// Brings the entries that a [`Scatter`] names into a buffer of ghost values, in precision `T`. It allocates no
/// device memory after it is made.
pub struct Exchange<T> {
    device: Device,
    scatter: Scatter,
    path: RefCell<Path<T>>,
    ghosts: RefCell<Buffer<T>>,
}

enum Path<T> {
    /// The outgoing values are gathered at the start of `staging`, and the incoming ones arrive behind them.
    Messages { outgoing: Buffer<u32>, arrivals: Buffer<u32>, places: Buffer<u32>, staging: Buffer<T> },
    /// The ranks share a queue, so each writes into the others' ghosts. Messages only put the launches in order.
    Direct(Gpu, Vec<Targets<T>>),
}

/// Up to four ranks, to which one launch writes.
struct Targets<T> {
    ranks: Vec<usize>,
    ghosts: [Option<Array<T>>; 4],
    entries: Buffer<u32>,
    /// The top two bits tell in which of the `ghosts`.
    places: Buffer<u32>,
}

impl<T: Real> Exchange<T> {
    /// For `count` ghosts of up to `width` values each. Collective.
    pub fn new(device: &Device, scatter: &Scatter, count: usize, width: usize) -> Result<Self> {
        ensure_input!(count <= 1 << 30, "a rank would have {count} ghosts, and the limit is 2³⁰; use more ranks");
        let ghosts = device.zeros(count * width)?;
        let path = match Self::direct(device, scatter, &ghosts)? {
            Some(path) => path,
            None => {
                let [sent, received] = [&scatter.outgoing, &scatter.incoming].map(|route| route.indices.len());
                Path::Messages {
                    outgoing: device.upload(&scatter.outgoing.indices)?,
                    arrivals: device.upload(&Vec::from_iter(sent as u32..(sent + received) as u32))?,
                    places: device.upload(&scatter.incoming.indices)?,
                    staging: device.zeros((sent + received) * width)?,
                }
            }
        };
        Ok(Self { device: device.clone(), scatter: scatter.clone(), path: path.into(), ghosts: ghosts.into() })
    }

    /// `None` unless the ranks share a queue.
    fn direct(device: &Device, scatter: &Scatter, ghosts: &Buffer<T>) -> Result<Option<Path<T>>> {
        let Scatter { comm, outgoing, incoming, .. } = scatter;
        let (Storage::Gpu(ghosts), true) = (&ghosts.0, device.is_shared_by(comm)) else { return Ok(None) };
        let Some(all_ghosts) = comm.all_gather_clones(ghosts.clone())? else { return Ok(None) };
        incoming.lists().try_for_each(|(rank, places)| comm.send_slice(rank, places))?;
        let targets = |parts: &[(usize, Range<usize>)]| {
            let (ranks, mut places) = (Vec::from_iter(parts.iter().map(|part| part.0)), Vec::new());
            for (which, &rank) in (0..).zip(&ranks) {
                places.extend(comm.receive_vec::<u32>(rank)?.into_iter().map(|place| which << 30 | place));
            }
            let entries = device.upload(&outgoing.indices[parts[0].1.start..][..places.len()])?;
            let ghosts = [0, 1, 2, 3].map(|which| ranks.get(which).map(|&rank| all_ghosts[rank].clone()));
            Ok(Targets { ranks, ghosts, entries, places: device.upload(&places)? })
        };
        Ok(Some(Path::Direct(ghosts.gpu().clone(), outgoing.parts.chunks(4).map(targets).collect::<Result<_>>()?)))
    }

    /// The ghost values of `x`, whose entries have `width` values. `meanwhile` runs while they travel. Call it inside
    /// [`Comm::together`](halogrid_comm::Comm::together).
    pub fn fetch<X: Real>(
        &self,
        x: &Buffer<X>,
        width: usize,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<Ref<'_, Buffer<T>>> {
        let Self { device, scatter: scatter @ Scatter { comm, incoming, outgoing, .. }, .. } = self;
        match &mut *self.path.borrow_mut() {
            _ if incoming.parts.is_empty() && outgoing.parts.is_empty() => meanwhile()?,
            Path::Messages { outgoing, arrivals, places, staging } => {
                device.scatter(x, Some(outgoing), None, width, 0.0, staging)?;
                match &mut staging.0 {
                    Storage::Host(values) => scatter.exchange(values, width, meanwhile)?,
                    Storage::Gpu(array) => array.exchange(scatter, width, meanwhile)?,
                }
                device.scatter(staging, Some(arrivals), Some(places), width, 0.0, &mut self.ghosts.borrow_mut())?;
            }
            Path::Direct(gpu, targets) => {
                // The first message says that all uses of the old ghosts are in the queue, the second that the new ones
                // are.
                incoming.lists().try_for_each(|(rank, _)| comm.send(rank, &()))?;
                for Targets { ranks, ghosts, entries, places } in targets {
                    ranks.iter().try_for_each(|&rank| comm.receive::<()>(rank))?;
                    let (count, program) = (entries.len(), Program::vector::<X, T>());
                    launch!(gpu, program, per_item(count * width).early(); scatter_to_four(
                        count as u64, width, x, entries, places, ghosts,
                    ))?;
                    ranks.iter().try_for_each(|&rank| comm.send(rank, &()))?;
                }
                meanwhile()?;
                incoming.lists().try_for_each(|(rank, _)| comm.receive::<()>(rank))?;
            }
        }
        Ok(self.ghosts.borrow())
    }

    /// `x` followed by its ghost values, in the width that the exchange was made for.
    pub fn extended(&self, x: Buffer<T>, width: usize) -> Result<Buffer<T>> {
        let ghosts = self.fetch(&x, width, || Ok(()))?;
        if ghosts.is_empty() {
            return Ok(x);
        }
        let mut joined = self.device.unset(x.len() + ghosts.len())?;
        joined.copy_from(0, &x, 0..x.len())?;
        joined.copy_from(x.len(), &ghosts, 0..ghosts.len()).map(|()| joined)
    }

    /// The ghost values of a vector.
    pub fn ghosts_of<X: Real>(&self, x: &Buffer<X>) -> Result<Ref<'_, Buffer<T>>> {
        self.fetch(x, 1, || Ok(()))
    }
}
