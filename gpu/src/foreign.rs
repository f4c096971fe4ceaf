//! Copies from and to a caller's memory, which may be the host's or a CUDA device's.
#![allow(unsafe_code)]

use std::sync::LazyLock;

use cudarc::driver::sys;
use halogrid_comm::{Error, Result};
use halogrid_linalg::Cpu;
use halogrid_linalg::backend::{Counted, Element, Memory};

use crate::driver::Handle;
use crate::memory::Buffer;
use crate::{Gpu, Interface};

/// A device that takes and gives arrays by address. A copy waits for the caller's own work on the
/// GPU, and is complete when it returns. Between CUDA's memory and a CUDA device it stays off the host.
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

// SAFETY: this only tries to load NVIDIA's driver. Without it, cudarc would panic at the first call.
static HAS_DRIVER: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });

/// The number of the CUDA device that this thread has chosen, if it has.
pub fn current_cuda_device() -> Option<usize> {
    let mut device = 0;
    // SAFETY: the driver is there, and writes one number.
    (*HAS_DRIVER && unsafe { sys::cuCtxGetDevice(&mut device) }.result().is_ok()).then_some(device as usize)
}

/// The driver knows no other address than those that it gave out.
fn is_on_device<T>(address: *const T) -> bool {
    let (mut kind, what) = (0_u32, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    // SAFETY: the driver is there, and writes one number; it does not follow the address.
    let is_known = *HAS_DRIVER
        && unsafe { sys::cuPointerGetAttribute((&raw mut kind).cast(), what, address as _) }.result().is_ok();
    is_known && kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32
}

fn checked(status: sys::CUresult) -> Result<()> {
    status.result().map_err(|error| Error::System(format!("CUDA failed to copy the caller's array: {:?}", error.0)))
}

/// Waits for all streams of the current context.
fn wait_for_caller() -> Result<()> {
    // SAFETY: it is only called for an address that the driver knows, so the driver is there.
    checked(unsafe { sys::cuCtxSynchronize() })
}

impl Foreign for Cpu {
    unsafe fn import<T: Element>(&self, source: *const T, count: usize) -> Result<Vec<T>> {
        // SAFETY: the caller's contract; the vector has the size of the copy.
        unsafe {
            if count == 0 || !is_on_device(source) {
                return self.upload(if count == 0 { &[] } else { std::slice::from_raw_parts(source, count) });
            }
            let mut values = bytemuck::zeroed_vec::<T>(count);
            wait_for_caller()?;
            checked(sys::cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), source as _, count * size_of::<T>()))
                .map(|()| values)
        }
    }

    unsafe fn export<T: Element>(&self, values: &Vec<T>, target: *mut T) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            if values.is_empty() || !is_on_device(target) {
                values.as_ptr().copy_to_nonoverlapping(target, values.len());
                return Ok(());
            }
            wait_for_caller()?;
            checked(sys::cuMemcpyHtoD_v2(target as _, values.as_ptr().cast(), size_of_val(&values[..])))?;
        }
        wait_for_caller()
    }
}

impl Gpu {
    /// A CUDA device's handles are addresses, so it can copy from and to the caller's.
    unsafe fn copy_foreign(&self, source: Handle, target: Handle, bytes: usize) -> Result<()> {
        let mut state = self.active()?;
        wait_for_caller()?;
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
            if count > 0 && !is_on_device(source) {
                return self.upload(std::slice::from_raw_parts(source, count));
            }
            let buffer = self.unset(count)?;
            match &buffer.memory {
                Some(memory) if self.is_cuda() => {
                    self.copy_foreign(source as _, memory.handle, memory.bytes).map(|()| buffer)
                }
                _ => self.upload(&Cpu.import(source, count)?),
            }
        }
    }

    unsafe fn export<T: Element>(&self, buffer: &Buffer<T>, target: *mut T) -> Result<()> {
        let Some(memory) = &buffer.memory else { return Ok(()) };
        // SAFETY: the caller's contract.
        unsafe {
            if !is_on_device(target) {
                let bytes = std::slice::from_raw_parts_mut(target.cast(), buffer.count() * size_of::<T>());
                self.active()?.driver.read(memory.handle, bytes)
            } else if self.is_cuda() {
                self.copy_foreign(memory.handle, target as _, memory.bytes)
            } else {
                Cpu.export(&self.download(buffer)?, target)
            }
        }
    }
}
