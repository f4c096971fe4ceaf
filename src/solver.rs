//! Solving an assembled system on a device, with the clock kept fairly.

use std::borrow::Borrow;
use std::time::Instant;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::Backend;
use halogrid_linalg::{Cpu, Levels, Matrix, Outcome, Solve};

use crate::{Device, Report, Seconds, Solvable};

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
    outcome: Outcome<Cpu>,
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
            let Fastest { outcome, method, start } = self.run_on(&device, system)?;
            let (solution, solution_norm2) = system.solution(outcome.x)?;

            let seconds = Seconds {
                assemble: comm.max((start - arrival).as_secs_f64())?,
                setup: comm.max(outcome.setup_seconds)?,
                solve: comm.max(outcome.solve_seconds)?,
                ..Seconds::default()
            };
            let peak_bytes = device.gpu().map(|gpu| gpu.peak_bytes() as u64);
            let report = Report {
                unknowns: system.layout().global_len(),
                cells: system.cells(),
                ranks: comm.size(),
                device: comm.broadcast(|| Ok(device.to_string()))?,
                method,
                converged: outcome.relative_residual <= self.rtol,
                iterations: outcome.history.len(),
                relative_residual: outcome.relative_residual,
                residual_history: outcome.history,
                solution_norm2,
                l2_error: None,
                integral: None,
                seconds,
                peak_device_bytes: comm.all_reduce(peak_bytes, Ord::max)?,
            };
            Ok((solution, report))
        })
    }

    fn run_on(&self, device: &Device, system: &impl Solvable) -> Result<Fastest> {
        let Some(gpu) = device.gpu() else {
            return self.run(&Cpu, system.matrix()?.borrow(), system, Ok);
        };
        let a = system.matrix()?.borrow().upload(gpu)?;
        self.run(gpu, &a, system, |levels| levels.upload(gpu))
    }

    /// What states the problem is on the device before the clock starts. Levels serve only the
    /// solver, so each run builds and uploads its own, as part of its set-up.
    fn run<B: Backend>(
        &self,
        backend: &B,
        a: &Matrix<B>,
        system: &impl Solvable,
        upload: impl Fn(Levels) -> Result<Levels<B>>,
    ) -> Result<Fastest> {
        let comm = system.layout().comm();
        let now = || backend.synchronize().and_then(|()| comm.sum(0.0)).map(|_| Instant::now());
        let b = backend.upload(system.rhs())?;
        let algebraic = || upload(Levels { levels: Vec::new(), coarsest: system.auxiliary()? });
        let given = self.is_algebraic.then(algebraic).transpose()?;
        let run = || -> Result<_> {
            let (start, built) = (now()?, &mut None);
            let levels = match &given {
                Some(levels) => levels,
                None => built.insert(upload(system.levels()?)?),
            };
            let preparation = (now()? - start).as_secs_f64();
            let mut outcome = Solve::new(self.rtol).run(a, levels, &b)?;
            outcome.setup_seconds += preparation;
            Ok((method(levels, outcome.is_mixed), outcome))
        };

        // All runs give the same bits, so only the last solution is kept.
        let start = now()?;
        let phases = |outcome: &Outcome<B>| [outcome.setup_seconds, outcome.solve_seconds];
        let earlier = (1..self.runs).map(|_| run().map(|(_, outcome)| phases(&outcome)));
        let earlier = earlier.collect::<Result<Vec<_>>>()?;
        let (method, last) = run()?;
        let faster = |a: [f64; 2], b: [f64; 2]| if a[0] + a[1] <= b[0] + b[1] { a } else { b };
        let [setup_seconds, solve_seconds] =
            comm.broadcast(|| Ok(earlier.into_iter().fold(phases(&last), faster)))?;
        let Outcome { x, relative_residual, history, is_mixed, .. } = last;
        let x = backend.download(&x)?;
        let outcome =
            Outcome { x, relative_residual, history, is_mixed, setup_seconds, solve_seconds };
        Ok(Fastest { outcome, method, start })
    }
}

impl Default for Solver {
    fn default() -> Self {
        Self::new()
    }
}

fn method<B: Backend>(Levels { levels, coarsest }: &Levels<B>, is_mixed: bool) -> String {
    let algebraic = match coarsest {
        None => "smoothed-aggregation AMG",
        Some(spaces) if spaces.potential_interpolation.is_some() => "ADS",
        Some(_) => "AMS",
    };
    let precision = if is_mixed { "mixed" } else { "double" };
    match levels.len() {
        0 => format!("CG with {algebraic}, in {precision} precision"),
        steps => format!(
            "CG with multigrid on up to {} nested spaces, in {precision} precision",
            steps + 1
        ),
    }
}
