//! The matrix and the load of one cell.
//!
//! Each term is shorthand for an integrand of a weak form. Cells that are asked for one after the other are integrated
//! together, as a tile.

use std::collections::VecDeque;

use halogrid_comm::Result;
use nalgebra::Matrix3;

use super::facet::FacetTerms;
use super::kernel::{Cell, Kernel};
use super::sweep::Sweeps;
use crate::Space;
use crate::coefficient::Data;
use crate::dense::{add_scaled, unrolled, zeroed};
use crate::element::{Family, Operator, Orientation};
use crate::geometry::{CellMap, Jacobian, Point};
use crate::space::{CellDofs, combine};
use crate::weak::{Integral, Integrator, Placed, Text};

/// A tile has at most this many cells, and ends before its distinct matrices have more than this many entries.
const TILE_CELLS: usize = 64;
const TILE_ENTRIES: usize = 1 << 18;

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

/// A thread's buffers, for the integrals of one form.
#[derive(Default)]
pub(super) struct Work {
    /// The cells that will be asked for next.
    ahead: VecDeque<usize>,
    tile: Tile,
    pub(super) integrator: Integrator,
    pub(super) term: Vec<f64>,
    /// In H1, the sums of the last cell's rows without conduction; empty if all are zero.
    pub(super) row_sums: Vec<f64>,
    /// The mean of that cell's diagonal, without the terms on its facets.
    pub(super) strength: f64,
    /// The share of that which its tensors leave in their weakest direction.
    pub(super) weakest_share: f64,
    pub(super) points: Vec<Point>,
    pub(super) data: Vec<Point>,
    pub(super) roots: Vec<Matrix3<f64>>,
    pub(super) jacobians: Vec<Jacobian>,
    pub(super) mapped: Vec<f64>,
    pub(super) sweeps: Sweeps,
    cell: Cell,
}

/// What a tile is integrated for.
#[derive(Clone, Copy, Default, PartialEq)]
enum Wanted {
    #[default]
    Both,
    Matrices,
    Loads,
}

/// Some cells of one shape, with their integrals in the reference basis.
#[derive(Default)]
struct Tile {
    wanted: Wanted,
    /// Each cell, and the number of its matrix.
    cells: Vec<(usize, usize)>,
    /// Which of them was asked for last.
    current: usize,
    loads: Vec<f64>,
    /// Whether any of those may differ from zero.
    has_loads: bool,
    matrices: Vec<f64>,
    /// The row sums of each matrix; empty if all are zero.
    row_sums: Vec<f64>,
    weakest_shares: Vec<f64>,
    floors: Vec<f64>,
}

impl Work {
    /// New buffers that [expect](Self::expect) some cells.
    pub(super) fn expecting(cells: Vec<usize>) -> Self {
        Self { ahead: cells.into(), ..Self::default() }
    }

    /// Tells which cells will be asked for, in their order. That only makes them faster.
    pub(super) fn expect(&mut self, cells: impl Iterator<Item = usize>) {
        self.ahead.clear();
        self.ahead.extend(cells);
    }
}

impl Integrals<'_> {
    /// Sets a cell's `matrix`, which is symmetric to the last bit, and its `load`.
    #[inline]
    pub(super) fn integrate(&self, cell: usize, work: &mut Work, matrix: &mut [f64], load: &mut [f64]) -> Result<()> {
        self.integrate_inside(cell, work, matrix, load)?;
        self.robin.on_cell(cell).for_each(|facet| facet.add_matrix(matrix));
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
        let (k, dofs) = (self.find(cell, Wanted::Both, work)?, self.space.cell(cell));
        let Work { tile, strength, weakest_share, row_sums, .. } = work;
        let number = tile.cells[k].1;
        *weakest_share = tile.weakest_shares[number];
        row_sums.clear();
        unrolled(
            load.len(),
            #[inline(always)]
            |n| {
                let (matrix, load) = (&mut matrix[..n * n], &mut load[..n]);
                let reference = &tile.matrices[number * n * n..][..n * n];
                if dofs.orientation == Orientation::default() {
                    matrix.copy_from_slice(reference);
                } else {
                    transform(&dofs, reference, matrix);
                }
                *strength = (0..n).map(|i| matrix[i * (n + 1)]).sum::<f64>() / n as f64;
                if !tile.row_sums.is_empty() {
                    add_transformed(&dofs, &tile.row_sums[number * n..], zeroed(row_sums, n));
                }
                load.fill(0.0);
                if tile.has_loads {
                    add_transformed(&dofs, &tile.loads[k * n..], load);
                }
            },
        );
        Ok(())
    }

    /// The matrix of the terms inside a cell, in the reference basis.
    pub(super) fn reference_matrix<'w>(&self, cell: usize, work: &'w mut Work) -> Result<&'w [f64]> {
        let (k, entries) = (self.find(cell, Wanted::Matrices, work)?, self.space.cell(cell).element.len().pow(2));
        Ok(&work.tile.matrices[work.tile.cells[k].1 * entries..][..entries])
    }

    /// The load of its sources, likewise.
    pub(super) fn reference_load<'w>(&self, cell: usize, work: &'w mut Work) -> Result<&'w [f64]> {
        let (k, n) = (self.find(cell, Wanted::Loads, work)?, self.space.cell(cell).element.len());
        Ok(&work.tile.loads[k * n..][..n])
    }

    /// The place of a cell in the tile, which is integrated anew if it does not have it.
    #[inline]
    fn find(&self, cell: usize, wanted: Wanted, work: &mut Work) -> Result<usize> {
        let tile = &mut work.tile;
        match tile.cells[tile.current..].iter().position(|own| own.0 == cell).filter(|_| tile.wanted == wanted) {
            Some(step) => tile.current += step,
            None => self.integrate_tile(cell, wanted, work).inspect_err(|_| work.tile.cells.clear())?,
        }
        Ok(work.tile.current)
    }

    #[inline(never)]
    fn integrate_tile(&self, first: usize, wanted: Wanted, work: &mut Work) -> Result<()> {
        let (mesh, n, Work { ahead, tile, .. }) = (self.space.mesh(), self.space.cell(first).element.len(), &mut *work);
        if ahead.front() != Some(&first) {
            ahead.clear();
            ahead.push_back(first);
        }
        (tile.wanted, tile.current) = (wanted, 0);
        tile.cells.clear();
        let (mut cells, mut count) = (Vec::<Placed>::with_capacity(ahead.len().min(TILE_CELLS)), 0);
        for &cell in ahead.iter().take(TILE_CELLS).take_while(|&&cell| mesh.shape(cell) == mesh.shape(first)) {
            let placed = Placed { cell, map: CellMap::of(mesh, cell) };
            if !cells.last().is_some_and(|last| self.are_alike(&placed, last)) {
                if count * n * n > TILE_ENTRIES {
                    break;
                }
                count += 1;
            }
            tile.cells.push((cell, count - 1));
            cells.push(placed);
        }
        ahead.drain(..cells.len());

        if wanted != Wanted::Loads {
            let is_new = |&k: &usize| k == 0 || work.tile.cells[k].1 != work.tile.cells[k - 1].1;
            self.set_matrices(&Vec::from_iter((0..cells.len()).filter(is_new).map(|k| &cells[k])), work)?;
        }
        if wanted != Wanted::Matrices {
            let loads = zeroed(&mut work.tile.loads, cells.len() * n);
            work.tile.has_loads = false;
            for data in self.sources.iter().filter(|data| !cells.iter().all(|own| data.is_zero_in(own.cell))) {
                work.tile.has_loads = true;
                Integral::load(self.space, data, self.load_degree).integrate(
                    &Vec::from_iter(&cells),
                    None,
                    &mut work.integrator,
                )?;
                add_scaled(loads, 1.0, &work.integrator.values);
            }
        }
        Ok(())
    }

    /// Whether a cell is a translate of another with the same constant coefficients, as most are in a refined mesh of
    /// parallelepipeds. Their matrices then have the same bits.
    #[inline]
    fn are_alike(&self, a: &Placed, b: &Placed) -> bool {
        a.map.affine().is_some_and(|jacobian| b.map.affine() == Some(jacobian))
            && self.kernels.is_empty()
            && self.terms.iter().all(|term| term.data.is_same_constant(a.cell, b.cell))
    }

    fn set_matrices(&self, cells: &[&Placed], Work { tile, integrator, term, cell, .. }: &mut Work) -> Result<()> {
        let (space, element) = (self.space, self.space.cell(cells[0].cell).element);
        let (n, is_h1) = (element.len(), element.family == Family::H1);
        zeroed(&mut tile.matrices, cells.len() * n * n);
        tile.row_sums.clear();
        tile.weakest_shares.clear();
        tile.weakest_shares.resize(cells.len(), 1.0);
        for Term { operator, data } in &self.terms {
            if cells.iter().all(|own| data.is_zero_in(own.cell)) {
                continue;
            }
            let text = Text::Matrix(match (operator, element.family) {
                (Operator::Value, _) => "inner(c*u, test(u))",
                (_, Family::H1 | Family::L2) => "inner(c*grad(u), grad(test(u)))",
                (_, Family::Hcurl) => "inner(c*curl(u), curl(test(u)))",
                (_, Family::Hdiv) => "c*div(u)*div(test(u))",
            });
            Integral { space, text, data, degree: self.matrix_degree }.integrate(cells, None, integrator)?;
            unrolled(
                n,
                #[inline(always)]
                |n| {
                    for (k, matrix) in integrator.values.chunks_exact(n * n).enumerate() {
                        tile.add_term(k, n, matrix, is_h1 && *operator == Operator::Value);
                        tile.weakest_shares[k] = tile.weakest_shares[k].min(integrator.weakest_shares[k]);
                    }
                },
            );
        }
        for (k, own) in cells.iter().enumerate().filter(|_| !self.kernels.is_empty()) {
            cell.place(element, &own.map, self.matrix_degree, space.mesh().material(own.cell));
            cell.run(self.kernels, term)?;
            tile.add_term(k, n, term, is_h1);
        }
        Ok(())
    }
}

impl Tile {
    /// Adds a `term` with `n` rows to matrix `k`, but for entries that are round-off beside its own diagonal. Each term
    /// is judged alone, so a small one is not lost next to a large one.
    #[inline(always)]
    fn add_term(&mut self, k: usize, n: usize, term: &[f64], has_row_sums: bool) {
        let (matrix, term) = (&mut self.matrices[k * n * n..][..n * n], &term[..n * n]);
        self.floors.resize(self.floors.len().max(n), 0.0);
        let floors = &mut self.floors[..n];
        floors.iter_mut().enumerate().for_each(|(i, floor)| *floor = 16.0 * f64::EPSILON * term[i * (n + 1)]);
        for ((sums, row), &row_floor) in matrix.chunks_exact_mut(n).zip(term.chunks_exact(n)).zip(&*floors) {
            for ((sum, &entry), &floor) in sums.iter_mut().zip(row).zip(&*floors) {
                let is_noise = (entry.abs() < row_floor) & (entry.abs() < floor);
                *sum += if is_noise { 0.0 } else { entry };
            }
        }
        if !has_row_sums {
            return;
        }
        self.row_sums.resize(self.weakest_shares.len() * n, 0.0);
        for (total, row) in self.row_sums[k * n..].iter_mut().zip(term.chunks_exact(n)) {
            // The sums of a kernel that conducts are round-off.
            let (sum, size) = row.iter().fold((0.0, 0.0), |(sum, size), entry| (sum + entry, size + entry.abs()));
            if sum.abs() > 64.0 * f64::EPSILON * size {
                *total += sum;
            }
        }
    }
}

/// Adds a load in the reference basis to one in the space's.
#[inline]
pub(super) fn add_transformed(dofs: &CellDofs, reference: &[f64], load: &mut [f64]) {
    if dofs.orientation == Orientation::default() {
        return add_scaled(load, 1.0, reference);
    }
    for (dof, load) in load.iter_mut().enumerate() {
        *load += combine(&dofs.transformation(dof).function, |other| reference[other]);
    }
}

/// Takes a matrix from the reference basis to the space's.
pub(super) fn transform(dofs: &CellDofs, reference: &[f64], matrix: &mut [f64]) {
    const MOST: usize = 64;
    let n = dofs.slots.len();
    // Most transformations are signed permutations.
    let mut moves = [(0, 0.0); MOST];
    let is_moved = |(dof, own): (usize, &mut (usize, f64))| match dofs.transformation(dof).function[..] {
        [single] => {
            *own = single;
            true
        }
        _ => false,
    };
    if n <= MOST && moves[..n].iter_mut().enumerate().all(is_moved) {
        for (row, &(a, s)) in matrix.chunks_exact_mut(n).zip(&moves[..n]) {
            let source = &reference[a * n..][..n];
            row.iter_mut().zip(&moves).for_each(|(entry, &(b, t))| *entry = s * t * source[b]);
        }
        return;
    }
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
