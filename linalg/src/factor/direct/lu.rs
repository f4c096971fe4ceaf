//! LU factors with partial pivoting, after COLAMD.
//!
//! A dense row would fill all rows below it once it became a pivot. So it is set apart: the ordering ignores it, and it is
//! scaled down, so that it becomes a pivot only where the other rows offer none.

use std::rc::Rc;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::linalg::lu::{LuRef, LuSymbolicParams, NumericLu, SymbolicLu, factorize_symbolic_lu};
use faer::sparse::linalg::{LuError, SupernodalThreshold, colamd, qr};
use faer::sparse::{FaerError, SparseColMatRef};
use faer::{ColMut, Conj, Par};
use halogrid_comm::Result;

use super::budget::{Budget, Cost, SIMPLICIAL_SPEED, SUPERNODAL_SPEED};
use super::whole::Factors;
use super::{as_columns, failed, scale, singular};
use crate::backend::SparseOps;
use crate::{Cpu, Csr};

/// A row or a column is dense if it has more than this many times `√n` entries, as in AMD,
const DENSE: f64 = 10.0;
/// and this many times the mean.
const DENSE_OVER_MEAN: f64 = 10.0;
/// The scale of a dense row, about `√ε`. A smaller one would let round-off pass for a pivot.
const DENSE_SCALE: f64 = 1.0 / (1 << 26) as f64;

/// The order of the columns, and the rows that are set apart.
pub(super) struct Analysis {
    symbolic: Rc<SymbolicLu<u32>>,
    row_scales: Vec<f64>,
}

impl Analysis {
    /// Orders the columns, unless the budget refuses.
    pub(super) fn new(by_rows: &Csr, by_columns: &Csr, budget: &mut Budget) -> Result<Self> {
        let size = by_rows.rows();
        let most = (DENSE * (size as f64).sqrt()).max(DENSE_OVER_MEAN * by_rows.entries() as f64 / size as f64);
        let is_dense = |row: usize| by_rows.span(row).len() as f64 > most;
        let has_dense_rows = (0..size).any(is_dense);
        // faer takes these two as shares of the size.
        let control =
            colamd::Control { dense_row: most / size as f64, dense_col: most / size as f64, aggressive: true };

        let sparse_row = |row| by_rows.row(row).filter(move |_| !is_dense(row)).map(|(j, value)| (j as u32, value));
        let counts = column_counts(&Csr::from_rows((0..size).map(sparse_row), size)?, control)?;
        let entries: f64 = counts.iter().map(|&count| 2.0 * f64::from(count)).sum();
        let operations: f64 = counts.iter().map(|&count| 2.0 * f64::from(count).powi(2)).sum();
        // Supernodes come from the pattern of AᵀA, which one dense row fills. Without them, only the true fill counts.
        let (kind, speed) = if has_dense_rows {
            (SupernodalThreshold::FORCE_SIMPLICIAL, SIMPLICIAL_SPEED)
        } else {
            (SupernodalThreshold::AUTO, SUPERNODAL_SPEED)
        };
        budget.admit(Cost { entries, bytes_per_entry: 12.0, arithmetic_seconds: operations / speed })?;

        let options =
            LuSymbolicParams { colamd_params: control, supernodal_flop_ratio_threshold: kind, ..Default::default() };
        Ok(Self {
            symbolic: Rc::new(factorize_symbolic_lu(as_columns(by_columns), options).map_err(failed)?),
            row_scales: (0..size).map(|row| if is_dense(row) { DENSE_SCALE } else { 1.0 }).collect(),
        })
    }

    pub(super) fn factor(&self, mut by_columns: Csr) -> Result<Lu> {
        let (symbolic, row_scales, mut numeric) = (self.symbolic.clone(), self.row_scales.clone(), NumericLu::new());
        by_columns.values.iter_mut().zip(by_columns.columns.iter()).for_each(|(a, &i)| *a *= row_scales[i as usize]);
        let matrix = SparseColMatRef::new(as_columns(&by_columns), &by_columns.values);
        let scratch = symbolic.factorize_numeric_lu_scratch::<f64>(Par::Seq, Default::default());
        let mut memory = MemBuffer::try_new(scratch).map_err(|_| failed(FaerError::OutOfMemory))?;
        match symbolic.factorize_numeric_lu(
            &mut numeric,
            matrix,
            Par::Seq,
            MemStack::new(&mut memory),
            Default::default(),
        ) {
            Ok(_) => Ok(Lu { symbolic, numeric, row_scales }),
            Err(LuError::SymbolicSingular { .. }) => Err(singular("its pattern leaves an unknown without an equation")),
            Err(LuError::Generic(error)) => Err(failed(error)),
        }
    }
}

/// The entries in each column of the Cholesky factor of `AᵀA`, after COLAMD. Whatever rows the pivoting takes, `L` and
/// `U` each fit in that (George and Ng, SISSC 6 (1985)).
fn column_counts(by_rows: &Csr, control: colamd::Control) -> Result<Vec<u32>> {
    let (size, by_columns) = (by_rows.rows(), Cpu.transpose(by_rows, by_rows.rows())?);
    let pattern = as_columns(&by_columns);
    let scratch = colamd::order_scratch::<u32>(size, size, by_rows.entries());
    let mut memory = MemBuffer::new(scratch.or(qr::column_counts_aat_scratch::<u32>(size, size)));
    let stack = MemStack::new(&mut memory);
    let [mut order, mut places, mut parents, mut postorder, mut counts, mut firsts] = [(); 6].map(|()| vec![0; size]);
    colamd::order(&mut order, &mut places, pattern, control, stack).map_err(failed)?;
    let order = Some(PermRef::new_checked(&order, &places, size));
    let tree = qr::col_etree(pattern, order, &mut parents, stack);
    qr::postorder(&mut postorder, tree, stack);
    qr::column_counts_ata(&mut counts, &mut firsts, as_columns(by_rows), order, tree, &postorder, stack);
    Ok(counts)
}

/// The factors of `diag(row_scales) A`.
pub(super) struct Lu {
    symbolic: Rc<SymbolicLu<u32>>,
    numeric: NumericLu<u32, f64>,
    row_scales: Vec<f64>,
}

impl Factors for Lu {
    fn kind(&self) -> &'static str {
        "LU"
    }

    fn solve(&self, x: &mut [f64]) {
        let mut memory = MemBuffer::new(self.symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
        scale(x, &self.row_scales);
        let (lu, column) =
            (LuRef::new_unchecked(&self.symbolic, &self.numeric), ColMut::from_slice_mut(x).as_mat_mut());
        lu.solve_in_place_with_conj(Conj::No, column, Par::Seq, MemStack::new(&mut memory));
    }

    fn solve_transposed(&self, x: &mut [f64]) {
        let mut memory = MemBuffer::new(self.symbolic.solve_transpose_in_place_scratch::<f64>(1, Par::Seq));
        let (lu, column) =
            (LuRef::new_unchecked(&self.symbolic, &self.numeric), ColMut::from_slice_mut(x).as_mat_mut());
        lu.solve_transpose_in_place_with_conj(Conj::No, column, Par::Seq, MemStack::new(&mut memory));
        scale(x, &self.row_scales);
    }
}
