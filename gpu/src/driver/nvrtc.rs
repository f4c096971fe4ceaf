//! NVIDIA's run-time compiler, from a CUDA toolkit or from its wheel.

use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use halogrid_comm::{Error, Result};
use libloading::{Library, Symbol};

type Unit = *mut c_void;
type Text = *const c_char;

pub(super) struct Nvrtc {
    library: Library,
    /// NVRTC asks for this library by its bare name, which finds it only if it is already loaded.
    _builtins: Option<Library>,
    pub(super) version: [c_int; 2],
}

impl Nvrtc {
    /// Finds an NVRTC whose code a driver for this major version of CUDA can load.
    pub(super) fn find(newest_major: i32) -> Result<Self> {
        let names = [(13, "libnvrtc.so.13"), (12, "libnvrtc.so.12"), (11, "libnvrtc.so.11.2")];
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].iter().filter_map(env::var_os).chain(["/usr/local/cuda".into()]);
        // The empty folder stands for the loader's own search.
        let folders = env::var_os("HALOGRID_NVRTC").map(PathBuf::from).into_iter().chain([PathBuf::new()]);
        let folders = folders.chain(toolkits.map(|toolkit| PathBuf::from(toolkit).join("lib64")));
        let usable = names.iter().filter(|(major, _)| *major <= newest_major);
        let mut paths = folders.flat_map(|folder| usable.clone().map(move |(_, name)| folder.join(name)));
        // SAFETY: loading NVRTC runs only NVIDIA's own initializers.
        let load = |path: &PathBuf| unsafe { Library::new(path) }.ok();
        let (library, path) = paths.find_map(|path| Some((load(&path)?, path))).ok_or_else(|| {
            Error::System(format!(
                "NVRTC (libnvrtc, of CUDA {newest_major} or older) was not found; install a CUDA toolkit or \
                 the wheel nvidia-cuda-nvrtc, and set HALOGRID_NVRTC to the library's folder"
            ))
        })?;
        let mut nvrtc = Self { library, _builtins: None, version: [0; 2] };
        let (mut major, mut minor) = (0, 0);
        // SAFETY: this is the signature in nvrtc.h, and both pointers are valid.
        unsafe {
            nvrtc.function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            )
        };
        nvrtc.version = [major, minor];
        nvrtc._builtins = load(&path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")));
        Ok(nvrtc)
    }

    /// The caller vouches that `F` is the function's signature.
    unsafe fn function<F>(&self, name: &str) -> Result<Symbol<'_, F>> {
        // SAFETY: passed on to the caller.
        unsafe { self.library.get(name) }.map_err(|error| Error::System(format!("NVRTC lacks {name}: {error}")))
    }

    /// Compiles to machine code for a compute capability such as 90.
    pub(super) fn compile(&self, source: &str, capability: i32) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).map_err(|error| Error::System(error.to_string()));
        let (source, architecture) = (text(source)?, text(&format!("--gpu-architecture=sm_{capability}"))?);
        let options = [architecture.as_ptr(), c"--generate-line-info".as_ptr()];
        // SAFETY: the signatures are those in nvrtc.h. The strings outlive the calls, the outputs
        // have the sizes that NVRTC asks for, and the unit is not used after it is destroyed.
        unsafe {
            let create = self
                .function::<unsafe extern "C" fn(*mut Unit, Text, Text, c_int, *const Text, *const Text) -> c_int>(
                    "nvrtcCreateProgram",
                )?;
            let compile =
                self.function::<unsafe extern "C" fn(Unit, c_int, *const Text) -> c_int>("nvrtcCompileProgram")?;
            let destroy = self.function::<unsafe extern "C" fn(*mut Unit) -> c_int>("nvrtcDestroyProgram")?;
            let output = |unit, name: &str| {
                let mut size = 0;
                self.function::<unsafe extern "C" fn(Unit, *mut usize) -> c_int>(&format!("{name}Size"))?(
                    unit, &mut size,
                );
                let mut bytes = vec![0; size];
                self.function::<unsafe extern "C" fn(Unit, *mut u8) -> c_int>(name)?(unit, bytes.as_mut_ptr());
                Ok(bytes)
            };

            let mut unit = null_mut();
            let status = match create(&mut unit, source.as_ptr(), null(), 0, null(), null()) {
                0 => compile(unit, options.len() as c_int, options.as_ptr()),
                status => status,
            };
            let result = match status {
                0 => output(unit, "nvrtcGetCUBIN"),
                _ => output(unit, "nvrtcGetProgramLog").and_then(|log| {
                    let ([major, minor], log) = (self.version, String::from_utf8_lossy(&log));
                    Err(Error::System(format!(
                        "NVRTC {major}.{minor} cannot compile for sm_{capability} (status {status}); try another \
                         version through HALOGRID_NVRTC, or --device opencl\n{}",
                        log.trim_end_matches('\0')
                    )))
                }),
            };
            destroy(&mut unit);
            result
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::Program;

    #[test]
    fn every_kernel_compiles_for_an_h100() -> Result<()> {
        let nvrtc = Nvrtc::find(i32::MAX)?;
        for program in Program::all() {
            assert!(nvrtc.compile(&program.source(), 90)?.starts_with(b"\x7fELF"), "{program:?}");
        }
        Ok(())
    }
}
