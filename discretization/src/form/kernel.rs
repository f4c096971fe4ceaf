//! What a user's own cell kernel sees.

use std::ops::{Index, IndexMut};

use halogrid_comm::{Result, ensure_input};

use crate::dense::zeroed;
use crate::element::{Basis, Element, Operator};
use crate::geometry::{CellMap, Point, Vector, determinant};

pub(super) type Kernel<'a> = dyn Fn(&Cell, &mut CellMatrix) + Sync + 'a;

/// A cell's quadrature rule and its basis functions there, in physical coordinates.
///
/// A scalar is the first entry of a [`Point`] whose others are zero, so a dot product serves all.
#[derive(Default)]
pub struct Cell {
    points: Vec<Point>,
    weights: Vec<f64>,
    dofs: usize,
    material: i32,
    /// For each [`Operator`], the number of components, and the mapped basis.
    bases: [(usize, Vec<f64>); 2],
}

/// A cell's matrix, indexed by `[(i, j)]`. It starts from zero.
pub struct CellMatrix<'a> {
    entries: &'a mut [f64],
    size: usize,
}

impl Cell {
    /// The number of basis functions.
    pub fn dofs(&self) -> usize {
        self.dofs
    }

    /// The quadrature points.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// Their weights, which sum to the cell's volume.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The cell's lowest tag, or 0 if it has none.
    pub fn material(&self) -> i32 {
        self.material
    }

    /// Basis function `i` at point `q`.
    #[inline]
    pub fn value(&self, i: usize, q: usize) -> Point {
        self.read(Operator::Value, i, q)
    }

    /// Its gradient in H1 and L2, its curl in H(curl) (a scalar in 2D), its divergence in H(div).
    #[inline]
    pub fn derivative(&self, i: usize, q: usize) -> Point {
        self.read(Operator::Derivative, i, q)
    }

    #[inline]
    fn read(&self, operator: Operator, i: usize, q: usize) -> Point {
        let ((components, values), count) = (&self.bases[operator as usize], self.points.len());
        let component = |c| values[(i * components + c) * count..][..count][q];
        std::array::from_fn(|c| if c < *components { component(c) } else { 0.0 })
    }

    pub(super) fn place(&mut self, element: &Element, map: &CellMap, degree: usize, material: i32) {
        let table = element.table(None, degree);
        (self.dofs, self.material) = (element.len(), material);
        map.place(&table.points, &mut self.points);
        self.weights.clone_from(&table.weights);
        map.for_each_point(&table.points, determinant, |q, volume| self.weights[q] *= volume);
        for operator in [Operator::Value, Operator::Derivative] {
            let basis = element.basis_in(table, operator);
            let (components, values) = &mut self.bases[operator as usize];
            *components = map.components(basis.piola);
            map_basis(basis, map, &table.points, values);
        }
    }

    /// Sets `matrix` to the sum of the kernels, checked and made symmetric to the last bit.
    pub(super) fn run(&self, kernels: &[Box<Kernel>], matrix: &mut Vec<f64>) -> Result<()> {
        let n = self.dofs;
        let mut matrix = CellMatrix { entries: zeroed(matrix, n * n), size: n };
        kernels.iter().for_each(|kernel| kernel(self, &mut matrix));
        let largest = matrix.entries.iter().fold(0.0, |largest, entry| entry.abs().max(largest));
        for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let (lower, upper) = (matrix[(i, j)], matrix[(j, i)]);
            ensure_input!(
                (lower - upper).abs() <= 1e-10 * largest && largest.is_finite(),
                "the kernel gave {lower} at ({i}, {j}) and {upper} at ({j}, {i}) in the cell around \
                 {:?}; its matrix must be finite and symmetric",
                self.points[0]
            );
            matrix[(j, i)] = lower;
        }
        Ok(())
    }
}

/// Sets `mapped` to the basis on a cell.
pub(super) fn map_basis(basis: &Basis, map: &CellMap, points: &[Vector], mapped: &mut Vec<f64>) {
    let (count, components) = (points.len(), map.components(basis.piola));
    let length = count * components;
    mapped.resize(length * basis.functions().len(), 0.0);
    map.for_each_point(
        points,
        |jacobian| basis.piola.matrix(jacobian),
        |q, piola| {
            for (function, image) in basis.functions().zip(mapped.chunks_exact_mut(length)) {
                let value = piola * basis.read(function, count, q);
                (0..3).filter(|&c| c < components).for_each(|c| image[c * count + q] = value[c]);
            }
        },
    );
}

impl Index<(usize, usize)> for CellMatrix<'_> {
    type Output = f64;

    #[inline]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.entries[i * self.size..][..self.size][j]
    }
}

impl IndexMut<(usize, usize)> for CellMatrix<'_> {
    #[inline]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.entries[i * self.size..][..self.size][j]
    }
}
