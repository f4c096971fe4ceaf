//! The caller's pointers. Only C makes these values, and `amgx_c.h` says what each must point to,
//! so their methods are safe for as long as the call lasts. A null pointer is an error.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use halogrid::linalg::{Buffer, Element};
use halogrid::{Cause, Device, Error, Result, ensure_input};

/// An array on the host or on a CUDA device.
#[repr(transparent)]
pub(crate) struct Array<T = c_void>(*mut T);

/// A place for one result.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

/// A string that ends with a zero byte.
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Array<T> {}

/// A size that the caller gave.
pub(crate) fn count(name: &str, value: c_int) -> Result<usize> {
    usize::try_from(value).map_err(|_| Error::Input(format!("{name} is {value}; it cannot be negative")))
}

impl<T> Array<T> {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());

    pub(crate) fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub(crate) fn address(self) -> *mut T {
        self.0
    }

    /// The same array, with the type that other arguments say it has.
    pub(crate) fn cast<U>(self) -> Array<U> {
        Array(self.0.cast())
    }

    fn checked(self, name: &str, count: usize) -> Result<*mut T> {
        ensure_input!(count == 0 || !self.is_null(), "{name} is NULL, but must hold {count} values");
        ensure_input!(count == 0 || self.0.is_aligned(), "{name} is not aligned; check its type against the mode");
        Ok(self.0)
    }
}

impl<T: Element> Array<T> {
    pub(crate) fn import(self, device: &Device, name: &str, count: usize) -> Result<Buffer<T>> {
        // SAFETY: the caller's arguments say that it has this many elements.
        unsafe { Buffer::import(device, self.checked(name, count)?, count) }
    }

    pub(crate) fn to_vec(self, name: &str, count: usize) -> Result<Vec<T>> {
        self.import(&Device::cpu(), name, count)?.into_vec()
    }

    pub(crate) fn export(self, name: &str, buffer: &Buffer<T>) -> Result<()> {
        // SAFETY: the header asks for room for the whole result.
        unsafe { buffer.export(self.checked(name, buffer.len())?) }
    }
}

impl<T> Array<Array<T>> {
    /// The arrays of an array of arrays on the host.
    pub(crate) fn arrays(self, name: &str, count: usize) -> Result<Vec<Array<T>>> {
        let addresses = self.cast::<u64>().to_vec(name, count)?;
        Ok(addresses
            .into_iter()
            .map(|address| Array(std::ptr::with_exposed_provenance_mut(address as usize)))
            .collect())
    }
}

impl Array {
    /// Numbers in the caller's precision, as doubles.
    pub(crate) fn import_reals(
        self,
        device: &Device,
        name: &str,
        count: usize,
        is_single: bool,
    ) -> Result<Buffer<f64>> {
        if !is_single {
            return self.cast().import(device, name, count);
        }
        self.cast::<f32>().import(device, name, count)?.rounded(1.0)
    }

    pub(crate) fn export_reals(self, name: &str, doubles: &Buffer<f64>, is_single: bool) -> Result<()> {
        if !is_single {
            return self.cast().export(name, doubles);
        }
        self.cast().export(name, &doubles.rounded::<f32>(1.0)?)
    }
}

impl<T: Copy> Array<T> {
    /// A copy from `malloc`, which the caller may give to `free`.
    pub(crate) fn allocated(values: &[T]) -> Result<Self> {
        // SAFETY: the memory is checked, and has the size of the copy.
        unsafe {
            let memory = libc::malloc(size_of_val(values).max(1)).cast::<T>();
            if memory.is_null() {
                return Err(Cause::Memory.error("the host is out of memory"));
            }
            memory.copy_from_nonoverlapping(values.as_ptr(), values.len());
            Ok(Self(memory))
        }
    }
}

impl<T> Array<T> {
    pub(crate) fn free(self) {
        // SAFETY: the header asks for null, or for what `allocated` gave.
        unsafe { libc::free(self.0.cast()) }
    }
}

impl<T: Copy> Out<T> {
    pub(crate) fn set(&self, value: T) -> Result<()> {
        ensure_input!(!self.0.is_null(), "the pointer for a result is NULL");
        // SAFETY: it points to a `T`.
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// For an argument that is both read and written.
    pub(crate) fn get(&self) -> Option<T> {
        // SAFETY: it is null, or points to a `T`.
        unsafe { self.0.as_ref() }.copied()
    }
}

impl Text {
    pub(crate) fn bytes(&self, name: &str) -> Result<&[u8]> {
        ensure_input!(!self.0.is_null(), "{name} is NULL");
        // SAFETY: it is a C string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub(crate) fn path(&self) -> Result<&Path> {
        self.bytes("the file's name").map(|bytes| Path::new(OsStr::from_bytes(bytes)))
    }
}
