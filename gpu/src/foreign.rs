//! Copies from and to a caller's memory, which may be the host's or a CUDA device's.
//!
//! A copy of a device's memory, or of pinned host memory, waits for the caller's own work on the GPU. Any copy is
//! complete when it returns. Between CUDA's memory and a CUDA device it stays off the host.
#![allow(unsafe_code)]

use std::slice;

use halogrid_comm::Result;
use rayon::prelude::*;

use crate::driver::{Handle, Holder};
use crate::{Array, Element, Gpu, Interface};

/// A copy on the host of a caller's array.
///
/// # Safety
///
/// Unless `count` is zero, `source` is aligned and has that many elements.
pub unsafe fn import_to_host<T: Element>(source: *const T, count: usize) -> Result<Vec<T>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: the caller's contract; the vector has the size of the copy.
    unsafe {
        let Some(holder) = Holder::of(source)? else {
            return Ok(slice::from_raw_parts(source, count).par_iter().with_min_len(1 << 10).copied().collect());
        };
        let mut values = bytemuck::zeroed_vec::<T>(count);
        holder.read(source as _, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

/// Copies the host's `values` to a caller's array.
///
/// # Safety
///
/// Unless there are none, `target` is aligned and has room for them.
pub unsafe fn export_from_host<T: Element>(values: &[T], target: *mut T) -> Result<()> {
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

impl<T: Element> Array<T> {
    /// A copy of a caller's array.
    ///
    /// # Safety
    ///
    /// That of [`import_to_host`].
    pub unsafe fn import(gpu: &Gpu, source: *const T, count: usize) -> Result<Self> {
        // SAFETY: the caller's contract; the array has the size of the copy.
        unsafe {
            match Holder::of(source)? {
                None if count > 0 => Self::upload(gpu, slice::from_raw_parts(source, count)),
                Some(holder) if gpu.is_cuda() => {
                    let array = Self::unset(gpu, count)?;
                    if let Some(memory) = &array.memory {
                        gpu.copy_foreign(holder, source as _, memory.handle, memory.bytes)?;
                    }
                    Ok(array)
                }
                _ => Self::upload(gpu, &import_to_host(source, count)?),
            }
        }
    }

    /// Copies it to a caller's array.
    ///
    /// # Safety
    ///
    /// That of [`export_from_host`].
    pub unsafe fn export(&self, target: *mut T) -> Result<()> {
        let (gpu, Some(memory)) = (self.gpu(), &self.memory) else { return Ok(()) };
        // SAFETY: the caller's contract.
        unsafe {
            match Holder::of(target)? {
                None => self.read(slice::from_raw_parts_mut(target, self.count())),
                Some(holder) if gpu.is_cuda() => gpu.copy_foreign(holder, memory.handle, target as _, memory.bytes),
                Some(_) => export_from_host(&self.download()?, target),
            }
        }
    }
}
