//! Solves in a subspace.

use std::rc::Rc;

use halogrid_comm::Result;

use super::{Boxed, Problem};
use crate::Matrix;
use crate::backend::{Backend, Counted, Real, Scaling, Terms};
use crate::matrix::Operator;

/// `P A_c⁻¹ Pᵀ`.
pub(super) struct Correction<B: Backend, T: Real> {
    pub(super) backend: B,
    /// `D_c⁻¹ Pᵀ D`.
    pub(super) restriction: Rc<Operator<B, T>>,
    pub(super) prolongation: Rc<Operator<B, T>>,
    width: usize,
    b: B::Buffer<T>,
    /// The subspace's solver with its solution. Without one, `A_c` is taken to be its diagonal.
    solver: Option<(Boxed<B, T>, B::Buffer<T>)>,
}

impl<B: Backend, T: Real> Correction<B, T> {
    /// From `[P, Pᵀ]` and `[D, D_c⁻¹]`, for `width` interleaved vectors. Each entry of `D_c⁻¹`
    /// serves `components` consecutive columns of `P`.
    pub(super) fn new(
        maps: [&Matrix<B>; 2],
        diagonals: [&B::Buffer<f64>; 2],
        components: usize,
        width: usize,
    ) -> Result<Self> {
        Self::like(None, maps.map(Matrix::clone), diagonals, components, width)
    }

    /// The same, and faster with the `old` prolongation and restriction of the same maps.
    pub(super) fn like(
        old: Option<[&Rc<Operator<B, T>>; 2]>,
        [map, transposed]: [Matrix<B>; 2],
        [diagonal, coarse_inverse]: [&B::Buffer<f64>; 2],
        components: usize,
        width: usize,
    ) -> Result<Self> {
        let scaling = Scaling { rows: Some(coarse_inverse), row_group: components, columns: Some(diagonal) };
        let restriction = Rc::new(Operator::like(old.map(|[_, old]| &**old), &transposed, &scaling)?);
        let rows = transposed.local().rows();
        drop(transposed); // Memory peaks here.
        Ok(Self {
            backend: map.backend().clone(),
            restriction,
            prolongation: match old {
                Some([old, _]) => old.clone(),
                None => Rc::new(Operator::new(&map, &Scaling::NONE)?),
            },
            width,
            b: map.backend().zeros(width * rows)?,
            solver: None,
        })
    }

    /// Gives `A_c = PᵀAP` to `solver`.
    pub(super) fn galerkin(
        fine: &Problem<B>,
        map: &Matrix<B>,
        solver: impl FnOnce(&Problem<B>) -> Result<Boxed<B, T>>,
    ) -> Result<Self> {
        let transposed = map.transpose()?;
        let matrix = fine.matrix.galerkin(&transposed, map, 1)?;
        let coarse = Problem::new(&matrix, fine.width)?;
        let diagonals = [&fine.summary.diagonal, &coarse.summary.inverse];
        Self::like(None, [map.clone(), transposed], diagonals, 1, fine.width)?.solved_by(solver(&coarse)?)
    }

    pub(super) fn solved_by(self, solver: Boxed<B, T>) -> Result<Self> {
        Ok(Self { solver: Some((solver, self.backend.zeros(self.b.count())?)), ..self })
    }

    /// Combines the correction for `residual`, as the product of `terms`, into `x`.
    pub(super) fn apply(
        &mut self,
        residual: &B::Buffer<T>,
        terms: &Terms<B::Buffer<T>>,
        x: &mut B::Buffer<T>,
    ) -> Result<()> {
        self.solve(residual).and_then(|()| self.prolong(terms, x))
    }

    /// The first half of that, which stays in the subspace.
    pub(super) fn solve(&mut self, residual: &B::Buffer<T>) -> Result<()> {
        self.restriction.apply(residual, self.width, &Terms::product(1.0), &mut self.b)?;
        self.solver.iter_mut().try_for_each(|(solver, x)| solver.apply(&self.b, x))
    }

    /// The second half.
    pub(super) fn prolong(&self, terms: &Terms<B::Buffer<T>>, x: &mut B::Buffer<T>) -> Result<()> {
        self.prolongation.apply(self.solver.as_ref().map_or(&self.b, |(_, x)| x), self.width, terms, x)
    }
}
