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

/// A number that the driver keeps for an address. It knows no other addresses than those that it gave out.
fn attribute<T>(address: *const T, what: sys::CUpointer_attribute) -> Option<u32> {
    let mut number = 0;
    // SAFETY: the driver is there, and writes one number; it does not follow the address.
    let ask = || unsafe { sys::cuPointerGetAttribute((&raw mut number).cast(), what, address as _) }.result().ok();
    HAS_DRIVER.then(ask).flatten().map(|()| number)
}

/// The CUDA device whose memory holds a caller's array.
#[derive(Clone, Copy)]
struct Holder(i32);

impl Holder {
    fn of<T>(address: *const T) -> Option<Self> {
        use sys::CUpointer_attribute::{CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
        let on_device = sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
        attribute(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE).filter(|&kind| kind == on_device)?;
        attribute(address, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL).map(|number| Self(number as i32))
    }

    /// Runs `copy` once all its streams are idle, and waits for that too. Only the current context
    /// can be waited for, and this thread may have none, or that of another device.
    fn when_idle(self, copy: impl FnOnce() -> sys::CUresult) -> Result<()> {
        let (mut device, mut context) = (0, std::ptr::null_mut());
        // SAFETY: the driver has named this device, so it is there. The context is popped and released once.
        unsafe {
            checked(sys::cuDeviceGet(&mut device, self.0))?;
            checked(sys::cuDevicePrimaryCtxRetain(&mut context, device))?;
            let copied = checked(sys::cuCtxPushCurrent_v2(context)).and_then(|()| {
                let wait = || checked(sys::cuCtxSynchronize());
                let copied = wait().and_then(|()| checked(copy())).and_then(|()| wait());
                copied.and(checked(sys::cuCtxPopCurrent_v2(&mut context)))
            });
            copied.and(checked(sys::cuDevicePrimaryCtxRelease_v2(device)))
        }
    }
}

fn checked(status: sys::CUresult) -> Result<()> {
    status.result().map_err(|error| Error::System(format!("CUDA failed to copy the caller's array: {:?}", error.0)))
}

impl Foreign for Cpu {
    unsafe fn import<T: Element>(&self, source: *const T, count: usize) -> Result<Vec<T>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        // SAFETY: the caller's contract; the vector has the size of the copy.
        unsafe {
            let Some(holder) = Holder::of(source) else {
                return self.upload(std::slice::from_raw_parts(source, count));
            };
            let mut values = bytemuck::zeroed_vec::<T>(count);
            holder
                .when_idle(|| sys::cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), source as _, count * size_of::<T>()))?;
            Ok(values)
        }
    }

    unsafe fn export<T: Element>(&self, values: &Vec<T>, target: *mut T) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            let Some(holder) = Holder::of(target).filter(|_| !values.is_empty()) else {
                values.as_ptr().copy_to_nonoverlapping(target, values.len());
                return Ok(());
            };
            holder.when_idle(|| sys::cuMemcpyHtoD_v2(target as _, values.as_ptr().cast(), size_of_val(&values[..])))
        }
    }
}

impl Gpu {
    /// A CUDA device's handles are addresses, so it can copy from and to the caller's.
    unsafe fn copy_foreign(&self, holder: Holder, source: Handle, target: Handle, bytes: usize) -> Result<()> {
        holder.when_idle(|| sys::CUresult::CUDA_SUCCESS)?;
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
            match Holder::of(source) {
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
            match Holder::of(target) {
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
