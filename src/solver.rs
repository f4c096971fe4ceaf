//! Solving an assembled system on a device, with the clock kept fairly.

use std::time::Instant;

use halogrid_comm::{Comm, Result, ensure_input};
use halogrid_linalg::backend::Backend;
use halogrid_linalg::{Convergence, Cpu, Levels, Outcome, Solve, idle_instant};

use crate::system::Parts;
use crate::{Device, Report, Seconds, Solvable};

const STRUCTURED: &str = "structured multigrid";

/// Conjugate gradients, preconditioned by the multigrid that suits the system.
#[derive(Clone, Debug)]
#[must_use]
pub struct Solver {
    rtol: f64,
    is_algebraic: bool,
    runs: usize,
    device: Option<Device>,
}

/// The fastest of the runs, with the solution on the host.
struct Fastest {
    x: Vec<f64>,
    convergence: Convergence,
    method: String,
    /// When the first run began.
    start: Instant,
}

impl Solver {
    /// Solves to a relative residual of 1e-10 on [`Device::best`].
    pub fn new() -> Self {
        Self { rtol: 1e-10, is_algebraic: false, runs: 1, device: None }
    }

    /// Stops when `‖b − Ax‖ ≤ rtol ‖b‖`, recomputed from the solution.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol, ..self }
    }

    /// Whether to ignore the mesh's levels, the orders and the grid's shape. The solver then gets
    /// the matrix alone, and in H(div) and H(curl) also the auxiliary matrices of ADS or AMS.
    pub fn algebraic(self, is_algebraic: bool) -> Self {
        Self { is_algebraic, ..self }
    }

    /// Sets up and solves this many times, each from nothing, and reports the fastest.
    pub fn repeat(self, runs: usize) -> Self {
        Self { runs, ..self }
    }

    /// Runs on this device. Open it once to solve many systems.
    pub fn on(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Solves the system, or returns [`Error::NotConverged`](crate::Error) with the reason.
    pub fn solve<S: Solvable>(&self, system: &S) -> Result<(S::Solution, Report)> {
        let comm = system.layout().comm();
        comm.together(|| {
            ensure_input!(self.runs > 0, "0 runs solve nothing; repeat at least once");
            let device = self.device.clone().map_or_else(|| Device::best(comm), Ok)?;
            let arrival = Instant::now();
            let Fastest { x, convergence, method, start } = self.run_on(&device, system)?;
            let (solution, solution_norm2) = system.solution(x)?;

            let seconds = Seconds {
                assemble: comm.max((start - arrival).as_secs_f64())?,
                setup: comm.max(convergence.setup_seconds)?,
                solve: comm.max(convergence.solve_seconds)?,
                ..Seconds::default()
            };
            let peak_bytes = device.gpu().map(|gpu| gpu.peak_bytes() as u64);
            let report = Report {
                unknowns: system.layout().global_len(),
                cells: system.cells(),
                ranks: comm.size(),
                device: comm.broadcast(|| Ok(device.to_string()))?,
                method,
                converged: convergence.relative_residual <= self.rtol,
                iterations: convergence.history.len(),
                relative_residual: convergence.relative_residual,
                residual_history: convergence.history,
                solution_norm2,
                l2_error: None,
                integral: None,
                seconds,
                peak_device_bytes: comm.all_reduce(peak_bytes, Ord::max)?,
            };
            Ok((solution, report))
        })
    }

    /// Not generic, so that the solver is compiled here once, and not again in every program.
    fn run_on(&self, device: &Device, system: &dyn Parts) -> Result<Fastest> {
        system.footprint()?.ensure_room(system.layout().comm(), device, self.is_algebraic)?;
        device.gpu().map_or_else(|| self.run(&Cpu, system), |gpu| self.run(gpu, system))
    }

    /// What states the problem is on the device before the clock starts. Levels serve only the
    /// solver, so each run builds and uploads its own, as part of its set-up.
    fn run<B: Backend>(&self, backend: &B, system: &dyn Parts) -> Result<Fastest> {
        let (comm, solve) = (system.layout().comm(), Solve::new(self.rtol));
        let b = backend.upload(system.rhs())?;
        let mut seconds_in_vain = 0.0;
        if !self.is_algebraic
            && let Some(stencil) = system.stencil()?
        {
            let stencil = stencil.upload(backend)?;
            let run = || Ok(solve.run_on_stencil(backend, &stencil, &b)?.map(|outcome| (outcome, STRUCTURED.into())));
            let start = Instant::now();
            if let Some(fastest) = self.fastest(backend, comm, run)? {
                return Ok(fastest);
            }
            seconds_in_vain = start.elapsed().as_secs_f64();
        }

        let a = (*system.matrix()?).borrow().upload(backend)?;
        let algebraic = || Levels { levels: Vec::new(), coarsest: system.auxiliary()? }.upload(backend);
        let given = self.is_algebraic.then(algebraic).transpose()?;
        let run = || {
            let (start, built) = (idle_instant(backend, comm)?, &mut None);
            let levels = match &given {
                Some(levels) => levels,
                None => built.insert(system.levels()?.upload(backend)?),
            };
            let preparation = (idle_instant(backend, comm)? - start).as_secs_f64();
            let mut outcome = solve.run(&a, levels, &b)?;
            outcome.convergence.setup_seconds += seconds_in_vain + preparation;
            Ok(Some((outcome, general_method(levels))))
        };
        Ok(self.fastest(backend, comm, run)?.expect("this run never declines"))
    }

    /// Repeats a run that gives an outcome and the name of its method, unless it declines.
    fn fastest<B: Backend>(
        &self,
        backend: &B,
        comm: &Comm,
        run: impl Fn() -> Result<Option<(Outcome<B>, String)>>,
    ) -> Result<Option<Fastest>> {
        let (start, mut best, mut last) = (idle_instant(backend, comm)?, [f64::INFINITY; 2], None);
        for _ in 0..self.runs {
            // All runs give the same bits, so an earlier solution need not take up memory.
            drop(last.take());
            let Some((outcome, method)) = run()? else { return Ok(None) };
            let seconds = [outcome.convergence.setup_seconds, outcome.convergence.solve_seconds];
            if seconds[0] + seconds[1] < best[0] + best[1] {
                best = seconds;
            }
            last = Some((outcome, method));
        }
        let Some((Outcome { x, mut convergence }, method)) = last else { return Ok(None) };
        [convergence.setup_seconds, convergence.solve_seconds] = comm.broadcast(|| Ok(best))?;
        let method = if convergence.is_structured { STRUCTURED } else { &method };
        let precision = if convergence.is_mixed { "mixed" } else { "double" };
        let method = format!("CG with {method}, in {precision} precision");
        Ok(Some(Fastest { x: backend.download(&x)?, convergence, method, start }))
    }
}

impl Default for Solver {
    fn default() -> Self {
        Self::new()
    }
}

fn general_method<B: Backend>(Levels { levels, coarsest }: &Levels<B>) -> String {
    match coarsest {
        _ if !levels.is_empty() => format!("multigrid on up to {} nested spaces", levels.len() + 1),
        None => "smoothed-aggregation AMG".into(),
        Some(spaces) if spaces.potential_interpolation.is_some() => "ADS".into(),
        Some(_) => "AMS".into(),
    }
}
