//! When exact factors are worth their cost.
//!
//! Ordering a matrix tells what its factors cost, but takes as long as tens of iterations. So an easy matrix is not
//! ordered until multigrid has failed on it, or has turned out to be slow.

use halogrid_comm::{Cause, Error, Result};

use super::Setup;
use super::matrix::Form;
use super::options::{Preconditioner, Solve};
use crate::Matrix;
use crate::krylov::SwitchTest;

/// The seconds that no user waits for.
const MOMENT: f64 = 0.1;
/// A matrix on which one method has failed is expected to cost the next one this many iterations on one core,
const HARD_ITERATIONS: f64 = 1000.0;
/// but factors that take longer than this wait until all have failed.
const MODERATE_SECONDS: f64 = 10.0;

/// What an iteration with multigrid or incomplete factors takes for an entry of the matrix, on one core.
const CORE_SECONDS: f64 = 6e-9;
/// A large matrix is taken to have a core for each so many entries, up to a limit. The true count of cores is left out,
/// so that it does not change the method.
const ENTRIES_OF_CORE: f64 = 5e5;
const MOST_CORES: f64 = 16.0;
/// What an iteration takes on a GPU: for its launches, and for an entry.
const GPU_SECONDS: [f64; 2] = [3e-4, 5e-11];

/// How long the factors may be expected to take at a place in the fallback chain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CostLimit {
    /// Before any iteration.
    Slight,
    /// After the first.
    Moderate,
    /// After all of them.
    Large,
    /// When the user has asked for them.
    Unlimited,
}

impl CostLimit {
    pub(super) fn seconds(self, solve: &Solve, a: &Matrix) -> Result<f64> {
        let seconds = match self {
            Self::Slight => MOMENT,
            Self::Moderate => (HARD_ITERATIONS * CORE_SECONDS * a.global_entries()?).clamp(MOMENT, MODERATE_SECONDS),
            Self::Large => solve.direct_patience,
            Self::Unlimited => return Ok(f64::INFINITY),
        };
        Ok(seconds.min(solve.direct_patience))
    }

    /// Whether a later place in the chain may grant what this one has refused.
    pub(super) fn may_grow(self, refusal: &Error) -> bool {
        matches!(self, Self::Slight | Self::Moderate) && refusal.cause() == Cause::TooLarge
    }
}

impl Setup {
    /// Whether the direct method takes the matrix: it is regular, and its factors are cheap enough. They are then kept.
    pub(super) fn has_exact_factors(&self, cost_limit: CostLimit) -> Result<bool> {
        let Form::Sparse(a) = &self.equation.form else { return Ok(false) };
        is_accepted(self.direct.borrow_mut().factor(a, cost_limit.seconds(&self.solve, a)?))
    }

    /// Whether exact factors exist that no stage has used yet. Nothing else is worth setting up then.
    pub(super) fn has_unused_factors(&self) -> bool {
        self.direct.borrow().kind().is_some() && !self.tried.contains(&Preconditioner::Direct)
    }

    /// The direct method takes over from the running iteration if it is expected to take half the time.
    pub(super) fn switch_to_direct(&self) -> Result<Option<SwitchTest>> {
        let Form::Sparse(a) = &self.equation.form else { return Ok(None) };
        let is_ahead = self.fallback_chain[self.next..].iter().any(|plan| plan.cost_limit == Some(CostLimit::Moderate));
        if !is_ahead || self.solve.is_forced() || self.tried.contains(&Preconditioner::Direct) {
            return Ok(None);
        }
        let (entries, most) = (a.global_entries()?, CostLimit::Moderate.seconds(&self.solve, a)?);
        let iteration_seconds = if self.comm().all_reduce(self.device().gpu().is_some(), |a, b| a && b)? {
            GPU_SECONDS[0] + GPU_SECONDS[1] * entries
        } else {
            CORE_SECONDS * entries / (entries / ENTRIES_OF_CORE).clamp(1.0, MOST_CORES)
        };
        let (direct, a) = (self.direct.clone(), a.clone());
        Ok(Some(Box::new(move |iterations| {
            is_accepted(direct.borrow_mut().factor(&a, (0.5 * iterations * iteration_seconds).min(most)))
        })))
    }
}

fn is_accepted(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(Error::NotConverged(_)) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
