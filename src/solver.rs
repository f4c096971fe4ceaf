//! Solving an assembled system on a device, with the clock kept fairly.

use std::time::Instant;

use halogrid_comm::{Comm, Result, ensure_input};
use halogrid_discretization::{Knowledge, LinearSystem};
use halogrid_linalg::{self as linalg, Convergence, Outcome, Solve, SystemMatrix, Timings, idle_instant};

use crate::report::Context;
use crate::setup::{RHS, Setup, placed};
use crate::{
    AsSystem, Device, Footprint, Method, Norm, Opening, Ordering, Preconditioner, Report, Solvable, Tolerance, Vector,
};

/// The solution of a linear system, on the host.
pub(crate) struct Solved {
    pub(crate) x: Vec<f64>,
    /// Its digits beyond double precision, if it took those to make the error small.
    pub(crate) tail: Option<Vec<f64>>,
    pub(crate) convergence: Convergence,
}

/// How to solve. By default it chooses the method that suits the system.
#[derive(Clone, Debug)]
#[must_use]
pub struct Solver {
    pub(crate) solve: Solve,
    is_algebraic: bool,
    runs: usize,
    device: Option<Opening>,
}

impl Solver {
    /// Solves on [`Device::best`] until the error is small: see [`Tolerance::Automatic`].
    pub fn new() -> Self {
        Self { solve: Solve::default(), is_algebraic: false, runs: 1, device: None }
    }

    /// Stops when `‖b − Ax‖ ≤ rtol ‖b‖`, recomputed from the solution. That may leave a large error, which
    /// [`Report::error_estimate`] shows.
    pub fn rtol(self, rtol: f64) -> Self {
        self.tolerance(Tolerance::Relative(rtol))
    }

    /// Stops by another rule than [`Solver::rtol`].
    pub fn tolerance(mut self, tolerance: Tolerance) -> Self {
        self.solve.stop.tolerance = tolerance;
        self
    }

    /// Measures the residual in this norm.
    pub fn norm(mut self, norm: Norm) -> Self {
        self.solve.stop.norm = norm;
        self
    }

    /// Stops after this many iterations. Without a limit, it stops when it makes no progress.
    pub fn max_iterations(mut self, limit: usize) -> Self {
        self.solve.stop.max_iterations = Some(limit);
        self
    }

    /// Uses this iteration and no other.
    pub fn method(mut self, method: Method) -> Self {
        self.solve.method = method;
        self
    }

    /// Uses this preconditioner and no other.
    pub fn preconditioner(mut self, preconditioner: Preconditioner) -> Self {
        self.solve.preconditioner = preconditioner;
        self
    }

    /// Reorders the rows of an incomplete factorization.
    pub fn ordering(mut self, ordering: Ordering) -> Self {
        self.solve.ordering = ordering;
        self
    }

    /// Lets ILUT keep this many times the matrix's entries. The default is 2.
    pub fn fill_limit(mut self, limit: f64) -> Self {
        self.solve.fill_limit = limit;
        self
    }

    /// Restarts GMRES after this many iterations. The default is 30.
    pub fn restart(mut self, iterations: usize) -> Self {
        self.solve.restart = iterations;
        self
    }

    /// Whether to ignore the mesh's levels, the orders and the grid's shape. The solver then gets
    /// the matrix alone, and in H(div) and H(curl) also the auxiliary matrices of ADS or AMS.
    pub fn algebraic(self, is_algebraic: bool) -> Self {
        Self { is_algebraic, ..self }
    }

    /// Makes [`Solver::solve`] set up and solve this many times, each from nothing, and report the fastest.
    pub fn repeat(self, runs: usize) -> Self {
        Self { runs, ..self }
    }

    /// Runs on this device. Open it once to solve many systems. One that is still [`Opening`] is waited for when it is
    /// first needed.
    pub fn on(self, device: impl Into<Opening>) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// Solves the system, or returns [`Error::NotConverged`](crate::Error) with the reason.
    pub fn solve<S: Solvable>(&self, system: &S) -> Result<(S::Solution, Report)> {
        let (solution, report) = self.attempt(system)?;
        report.ensure_converged().map(|()| (solution, report))
    }

    /// Like [`Solver::solve`], but returns the last iterate if the tolerance is missed. Look at
    /// [`Report::converged`].
    pub fn attempt<S: Solvable>(&self, system: &S) -> Result<(S::Solution, Report)> {
        let linear = system.as_system();
        linear.layout.comm().together(|| {
            let context = self.context(&linear)?;
            let Solved { x, tail, convergence } = match linear.gauge {
                Some(gauge) => crate::gauge::solve(&self.clone().on(context.device.clone()), &linear, gauge)?,
                None => self.fastest(&context.device, &linear)?,
            };
            let (solution, norm) = system.solution(x, tail)?;
            let report = Report { system_size: linear.size, ..context.report(convergence, norm)? };
            report.warn();
            Ok((solution, report))
        })
    }

    /// Prepares for many solves with one matrix, or with matrices of one pattern. It takes the method that
    /// [`Solver::solve`] would.
    pub fn set_up(&self, matrix: &impl AsSystem) -> Result<Setup> {
        let system = matrix.as_system();
        system.layout.comm().together(|| self.kept(&system, Ok))
    }

    /// Whether it stops by the error, and not at a given residual.
    pub fn is_automatic(&self) -> bool {
        self.solve.stop.tolerance == Tolerance::Automatic
    }

    /// The device that it was given, or else the best one. Collective.
    pub fn device(&self, comm: &Comm) -> Result<Device> {
        self.device.as_ref().map_or_else(|| Device::best(comm), |opening| opening.device(comm))
    }

    /// Opens the device, and refuses a system that it cannot hold.
    fn context(&self, system: &LinearSystem) -> Result<Context> {
        let comm = system.layout.comm();
        let (device, entries) = (self.device(comm)?, comm.sum(system.local_entries as f64)?);
        Footprint::matrix(system.layout.global_len(), entries).ensure_room(comm, &device, self.is_algebraic)?;
        Context::new(comm, device, system.unknowns, system.cells)
    }

    fn knowledge(&self) -> Knowledge {
        if self.is_algebraic { Knowledge::Algebraic } else { Knowledge::All }
    }

    /// A set-up that expects updates, for what `change` makes of the system's matrix.
    pub(crate) fn kept(
        &self,
        system: &LinearSystem,
        change: impl FnOnce(SystemMatrix) -> Result<SystemMatrix>,
    ) -> Result<Setup> {
        let context = self.context(system)?;
        let prepare = (system.upload)(&context.device, self.knowledge())?;
        let solve = Solve { expects_updates: true, ..self.solve.clone() };
        let engine = set_up(&solve, &context.device, &context.comm, || change(prepare()?))?;
        Ok(Setup { context, engine, placement: system.placement.clone() })
    }

    /// The solution, with the times of the fastest run. What states the problem is on the device before the clock
    /// starts.
    fn fastest(&self, device: &Device, system: &LinearSystem) -> Result<Solved> {
        ensure_input!(self.runs > 0, "0 runs solve nothing; repeat at least once");
        let (comm, b, arrival) = (system.layout.comm(), placed(&system.placement, RHS, system.rhs)?, Instant::now());
        let (b, prepare) = (Vector::upload(device, &b)?, (system.upload)(device, self.knowledge())?);
        let uploading = (idle_instant(device, comm)? - arrival).as_secs_f64();
        let run = || set_up(&self.solve, device, comm, &prepare)?.solve_with_tail(&b, system.rhs_tail);
        // All runs give the same bits, so an earlier solution need not take up memory.
        let earlier = (1..self.runs).map(|_| run().map(|outcome| outcome.convergence.seconds));
        let earlier = earlier.collect::<Result<Vec<_>>>()?;
        let Outcome { x, tail, mut convergence } = run()?;
        let faster = |a: Timings, b: Timings| if a.setup + a.solve <= b.setup + b.solve { a } else { b };
        let best = earlier.into_iter().fold(convergence.seconds, faster);
        let [setup, solve] = comm.broadcast(|| Ok([best.setup, best.solve]))?;
        convergence.seconds = Timings { assemble: uploading + best.assemble, setup, solve };
        Ok(Solved { x: x.into_vec()?, tail: tail.map(Vector::into_vec).transpose()?, convergence })
    }
}

/// What `prepare` builds serves only the solver, so its seconds count as set-up.
fn set_up(
    solve: &Solve,
    device: &Device,
    comm: &Comm,
    prepare: impl FnOnce() -> Result<SystemMatrix>,
) -> Result<linalg::Setup> {
    let (start, matrix) = (idle_instant(device, comm)?, prepare()?);
    let seconds = (idle_instant(device, comm)? - start).as_secs_f64();
    let mut setup = linalg::Setup::new(solve, matrix)?;
    setup.seconds().setup += seconds;
    Ok(setup)
}

impl Default for Solver {
    fn default() -> Self {
        Self::new()
    }
}
