//! Solving an assembled system on a device, with the clock kept fairly.

use std::time::Instant;

use halogrid_comm::{Comm, Result, ensure_input};
use halogrid_linalg::backend::Backend;
use halogrid_linalg::{self as linalg, Cpu, Given, Levels, Outcome, Solve, Spent, idle_instant};

use crate::report::Scene;
use crate::setup::{Engine, Setup};
use crate::system::Parts;
use crate::{Device, Method, Norm, Operator, Ordering, Preconditioner, Report, Solvable, Tolerance};

/// How to solve. By default it chooses the method that suits the system.
#[derive(Clone, Debug)]
#[must_use]
pub struct Solver {
    pub(crate) solve: Solve,
    is_algebraic: bool,
    runs: usize,
    device: Option<Device>,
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

    /// Runs on this device. Open it once to solve many systems.
    pub fn on(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Solves the system, or returns [`Error::NotConverged`](crate::Error) with the reason.
    pub fn solve<S: Solvable>(&self, system: &S) -> Result<(S::Solution, Report)> {
        let (solution, report) = self.attempt(system)?;
        report.ensure_converged().map(|()| (solution, report))
    }

    /// Like [`Solver::solve`], but returns the last iterate if the tolerance is missed. Look at
    /// [`Report::converged`].
    pub fn attempt<S: Solvable>(&self, system: &S) -> Result<(S::Solution, Report)> {
        system.parts().layout().comm().together(|| {
            let (scene, Outcome { x, tail, convergence }) = match system.parts().gauge() {
                Some(gauge) => crate::gauge::solve(self, system.parts(), gauge, system.rhs())?,
                None => self.run(system.parts(), system.rhs())?,
            };
            let (solution, norm) = system.solution(x, tail)?;
            let report = Report { system_size: system.parts().size(), ..scene.report(convergence, norm)? };
            report.warn();
            Ok((solution, report))
        })
    }

    /// Prepares for many solves with one matrix, or with matrices of one pattern.
    pub fn set_up(&self, operator: &impl Operator) -> Result<Setup> {
        operator.layout().comm().together(|| self.kept(operator))
    }

    /// Whether it stops by the error, and not at a given residual.
    pub fn is_automatic(&self) -> bool {
        self.solve.stop.tolerance == Tolerance::Automatic
    }

    pub(crate) fn device(&self, comm: &Comm) -> Result<Device> {
        self.device.clone().map_or_else(|| Device::best(comm), Ok)
    }

    /// Opens the device, and refuses a system that it cannot hold.
    pub(crate) fn scene(&self, system: &dyn Parts) -> Result<Scene> {
        let comm = system.layout().comm();
        let device = self.device(comm)?;
        system.footprint()?.ensure_room(comm, &device, self.is_algebraic)?;
        Scene::new(comm, device, system.unknowns(), system.cells())
    }

    /// Not generic, so that the solver is compiled here once, and not again in every program.
    fn run(&self, system: &dyn Parts, b: &[f64]) -> Result<(Scene, Outcome<Cpu>)> {
        ensure_input!(self.runs > 0, "0 runs solve nothing; repeat at least once");
        let (scene, b) = (self.scene(system)?, &system.placement().placed("the right-hand side", b)?);
        let outcome = match scene.device.gpu() {
            // Only the host makes tentative levels in less time than its AMG takes.
            None => self
                .fastest(&Cpu, system, b, || Ok(Levels { tentative: system.tentative_levels()?, ..system.levels()? })),
            Some(gpu) => self.fastest(gpu, system, b, || system.levels()),
        }?;
        Ok((scene, outcome))
    }

    pub(crate) fn kept(&self, system: &dyn Parts) -> Result<Setup> {
        let scene = self.scene(system)?;
        let engine = match scene.device.gpu() {
            None => Engine::Cpu(Box::new(self.kept_on(&Cpu, system)?)),
            Some(gpu) => Engine::Gpu(Box::new(self.kept_on(gpu, system)?)),
        };
        Ok(Setup::new(scene, engine, system.placement()))
    }

    fn kept_on<B: Backend>(&self, backend: &B, system: &dyn Parts) -> Result<linalg::Setup<B>> {
        let (given, seconds) =
            self.with_levels(backend, system.layout().comm(), &self.upload(backend, system)?, || system.levels())?;
        let mut setup = linalg::Setup::new(&Solve { expects_updates: true, ..self.solve.clone() }, given)?;
        setup.seconds().setup += seconds;
        Ok(setup)
    }

    /// What states the problem. It is on the device before the clock starts.
    fn upload<B: Backend>(&self, backend: &B, system: &dyn Parts) -> Result<Given<B>> {
        if !self.is_algebraic
            && let Some(stencil) = system.stencil()?
        {
            return Ok(Given::stencil(backend, stencil.upload(backend)?));
        }
        if let Some(cells) = system.cellwise().filter(|_| !self.is_algebraic) {
            return Given::cellwise(backend, cells);
        }
        let given = Given::matrix((*system.matrix()?).borrow().upload(backend)?).definite(system.is_definite());
        let given = system.near_null().into_iter().fold(given, Given::near_null);
        if !self.is_algebraic {
            return Ok(given);
        }
        Ok(given.hints(Levels { coarsest: system.auxiliary()?, ..Levels::default() }.upload(backend)?))
    }

    /// Levels serve only the solver, so the seconds of building and uploading them are set-up.
    fn with_levels<B: Backend>(
        &self,
        backend: &B,
        comm: &Comm,
        given: &Given<B>,
        levels: impl Fn() -> Result<Levels>,
    ) -> Result<(Given<B>, f64)> {
        if self.is_algebraic || given.is_stencil() {
            return Ok((given.clone(), 0.0));
        }
        let now = || idle_instant(backend, comm);
        let (start, levels) = (now()?, levels()?.upload(backend)?);
        Ok((given.clone().hints(levels), (now()? - start).as_secs_f64()))
    }

    /// The solution on the host, with the times of the fastest run.
    fn fastest<B: Backend>(
        &self,
        backend: &B,
        system: &dyn Parts,
        b: &[f64],
        levels: impl Fn() -> Result<Levels>,
    ) -> Result<Outcome<Cpu>> {
        let (comm, arrival) = (system.layout().comm(), Instant::now());
        let (b, given) = (backend.upload(b)?, self.upload(backend, system)?);
        let uploading = (idle_instant(backend, comm)? - arrival).as_secs_f64();
        let run = || {
            let (given, seconds) = self.with_levels(backend, comm, &given, &levels)?;
            let mut setup = linalg::Setup::new(&self.solve, given)?;
            setup.seconds().setup += seconds;
            setup.solve_with_tail(&b, system.rhs_tail())
        };
        // All runs give the same bits, so an earlier solution need not take up memory.
        let earlier = (1..self.runs).map(|_| run().map(|outcome| outcome.convergence.seconds));
        let earlier = earlier.collect::<Result<Vec<_>>>()?;
        let Outcome { x, tail, mut convergence } = run()?;
        let faster = |a: Spent, b: Spent| if a.setup + a.solve <= b.setup + b.solve { a } else { b };
        let best = earlier.into_iter().fold(convergence.seconds, faster);
        let [setup, solve] = comm.broadcast(|| Ok([best.setup, best.solve]))?;
        convergence.seconds = Spent { assemble: uploading + best.assemble, setup, solve };
        let tail = tail.map(|tail| backend.download(&tail)).transpose()?;
        Ok(Outcome { x: backend.download(&x)?, tail, convergence })
    }
}

impl Default for Solver {
    fn default() -> Self {
        Self::new()
    }
}
