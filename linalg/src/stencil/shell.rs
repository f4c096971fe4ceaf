//! The ghosts of a brick: the layer of points around it.

use halogrid_comm::{Brick, BrickLayout, Halo, Result, Scatter};

use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, Exchange, Real};

/// The start of a part that lies beyond a wall.
pub(crate) const NO_PART: u32 = u32::MAX;

/// Values on the 26 faces, edges and corners around a brick. Each of these parts is a box of its own.
#[derive(Clone, Copy)]
pub struct Shell<'a, T> {
    /// Where part `a + 3b + 9c` starts in `values`, if it exists. Along x, `a` is 0 before the brick, 1 beside it and 2
    /// after it; `b` and `c` are the same along y and z.
    pub starts: &'a Buffer<u32>,
    /// The parts, one after another.
    pub values: &'a Buffer<T>,
}

/// Where the ghosts of a brick come from.
pub(super) struct ShellLayout {
    device: Device,
    pub(super) halo: Halo,
    starts: [u32; 27],
    scatter: Scatter,
    is_split: bool,
}

/// Brings a vector's [`Shell`]. There is none if the box is one brick.
pub(super) struct ShellExchange<T>(Option<(Buffer<u32>, Exchange<T>)>);

impl ShellLayout {
    /// Collective.
    pub(super) fn new(device: &Device, bricks: &BrickLayout) -> Result<Self> {
        let (own, whole, mut starts, mut ids) = (bricks.own(), bricks.shape(), [NO_PART; 27], Vec::new());
        for (start, sides) in starts.iter_mut().zip(Brick { origin: [0; 3], shape: [3; 3] }.points()) {
            let mut part = own;
            for axis in (0..3).filter(|&axis| sides[axis] != 1) {
                let after = own.origin[axis] + own.shape[axis];
                part.origin[axis] = if sides[axis] == 0 { own.origin[axis].wrapping_sub(1) } else { after };
                part.shape[axis] = 1;
            }
            if own.volume() > 0 && sides != [1; 3] && (0..3).all(|axis| part.origin[axis] < whole[axis]) {
                *start = ids.len() as u32;
                ids.extend(part.points().map(|point| bricks.id(point)));
            }
        }
        let halo = Halo::covering(bricks.layout(), ids)?;
        Ok(Self { device: device.clone(), scatter: halo.scatter().clone(), halo, starts, is_split: bricks.count() > 1 })
    }

    /// Only the six faces, which are all that a product needs. Collective.
    pub(super) fn faces(&self) -> Result<Self> {
        const FACES: [usize; 6] = [4, 10, 12, 14, 16, 22];
        let parts = Vec::from_iter((0..27).filter(|&part| self.starts[part] != NO_PART));
        let part_of = |ghost: usize| parts[parts.partition_point(|&part| self.starts[part] as usize <= ghost) - 1];
        let scatter = self.scatter.subset(|ghost| FACES.contains(&part_of(ghost)))?;
        Ok(Self { device: self.device.clone(), halo: self.halo.clone(), scatter, ..*self })
    }

    /// See [`Shell::starts`].
    pub(super) fn starts(&self) -> Result<Buffer<u32>> {
        self.device.upload(&self.starts)
    }

    /// Collective.
    pub(super) fn exchange<T: Real>(&self) -> Result<ShellExchange<T>> {
        let exchange =
            || Ok((self.starts()?, Exchange::new(&self.device, &self.scatter, self.halo.ghosts().len(), 1)?));
        self.is_split.then(exchange).transpose().map(ShellExchange)
    }
}

impl<T: Real> ShellExchange<T> {
    /// Runs `work` with the shell of `x`.
    pub(super) fn with<R>(&self, x: &Buffer<T>, work: impl FnOnce(Option<Shell<T>>) -> Result<R>) -> Result<R> {
        let Some((starts, exchange)) = &self.0 else { return work(None) };
        work(Some(Shell { starts, values: &*exchange.ghosts_of(x)? }))
    }
}
