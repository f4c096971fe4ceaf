//! The drivers' error codes, as messages with a cure.

use cudarc::driver::result::DriverError;
use cudarc::driver::sys::CUresult as Cu;
use halogrid_comm::{Cause, Result};
use opencl3::error_codes::{self as cl, ClError};

use crate::Interface;

pub(super) trait Explain<T> {
    fn during(self, action: &str) -> Result<T>;
}

pub(super) trait Fault {
    const INTERFACE: Interface;
    fn cause(&self) -> String;
    fn cure(&self) -> Option<&'static str>;
}

impl<T, F: Fault> Explain<T> for Result<T, F> {
    fn during(self, action: &str) -> Result<T> {
        self.map_err(|fault| {
            let cure = fault.cure().map_or(String::new(), |cure| format!("; {cure}"));
            Cause::Device.error(format!("{} failed to {action}: {}{cure}", F::INTERFACE, fault.cause()))
        })
    }
}

impl Fault for DriverError {
    const INTERFACE: Interface = Interface::Cuda;

    fn cause(&self) -> String {
        self.error_string().map_or_else(|_| format!("error {}", self.0 as u32), |text| text.to_string_lossy().into())
    }

    fn cure(&self) -> Option<&'static str> {
        Some(match self.0 {
            Cu::CUDA_ERROR_STUB_LIBRARY => "take the toolkit's folder `stubs` out of LD_LIBRARY_PATH",
            Cu::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH | Cu::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
                "libcuda does not fit the kernel's module: restart after an update, or take the folder `compat` out \
                 of the loader's path"
            }
            Cu::CUDA_ERROR_SYSTEM_NOT_READY => "start the service nvidia-fabricmanager",
            Cu::CUDA_ERROR_DEVICE_UNAVAILABLE => "another process has the GPU to itself: run one rank on each, or MPS",
            Cu::CUDA_ERROR_INVALID_IMAGE
            | Cu::CUDA_ERROR_NO_BINARY_FOR_GPU
            | Cu::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
                "set HALOGRID_NVRTC to an NVRTC that is no newer than the driver"
            }
            Cu::CUDA_ERROR_LAUNCH_TIMEOUT => "use a GPU that drives no screen",
            Cu::CUDA_ERROR_UNKNOWN | Cu::CUDA_ERROR_ECC_UNCORRECTABLE => "see whether nvidia-smi finds the GPU well",
            _ => return None,
        })
    }
}

impl Fault for ClError {
    const INTERFACE: Interface = Interface::OpenCl;

    fn cause(&self) -> String {
        self.to_string()
    }

    fn cure(&self) -> Option<&'static str> {
        Some(match self.0 {
            // A buffer may get its memory only when it is first used.
            cl::CL_MEM_OBJECT_ALLOCATION_FAILURE | cl::CL_OUT_OF_RESOURCES | cl::CL_OUT_OF_HOST_MEMORY => {
                "the memory may be full: solve a smaller problem, or use more devices"
            }
            cl::CL_INVALID_BUFFER_SIZE => "one array is larger than the device allows, so run more ranks, even on it",
            cl::CL_DEVICE_NOT_AVAILABLE => "another process has the device to itself: run one rank on each",
            _ => return None,
        })
    }
}
