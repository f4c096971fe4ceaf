//! A set-up that serves many solves. It tries the fastest method that suits the matrix, and if
//! that falls short, goes on from where it stopped with a sturdier one.

mod accuracy;
mod complex;
mod equation;
mod exact;
mod matrix;
mod null;
mod options;
mod outcome;
mod pieces;
mod plan;
mod progress;
mod properties;
mod saddle;
mod stage;
mod transpose;
mod trials;

use std::cell::RefCell;
use std::mem::take;
use std::rc::Rc;
use std::time::Instant;

use halogrid_comm::{Cause, Comm, Error, Failure, Result, ensure_input};

use self::equation::{Equation, Measure};
use self::matrix::Form;
pub use self::matrix::{Deferred, MatrixFree, Preconditioning, Symmetry, SystemMatrix};
pub use self::options::{Method, Norm, Ordering, Preconditioner, Solve, Stop, Tolerance};
pub use self::outcome::{Convergence, Outcome, Timings};
use self::plan::{Cycle, Plan, fallback_chain};
use self::stage::{Builder, Stage, Symbolic};
use self::transpose::Transposition;
use crate::Operator;
use crate::backend::prelude::*;
use crate::backend::{Buffer, Device};
use crate::factor::Direct;
use crate::krylov::{Observer, Vector};

/// A matrix with its preconditioner and the vectors of its method.
pub struct Setup {
    solve: Solve,
    matrix: SystemMatrix,
    equation: Equation,
    /// The plans, and how many of them have been tried.
    fallback_chain: Vec<Plan>,
    next: usize,
    stage: Option<Stage>,
    /// The preconditioners of those that suited the matrix.
    tried: Vec<Preconditioner>,
    /// The exact factors, or what is known of their cost.
    direct: Rc<RefCell<Direct>>,
    /// The name of the last stage, and why those before it were given up.
    method: String,
    given_up: Vec<String>,
    /// What the last values left for the next plan, and whether the stage was made with such.
    symbolic: Option<Symbolic>,
    is_refreshed: bool,
    /// Whether structured multigrid has had its trial on these values.
    is_proven: bool,
    /// Whether multigrid was singular in single precision, and no later method has spoken against that.
    may_be_singular: bool,
    /// The time spent since the last solve ended.
    seconds: Timings,
    transposition: Transposition,
    observer: Option<Observer>,
}

impl Solve {
    /// Sets up, solves from zero, and fails unless the tolerance is met.
    pub fn run(&self, matrix: SystemMatrix, b: &Buffer<f64>) -> Result<Outcome> {
        let outcome = Setup::new(self, matrix)?.solve(b)?;
        outcome.convergence.ensure_converged().map(|()| outcome)
    }
}

impl Setup {
    /// Sets up the first method that suits the matrix.
    pub fn new(solve: &Solve, mut matrix: SystemMatrix) -> Result<Self> {
        let space = matrix.space();
        space.comm.together(|| {
            solve.check()?;
            matrix.check()?;
            let start = idle_instant(&space.device, &space.comm)?;
            let equation = Equation::new(&matrix, None)?;
            if equation.properties.is_symmetric && equation.properties.is_positive {
                matrix.find_nodes()?;
            }
            let mut setup = Self {
                solve: solve.clone(),
                fallback_chain: fallback_chain(solve, &matrix, equation.properties)?,
                direct: Rc::new(RefCell::new(Direct::unfactored(matrix.device(), matrix.layout()))),
                tried: Vec::new(),
                matrix,
                equation,
                next: 0,
                stage: None,
                method: String::new(),
                given_up: Vec::new(),
                symbolic: None,
                is_refreshed: false,
                is_proven: false,
                may_be_singular: false,
                seconds: Timings::default(),
                transposition: Transposition::default(),
                observer: None,
            };
            setup.complete(start, Timings::default()).map(|()| setup)
        })
    }

    /// Takes a matrix with new values. If its pattern and its kind are the same, it stays with the
    /// method, and reuses the symbolic part of its set-up.
    pub fn update(&mut self, a: &SystemMatrix) -> Result<()> {
        self.comm().clone().together(|| {
            self.outdate_transpose()?;
            let matrix = SystemMatrix { form: a.form.clone(), ..self.matrix.clone() };
            let (rank, old, new) = (self.comm().rank(), self.equation.space.rows, matrix.space().rows);
            ensure_input!(old == new, "rank {rank} had {old} rows, and now has {new}; make a new set-up");
            matrix.check()?;
            let (start, before) = (self.now()?, self.seconds);
            let old_stage = self.stage.take().map(|stage| stage.symbolic);
            let is_alike = matrix.form.has_pattern_of(&self.matrix.form)?;
            let equation = Equation::new(&matrix, self.equation.packed.as_deref().filter(|_| is_alike))?;
            let plans = fallback_chain(&self.solve, &matrix, equation.properties)?;
            let is_transformed = equation.is_transformed() || self.equation.is_transformed();
            let resumes = is_alike
                && equation.properties == self.equation.properties
                && (!is_transformed || equation.form.has_pattern_of(&self.equation.form)?);
            (self.matrix, self.equation, self.fallback_chain, self.is_proven) = (matrix, equation, plans, false);
            if resumes {
                self.direct.borrow_mut().forget_values();
            } else {
                self.direct.replace(Direct::unfactored(self.matrix.device(), self.matrix.layout()));
            }
            if let (Some(symbolic), true) = (old_stage, resumes) {
                self.tried.pop();
                (self.symbolic, self.next) = (symbolic, self.next - 1);
                self.set_up_next()?;
            }
            self.complete(start, before)
        })
    }

    /// Ends a set-up that began at `start`, with these seconds on the clock.
    fn complete(&mut self, start: Instant, before: Timings) -> Result<()> {
        self.equation.notes.iter().for_each(|note| tracing::info!("{note}"));
        self.ensure_stage()?;
        self.find_null_space()?;
        if self.solve.method == Method::Richardson {
            self.prove_cycle()?;
        }
        let assembling = self.seconds.assemble - before.assemble;
        self.seconds.setup = before.setup + (self.now()? - start).as_secs_f64() - assembling;
        Ok(())
    }

    /// Changes when later solves stop.
    pub fn stop_at(&mut self, stop: Stop) -> Result<()> {
        stop.check().map(|()| self.solve.stop = stop)
    }

    /// Shows the iterates of later solves to `observer`, or to none.
    pub fn observe(&mut self, observer: Option<Observer>) {
        self.observer = observer;
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.equation.space.device
    }

    /// The ranks.
    pub fn comm(&self) -> &Comm {
        &self.equation.space.comm
    }

    /// The rows on all ranks.
    pub fn unknowns(&self) -> u64 {
        self.matrix.layout().global_len()
    }

    /// The time that the next solve will report, for a caller to add its own share.
    pub fn seconds(&mut self) -> &mut Timings {
        &mut self.seconds
    }

    /// Solves from zero. To miss the tolerance is no error.
    pub fn solve(&mut self, b: &Buffer<f64>) -> Result<Outcome> {
        self.solve_with_tail(b, None)
    }

    /// The same, perhaps knowing what rounding has taken from `b`.
    pub fn solve_with_tail(&mut self, b: &Buffer<f64>, b_tail: Option<&[f64]>) -> Result<Outcome> {
        self.comm().clone().together(|| {
            let (start, mut x) = (self.now()?, self.equation.space.vector()?);
            let (convergence, tail) = self.timed((b, b_tail), &mut x, true, start)?;
            Ok(Outcome { x, tail, convergence })
        })
    }

    /// Solves from the guess in `x`. To miss the tolerance is no error.
    pub fn improve(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>) -> Result<Convergence> {
        self.comm().clone().together(|| {
            self.check_length("the guess", x)?;
            self.timed((b, None), x, false, self.now()?).map(|(convergence, _)| convergence)
        })
    }

    fn timed(
        &mut self,
        b: (&Vector, Option<&[f64]>),
        x: &mut Vector,
        is_zero: bool,
        start: Instant,
    ) -> Result<(Convergence, Option<Vector>)> {
        let before = self.seconds.assemble + self.seconds.setup;
        self.ensure_stage()?;
        let (convergence, tail) = match self.conjugation() {
            Some(conjugation) => (self.iterate_conjugated(conjugation, b.0, x, is_zero)?, None),
            None => self.iterate(b, x, is_zero, self.solve.stop, self.observer.clone())?,
        };
        // The last step was a reduction, so the device is idle.
        let (elapsed, spent) = (start.elapsed().as_secs_f64(), take(&mut self.seconds));
        let seconds = Timings { solve: elapsed - (spent.assemble + spent.setup - before), ..spent };
        Ok((Convergence { seconds, ..convergence }, tail))
    }

    /// The matrix as it was given, or its transpose if that is in use.
    pub fn operator(&self) -> Rc<dyn Operator> {
        match self.conjugation() {
            Some(conjugation) => conjugation.of_operator(self.equation.product.clone()),
            None => self.equation.product.clone(),
        }
    }

    /// `z ← M⁻¹ r`: one application of the preconditioner, which is linear to its precision.
    pub fn precondition(&mut self, r: &Buffer<f64>, z: &mut Buffer<f64>) -> Result<()> {
        self.comm().clone().together(|| {
            self.check_length("the result", z)?;
            self.ensure_stage()?;
            self.prove_cycle()?;
            let norm = self.measure_rhs(r, Norm::L2)?.norm2;
            let (conjugation, Some(stage)) = (self.conjugation(), &mut self.stage) else { return Ok(()) };
            let m = stage.iteration.preconditioner();
            let Some(conjugation) = conjugation else { return self.equation.precondition(m, r, norm, z) };
            self.equation.precondition(m, &conjugation.of(r)?, norm, z)?;
            *z = conjugation.of(z)?;
            Ok(())
        })
    }

    /// Begins with the first plan, unless there is a stage.
    fn ensure_stage(&mut self) -> Result<()> {
        if self.stage.is_some() {
            return Ok(());
        }
        (self.next, self.tried, self.given_up, self.is_refreshed) = (0, Vec::new(), Vec::new(), false);
        self.set_up_next()?.map_or(Ok(()), |refusal| Err(refusal.cause.error(self.explain(&refusal))))
    }

    fn has_plans(&self) -> bool {
        self.is_refreshed || self.next_plan().is_some()
    }

    /// The next one that is worth a trial, with its place in the chain.
    fn next_plan(&self) -> Option<(usize, Plan)> {
        let mut plans = self.fallback_chain.iter().copied().enumerate().skip(self.next);
        plans.find(|(_, plan)| match plan.preconditioner {
            Preconditioner::Direct => !self.tried.contains(&Preconditioner::Direct),
            _ if self.has_unused_factors() => false,
            _ => plan.cycle != Cycle::Singular || self.may_be_singular,
        })
    }

    /// Sets up the next plan that suits the matrix, or returns why the last one did not.
    fn set_up_next(&mut self) -> Result<Option<Failure>> {
        // What was made from an earlier matrix gets a second try from nothing.
        self.next -= usize::from(self.stage.take().is_some() && self.is_refreshed);
        let mut refusal = Cause::Breakdown.failure("no method suits the matrix");
        while let (None, Some((place, plan))) = (&self.stage, self.next_plan()) {
            self.next = place;
            if let Form::MatrixFree(MatrixFree { entries: Some(entries), .. }) = &self.equation.form
                && plan.cycle != Cycle::Geometric
            {
                let start = self.now()?;
                self.equation.form = Form::Sparse(Rc::new(entries()?));
                self.seconds.assemble += (self.now()? - start).as_secs_f64();
            }
            let (start, symbolic) = (Instant::now(), self.symbolic.take());
            self.is_refreshed = symbolic.is_some();
            let (solve, equation, matrix, direct) = (&self.solve, &self.equation, &self.matrix, &self.direct);
            let stage = Builder { plan, solve, equation, matrix, direct, symbolic }.build();
            if !matches!(stage, Ok(None)) && self.tried.last() != Some(&plan.preconditioner) {
                self.tried.push(plan.preconditioner);
            }
            match stage {
                Err(Error::NotConverged(_)) if self.is_refreshed => continue,
                // Multigrid in double precision comes next, and the method's name tells of that.
                Err(Error::NotConverged(reason)) if matches!(plan.cycle, Cycle::Mixed | Cycle::Singular) => {
                    tracing::info!("{reason}");
                    self.may_be_singular = true;
                }
                Err(Error::NotConverged(reason)) => {
                    self.give_up(&format!("the preconditioner `{}` ({reason})", plan.preconditioner));
                    refusal = reason;
                }
                stage => self.stage = stage?,
            }
            self.next += 1;
            self.seconds.setup += (self.now()? - start).as_secs_f64();
        }
        let Some(stage) = &self.stage else { return Ok(Some(refusal)) };
        tracing::info!("solving by {}", stage.name);
        self.method = stage.name.clone();
        Ok(None)
    }

    fn give_up(&mut self, what: &str) {
        let note = format!("gave up {what}");
        tracing::info!("{note}");
        if !self.given_up.contains(&note) {
            self.given_up.push(note);
        }
    }

    fn now(&self) -> Result<Instant> {
        idle_instant(self.device(), self.comm())
    }

    fn check_length(&self, what: &str, vector: &Vector) -> Result<()> {
        let (rank, rows, count) = (self.comm().rank(), self.equation.space.rows, vector.len());
        ensure_input!(count == rows, "rank {rank} has {rows} rows, but {what} has {count} values there");
        let (own, other) = (self.device(), vector.device());
        ensure_input!(own.is_same(&other), "{what} is on {other}, but the solver has {own}; give both one `Device`");
        Ok(())
    }

    /// The norms of a right-hand side that is fit for use.
    fn measure_rhs(&self, b: &Vector, norm: Norm) -> Result<Measure> {
        self.check_length("the right-hand side", b)?;
        let measure = self.equation.measure(b, norm)?;
        if !(1e-90..=1e100).contains(&measure.norm2) {
            check_size("the right-hand side", self.equation.space.largest(b)?)?;
        }
        Ok(measure)
    }
}

/// The time, once the devices of all ranks are idle.
pub fn idle_instant(device: &Device, comm: &Comm) -> Result<Instant> {
    device.synchronize()?;
    comm.sum(0.0).map(|_| Instant::now())
}

/// Refuses a `largest` value for which the squares in a norm would overflow or vanish.
pub fn check_size(what: &str, largest: f64) -> Result<()> {
    ensure_input!(largest.is_finite(), "{what} holds a value that is not finite; check the coefficients and sources");
    ensure_input!(
        largest == 0.0 || (1e-100..=1e100).contains(&largest),
        "the largest value in {what} is {largest:.1e}, outside 1e-100 to 1e100; choose other units"
    );
    Ok(())
}
