//! Halo exchanges between devices, made ready for many repeats.

use std::cell::{Ref, RefCell};

use halogrid_comm::{Result, Scatter};

use super::buffer::Storage;
use super::{Buffer, Device, Memory, Real, VectorOps};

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
    Direct(Vec<Target<T>>),
}

struct Target<T> {
    rank: usize,
    entries: Buffer<u32>,
    places: Buffer<u32>,
    ghosts: Buffer<T>,
}

impl<T: Real> Exchange<T> {
    /// For `count` ghosts of up to `width` values each. Collective.
    pub fn new(device: &Device, scatter: &Scatter, count: usize, width: usize) -> Result<Self> {
        let ghosts = device.zeros(count * width)?;
        let path = match Self::targets(device, scatter, &ghosts)? {
            Some(targets) => Path::Direct(targets),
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
    fn targets(device: &Device, scatter: &Scatter, ghosts: &Buffer<T>) -> Result<Option<Vec<Target<T>>>> {
        let Scatter { comm, outgoing, incoming, .. } = scatter;
        let (Storage::Gpu(ghosts), true) = (&ghosts.0, device.is_shared_by(comm)) else { return Ok(None) };
        let Some(all_ghosts) = comm.all_gather_clones(ghosts.clone())? else { return Ok(None) };
        incoming.lists().try_for_each(|(rank, places)| comm.send_slice(rank, places))?;
        let target = |(rank, entries): (usize, &[u32])| {
            let (places, ghosts) = (comm.receive_vec(rank)?, Buffer::on_gpu(all_ghosts[rank].clone()));
            Ok(Target { rank, entries: device.upload(entries)?, places: device.upload(&places)?, ghosts })
        };
        outgoing.lists().map(target).collect::<Result<_>>().map(Some)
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
            Path::Direct(targets) => {
                // The first message says that all uses of the old ghosts are in the queue, the second that the new ones
                // are.
                incoming.lists().try_for_each(|(rank, _)| comm.send(rank, &()))?;
                for Target { rank, entries, places, ghosts } in targets {
                    comm.receive::<()>(*rank)?;
                    device.scatter(x, Some(entries), Some(places), width, 0.0, ghosts)?;
                    comm.send(*rank, &())?;
                }
                meanwhile()?;
                incoming.lists().try_for_each(|(rank, _)| comm.receive::<()>(rank))?;
            }
        }
        Ok(self.ghosts.borrow())
    }

    /// The ghost values of a vector.
    pub fn ghosts_of<X: Real>(&self, x: &Buffer<X>) -> Result<Ref<'_, Buffer<T>>> {
        self.fetch(x, 1, || Ok(()))
    }
}
