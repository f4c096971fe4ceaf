//! Listing the devices, and checking each against what the kernels need.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::result as cu;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use halogrid_comm::{Cause, Result};
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::ClError;
use opencl3::platform::{Platform, get_platforms};

use super::explain::Explain;
use crate::card::{Card, Interface, Kind};
use crate::program::GROUP_SIZE;

/// Older drivers lack some of the calls.
const OLDEST_DRIVER: [i32; 2] = [11, 6];
/// The teams of a warp must be able to go their own ways.
const OLDEST_CAPABILITY: i32 = 70;
/// The most local memory that a kernel declares, and the least that OpenCL 1.2 promises.
const LOCAL_BYTES: u64 = 32 << 10;

pub(crate) fn cuda_cards() -> Result<Vec<Card>> {
    // SAFETY: this only tries to load NVIDIA's driver. Without it, cudarc would panic below.
    if !unsafe { sys::is_culib_present() } {
        let cure = "there is an NVIDIA GPU, but no libcuda; install the driver's libraries, or start the container \
                    with `--gpus all` or `--nv`";
        return if Path::new("/dev/nvidiactl").exists() { Err(Cause::Device.error(cure)) } else { Ok(Vec::new()) };
    }
    match cu::init() {
        Err(error) if error.0 == CUresult::CUDA_ERROR_NO_DEVICE => return Ok(Vec::new()),
        started => started.during("start")?,
    }
    let version @ [major, minor] = driver_version()?;
    let card = |number: i32| {
        let device = cu::device::get(number).during("find the GPU")?;
        let capability = capability(device)?;
        let flaw = if version < OLDEST_DRIVER {
            Some(format!(
                "its driver is for CUDA {major}.{minor}; install version 510 or newer, or use --device opencl"
            ))
        } else if capability < OLDEST_CAPABILITY {
            Some(format!("it is sm_{capability}, and the kernels need sm_{OLDEST_CAPABILITY}; use --device opencl"))
        } else {
            let mode = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
            (mode == Ok(sys::CUcomputemode::CU_COMPUTEMODE_PROHIBITED as i32))
                .then(|| "its compute mode is `prohibited`; ask the administrator".into())
        };
        let is_integrated = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        Ok(Card {
            interface: Interface::Cuda,
            number: number as usize,
            name: cu::device::get_name(device).during("name the GPU")?,
            kind: if is_integrated { Kind::Integrated } else { Kind::Discrete },
            // SAFETY: the device came from the driver.
            memory_bytes: unsafe { cu::device::total_mem(device) }.during("describe the GPU")?,
            driver: format!("driver for CUDA {major}.{minor}"),
            flaw,
        })
    };
    (0..cu::device::get_count().during("count the GPUs")?).map(card).collect()
}

/// The newest CUDA that the driver supports.
pub(super) fn driver_version() -> Result<[i32; 2]> {
    let mut version = 0;
    // SAFETY: the driver writes one number.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().during("tell its version")?;
    Ok([version / 1000, version % 1000 / 10])
}

pub(super) fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<i32> {
    // SAFETY: the driver checks the device's number.
    unsafe { cu::device::get_attribute(device, attribute) }.during("describe the GPU")
}

/// As in `sm_90`.
pub(super) fn capability(device: sys::CUdevice) -> Result<i32> {
    Ok(10 * attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}

pub(crate) fn opencl_cards() -> Result<Vec<Card>> {
    let card = |(number, device): (usize, Device)| -> Result<Card, ClError> {
        let kind = match device.dev_type()? & CL_DEVICE_TYPE_GPU {
            0 => Kind::NoGpu,
            _ if device.host_unified_memory().unwrap_or(false) => Kind::Integrated,
            _ => Kind::Discrete,
        };
        Ok(Card {
            interface: Interface::OpenCl,
            number,
            name: device.name()?.trim().into(),
            kind,
            memory_bytes: device.global_mem_size()? as usize,
            driver: format!("{} {}", Platform::new(device.platform()?).name()?, device.driver_version()?),
            flaw: opencl_flaw(&device)?,
        })
    };
    // A driver that cannot even describe its device must not hide those of the others.
    let (cards, faults): (Vec<_>, _) = opencl_devices().into_iter().enumerate().map(card).partition(Result::is_ok);
    if cards.is_empty() { faults } else { cards }.into_iter().collect::<Result<_, _>>().during("describe the device")
}

pub(super) fn opencl_devices() -> Vec<Device> {
    // Some runtimes find no device when several threads ask for the first time at once.
    static FIRST_CONTACT: Mutex<()> = Mutex::new(());
    let _turn = FIRST_CONTACT.lock().unwrap_or_else(PoisonError::into_inner);
    // To have no platform, or no device on one, counts as an error in OpenCL.
    let platforms = get_platforms().unwrap_or_default();
    let ids = platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    ids.map(Device::new).collect()
}

fn opencl_flaw(device: &Device) -> Result<Option<String>, ClError> {
    let version = device.version()?;
    let members = device.max_work_item_sizes()?.into_iter().take(1).fold(device.max_work_group_size()?, usize::min);
    let local_bytes = device.local_mem_size()?;
    let needs = [
        (device.double_fp_config().is_ok_and(|config| config != 0), "has no double precision".into()),
        (!["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old)), "is older than OpenCL 1.2".into()),
        (device.available()? && device.compiler_available()?, "is busy, or has no compiler".into()),
        (device.endian_little()? == cfg!(target_endian = "little"), "has another byte order than the host".into()),
        (members >= GROUP_SIZE, format!("has work-groups of {members}, and the kernels need {GROUP_SIZE}")),
        (local_bytes >= LOCAL_BYTES, format!("has {local_bytes} bytes of local memory, of the {LOCAL_BYTES} needed")),
    ];
    let unmet = needs.into_iter().find(|(is_met, _)| !is_met);
    Ok(unmet.map(|(_, flaw): (_, String)| format!("it {flaw}; use another device or driver, or --device cpu")))
}
