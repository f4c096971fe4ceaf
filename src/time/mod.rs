//! Time stepping of heat conduction, `∫ c ∂u/∂t v + a(u, v) = l(v)` in H1, with all vectors on the device.
//!
//! A [`Problem`] is a [`Form`] and a capacity c. Any of their coefficients and data may be a
//! [formula in t](crate::Formula::parse_with). A [`Stepper`] advances its solution, and a
//! [`Series`](crate::io::Series) saves it.
//!
//! ```
//! use halogrid::time::{Problem, Stepper};
//! use halogrid::{Boundary, Comm, Device, Form, Formula, Mesh, Shape, Solver, Space};
//!
//! let mesh = Mesh::cuboid(&Comm::alone(), Shape::Hexahedron, [2; 3], [1.0; 3])?;
//! let space = Space::h1(&mesh, 1)?;
//! let wall = Formula::parse_with("2 * t", &[])?;
//! let form = Form::new(&space).grad_grad(1.0).source(6.0).essential(Boundary::All, wall);
//! let problem = Problem::new(form, 3.0).probes([[0.5; 3]]);
//! let mut stepper = Stepper::new(problem, &Solver::new().on(Device::cpu()), &space.interpolate(0.0)?, 0.0, 0.1)?;
//! let step = stepper.step(0.1)?;
//! assert!((step.probes[0] - 0.2).abs() < 1e-8);
//! # Ok::<(), halogrid::Error>(())
//! ```
//!
//! A step is divided where the data switch or have a pulse that it would miss. With elements of order 1, the
//! solution keeps the range that the maximum principle allows.

mod implicit;
mod integrator;
mod jump;
pub(crate) mod predictor;
mod range;
mod stage;
pub(crate) mod timeline;

use halogrid_discretization::Transient;

use self::integrator::Integrator;
use crate::{Coefficient, Comm, Field, Form, Point, Report, Result, Solver, Surface, ensure_input};

/// An implicit scheme. Both are L-stable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scheme {
    /// First order, with one solve in each step.
    BackwardEuler,
    /// Alexander's method of second order, with two solves of one matrix in each step.
    #[default]
    Sdirk2,
}

/// The diagonal of Alexander's method (SINUM 14 (1977)).
const GAMMA: f64 = 1.0 - std::f64::consts::FRAC_1_SQRT_2;
/// A step of that method over a sudden change is taken in this many parts, or it would overshoot by a fifth.
pub(crate) const PARTS: usize = 8;

impl Scheme {
    /// The share of a step that each of its stages solves for, and at which the first one ends.
    pub(crate) fn diagonal(self) -> f64 {
        match self {
            Self::BackwardEuler => 1.0,
            Self::Sdirk2 => GAMMA,
        }
    }
}

/// A problem in time, its scheme, and what each step measures.
#[must_use = "a problem does nothing until a `Stepper` takes it"]
pub struct Problem<'a> {
    form: Form<'a>,
    capacity: Coefficient<'a>,
    scheme: Scheme,
    surfaces: Vec<Surface>,
    probes: Vec<Point>,
}

impl<'a> Problem<'a> {
    /// `form` is the steady problem, and `capacity` the positive factor of ∂u/∂t.
    pub fn new(form: Form<'a>, capacity: impl Into<Coefficient<'a>>) -> Self {
        Self { form, capacity: capacity.into(), scheme: Scheme::default(), surfaces: Vec::new(), probes: Vec::new() }
    }

    /// Takes this scheme in place of [`Scheme::Sdirk2`].
    pub fn scheme(self, scheme: Scheme) -> Self {
        Self { scheme, ..self }
    }

    /// Measures the flows through these surfaces. They balance the sources and the heat that is stored.
    pub fn flows(mut self, surfaces: impl IntoIterator<Item = Surface>) -> Self {
        self.surfaces.extend(surfaces);
        self
    }

    /// Measures the solution at these points.
    pub fn probes(mut self, points: impl IntoIterator<Item = Point>) -> Self {
        self.probes.extend(points);
        self
    }
}

/// What a step has measured at its end, and what it took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepReport {
    /// One for each of the [`Problem::flows`].
    pub flows: Vec<f64>,
    /// What has passed through each of those during the step, by the weights of the scheme.
    pub passed: Vec<f64>,
    /// What the sources have given during the step, less what the form's mass has taken, likewise.
    pub generated: f64,
    /// One for each of the [`Problem::probes`].
    pub probes: Vec<f64>,
    /// The iterations of all its solves.
    pub iterations: usize,
    /// The largest relative residual of any.
    pub residual: f64,
}

/// The solution of a [`Problem`] at the present time. All ranks make the same calls.
pub struct Stepper<'a> {
    comm: Comm,
    time: f64,
    integrator: Integrator<'a>,
}

impl<'a> Stepper<'a> {
    /// Starts from the field `u` at `time`, and sets `solver` up for steps of `length`.
    pub fn new(problem: Problem<'a>, solver: &Solver, u: &Field, time: f64, length: f64) -> Result<Self> {
        let (Problem { form, capacity, scheme, surfaces, probes }, comm) = (problem, u.space().mesh().comm());
        let integrator = comm.together(|| {
            ensure_input!(time >= 0.0 && time.is_finite(), "the time starts at {time}; start at 0 or later");
            ensure_length(length)?;
            let problem = Transient::new(form, capacity, surfaces, probes, u)?;
            let device = solver.device(comm)?;
            let solver = solver.clone().on(device.clone());
            Integrator::new(&device, problem, solver, scheme, u, time, length)
        })?;
        Ok(Self { comm: comm.clone(), time, integrator })
    }

    /// Takes a step. One whose length differs from the last updates the solver's set-up.
    pub fn step(&mut self, length: f64) -> Result<StepReport> {
        self.step_to(self.time + length, length)
    }

    /// The same for a caller who computes the `end` of each step, so that round-off does not add up in the time.
    pub fn step_to(&mut self, end: f64, length: f64) -> Result<StepReport> {
        ensure_length(length)?;
        let start = self.time;
        ensure_input!(end > start, "a step from t = {start} cannot end at {end}; give a later time");
        let report = self.comm.together(|| self.integrator.step(length, end))?;
        self.time = end;
        Ok(report)
    }

    /// The time at which the last step ended.
    pub fn time(&self) -> f64 {
        self.time
    }

    /// The time at which to take coefficients that go with the solution. If they switch now, it is just before.
    pub fn data_time(&self) -> f64 {
        self.integrator.data_time()
    }

    /// Copies the solution from the device.
    pub fn solution(&self) -> Result<Field> {
        self.comm.together(|| self.integrator.solution())
    }

    /// ∂u/∂t at the end of the last step.
    pub fn rate(&self) -> Result<Field> {
        self.comm.together(|| self.integrator.rate())
    }

    /// Ends the run. The report has the iterations and the seconds of all solves, and the largest residual of any.
    pub fn finish(self) -> Report {
        let report = self.integrator.into_report();
        report.warn();
        report
    }
}

fn ensure_length(length: f64) -> Result<()> {
    ensure_input!(length > 0.0 && length.is_finite(), "a time step of {length} cannot be taken; give a positive one");
    Ok(())
}
