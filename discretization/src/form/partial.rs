//! Assembly that stops at the cells: at their matrices, or at the coefficients that make those.

use std::sync::Arc;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Matrix;

use super::assemble::assemble;
use super::cell::{Integrals, Term, Work, transform};
use super::{Form, Gauge, Totals};
use crate::CellSystem;
use crate::cellwise::{Batching, Factors, Storage, Terms, packed};
use crate::dense::zeroed;
use crate::element::{Element, Operator};
use crate::geometry::{CellMap, determinant};
use crate::space::Essential;

impl Form<'_> {
    /// Builds the linear system without its matrix, which is applied by sum factorization on
    /// quadrilaterals and hexahedra. Other cells keep their matrices, as do those where that takes
    /// less memory, and those with a [kernel](Form::kernel) or a [Robin](Form::robin) term.
    pub fn assemble_partially(&self) -> Result<CellSystem> {
        self.cell_system(true)
    }

    /// Builds the linear system with a matrix for each cell, which are applied without being joined.
    pub fn assemble_cells(&self) -> Result<CellSystem> {
        self.cell_system(false)
    }

    fn cell_system(&self, is_partial: bool) -> Result<CellSystem> {
        let space = &self.space;
        space.comm().together(|| {
            ensure_input!(self.divergence.is_none(), "a form with a `divergence` is indefinite; `hybridize` it");
            let (integrals, (essential, lift)) = (self.integrals()?, self.essential_values()?);
            let natural = self.boundary_load(&integrals)?;
            let mut operators = vec![Operator::Value, Operator::Derivative];
            operators.retain(|&operator| integrals.terms.iter().any(|term| term.operator == operator));
            let terms = Terms { operators, degree: integrals.matrix_degree };
            let batching =
                Batching::new(space, |cell| if is_partial { integrals.storage(&terms, cell) } else { Storage::Matrix });

            let mut factors = Vec::<Arc<Factors>>::new();
            for kind in &batching.kinds {
                let like = batching
                    .kinds
                    .iter()
                    .zip(&factors)
                    .find(|(other, _)| (other.shape, other.storage) == (kind.shape, kind.storage));
                let new = || {
                    Arc::new(Factors::new(
                        Element::get(space.family(), kind.shape, space.order()),
                        &terms,
                        kind.storage,
                    ))
                };
                factors.push(like.map_or_else(new, |(_, factors)| factors.clone()));
            }
            let counts = Vec::from_iter(factors.iter().map(|factors| factors.data));
            let matrices = || {
                batching.data(&counts, Work::expecting, |work, kind, cell, data| match batching.kinds[kind].storage {
                    Storage::Matrix => integrals.lower_triangle(cell, work, data),
                    storage => integrals.metrics(&terms, cell, storage, work, data),
                })
            };
            let (matrices, gauge) = Gauge::beside(self, &integrals, &essential, &lift, matrices)?;
            let counts = Vec::from_iter(factors.iter().map(|factors| factors.unknowns));
            let loads = batching.data(&counts, Work::expecting, |work, _, cell, load| {
                integrals.unturned_load(cell, &natural, work, load)
            })?;
            CellSystem::new(essential, lift, batching, factors, [matrices, loads], gauge)
        })
    }
}

impl Integrals<'_> {
    #[inline]
    fn storage(&self, terms: &Terms, cell: usize) -> Storage {
        if !self.kernels.is_empty() || self.robin.on_cell(cell).next().is_some() {
            return Storage::Matrix;
        }
        let is_uniform = self.has_constant_terms(cell) && CellMap::of(self.space.mesh(), cell).affine().is_some();
        terms.storage(self.space.cell(cell).element, is_uniform)
    }

    /// A cell's matrix in the reference basis.
    fn lower_triangle(&self, cell: usize, work: &mut Work, data: &mut [f64]) -> Result<()> {
        let element = self.space.cell(cell).element;
        let mut add = |matrix: &[f64]| {
            let rows = matrix.chunks_exact(element.len()).enumerate();
            data.iter_mut().zip(rows.flat_map(|(i, row)| &row[..=i])).for_each(|(sum, entry)| *sum += entry);
        };
        add(self.reference_matrix(cell, work)?);
        for facet in self.robin.on_cell(cell) {
            add(&facet.reference_matrix());
        }
        Ok(())
    }

    /// Σ |det J| FᵀCF over the terms of each operator, where F is its Piola map and C the coefficient.
    fn metrics(&self, terms: &Terms, cell: usize, storage: Storage, work: &mut Work, data: &mut [f64]) -> Result<()> {
        let (element, map) = (self.space.cell(cell).element, CellMap::of(self.space.mesh(), cell));
        let points = &element.table(None, self.matrix_degree).points[..];
        let points = if storage == Storage::Metric { &points[..1] } else { points };
        let (stride, mut first) = (terms.metrics(element), 0);
        let Work { points: places, roots, jacobians, .. } = work;
        jacobians.clear();
        map.for_each_point(points, |&jacobian| jacobian, |_, &jacobian| jacobians.push(jacobian));
        match self.has_constant_terms(cell) {
            true => places.resize(points.len(), [0.0; 3]),
            false => map.place(points, places),
        }
        for (&operator, size) in terms.operators.iter().zip(terms.components(element)) {
            for Term { data: coefficient, .. } in self.terms.iter().filter(|term| term.operator == operator) {
                coefficient.evaluate_roots(cell, places, roots)?;
                for ((jacobian, root), metrics) in jacobians.iter().zip(&*roots).zip(data.chunks_exact_mut(stride)) {
                    let (root, volume) = (root * element.piola(operator).matrix(jacobian), determinant(jacobian).abs());
                    for (a, b) in (0..size).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                        metrics[first + packed(a, b)] += volume * root.column(a).dot(&root.column(b));
                    }
                }
            }
            first += packed(size, 0);
        }
        Ok(())
    }

    #[inline]
    fn has_constant_terms(&self, cell: usize) -> bool {
        self.terms.iter().all(|term| term.data.is_same_constant(cell, cell))
    }

    /// An owned cell's load in the reference basis, with the `natural` load of the unknowns at home in it.
    fn unturned_load(&self, cell: usize, natural: &[f64], work: &mut Work, load: &mut [f64]) -> Result<()> {
        let dofs = self.space.cell(cell);
        load.copy_from_slice(self.reference_load(cell, work)?);
        for dof in self.space.dofs_owned_by(cell) {
            let value = natural[dofs.slots[dof] as usize];
            if value != 0.0 {
                dofs.transformation(dof).functional.iter().for_each(|&(own, weight)| load[own] += weight * value);
            }
        }
        Ok(())
    }
}

/// Assembles the lower triangles of all local cells' matrices in the reference basis.
pub(crate) fn from_cell_matrices(essential: &Essential, triangles: &[f64]) -> Result<Matrix> {
    let (space, stride) = (&essential.space, packed(essential.space.largest_cell(), 0));
    let integrate = |cell: usize, work: &mut Work, matrix: &mut [f64], _: &mut [f64]| {
        let (dofs, triangle) = (space.cell(cell), &triangles[cell * stride..]);
        let rows = zeroed(&mut work.term, matrix.len()).chunks_exact_mut(dofs.slots.len());
        for (i, row) in rows.enumerate() {
            row.iter_mut().enumerate().for_each(|(j, entry)| *entry = triangle[packed(i, j)]);
        }
        transform(&dofs, &work.term, matrix);
        Ok(())
    };
    let totals = vec![Totals::default(); space.layout().owned_len()];
    Ok(assemble(&integrate, essential, &vec![0.0; essential.is_fixed.len()], totals)?.matrix)
}
