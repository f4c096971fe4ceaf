//! Devices, their arrays, and the rank-local operations that they supply. Loops, decisions and messages are written
//! once, above these. Every operation gives the same bits for the same input.

mod block_csr;
mod buffer;
mod device;
mod exchange;
mod opening;
mod packed;
mod recording;
mod sparse;
mod vector;

use std::ops::{Add, AddAssign, Div, Mul, Sub};

pub use halogrid_gpu::{Element, Gpu};

pub use self::buffer::{Buffer, Memory, Vector};
pub use self::device::{Choice, Device};
pub use self::exchange::Exchange;
pub use self::opening::Opening;
pub use self::packed::{Packed, Scaling};
pub use self::recording::Recording;
pub use self::sparse::{Energies, Order, RowSummary, SparseOps};
pub use self::vector::{Extremes, VectorOps};
pub(crate) use self::vector::{scramble, scramble_bits};

/// The traits of all operations, for their methods.
pub mod prelude {
    pub use super::{Memory as _, SparseOps as _, VectorOps as _};
    pub use crate::aggregation::AggregationOps as _;
    pub use crate::arrays::ArrayOps as _;
    pub use crate::classify::ClassifyOps as _;
    pub use crate::factor::ops::FactorOps as _;
    pub use crate::nodes::NodeOps as _;
    pub use crate::stencil::StencilOps as _;
}

/// Declares a trait of operations. Implement it for [`Cpu`](crate::Cpu) and for [`Gpu`]; a [`Device`] then calls
/// the body that suits it.
#[macro_export]
macro_rules! operations {
    ($(#[$doc:meta])* $visibility:vis trait $name:ident {$(
        $(#[$about:meta])*
        fn $operation:ident $(<$($generic:ident: $bound:ident),*>)? (&self $(, $argument:ident: $type:ty)* $(,)?)
            -> $result:ty;
    )*}) => {
        $(#[$doc])*
        $visibility trait $name {$(
            $(#[$about])*
            fn $operation $(<$($generic: $bound),*>)? (&self $(, $argument: $type)*) -> $result;
        )*}

        impl $name for $crate::backend::Device {$(
            fn $operation $(<$($generic: $bound),*>)? (&self $(, $argument: $type)*) -> $result {
                match $crate::backend::Memory::gpu(self) {
                    Some(gpu) => $name::$operation(gpu $(, $argument)*),
                    None => $name::$operation(&$crate::Cpu $(, $argument)*),
                }
            }
        )*}
    };
}

/// `f32` or `f64`.
pub trait Real:
    Element
    + Into<f64>
    + PartialEq
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
{
    /// Whether this is `f32`.
    const IS_SINGLE: bool = size_of::<Self>() == 4;
    /// The nearest value.
    fn round_from(value: f64) -> Self;
}

impl Real for f32 {
    #[inline]
    fn round_from(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    #[inline]
    fn round_from(value: f64) -> Self {
        value
    }
}
