//! Files of kernels, and the kernels that a device has loaded from them.

use std::any::{Any, TypeId};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::sync::Arc;

use halogrid_comm::Result;
use rustc_hash::FxHashMap;

use crate::driver::{Driver, Handle};
use crate::signature::Signature;

/// The threads in a group, unless a launch says otherwise.
pub const GROUP_SIZE: usize = 256;

/// A file of kernels, with the choices that are compiled into it. A device compiles each value once.
///
/// Kernels are written in the subset of C that `kernels/prelude.cu` turns into CUDA or OpenCL.
///
/// # Safety
///
/// A launch checks the types of the arguments, and the lengths that a kernel declares with `LENGTH`. Beyond that,
/// each launch of these kernels must keep them within their arrays.
#[allow(unsafe_code)]
pub unsafe trait Program: Clone + Debug + Eq + Hash + Send + 'static {
    /// The text, without the prelude.
    fn source(&self) -> String;
}

/// A file after a `#define` for each of the `constants`.
pub fn with_constants(file: &str, constants: &[(&str, &dyn Display)]) -> String {
    let defines: String = constants.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
    format!("{defines}#line 1\n{file}")
}

/// What a compiler gets.
pub(crate) fn with_prelude(source: &str) -> String {
    format!("#define GROUP_SIZE {GROUP_SIZE}\n{}{source}", include_str!("../kernels/prelude.cu"))
}

pub(crate) struct Kernel {
    pub(crate) handle: Handle,
    pub(crate) signature: Signature,
}

/// The loaded kernels: a [`KernelsOf`] for each type of program.
#[derive(Default)]
pub(crate) struct Kernels(FxHashMap<TypeId, Box<dyn Any + Send>>);

type KernelsOf<P> = FxHashMap<(P, &'static str), Arc<Kernel>>;

impl Kernels {
    /// Compiles and loads the kernel if it is new.
    pub(crate) fn get<P: Program>(
        &mut self,
        driver: &mut dyn Driver,
        program: &P,
        name: &'static str,
    ) -> Result<Arc<Kernel>> {
        let loaded = self.0.entry(TypeId::of::<P>()).or_insert_with(|| Box::new(KernelsOf::<P>::default()));
        let loaded: &mut KernelsOf<P> = loaded.downcast_mut().expect("each table is filed under its type");
        let key = (program.clone(), name);
        if let Some(kernel) = loaded.get(&key) {
            return Ok(kernel.clone());
        }
        let source = with_prelude(&program.source());
        let kernel = Kernel { signature: Signature::find(&source, name)?, handle: driver.kernel(&source, name)? };
        Ok(loaded.entry(key).or_insert(Arc::new(kernel)).clone())
    }
}
