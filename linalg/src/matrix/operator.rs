//! A matrix made ready for many products.

use std::collections::BTreeSet;

use halogrid_comm::{Halo, Result};

use super::{Matrix, slot_in};
use crate::backend::{Backend, Counted, Real, Scaling, Terms};
use crate::csr::Csr;

/// A scaled matrix in precision `T`, split into its owned columns and its ghost columns. The
/// product with the first, which is all that interior rows need, runs while the halo travels.
pub(crate) struct Operator<B: Backend, T: Real> {
    backend: B,
    owned: B::Packed<T>,
    border: Option<Border<B, T>>,
}

struct Border<B: Backend, T: Real> {
    halo: Halo,
    shared: B::Buffer<u32>,
    rows: B::Buffer<u32>,
    /// The entries of `rows` in the ghost columns.
    entries: B::Packed<T>,
}

impl<B: Backend> Operator<B, f64> {
    /// A system's own matrix, unscaled. It is made faster from an `old` one of this pattern.
    pub(crate) fn of_system(old: Option<&Self>, matrix: &Matrix<B>) -> Result<Self> {
        let (old, columns) = (old.map(|old| &old.owned), matrix.column_layout().owned_len());
        Self::with_border(matrix.backend.pack_system(old, &matrix.local, columns)?, matrix, &Scaling::NONE)
    }
}

impl<B: Backend, T: Real> Operator<B, T> {
    pub(crate) fn new(matrix: &Matrix<B>, scaling: &Scaling<B::Buffer<f64>>) -> Result<Self> {
        Self::like(None, matrix, scaling)
    }

    /// The same, and faster if there is an `old` one of this pattern.
    pub(crate) fn like(old: Option<&Self>, matrix: &Matrix<B>, scaling: &Scaling<B::Buffer<f64>>) -> Result<Self> {
        let (backend, columns) = (&matrix.backend, matrix.column_layout().owned_len());
        let owned = match old {
            Some(old) => backend.repack(&old.owned, &matrix.local, columns, scaling)?,
            None => backend.pack(&matrix.local, columns, scaling)?,
        };
        Self::with_border(owned, matrix, scaling)
    }

    /// `diag(rows) A`, given the `plain` operator of `A`.
    pub(crate) fn rescaled(plain: &Operator<B, f64>, matrix: &Matrix<B>, rows: &B::Buffer<f64>) -> Result<Self> {
        let owned = matrix.backend.rescale(&plain.owned, &matrix.local, matrix.column_layout().owned_len(), rows)?;
        Self::with_border(owned, matrix, &Scaling { rows: Some(rows), ..Scaling::NONE })
    }

    fn with_border(owned: B::Packed<T>, matrix: &Matrix<B>, scaling: &Scaling<B::Buffer<f64>>) -> Result<Self> {
        let border = (matrix.comm().size() > 1).then(|| Border::new(matrix, scaling)).transpose()?;
        Ok(Self { backend: matrix.backend.clone(), owned, border })
    }

    /// The fused product with `width` interleaved vectors.
    pub(crate) fn apply<X: Real>(
        &self,
        x: &B::Buffer<X>,
        width: usize,
        terms: &Terms<B::Buffer<T>>,
        y: &mut B::Buffer<T>,
    ) -> Result<()> {
        let backend = &self.backend;
        let Some(border) = &self.border else {
            return backend.product(&self.owned, x, width, terms, y);
        };
        let interior = || backend.product(&self.owned, x, width, terms, y);
        let ghosts = backend.exchange((&border.halo, &border.shared), x, width, interior)?;
        let mut sums = backend.zeros(border.rows.count() * width)?;
        backend.product(&border.entries, &ghosts, width, &Terms::product(terms.product), &mut sums)?;
        backend.scatter_add(&sums, &border.rows, width, y)
    }
}

impl<B: Backend, T: Real> Border<B, T> {
    fn new(matrix: &Matrix<B>, scaling: &Scaling<B::Buffer<f64>>) -> Result<Self> {
        let (backend, layout, rows) = (&matrix.backend, matrix.column_layout(), matrix.border_rows()?);
        let mut entries = matrix.pick_rows(&rows)?;
        entries.iter_mut().for_each(|row| row.retain(|(id, _)| !layout.owned().contains(id)));
        let halo = Halo::covering(layout, BTreeSet::from_iter(entries.iter().flatten().map(|&(id, _)| id)))?;
        let shared = backend.upload(halo.shared())?;

        let ghost = |id| slot_in(&halo, id) - layout.owned_len() as u32;
        let entries = entries.iter().map(|row| row.iter().map(|&(id, value)| (ghost(id), value)));
        let entries = Csr::from_rows(entries, halo.ghosts().len())?.upload(backend)?;

        let groups = backend.upload(&Vec::from_iter(rows.iter().map(|row| row / scaling.row_group as u32)))?;
        let of_rows = |factors| backend.upload(&backend.gather(factors, &groups, 1)?);
        let of_ghosts = |factors| backend.exchange((&halo, &shared), factors, 1, || Ok(()));
        let row_factors = scaling.rows.map(of_rows).transpose()?;
        let column_factors = scaling.columns.map(of_ghosts).transpose()?;
        let scaling = Scaling { rows: row_factors.as_ref(), row_group: 1, columns: column_factors.as_ref() };
        Ok(Self {
            entries: backend.pack(&entries, halo.ghosts().len(), &scaling)?,
            rows: backend.upload(&rows)?,
            shared,
            halo,
        })
    }
}
