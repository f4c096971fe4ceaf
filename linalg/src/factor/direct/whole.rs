//! The factors of a matrix that one rank holds: which kind it gets, and whether they can be trusted.

use halogrid_comm::Result;

use super::budget::Budget;
use super::symmetrize::Symmetrized;
use super::{lu, power_of_two, scale, singular, symmetric};
use crate::backend::prelude::*;
use crate::backend::{Buffer, SparseOps, VectorOps};
use crate::{Cpu, Csr};

/// A matrix is singular to working precision if a change of each entry by this share can make it so,
const ROUND_OFF: f64 = 0.25 * f64::EPSILON;
/// or if a step of refinement with its factors leaves more than this share of an error.
const SLOWEST_REFINEMENT: f64 = 0.1;

/// Symmetric factors pivot only within a supernode. They give way to LU if their backward error is larger than this.
const UNSTABLE: f64 = 1e-11;

/// A solver for one matrix.
pub(super) trait Factors {
    /// What a report calls them.
    fn kind(&self) -> &'static str;
    /// `x ← A⁻¹x`.
    fn solve(&self, x: &mut [f64]);
    /// `x ← A⁻ᵀx`.
    fn solve_transposed(&self, x: &mut [f64]);
}

/// The orderings and symbolic factors that have been needed so far.
#[derive(Default)]
pub(super) struct Analyses {
    symmetric: Option<symmetric::Analysis>,
    lu: Option<lu::Analysis>,
}

/// The factors of `diag(row_scales) A diag(column_scales)`.
pub(super) struct Whole {
    factors: Box<dyn Factors>,
    row_scales: Vec<f64>,
    column_scales: Vec<f64>,
}

impl Whole {
    pub(super) fn new(mut by_rows: Csr, analyses: &mut Analyses, budget: &mut Budget) -> Result<Self> {
        let size = by_rows.rows();
        let row_scales = equilibrate(&mut by_rows);
        let mut by_columns = Cpu.transpose(&by_rows, size)?;
        let column_scales = equilibrate(&mut by_columns);
        by_rows.values.iter_mut().zip(by_rows.columns.iter()).for_each(|(a, &j)| *a *= column_scales[j as usize]);
        let factors = factor(&by_rows, by_columns, analyses, budget)?;
        Ok(Self { factors, row_scales, column_scales })
    }

    pub(super) fn kind(&self) -> &'static str {
        self.factors.kind()
    }

    pub(super) fn solve(&self, x: &mut [f64]) {
        scale(x, &self.row_scales);
        self.factors.solve(x);
        scale(x, &self.column_scales);
    }
}

fn factor(a: &Csr, transposed: Csr, analyses: &mut Analyses, budget: &mut Budget) -> Result<Box<dyn Factors>> {
    let irregular = || singular("round-off in its entries or its factors decides the solution");
    if let Some(symmetrized) = Symmetrized::new(a, &transposed) {
        let analysis = match &mut analyses.symmetric {
            Some(analysis) => analysis,
            none => none.insert(symmetric::Analysis::new(&symmetrized.upper, budget)?),
        };
        let factors = analysis.factor(symmetrized)?;
        let error = backward_error(a, &factors)?;
        tracing::debug!(error, "{} factors", factors.kind());
        if error <= UNSTABLE && is_regular(a, &factors)? {
            return Ok(Box::new(factors));
        }
        if error <= 4.0 * f64::EPSILON {
            return Err(irregular());
        }
    }
    let analysis = match &mut analyses.lu {
        Some(analysis) => analysis,
        none => none.insert(lu::Analysis::new(a, &transposed, budget)?),
    };
    let factors = analysis.factor(transposed)?;
    if is_regular(a, &factors)? { Ok(Box::new(factors)) } else { Err(irregular()) }
}

/// Scales each row's largest entry to about one, and returns the factors.
fn equilibrate(a: &mut Csr) -> Vec<f64> {
    let rows = 0..a.rows();
    let scale_row = |row| {
        let span = a.span(row);
        let largest = a.values[span.clone()].iter().fold(0.0, |largest, value| value.abs().max(largest));
        let scale = if largest.is_normal() { 1.0 / power_of_two(largest) } else { 1.0 };
        a.values[span].iter_mut().for_each(|value| *value *= scale);
        scale
    };
    rows.map(scale_row).collect()
}

fn noise(seed: u64, size: usize) -> Result<Buffer<f64>> {
    Cpu.noise(seed, &vec![1.0; size].into())
}

/// `‖b − Ax‖ / ‖x‖` for a random `b`, in the maximum norm. The entries of `A` are at most about one.
fn backward_error(a: &Csr, factors: &dyn Factors) -> Result<f64> {
    let (b, mut r) = (noise(3, a.rows())?, Cpu.zeros(a.rows())?);
    let mut x = b.try_clone()?;
    factors.solve(&mut x);
    Cpu.precise_residual(a, Some(&b), &x, &mut r)?;
    Ok(Cpu.largest(&r)? / Cpu.largest(&x)?)
}

/// Rounding hides a zero pivot, but inverse iteration finds the directions in which `A` is nearly singular.
fn is_regular(a: &Csr, factors: &dyn Factors) -> Result<bool> {
    let normalize = |x: &mut Buffer<f64>| -> Result<f64> {
        let largest = Cpu.largest(x)?;
        x.iter_mut().for_each(|value| *value /= largest);
        Ok(largest)
    };
    let (mut left, mut right) = (noise(1, a.rows())?, noise(2, a.rows())?);
    factors.solve_transposed(&mut left);
    factors.solve(&mut right);
    normalize(&mut right)?;

    // Power iteration on |A⁻¹||A|, with the signs of the left direction. No scaling changes this condition number.
    let mut condition = 0.0;
    for _ in 0..3 {
        let size = |row: usize| a.row(row).map(|(column, value)| (value * right[column]).abs()).sum::<f64>();
        right = (0..a.rows()).map(|row| size(row).copysign(left[row])).collect();
        factors.solve(&mut right);
        condition = normalize(&mut right)?;
    }

    // A step of refinement takes an error e to e − (LU)⁻¹Ae.
    let (mut error, mut step) = (right, Cpu.zeros(a.rows())?);
    Cpu.precise_residual(a, None, &error, &mut step)?;
    factors.solve(&mut step);
    Cpu.axpby(1.0, &step, 1.0, &mut error)?;
    let left_over = Cpu.largest(&error)?;
    tracing::debug!(condition, left_over, "exact factors");
    Ok(condition * ROUND_OFF < 1.0 && left_over < SLOWEST_REFINEMENT)
}
