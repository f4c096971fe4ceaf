//! The matrix and the load of one cell.

use std::ops::Mul;

use halogrid_comm::Result;
use nalgebra::Matrix3;

use super::facet::FacetTerms;
use super::kernel::{Cell, Kernel};
use super::load::Loader;
use super::sweep::Sweeps;
use crate::Space;
use crate::coefficient::Data;
use crate::dense::{add_scaled, dot, zeroed};
use crate::element::{Basis, Element, Family, Operator, Orientation};
use crate::geometry::{CellMap, Jacobian, Point, Vector, determinant};
use crate::space::{CellDofs, combine};

/// ∫ data · operator(u) · operator(v)
pub(super) struct Term<'a> {
    pub(super) operator: Operator,
    pub(super) data: Data<'a>,
}

/// The integrals of a form over cells.
pub(super) struct Integrals<'a> {
    pub(super) space: &'a Space,
    pub(super) terms: Vec<Term<'a>>,
    pub(super) kernels: &'a [Box<Kernel<'a>>],
    pub(super) sources: Vec<Data<'a>>,
    pub(super) robin: FacetTerms<'a>,
    pub(super) matrix_degree: usize,
    pub(super) load_degree: usize,
}

/// A thread's buffers.
#[derive(Default)]
pub(super) struct Work {
    pub(super) term: Vec<f64>,
    floors: Vec<f64>,
    /// The last cell's matrix, in the reference basis.
    reference: Vec<f64>,
    /// In H1, the sums of its rows without conduction; empty if all are zero.
    reference_sums: Vec<f64>,
    /// The same in the basis of the space, for the cell that was integrated last.
    pub(super) row_sums: Vec<f64>,
    /// The mean of that cell's diagonal, without the terms on its facets.
    pub(super) strength: f64,
    /// The share of that which its tensors leave in their weakest direction.
    pub(super) weakest_share: f64,
    /// That cell and its Jacobian, if it is affine.
    last_affine: Option<(usize, Jacobian)>,
    pub(super) points: Vec<Point>,
    pub(super) data: Vec<Point>,
    pub(super) roots: Vec<Matrix3<f64>>,
    pub(super) jacobians: Vec<Jacobian>,
    pub(super) mapped: Vec<f64>,
    pub(super) loader: Loader,
    pub(super) sweeps: Sweeps,
    cell: Cell,
}

impl Integrals<'_> {
    /// Sets a cell's `matrix`, which is symmetric to the last bit, and its `load`.
    pub(super) fn integrate(&self, cell: usize, work: &mut Work, matrix: &mut [f64], load: &mut [f64]) -> Result<()> {
        self.integrate_inside(cell, work, matrix, load)?;
        for (term, facet) in self.robin.on_cell(cell) {
            add_scaled(matrix, 1.0, &term.matrix(cell, facet, work)?);
        }
        Ok(())
    }

    /// The same without the terms on its facets.
    pub(super) fn integrate_inside(
        &self,
        cell: usize,
        work: &mut Work,
        matrix: &mut [f64],
        load: &mut [f64],
    ) -> Result<()> {
        let (dofs, map) = (self.space.cell(cell), CellMap::of(self.space.mesh(), cell));
        let reference = self.reference_matrix(cell, dofs.element, &map, work)?;
        if dofs.orientation == Orientation::default() {
            matrix.copy_from_slice(reference);
        } else {
            transform(&dofs, reference, matrix);
        }
        work.strength = matrix.iter().step_by(load.len() + 1).sum::<f64>() / load.len() as f64;
        let transformed_sum = |dof| combine(&dofs.transformation(dof).function, |other| work.reference_sums[other]);
        work.row_sums.clear();
        work.row_sums.extend((0..work.reference_sums.len()).map(transformed_sum));
        load.fill(0.0);
        self.add_load(cell, &dofs, &map, work, load)
    }

    /// The matrix of the terms inside a cell, in the reference basis.
    #[inline]
    pub(super) fn reference_matrix<'w>(
        &self,
        cell: usize,
        element: &Element,
        map: &CellMap,
        work: &'w mut Work,
    ) -> Result<&'w [f64]> {
        if !self.is_like_last(cell, map, work) {
            self.set_reference_matrix(cell, element, map, work)?;
        }
        Ok(&work.reference)
    }

    #[inline]
    pub(super) fn add_load(
        &self,
        cell: usize,
        dofs: &CellDofs,
        map: &CellMap,
        work: &mut Work,
        load: &mut [f64],
    ) -> Result<()> {
        for source in &self.sources {
            let table = dofs.element.table(None, self.load_degree);
            work.loader.sample(source, (cell as u32, None), map, table)?;
            work.loader.add(dofs, map, table, determinant, |&volume, f| f * volume, load);
        }
        Ok(())
    }

    /// Whether the cell is a translate of the last one with the same constant coefficients, as most
    /// are in a refined mesh of parallelepipeds. Its matrix then has the same bits.
    #[inline]
    fn is_like_last(&self, cell: usize, map: &CellMap, work: &Work) -> bool {
        let (mesh, Some((last, jacobian))) = (self.space.mesh(), &work.last_affine) else {
            return false;
        };
        let is_same = |Term { data, .. }: &Term| data.is_same_constant(cell, *last);
        map.affine() == Some(jacobian)
            && mesh.shape(cell) == mesh.shape(*last)
            && self.kernels.is_empty()
            && self.terms.iter().all(is_same)
    }

    fn set_reference_matrix(&self, cell: usize, element: &Element, map: &CellMap, work: &mut Work) -> Result<()> {
        let n = element.len();
        work.last_affine = None;
        zeroed(&mut work.reference, n * n);
        work.reference_sums.clear();
        work.weakest_share = 1.0;
        let is_h1 = element.family == Family::H1;
        for term in &self.terms {
            match (map.affine(), term.data.constant(cell), term.data.constant_root(cell)) {
                (_, Some(0.0), _) => continue,
                (Some(jacobian), Some(constant), _) => {
                    let piola = element.piola(term.operator).matrix(jacobian);
                    from_tensors(element, term.operator, &piola, constant * determinant(jacobian), &mut work.term);
                }
                (Some(jacobian), _, Some(root)) => {
                    let piola = root * element.piola(term.operator).matrix(jacobian);
                    from_tensors(element, term.operator, &piola, determinant(jacobian), &mut work.term);
                }
                _ => self.by_quadrature(cell, element, map, term, work)?,
            }
            work.add_term(n);
            if term.data.is_tensor(cell) {
                let roots = term.data.constant_root(cell).map_or(&work.roots[..], std::slice::from_ref);
                work.weakest_share = roots.iter().map(weakest_share).fold(work.weakest_share, f64::min);
            }
            if is_h1 && term.operator == Operator::Value {
                work.add_row_sums(n);
            }
        }
        if !self.kernels.is_empty() {
            work.cell.place(element, map, self.matrix_degree, self.space.mesh().material(cell));
            work.cell.run(self.kernels, &mut work.term)?;
            work.add_term(n);
            if is_h1 {
                work.add_row_sums(n);
            }
        }
        work.last_affine = map.affine().map(|&jacobian| (cell, jacobian));
        Ok(())
    }

    /// Sets `work.term` to BᵀB, where B holds the mapped basis times the roots of the weights.
    fn by_quadrature(&self, cell: usize, element: &Element, map: &CellMap, term: &Term, work: &mut Work) -> Result<()> {
        if let Some(mass) = term.data.adapted_mass((cell as u32, None)) {
            work.term.clone_from(mass);
            return Ok(());
        }
        let table = element.table(None, self.matrix_degree);
        let basis = element.basis_in(table, term.operator);
        map.place(&table.points, &mut work.points);
        if term.data.is_tensor(cell) {
            term.data.evaluate_roots(cell, &work.points, &mut work.roots)?;
            let factor = |q: usize, _: &_, volume: f64| work.roots[q] * (volume * table.weights[q]).sqrt();
            map_basis(basis, map, &table.points, factor, &mut work.mapped);
        } else {
            term.data.evaluate(cell, &work.points, &mut work.data)?;
            let factor = |q: usize, _: &_, volume: f64| (volume * table.weights[q] * work.data[q][0]).sqrt();
            map_basis(basis, map, &table.points, factor, &mut work.mapped);
        }
        work.multiply_mapped(element.len());
        Ok(())
    }
}

/// About the least eigenvalue of a tensor over its largest, from the pivots of its Cholesky factor. Zeros do not count.
fn weakest_share(root: &Matrix3<f64>) -> f64 {
    let pivots = (0..3).map(|k| root[(k, k)].powi(2)).filter(|&pivot| pivot > 0.0);
    (pivots.fold(f64::INFINITY, f64::min) / root.amax().powi(2)).min(1.0)
}

/// Sets `mapped` to the basis on a cell, at point q times `factor(q, J, |det J|)`: a number or a matrix.
pub(super) fn map_basis<F: Mul<Matrix3<f64>, Output = Matrix3<f64>>>(
    basis: &Basis,
    map: &CellMap,
    points: &[Vector],
    factor: impl Fn(usize, &Jacobian, f64) -> F,
    mapped: &mut Vec<f64>,
) {
    let (count, components) = (points.len(), map.components(basis.piola));
    let length = count * components;
    mapped.resize(length * basis.functions().len(), 0.0);
    let derive = |jacobian: &Jacobian| (basis.piola.matrix(jacobian), *jacobian, determinant(jacobian).abs());
    map.for_each_point(points, derive, |q, (piola, jacobian, volume)| {
        let piola = factor(q, jacobian, *volume) * *piola;
        for (function, image) in basis.functions().zip(mapped.chunks_exact_mut(length)) {
            let value = piola * basis.read(function, count, q);
            (0..3).filter(|&c| c < components).for_each(|c| image[c * count + q] = value[c]);
        }
    });
}

/// On an affine cell the matrix is Σ gₐᵦ Kₐᵦ: a metric of the cell times reference tensors.
fn from_tensors(element: &Element, operator: Operator, piola: &Matrix3<f64>, scale: f64, matrix: &mut Vec<f64>) {
    let metric = piola.tr_mul(piola);
    let matrix = zeroed(matrix, element.len().pow(2));
    for tensor in element.tensors(operator) {
        let (a, b) = tensor.components;
        let is_right_angle = metric[(a, b)].powi(2) < 1e-24 * metric[(a, a)] * metric[(b, b)];
        if !is_right_angle {
            add_scaled(matrix, scale * metric[(a, b)], tensor.entries.as_slice());
        }
    }
}

impl Work {
    /// Sets `self.term` to the dot products of the `n` functions in `self.mapped`.
    pub(super) fn multiply_mapped(&mut self, n: usize) {
        let (matrix, length) = (zeroed(&mut self.term, n * n), self.mapped.len() / n);
        for (i, left) in self.mapped.chunks_exact(length).enumerate() {
            for (j, right) in self.mapped.chunks_exact(length).enumerate().take(i + 1) {
                matrix[i * n + j] = dot(left, right);
                matrix[j * n + i] = matrix[i * n + j];
            }
        }
    }

    /// Adds the sums of the rows of `self.term`, but for those that are round-off, as of a kernel that conducts.
    fn add_row_sums(&mut self, n: usize) {
        self.reference_sums.resize(n, 0.0);
        for (total, row) in self.reference_sums.iter_mut().zip(self.term.chunks_exact(n)) {
            let (sum, size) = row.iter().fold((0.0, 0.0), |(sum, size), entry| (sum + entry, size + entry.abs()));
            if sum.abs() > 64.0 * f64::EPSILON * size {
                *total += sum;
            }
        }
    }

    /// Adds `self.term`, but for entries that are round-off beside its own diagonal. Each term is
    /// judged alone, so a small one is not lost next to a large one.
    #[inline]
    fn add_term(&mut self, n: usize) {
        self.floors.clear();
        self.floors.extend((0..n).map(|i| 16.0 * f64::EPSILON * self.term[i * (n + 1)]));
        for (i, &row_floor) in self.floors.iter().enumerate() {
            let (sums, row) = (&mut self.reference[i * n..][..n], &self.term[i * n..][..n]);
            for ((sum, &entry), &floor) in sums.iter_mut().zip(row).zip(&self.floors) {
                let is_noise = (entry.abs() < row_floor) & (entry.abs() < floor);
                *sum += if is_noise { 0.0 } else { entry };
            }
        }
    }
}

/// Takes a matrix from the reference basis to the space's.
pub(super) fn transform(dofs: &CellDofs, reference: &[f64], matrix: &mut [f64]) {
    let n = dofs.slots.len();
    for i in 0..n {
        let left = &dofs.transformation(i).function;
        for j in 0..=i {
            let right = &dofs.transformation(j).function;
            let entry = match (&left[..], &right[..]) {
                ([(a, s)], [(b, t)]) => s * t * reference[a * n + b],
                _ => combine(left, |a| combine(right, |b| reference[a * n + b])),
            };
            (matrix[i * n + j], matrix[j * n + i]) = (entry, entry);
        }
    }
}
