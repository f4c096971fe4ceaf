//! Calling a kernel like a function.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use halogrid_comm::{Result, ensure_input};

use crate::array::Allocation;
use crate::driver::{RESULT_BYTES, RawArgument, Threads};
use crate::{Array, Element, GROUP_SIZE, Gpu, Program};

/// `launch!(gpu, program, threads; kernel(arguments...))` queues a kernel of a [`Program`].
///
/// The arguments stand as in the kernel's source: a `usize` or a `bool` is a `u32`, and `None` is a null pointer. It
/// is an error if their number or their types differ, or if an array is shorter than its declared `LENGTH`.
#[macro_export]
macro_rules! launch {
    ($gpu:expr, $program:expr, $threads:expr; $kernel:ident($($argument:expr),* $(,)?)) => {
        $gpu.launch(&$program, stringify!($kernel), $threads, &[$(&$argument),*])
    };
}

/// A thread for each of `count` items.
pub fn per_item(count: usize) -> Threads {
    Threads { groups: count.div_ceil(GROUP_SIZE), members: GROUP_SIZE, shared_bytes: 0, starts_early: false }
}

/// What stands for one or more of a kernel's parameters.
pub trait Argument {
    /// Appends their values.
    fn append_to(&self, arguments: &mut Arguments);
}

/// The memory for small results; see [`Gpu::results`].
pub struct Results;

/// A null pointer.
pub const NULL: Option<Results> = None;

/// The values of a kernel's parameters.
pub struct Arguments(Vec<Value>);

pub(crate) enum Value {
    Number { scalar: &'static str, raw: RawArgument },
    Array { scalar: &'static str, length: usize, memory: Option<Arc<Allocation>> },
    Null,
    Results,
}

impl Value {
    /// Those of a number.
    pub(crate) fn bits(&self) -> u64 {
        match self {
            Self::Number { raw: RawArgument::Word(bits), .. } => u64::from(*bits),
            Self::Number { raw: RawArgument::DoubleWord(bits), .. } => *bits,
            _ => 0,
        }
    }

    fn memory(&self) -> Option<&Arc<Allocation>> {
        if let Self::Array { memory, .. } = self { memory.as_ref() } else { None }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number { scalar, .. } => write!(f, "one {scalar}"),
            Self::Array { scalar, length, .. } => write!(f, "an array of {length} {scalar}"),
            Self::Null => f.write_str("a null pointer"),
            Self::Results => f.write_str("the memory for results"),
        }
    }
}

impl Arguments {
    /// Appends a number of four or eight bytes.
    pub fn push<T: Element>(&mut self, number: T) {
        let word = bytemuck::try_cast(number).map(RawArgument::Word);
        let raw = word.unwrap_or_else(|_| RawArgument::DoubleWord(bytemuck::cast(number)));
        self.0.push(Value::Number { scalar: T::C_NAME, raw });
    }
}

macro_rules! numbers {
    ($($type:ty as $passed:ty),*) => {$(
        impl Argument for $type {
            fn append_to(&self, arguments: &mut Arguments) {
                arguments.push(*self as $passed);
            }
        }
    )*};
}

numbers!(u32 as u32, usize as u32, bool as u32, u64 as u64, f32 as f32, f64 as f64);

impl<A: Argument, const N: usize> Argument for [A; N] {
    fn append_to(&self, arguments: &mut Arguments) {
        self.iter().for_each(|value| value.append_to(arguments));
    }
}

impl Argument for Results {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.0.push(Value::Results);
    }
}

impl<T: Element> Argument for Array<T> {
    fn append_to(&self, arguments: &mut Arguments) {
        let (length, memory) = (self.count() * T::SCALARS, self.memory.clone());
        arguments.0.push(Value::Array { scalar: T::C_NAME, length, memory });
    }
}

impl<A: Argument> Argument for Option<A> {
    fn append_to(&self, arguments: &mut Arguments) {
        match self {
            Some(value) => value.append_to(arguments),
            None => arguments.0.push(Value::Null),
        }
    }
}

impl<A: Argument> Argument for &A {
    fn append_to(&self, arguments: &mut Arguments) {
        A::append_to(self, arguments);
    }
}

impl<A: Argument> Argument for &mut A {
    fn append_to(&self, arguments: &mut Arguments) {
        A::append_to(self, arguments);
    }
}

impl Gpu {
    /// What [`launch!`] calls.
    pub fn launch(
        &self,
        program: &impl Program,
        name: &'static str,
        threads: Threads,
        given: &[&dyn Argument],
    ) -> Result<()> {
        if threads.groups == 0 {
            return Ok(());
        }
        let mut arguments = Arguments(Vec::with_capacity(32));
        given.iter().for_each(|argument| argument.append_to(&mut arguments));
        let arrays = || arguments.0.iter().filter_map(Value::memory);
        let is_here = arrays().all(|memory| memory.gpu.shares_queue_with(self));
        ensure_input!(is_here, "the kernel `{name}` got an array of another device; open the device only once");
        let raw = Vec::from_iter(arguments.0.iter().map(|value| match value {
            Value::Number { raw, .. } => *raw,
            Value::Results => RawArgument::Memory(self.result_memory()),
            _ => RawArgument::Memory(value.memory().map_or(0, |memory| memory.handle)),
        }));

        let state = &mut *self.active()?;
        let kernel = state.kernels.get(&mut *state.driver, program, name)?;
        kernel.signature.check(&arguments.0)?;
        if let Some(capture) = &mut state.capture {
            capture.memory.extend(arrays().cloned());
        }
        let start = state.profile.is_some().then(|| state.driver.synchronize().map(|()| Instant::now())).transpose()?;
        // SAFETY: `arguments` keeps the memory live, and they have been checked. The rest is the contract of `Program`.
        let launched = unsafe { state.driver.launch(kernel.handle, threads, &raw) };
        state.deferring(launched)?;
        if let (Some(profile), Some(start)) = (&mut state.profile, start) {
            state.driver.synchronize()?;
            profile.add(format!("{name} {program:?}"), arrays().map(|memory| memory.bytes).sum(), start.elapsed());
        }
        Ok(())
    }

    /// Waits for the first `count` values that a kernel has left in its [`Results`] argument.
    pub fn results<T: Element>(&self, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        if count > 0 {
            let bytes = bytemuck::cast_slice_mut(&mut values);
            match self.courier(0).filter(|_| bytes.len() <= RESULT_BYTES) {
                // SAFETY: a driver with couriers pins the memory, which lives as long as `self`.
                Some(mut courier) => unsafe { courier.read_pinned(self.result_memory(), bytes) }?,
                // SAFETY: the memory lives as long as `self`.
                None => unsafe { self.active()?.driver.read_results(self.result_memory(), bytes) }?,
            }
        }
        Ok(values)
    }
}
