//! Exact sparse factors, by faer: Cholesky's or `LDLᵀ` if the matrix is symmetric, and else LU. Rank 0 gathers, factors
//! and solves.

mod amd;
mod budget;
mod lu;
mod symmetric;
mod symmetrize;
mod whole;

use faer::sparse::{FaerError, SymbolicSparseColMatRef};
use halogrid_comm::{Cause, Error, Layout, Result};

use self::budget::Budget;
use self::whole::{Analyses, Whole};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Device};
use crate::{Csr, Matrix, Precondition};

/// The exact inverse of a matrix, as a preconditioner. Its methods that take a matrix or a vector are collective.
pub struct Direct {
    device: Device,
    rows: Layout,
    state: State,
    /// Only rank 0 has these two.
    analyses: Analyses,
    whole: Option<Whole>,
}

/// What all ranks know about the factors of the present values.
enum State {
    /// They have not been asked for.
    Unknown,
    /// They have been found to take at least this many seconds, and refused so.
    TooLarge(f64, Error),
    Singular(Error),
    /// They exist, and are of this kind.
    Factored(String),
}

impl Direct {
    /// The most seconds that the factors may be expected to take, unless a user has asked for them.
    pub const PATIENCE: f64 = 300.0;

    /// A matrix that is singular, or too large for the memory or for [`Self::PATIENCE`], gives `Error::NotConverged`.
    pub fn new(a: &Matrix) -> Result<Self> {
        let mut direct = Self::unfactored(a.device(), a.row_layout());
        direct.factor(a, Self::PATIENCE).map(|()| direct)
    }

    /// It has done no work yet.
    pub(crate) fn unfactored(device: &Device, rows: &Layout) -> Self {
        let (device, rows) = (device.clone(), rows.clone());
        Self { device, rows, state: State::Unknown, analyses: Analyses::default(), whole: None }
    }

    /// Factors `a`, if that is expected to take no more than `seconds` on one core. It remembers the outcome, so asking
    /// again costs nothing unless more time could change it.
    pub(crate) fn factor(&mut self, a: &Matrix, seconds: f64) -> Result<()> {
        match &self.state {
            State::Factored(_) => return Ok(()),
            State::Singular(refusal) => return Err(refusal.clone()),
            State::TooLarge(needed, refusal) if seconds < *needed => return Err(refusal.clone()),
            State::TooLarge(..) | State::Unknown => {}
        }
        let comm = a.comm();
        let (outcome, needed) = comm.together(|| {
            let memory = comm.broadcast(|| Ok(comm.node_memory()))?;
            let mut budget = Budget::new(seconds, memory, a.global_entries()?);
            if let Err(refusal) = budget.admit_analysis() {
                return Ok((Err(refusal), budget.needed));
            }
            let rows = a.download()?.gathered()?.local().download()?;
            // The outcome travels as a value, so that all ranks can go on to another method.
            comm.broadcast(|| {
                let whole = Whole::new(rows, &mut self.analyses, &mut budget);
                Ok((whole.map(|whole| self.whole.insert(whole).kind().to_string()), budget.needed))
            })
        })?;
        self.state = match outcome.clone() {
            Ok(kind) => State::Factored(kind),
            Err(refusal) if refusal.cause() == Cause::Singular => State::Singular(refusal),
            Err(refusal) => State::TooLarge(needed, refusal),
        };
        outcome.map(drop)
    }

    /// Drops the factors, and keeps their ordering and analysis for new values on the same pattern.
    pub(crate) fn forget_values(&mut self) {
        (self.state, self.whole) = (State::Unknown, None);
    }

    /// Factors new values on the pattern of the first matrix.
    pub fn refactor(&mut self, a: &Matrix) -> Result<()> {
        self.forget_values();
        self.factor(a, Self::PATIENCE)
    }

    /// `Cholesky`, `LDLT` or `LU`, if it has factors.
    pub fn kind(&self) -> Option<&str> {
        if let State::Factored(kind) = &self.state { Some(kind) } else { None }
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

/// The pattern whose columns are the rows of `a`.
fn as_columns(a: &Csr) -> SymbolicSparseColMatRef<'_, u32> {
    SymbolicSparseColMatRef::new_unsorted_checked(a.column_count, a.rows(), &a.offsets, None, &a.columns)
}

fn singular(reason: &str) -> Error {
    Cause::Singular.error(format!(
        "the matrix is singular: {reason}; look for a missing boundary condition or a repeated equation"
    ))
}

fn too_large(reason: &str) -> Error {
    Cause::TooLarge
        .error(format!("the matrix is too large for the direct method: {reason}; use GMRES with ILUT or multigrid"))
}

fn failed(error: FaerError) -> Error {
    too_large(match error {
        FaerError::IndexOverflow => "its factors have too many entries for indices of 32 bits",
        _ => "there is no memory for its factors",
    })
}

/// `x ← diag(factors) x`.
fn scale(x: &mut [f64], factors: &[f64]) {
    x.iter_mut().zip(factors).for_each(|(x, factor)| *x *= factor);
}

/// The power of two that is nearest to `x`. Multiplying by it rounds nothing.
fn power_of_two(x: f64) -> f64 {
    x.abs().log2().round().exp2()
}
