//! Sparse LU with partial pivoting (faer), for small systems. Rank 0 gathers, factors and solves.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::solvers::SolveCore;
use faer::perm::PermRef;
use faer::sparse::linalg::solvers::{Lu, SymbolicLu};
use faer::sparse::linalg::{LuError, colamd, qr};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{ColMut, Conj};
use halogrid_comm::{Cause, Error, Layout, Result};

use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, SparseOps, VectorOps};
use crate::{Cpu, Csr, Matrix, Precondition};

/// The limits that are checked before the matrix is gathered.
const MAX_ROWS: u64 = 250_000;
const MAX_ENTRIES: u64 = 20_000_000;
/// The limit that is checked before the numeric work. With `MAX_ROWS` it bounds the memory too.
const MAX_OPERATIONS: f64 = 2e11;
/// A matrix is singular to working precision if a change of each entry by this share can make it so,
const ROUND_OFF: f64 = 0.25 * f64::EPSILON;
/// or if a step of refinement with its factors leaves more than this share of an error.
const SLOWEST_REFINEMENT: f64 = 0.1;

/// The exact inverse of a matrix, as a preconditioner. All its methods are collective.
pub struct Direct {
    device: Device,
    rows: Layout,
    /// On rank 0.
    whole: Option<Whole>,
}

impl Direct {
    /// A matrix that is singular, or past the limits of size, gives `Error::NotConverged`.
    pub fn new(a: &Matrix) -> Result<Self> {
        let (rows, entries) = (a.row_layout().global_len(), a.global_entries()? as u64);
        if rows > MAX_ROWS || entries > MAX_ENTRIES {
            return Err(too_large(format!(
                "it has {rows} rows and {entries} entries, and the limits are {MAX_ROWS} and {MAX_ENTRIES}"
            )));
        }
        let mut direct = Self { device: a.device().clone(), rows: a.row_layout().clone(), whole: None };
        direct.refactor(a).map(|()| direct)
    }

    /// Factors new values on the pattern of the first matrix, with its ordering and analysis.
    pub fn refactor(&mut self, a: &Matrix) -> Result<()> {
        let comm = a.comm();
        comm.together(|| {
            let rows = a.download()?.gathered()?.local().download()?;
            // The outcome travels as a value, so that all ranks can go on to another method.
            comm.broadcast(|| Ok(Whole::new(rows, self.whole.take()).map(|whole| self.whole = Some(whole))))?
        })
    }
}

impl Precondition for Direct {
    fn apply(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>) -> Result<()> {
        let comm = self.rows.comm();
        comm.together(|| {
            let parts = comm.exchange(vec![(0, b.download()?)])?;
            let mut all = Vec::from_iter(parts.into_iter().flat_map(|(_, part)| part));
            self.whole.iter().for_each(|whole| whole.solve(&mut all));
            let all = comm.broadcast(|| Ok(all))?;
            let mine = &all[self.rows.owned().start as usize..self.rows.owned().end as usize];
            x.copy_from(0, &self.device.upload(mine)?, 0..mine.len())
        })
    }
}

/// Scales each row's largest entry to about one, by a power of two so that nothing is rounded, and returns the factors.
fn equilibrate(a: &mut Csr) -> Vec<f64> {
    let rows = 0..a.rows();
    let scale_row = |row| {
        let span = a.span(row);
        let largest = a.values[span.clone()].iter().fold(0.0, |largest, value| value.abs().max(largest));
        let scale = if largest.is_normal() { (-largest.log2().round()).exp2() } else { 1.0 };
        a.values[span].iter_mut().for_each(|value| *value *= scale);
        scale
    };
    rows.map(scale_row).collect()
}

/// The factors of `diag(row_scales) A diag(column_scales)`.
struct Whole {
    symbolic: SymbolicLu<u32>,
    lu: Lu<u32, f64>,
    row_scales: Vec<f64>,
    column_scales: Vec<f64>,
}

impl Whole {
    fn new(mut by_rows: Csr, earlier: Option<Self>) -> Result<Self> {
        let size = by_rows.rows();
        let row_scales = equilibrate(&mut by_rows);
        let mut by_columns = Cpu.transpose(&by_rows, size)?;
        let column_scales = equilibrate(&mut by_columns);

        let symbolic = earlier.map_or_else(|| analyze(&by_rows, &by_columns), |earlier| Ok(earlier.symbolic))?;
        let matrix = SparseColMatRef::new(as_columns(&by_columns), &by_columns.values);
        let lu = Lu::try_new_with_symbolic(symbolic.clone(), matrix).map_err(|error| match error {
            LuError::SymbolicSingular { .. } => singular("its pattern leaves an unknown without an equation"),
            LuError::Generic(error) => failed(error),
        })?;

        if !is_regular(&Cpu.transpose(&by_columns, size)?, &lu)? {
            return Err(singular("round-off in its entries or its factors decides the solution"));
        }
        Ok(Self { symbolic, lu, row_scales, column_scales })
    }

    fn solve(&self, x: &mut [f64]) {
        x.iter_mut().zip(&self.row_scales).for_each(|(x, scale)| *x *= scale);
        solve_with(&self.lu, x);
        x.iter_mut().zip(&self.column_scales).for_each(|(x, scale)| *x *= scale);
    }
}

/// Rounding hides a zero pivot, but inverse iteration finds the directions in which `A` is nearly singular.
fn is_regular(a: &Csr, lu: &Lu<u32, f64>) -> Result<bool> {
    let normalize = |x: &mut Buffer<f64>| -> Result<f64> {
        let largest = Cpu.largest(x)?;
        x.iter_mut().for_each(|value| *value /= largest);
        Ok(largest)
    };
    let noise = |seed| Cpu.noise::<f64>(seed, &vec![1.0; a.rows()].into());
    let (mut left, mut right) = (noise(1)?, noise(2)?);
    lu.solve_transpose_in_place_with_conj(Conj::No, ColMut::from_slice_mut(&mut left).as_mat_mut());
    solve_with(lu, &mut right);
    normalize(&mut right)?;

    // Power iteration on |A⁻¹||A|, with the signs of the left direction. No scaling changes this condition number.
    let mut condition = 0.0;
    for _ in 0..3 {
        let size = |row: usize| a.row(row).map(|(column, value)| (value * right[column]).abs()).sum::<f64>();
        right = (0..a.rows()).map(|row| size(row).copysign(left[row])).collect();
        solve_with(lu, &mut right);
        condition = normalize(&mut right)?;
    }

    // A step of refinement takes an error e to e − (LU)⁻¹Ae.
    let (mut error, mut step) = (right, Cpu.zeros(a.rows())?);
    Cpu.precise_residual(a, None, &error, &mut step)?;
    solve_with(lu, &mut step);
    Cpu.axpby(1.0, &step, 1.0, &mut error)?;
    let left_over = Cpu.largest(&error)?;
    tracing::debug!(condition, left_over, "exact factors");
    Ok(condition * ROUND_OFF < 1.0 && left_over < SLOWEST_REFINEMENT)
}

fn solve_with(lu: &Lu<u32, f64>, x: &mut [f64]) {
    lu.solve_in_place_with_conj(Conj::No, ColMut::from_slice_mut(x).as_mat_mut());
}

/// The pattern whose columns are the rows of `a`.
fn as_columns(a: &Csr) -> SymbolicSparseColMatRef<'_, u32> {
    SymbolicSparseColMatRef::new_unsorted_checked(a.column_count, a.rows(), &a.offsets, None, &a.columns)
}

/// Orders the columns, unless the work would be past the limit. Whatever rows the pivoting takes, `L`
/// and `U` fit in the Cholesky factor of `AᵀA` (George and Ng, SISSC 6 (1985)), which bounds it.
fn analyze(by_rows: &Csr, by_columns: &Csr) -> Result<SymbolicLu<u32>> {
    let (size, pattern) = (by_rows.rows(), as_columns(by_columns));
    let scratch = colamd::order_scratch::<u32>(size, size, by_rows.entries());
    let mut memory = MemBuffer::new(scratch.or(qr::column_counts_aat_scratch::<u32>(size, size)));
    let stack = MemStack::new(&mut memory);
    let [mut order, mut places, mut parents, mut postorder, mut counts, mut firsts] = [(); 6].map(|()| vec![0; size]);
    colamd::order(&mut order, &mut places, pattern, colamd::Control::default(), stack).map_err(failed)?;
    let order = Some(PermRef::new_checked(&order, &places, size));
    let tree = qr::col_etree(pattern, order, &mut parents, stack);
    qr::postorder(&mut postorder, tree, stack);
    qr::column_counts_ata(&mut counts, &mut firsts, as_columns(by_rows), order, tree, &postorder, stack);

    let operations: f64 = counts.iter().map(|&count| 2.0 * f64::from(count).powi(2)).sum();
    if operations > MAX_OPERATIONS {
        return Err(too_large(format!(
            "factoring it may take {operations:.1e} operations, and the limit is {MAX_OPERATIONS:e}"
        )));
    }
    SymbolicLu::try_new(pattern).map_err(failed)
}

fn too_large(reason: String) -> Error {
    Cause::TooLarge
        .error(format!("the matrix is too large for the direct method: {reason}; use GMRES with ILUT or multigrid"))
}

fn singular(reason: &str) -> Error {
    Cause::Singular.error(format!(
        "the matrix is singular: {reason}; look for a missing boundary condition or a repeated equation"
    ))
}

fn failed(error: faer::sparse::FaerError) -> Error {
    Cause::Memory.error(format!("the direct method failed: {error}"))
}
