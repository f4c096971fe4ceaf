//! NVIDIA's run-time compiler, from a CUDA toolkit or from its wheel.

mod search;

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use halogrid_comm::{Cause, Result};
use libloading::{Library, Symbol};
use rayon::prelude::*;

use self::search::Target;
use super::cache;
use crate::program::with_prelude;

type Unit = *mut c_void;
type Text = *const c_char;

/// Displayed, it is its version, its target and its file.
pub(super) struct Nvrtc {
    library: Library,
    /// NVRTC asks for this library by its bare name, which finds it only if it is already loaded.
    _builtins: Option<Library>,
    path: PathBuf,
    version: [c_int; 2],
    target: Target,
}

fn load(path: &Path) -> Option<Library> {
    // SAFETY: loading NVRTC runs only NVIDIA's own initializers.
    unsafe { Library::new(path) }.ok()
}

/// The caller vouches that `F` is the function's signature.
unsafe fn function<'a, F>(library: &'a Library, name: &str) -> Result<Symbol<'a, F>> {
    // SAFETY: passed on to the caller.
    unsafe { library.get(name) }.map_err(|_| Cause::Device.error(format!("NVRTC lacks {name}; install it again")))
}

fn checked(status: c_int) -> Result<()> {
    if status == 0 {
        Ok(())
    } else {
        Err(Cause::Device.error(format!("NVRTC failed with status {status}; install it again")))
    }
}

impl Nvrtc {
    /// The first that makes machine code for a card under a driver of this version, or else PTX.
    pub(super) fn find(driver: [i32; 2], card: i32) -> Result<Self> {
        let (mut second_best, mut refusals) = (None, String::new());
        for (library, path) in search::paths().filter_map(|path| Some((load(&path)?, path))) {
            match Self::new(library, path, driver, card) {
                Ok(nvrtc) if nvrtc.target == Target::Machine(card) => return Ok(nvrtc),
                Ok(nvrtc) => _ = second_best.get_or_insert(nvrtc),
                Err(refusal) => refusals += &format!(" ({refusal})"),
            }
        }
        second_best.ok_or_else(|| {
            let ([major, minor], wheel) = (driver, search::wheel(driver, card));
            Cause::Device.error(format!(
                "no NVRTC was found for sm_{card} under a driver for CUDA {major}.{minor}{refusals}; run `pip install \
                 {wheel}`. If HALOGRID_NVRTC is set, it must name the folder that holds libnvrtc"
            ))
        })
    }

    fn new(library: Library, path: PathBuf, driver: [i32; 2], card: i32) -> Result<Self> {
        type OfNumbers = unsafe extern "C" fn(*mut c_int) -> c_int;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the signatures are those in nvrtc.h, and the list has the length that NVRTC asks for.
        let capabilities = unsafe {
            let version = function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>(&library, "nvrtcVersion")?;
            checked(version(&mut major, &mut minor))?;
            checked(function::<OfNumbers>(&library, "nvrtcGetNumSupportedArchs")?(&mut count))?;
            let mut capabilities = vec![0; count as usize];
            checked(function::<OfNumbers>(&library, "nvrtcGetSupportedArchs")?(capabilities.as_mut_ptr()))?;
            capabilities
        };
        let target = Target::new([major, minor], &capabilities, driver, card)
            .map_err(|flaw| Cause::Device.error(format!("version {major}.{minor} in {} {flaw}", path.display())))?;
        let _builtins = load(&path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")));
        Ok(Self { library, _builtins, path, version: [major, minor], target })
    }

    /// The capability that kernels are compiled for.
    pub(super) fn capability(&self) -> i32 {
        let (Target::Machine(capability) | Target::Virtual(capability)) = self.target;
        capability
    }

    /// What the driver loads: from the cache, if it is there.
    pub(super) fn image(&self, source: &str) -> Result<Vec<u8>> {
        cache::get_or_compile(cache::folder().as_deref(), (source, self.target, self.version), || self.compile(source))
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).map_err(|error| Cause::Device.error(error.to_string()));
        let (source, architecture) = (text(source)?, text(&format!("--gpu-architecture={}", self.target))?);
        let (library, options) = (&self.library, [architecture.as_ptr(), c"--generate-line-info".as_ptr()]);
        // SAFETY: the signatures are those in nvrtc.h. The strings outlive the calls, the outputs
        // have the sizes that NVRTC asks for, and the unit is not used after it is destroyed.
        unsafe {
            type Create = unsafe extern "C" fn(*mut Unit, Text, Text, c_int, *const Text, *const Text) -> c_int;
            let compile =
                function::<unsafe extern "C" fn(Unit, c_int, *const Text) -> c_int>(library, "nvrtcCompileProgram")?;
            let destroy = function::<unsafe extern "C" fn(*mut Unit) -> c_int>(library, "nvrtcDestroyProgram")?;
            let output = |unit, name: &str| {
                let measure =
                    function::<unsafe extern "C" fn(Unit, *mut usize) -> c_int>(library, &format!("{name}Size"))?;
                let (mut size, get) = (0, function::<unsafe extern "C" fn(Unit, *mut u8) -> c_int>(library, name)?);
                checked(measure(unit, &mut size))?;
                let mut bytes = vec![0; size];
                checked(get(unit, bytes.as_mut_ptr())).map(|()| bytes)
            };

            let mut unit = null_mut();
            checked(function::<Create>(library, "nvrtcCreateProgram")?(
                &mut unit,
                source.as_ptr(),
                null(),
                0,
                null(),
                null(),
            ))?;
            let result = match (compile(unit, options.len() as c_int, options.as_ptr()), self.target) {
                (0, Target::Machine(_)) => output(unit, "nvrtcGetCUBIN"),
                (0, Target::Virtual(_)) => output(unit, "nvrtcGetPTX"),
                (status, _) => output(unit, "nvrtcGetProgramLog").and_then(|log| {
                    Err(Cause::Device.error(format!(
                        "{self} cannot compile a kernel (status {status}); try another version through \
                         HALOGRID_NVRTC, or --device opencl\n{}",
                        String::from_utf8_lossy(&log).trim_end_matches('\0')
                    )))
                }),
            };
            destroy(&mut unit);
            result
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Machine(capability) => write!(f, "sm_{capability}"),
            Self::Virtual(capability) => write!(f, "compute_{capability}"),
        }
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NVRTC {}.{} for {} ({})", self.version[0], self.version[1], self.target, self.path.display())
    }
}

/// Compiles the [sources](crate::Program::source) of some programs for a CUDA device of a compute capability, such
/// as 90. It needs NVRTC, but no device.
pub fn compile_for_cuda(sources: &[String], capability: i32) -> Result<()> {
    let nvrtc = Nvrtc::find([i32::MAX, 0], capability)?;
    sources.par_iter().try_for_each(|source| nvrtc.compile(&with_prelude(source)).map(drop))
}
