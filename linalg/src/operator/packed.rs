//! A matrix made ready for many products.

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_comm::{Result, Scatter, ensure_input};

use super::{Operator, Terms};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Exchange, Packed, Real, Scaling, Vector};
use crate::{Csr, Matrix};

/// The most interleaved vectors in one product.
pub(crate) const MAX_WIDTH: usize = 3;
/// The most rows of a dense block.
const MAX_BLOCK: usize = 16;

/// A [`Matrix`] as an [`Operator`]: scaled, rounded to `T`, and split into its owned and its ghost columns. The
/// product with the first, which is all that interior rows need, runs while the halo travels.
///
/// It multiplies up to three interleaved vectors at once.
pub struct PackedMatrix<T = f64> {
    /// This rank's rows and its own columns.
    size: [usize; 2],
    owned: Packed<T>,
    border: Option<Border<T>>,
}

/// The part in the ghost columns.
struct Border<T> {
    rows: Rc<BorderRows>,
    entries: Packed<T>,
    exchange: Exchange<T>,
    sums: RefCell<Vector<T>>,
}

/// The rows that have ghost columns, before they are scaled.
struct BorderRows {
    list: Vec<u32>,
    device_list: Buffer<u32>,
    /// Their entries in those columns, which count from the first ghost.
    entries: Csr,
    /// For only the ghosts that they name.
    scatter: Scatter,
}

impl PackedMatrix {
    /// A system's own matrix, unscaled. It is made faster from an `old` one of this pattern.
    pub(crate) fn of_system(old: Option<&Self>, matrix: &Matrix) -> Result<Self> {
        let columns = matrix.column_layout().owned_len();
        let owned = Packed::of_system(old.map(|old| &old.owned), matrix.shared_local(), columns)?;
        Self::with_border(owned, None, matrix, &Scaling::NONE)
    }

    /// `diag(rows) A`, given that this is the unscaled `A`.
    pub(crate) fn rescaled<T: Real>(&self, matrix: &Matrix, rows: &Vector) -> Result<PackedMatrix<T>> {
        let owned = self.owned.rescaled(matrix.local(), self.size[1], rows)?;
        let border = self.border.as_ref().map(|border| border.rows.clone());
        PackedMatrix::with_border(owned, border, matrix, &Scaling::of_rows(rows))
    }
}

impl<T: Real> PackedMatrix<T> {
    /// The matrix as it is, on its device. Collective.
    pub fn new(matrix: &Matrix) -> Result<Self> {
        Self::scaled(matrix, &Scaling::NONE)
    }

    /// With factors on its rows and columns. Collective.
    pub fn scaled(matrix: &Matrix, scaling: &Scaling) -> Result<Self> {
        matrix.comm().together(|| Self::like(None, matrix, scaling))
    }

    /// In block CSR, for a system with `size` consecutive unknowns at each node. Collective.
    pub fn blocked(matrix: &Matrix, size: usize) -> Result<Self> {
        matrix.comm().together(|| {
            let (rank, rows, columns) =
                (matrix.comm().rank(), matrix.local().rows(), matrix.column_layout().owned_len());
            ensure_input!(
                (1..=MAX_BLOCK).contains(&size) && rows.is_multiple_of(size) && columns.is_multiple_of(size),
                "rank {rank} cannot store its {rows} rows and {columns} columns in blocks of {size}; give each rank \
                 whole nodes, of 1 to {MAX_BLOCK} unknowns"
            );
            Self::with_border(Packed::blocked(matrix.local(), columns, size)?, None, matrix, &Scaling::NONE)
        })
    }

    /// Like [`scaled`](Self::scaled), and faster if there is an `old` one of this pattern.
    pub(crate) fn like(old: Option<&Self>, matrix: &Matrix, scaling: &Scaling) -> Result<Self> {
        let columns = matrix.column_layout().owned_len();
        let owned = Packed::new(old.map(|old| &old.owned), matrix.local(), columns, scaling)?;
        Self::with_border(owned, None, matrix, scaling)
    }

    fn with_border(owned: Packed<T>, rows: Option<Rc<BorderRows>>, matrix: &Matrix, scaling: &Scaling) -> Result<Self> {
        let border = || Border::new(rows.map_or_else(|| BorderRows::new(matrix).map(Rc::new), Ok)?, matrix, scaling);
        let size = [matrix.row_layout().owned_len(), matrix.column_layout().owned_len()];
        Ok(Self { size, owned, border: (matrix.comm().size() > 1).then(border).transpose()? })
    }

    /// The fused product.
    pub fn product<X: Real>(&self, x: &Vector<X>, terms: &Terms<T>, y: &mut Vector<T>) -> Result<()> {
        let ([rows, columns], given) = (self.size, [y.len(), x.len()]);
        let width = (given[0] + given[1]).checked_div(rows + columns).unwrap_or(1);
        ensure_input!(
            given == [width * rows, width * columns],
            "a rank with {rows} rows and {columns} columns of a matrix cannot map {} values to {}",
            given[1],
            given[0]
        );
        let Some(Border { rows, entries, exchange, sums }) = &self.border else {
            return self.owned.product(x, width, terms, y);
        };
        rows.scatter.comm.together(|| {
            let ghosts = exchange.fetch(x, width, || self.owned.product(x, width, terms, y))?;
            let sums = &mut *sums.borrow_mut();
            entries.product(&ghosts, width, &Terms::product(terms.product), sums)?;
            y.device().scatter(sums, None, Some(&rows.device_list), width, 1.0, y)
        })
    }
}

impl<T: Real> Operator<T> for PackedMatrix<T> {
    crate::fused_operator!(T);
}

impl BorderRows {
    fn new(matrix: &Matrix) -> Result<Self> {
        let (list, device) = (matrix.border_rows()?, matrix.device());
        let (device_list, owned) = (device.upload(&list)?, matrix.column_layout().owned_len());
        let entries = device.ghost_entries(matrix.local(), &device_list, owned, matrix.halo().ghosts().len())?;
        let mut is_named = vec![false; entries.column_count];
        entries.columns.download()?.into_iter().for_each(|ghost| is_named[ghost as usize] = true);
        Ok(Self { list, device_list, entries, scatter: matrix.halo().scatter().subset(|ghost| is_named[ghost])? })
    }
}

impl<T: Real> Border<T> {
    fn new(rows: Rc<BorderRows>, matrix: &Matrix, scaling: &Scaling) -> Result<Self> {
        let (device, ghosts) = (matrix.device(), rows.entries.column_count);
        let in_rows = |factors: &Vector| {
            let mut picked: Vector = device.unset(rows.list.len())?;
            device.scatter(factors, Some(&rows.device_list), None, 1, 0.0, &mut picked).map(|()| picked)
        };
        let row_factors = scaling.rows.map(in_rows).transpose()?;
        let column_factors = scaling.columns.map(|factors| device.upload(&matrix.ghosts_of(factors)?)).transpose()?;
        let scaling = Scaling { rows: row_factors.as_ref(), columns: column_factors.as_ref() };
        Ok(Self {
            entries: Packed::new(None, &rows.entries, ghosts, &scaling)?,
            exchange: Exchange::new(device, &rows.scatter, ghosts, MAX_WIDTH)?,
            sums: device.zeros(MAX_WIDTH * rows.list.len())?.into(),
            rows,
        })
    }
}
