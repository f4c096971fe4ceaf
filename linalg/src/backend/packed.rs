//! A rank's rows in the form that its device multiplies fastest.

use std::sync::Arc;

use halogrid_comm::{Error, Result};

use super::block_csr::BlockCsr;
use super::{Buffer, Real};
use crate::cpu::operand::Operand;
use crate::gpu::Sliced;
use crate::{Csr, Terms};

/// The factors of a matrix's rows and columns, for `diag(rows) M diag(columns)`.
pub struct Scaling<'a> {
    /// One factor a row.
    pub rows: Option<&'a Buffer<f64>>,
    /// One factor a column.
    pub columns: Option<&'a Buffer<f64>>,
}

impl<'a> Scaling<'a> {
    /// The matrix as it is.
    pub const NONE: Self = Self { rows: None, columns: None };

    /// A factor for each row.
    pub fn of_rows(rows: &'a Buffer<f64>) -> Self {
        Self { rows: Some(rows), columns: None }
    }
}

/// A scaled and rounded matrix. Where a constructor takes `owned`, it leaves out the columns from there on.
pub struct Packed<T>(Format<T>);

enum Format<T> {
    Host(Operand<T>),
    Gpu(Sliced<T>),
    Blocks(BlockCsr<T>),
}

impl<T: Real> Packed<T> {
    /// The arrangement of an `old` packing of this pattern serves again.
    pub fn new(old: Option<&Self>, a: &Csr, owned: usize, scaling: &Scaling) -> Result<Self> {
        Ok(Self(match (old.map(|old| &old.0), a.offsets.device().gpu()) {
            // Values that were too many for a table will be so again.
            (Some(Format::Gpu(old)), _) => Format::Gpu(old.with_values(a, owned, scaling, old.is_coded())?),
            (Some(Format::Host(old)), _) => Format::Host(Operand::new(Some(old), a, owned, scaling)),
            (_, Some(gpu)) => Format::Gpu(Sliced::new(gpu, a, owned, scaling)?),
            (_, None) => Format::Host(Operand::new(None, a, owned, scaling)),
        }))
    }

    /// In dense blocks of `size` rows and columns.
    pub fn blocked(a: &Csr, owned: usize, size: usize) -> Result<Self> {
        BlockCsr::new(a, owned, size).map(|m| Self(Format::Blocks(m)))
    }

    /// The fused product with `width` interleaved vectors (1 to 3), in the matrix's precision.
    pub fn product<X: Real>(&self, x: &Buffer<X>, width: usize, terms: &Terms<T>, y: &mut Buffer<T>) -> Result<()> {
        match (&self.0, width) {
            (Format::Blocks(m), 1) => m.product(x, terms, y)?,
            (Format::Gpu(m), 1..=3) => m.product(x, width, terms, y)?,
            (Format::Host(m), 1) => m.product::<X, 1, 1>(x, terms, y),
            (Format::Host(m), 2) => m.product::<X, 2, 2>(x, terms, y),
            (Format::Host(m), 3) => m.product::<X, 3, 4>(x, terms, y),
            _ => {
                return Err(Error::Input(format!(
                    "a product takes 1 to 3 vectors, and in blocks only one, not {width}"
                )));
            }
        }
        Ok(())
    }
}

impl Packed<f64> {
    /// A system's own matrix, unscaled. The result may share it instead of copying it.
    pub fn of_system(old: Option<&Self>, a: &Arc<Csr>, owned: usize) -> Result<Self> {
        let is_packed = matches!(old, Some(Self(Format::Host(Operand::Packed(_)))));
        if is_packed || a.offsets.device().gpu().is_some() {
            return Self::new(old, a, owned, &Scaling::NONE);
        }
        Ok(Self(Format::Host(Operand::of_system(a, owned, None))))
    }

    /// With a factor for each row, given that this is the unscaled packing of `a`.
    pub fn rescaled<T: Real>(&self, a: &Csr, owned: usize, rows: &Buffer<f64>) -> Result<Packed<T>> {
        Ok(Packed(match &self.0 {
            Format::Host(plain) => Format::Host(plain.rescaled(rows)),
            // Scaling and rounding may leave few values where there were many.
            Format::Gpu(plain) => Format::Gpu(plain.with_values(a, owned, &Scaling::of_rows(rows), true)?),
            Format::Blocks(_) => return Packed::new(None, a, owned, &Scaling::of_rows(rows)),
        }))
    }
}
