//! The operator and the transfer of a level whose matrix is assembled.

use std::rc::Rc;

use halogrid_comm::Result;

use super::{Boxed, Correction};
use crate::backend::prelude::*;
use crate::backend::{Device, Real, RowSummary, Scaling, Vector};
use crate::{Matrix, Operator, PackedMatrix, Terms, Transfer};

/// A strong part saves more than it costs if it has up to this share of the entries.
const STRONG_SHARE: f64 = 0.7;

/// A square matrix with its diagonal, to be solved for `width` interleaved vectors at once.
pub struct LevelMatrix<'a> {
    /// `A`.
    pub matrix: &'a Matrix,
    /// `D`, and more.
    pub summary: RowSummary,
    /// The matrix as it is, if that has been packed already.
    pub(crate) plain: Option<&'a PackedMatrix>,
    pub(super) width: usize,
    pub(super) is_dominant: bool,
}

impl<'a> LevelMatrix<'a> {
    /// Finds the diagonal.
    pub fn new(matrix: &'a Matrix, width: usize) -> Result<Self> {
        let summary = matrix.device().summarize(matrix.local())?;
        Ok(Self { matrix, summary, plain: None, width, is_dominant: false })
    }

    /// Raises `D` in the rows that it does not dominate, so that the spectrum of `Â` ends within 2.
    pub(super) fn dominant(mut self) -> Result<Self> {
        [self.summary.diagonal, self.summary.inverse] = self.device().dominant_diagonal(self.matrix.local())?;
        Ok(Self { is_dominant: true, ..self })
    }

    /// The same level, given its matrix on other ranks.
    pub(super) fn moved<'b>(&self, matrix: &'b Matrix) -> Result<LevelMatrix<'b>> {
        let moved = LevelMatrix::new(matrix, self.width)?;
        if self.is_dominant { moved.dominant() } else { Ok(moved) }
    }

    pub(super) fn device(&self) -> &Device {
        self.matrix.device()
    }

    pub(super) fn global_rows(&self) -> u64 {
        self.matrix.row_layout().global_len()
    }

    /// Gershgorin's bound on the spectrum of `Â`.
    pub fn gershgorin(&self) -> Result<f64> {
        Ok(self.matrix.comm().max(self.device().largest(&self.summary.radius)?)?.max(1.0))
    }

    /// A vector of zeros.
    pub fn vector<T: Real>(&self) -> Result<Vector<T>> {
        self.device().zeros(self.width * self.matrix.local().rows())
    }

    /// `Â`.
    pub fn scaled<T: Real>(&self) -> Result<Rc<PackedMatrix<T>>> {
        self.scaled_like(None)
    }

    /// The same, where `old` is that of a matrix with this pattern.
    pub(super) fn scaled_like<T: Real>(&self, old: Option<&PackedMatrix<T>>) -> Result<Rc<PackedMatrix<T>>> {
        Ok(Rc::new(match self.plain {
            Some(plain) => plain.rescaled(self.matrix, &self.summary.inverse)?,
            None => PackedMatrix::like(old, self.matrix, &Scaling::of_rows(&self.summary.inverse))?,
        }))
    }

    /// The matrix without its weak entries, unless those are few.
    pub(super) fn strong_part(&self) -> Result<Option<Matrix>> {
        let a = self.matrix;
        let most = (STRONG_SHARE * a.local_entries() as f64) as usize;
        let part = self.device().strong_part(a.local(), &a.with_ghosts(&self.summary.strongest)?, most)?;
        let is_worthwhile = a.comm().all_reduce(part.is_some(), |one, other| one && other)?;
        Ok(part.filter(|_| is_worthwhile).map(|part| a.with_local(part)))
    }

    /// The correction through `[P, Pᵀ]` for which `solver` gets `PᵀAP`.
    pub(super) fn galerkin<T: Real>(
        &self,
        [map, transposed]: [Matrix; 2],
        solver: impl FnOnce(&LevelMatrix) -> Result<Boxed<T>>,
    ) -> Result<Correction<T>> {
        let matrix = self.matrix.galerkin(&transposed, &map, 1)?;
        let coarse = LevelMatrix::new(&matrix, self.width)?;
        let transfer = MatrixTransfer::new(None, [map, transposed], [&self.summary.diagonal, &coarse.summary.inverse])?;
        Correction::new(transfer, coarse.vector()?).solved_by(solver(&coarse)?)
    }
}

/// `P`, and `R = D_c⁻¹ Pᵀ D`.
#[derive(Clone)]
pub(super) struct MatrixTransfer<T> {
    prolongation: Rc<PackedMatrix<T>>,
    restriction: Rc<PackedMatrix<T>>,
}

impl<T: Real> MatrixTransfer<T> {
    /// From `[P, Pᵀ]` and `[D, D_c⁻¹]`, and faster with an `old` one of the same maps.
    pub(super) fn new(
        old: Option<&Self>,
        [map, transposed]: [Matrix; 2],
        [diagonal, coarse_inverse]: [&Vector; 2],
    ) -> Result<Self> {
        let scaling = Scaling { rows: Some(coarse_inverse), columns: Some(diagonal) };
        let restriction = Rc::new(PackedMatrix::like(old.map(|old| &*old.restriction), &transposed, &scaling)?);
        drop(transposed); // Memory peaks here.
        let prolongation = match old {
            Some(old) => old.prolongation.clone(),
            None => Rc::new(PackedMatrix::new(&map)?),
        };
        Ok(Self { prolongation, restriction })
    }

    /// That of `PW` for a diagonal `W`, whose `weights` serve `components` consecutive columns each, as do the entries
    /// of `D_c⁻¹`.
    pub(super) fn weighted(
        [map, transposed]: [&Matrix; 2],
        [diagonal, coarse_inverse]: [&Vector; 2],
        weights: &Vector,
        components: usize,
    ) -> Result<Self> {
        let (device, mut factors) = (map.device(), map.device().unset(weights.len())?);
        factors.weigh(1.0, weights, coarse_inverse, 0.0)?;
        let (factors, weights) = (device.repeated(&factors, components)?, device.repeated(weights, components)?);
        let restriction = PackedMatrix::scaled(transposed, &Scaling { rows: Some(&factors), columns: Some(diagonal) })?;
        let prolongation = PackedMatrix::scaled(map, &Scaling { rows: None, columns: Some(&weights) })?;
        Ok(Self { prolongation: Rc::new(prolongation), restriction: Rc::new(restriction) })
    }
}

impl<T: Real> Transfer<T> for MatrixTransfer<T> {
    fn restrict(&self, fine: &Vector<T>, coarse: &mut Vector<T>) -> Result<()> {
        self.restriction.apply(fine, coarse)
    }

    fn prolong(&self, coarse: &Vector<T>, terms: &Terms<T>, fine: &mut Vector<T>) -> Result<()> {
        self.prolongation.product(coarse, terms, fine)
    }
}
