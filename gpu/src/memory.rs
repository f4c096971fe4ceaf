//! Arrays on the GPU, and recordings of launches.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::replace;
use std::ops::Range;
use std::sync::Arc;

use halogrid_comm::{Error, Halo, Result};
use halogrid_linalg::backend::{Counted, Element, Memory};

use crate::Gpu;
use crate::driver::{Branching, Handle};
use crate::launch::{launch, per_item};
use crate::program::Program;

/// An array on a GPU.
pub struct Buffer<T> {
    /// `None` if the array is empty.
    pub(crate) memory: Option<Arc<Allocation>>,
    elements: PhantomData<T>,
}

pub(crate) struct Allocation {
    gpu: Gpu,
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

impl<T> Counted for Buffer<T> {
    fn count(&self) -> usize {
        self.memory.as_ref().map_or(0, |memory| memory.bytes / size_of::<T>())
    }
}

/// Launches that can be run again. It keeps their memory alive.
pub struct Recording {
    gpu: Gpu,
    handle: Handle,
    _memory: Vec<Arc<Allocation>>,
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Ok(mut state) = self.gpu.active() {
            // SAFETY: the handle came from this driver, and this is its only owner.
            unsafe { state.driver.discard(self.handle) };
        }
    }
}

impl Gpu {
    /// An array that a kernel is about to fill.
    pub(crate) fn unset<T: Element>(&self, count: usize) -> Result<Buffer<T>> {
        let bytes = count * size_of::<T>();
        if bytes == 0 {
            return Ok(Buffer { memory: None, elements: PhantomData });
        }
        let mut state = self.active()?;
        let handle = state.driver.allocate(bytes).map_err(|error| {
            let sizes = [bytes, state.bytes_in_use, state.driver.description().card.memory_bytes];
            let [more, used, total] = sizes.map(|bytes| bytes as f64 / 1e9);
            Error::System(format!(
                "{error}, on asking for {more:.2} GB with {used:.2} GB in use, of the device's {total:.2} GB; \
                 solve a smaller problem, use more GPUs, or use --device cpu"
            ))
        })?;
        state.bytes_in_use += bytes;
        state.peak_bytes = state.peak_bytes.max(state.bytes_in_use);
        Ok(Buffer { memory: Some(Arc::new(Allocation { gpu: self.clone(), handle, bytes })), elements: PhantomData })
    }

    fn gathered<T: Element>(&self, buffer: &Buffer<T>, indices: &Buffer<u32>, width: usize) -> Result<Buffer<T>> {
        const { assert!(size_of::<T>().is_multiple_of(4)) };
        let mut gathered = self.unset::<T>(indices.count() * width)?;
        let words = width * size_of::<T>() / 4;
        let count = indices.count() * words;
        launch!(self, Program::Indexing, per_item(count); gather_words(count, buffer, indices, words, &mut gathered))?;
        Ok(gathered)
    }

    fn try_to_record(&self, work: impl FnOnce() -> Result<()>) -> Result<Option<Recording>> {
        let mut state = self.active()?;
        if state.profile.is_some() || !state.driver.begin_recording()? {
            return Ok(None);
        }
        state.recorded = Some(Vec::new());
        drop(state);
        let worked = work();
        let memory = self.state().recorded.take().unwrap_or_default();
        let handle = self.active()?.driver.end_recording()?;
        let recording = Recording { gpu: self.clone(), handle, _memory: memory };
        worked.map(|()| Some(recording))
    }

    /// Waits for the first `count` values that a kernel has left in its `Results` argument.
    pub(crate) fn results<T: Element>(&self, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        if count > 0 {
            self.active()?.driver.read_results(bytemuck::cast_slice_mut(&mut values))?;
        }
        Ok(values)
    }
}

impl Memory for Gpu {
    type Buffer<T: Element> = Buffer<T>;
    type Recording = Recording;

    fn zeros<T: Element>(&self, count: usize) -> Result<Buffer<T>> {
        let buffer = self.unset(count)?;
        if let Some(memory) = &buffer.memory {
            // SAFETY: the memory is live and has this size.
            unsafe { self.active()?.driver.clear(memory.handle, memory.bytes) }?;
        }
        Ok(buffer)
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.unset(values.len())?;
        if let Some(memory) = &buffer.memory {
            // SAFETY: the memory is live and has the size of `values`.
            unsafe { self.active()?.driver.write(memory.handle, bytemuck::cast_slice(values)) }?;
        }
        Ok(buffer)
    }

    fn download<T: Element>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(buffer.count());
        if let Some(memory) = &buffer.memory {
            // SAFETY: the memory is live and has the size of `values`.
            unsafe { self.active()?.driver.read(memory.handle, bytemuck::cast_slice_mut(&mut values)) }?;
        }
        Ok(values)
    }

    fn copy<T: Element>(
        &self,
        source: &Buffer<T>,
        range: Range<usize>,
        target: &mut Buffer<T>,
        at: usize,
    ) -> Result<()> {
        assert!(range.end <= source.count() && at + range.len() <= target.count(), "a copy is out of bounds");
        let (Some(from), Some(to), false) = (&source.memory, &target.memory, range.is_empty()) else {
            return Ok(());
        };
        let size = size_of::<T>();
        // SAFETY: both are live, and the bounds were checked above.
        unsafe { self.active()?.driver.copy(from.handle, range.start * size..range.end * size, to.handle, at * size) }
    }

    fn gather<T: Element>(&self, buffer: &Buffer<T>, indices: &Buffer<u32>, width: usize) -> Result<Vec<T>> {
        self.download(&self.gathered(buffer, indices, width)?)
    }

    fn exchange<T: Element>(
        &self,
        (halo, shared): (&Halo, &Buffer<u32>),
        x: &Buffer<T>,
        width: usize,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<Buffer<T>> {
        let (outgoing, ghosts) = (self.gathered(x, shared, width)?, self.unset::<T>(halo.ghosts().len() * width)?);
        let [sent, received] = [&outgoing, &ghosts].map(|buffer| buffer.count() * size_of::<T>());
        let on_device = halo.layout().comm().takes_cuda_memory();
        let Some(wire) = self.active()?.driver.lend_wire(sent + received, on_device)? else {
            let meanwhile = || meanwhile().and_then(|()| self.active()?.driver.flush());
            return self.upload(&halo.exchange(&self.download(&outgoing)?, width, meanwhile)?);
        };
        // SAFETY: the wire holds both parts, and is kept for ever if anything fails. MPI knows nothing of
        // the stream, so that is idle before it begins.
        unsafe {
            if let Some(outgoing) = &outgoing.memory {
                self.active()?.driver.copy(outgoing.handle, 0..sent, wire.handle, 0)?;
            }
            self.synchronize()?;
            let transfer = halo.post_at(wire.handle as *mut u8, width * size_of::<T>())?;
            meanwhile().and_then(|()| transfer.wait())?;
            if let Some(ghosts) = &ghosts.memory {
                self.active()?.driver.copy(wire.handle, sent..sent + received, ghosts.handle, 0)?;
            }
        }
        self.active()?.driver.take_back(wire);
        Ok(ghosts)
    }

    fn synchronize(&self) -> Result<()> {
        self.active()?.driver.synchronize()
    }

    /// A recording only saves time, and it can fail through no fault of ours: another thread's wait for the whole
    /// device breaks it. So after any error there is none, and a lasting fault shows again in the plain launches.
    fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Option<Recording>> {
        let recording = self.try_to_record(work).unwrap_or_else(|error| {
            tracing::info!("going on without a graph: {error}");
            None
        });
        Ok(recording)
    }

    fn concurrently(&self, first: impl FnOnce() -> Result<()>, second: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut state = self.state();
        let may_fork = state.recorded.is_some() && !replace(&mut state.is_forked, true);
        drop(state);
        if !may_fork {
            return first().and_then(|()| second());
        }
        // Every step is taken even after an error, or the recording could not end.
        let branch = |branching| self.active()?.driver.branch(branching);
        let steps = [branch(Branching::Fork), first(), branch(Branching::Switch), second(), branch(Branching::Join)];
        self.state().is_forked = false;
        steps.into_iter().collect()
    }

    fn replay(&self, recording: &Recording) -> Result<()> {
        // SAFETY: the recording is live, and so is the memory that it holds.
        unsafe { recording.gpu.active()?.driver.replay(recording.handle) }
    }
}
