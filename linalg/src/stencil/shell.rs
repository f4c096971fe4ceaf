//! The ghosts of a brick: the layer of points around it.

use halogrid_comm::{Brick, BrickLayout, Result};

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

/// Which points the ghosts of a brick are.
pub(super) struct ShellLayout {
    bricks: BrickLayout,
    /// See [`Shell::starts`].
    pub(super) starts: [u32; 27],
    /// Those that exist, each with its number.
    pub(super) parts: Vec<(usize, Brick)>,
    count: usize,
}

/// Brings a vector's [`Shell`]. There is none if the box is one brick.
pub(super) struct ShellExchange<T>(Option<(Buffer<u32>, Exchange<T>)>);

impl ShellLayout {
    pub(super) fn new(bricks: &BrickLayout) -> Self {
        let mut shell = Self { bricks: bricks.clone(), starts: [NO_PART; 27], parts: Vec::new(), count: 0 };
        let (own, whole) = (bricks.own(), bricks.shape());
        for (number, sides) in (Brick { origin: [0; 3], shape: [3; 3] }).points().enumerate() {
            let mut part = own;
            for axis in (0..3).filter(|&axis| sides[axis] != 1) {
                let after = own.origin[axis] + own.shape[axis];
                part.origin[axis] = if sides[axis] == 0 { own.origin[axis].wrapping_sub(1) } else { after };
                part.shape[axis] = 1;
            }
            if own.volume() > 0 && sides != [1; 3] && (0..3).all(|axis| part.origin[axis] < whole[axis]) {
                shell.starts[number] = shell.count as u32;
                shell.parts.push((number, part));
                shell.count += part.volume();
            }
        }
        shell
    }

    /// Only the six faces, which are all that a product needs. Collective.
    pub(super) fn faces<T: Real>(&self, device: &Device) -> Result<ShellExchange<T>> {
        self.exchange(device, |part| [4, 10, 12, 14, 16, 22].contains(&part))
    }

    /// With the edges and the corners. Collective.
    pub(super) fn whole<T: Real>(&self, device: &Device) -> Result<ShellExchange<T>> {
        self.exchange(device, |_| true)
    }

    fn exchange<T: Real>(&self, device: &Device, is_wanted: fn(usize) -> bool) -> Result<ShellExchange<T>> {
        if self.bricks.count() == 1 {
            return Ok(ShellExchange(None));
        }
        let wanted = self.parts.iter().filter(|&&(number, _)| is_wanted(number));
        let boxes = Vec::from_iter(wanted.map(|&(number, part)| (self.starts[number] as usize, part)));
        let exchange = Exchange::new(device, &self.bricks.scatter(&boxes)?, self.count, 1)?;
        Ok(ShellExchange(Some((device.upload(&self.starts)?, exchange))))
    }
}

impl<T: Real> ShellExchange<T> {
    /// Runs `work` with the shell of `x`.
    pub(super) fn with<R>(&self, x: &Buffer<T>, work: impl FnOnce(Option<Shell<T>>) -> Result<R>) -> Result<R> {
        let Some((starts, exchange)) = &self.0 else { return work(None) };
        work(Some(Shell { starts, values: &*exchange.ghosts_of(x)? }))
    }
}
