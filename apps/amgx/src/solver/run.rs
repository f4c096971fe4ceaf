//! One solve, stopped and judged by AMGX's rules.

use halogrid::{Method, Report, Setup, Tolerance};
use halogrid_comm::Result;

use super::gauge::Gauge;
use super::settings::{Criterion, Settings};
use crate::matrix::Contents;
use crate::resources::Engine;

/// An unmonitored iteration that ends early has succeeded if it has cut its residual this far.
const ROUND_OFF: f64 = 1e-9;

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
}

pub(super) struct Run<'a, B: Engine> {
    pub(super) backend: &'a B,
    pub(super) settings: &'a Settings,
    pub(super) tolerance: f64,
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

        // The solver knows one norm, and one rule that is absolute or relative.
        let is_plain =
            settings.components(a) == 1 && !settings.is_scaled && !matches!(settings.criterion, Criterion::Either(_));
        let mut gauged = None;
        if is_watched && !is_plain {
            let x = match x {
                Some(x) => x,
                None => x.insert(backend.zeros(a.rows())?),
            };
            let gauge = Gauge::new(backend, settings, a, b, x)?;
            gauged = Some((gauge.measure(x)?, gauge));
        }
        let tolerance = match (&gauged, settings.criterion) {
            _ if !settings.is_monitored => Tolerance::Absolute(0.0),
            (Some((first, gauge)), _) => {
                Tolerance::Absolute(gauge.factor * self.goals(first).into_iter().fold(f64::MAX, f64::min))
            }
            (None, Criterion::Absolute) => Tolerance::Absolute(self.tolerance),
            (None, _) => Tolerance::RelativeToInitial(self.tolerance),
        };
        self.setup.stop_like(&settings.solver().tolerance(tolerance))?;
        let (x, report) = match x {
            Some(x) => B::improve(self.setup, b, x).map(|report| (x, report))?,
            None => B::solve(self.setup, b).map(|(solution, report)| (x.insert(solution), report))?,
        };
        let history = match gauged {
            Some((first, gauge)) => by_component(&report.residual_norms, first, gauge.measure(x)?),
            None => report.residual_norms.iter().map(|&norm| vec![norm]).collect(),
        };
        let status = self.judge(&report, &history, is_plain);
        // Iterations at round-off would change nothing, so they are counted without being taken.
        let takes_all = !settings.is_monitored && status == Status::Success;
        let iterations = if takes_all { settings.max_iterations } else { report.iterations };
        Ok(Record { status, iterations, history, report: Some(report) })
    }

    /// The norm that each component must reach. One whose `reference` is zero takes the largest.
    fn goals(&self, references: &[f64]) -> Vec<f64> {
        let largest = references.iter().copied().fold(0.0, f64::max);
        let goal = |reference: f64| match self.settings.criterion {
            Criterion::Absolute => self.tolerance,
            Criterion::RelativeToInitial | Criterion::RelativeToLargest => self.tolerance * reference,
            Criterion::Either(relative) => self.tolerance.max(relative * reference),
        };
        references.iter().map(|&reference| goal(if reference > 0.0 { reference } else { largest })).collect()
    }

    fn judge(&self, report: &Report, history: &[Vec<f64>], is_plain: bool) -> Status {
        let (settings, first, last) = (self.settings, &history[0], &history[history.len() - 1]);
        let are_within = |limits: &[f64]| last.iter().zip(limits).all(|(norm, limit)| norm <= limit);
        let times_first =
            |factor: f64| vec![factor.min(f64::MAX) * first.iter().copied().fold(0.0, f64::max); first.len()];
        if !last.iter().all(|norm| norm.is_finite()) {
            return Status::Diverged;
        }
        if !settings.is_monitored {
            let is_done = report.iterations == settings.max_iterations || are_within(&times_first(ROUND_OFF));
            return if is_done || report.relative_residual <= ROUND_OFF { Status::Success } else { Status::Failed };
        }
        let largest =
            Vec::from_iter((0..first.len()).map(|k| history.iter().map(|norms| norms[k]).fold(0.0, f64::max)));
        let is_met = match settings.criterion {
            Criterion::RelativeToLargest => are_within(&self.goals(&largest)),
            _ => are_within(&self.goals(first)),
        };
        // The solver also weighs rows of very different sizes, and may know better than the plain norm.
        let is_doubted = is_plain && settings.criterion == Criterion::RelativeToInitial && !report.converged;
        match () {
            () if is_met && !is_doubted => Status::Success,
            () if are_within(&times_first(settings.divergence)) || last == first => Status::NotConverged,
            () => Status::Diverged,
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
