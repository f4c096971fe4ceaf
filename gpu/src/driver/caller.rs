//! The calling program's own use of CUDA: where its arrays are, and waiting for its work on them.
//!
//! These calls go to `libcuda.so.1`, as those of CUDA's runtime do. cudarc prefers `libcuda.so`, which may be a
//! toolkit's stub: that knows no address, so a device's memory would pass for the host's.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::{CUcontext, CUmemorytype, CUpointer_attribute, CUresult};
use halogrid_comm::{Cause, Result};
use libloading::Library;

static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: loading the driver runs only NVIDIA's own initializers.
    ["libcuda.so.1", "libcuda.so"].into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
});

/// `call!(function(argument => type, ...))` gives the status as a `Result`. The types must be those in `cuda.h`.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> CUresult;
        let function = DRIVER.as_ref().and_then(|driver| driver.get::<Function>(stringify!($name)).ok());
        checked(function.map_or(CUresult::CUDA_ERROR_NOT_FOUND, |function| function($($argument),*)))
    }};
}

fn checked(status: CUresult) -> Result<()> {
    status
        .result()
        .map_err(|error| Cause::Device.error(format!("CUDA failed to copy the caller's array: {:?}", error.0)))
}

/// The number of the CUDA device that this thread has chosen, if it has.
pub fn current_cuda_device() -> Option<usize> {
    let mut device = 0;
    // SAFETY: the driver writes one number.
    unsafe { call!(cuCtxGetDevice(&mut device => *mut c_int)) }.ok().map(|()| device as usize)
}

/// A number that the driver keeps for an address. It knows only the memory that it has allocated or pinned.
fn attribute<T>(address: *const T, what: CUpointer_attribute) -> Option<c_int> {
    let mut number = 0;
    // SAFETY: the driver writes one number; it does not follow the address.
    unsafe {
        call!(cuPointerGetAttribute(&mut number => *mut c_int, what => CUpointer_attribute, address as u64 => u64))
    }
    .ok()
    .map(|()| number)
}

/// Waits for the work in all streams of this thread's context.
fn wait() -> Result<()> {
    // SAFETY: it has no arguments, and fails if there is no context.
    unsafe { call!(cuCtxSynchronize()) }
}

/// The CUDA device that a caller's array belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Holder(c_int);

impl Holder {
    /// The device whose memory holds an array. `None` if the host's does, and may be read and written now.
    ///
    /// Copies to and from pinned host memory are only queued when the caller's call returns, so this waits for them:
    /// on the device that pinned it, and on that of this thread.
    pub(crate) fn of<T>(address: *const T) -> Result<Option<Self>> {
        let Some(kind) = attribute(address, CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE) else {
            return Ok(None);
        };
        let holder = attribute(address, CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL).map(Self);
        if kind == CUmemorytype::CU_MEMORYTYPE_DEVICE as c_int {
            return Ok(holder);
        }
        if current_cuda_device().is_some() {
            wait()?;
        }
        if let Some(holder) = holder {
            holder.wait()?;
        }
        Ok(None)
    }

    /// Waits until all its streams are idle.
    pub(crate) fn wait(self) -> Result<()> {
        self.as_current(wait)
    }

    /// Copies once all its streams are idle, and waits for that too.
    ///
    /// # Safety
    ///
    /// `source` is in this device's memory, and has as many bytes as `target`.
    pub(crate) unsafe fn read(self, source: u64, target: &mut [u8]) -> Result<()> {
        let (bytes, target) = (target.len(), target.as_mut_ptr().cast());
        self.as_current(|| {
            wait()?;
            // SAFETY: the caller's contract.
            unsafe { call!(cuMemcpyDtoH_v2(target => *mut c_void, source => u64, bytes => usize)) }
        })
    }

    /// The same in the other direction.
    ///
    /// # Safety
    ///
    /// `target` is in this device's memory, and has room for `source`.
    pub(crate) unsafe fn write(self, source: &[u8], target: u64) -> Result<()> {
        let (bytes, source) = (source.len(), source.as_ptr().cast());
        self.as_current(|| {
            wait()?;
            // SAFETY: the caller's contract.
            unsafe { call!(cuMemcpyHtoD_v2(target => u64, source => *const c_void, bytes => usize)) }?;
            wait()
        })
    }

    /// Only the current context can be waited for, and this thread may have none, or that of another device.
    fn as_current(self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (mut device, mut context) = (0, std::ptr::null_mut());
        // SAFETY: the driver has named this device, so it is there. The context is popped and released once.
        unsafe {
            call!(cuDeviceGet(&mut device => *mut c_int, self.0 => c_int))?;
            call!(cuDevicePrimaryCtxRetain(&mut context => *mut CUcontext, device => c_int))?;
            let worked = call!(cuCtxPushCurrent_v2(context => CUcontext))
                .and_then(|()| work().and(call!(cuCtxPopCurrent_v2(&mut context => *mut CUcontext))));
            worked.and(call!(cuDevicePrimaryCtxRelease_v2(device => c_int)))
        }
    }
}
