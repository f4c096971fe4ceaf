//! Arrays that know their device.

use std::ops::{Deref, DerefMut, Range};
use std::slice;

use halogrid_comm::{Comm, Result, ensure_input};
use halogrid_gpu::{Argument, Arguments, Array, export_from_host, import_to_host, launch, per_item};
use rayon::prelude::*;

use super::{Device, Element, Gpu, Real, VectorOps};
use crate::arrays::ArrayOps;
use crate::cpu::{CHUNK, tabulate};
use crate::gpu::Program;
use crate::{Cpu, Norm};

/// An array on a [`Device`].
///
/// On the CPU it dereferences to a slice. On a GPU that panics: [`download`](Buffer::download) it there.
pub struct Buffer<T>(pub(super) Storage<T>);

/// A rank's part of a vector, on a [`Device`]. It holds no ghosts, so none can be stale.
pub type Vector<T = f64> = Buffer<T>;

pub(super) enum Storage<T> {
    Host(Vec<T>),
    Gpu(Array<T>),
}

/// How a [`Device`], and each of its two kinds, makes arrays.
pub trait Memory {
    /// The GPU, unless this is the CPU.
    fn gpu(&self) -> Option<&Gpu>;

    /// A new array of zeros.
    fn zeros<T: Element>(&self, count: usize) -> Result<Buffer<T>> {
        match self.gpu() {
            Some(gpu) => Array::zeros(gpu, count).map(Buffer::on_gpu),
            None => Ok(tabulate(count, |_| T::zeroed()).into()),
        }
    }

    /// A new array that an operation is about to fill.
    fn unset<T: Element>(&self, count: usize) -> Result<Buffer<T>> {
        self.gpu().map_or_else(|| self.zeros(count), |gpu| Array::unset(gpu, count).map(Buffer::on_gpu))
    }

    /// Copies an array to the device.
    fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        match self.gpu() {
            Some(gpu) => Array::upload(gpu, values).map(Buffer::on_gpu),
            None => Ok(values.par_iter().with_min_len(CHUNK).copied().collect()),
        }
    }

    /// Waits until the device is idle.
    fn synchronize(&self) -> Result<()> {
        self.gpu().map_or(Ok(()), Gpu::wait)
    }
}

impl Memory for Device {
    fn gpu(&self) -> Option<&Gpu> {
        self.0.as_ref()
    }
}

impl Memory for Gpu {
    fn gpu(&self) -> Option<&Gpu> {
        Some(self)
    }
}

impl Memory for Cpu {
    fn gpu(&self) -> Option<&Gpu> {
        None
    }
}

impl<T> Buffer<T> {
    pub(super) fn on_gpu(array: Array<T>) -> Self {
        Self(Storage::Gpu(array))
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Storage::Host(values) => values.len(),
            Storage::Gpu(array) => array.count(),
        }
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where it is.
    pub fn device(&self) -> Device {
        match &self.0 {
            Storage::Host(_) => Device::cpu(),
            Storage::Gpu(array) => array.gpu().clone().into(),
        }
    }

    /// An array of the host, for growing it.
    #[inline]
    pub(crate) fn as_vec(&mut self) -> &mut Vec<T> {
        match &mut self.0 {
            Storage::Host(values) => values,
            Storage::Gpu(_) => not_on_host(),
        }
    }
}

impl<T: Element> Buffer<T> {
    /// An array of zeros.
    pub fn zeros(device: &Device, count: usize) -> Result<Self> {
        device.zeros(count)
    }

    /// A copy of the host's `values`.
    pub fn upload(device: &Device, values: &[T]) -> Result<Self> {
        device.upload(values)
    }

    /// A copy on the host.
    pub fn download(&self) -> Result<Vec<T>> {
        match &self.0 {
            Storage::Host(values) => Ok(tabulate(values.len(), |i| values[i])),
            Storage::Gpu(array) => array.download(),
        }
    }

    /// The values on the host, with no copy if they are there already.
    pub fn into_vec(self) -> Result<Vec<T>> {
        match self.0 {
            Storage::Host(values) => Ok(values),
            Storage::Gpu(array) => array.download(),
        }
    }

    /// Downloads the groups of `width` elements that `indices` name.
    pub fn gather(&self, indices: &[u32], width: usize) -> Result<Vec<T>> {
        const { assert!(size_of::<T>().is_multiple_of(4)) };
        let is_within = indices.iter().all(|&index| (index as usize + 1) * width <= self.len());
        ensure_input!(is_within, "an index lies beyond an array of {} values", self.len());
        let Storage::Gpu(array) = &self.0 else {
            return Ok(indices.iter().flat_map(|&index| &self[index as usize * width..][..width]).copied().collect());
        };
        let (gpu, words) = (array.gpu(), width * size_of::<T>() / 4);
        let (count, gathered) = (indices.len() * words, Array::<T>::unset(gpu, indices.len() * width)?);
        launch!(gpu, Program::Indexing, per_item(count); gather_words(
            count, array.cast::<u32>(), gpu.upload(indices)?, words, gathered.cast::<u32>(),
        ))?;
        gathered.download()
    }

    /// Copies `source[range]` to `self[at..]`.
    ///
    /// # Panics
    ///
    /// If either is too short, or the two are on different devices.
    pub fn copy_from(&mut self, at: usize, source: &Self, range: Range<usize>) -> Result<()> {
        if let (Storage::Gpu(target), Storage::Gpu(source)) = (&mut self.0, &source.0) {
            return target.copy_from(at, source, range);
        }
        let chunks = self[at..at + range.len()].par_chunks_mut(CHUNK).zip(source[range].par_chunks(CHUNK));
        chunks.for_each(|(target, source)| target.copy_from_slice(source));
        Ok(())
    }

    /// A new array of its first `count` elements, followed by `tail`.
    pub fn extended(&self, count: usize, tail: &[T]) -> Result<Self> {
        let device = self.device();
        let mut joined = device.unset(count + tail.len())?;
        joined.copy_from(0, self, 0..count)?;
        joined.copy_from(count, &device.upload(tail)?, 0..tail.len())?;
        Ok(joined)
    }

    /// A copy of some elements.
    ///
    /// # Panics
    ///
    /// If it does not have them.
    pub fn part(&self, range: Range<usize>) -> Result<Self> {
        let mut part = self.device().unset(range.len())?;
        part.copy_from(0, self, range).map(|()| part)
    }

    /// A copy on the same device.
    pub fn try_clone(&self) -> Result<Self> {
        self.extended(self.len(), &[])
    }

    /// A copy of a caller's array, which may be in the host's memory or in a CUDA device's. It waits for the caller's
    /// own work on that memory.
    ///
    /// # Safety
    ///
    /// Unless `count` is zero, `source` is aligned and has that many elements.
    #[allow(unsafe_code)]
    pub unsafe fn import(device: &Device, source: *const T, count: usize) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe {
            match device.gpu() {
                Some(gpu) => Array::import(gpu, source, count).map(Self::on_gpu),
                None => import_to_host(source, count).map(Self::from),
            }
        }
    }

    /// The reverse of [`Buffer::import`]. The copy is complete when it returns.
    ///
    /// # Safety
    ///
    /// Unless it is empty, `target` is aligned and has room for it.
    #[allow(unsafe_code)]
    pub unsafe fn export(&self, target: *mut T) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match &self.0 {
                Storage::Host(values) => export_from_host(values, target),
                Storage::Gpu(array) => array.export(target),
            }
        }
    }
}

impl<T: Real> Vector<T> {
    /// `self ← a x + b self`. If `b` is zero, the old values are not read.
    pub fn axpby<X: Real>(&mut self, a: f64, x: &Vector<X>, b: f64) -> Result<()> {
        self.ensure_alike(x)?;
        self.device().axpby(a, x, b, self)
    }

    /// `selfᵢ ← a wᵢ xᵢ + b selfᵢ`.
    pub fn weigh(&mut self, a: f64, weights: &Self, x: &Self, b: f64) -> Result<()> {
        self.ensure_alike(weights).and(self.ensure_alike(x))?;
        self.device().weigh(a, weights, x, b, self)
    }

    /// A new vector of the products `selfᵢ wᵢ`.
    pub fn weighed(&self, weights: &Self) -> Result<Self> {
        let mut products = self.device().unset(self.len())?;
        products.weigh(1.0, weights, self, 0.0).map(|()| products)
    }

    /// `self ← factor · self`.
    pub fn scale(&mut self, factor: f64) -> Result<()> {
        self.device().scale(factor, self)
    }

    /// `Σ selfᵢ otherᵢ` over the ranks of `comm`.
    pub fn dot(&self, other: &Self, comm: &Comm) -> Result<f64> {
        comm.together(|| self.ensure_alike(other).and_then(|()| comm.sum(self.device().dot(None, self, other)?)))
    }

    /// `factor · self`, rounded to another precision.
    pub fn rounded<U: Real>(&self, factor: f64) -> Result<Vector<U>> {
        let mut rounded = self.device().unset(self.len())?;
        rounded.axpby(factor, self, 0.0).map(|()| rounded)
    }

    fn ensure_alike<X>(&self, other: &Vector<X>) -> Result<()> {
        let (own, given) = (self.len(), other.len());
        ensure_input!(own == given, "a vector of {own} values meets one of {given}");
        let is_together = matches!(self.0, Storage::Host(_)) == matches!(other.0, Storage::Host(_));
        ensure_input!(is_together, "a vector on {} meets one on {}", self.device(), other.device());
        Ok(())
    }
}

impl Vector {
    /// The entries `first..first + count` of a fixed pseudo-random sequence in `[−1, 1)`, the same on every device.
    pub fn random(device: &Device, first: u64, count: usize) -> Result<Self> {
        device.noise(first, &device.upload(&vec![1.0; count])?)
    }

    /// Its norm over the ranks of `comm`.
    pub fn norm(&self, norm: Norm, comm: &Comm) -> Result<f64> {
        comm.together(|| match norm {
            Norm::L1 => comm.sum(self.device().absolute_sum(self)?),
            Norm::L2 => self.dot(self, comm).map(f64::sqrt),
            Norm::Max => comm.max(self.device().largest(self)?),
        })
    }

    /// Component `k` of a vector that interleaves `width` of them: the entries `k`, `k + width`, and so on.
    pub fn component(&self, k: usize, width: usize) -> Result<Self> {
        let count = self.len();
        ensure_input!(k < width && count.is_multiple_of(width), "{count} values have no component {k} of {width}");
        self.device().component(self, width, k)
    }
}

#[cold]
#[track_caller]
fn not_on_host() -> ! {
    panic!("an array on a GPU is used as if it were on the host; download it first")
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.0 {
            Storage::Host(values) => values,
            Storage::Gpu(_) => not_on_host(),
        }
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.as_vec()
    }
}

/// An array of the host is no argument, so the launch reports that one is missing.
impl<T: Element> Argument for Buffer<T> {
    fn append_to(&self, arguments: &mut Arguments) {
        if let Storage::Gpu(array) = &self.0 {
            array.append_to(arguments);
        }
    }
}

/// On the CPU.
impl<T> From<Vec<T>> for Buffer<T> {
    fn from(values: Vec<T>) -> Self {
        Self(Storage::Host(values))
    }
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> FromIterator<T> for Buffer<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<T: Send> FromParallelIterator<T> for Buffer<T> {
    fn from_par_iter<I: IntoParallelIterator<Item = T>>(values: I) -> Self {
        Vec::from_par_iter(values).into()
    }
}

impl<'a, T> IntoIterator for &'a Buffer<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T: Sync> IntoParallelIterator for &'a Buffer<T> {
    type Item = &'a T;
    type Iter = rayon::slice::Iter<'a, T>;

    fn into_par_iter(self) -> Self::Iter {
        self[..].par_iter()
    }
}
