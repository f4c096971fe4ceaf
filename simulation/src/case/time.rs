//! The steps of a case in time.

use halogrid::Result;
use halogrid::time::Scheme;

use super::scope::Scope;
use super::tree::Entry;

const MAX_STEPS: f64 = 1e9;
/// Unless the case says otherwise, this many steps are saved after the initial one.
const SAVES: f64 = 20.0;
/// That of a case without a step.
const TOLERANCE: f64 = 1e-3;
/// A remainder of this share of a step is round-off.
const SLACK: f64 = 1e-6;

pub(crate) struct Time {
    pub(crate) scheme: Scheme,
    /// With a `tolerance`, the time between two saves, on which the chosen steps land.
    step: f64,
    pub(crate) end: f64,
    pub(crate) tolerance: Option<f64>,
    has_every: bool,
    /// The steps between two that are saved.
    pub(crate) every: u64,
}

impl Time {
    pub(super) fn new(entry: &Entry, every: Option<&Entry>, scope: &Scope) -> Result<Self> {
        let [step, end, scheme, tolerance] = entry.pick(["step", "end", "scheme", "tolerance"])?;
        let (step, tolerance) = match (step, tolerance) {
            (Some(_), Some(own)) => return Err(own.place().error("cannot go with a `step`; leave one out")),
            (None, own) => (None, Some(own.map_or(Ok(TOLERANCE), |own| super::tolerance(own, scope))?)),
            (Some(step), None) => (Some(scope.positive(step)?), None),
        };
        let end = scope.positive(entry.needs(end, "end")?)?;
        let step = step.unwrap_or(end / SAVES);
        if end / step > MAX_STEPS {
            return Err(entry
                .place()
                .error(format!("has {:.1e} steps, more than the limit of {MAX_STEPS:e}", end / step)));
        }
        let schemes = [("sdirk2", Scheme::Sdirk2), ("backward-euler", Scheme::BackwardEuler)];
        let scheme = scheme.map_or(Ok(Scheme::Sdirk2), |scheme| scheme.one_of(&schemes))?;
        if tolerance.is_some() && scheme != Scheme::Sdirk2 {
            return Err(entry.place().error("has no `step`, which `backward-euler` needs; give one, or take `sdirk2`"));
        }
        let has_every = every.is_some();
        let usual = ((end / step - SLACK) / SAVES).ceil().max(1.0) as usize;
        let every = every.map_or(Ok(usual), |every| scope.count(every, 1..=u32::MAX))? as u64;
        Ok(Self { scheme, step, end, tolerance, has_every, every })
    }

    /// Whether the solution is saved at the ends of its [steps](Self::steps), however many chosen ones lie between.
    pub(crate) fn saves_by_time(&self) -> bool {
        self.tolerance.is_some() && !self.has_every
    }

    /// The length and the end of each step after `start`. The last is shortened to end in time.
    pub(crate) fn steps(&self, start: f64) -> impl ExactSizeIterator<Item = (f64, f64)> + use<> {
        let Self { step, end, .. } = *self;
        // Chosen steps may have stopped between two saves.
        let start = if self.tolerance.is_some() && start < end { (start / step + SLACK).floor() * step } else { start };
        let count = ((end - start) / step - SLACK).ceil().max(f64::from(start == 0.0)) as usize;
        // Counting from zero where possible gives a resumed run the times of an unbroken one.
        let (whole, is_whole) = ((start / step).round(), (start / step - (start / step).round()).abs() < SLACK);
        let time = move |k: usize| if is_whole { (whole + k as f64) * step } else { start + k as f64 * step };
        (0..count).map(move |k| match end - time(k) {
            _ if k + 1 < count => (step, tidy(time(k + 1))),
            rest if rest > (1.0 - SLACK) * step => (step, end),
            rest => (rest, end),
        })
    }
}

/// 3 × 0.1 as 0.3.
fn tidy(time: f64) -> f64 {
    format!("{time:.14e}").parse().unwrap_or(time)
}
