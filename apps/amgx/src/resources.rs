//! Ranks and devices, and the mode that puts an object on one of them.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Rc;

use halogrid::machine::current_cuda_device;
use halogrid::{Choice, Comm, Device, Error, Result, ensure_input};

use crate::call::{Code, Outcome, call};
use crate::config::{Config, DEFAULT};
use crate::handles::{Handle, Handles, Object};
use crate::pointers::{Array, Out, count};
use crate::{log, threads};

pub(crate) struct Resources {
    pub(crate) comm: Comm,
    device: Device,
    /// As it was when they were made.
    pub(crate) config: Config,
    pub(crate) ends_on_error: bool,
    /// Whether the ranks have shared a matrix. Until then, each may work alone.
    pub(crate) is_distributed: Cell<bool>,
}

/// An `AMGX_Mode`. It says how the caller stores numbers; ours are always doubles.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    wants_gpu: bool,
    pub(crate) has_single_vectors: bool,
    pub(crate) has_single_matrix: bool,
}

impl Mode {
    /// Its hexadecimal digits, from the lowest: memory, vectors, matrix and indices.
    pub(crate) fn new(mode: c_int) -> Outcome<Self> {
        match [mode & 15, mode >> 4 & 15, mode >> 8 & 15, mode >> 12] {
            [memory @ 0..=1, vectors @ 0..=1, matrix @ 0..=1, 2] if vectors <= matrix => {
                Ok(Self { wants_gpu: memory == 1, has_single_vectors: vectors == 1, has_single_matrix: matrix == 1 })
            }
            [0..=1, 3..=4, 3..=4, 2] => Err(Code::BadMode.because(
                "complex modes are not offered; solve the real system of twice the size, [Re A, -Im A; Im A, Re A]",
            )),
            _ => {
                Err(Code::BadMode
                    .because(format!("{mode} is no mode; use AMGX_mode_dDDI, dDFI, dFFI, hDDI, hDFI or hFFI")))
            }
        }
    }
}

/// Where a matrix, a vector or a solver lives.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) device: Device,
    pub(crate) resources: Rc<Resources>,
    pub(crate) mode: Mode,
}

impl Place {
    /// Refuses `what`, which lives at `other`, unless it has the same resources and the same memory.
    pub(crate) fn ensure_same(&self, other: &Self, what: &str) -> Result<()> {
        ensure_input!(
            Rc::ptr_eq(&self.resources, &other.resources),
            "{what} was made from other resources; use the same"
        );
        self.ensure_same_memory(other, what)
    }

    /// Refuses `what` if one of the two is on the host and the other on a GPU.
    pub(crate) fn ensure_same_memory(&self, other: &Self, what: &str) -> Result<()> {
        ensure_input!(
            self.device.gpu().is_some() == other.device.gpu().is_some(),
            "{what} has a mode for other memory; use only host modes or only device modes in one call"
        );
        Ok(())
    }
}

/// Makes an object on the GPU if its mode asks for that and the resources have one, and else on the CPU.
pub(crate) fn create<O: Object>(
    handles: &mut Handles,
    out: Out<Handle>,
    owner: Handle,
    mode: c_int,
    make: impl FnOnce(Place) -> O,
) -> Outcome {
    out.set(Handle::NULL)?;
    let (resources, mode) = (handles.resources(owner)?, Mode::new(mode)?);
    if mode.wants_gpu && resources.device.gpu().is_none() {
        log::note_once(&resources.comm, "there is no GPU to use, so device modes run on the CPU");
    }
    let device = if mode.wants_gpu { resources.device.clone() } else { Device::cpu() };
    Ok(out.set(handles.add(make(Place { device, resources, mode }), owner))?)
}

fn choice() -> Result<Choice> {
    let name = std::env::var("HALOGRID_DEVICE").ok().filter(|name| !name.is_empty());
    name.map_or(Ok(Choice::Best), |name| {
        name.parse().map_err(|error| Error::Input(format!("HALOGRID_DEVICE: {error}")))
    })
}

/// `gpu` gives the GPU's number.
fn open(
    handles: &mut Handles,
    out: Out<Handle>,
    config: Handle,
    comm: Comm,
    gpu: impl FnOnce() -> Result<usize>,
) -> Outcome {
    log::listen();
    threads::start(&comm);
    let (config, device) = comm.together(|| {
        out.set(Handle::NULL)?;
        Ok((handles.get::<Config>(config)?.borrow().clone(), Device::open_numbered(choice()?, &comm, gpu()?)?))
    })?;
    let ends_on_error = config.is_on(DEFAULT, "exception_handling");
    Ok(out.set(handles.add_resources(Resources {
        comm,
        device,
        config,
        ends_on_error,
        is_distributed: false.into(),
    }))?)
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_resources_create(
    out: Out<Handle>,
    config: Handle,
    comm: Array,
    device_count: c_int,
    devices: Array<c_int>,
) -> Code {
    call("AMGX_resources_create", Handle::NULL, |handles| {
        // SAFETY: the header asks for the address of an `MPI_Comm`.
        let comm = if comm.is_null() { Comm::alone() } else { unsafe { Comm::from_mpi(comm.address()) }? };
        let node_rank = comm.node_rank();
        open(handles, out, config, comm, || match device_count < 1 || devices.is_null() {
            true => Ok(current_cuda_device().unwrap_or(node_rank)),
            false => count("the device's number", devices.to_vec("devices", 1)?[0]),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_resources_create_simple(out: Out<Handle>, config: Handle) -> Code {
    call("AMGX_resources_create_simple", Handle::NULL, |handles| {
        open(handles, out, config, Comm::alone(), || Ok(current_cuda_device().unwrap_or(0)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_resources_destroy(resources: Handle) -> Code {
    call("AMGX_resources_destroy", resources, |handles| Ok(handles.remove_resources(resources)?))
}
