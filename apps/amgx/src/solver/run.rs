//! One solve, with the stopping criteria and the status of AMGX.

use halogrid::linalg::Precondition;
use halogrid::linalg::compressed::backward_error;
use halogrid::{Cause, Method, Report, Result, Setup, Tolerance, Vector};

use super::norm::{ResidualNorm, residual};
use super::settings::{Criterion, Settings};
use super::targets::{Targets, are_within};
use crate::matrix::Contents;

/// An unmonitored iteration that ends early has succeeded if it has cut its residual this far.
const ROUND_OFF: f64 = 1e-9;
/// A solve from a guess aims at no smaller backward error than this, since none can be had.
const LEAST_BACKWARD_ERROR: f64 = 2.0 * f64::EPSILON;
/// A solve that has ended below this backward error has gone as far as double precision lets it.
const FINAL_BACKWARD_ERROR: f64 = 1e-14;
/// A caller is warned if rounding the solution to floats raises its residual this far above the target.
const ROUNDING_GROWTH: f64 = 10.0;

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

impl Record {
    pub(super) fn has_broken_down(&self) -> bool {
        self.status != Status::Success && self.report.as_ref().is_some_and(|own| own.cause == Some(Cause::Breakdown))
    }

    /// That of two solves, of which the second starts from the result of the first.
    pub(super) fn followed_by(mut self, second: Self) -> Self {
        self.history.extend(second.history.into_iter().skip(1));
        Self { iterations: self.iterations + second.iterations, history: self.history, ..second }
    }
}

pub(super) struct Run<'a> {
    pub(super) settings: &'a Settings,
    pub(super) targets: Targets,
    pub(super) has_single_vectors: bool,
    pub(super) a: &'a Contents,
    pub(super) setup: &'a mut Setup,
}

impl Run<'_> {
    /// Leaves the last iterate in `x`, which is `None` for a guess of zero.
    pub(super) fn solve(self, b: &Vector, x: &mut Option<Vector>) -> Result<Record> {
        let Self { settings, a, .. } = self;
        let needs_history = settings.is_monitored || settings.stores_history || settings.prints.solve;
        let has_guess = x.is_some();
        let is_one_cycle = settings.method == Method::Richardson && settings.max_iterations == 1;
        if is_one_cycle && !needs_history && !has_guess {
            self.setup.apply(b, x.insert(Vector::zeros(&b.device(), b.len())?))?;
            return Ok(Record { status: Status::Success, iterations: 1, ..Record::default() });
        }

        // If the solver cannot follow the criterion, the first and the last residual are measured here.
        let measures_ends = needs_history && !self.has_native_criterion();
        let mut norm = ResidualNorm::new(settings, a);
        if measures_ends && !has_guess {
            *x = Some(Vector::zeros(&b.device(), b.len())?);
        }
        // The norms of the first residual, if they are needed, and the least that round-off lets them reach.
        let (mut first, mut floors) = (Vec::new(), vec![0.0; settings.components(a)]);
        let needs_floors = has_guess && settings.is_monitored && self.targets.relative.is_some();
        if let Some(guess) = x.as_ref().filter(|_| needs_floors || measures_ends) {
            if settings.is_scaled {
                norm.scale(&*self.setup.operator(), b, guess)?;
            }
            let r = self.residual(b, guess)?;
            first = norm.measure(&r)?;
            if needs_floors {
                floors = self.floors(&first, backward_error(&a.matrix, &r, guess)?, &norm.measure(b)?);
            }
        }

        let tolerance = self.tolerance(&first, &floors, norm.factor);
        self.setup.stop_like(&settings.solver().tolerance(tolerance))?;
        let (x, report) = match x {
            Some(x) => self.setup.improve_on_device(b, x).map(|report| (x, report))?,
            None => self.setup.solve_on_device(b).map(|(solution, report)| (x.insert(solution), report))?,
        };
        let history = if measures_ends {
            by_component(&report.residual_norms, first, norm.measure(&self.residual(b, x)?)?)
        } else {
            report.residual_norms.iter().map(|&norm| vec![norm]).collect()
        };

        let limits = self.limits(&self.references(&history), &floors);
        let mut status = self.status(&report, &history, &limits);
        if status != Status::Success && needs_floors && self.is_at_round_off(&norm, b, x)? {
            status = Status::Success;
        }
        let is_met = settings.is_monitored && status == Status::Success;
        let needs_doubles = is_met && self.has_single_vectors && self.is_lost_in_floats(&norm, b, x, &limits)?;
        // Iterations at round-off would change nothing, so they are counted without being taken.
        let takes_all = !settings.is_monitored && status == Status::Success;
        let iterations = if takes_all { settings.max_iterations } else { report.iterations };
        Ok(Record { status, iterations, history, report: Some(report), needs_doubles })
    }

    /// Whether the solver can follow the criterion itself. It knows one norm, and one rule: absolute or relative.
    fn has_native_criterion(&self) -> bool {
        let settings = self.settings;
        settings.components(self.a) == 1 && !settings.is_scaled && !matches!(settings.criterion, Criterion::Either(_))
    }

    fn residual(&self, b: &Vector, x: &Vector) -> Result<Vector> {
        residual(&*self.setup.operator(), b, x)
    }

    /// The residual of a good guess cannot fall by as much as a relative criterion asks. AMGX does not notice, as it
    /// judges by its recurrence. Here it must fall to round-off, and at least as far as in a solve from zero.
    fn floors(&self, first: &[f64], backward_error: f64, of_b: &[f64]) -> Vec<f64> {
        let reduction = if backward_error > LEAST_BACKWARD_ERROR { LEAST_BACKWARD_ERROR / backward_error } else { 1.0 };
        let from_zero = self.targets.for_references(of_b);
        first.iter().zip(from_zero).map(|(norm, target)| target.min(reduction * norm)).collect()
    }

    /// The same rule for a solve that has stalled short of those floors.
    fn is_at_round_off(&self, norm: &ResidualNorm, b: &Vector, x: &Vector) -> Result<bool> {
        let r = self.residual(b, x)?;
        let from_zero = self.targets.for_references(&norm.measure(b)?);
        Ok(are_within(&norm.measure(&r)?, &from_zero) && backward_error(&self.a.matrix, &r, x)? <= FINAL_BACKWARD_ERROR)
    }

    fn is_lost_in_floats(&self, norm: &ResidualNorm, b: &Vector, x: &Vector, limits: &[f64]) -> Result<bool> {
        let rounded = x.rounded::<f32>(1.0)?.rounded(1.0)?;
        let norms = norm.measure(&self.residual(b, &rounded)?)?;
        Ok(norms.iter().zip(limits).any(|(&norm, limit)| norm > ROUNDING_GROWTH * limit))
    }

    /// The norm that each component must reach.
    fn limits(&self, references: &[f64], floors: &[f64]) -> Vec<f64> {
        self.targets
            .for_references(references)
            .into_iter()
            .zip(floors)
            .map(|(target, &floor)| target.max(floor))
            .collect()
    }

    /// When the solver is to stop. `first` is empty if it has not been measured.
    fn tolerance(&self, first: &[f64], floors: &[f64], factor: f64) -> Tolerance {
        if !self.settings.is_monitored {
            return Tolerance::Absolute(0.0);
        }
        if !self.has_native_criterion() {
            return Tolerance::Absolute(factor * self.limits(first, floors).into_iter().fold(f64::MAX, f64::min));
        }
        match (self.targets.relative, first) {
            (None, _) => Tolerance::Absolute(self.targets.absolute),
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

    fn status(&self, report: &Report, history: &[Vec<f64>], limits: &[f64]) -> Status {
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
        let is_doubted =
            self.has_native_criterion() && settings.criterion == Criterion::RelativeToInitial && !report.converged;
        if are_within(last, limits) && !is_doubted || self.targets.deems_negligible(last) {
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
