//! Arrays on a GPU.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use halogrid_comm::{Cause, Result, Scatter};

use crate::Gpu;
use crate::driver::Handle;

/// What an array may hold: numbers, or short arrays of them.
pub trait Element: Pod + Send + Sync {
    /// What a kernel calls the numbers.
    const C_NAME: &str;
    /// How many there are in an element.
    const SCALARS: usize = 1;
}

macro_rules! elements {
    ($($type:ty = $name:literal),*) => {$(
        impl Element for $type {
            const C_NAME: &str = $name;
        }
    )*};
}

elements!(u8 = "u8", u16 = "u16", u32 = "u32", i32 = "u32", u64 = "u64", i64 = "u64", f32 = "float", f64 = "double");

impl<T: Element, const N: usize> Element for [T; N] {
    const C_NAME: &str = T::C_NAME;
    const SCALARS: usize = N * T::SCALARS;
}

/// An array on a GPU. A clone names the same memory.
#[derive(Clone)]
pub struct Array<T> {
    gpu: Gpu,
    /// `None` if the array is empty.
    pub(crate) memory: Option<Arc<Allocation>>,
    elements: PhantomData<T>,
}

pub(crate) struct Allocation {
    pub(crate) gpu: Gpu,
    pub(crate) handle: Handle,
    pub(crate) bytes: usize,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Ok(mut state) = self.gpu.active() {
            state.bytes_in_use -= self.bytes;
            // SAFETY: the handle came from this driver, and this is its last owner.
            unsafe { state.driver.free(self.handle) };
        }
    }
}

impl<T> Array<T> {
    /// The number of elements.
    pub fn count(&self) -> usize {
        self.memory.as_ref().map_or(0, |memory| memory.bytes / size_of::<T>())
    }

    /// Where it is.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The same memory, as elements of another type.
    pub fn cast<U>(&self) -> Array<U> {
        Array { gpu: self.gpu.clone(), memory: self.memory.clone(), elements: PhantomData }
    }
}

impl<T: Element> Array<T> {
    /// An array that a kernel is about to fill.
    pub fn unset(gpu: &Gpu, count: usize) -> Result<Self> {
        let bytes = count * size_of::<T>();
        if bytes == 0 {
            return Ok(Self { gpu: gpu.clone(), memory: None, elements: PhantomData });
        }
        let mut state = gpu.active()?;
        let handle = state.driver.allocate(bytes).map_err(|error| {
            let sizes = [bytes, state.bytes_in_use, state.driver.description().card.memory_bytes];
            let [more, used, total] = sizes.map(|bytes| bytes as f64 / 1e9);
            Cause::Memory.error(format!(
                "{error}, on asking for {more:.2} GB with {used:.2} GB in use, of the device's {total:.2} GB; \
                 solve a smaller problem, use more GPUs, or use --device cpu"
            ))
        })?;
        state.bytes_in_use += bytes;
        state.peak_bytes = state.peak_bytes.max(state.bytes_in_use);
        let memory = Some(Arc::new(Allocation { gpu: gpu.clone(), handle, bytes }));
        Ok(Self { gpu: gpu.clone(), memory, elements: PhantomData })
    }

    /// An array of zeros.
    pub fn zeros(gpu: &Gpu, count: usize) -> Result<Self> {
        let array = Self::unset(gpu, count)?;
        if let Some(memory) = &array.memory {
            // SAFETY: the memory is live and has this size.
            unsafe { gpu.active()?.driver.clear(memory.handle, memory.bytes) }?;
        }
        Ok(array)
    }

    /// A copy of the host's `values`.
    pub fn upload(gpu: &Gpu, values: &[T]) -> Result<Self> {
        let mut array = Self::unset(gpu, values.len())?;
        array.write(values).map(|()| array)
    }

    /// A copy on the host.
    pub fn download(&self) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(self.count());
        self.read(&mut values).map(|()| values)
    }

    /// Overwrites its first elements.
    fn write(&mut self, values: &[T]) -> Result<()> {
        assert!(values.len() <= self.count(), "a copy is out of bounds");
        let (Some(memory), false) = (&self.memory, values.is_empty()) else { return Ok(()) };
        // SAFETY: the memory is live, and the bounds were checked above.
        unsafe {
            match self.gpu.courier(size_of_val(values)) {
                Some(mut courier) => courier.write(memory.handle, bytemuck::cast_slice(values)),
                None => self.gpu.active()?.driver.write(memory.handle, bytemuck::cast_slice(values)),
            }
        }
    }

    /// Reads its first elements.
    pub(crate) fn read(&self, values: &mut [T]) -> Result<()> {
        assert!(values.len() <= self.count(), "a copy is out of bounds");
        let (Some(memory), false) = (&self.memory, values.is_empty()) else { return Ok(()) };
        // SAFETY: the memory is live, and the bounds were checked above.
        unsafe {
            match self.gpu.courier(size_of_val(values)) {
                Some(mut courier) => courier.read(memory.handle, bytemuck::cast_slice_mut(values)),
                None => self.gpu.active()?.driver.read(memory.handle, bytemuck::cast_slice_mut(values)),
            }
        }
    }

    /// Copies `source[range]` to `self[at..]`.
    pub fn copy_from(&mut self, at: usize, source: &Self, range: Range<usize>) -> Result<()> {
        assert!(range.end <= source.count() && at + range.len() <= self.count(), "a copy is out of bounds");
        assert!(self.gpu.shares_queue_with(&source.gpu), "a copy is between two devices");
        let (Some(from), Some(to), false) = (&source.memory, &self.memory, range.is_empty()) else { return Ok(()) };
        let [start, end, at] = [range.start, range.end, at].map(|index| index * size_of::<T>());
        // SAFETY: both are live, and the bounds were checked above.
        unsafe { self.gpu.active()?.driver.copy(from.handle, start..end, to.handle, at) }
    }

    /// As [`Scatter::exchange`]. The values stay off the host if MPI can take them from the GPU.
    pub fn exchange(&mut self, scatter: &Scatter, width: usize, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        let [sent, received] = [&scatter.outgoing, &scatter.incoming].map(|route| route.indices.len() * width);
        assert!(sent + received <= self.count(), "an exchange is out of bounds");
        let Some(handle) = self.memory.as_ref().map(|memory| memory.handle) else { return meanwhile() };
        let [middle, end] = [sent, sent + received].map(|count| count * size_of::<T>());
        let gpu = self.gpu.clone();
        let Some(wire) = gpu.active()?.driver.lend_wire(end, scatter.takes_cuda_memory())? else {
            let mut values = bytemuck::zeroed_vec(sent + received);
            self.read(&mut values[..sent])?;
            scatter.exchange(&mut values, width, || meanwhile().and_then(|()| gpu.active()?.driver.flush()))?;
            return self.write(&values);
        };
        // SAFETY: the wire holds both parts, and is kept for ever if anything fails. MPI knows nothing of
        // the stream, so that is idle before it begins.
        unsafe {
            gpu.active()?.driver.copy(handle, 0..middle, wire.handle, 0)?;
            gpu.wait()?;
            let transfer = scatter.post_at(wire.handle as *mut u8, width * size_of::<T>())?;
            meanwhile().and_then(|()| transfer.wait())?;
            gpu.active()?.driver.copy(wire.handle, middle..end, handle, middle)?;
        }
        gpu.active()?.driver.take_back(wire);
        Ok(())
    }
}
