//! Moving a vector's entries to other ranks and places.

use halogrid_comm::{Halo, Layout, Result};

use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, Exchange, Real, Vector};

/// `yₖ ← x[idₖ]`, for the global ids that a rank has listed.
pub(crate) struct Redistribution<T> {
    device: Device,
    width: usize,
    exchange: Exchange<T>,
    /// For the entries that stay on their rank, and for those that come: where they are, and where they go.
    own: [Buffer<u32>; 2],
    ghosts: [Buffer<u32>; 2],
}

impl<T: Real> Redistribution<T> {
    /// For entries of `width` values. Collective.
    pub(crate) fn new(device: &Device, from: &Layout, ids: &[u64], width: usize) -> Result<Self> {
        let (halo, owned) = (Halo::covering(from, ids.iter().copied())?, from.owned_len() as u32);
        let (mut own, mut ghosts) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
        for (slot, place) in ids.iter().filter_map(|&id| halo.slot(id)).zip(0..) {
            let ([sources, places], first) = if slot < owned { (&mut own, 0) } else { (&mut ghosts, owned) };
            sources.push(slot - first);
            places.push(place);
        }
        let upload =
            |[sources, places]: [Vec<u32>; 2]| Result::<_>::Ok([device.upload(&sources)?, device.upload(&places)?]);
        let exchange = Exchange::new(device, halo.scatter(), halo.ghosts().len(), width)?;
        Ok(Self { device: device.clone(), width, exchange, own: upload(own)?, ghosts: upload(ghosts)? })
    }

    pub(crate) fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let place = |values: &Vector<T>, [from, to]: &[Buffer<u32>; 2], y: &mut Vector<T>| {
            self.device.scatter(values, Some(from), Some(to), self.width, 0.0, y)
        };
        let ghosts = self.exchange.fetch(x, self.width, || place(x, &self.own, y))?;
        place(&ghosts, &self.ghosts, y)
    }
}
