//! A set-up that serves many solves. It tries the fastest method that suits the matrix, and if
//! that falls short, goes on from where it stopped with a sturdier one.

mod given;
mod options;
mod plan;

use std::mem::take;
use std::rc::Rc;
use std::time::Instant;

use halogrid_comm::{Comm, Error, Result, ensure_input};

pub use self::given::Given;
use self::given::{Form, assembled};
pub use self::options::{Method, Norm, Ordering, Preconditioner, Solve, Stop, Tolerance};
use self::plan::{LADDER, Plan, Stage};
use crate::Matrix;
use crate::backend::{Backend, Counted, Scaling, Terms};
use crate::krylov::{Ending, Product, Space, Vector, Watch};
use crate::matrix::Operator;

/// A matrix with its preconditioner and the vectors of its method.
pub struct Setup<B: Backend> {
    solve: Solve,
    given: Given<B>,
    space: Space<B>,
    product: Product<B>,
    r: Vector<B>,
    /// The plans that are left, the next one last.
    plans: Vec<Plan>,
    stage: Option<Stage<B>>,
    /// The time spent since the last solve ended.
    seconds: Spent,
}

/// What a solve gives.
pub struct Outcome<B: Backend> {
    /// This rank's part of the solution, or of the last iterate.
    pub x: B::Buffer<f64>,
    /// How it was reached.
    pub convergence: Convergence,
}

/// The course of a solve.
pub struct Convergence {
    /// Why the tolerance was not met, and what to try.
    pub failure: Option<String>,
    /// `‖b − Ax‖₂ / ‖b‖₂`, recomputed in fp64 from `x`.
    pub relative_residual: f64,
    /// The residual in the norm of the [`Stop`]: at first, and after each iteration. The first
    /// and the last are recomputed, and the others follow the method's recurrence.
    pub norms: Vec<f64>,
    /// Those after each iteration, over what the tolerance is relative to.
    pub history: Vec<f64>,
    /// The iteration, its preconditioner and its precision.
    pub method: String,
    /// What was seen in the matrix, and what was given up.
    pub notes: Vec<String>,
    /// The time since the last solve.
    pub seconds: Spent,
}

/// Seconds of work.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    /// Assembling the matrix of a stencil.
    pub assemble: f64,
    /// Setting up.
    pub setup: f64,
    /// Iterating.
    pub solve: f64,
}

impl Convergence {
    /// The failure as an error.
    pub fn ensure_converged(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |reason| Err(Error::NotConverged(reason)))
    }
}

impl Solve {
    /// Sets up, solves from zero, and fails unless the tolerance is met.
    pub fn run<B: Backend>(&self, given: Given<B>, b: &B::Buffer<f64>) -> Result<Outcome<B>> {
        let outcome = Setup::new(self, given)?.solve(b)?;
        outcome.convergence.ensure_converged().map(|()| outcome)
    }
}

impl<B: Backend> Setup<B> {
    /// Sets up the first method that suits the matrix.
    pub fn new(solve: &Solve, given: Given<B>) -> Result<Self> {
        let space = given.space();
        space.comm.clone().together(|| {
            solve.check()?;
            given.check()?;
            ensure_input!(
                matches!(solve.method, Method::Auto | Method::Cg)
                    && matches!(solve.preconditioner, Preconditioner::Auto | Preconditioner::Amg),
                "only CG with multigrid is offered"
            );
            let start = idle_instant(&space.backend, &space.comm)?;
            let product = match &given.form {
                Form::Sparse(a) => Product::Sparse(Operator::new(a, &Scaling::NONE)?),
                Form::Stencil(backend, a) => Product::Stencil(backend.clone(), a.clone()),
            };
            let (r, plans) = (space.vector()?, LADDER.into_iter().rev().collect());
            let seconds = Spent::default();
            let mut setup = Self { solve: solve.clone(), given, space, product, r, plans, stage: None, seconds };
            setup.seconds.setup = start.elapsed().as_secs_f64();
            setup.go_on().map(|()| setup)
        })
    }

    /// Takes new values on the same pattern.
    pub fn update(&mut self, a: impl Into<Rc<Matrix<B>>>) -> Result<()> {
        let given = Given { form: Form::Sparse(a.into()), ..self.given.clone() };
        let (old, new) = (self.space.rows, given.space().rows);
        self.space.comm.clone().together(|| {
            ensure_input!(old == new, "rank {} had {old} rows, and now has {new}", self.space.comm.rank());
            Self::new(&self.solve, given).map(|setup| *self = setup)
        })
    }

    /// Changes when later solves stop.
    pub fn stop_at(&mut self, stop: Stop) -> Result<()> {
        stop.check().map(|()| self.solve.stop = stop)
    }

    /// The device.
    pub fn backend(&self) -> &B {
        &self.space.backend
    }

    /// The ranks.
    pub fn comm(&self) -> &Comm {
        &self.space.comm
    }

    /// The rows on all ranks.
    pub fn unknowns(&self) -> u64 {
        match &self.given.form {
            Form::Sparse(a) => a.row_layout().global_len(),
            Form::Stencil(..) => self.space.rows as u64,
        }
    }

    /// The time that the next solve will report, for a caller to add its own share.
    pub fn seconds(&mut self) -> &mut Spent {
        &mut self.seconds
    }

    /// Solves from zero. To miss the tolerance is no error.
    pub fn solve(&mut self, b: &B::Buffer<f64>) -> Result<Outcome<B>> {
        self.space.comm.clone().together(|| {
            let start = idle_instant(&self.space.backend, &self.space.comm)?;
            let mut x = self.space.vector()?;
            self.iterate(b, &mut x, true, start).map(|convergence| Outcome { x, convergence })
        })
    }

    /// Solves from the guess in `x`. To miss the tolerance is no error.
    pub fn improve(&mut self, b: &B::Buffer<f64>, x: &mut B::Buffer<f64>) -> Result<Convergence> {
        self.space.comm.clone().together(|| {
            self.check_length("the guess", x)?;
            self.iterate(b, x, false, idle_instant(&self.space.backend, &self.space.comm)?)
        })
    }

    /// `z ← M⁻¹ r`: one application of the preconditioner, which is linear to its precision.
    pub fn precondition(&mut self, r: &B::Buffer<f64>, z: &mut B::Buffer<f64>) -> Result<()> {
        self.space.comm.clone().together(|| {
            self.check_length("the result", z)?;
            let norm = self.checked_norm(r)?;
            self.stage.as_mut().ok_or_else(no_stage)?.iteration.preconditioner().apply(r, norm, z)
        })
    }

    /// Sets up the next plan that suits the matrix.
    fn go_on(&mut self) -> Result<()> {
        let Space { backend, comm, .. } = &self.space;
        let has_failed = self.stage.take().is_some();
        if let (true, Form::Stencil(_, a)) = (has_failed, &self.given.form) {
            let start = Instant::now();
            self.given.form = Form::Sparse(Rc::new(assembled(backend, a)?));
            self.seconds.assemble += (idle_instant(backend, comm)? - start).as_secs_f64();
        }
        let start = Instant::now();
        while let Some(plan) = self.plans.pop() {
            match plan.set_up(&self.space, &self.given.form, &self.given.hints) {
                Err(Error::NotConverged(_)) if !self.plans.is_empty() => {}
                stage => {
                    self.stage = Some(stage?);
                    break;
                }
            }
        }
        self.seconds.setup += (idle_instant(backend, comm)? - start).as_secs_f64();
        Ok(())
    }

    fn check_length(&self, what: &str, vector: &Vector<B>) -> Result<()> {
        let (rank, rows, given) = (self.space.comm.rank(), self.space.rows, vector.count());
        ensure_input!(given == rows, "rank {rank} has {rows} rows, but {what} has {given} values there");
        Ok(())
    }

    /// The 2-norm of a right-hand side that is fit for use.
    fn checked_norm(&self, b: &Vector<B>) -> Result<f64> {
        self.check_length("the right-hand side", b)?;
        let norm = self.space.norm(b)?;
        if !(1e-90..=1e100).contains(&norm) {
            check_size("the right-hand side", self.space.largest(b)?)?;
        }
        Ok(norm)
    }

    fn asked_norm(&self, r: &Vector<B>, norm2: f64) -> Result<f64> {
        match self.solve.stop.norm {
            Norm::L2 => Ok(norm2),
            Norm::L1 => self.space.comm.sum(self.space.backend.absolute_sum(r)?),
            Norm::Max => self.space.largest(r),
        }
    }

    /// Where a recurrence has drifted from the true residual, the method starts again from the latter.
    fn iterate(&mut self, b: &Vector<B>, x: &mut Vector<B>, is_zero: bool, start: Instant) -> Result<Convergence> {
        let (stop, b_norm, before) = (self.solve.stop, self.checked_norm(b)?, self.seconds);
        let mut norm = b_norm;
        if is_zero {
            self.space.axpby(1.0, b, 0.0, &mut self.r)?;
        } else {
            if b_norm == 0.0 && matches!(stop.tolerance, Tolerance::Relative(_)) {
                self.space.axpby(1.0, b, 0.0, x)?;
            }
            self.product.apply(x, &Terms::residual(b), &mut self.r)?;
            norm = self.space.norm(&self.r)?;
            ensure_input!(norm.is_finite(), "the guess holds a value that is not finite, or is far too large");
        }
        let mut asked = self.asked_norm(&self.r, norm)?;
        let reference = match stop.tolerance {
            Tolerance::Relative(_) => self.asked_norm(b, b_norm)?,
            Tolerance::RelativeToInitial(_) => asked,
            Tolerance::Absolute(_) => 1.0,
        };
        let (goal, mut watch) = (stop.tolerance.value() * reference, Watch::new(asked, reference, stop.max_iterations));
        let failure = loop {
            if asked <= goal {
                break None;
            }
            if watch.is_used_up() {
                break Some(format!("the residual is still {:.1e} at the limit of iterations", asked / reference));
            }
            let stage = self.stage.as_mut().ok_or_else(no_stage)?;
            let reduction = (goal / asked).clamp(f64::EPSILON, 0.25);
            watch.begin(norm, asked, reduction, stage.patience);
            stage.iteration.improve(&self.product, &mut self.r, x, &mut watch)?;
            self.product.apply(x, &Terms::residual(b), &mut self.r)?;
            let old = asked;
            norm = self.space.norm(&self.r)?;
            asked = self.asked_norm(&self.r, norm)?;
            let reason = match &watch.ending {
                _ if asked <= goal => continue,
                Some(Ending::Failed(reason)) if !self.given.is_definite => reason.clone(),
                Some(Ending::Failed(reason)) => format!(
                    "{reason}; check that the coefficients are positive, and that every connected part has an \
                     essential boundary or a mass term, or sources that balance"
                ),
                Some(Ending::Met) if asked.is_nan() || asked > 0.5 * old => format!(
                    "the true residual stalls at {:.1e} after {} iterations, above the tolerance {:.1e}: \
                     round-off in double precision allows no less for this matrix; ask for a larger tolerance",
                    asked / reference,
                    watch.iterations(),
                    stop.tolerance.value()
                ),
                _ => continue,
            };
            if self.plans.is_empty() {
                break Some(reason);
            }
            self.go_on()?;
        };

        let last = watch.iterations();
        watch.norms[last] = asked;
        let mut seconds = take(&mut self.seconds);
        // The last step was a reduction, so the device is idle.
        seconds.solve =
            start.elapsed().as_secs_f64() - (seconds.setup - before.setup) - (seconds.assemble - before.assemble);
        Ok(Convergence {
            failure,
            relative_residual: if norm == 0.0 { 0.0 } else { norm / b_norm },
            history: watch.norms[1..].iter().map(|norm| norm / reference).collect(),
            norms: watch.norms,
            method: self.stage.as_ref().ok_or_else(no_stage)?.name.clone(),
            notes: Vec::new(),
            seconds,
        })
    }
}

fn no_stage() -> Error {
    Error::Input("an earlier error has left this set-up without a preconditioner; set it up again".into())
}

/// The time, once the devices of all ranks are idle.
pub fn idle_instant(backend: &impl Backend, comm: &Comm) -> Result<Instant> {
    backend.synchronize()?;
    comm.sum(0.0).map(|_| Instant::now())
}

/// Beyond this range the squares in a norm would overflow or vanish.
fn check_size(what: &str, largest: f64) -> Result<()> {
    ensure_input!(largest.is_finite(), "{what} holds a value that is not finite; check the coefficients and sources");
    ensure_input!(
        largest == 0.0 || (1e-100..=1e100).contains(&largest),
        "the largest value in {what} is {largest:.1e}, outside 1e-100 to 1e100; choose other units"
    );
    Ok(())
}
