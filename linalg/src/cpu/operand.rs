//! The host's matrices for products. All are packed, in slices or in the blocks of their nodes, but for a system's own
//! matrix where its copies would take gigabytes and save little: that is multiplied where it lies.

use std::sync::Arc;

use rayon::prelude::*;

use super::CHUNK;
use super::blocked::Blocked;
use super::packed::Packed;
use super::vector::set_vector_terms;
use crate::Terms;
use crate::backend::{Buffer, Real, Scaling};
use crate::csr::Csr;

/// Up to this many entries, speed alone decides.
const MANY_ENTRIES: usize = 1 << 27;
/// Beyond them, packing must halve the 12 bytes of an entry, as it does if values repeat.
const MOST_ENTRY_BYTES: f64 = 6.0;
/// The blocks of rows that tell this, and those that tell whether slices are smaller than the blocks of nodes.
const SAMPLES: usize = 64;
const FEW_SAMPLES: usize = 3;
/// Below this many entries, it does not pay to look for nodes.
const FEWEST_IN_NODES: usize = 1 << 18;

/// A matrix for products in precision `T`.
pub(crate) enum Operand<T> {
    Packed(Packed<T>),
    Blocked(Blocked<T>),
    InPlace(InPlace),
}

/// `diag(factors) A`, without the columns from `owned` on.
pub(crate) struct InPlace {
    a: Arc<Csr>,
    owned: usize,
    factors: Option<Vec<f64>>,
}

impl<T: Real> Operand<T> {
    /// `diag(factors) A`, in place if it is too large to pack.
    pub(crate) fn of_system(a: &Arc<Csr>, owned: usize, factors: Option<&Buffer<f64>>) -> Self {
        let scaling = Scaling { rows: factors, ..Scaling::NONE };
        match a.entries() > MANY_ENTRIES && Packed::<T>::entry_bytes(a, owned, &scaling, SAMPLES) > MOST_ENTRY_BYTES {
            true => Self::InPlace(InPlace { a: a.clone(), owned, factors: factors.map(|factors| factors.to_vec()) }),
            false => Self::new(None, a, owned, &scaling),
        }
    }

    /// The matrix without the columns from `owned` on, perhaps in the arrangement of an `old` one of this pattern.
    pub(crate) fn new(old: Option<&Self>, a: &Csr, owned: usize, scaling: &Scaling) -> Self {
        if let Some(Self::Packed(old)) = old {
            return Self::Packed(old.with_values(a, scaling));
        }
        let prefers_nodes = a.entries() >= FEWEST_IN_NODES
            && Blocked::<T>::may_suit(a, owned)
            && Blocked::<T>::ENTRY_BYTES < Packed::<T>::entry_bytes(a, owned, scaling, FEW_SAMPLES);
        match prefers_nodes.then(|| Blocked::new(a, owned, scaling)).flatten() {
            Some(nodes) => Self::Blocked(nodes),
            None => Self::Packed(Packed::new(a, owned, scaling)),
        }
    }

    /// The product with `WIDTH` vectors, which [`Packed`] pads to `LANES`.
    pub(crate) fn product<X: Real, const WIDTH: usize, const LANES: usize>(
        &self,
        x: &[X],
        terms: &Terms<T>,
        y: &mut [T],
    ) {
        match self {
            Self::Packed(packed) => packed.product::<X, WIDTH, LANES>(x, terms, y),
            Self::Blocked(nodes) => nodes.product::<X, WIDTH>(x, terms, y),
            Self::InPlace(in_place) => in_place.product::<T, X, WIDTH>(x, terms, y),
        }
    }
}

impl Operand<f64> {
    /// With a factor for each row.
    pub(crate) fn rescaled<T: Real>(&self, factors: &Buffer<f64>) -> Operand<T> {
        match self {
            Self::Packed(packed) => Operand::Packed(packed.rescaled(factors)),
            Self::Blocked(nodes) => Operand::Blocked(nodes.rescaled(factors)),
            // Values that differ by round-off repeat once they are rounded.
            Self::InPlace(InPlace { a, owned, .. }) => Operand::of_system(a, *owned, Some(factors)),
        }
    }
}

impl InPlace {
    fn product<T: Real, X: Real, const WIDTH: usize>(&self, x: &[X], terms: &Terms<T>, y: &mut [T]) {
        let groups = &x.as_chunks::<WIDTH>().0[..self.owned];
        y.par_chunks_mut(CHUNK * WIDTH).enumerate().for_each(|(chunk, y)| {
            set_vector_terms(x, terms, chunk * CHUNK * WIDTH, y);
            for (row, y) in (chunk * CHUNK..).zip(y.as_chunks_mut::<WIDTH>().0) {
                let mut sums = [0.0; WIDTH];
                for (group, value) in self.a.row(row).filter_map(|(j, value)| Some((groups.get(j)?, value))) {
                    (0..WIDTH).for_each(|k| sums[k] += value * group[k].into());
                }
                let factor = terms.product * self.factors.as_ref().map_or(1.0, |factors| factors[row]);
                (0..WIDTH).for_each(|k| y[k] += T::round_from(factor * sums[k]));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use halogrid_comm::Result;

    use super::*;

    /// Each row has 27 entries, in the columns from its own on.
    fn band(rows: u32, value: impl Fn(u32, u32) -> f64 + Copy) -> Result<Csr> {
        Csr::from_rows((0..rows).map(|i| (0..27).map(move |k| (i + k, value(i, k)))), rows as usize + 26)
    }

    #[test]
    fn both_forms_give_the_exact_product_without_the_ghost_columns() -> Result<()> {
        let (rows, value) = (CHUNK + 77, |i, k| f64::from((7 * i + k) % 11) - 5.0);
        let (a, factors) =
            (Arc::new(band(rows as u32, value)?), crate::Vector::from_iter((0..rows).map(|i| (i % 3) as f64)));
        let [x, b, old] = [5, 7, 13].map(|period| crate::Vector::from_iter((0..2 * rows).map(|i| (i % period) as f32)));
        let exact = Vec::from_iter((0..2 * rows).map(|i| {
            let terms = a.row(i / 2).filter(|&(j, _)| j < rows).map(|(j, value)| value as f32 * x[2 * j + i % 2]);
            0.5 * factors[i / 2] as f32 * terms.sum::<f32>() - 2.0 * x[i] + 3.0 * b[i] + 0.25 * old[i]
        }));
        let in_place = |factors| InPlace { a: a.clone(), owned: rows, factors };
        for m in
            [Operand::InPlace(in_place(None)).rescaled(&factors), Operand::InPlace(in_place(Some(factors.to_vec())))]
        {
            let mut y = old.try_clone()?;
            m.product::<f32, 2, 2>(&x, &Terms { product: 0.5, x: -2.0, b: Some((3.0, &b)), y: 0.25 }, &mut y);
            assert_eq!(y[..], exact);
        }
        Ok(())
    }

    #[test]
    fn blocks_of_nodes_give_the_product_of_slices() -> Result<()> {
        let (rows, owned) = (12_000_u32, 11_400);
        let system = |stray: u32| {
            let entry = move |i: u32, k: u32| {
                let column = (i / 3 + 17 * (k / 3)) * 3 % rows + k % 3 + u32::from((i, k) == (7000, 2)) * stray;
                (column, f64::from((i * 31 + k * k * i / 7) % 1009) - 500.0)
            };
            Csr::from_rows((0..rows).map(|i| (0..3 * (i / 3 % 19)).map(move |k| entry(i, k))), rows as usize)
        };
        let factors = crate::Vector::from_iter((0..rows).map(|i| f64::from(i % 5)));
        let scaling = Scaling { rows: Some(&factors), columns: Some(&factors) };
        let x = Vec::from_iter((0..2 * rows).map(|i| f64::from(i % 7)));
        let products = |m: Operand<f64>| {
            let (mut once, mut twice) = (x[..rows as usize].to_vec(), x.clone());
            m.product::<f64, 1, 1>(&x, &Terms { x: 2.0, ..Terms::added(0.5) }, &mut once);
            m.rescaled::<f64>(&factors).product::<f64, 2, 2>(&x, &Terms::added(-1.0), &mut twice);
            (once, twice)
        };
        for stray in [0, 4] {
            let a = system(stray)?;
            let m = Operand::new(None, &a, owned, &scaling);
            assert_eq!(matches!(m, Operand::Blocked(_)), stray == 0);
            assert!(products(m) == products(Operand::Packed(Packed::new(&a, owned, &scaling))));
        }
        Ok(())
    }

    #[test]
    fn packing_halves_a_matrix_only_if_its_values_repeat() -> Result<()> {
        let halves = |a: &Csr| {
            let bytes = [Packed::<f64>::entry_bytes, Packed::<f32>::entry_bytes];
            bytes.map(|bytes| bytes(a, a.column_count, &Scaling::NONE, SAMPLES) <= MOST_ENTRY_BYTES)
        };
        assert_eq!(halves(&band(5000, |_, k| f64::from(k))?), [true, true]);
        assert_eq!(halves(&band(5000, |i, k| f64::from(k + 1) + 1e-13 * f64::from(i))?), [false, true]);
        assert_eq!(halves(&band(5000, |i, k| f64::from(27 * i + k))?), [false, false]);
        Ok(())
    }
}
