//! Supernodal factors of a symmetric matrix, after AMD: Cholesky's if it is definite, and else `LDLᵀ` with Bunch and
//! Kaufman's pivots within each supernode.

use std::rc::Rc;

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::perm::PermRef;
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, IntranodeLbltRef, LltRef, SymbolicCholesky, SymbolicCholeskyRaw, SymmetricOrdering,
    factorize_symbolic_cholesky,
};
use faer::sparse::{FaerError, SparseColMatRef};
use faer::{ColMut, Conj, Par, Side};
use halogrid_comm::Result;

use super::amd;
use super::budget::{Budget, Cost, SUPERNODAL_SPEED};
use super::symmetrize::Symmetrized;
use super::whole::Factors;
use super::{as_columns, failed, scale};
use crate::Csr;
use crate::factor::ops::inverse;
use crate::factor::ordering::postponed;

/// A diagonal entry below this counts as zero. The other entries are about one.
const NO_PIVOT: f64 = 1e-14;

/// The ordering, and the pattern of `L`.
pub(super) struct Analysis(Rc<SymbolicCholesky<u32>>);

impl Analysis {
    /// From the `upper` triangle, unless the budget refuses.
    pub(super) fn new(upper: &Csr, budget: &mut Budget) -> Result<Self> {
        let cost = |entries: f64, operations: f64| Cost {
            entries,
            bytes_per_entry: 10.0,
            arithmetic_seconds: operations / SUPERNODAL_SPEED,
        };
        let (order, work) = amd::order(as_columns(upper)).map_err(failed)?;
        budget.admit(cost(work.n_div, 2.0 * work.n_mult_subs_ldl))?;

        let order = postponed(order, &pivot_sources(upper));
        let places = inverse(&order);
        let ordering = SymmetricOrdering::Custom(PermRef::new_checked(&order, &places, order.len()));
        let supernodal = CholeskySymbolicParams {
            supernodal_flop_ratio_threshold: SupernodalThreshold::FORCE_SUPERNODAL,
            ..Default::default()
        };
        let symbolic =
            factorize_symbolic_cholesky(as_columns(upper), Side::Lower, ordering, supernodal).map_err(failed)?;
        if let SymbolicCholeskyRaw::Supernodal(nodes) = symbolic.raw() {
            // A column with `c` entries takes `c²` operations.
            let operations = (0..nodes.n_supernodes()).map(|node| {
                let width = f64::from(nodes.supernode_end()[node] - nodes.supernode_begin()[node]);
                let below = nodes.supernode(node).pattern().len() as f64;
                ((width + below).powi(3) - below.powi(3)) / 3.0
            });
            budget.admit(cost(symbolic.len_val() as f64, operations.sum()))?;
        }
        Ok(Self(Rc::new(symbolic)))
    }

    /// A pivot of zero is no error here: it leaves factors that are not finite.
    pub(super) fn factor(&self, Symmetrized { upper, row_scales, column_scales }: Symmetrized) -> Result<Symmetric> {
        let (symbolic, size) = (self.0.clone(), upper.rows());
        let matrix = SparseColMatRef::new(as_columns(&upper), &upper.values);
        let scratch = StackReq::or(
            symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default()),
            symbolic.factorize_numeric_intranode_lblt_scratch::<f64>(Par::Seq, Default::default()),
        );
        let mut memory = MemBuffer::try_new(scratch).map_err(|_| failed(FaerError::OutOfMemory))?;
        let (stack, mut values) = (MemStack::new(&mut memory), vec![0.0; symbolic.len_val()]);

        let is_definite = (0..size).all(|row| diagonal(&upper, row) > 0.0)
            && symbolic
                .factorize_numeric_llt(
                    &mut values,
                    matrix,
                    Side::Lower,
                    Default::default(),
                    Par::Seq,
                    stack,
                    Default::default(),
                )
                .is_ok();
        let pivots = (!is_definite).then(|| {
            let (mut subdiagonal, mut order, mut places) = (vec![0.0; size], vec![0; size], vec![0; size]);
            symbolic.factorize_numeric_intranode_lblt(
                &mut values,
                &mut subdiagonal,
                &mut order,
                &mut places,
                matrix,
                Side::Lower,
                Par::Seq,
                stack,
                Default::default(),
            );
            Pivots { subdiagonal, order, places }
        });
        Ok(Symmetric { symbolic, values, pivots, row_scales, column_scales })
    }
}

fn diagonal(upper: &Csr, row: usize) -> f64 {
    upper.row(row).next().filter(|entry| entry.0 == row).map_or(0.0, |entry| entry.1)
}

/// Pairs each row that has no diagonal, such as a constraint, with the rows whose elimination gives it one.
fn pivot_sources(upper: &Csr) -> Vec<(usize, usize)> {
    let is_weak = Vec::from_iter((0..upper.rows()).map(|row| diagonal(upper, row).abs() < NO_PIVOT));
    let links = (0..upper.rows()).flat_map(|i| upper.row(i).filter(|entry| entry.1 != 0.0).map(move |(j, _)| (i, j)));
    links.filter(|&(i, j)| is_weak[i] != is_weak[j]).map(|(i, j)| if is_weak[i] { (i, j) } else { (j, i) }).collect()
}

/// The factors of `diag(row_scales) A diag(column_scales)`.
pub(super) struct Symmetric {
    symbolic: Rc<SymbolicCholesky<u32>>,
    values: Vec<f64>,
    /// Cholesky's factor has none.
    pivots: Option<Pivots>,
    row_scales: Vec<f64>,
    column_scales: Vec<f64>,
}

struct Pivots {
    /// That of `D`, which has blocks of one or two rows.
    subdiagonal: Vec<f64>,
    order: Vec<u32>,
    places: Vec<u32>,
}

impl Symmetric {
    fn solve_between(&self, before: &[f64], x: &mut [f64], after: &[f64]) {
        let mut memory = MemBuffer::new(self.symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
        scale(x, before);
        let (stack, column) = (MemStack::new(&mut memory), ColMut::from_slice_mut(x).as_mat_mut());
        match &self.pivots {
            None => {
                LltRef::new(&self.symbolic, &self.values).solve_in_place_with_conj(Conj::No, column, Par::Seq, stack)
            }
            Some(Pivots { subdiagonal, order, places }) => {
                let order = PermRef::new_checked(order, places, order.len());
                IntranodeLbltRef::new(&self.symbolic, &self.values, subdiagonal, order).solve_in_place_with_conj(
                    Conj::No,
                    column,
                    Par::Seq,
                    stack,
                );
            }
        }
        scale(x, after);
    }
}

impl Factors for Symmetric {
    fn kind(&self) -> &'static str {
        if self.pivots.is_some() { "LDLT" } else { "Cholesky" }
    }

    fn solve(&self, x: &mut [f64]) {
        self.solve_between(&self.row_scales, x, &self.column_scales);
    }

    fn solve_transposed(&self, x: &mut [f64]) {
        self.solve_between(&self.column_scales, x, &self.row_scales);
    }
}
