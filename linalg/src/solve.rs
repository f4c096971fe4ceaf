//! A whole solve: set-up, CG, and the step from single to double precision where it is needed.

use std::time::Instant;

use halogrid_comm::{Error, Result, ensure_input};

use crate::backend::{Backend, Counted, Real, Scaling};
use crate::cg::Cg;
use crate::matrix::Operator;
use crate::multigrid::{Problem, preconditioner};
use crate::{Levels, Matrix};

/// Solves symmetric positive definite systems by CG with multigrid.
#[derive(Clone, Copy, Debug)]
pub struct Solve {
    rtol: f64,
}

/// A solution, and what it took.
pub struct Outcome<B: Backend> {
    /// This rank's part of the solution.
    pub x: B::Buffer<f64>,
    /// `‖b − Ax‖ / ‖b‖`, recomputed in fp64 from `x`.
    pub relative_residual: f64,
    /// The relative residual of CG's recurrence after each iteration.
    pub history: Vec<f64>,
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
    pub fn run<B: Backend>(
        &self,
        a: &Matrix<B>,
        hints: &Levels<B>,
        b: &B::Buffer<f64>,
    ) -> Result<Outcome<B>> {
        let (backend, comm, rtol) = (a.backend(), a.comm(), self.rtol);
        let now = || backend.synchronize().and_then(|()| comm.sum(0.0)).map(|_| Instant::now());
        comm.together(|| {
            ensure_input!(
                rtol > 0.0 && rtol < 1.0,
                "the tolerance is {rtol}; choose one between 0 and 1, such as 1e-8"
            );
            ensure_input!(
                a.row_layout() == a.column_layout(),
                "the matrix must be square, with rows and columns owned alike"
            );
            let (given, rows) = (b.count(), a.local().rows());
            ensure_input!(
                given == rows,
                "rank {} has {rows} rows, but {given} values on the right-hand side",
                comm.rank()
            );

            let start = now()?;
            let problem = Problem::new(a, 1)?;
            let size = |values| comm.max(backend.largest(values)?);
            check_size("the matrix's diagonal", size(&problem.summary.diagonal)?)?;
            check_size("the right-hand side", size(b)?)?;
            let mut cg = Cg {
                backend,
                comm,
                a: Operator::new(a, &Scaling::NONE)?,
                inverse: &problem.summary.inverse,
                b,
                b_norm: comm.sum(backend.dot(None, b, b)?)?.sqrt(),
                x: backend.zeros(rows)?,
                history: Vec::new(),
            };

            let mut solve_seconds = 0.0;
            let (mut relative_residual, mut is_mixed) = (0.0, true);
            if cg.b_norm > 0.0 {
                relative_residual = match attempt::<B, f32>(
                    &mut cg,
                    &problem,
                    hints,
                    rtol,
                    &now,
                    &mut solve_seconds,
                ) {
                    Err(Error::NotConverged(reason)) => {
                        tracing::debug!("going on in double precision: {reason}");
                        is_mixed = false;
                        attempt::<B, f64>(&mut cg, &problem, hints, rtol, &now, &mut solve_seconds)?
                    }
                    result => result?,
                };
            }
            let setup_seconds = (now()? - start).as_secs_f64() - solve_seconds;
            Ok(Outcome {
                x: cg.x,
                relative_residual,
                history: cg.history,
                is_mixed,
                setup_seconds,
                solve_seconds,
            })
        })
    }
}

fn attempt<B: Backend, T: Real>(
    cg: &mut Cg<B>,
    problem: &Problem<B>,
    hints: &Levels<B>,
    rtol: f64,
    now: &impl Fn() -> Result<Instant>,
    seconds: &mut f64,
) -> Result<f64> {
    let mut m = preconditioner::<B, T>(problem, hints)?;
    let start = now()?;
    let result = cg.run(&mut *m, rtol);
    if let Ok(_) | Err(Error::NotConverged(_)) = result {
        *seconds += (now()? - start).as_secs_f64();
    }
    result
}

/// Beyond this range the squares in a norm would overflow or vanish.
fn check_size(what: &str, largest: f64) -> Result<()> {
    ensure_input!(
        largest.is_finite(),
        "{what} holds a value that is not finite; check the coefficients and sources"
    );
    ensure_input!(
        largest == 0.0 || (1e-100..=1e100).contains(&largest),
        "the largest value in {what} is {largest:.1e}, outside 1e-100 to 1e100; choose other units"
    );
    Ok(())
}
