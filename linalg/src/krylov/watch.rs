//! Follows the residuals of a method, and ends an iteration that has succeeded or will not.

/// The residual may lag behind a pace by this factor, since its first steps are uneven.
const PACE_SLACK: f64 = 10.0;

/// When to give a method up.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// The most iterations in which the residual may fail to halve.
    pub(crate) iterations: usize,
    /// The factor by which the residual must fall each iteration, on average, if any.
    pub(crate) pace: Option<f64>,
}

impl Patience {
    pub(crate) const ENDLESS: Self = Self { iterations: usize::MAX, pace: None };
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

pub(crate) struct Watch {
    /// The norm that the caller asked for: at first, and after each iteration.
    pub(crate) norms: Vec<f64>,
    /// What makes them relative.
    reference: f64,
    limit: usize,
    pub(crate) ending: Option<Ending>,
    /// The 2-norm of the method's own residual, its goal, and the caller's norm over it.
    pub(super) norm: f64,
    goal: f64,
    ratio: f64,
    patience: Patience,
    on_pace: f64,
    next_half: f64,
    last_halved: usize,
}

impl Watch {
    pub(crate) fn new(first: f64, reference: f64, limit: Option<usize>) -> Self {
        Self {
            norms: vec![first],
            reference,
            limit: limit.unwrap_or(usize::MAX),
            ending: None,
            norm: first,
            goal: 0.0,
            ratio: 1.0,
            patience: Patience::ENDLESS,
            on_pace: f64::INFINITY,
            next_half: f64::INFINITY,
            last_halved: 0,
        }
    }

    pub(crate) fn iterations(&self) -> usize {
        self.norms.len() - 1
    }

    pub(crate) fn is_used_up(&self) -> bool {
        self.iterations() >= self.limit
    }

    /// Begins to follow a method that is to cut a residual of this 2-norm by `reduction`. The
    /// caller's norm of it is `asked`. A restart is held to the progress made before it. Tells
    /// whether there is anything to cut.
    pub(crate) fn begin(&mut self, norm: f64, asked: f64, reduction: f64, patience: Patience) -> bool {
        if self.ending.take().is_some() || self.iterations() == 0 {
            (self.on_pace, self.next_half, self.last_halved) = (PACE_SLACK * norm, 0.5 * norm, self.iterations());
        }
        (self.norm, self.goal, self.ratio, self.patience) = (norm, reduction * norm, asked / norm, patience);
        self.ending = (norm == 0.0).then_some(Ending::Met);
        self.ending.is_none()
    }

    pub(super) fn is_enough(&self, norm: f64) -> bool {
        norm <= self.goal
    }

    /// Counts an iteration that left a residual of this 2-norm, and tells whether to stop.
    pub(super) fn is_done(&mut self, norm: f64) -> bool {
        self.norm = norm;
        self.norms.push(self.ratio * norm);
        let (iteration, residual) = (self.iterations(), self.ratio * norm / self.reference);
        tracing::debug!(iteration, residual);
        if norm <= self.next_half {
            (self.next_half, self.last_halved) = (0.5 * norm, iteration);
        }
        self.on_pace *= self.patience.pace.unwrap_or(f64::INFINITY);
        self.ending = if self.is_enough(norm) {
            Some(Ending::Met)
        } else if !norm.is_finite() {
            Some(Ending::Failed(format!("the residual overflowed at iteration {iteration}")))
        } else if self.is_used_up() {
            Some(Ending::Limit)
        } else if norm > self.on_pace {
            Some(Ending::Failed(format!("the residual falls slowly, and is still {residual:.1e}")))
        } else if iteration - self.last_halved >= self.patience.iterations {
            Some(Ending::Failed(format!(
                "the residual has not fallen below {:.1e} in the last {} iterations",
                self.ratio * self.next_half / self.reference,
                self.patience.iterations
            )))
        } else {
            None
        };
        self.ending.is_some()
    }

    /// Gives up unless `value`, which is called `name`, is positive, as the method `needs`.
    pub(super) fn is_positive(&mut self, needs: &str, name: &str, value: f64) -> bool {
        let holds = value > 0.0 && value.is_finite();
        if !holds {
            let iteration = self.iterations() + 1;
            self.ending = Some(Ending::Failed(format!("{needs}, but {name} = {value:.1e} at iteration {iteration}")));
        }
        holds
    }
}
