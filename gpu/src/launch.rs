//! Calling a kernel like a function.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use bytemuck::Pod;
use halogrid_comm::Result;
use halogrid_linalg::Csr;
use halogrid_linalg::backend::Real;

use crate::Gpu;
use crate::driver::{Argument, Grid};
use crate::memory::{Allocation, Buffer};
use crate::program::{GROUP_SIZE, Program};

/// `launch!(gpu, program, grid; kernel(arguments...))`. The arguments stand as in the kernel's
/// source: a `usize` is a `u32`, a matrix is a `CSR`, and `None` is a null pointer.
macro_rules! launch {
    ($gpu:expr, $program:expr, $grid:expr; $kernel:ident($($argument:expr),* $(,)?)) => {
        $gpu.launch($program, stringify!($kernel), $grid, &[$(&$argument),*])
    };
}
pub(crate) use launch;

/// A thread for each of `count` items.
pub(crate) fn per_item(count: usize) -> Grid {
    Grid { groups: count.div_ceil(GROUP_SIZE), members: GROUP_SIZE, shared_bytes: 0, starts_early: false }
}

/// The memory for small results; see [`Gpu::results`].
pub(crate) struct Results;

pub(crate) struct Arguments<'a> {
    values: Vec<Argument>,
    memory: Vec<&'a Arc<Allocation>>,
    results: Argument,
}

pub(crate) trait AsArgument {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>);
}

impl Arguments<'_> {
    /// Appends a number of four or eight bytes.
    pub(crate) fn push<T: Pod>(&mut self, number: T) {
        self.values.push(
            bytemuck::try_cast(number).map_or_else(|_| Argument::DoubleWord(bytemuck::cast(number)), Argument::Word),
        );
    }
}

macro_rules! scalar_arguments {
    ($($type:ty as $passed:ty),*) => {$(
        impl AsArgument for $type {
            fn append_to(&self, arguments: &mut Arguments) {
                arguments.push(*self as $passed);
            }
        }
    )*};
}

scalar_arguments!(u32 as u32, usize as u32, bool as u32, u64 as u64, f64 as f64);

/// Numbers in the precision `T` of a kernel.
pub(crate) struct Factors<T, const N: usize>([T; N]);

impl<T: Real, const N: usize> Factors<T, N> {
    pub(crate) fn new(factors: [f64; N]) -> Self {
        Self(factors.map(T::round_from))
    }
}

impl<T: Real, const N: usize> AsArgument for Factors<T, N> {
    fn append_to(&self, arguments: &mut Arguments) {
        self.0.into_iter().for_each(|factor| arguments.push(factor));
    }
}

impl<A: AsArgument, const N: usize> AsArgument for [A; N] {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>) {
        self.iter().for_each(|value| value.append_to(arguments));
    }
}

impl AsArgument for Results {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.values.push(arguments.results);
    }
}

impl<T> AsArgument for Buffer<T> {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.values.push(Argument::Memory(self.memory.as_ref().map_or(0, |memory| memory.handle)));
        arguments.memory.extend(&self.memory);
    }
}

impl AsArgument for Csr<Gpu> {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>) {
        self.offsets.append_to(arguments);
        self.columns.append_to(arguments);
        self.values.append_to(arguments);
    }
}

impl<A: AsArgument> AsArgument for Option<A> {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>) {
        match self {
            Some(value) => value.append_to(arguments),
            None => arguments.values.push(Argument::Memory(0)),
        }
    }
}

impl<A: AsArgument> AsArgument for &A {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>) {
        A::append_to(self, arguments);
    }
}

impl<A: AsArgument> AsArgument for &mut A {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>) {
        A::append_to(self, arguments);
    }
}

/// A null pointer.
pub(crate) const NULL: Option<Results> = None;

impl Gpu {
    pub(crate) fn launch(
        &self,
        program: Program,
        kernel: &'static str,
        grid: Grid,
        given: &[&dyn AsArgument],
    ) -> Result<()> {
        if grid.groups == 0 {
            return Ok(());
        }
        let state = &mut *self.active()?;
        let results = Argument::Memory(state.driver.description().results);
        let mut arguments = Arguments { values: Vec::with_capacity(24), memory: Vec::with_capacity(16), results };
        given.iter().for_each(|argument| argument.append_to(&mut arguments));
        if let Some(recorded) = &mut state.recorded {
            recorded.extend(arguments.memory.iter().copied().cloned());
        }
        if state.profile.is_some() {
            state.driver.prepare(program, kernel)?;
            state.driver.synchronize()?;
        }
        let start = Instant::now();
        // SAFETY: the borrows keep the memory live. That the arguments fit the kernel is the duty
        // of each call, all of which are in this crate and are run against the host's back end.
        unsafe { state.driver.launch(program, kernel, grid, &arguments.values) }?;
        if let Some(profile) = &mut state.profile {
            state.driver.synchronize()?;
            let bytes = arguments.memory.iter().map(|memory| memory.bytes).sum();
            profile.add(format!("{kernel} {program:?}"), bytes, start.elapsed());
        }
        Ok(())
    }
}
