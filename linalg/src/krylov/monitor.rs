//! Follows the residuals of a method, and ends an iteration that has succeeded or will not.

use std::rc::Rc;

use halogrid_comm::Result;

use super::Vector;

/// Is shown this rank's part of the iterate after each iteration. Its error ends the solve.
pub type Observer = Rc<dyn Fn(&Vector) -> Result<()>>;

/// The residual may lag behind the required rate by this factor, since its first steps are uneven.
const RATE_SLACK: f64 = 10.0;
/// A restarted method stagnates if a whole cycle leaves this share of the residual, since the next will do the same.
const STAGNANT: f64 = 0.999;

/// The method may be switched from this iteration on, by when a method that suits the matrix has nearly finished.
const FAIR_TRIAL: usize = 25;
/// A forecast is trusted up to this many times the iterations so far.
const FORECAST_REACH: f64 = 4.0;

/// Given the iterations that the running method is expected to need yet, it tells whether another one takes over.
pub(crate) type SwitchTest = Box<dyn Fn(f64) -> Result<bool>>;

/// When to give a method up.
#[derive(Clone, Copy)]
pub(crate) struct RequiredProgress {
    /// The most iterations in which the residual may fail to halve.
    pub(crate) iterations: usize,
    /// The factor by which the residual must fall each iteration, on average, if any.
    pub(crate) rate: Option<f64>,
}

impl RequiredProgress {
    pub(crate) const NONE: Self = Self { iterations: usize::MAX, rate: None };
}

/// Why a method stopped, unless it merely wants to restart.
pub(crate) enum Ending {
    /// Its own residual met the goal.
    Met,
    /// The iterations are used up.
    Limit,
    /// It broke down or was given up, for this reason.
    Failed(String),
}

pub(crate) struct Monitor {
    /// The norm that the caller asked for: at first, and after each iteration.
    pub(crate) norms: Vec<f64>,
    /// What makes them relative.
    reference: f64,
    limit: usize,
    pub(crate) ending: Option<Ending>,
    pub(crate) switch_test: Option<SwitchTest>,
    /// Whether CG follows `‖D⁻¹r‖`, in which large rows do not hide the others.
    pub(crate) scales_rows: bool,
    /// The 2-norm of the method's own residual, its goal, and the caller's norm over it.
    pub(super) norm: f64,
    goal: f64,
    ratio: f64,
    required: RequiredProgress,
    at_rate: f64,
    next_half: f64,
    last_halved: usize,
    /// What CG has taken off the error's energy since then, and in as many iterations before.
    energy: f64,
    earlier_energy: f64,
    /// The iteration at which the method was given its goal, and its residual then.
    start: (usize, f64),
    observer: Option<Observer>,
    /// What the observer must see added to the method's iterate, if that is only a correction.
    base: Option<Vector>,
}

impl Monitor {
    pub(crate) fn new(first: f64, reference: f64, limit: Option<usize>, observer: Option<Observer>) -> Self {
        Self {
            norms: vec![first],
            reference,
            limit: limit.unwrap_or(usize::MAX),
            ending: None,
            switch_test: None,
            scales_rows: false,
            norm: first,
            goal: 0.0,
            ratio: 1.0,
            required: RequiredProgress::NONE,
            at_rate: f64::INFINITY,
            next_half: f64::INFINITY,
            last_halved: 0,
            energy: 0.0,
            earlier_energy: f64::INFINITY,
            start: (0, first),
            observer,
            base: None,
        }
    }

    pub(crate) fn iterations(&self) -> usize {
        self.norms.len() - 1
    }

    pub(crate) fn last_norm(&self) -> f64 {
        self.norms[self.iterations()]
    }

    pub(crate) fn is_used_up(&self) -> bool {
        self.iterations() >= self.limit
    }

    /// Begins to follow a method that is to cut a residual of this 2-norm by `reduction`. The
    /// caller's norm of it is `asked`. A restart is held to the progress made before it. Tells
    /// whether there is anything to cut.
    pub(crate) fn begin(&mut self, norm: f64, asked: f64, reduction: f64, required: RequiredProgress) -> bool {
        if self.ending.take().is_some() || self.iterations() == 0 {
            (self.at_rate, self.start) = (RATE_SLACK * norm, (self.iterations(), norm));
            self.expect_half_of(norm);
        }
        (self.norm, self.goal, self.ratio, self.required) = (norm, reduction * norm, asked / norm, required);
        self.ending = (norm == 0.0).then_some(Ending::Met);
        self.ending.is_none()
    }

    /// Goes on in another norm, in which the residual is `norm`.
    pub(super) fn rescale(&mut self, norm: f64) {
        let factor = norm / self.norm;
        for value in [&mut self.norm, &mut self.goal, &mut self.at_rate, &mut self.next_half, &mut self.start.1] {
            *value *= factor;
        }
        self.ratio /= factor;
    }

    fn expect_half_of(&mut self, norm: f64) {
        (self.next_half, self.last_halved) = (0.5 * norm, self.iterations());
        (self.energy, self.earlier_energy) = (0.0, f64::INFINITY);
    }

    /// The condition number of `M⁻¹A` for which CG's bound gives the progress made so far.
    pub(crate) fn apparent_condition(&self) -> f64 {
        let (iterations, reduction) = ((self.iterations() - self.start.0) as f64, self.norm / self.start.1);
        (2.0 * iterations / (2.0 / reduction.min(1.0)).ln()).powi(2).max(1.0)
    }

    /// Counts what a step of CG has taken off `eᵀAe`.
    pub(super) fn count_energy(&mut self, decrease: f64) {
        self.energy += decrease;
    }

    /// Gives up if the cycle that began at this residual has achieved nothing.
    pub(super) fn end_cycle(&mut self, first_norm: f64) {
        if self.ending.is_none() && self.required.iterations < usize::MAX && self.norm > STAGNANT * first_norm {
            let residual = self.ratio * self.norm / self.reference;
            self.fail(format!("the residual stagnates at {residual:.1e}"));
        }
    }

    /// Shows the observer an `iterate`, which is only formed if there is one.
    pub(super) fn show(&self, iterate: impl FnOnce() -> Result<Vector>) -> Result<()> {
        let Some(observer) = &self.observer else { return Ok(()) };
        let mut iterate = iterate()?;
        if let Some(base) = &self.base {
            iterate.axpby(1.0, base, 1.0)?;
        }
        observer(&iterate)
    }

    /// From now on, the method solves for a correction of `x`.
    pub(crate) fn show_corrections_of(&mut self, x: &Vector) -> Result<()> {
        if self.observer.is_some() {
            self.base = Some(x.try_clone()?);
        }
        Ok(())
    }

    pub(super) fn is_enough(&self, norm: f64) -> bool {
        norm <= self.goal
    }

    /// Counts an iteration that left a residual of this 2-norm, and tells whether to stop.
    pub(super) fn is_done(&mut self, norm: f64) -> Result<bool> {
        self.norm = norm;
        self.norms.push(self.ratio * norm);
        let (iteration, residual) = (self.iterations(), self.ratio * norm / self.reference);
        tracing::debug!(iteration, residual);
        if norm <= self.next_half {
            self.expect_half_of(norm);
        }
        // CG's residual may rise for long while its error falls. It converges as long as its steps shrink.
        let is_due = iteration - self.last_halved >= self.required.iterations;
        if is_due && self.energy > 0.0 && self.energy < 0.5 * self.earlier_energy {
            (self.last_halved, self.earlier_energy, self.energy) = (iteration, self.energy, 0.0);
        }
        self.at_rate *= self.required.rate.unwrap_or(f64::INFINITY);
        self.ending = if self.is_enough(norm) {
            Some(Ending::Met)
        } else if !norm.is_finite() {
            Some(Ending::Failed(format!("the residual overflowed at iteration {iteration}")))
        } else if self.is_used_up() {
            Some(Ending::Limit)
        } else if norm > self.at_rate {
            Some(Ending::Failed(format!("the residual falls slowly, and is still {residual:.1e}")))
        } else if iteration - self.last_halved >= self.required.iterations {
            Some(Ending::Failed(format!(
                "the residual has not fallen below {:.1e} in the last {} iterations",
                self.ratio * self.next_half / self.reference,
                self.required.iterations
            )))
        } else if self.is_outrun()? {
            Some(Ending::Failed(format!("the residual is still {residual:.1e}, and exact factors are faster")))
        } else {
            None
        };
        Ok(self.ending.is_some())
    }

    /// Applies the test for a switch to the iterations that are left at the mean rate so far.
    fn is_outrun(&self) -> Result<bool> {
        let Some(test) = self.switch_test.as_ref().filter(|_| self.iterations() >= FAIR_TRIAL) else {
            return Ok(false);
        };
        let gain = (self.start.1 / self.norm).ln().max(0.0) / (self.iterations() - self.start.0) as f64;
        test(((self.norm / self.goal).ln() / gain).min(FORECAST_REACH * self.iterations() as f64))
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.ending = Some(Ending::Failed(reason));
    }

    /// Gives up unless `value`, which is called `name`, is positive, as the method `needs`.
    pub(super) fn is_positive(&mut self, needs: &str, name: &str, value: f64) -> bool {
        let holds = value > 0.0 && value.is_finite();
        if !holds {
            let iteration = self.iterations() + 1;
            self.fail(format!("{needs}, but {name} = {value:.1e} at iteration {iteration}"));
        }
        holds
    }
}
