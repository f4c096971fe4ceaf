//! Interval arithmetic. Nothing is rounded outward, so the ends are right up to round-off.

use std::f64::consts::TAU;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// The numbers from `low` to `high`, which may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The least.
    pub low: f64,
    /// The greatest.
    pub high: f64,
}

impl Interval {
    /// All numbers.
    pub const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };
    /// No number, from which a [hull](Self::hull) starts.
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    /// From two ends in any order. If one is not a number, nothing is known.
    #[inline]
    pub fn new(a: f64, b: f64) -> Self {
        if a.is_nan() || b.is_nan() { Self::ALL } else { Self { low: a.min(b), high: a.max(b) } }
    }

    /// One number.
    #[inline]
    pub fn point(value: f64) -> Self {
        Self { low: value, high: value }
    }

    /// The least interval that holds both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// Zero if it holds one number or none.
    #[inline]
    pub fn width(self) -> f64 {
        if self.low < self.high { self.high - self.low } else { 0.0 }
    }

    /// The largest absolute value.
    #[inline]
    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    /// The smallest absolute value.
    #[inline]
    pub fn mignitude(self) -> f64 {
        self.low.max(-self.high).max(0.0)
    }

    /// The image under a function that only rises or only falls.
    #[inline]
    pub(super) fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self::new(function(self.low), function(self.high))
    }

    pub(super) fn abs(self) -> Self {
        Self { low: self.mignitude(), high: self.magnitude() }
    }

    pub(super) fn clamp(self, low: f64, high: f64) -> Self {
        self.map(|value| value.clamp(low, high))
    }

    /// Negative numbers are left out if they have no such power.
    pub(super) fn pow(self, exponent: f64) -> Self {
        if exponent < 0.0 {
            return Self::point(1.0) / self.pow(-exponent);
        }
        let bases = if exponent.fract() != 0.0 {
            self.clamp(0.0, f64::INFINITY)
        } else if exponent % 2.0 == 0.0 {
            self.abs()
        } else {
            self
        };
        if exponent == 2.0 { bases.map(|base| base * base) } else { bases.map(|base| base.powf(exponent)) }
    }

    /// The image under the sine or the cosine, which is 1 at `crest`.
    pub(super) fn wave(self, function: fn(f64) -> f64, crest: f64) -> Self {
        let holds = |phase: f64| ((self.low - phase) / TAU).ceil() <= ((self.high - phase) / TAU).floor();
        let ends = self.map(function);
        let low = if holds(crest + 0.5 * TAU) { -1.0 } else { ends.low };
        let high = if holds(crest) { 1.0 } else { ends.high };
        Self { low, high }
    }
}

/// The product in which zero times infinity is zero.
#[inline]
pub(super) fn times(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

impl Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.low + other.low, self.high + other.high)
    }
}

impl Sub for Interval {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.low - other.high, self.high - other.low)
    }
}

impl Mul for Interval {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        other.map(|b| times(self.low, b)).hull(other.map(|b| times(self.high, b)))
    }
}

impl Div for Interval {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let reciprocals = if other.low >= 0.0 {
            other.abs().map(f64::recip)
        } else if other.high <= 0.0 {
            -other.abs().map(f64::recip)
        } else {
            Self::ALL
        };
        self.mul(reciprocals)
    }
}
