//! One solve, stopped and judged by AMGX's rules.

use halogrid::{Method, Report, Setup, Tolerance};
use halogrid_comm::Result;
use halogrid_linalg::arrays::backward_error;
use halogrid_linalg::backend::Terms;

use super::gauge::Gauge;
use super::goals::{Goals, are_within};
use super::settings::{Criterion, Settings};
use crate::matrix::Contents;
use crate::resources::Engine;

/// An unmonitored iteration that ends early has succeeded if it has cut its residual this far.
const ROUND_OFF: f64 = 1e-9;
/// A solve from a guess aims at no smaller backward error than this, since none can be had.
const LEAST_BACKWARD_ERROR: f64 = 2.0 * f64::EPSILON;
/// A solve that has ended below this backward error has gone as far as double precision lets it.
const FINAL_BACKWARD_ERROR: f64 = 1e-14;
/// A caller is warned if rounding the solution to floats raises its residual this far above the goal.
const SPOILED: f64 = 10.0;

/// `AMGX_SOLVE_STATUS`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub(super) enum Status {
    Success = 0,
    #[default]
    Failed = 1,
    Diverged = 2,
    NotConverged = 3,
}

/// What a caller may ask about a solve.
#[derive(Default)]
pub(super) struct Record {
    pub(super) status: Status,
    pub(super) iterations: usize,
    /// The residual's norms at first and after each iteration that was taken.
    pub(super) history: Vec<Vec<f64>>,
    /// `None` if the preconditioner was merely applied.
    pub(super) report: Option<Report>,
    /// Whether the solution meets the criterion, but is far from that once it is rounded to the caller's floats.
    pub(super) needs_doubles: bool,
}

pub(super) struct Run<'a, B: Engine> {
    pub(super) backend: &'a B,
    pub(super) settings: &'a Settings,
    pub(super) goals: Goals,
    pub(super) has_single_vectors: bool,
    pub(super) a: &'a Contents<B>,
    pub(super) setup: &'a mut Setup,
}

impl<B: Engine> Run<'_, B> {
    /// Leaves the last iterate in `x`, which is `None` for a guess of zero.
    pub(super) fn solve(self, b: &B::Buffer<f64>, x: &mut Option<B::Buffer<f64>>) -> Result<Record> {
        let Self { backend, settings, a, .. } = self;
        let is_watched = settings.is_monitored || settings.stores_history || settings.prints.solve;
        if (settings.method, settings.max_iterations, is_watched, x.is_some()) == (Method::Richardson, 1, false, false)
        {
            B::precondition(self.setup, b, x.insert(backend.zeros(a.rows())?))?;
            return Ok(Record { status: Status::Success, iterations: 1, ..Record::default() });
        }

        let is_guessed = x.is_some();
        let mut gauge = Gauge::new(backend, settings, a);
        if is_watched && !self.is_plain() && !is_guessed {
            *x = Some(backend.zeros(a.rows())?);
        }
        // The first residual, where the solver's own account of it will not do, and how far round-off lets it fall.
        let (mut first, mut floors) = (Vec::new(), vec![0.0; settings.components(a)]);
        let needs_floors = is_guessed && settings.is_monitored && self.goals.relative.is_some();
        if let Some(guess) = x.as_ref().filter(|_| needs_floors || is_watched && !self.is_plain()) {
            if settings.is_scaled {
                gauge.scale(&|x, terms, y| B::apply_matrix(self.setup, x, terms, y), b, guess)?;
            }
            let r = self.residual(b, guess)?;
            first = gauge.measure(&r)?;
            if needs_floors {
                floors = self.floors(&first, backward_error(&a.matrix, &r, guess)?, &gauge.measure(b)?);
            }
        }

        let tolerance = self.tolerance(&first, &floors, gauge.factor);
        self.setup.stop_like(&settings.solver().tolerance(tolerance))?;
        let (x, report) = match x {
            Some(x) => B::improve(self.setup, b, x).map(|report| (x, report))?,
            None => B::solve(self.setup, b).map(|(solution, report)| (x.insert(solution), report))?,
        };
        let history = if is_watched && !self.is_plain() {
            by_component(&report.residual_norms, first, gauge.measure(&self.residual(b, x)?)?)
        } else {
            report.residual_norms.iter().map(|&norm| vec![norm]).collect()
        };

        let limits = self.limits(&self.references(&history), &floors);
        let mut status = self.judge(&report, &history, &limits);
        if status != Status::Success && needs_floors && self.is_at_round_off(&gauge, b, x)? {
            status = Status::Success;
        }
        let is_met = settings.is_monitored && status == Status::Success;
        let needs_doubles = is_met && self.has_single_vectors && self.is_spoiled_by_floats(&gauge, b, x, &limits)?;
        // Iterations at round-off would change nothing, so they are counted without being taken.
        let takes_all = !settings.is_monitored && status == Status::Success;
        let iterations = if takes_all { settings.max_iterations } else { report.iterations };
        Ok(Record { status, iterations, history, report: Some(report), needs_doubles })
    }

    /// Whether the solver can follow the criterion itself. It knows one norm, and one rule: absolute or relative.
    fn is_plain(&self) -> bool {
        let settings = self.settings;
        settings.components(self.a) == 1 && !settings.is_scaled && !matches!(settings.criterion, Criterion::Either(_))
    }

    fn residual(&self, b: &B::Buffer<f64>, x: &B::Buffer<f64>) -> Result<B::Buffer<f64>> {
        let mut r = self.backend.zeros(self.a.rows())?;
        B::apply_matrix(self.setup, x, &Terms::residual(b), &mut r)?;
        Ok(r)
    }

    /// The residual of a good guess cannot fall by as much as a relative criterion asks. AMGX does not notice, as it
    /// judges by its recurrence. Here it must fall to round-off, and at least as far as in a solve from zero.
    fn floors(&self, first: &[f64], backward_error: f64, of_b: &[f64]) -> Vec<f64> {
        let reduction = if backward_error > LEAST_BACKWARD_ERROR { LEAST_BACKWARD_ERROR / backward_error } else { 1.0 };
        let from_zero = self.goals.for_references(of_b);
        first.iter().zip(from_zero).map(|(norm, goal)| goal.min(reduction * norm)).collect()
    }

    /// The same rule for a solve that has stalled short of those floors.
    fn is_at_round_off(&self, gauge: &Gauge<B>, b: &B::Buffer<f64>, x: &B::Buffer<f64>) -> Result<bool> {
        let r = self.residual(b, x)?;
        let from_zero = self.goals.for_references(&gauge.measure(b)?);
        Ok(are_within(&gauge.measure(&r)?, &from_zero)
            && backward_error(&self.a.matrix, &r, x)? <= FINAL_BACKWARD_ERROR)
    }

    fn is_spoiled_by_floats(
        &self,
        gauge: &Gauge<B>,
        b: &B::Buffer<f64>,
        x: &B::Buffer<f64>,
        limits: &[f64],
    ) -> Result<bool> {
        let (backend, rows) = (self.backend, self.a.rows());
        let (mut singles, mut rounded) = (backend.zeros::<f32>(rows)?, backend.zeros(rows)?);
        backend.axpby(1.0, x, 0.0, &mut singles)?;
        backend.axpby(1.0, &singles, 0.0, &mut rounded)?;
        let norms = gauge.measure(&self.residual(b, &rounded)?)?;
        Ok(norms.iter().zip(limits).any(|(&norm, limit)| norm > SPOILED * limit))
    }

    /// The norm that each component must reach.
    fn limits(&self, references: &[f64], floors: &[f64]) -> Vec<f64> {
        self.goals.for_references(references).into_iter().zip(floors).map(|(goal, &floor)| goal.max(floor)).collect()
    }

    /// When the solver is to stop. `first` is empty if it has not been measured.
    fn tolerance(&self, first: &[f64], floors: &[f64], factor: f64) -> Tolerance {
        if !self.settings.is_monitored {
            return Tolerance::Absolute(0.0);
        }
        if !self.is_plain() {
            return Tolerance::Absolute(factor * self.limits(first, floors).into_iter().fold(f64::MAX, f64::min));
        }
        match (self.goals.relative, first) {
            (None, _) => Tolerance::Absolute(self.goals.absolute),
            (Some(relative), &[first]) if first > 0.0 => Tolerance::RelativeToInitial(relative.max(floors[0] / first)),
            (Some(relative), _) => Tolerance::RelativeToInitial(relative),
        }
    }

    /// What each component's norm is relative to.
    fn references(&self, history: &[Vec<f64>]) -> Vec<f64> {
        if self.settings.criterion != Criterion::RelativeToLargest {
            return history[0].clone();
        }
        (0..history[0].len()).map(|k| history.iter().map(|norms| norms[k]).fold(0.0, f64::max)).collect()
    }

    fn judge(&self, report: &Report, history: &[Vec<f64>], limits: &[f64]) -> Status {
        let (settings, first, last) = (self.settings, &history[0], &history[history.len() - 1]);
        let largest_first = first.iter().copied().fold(0.0, f64::max);
        let is_below = |factor: f64| last.iter().all(|&norm| norm <= factor * largest_first);
        if !last.iter().all(|norm| norm.is_finite()) {
            return Status::Diverged;
        }
        if !settings.is_monitored {
            let is_done = report.iterations == settings.max_iterations || is_below(ROUND_OFF);
            return if is_done || report.relative_residual <= ROUND_OFF { Status::Success } else { Status::Failed };
        }
        // The solver also weighs rows of very different sizes, and may know better than the plain norm.
        let is_doubted = self.is_plain() && settings.criterion == Criterion::RelativeToInitial && !report.converged;
        if are_within(last, limits) && !is_doubted || self.goals.deems_negligible(last) {
            Status::Success
        } else if is_below(settings.divergence) || last == first {
            Status::NotConverged
        } else {
            Status::Diverged
        }
    }
}

/// The first and the last are measured. Those between follow the solver's one norm, in the shares of the last.
fn by_component(norms: &[f64], first: Vec<f64>, last: Vec<f64>) -> Vec<Vec<f64>> {
    let end = norms[norms.len() - 1];
    let (shares, whole) = if end > 0.0 { (&last, end) } else { (&first, norms[0]) };
    let mut history =
        Vec::from_iter(norms.iter().map(|norm| Vec::from_iter(shares.iter().map(|share| share * (norm / whole)))));
    (history[0], history[norms.len() - 1]) = (first, last);
    history
}
