//! Solving stages, with a set-up that follows their matrix.

use std::mem::replace;
use std::time::Instant;

use halogrid_discretization::{Systems, Transient};
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::{Device, Terms, Vector};

use super::stage::Stage;
use crate::{Comm, Report, Result, Setup, Solver, ensure_input};

/// A relative residual that no iteration can improve.
const ROUND_OFF: f64 = 1e-14;
/// A right-hand side below this is too small for the solver. A decay ends there, and the tail of a pulse.
const NEGLIGIBLE: f64 = 1e-100;

pub(super) struct Implicit<'a> {
    device: Device,
    pub(super) problem: Transient<'a>,
    solver: Solver,
    pub(super) stage: Stage,
    systems: Systems,
    time: f64,
    tau: f64,
    setup: Setup,
    rhs: Vector,
    x: Vector,
    /// All solves together.
    pub(super) report: Report,
    /// The largest residual since this was last taken.
    pub(super) residual: f64,
}

impl<'a> Implicit<'a> {
    /// Set up for a first stage.
    pub(super) fn new(device: &Device, problem: Transient<'a>, solver: Solver, time: f64, tau: f64) -> Result<Self> {
        let start = Instant::now();
        let mut stage = Stage::new(device, problem.discretize(device, time)?)?;
        stage.set_deviations(problem.deviations(time))?;
        let mut systems = problem.systems(device, time, tau)?;
        let system = systems.at(&stage.deviations)?;
        let (assembling, mut setup) = (start.elapsed().as_secs_f64(), solver.set_up(&system)?);
        let rhs = device.zeros(stage.free.len())?;
        // Solving for zero takes no iteration, and reports the set-up.
        let (x, mut report) = setup.solve_on_device(&rhs)?;
        report.seconds.assemble += assembling;
        let device = device.clone();
        Ok(Self { device, problem, solver, stage, systems, time, tau, setup, rhs, x, report, residual: 0.0 })
    }

    pub(super) fn comm(&self) -> &Comm {
        self.problem.space().mesh().comm()
    }

    /// Takes the data of a time, and returns whether that, or a new τ, has changed the matrix.
    pub(super) fn set_time(&mut self, time: f64, tau: f64) -> Result<bool> {
        let (start, is_stale) = (Instant::now(), !self.problem.is_alike_at(time, self.time));
        if is_stale {
            self.stage = Stage::new(&self.device, self.problem.discretize(&self.device, time)?)?;
        }
        let (is_assembled, deviations) = (is_stale || tau != self.tau, self.problem.deviations(time));
        if is_assembled {
            (self.systems, self.tau) = (self.problem.systems(&self.device, time, tau)?, tau);
        }
        let has_changed = is_assembled || deviations != self.stage.deviations;
        if has_changed {
            let system = self.systems.at(&deviations)?;
            self.stage.set_deviations(deviations)?;
            self.report.seconds.assemble += start.elapsed().as_secs_f64();
            self.setup.update(&system)?;
        }
        self.time = time;
        self.stage.set_time(time).map(|()| has_changed)
    }

    /// Solves the stage that starts from `w`, from the guess in `u`.
    pub(super) fn solve(&mut self, level: f64, w: &Vector, u: &mut Vector) -> Result<()> {
        self.stage.set_rhs(self.tau, level, w, &mut self.rhs)?;
        self.stage.set_unknown(level, u, &mut self.x)?;
        let (time, size) = (self.time, self.size_of_rhs()?);
        if !size.is_finite() {
            // The host can tell which formula has given no number, and where.
            self.problem.check_data(time)?;
        }
        ensure_input!(size.is_finite(), "the load at t = {time} is not finite; check the sources and the conditions");
        self.improve(size)?;
        self.stage.set_solution(level, &self.x, u)
    }

    /// The largest entry of (M + τK)⁻¹ M v: of what is left of `v` after a stage without data.
    pub(super) fn remainder(&mut self, v: &Vector) -> Result<f64> {
        self.stage.mass.product(v, &Terms::product(self.tau.recip()), &mut self.rhs)?;
        self.device.axpby(0.0, v, 0.0, &mut self.x)?;
        self.improve(self.size_of_rhs()?)?;
        self.comm().max(self.device.largest(&self.x)?)
    }

    fn size_of_rhs(&self) -> Result<f64> {
        self.comm().max(self.device.largest(&self.rhs)?)
    }

    /// Solves for `x`, from its guess, with a right-hand side of this size.
    fn improve(&mut self, size: f64) -> Result<()> {
        let (setup, rhs, x) = (&mut self.setup, &self.rhs, &mut self.x);
        if size < NEGLIGIBLE {
            return self.device.axpby(0.0, rhs, 0.0, x);
        }
        let mut report = setup.improve_on_device(rhs, x)?;
        // The error of a guess is alike from step to step, and would add up if guesses were accepted.
        if report.iterations == 0 && report.relative_residual > ROUND_OFF {
            setup.stop_like(&self.solver.clone().rtol(0.0).max_iterations(1))?;
            let forced = setup.improve_on_device(rhs, x)?.iterations;
            setup.stop_like(&self.solver)?;
            report = setup.improve_on_device(rhs, x)?;
            report.iterations += forced;
        }
        report.ensure_converged()?;
        self.residual = self.residual.max(report.relative_residual);
        let so_far = replace(&mut self.report, report);
        let setting_up = self.report.seconds.setup;
        self.report.iterations += so_far.iterations;
        self.report.relative_residual = self.report.relative_residual.max(so_far.relative_residual);
        self.report.error_estimate =
            self.report.error_estimate.into_iter().chain(so_far.error_estimate).reduce(f64::max);
        self.report.seconds = so_far.seconds;
        self.report.seconds.setup += setting_up;
        Ok(())
    }
}
