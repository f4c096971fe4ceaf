//! The numbers of a caller's matrices and vectors.

use std::fmt::Display;
use std::ops::{AddAssign, Neg};

use bytemuck::Pod;
use num_complex::Complex64;

/// `f64` or [`Complex64`]. In memory a complex number is its real part followed by its imaginary part.
pub trait Scalar: Pod + Send + Sync + PartialEq + Display + AddAssign + Neg<Output = Self> + sealed::Sealed {
    /// How many `f64` it consists of.
    const PARTS: usize = size_of::<Self>() / size_of::<f64>();
    /// Whether it has an imaginary part.
    const IS_COMPLEX: bool = Self::PARTS == 2;

    /// The number with these parts. A real one ignores `imaginary`.
    fn from_parts(real: f64, imaginary: f64) -> Self;

    /// Its real and its imaginary part.
    fn parts(self) -> [f64; 2];

    /// Its complex conjugate.
    fn conjugate(self) -> Self {
        let [real, imaginary] = self.parts();
        Self::from_parts(real, -imaginary)
    }

    /// The parts of all `values`, one value after the other.
    fn as_reals(values: &[Self]) -> &[f64] {
        bytemuck::cast_slice(values)
    }

    /// The inverse of that. It keeps the allocation if it can.
    fn from_reals(reals: Vec<f64>) -> Vec<Self> {
        bytemuck::try_cast_vec(reals).unwrap_or_else(|(_, reals)| bytemuck::pod_collect_to_vec(&reals))
    }
}

impl Scalar for f64 {
    #[inline]
    fn from_parts(real: f64, _: f64) -> Self {
        real
    }

    #[inline]
    fn parts(self) -> [f64; 2] {
        [self, 0.0]
    }
}

impl Scalar for Complex64 {
    #[inline]
    fn from_parts(real: f64, imaginary: f64) -> Self {
        Self::new(real, imaginary)
    }

    #[inline]
    fn parts(self) -> [f64; 2] {
        [self.re, self.im]
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f64 {}
    impl Sealed for super::Complex64 {}
}
