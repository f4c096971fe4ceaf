//! Time steps whose vectors stay on the device.
//!
//! Backward Euler is one stage with τ = Δt and w = uₙ. The two stages of Alexander's SDIRK method
//! have τ = γΔt, with γ = 1 − 1/√2, and so share a matrix: the first ends at tₙ + τ with w = uₙ,
//! and the second at tₙ + Δt with w = uₙ + (1 − γ)/γ · (u − uₙ). It is L-stable and of second order.

use std::f64::consts::FRAC_1_SQRT_2;
use std::time::Instant;

use halogrid::{Field, Report, Resident, Result, Setup, Solver, Space};
use halogrid_comm::ensure_input;
use halogrid_linalg::load::LoadOps;
use halogrid_mesh::Table;

use super::predictor::Predictor;
use super::stage::{Stage, Vector};
use crate::Simulation;
use crate::case::Scheme;
use crate::forms::Moment;
use crate::measures::Measures;

/// A relative residual that no iteration can improve.
const ROUND_OFF: f64 = 1e-14;

pub(super) struct Stepper<'a, B: Resident> {
    backend: &'a B,
    simulation: &'a Simulation<'a>,
    measures: &'a Measures<'a>,
    solver: &'a Solver,
    space: Space,
    gamma: f64,
    stage: Stage<B>,
    setup: Setup,
    u: Vector<B>,
    /// After a step, the rate of u.
    w: Vector<B>,
    rhs: Vector<B>,
    /// The last correction to the boundary values, and for each stage of a step the course of its own.
    x: Vector<B>,
    predictors: [Predictor<B>; 2],
    /// All solves together.
    report: Report,
}

impl<'a, B: Resident + LoadOps> Stepper<'a, B> {
    /// Starts from `u` at `time`, set up for steps of `length`.
    pub(super) fn new(
        backend: &'a B,
        simulation: &'a Simulation,
        measures: &'a Measures,
        solver: &'a Solver,
        scheme: Scheme,
        u: &Field,
        [time, length]: [f64; 2],
    ) -> Result<Self> {
        let (space, start) = (u.space().clone(), Instant::now());
        let gamma = match scheme {
            Scheme::BackwardEuler => 1.0,
            Scheme::Sdirk2 => 1.0 - FRAC_1_SQRT_2,
        };
        let tau = gamma * length;
        let (stage, system, free) = Stage::new(backend, simulation, measures, &space, [time + tau, tau])?;
        let correction = Vec::from_iter(u.values().iter().zip(&free).map(|(u, free)| u * free));
        let (assembling, mut setup) = (start.elapsed().as_secs_f64(), solver.set_up(&system)?);
        let rhs = backend.zeros(free.len())?;
        // Solving for zero takes no iteration, and reports the set-up.
        let (w, mut report) = B::solve(&mut setup, &rhs)?;
        report.seconds.assemble += assembling;
        let (u, x) = (backend.upload(u.values())?, backend.upload(&correction)?);
        let predictors = [Predictor::new(backend, free.len())?, Predictor::new(backend, free.len())?];
        Ok(Self { backend, simulation, measures, solver, space, gamma, stage, setup, u, w, rhs, x, predictors, report })
    }

    /// Takes a step of `length` to the time `end`, and returns its rows of the history.
    pub(super) fn step(&mut self, length: f64, end: f64) -> Result<Vec<Table>> {
        let (backend, gamma, tau) = (self.backend, self.gamma, self.gamma * length);
        let (start, before) = (Instant::now(), self.report.clone());
        backend.axpby(1.0, &self.u, 0.0, &mut self.w)?;
        let mut residual = 0.0;
        if gamma < 1.0 {
            residual = self.solve(0, end - length + tau, tau)?;
            backend.axpby((1.0 - gamma) / gamma, &self.u, 1.0 - (1.0 - gamma) / gamma, &mut self.w)?;
        }
        residual = self.solve(1, end, tau)?.max(residual);
        backend.axpby(tau.recip(), &self.u, -tau.recip(), &mut self.w)?;

        let add = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        let measured = self.space.mesh().comm().all_reduce(self.stage.measure(&self.u, &self.w)?, add)?;
        let (flows, probes) = measured.split_at(self.measures.surfaces.len());
        let seconds = &mut self.report.seconds;
        let others = (seconds.setup - before.seconds.setup) + (seconds.assemble - before.seconds.assemble);
        seconds.solve += start.elapsed().as_secs_f64() - others;
        Ok(self.measures.rows(end, probes, flows, self.report.iterations - before.iterations, residual))
    }

    /// Solves a stage of a step, and returns the residual.
    fn solve(&mut self, number: usize, time: f64, tau: f64) -> Result<f64> {
        if self.stage.tau != tau || self.stage.only_at.is_some_and(|own| own != time) {
            let start = Instant::now();
            let (stage, system, _) =
                Stage::new(self.backend, self.simulation, self.measures, &self.space, [time, tau])?;
            self.report.seconds.assemble += start.elapsed().as_secs_f64();
            self.stage = stage;
            self.setup.update(&system)?;
        }
        self.stage.set_rhs(time, &self.w, &mut self.rhs)?;
        let (backend, comm, x) = (self.backend, self.space.mesh().comm(), &mut self.x);
        let is_finite = comm.max(backend.largest(&self.rhs)?)?.is_finite();
        if !is_finite {
            // The host can tell which formula has given no number, and where.
            self.simulation.form(&self.space, Moment::at(time)).assemble()?;
        }
        ensure_input!(is_finite, "the load at t = {time} is not finite; check the sources and the conditions");
        self.predictors[number].guess(backend, comm, x)?;
        let mut report = B::improve(&mut self.setup, &self.rhs, x)?;
        // The error of a guess is alike from step to step, and would add up if guesses were accepted.
        if report.iterations == 0 && report.relative_residual > ROUND_OFF {
            self.setup.stop_like(&self.solver.clone().rtol(0.0).max_iterations(1))?;
            let forced = B::improve(&mut self.setup, &self.rhs, x)?.iterations;
            self.setup.stop_like(self.solver)?;
            report = B::improve(&mut self.setup, &self.rhs, x)?;
            report.iterations += forced;
        }
        report.ensure_converged()?;
        self.predictors[number].push(backend, x)?;
        let (residual, so_far) = (report.relative_residual, std::mem::replace(&mut self.report, report));
        let setup = self.report.seconds.setup;
        self.report.iterations += so_far.iterations;
        self.report.relative_residual = residual.max(so_far.relative_residual);
        self.report.seconds = so_far.seconds;
        self.report.seconds.setup += setup;
        self.stage.set_solution(x, &mut self.u).map(|()| residual)
    }

    pub(super) fn solution(&self) -> Result<Field> {
        Field::new(&self.space, self.backend.download(&self.u)?)
    }

    /// ∂u/∂t at the end of the last step.
    pub(super) fn rate(&self) -> Result<Field> {
        Field::new(&self.space, self.backend.download(&self.w)?)
    }

    pub(super) fn report(self) -> Report {
        self.report
    }
}
