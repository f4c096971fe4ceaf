//! Sums in twice the precision of `f64`.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use halogrid_comm::{Comm, Result};

/// A sum with its rounding errors, as in Ogita, Rump and Oishi, "Accurate sum and dot product", SISC 26 (2005).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Twofold {
    /// What plain arithmetic gives.
    pub head: f64,
    /// What that has lost.
    pub tail: f64,
}

impl Twofold {
    /// The exact product.
    #[inline]
    pub fn product(a: f64, b: f64) -> Self {
        let head = a * b;
        Self { head, tail: a.mul_add(b, -head) }
    }

    /// This number times `factor`.
    #[inline]
    pub fn times(self, factor: f64) -> Self {
        let Self { head, tail } = Self::product(self.head, factor);
        Self { head, tail: tail + self.tail * factor }
    }

    /// Its sum over the ranks.
    pub fn summed(self, comm: &Comm) -> Result<Self> {
        let add = |[head, tail]: [f64; 2], other: [f64; 2]| {
            let sum = Self { head, tail } + Self { head: other[0], tail: other[1] };
            [sum.head, sum.tail]
        };
        comm.all_reduce([self.head, self.tail], add).map(|[head, tail]| Self { head, tail })
    }

    /// The nearest `f64`.
    #[inline]
    pub fn rounded(self) -> f64 {
        self.head + self.tail
    }
}

impl From<f64> for Twofold {
    #[inline]
    fn from(head: f64) -> Self {
        Self { head, tail: 0.0 }
    }
}

impl<T: Into<Self>> Add<T> for Twofold {
    type Output = Self;

    /// Knuth's two-sum.
    #[inline]
    fn add(self, other: T) -> Self {
        let other = other.into();
        let head = self.head + other.head;
        let added = head - self.head;
        let error = (self.head - (head - added)) + (other.head - added);
        Self { head, tail: self.tail + other.tail + error }
    }
}

impl<T: Into<Self>> AddAssign<T> for Twofold {
    #[inline]
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<T: Into<Self>> Sum<T> for Twofold {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cancels_leaves_the_small_terms() {
        assert_eq!([1e20, 3.0, -1e20].into_iter().sum::<Twofold>().rounded(), 3.0);
        let near_one = 1.0 + f64::EPSILON;
        let square = Twofold::product(near_one, near_one) + -(1.0 + 2.0 * f64::EPSILON);
        assert_eq!(square.rounded(), f64::EPSILON.powi(2));
    }
}
