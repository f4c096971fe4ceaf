//! A set-up that is kept for many solves.

use halogrid_comm::{Error, Result};
use halogrid_gpu::Gpu;
use halogrid_linalg::backend::{Backend, Memory, Terms, VectorOps};
use halogrid_linalg::{self as linalg, Convergence, Cpu, Given, Matrix, Outcome, Solve};

use crate::report::Scene;
use crate::sparse::Placement;
use crate::system::Parts;
use crate::{Operator, Report, Solver};

const RHS: &str = "the right-hand side";

/// A matrix on a device with its preconditioner, from [`Solver::set_up`].
///
/// Each rank gives and gets the entries of a vector that it owns. A report's `seconds.setup` is
/// the set-up done since the last solve.
pub struct Setup {
    scene: Scene,
    engine: Engine,
    placement: Placement,
}

pub(crate) enum Engine {
    Cpu(Box<linalg::Setup<Cpu>>),
    Gpu(Box<linalg::Setup<Gpu>>),
}

/// Evaluates `$work` with `$engine` on whichever device it is, and shares its error among the ranks.
macro_rules! on_device {
    ($setup:ident, |$engine:ident, $backend:ident| $work:expr) => {
        $setup.scene.comm.together(|| match &mut $setup.engine {
            Engine::Cpu($engine) => {
                let $backend = &Cpu;
                $work
            }
            Engine::Gpu($engine) => {
                let $backend = &$engine.backend().clone();
                $work
            }
        })
    };
}

impl Setup {
    pub(crate) fn new(scene: Scene, engine: Engine, placement: Placement) -> Self {
        Self { scene, engine, placement }
    }

    /// Solves `Ax = b` from zero, or returns [`Error::NotConverged`] with the reason.
    pub fn solve(&mut self, b: &[f64]) -> Result<(Vec<f64>, Report)> {
        let (x, report) = on_device!(self, |engine, backend| {
            let Outcome { x, convergence, .. } = engine.solve(&backend.upload(&self.placement.placed(RHS, b)?)?)?;
            Ok((self.placement.returned(backend.download(&x)?)?, report(&self.scene, backend, &x, convergence)?))
        })?;
        report.warn();
        report.ensure_converged().map(|()| (x, report))
    }

    /// Solves from zero as a step of a larger solve, which judges the result.
    pub(crate) fn attempt(&mut self, b: &[f64]) -> Result<(Vec<f64>, Convergence)> {
        on_device!(self, |engine, backend| {
            let Outcome { x, convergence, .. } = engine.solve(&backend.upload(b)?)?;
            Ok((backend.download(&x)?, convergence))
        })
    }

    /// Solves from the guess in `x`, and leaves the last iterate there even if the tolerance is
    /// missed. Look at [`Report::converged`].
    pub fn improve(&mut self, b: &[f64], x: &mut [f64]) -> Result<Report> {
        on_device!(self, |engine, backend| {
            let mut iterate = backend.upload(&self.placement.placed("the guess", x)?)?;
            let convergence = engine.improve(&backend.upload(&self.placement.placed(RHS, b)?)?, &mut iterate)?;
            x.copy_from_slice(&self.placement.returned(backend.download(&iterate)?)?);
            report(&self.scene, backend, &iterate, convergence).inspect(Report::warn)
        })
    }

    /// `M⁻¹ r`: one application of the preconditioner, which is linear to its precision.
    pub fn precondition(&mut self, r: &[f64]) -> Result<Vec<f64>> {
        on_device!(self, |engine, backend| {
            let r = self.placement.placed(RHS, r)?;
            let mut z = backend.zeros(r.len())?;
            engine.precondition(&backend.upload(&r)?, &mut z)?;
            self.placement.returned(backend.download(&z)?)
        })
    }

    /// Takes a matrix with new values on the same pattern, for less than a new set-up costs.
    pub fn update(&mut self, operator: &impl Operator) -> Result<()> {
        self.update_from(operator)
    }

    fn update_from(&mut self, system: &dyn Parts) -> Result<()> {
        on_device!(self, |engine, backend| engine.update((*system.matrix()?).borrow().upload(backend)?))?;
        self.placement = system.placement();
        Ok(())
    }

    /// Makes later solves stop as `solver` does.
    #[doc(hidden)]
    pub fn stop_like(&mut self, solver: &Solver) -> Result<()> {
        on_device!(self, |engine, _backend| engine.stop_at(solver.solve.stop))
    }
}

fn report<B: Backend>(scene: &Scene, backend: &B, x: &B::Buffer<f64>, convergence: Convergence) -> Result<Report> {
    scene.report(convergence, scene.comm.sum(VectorOps::dot(backend, None, x, x)?)?.sqrt())
}

/// The calls of a [`Setup`], for matrices and vectors that are on its device already. They are
/// not generic, so that the solver is compiled once.
#[doc(hidden)]
pub trait Resident: Backend {
    /// `solver` must be [`on`](Solver::on) the device that holds `given`.
    fn set_up(solver: &Solver, given: Given<Self>) -> Result<Setup>;
    /// Solves from zero. To miss the tolerance is no error.
    fn solve(setup: &mut Setup, b: &Self::Buffer<f64>) -> Result<(Self::Buffer<f64>, Report)>;
    fn improve(setup: &mut Setup, b: &Self::Buffer<f64>, x: &mut Self::Buffer<f64>) -> Result<Report>;
    fn precondition(setup: &mut Setup, r: &Self::Buffer<f64>, z: &mut Self::Buffer<f64>) -> Result<()>;
    fn update(setup: &mut Setup, a: Matrix<Self>) -> Result<()>;
    fn apply_matrix(
        setup: &Setup,
        x: &Self::Buffer<f64>,
        terms: &Terms<Self::Buffer<f64>>,
        y: &mut Self::Buffer<f64>,
    ) -> Result<()>;
}

macro_rules! resident {
    ($($device:ident),*) => {$(
        impl Resident for $device {
            fn set_up(solver: &Solver, given: Given<Self>) -> Result<Setup> {
                let engine = linalg::Setup::new(&Solve { expects_updates: true, ..solver.solve.clone() }, given)?;
                let scene = Scene::new(engine.comm(), solver.device(engine.comm())?, engine.unknowns(), None)?;
                Ok(Setup::new(scene, Engine::$device(Box::new(engine)), Placement::default()))
            }

            fn solve(setup: &mut Setup, b: &Self::Buffer<f64>) -> Result<(Self::Buffer<f64>, Report)> {
                let Engine::$device(engine) = &mut setup.engine else { return Err(elsewhere()) };
                let Outcome { x, convergence, .. } = engine.solve(b)?;
                report(&setup.scene, engine.backend(), &x, convergence).map(|report| (x, report))
            }

            fn improve(setup: &mut Setup, b: &Self::Buffer<f64>, x: &mut Self::Buffer<f64>) -> Result<Report> {
                let Engine::$device(engine) = &mut setup.engine else { return Err(elsewhere()) };
                let convergence = engine.improve(b, x)?;
                report(&setup.scene, engine.backend(), x, convergence)
            }

            fn precondition(setup: &mut Setup, r: &Self::Buffer<f64>, z: &mut Self::Buffer<f64>) -> Result<()> {
                let Engine::$device(engine) = &mut setup.engine else { return Err(elsewhere()) };
                engine.precondition(r, z)
            }

            fn update(setup: &mut Setup, a: Matrix<Self>) -> Result<()> {
                let Engine::$device(engine) = &mut setup.engine else { return Err(elsewhere()) };
                engine.update(a)
            }

            fn apply_matrix(
                setup: &Setup,
                x: &Self::Buffer<f64>,
                terms: &Terms<Self::Buffer<f64>>,
                y: &mut Self::Buffer<f64>,
            ) -> Result<()> {
                let Engine::$device(engine) = &setup.engine else { return Err(elsewhere()) };
                engine.apply_matrix(x, terms, y)
            }
        }
    )*};
}

resident!(Cpu, Gpu);

fn elsewhere() -> Error {
    Error::Input("the set-up is on another device than these arrays".into())
}
