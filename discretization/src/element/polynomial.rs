//! Orthogonal polynomials on simplices, with their gradients.

use std::ops::{Add, Mul, Range};

use crate::geometry::Vector;

/// A value with its gradient. Arithmetic on jets differentiates as it goes.
#[derive(Clone, Copy, Default)]
pub(super) struct Jet {
    pub(super) value: f64,
    pub(super) gradient: Vector,
}

impl Jet {
    pub(super) fn constant(value: f64) -> Self {
        Self { value, gradient: Vector::zeros() }
    }

    pub(super) fn coordinate(at: &Vector, axis: usize) -> Self {
        Self { value: at[axis], gradient: Vector::ith(axis, 1.0) }
    }
}

impl Add for Jet {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, gradient: self.gradient + other.gradient }
    }
}

impl Mul for Jet {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let gradient = self.gradient * other.value + other.gradient * self.value;
        Self { value: self.value * other.value, gradient }
    }
}

impl Mul<f64> for Jet {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { value: self.value * factor, gradient: self.gradient * factor }
    }
}

/// One of Dubiner's polynomials, at a point.
#[derive(Clone, Copy)]
pub(super) struct Polynomial {
    pub(super) jet: Jet,
    pub(super) degree: usize,
    /// The degree of its Jacobi factor along the last axis.
    pub(super) last_degree: usize,
}

/// Dubiner's basis of the polynomials up to `degree` on the simplex that spans `axes`.
pub(super) fn dubiner(axes: Range<usize>, degree: usize, at: &Vector) -> Vec<Polynomial> {
    let mut basis = vec![Polynomial { jet: Jet::constant(1.0), degree: 0, last_degree: 0 }];
    for (below, axis) in axes.clone().enumerate() {
        let above = (axis + 1..axes.end).map(|axis| Jet::coordinate(at, axis) * -1.0);
        let width = above.fold(Jet::constant(1.0), Add::add);
        let centred = Jet::coordinate(at, axis) * 2.0 + width * -1.0;
        let extend = |lower: Polynomial| {
            let factors = jacobi((2 * lower.degree + below) as f64, centred, width);
            (0..=degree - lower.degree).zip(factors).map(move |(n, factor)| Polynomial {
                jet: lower.jet * factor,
                degree: lower.degree + n,
                last_degree: n,
            })
        };
        basis = basis.into_iter().flat_map(extend).collect();
    }
    basis
}

/// tⁿ Pₙ(s / t) for n = 0, 1, …, with Jacobi's polynomials for the weight (1 − x)ᵅ.
pub(super) fn jacobi(alpha: f64, s: Jet, t: Jet) -> impl Iterator<Item = Jet> {
    let first = (s * (alpha + 2.0) + t * alpha) * 0.5;
    let step = move |&(n, older, old): &(f64, Jet, Jet)| {
        let m = 2.0 * n + alpha;
        let new = (s * (m * (m - 2.0)) + t * (alpha * alpha)) * old * (m - 1.0)
            + t * t * older * (-2.0 * (n + alpha - 1.0) * (n - 1.0) * m);
        Some((n + 1.0, old, new * (2.0 * n * (n + alpha) * (m - 2.0)).recip()))
    };
    std::iter::successors(Some((2.0, Jet::constant(1.0), first)), step).map(|state| state.1)
}
