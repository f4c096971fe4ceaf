//! A whole solve. It tries the fastest preconditioner that suits the matrix, and if that falls
//! short, goes on from where it stopped with a sturdier one.

use std::time::Instant;

use halogrid_comm::{Comm, Error, Result, ensure_input};

use crate::backend::{Backend, Counted, Real, Scaling};
use crate::cg::{Cg, Goal, SystemMatrix};
use crate::matrix::Operator;
use crate::multigrid::{Preconditioner, Problem, Structured, box_of, preconditioner};
use crate::stencil::{Links, Stencil, link_shape, volume};
use crate::{Levels, Matrix};

/// Structured multigrid is given up if an iteration does not cut the residual by this factor.
const STRUCTURED_PACE: f64 = 0.33;

/// Solves symmetric positive definite systems by CG with multigrid.
#[derive(Clone, Copy, Debug)]
pub struct Solve {
    rtol: f64,
}

/// What a solve gives.
pub struct Outcome<B: Backend> {
    /// This rank's part of the solution.
    pub x: B::Buffer<f64>,
    /// How it was reached.
    pub convergence: Convergence,
}

/// The course of a solve.
pub struct Convergence {
    /// `‖b − Ax‖ / ‖b‖`, recomputed in fp64 from `x`.
    pub relative_residual: f64,
    /// The relative residual of CG's recurrence after each iteration.
    pub history: Vec<f64>,
    /// Whether the preconditioner was the structured multigrid.
    pub is_structured: bool,
    /// Whether the preconditioner ran in single precision.
    pub is_mixed: bool,
    /// Seconds of set-up.
    pub setup_seconds: f64,
    /// Seconds of iterating.
    pub solve_seconds: f64,
}

impl Solve {
    /// Stops at this true relative residual.
    pub fn new(rtol: f64) -> Self {
        Self { rtol }
    }

    /// Sets up from nothing and solves from zero.
    pub fn run<B: Backend>(&self, a: &Matrix<B>, hints: &Levels<B>, b: &B::Buffer<f64>) -> Result<Outcome<B>> {
        let (backend, comm) = (a.backend(), a.comm());
        comm.together(|| {
            ensure_input!(
                a.row_layout() == a.column_layout(),
                "the matrix must be square, with rows and columns owned alike"
            );
            let start = idle_instant(backend, comm)?;
            let problem = Problem::new(a, 1)?;
            check_size("the matrix's diagonal", comm.max(backend.largest(&problem.summary.diagonal)?)?)?;
            let matrix = SystemMatrix::Sparse(Operator::new(a, &Scaling::NONE)?);
            let cg = Cg::new(backend, comm, matrix, Some(&problem.summary.inverse), b)?;
            let mut run = Run::new(cg, a.local().rows(), self.rtol, start)?;

            if let Some(shape) = box_of(a)?
                && let Some(stencil) = backend.as_stencil(a.local(), shape)?
                && let Some(residual) = or_go_on(run.structured(&stencil))?
            {
                return run.finish(residual, true, true);
            }
            if let Some(residual) = or_go_on(run.general::<f32>(&problem, hints))? {
                return run.finish(residual, false, true);
            }
            let residual = run.general::<f64>(&problem, hints)?;
            run.finish(residual, false, false)
        })
    }

    /// The same without a matrix, on one rank. If structured multigrid does not suit the
    /// coefficient it returns `None` after a few iterations, and [`Solve::run`] is the way to go.
    pub fn run_on_stencil<B: Backend>(
        &self,
        backend: &B,
        a: &Stencil<B>,
        b: &B::Buffer<f64>,
    ) -> Result<Option<Outcome<B>>> {
        let comm = &Comm::alone();
        let start = idle_instant(backend, comm)?;
        let inverse = match &a.links {
            Links::Uniform(_) => None,
            Links::Varying(links) => {
                let fits = (0..3).all(|axis| links[axis].count() == volume(link_shape(a.shape, axis)));
                ensure_input!(fits, "a stencil's links do not fit its shape {:?}", a.shape);
                Some(backend.inverse_diagonal(a)?)
            }
        };
        let cg = Cg::new(backend, comm, SystemMatrix::Stencil(a), inverse.as_ref(), b)?;
        let mut run = Run::new(cg, volume(a.shape), self.rtol, start)?;
        or_go_on(run.structured(a))?.map(|residual| run.finish(residual, true, true)).transpose()
    }
}

/// A solve under way, with its clock.
struct Run<'a, B: Backend> {
    cg: Cg<'a, B>,
    rtol: f64,
    start: Instant,
    solve_seconds: f64,
}

impl<'a, B: Backend> Run<'a, B> {
    fn new(cg: Cg<'a, B>, rows: usize, rtol: f64, start: Instant) -> Result<Self> {
        ensure_input!(rtol > 0.0 && rtol < 1.0, "the tolerance is {rtol}; choose one between 0 and 1, such as 1e-8");
        let given = cg.b.count();
        ensure_input!(
            given == rows,
            "rank {} has {rows} rows, but {given} values on the right-hand side",
            cg.comm.rank()
        );
        check_size("the right-hand side", cg.comm.max(cg.backend.largest(cg.b)?)?)?;
        Ok(Self { cg, rtol, start, solve_seconds: 0.0 })
    }

    fn structured(&mut self, stencil: &Stencil<B>) -> Result<f64> {
        self.iterate(&mut Structured::new(self.cg.backend, stencil)?, Some(STRUCTURED_PACE))
    }

    fn general<T: Real>(&mut self, problem: &Problem<B>, hints: &Levels<B>) -> Result<f64> {
        self.iterate(&mut *preconditioner::<B, T>(problem, hints)?, None)
    }

    fn iterate<T: Real>(&mut self, m: &mut dyn Preconditioner<B, T>, pace: Option<f64>) -> Result<f64> {
        let start = idle_instant(self.cg.backend, self.cg.comm)?;
        // CG ends on a reduction, so the device is idle then too.
        let result = self.cg.run(m, Goal { rtol: self.rtol, pace });
        self.solve_seconds += start.elapsed().as_secs_f64();
        result
    }

    fn finish(self, relative_residual: f64, is_structured: bool, is_mixed: bool) -> Result<Outcome<B>> {
        let Self { cg: Cg { backend, comm, x, history, .. }, start, solve_seconds, .. } = self;
        let setup_seconds = (idle_instant(backend, comm)? - start).as_secs_f64() - solve_seconds;
        let convergence =
            Convergence { relative_residual, history, is_structured, is_mixed, setup_seconds, solve_seconds };
        Ok(Outcome { x, convergence })
    }
}

/// The time, once the devices of all ranks are idle.
pub fn idle_instant(backend: &impl Backend, comm: &Comm) -> Result<Instant> {
    backend.synchronize()?;
    comm.sum(0.0).map(|_| Instant::now())
}

/// Turns a failure to converge, which all ranks share, into `None`.
fn or_go_on(result: Result<f64>) -> Result<Option<f64>> {
    match result {
        Err(Error::NotConverged(reason)) => {
            tracing::debug!("going on with a sturdier preconditioner: {reason}");
            Ok(None)
        }
        result => result.map(Some),
    }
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
