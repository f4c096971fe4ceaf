//! Copies from and to a caller's memory, which may be the host's or a CUDA device's.
#![allow(unsafe_code)]

use halogrid_comm::Result;
use halogrid_linalg::Cpu;
use halogrid_linalg::backend::{Counted, Element, Memory};

use crate::driver::{Handle, Holder};
use crate::memory::Buffer;
use crate::{Gpu, Interface};

/// A device that takes and gives arrays by address. A copy of a device's memory, or of pinned host
/// memory, waits for the caller's own work on the GPU. Any copy is complete when it returns. Between
/// CUDA's memory and a CUDA device it stays off the host.
pub trait Foreign: Memory {
    /// # Safety
    ///
    /// Unless `count` is zero, `source` is aligned and has that many elements.
    unsafe fn import<T: Element>(&self, source: *const T, count: usize) -> Result<Self::Buffer<T>>;

    /// # Safety
    ///
    /// Unless the buffer is empty, `target` is aligned and has room for it.
    unsafe fn export<T: Element>(&self, buffer: &Self::Buffer<T>, target: *mut T) -> Result<()>;
}

impl Foreign for Cpu {
    unsafe fn import<T: Element>(&self, source: *const T, count: usize) -> Result<Vec<T>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        // SAFETY: the caller's contract; the vector has the size of the copy.
        unsafe {
            let Some(holder) = Holder::of(source)? else {
                return self.upload(std::slice::from_raw_parts(source, count));
            };
            let mut values = bytemuck::zeroed_vec::<T>(count);
            holder.read(source as _, bytemuck::cast_slice_mut(&mut values))?;
            Ok(values)
        }
    }

    unsafe fn export<T: Element>(&self, values: &Vec<T>, target: *mut T) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        unsafe {
            let Some(holder) = Holder::of(target)? else {
                values.as_ptr().copy_to_nonoverlapping(target, values.len());
                return Ok(());
            };
            holder.write(bytemuck::cast_slice(values), target as _)
        }
    }
}

impl Gpu {
    /// A CUDA device's handles are addresses, so it can copy from and to the caller's.
    unsafe fn copy_foreign(&self, holder: Holder, source: Handle, target: Handle, bytes: usize) -> Result<()> {
        holder.wait()?;
        let mut state = self.active()?;
        // SAFETY: the callers pass the addresses of this many bytes.
        unsafe { state.driver.copy(source, 0..bytes, target, 0) }?;
        state.driver.synchronize()
    }

    fn is_cuda(&self) -> bool {
        self.state().driver.description().card.interface == Interface::Cuda
    }
}

impl Foreign for Gpu {
    unsafe fn import<T: Element>(&self, source: *const T, count: usize) -> Result<Buffer<T>> {
        // SAFETY: the caller's contract; the buffer has the size of the copy.
        unsafe {
            match Holder::of(source)? {
                None if count > 0 => self.upload(std::slice::from_raw_parts(source, count)),
                Some(holder) if self.is_cuda() => {
                    let buffer = self.unset(count)?;
                    if let Some(memory) = &buffer.memory {
                        self.copy_foreign(holder, source as _, memory.handle, memory.bytes)?;
                    }
                    Ok(buffer)
                }
                _ => self.upload(&Cpu.import(source, count)?),
            }
        }
    }

    unsafe fn export<T: Element>(&self, buffer: &Buffer<T>, target: *mut T) -> Result<()> {
        let Some(memory) = &buffer.memory else { return Ok(()) };
        // SAFETY: the caller's contract.
        unsafe {
            match Holder::of(target)? {
                None => {
                    let bytes = std::slice::from_raw_parts_mut(target.cast(), buffer.count() * size_of::<T>());
                    self.active()?.driver.read(memory.handle, bytes)
                }
                Some(holder) if self.is_cuda() => self.copy_foreign(holder, memory.handle, target as _, memory.bytes),
                Some(_) => Cpu.export(&self.download(buffer)?, target),
            }
        }
    }
}
