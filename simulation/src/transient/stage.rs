//! The equation of one implicit stage, `M (u − w) / τ + K u = b(t)`, on a device.
//!
//! What does not move is assembled once. Sources and boundary data that move are evaluated on the
//! device at each stage. If a coefficient of M or K moves, or anything does on a mesh with hanging
//! nodes, a stage serves one time only.

use halogrid::{Form, Formula, Result, Space, System};
use halogrid_discretization::{FlowTest, Functional, Load};
use halogrid_linalg::backend::{Backend, Terms};
use halogrid_linalg::load::{LoadOps, Masked, Shares, Sums};

use crate::Simulation;
use crate::forms::Moment;
use crate::measures::Measures;

pub(super) type Vector<B> = <B as halogrid_linalg::backend::Memory>::Buffer<f64>;

pub(super) struct Stage<B: Backend> {
    backend: B,
    pub(super) tau: f64,
    /// The time for which it holds, if that is not all times.
    pub(super) only_at: Option<f64>,
    /// The free rows of M.
    mass: Masked<B>,
    /// The parts of the right-hand side and of the boundary values that do not move.
    rhs: Vector<B>,
    lift: Vector<B>,
    loads: Vec<Moving<B>>,
    values: Option<MovingValues<B>>,
    /// The flows and then the probes are these sums of u, plus those of its rate and of the loads.
    of_u: Sums<B>,
    of_rate: Sums<B>,
    constants: Vec<f64>,
}

/// A formula that is sampled on the device.
struct Moving<B: Backend> {
    formula: Formula,
    points: B::Buffer<[f64; 4]>,
    samples: Vector<B>,
    shares: Shares<B>,
    flows: Sums<B>,
}

struct MovingValues<B: Backend> {
    parts: Vec<Moving<B>>,
    /// The free rows of M / τ + K.
    matrix: Masked<B>,
    now: Vector<B>,
}

impl<B: Backend + LoadOps> Moving<B> {
    fn new(backend: &B, formula: &Formula, load: Load, tests: &[FlowTest]) -> Result<Self> {
        Ok(Self {
            formula: formula.clone(),
            points: backend.upload(load.points())?,
            samples: backend.zeros(load.points().len())?,
            shares: load.shares().upload(backend)?,
            flows: Sums::new(backend, tests.iter().map(|test| load.tested(test)))?,
        })
    }

    fn add(&mut self, backend: &B, time: f64, y: &mut Vector<B>) -> Result<()> {
        backend.sample(&self.formula.snapshot(time), &self.points, &mut self.samples)?;
        backend.add_shares(&self.shares, &self.samples, y)
    }
}

impl<B: Backend + LoadOps> Stage<B> {
    /// Also returns the system of M / τ + K, for the solver, and 1 or 0 for each free or fixed unknown.
    pub(super) fn new(
        backend: &B,
        simulation: &Simulation,
        measures: &Measures,
        space: &Space,
        [time, tau]: [f64; 2],
    ) -> Result<(Self, System, Vec<f64>)> {
        let materials = simulation.materials.iter().map(|(_, material)| material);
        let in_matrices =
            materials.flat_map(|own| [&own.mass, &own.capacity].into_iter().flatten().chain([&own.stiffness]));
        let films = simulation.conditions.iter().filter_map(|(_, own)| own.convection.as_ref().map(|[h, _]| h));
        let on_hanging_nodes = simulation.case.quantities().filter(|_| space.mesh().has_hanging_nodes());
        let is_still = !in_matrices.chain(films).chain(on_hanging_nodes).any(|quantity| quantity.moves());
        let steady = || simulation.form(space, Moment { time, is_still });
        let (form, inertia) = (steady(), Form::new(space).mass(simulation.capacity(time, 1.0)));
        let implicit = steady().mass(simulation.capacity(time, tau.recip()));
        let mass = inertia.assemble()?;
        let (system, free) = (implicit.assemble()?, form.free_unknowns()?);

        let tests = form.flow_tests(measures.surfaces.iter().map(|(.., surface)| surface))?;
        let probes = space.probes(&measures.points)?.into_iter().map(Option::unwrap_or_default);
        let of_u = Vec::from_iter(form.tested(&tests)?.into_iter().chain(probes));
        let sums = |functionals: Vec<Functional>| Sums::new(backend, functionals.into_iter().map(|own| own.terms));
        let mut stage = Self {
            backend: backend.clone(),
            tau,
            only_at: (!is_still).then_some(time),
            mass: Masked::new(backend, mass.matrix(), &free)?,
            rhs: backend.upload(system.rhs())?,
            lift: backend.upload(system.field(vec![0.0; free.len()])?.values())?,
            loads: Vec::new(),
            values: None,
            constants: of_u.iter().map(|functional| functional.constant.rounded()).collect(),
            of_u: sums(of_u)?,
            of_rate: sums(inertia.tested(&tests)?)?,
        };
        if is_still {
            stage.add_moving_loads(simulation, &form, &tests)?;
            stage.add_moving_values(simulation, implicit, &free)?;
        }
        Ok((stage, system, free))
    }

    fn add_moving_loads(&mut self, simulation: &Simulation, form: &Form, tests: &[FlowTest]) -> Result<()> {
        for (index, (region, material)) in simulation.materials.iter().enumerate() {
            if let Some(source) = material.source.as_ref().filter(|source| source.moves()) {
                let later = Vec::from_iter(simulation.materials[index + 1..].iter().filter_map(|own| own.0.clone()));
                let load = form.source_load(region.as_ref(), &later)?;
                self.loads.push(Moving::new(&self.backend, source.formula(), load, tests)?);
            }
        }
        for (boundary, condition) in &simulation.conditions {
            for inflow in condition.inflows().filter(|inflow| inflow.moves()) {
                self.loads.push(Moving::new(&self.backend, inflow.formula(), form.natural_load(boundary)?, tests)?);
            }
        }
        Ok(())
    }

    fn add_moving_values(&mut self, simulation: &Simulation, implicit: Form, free: &[f64]) -> Result<()> {
        let values = simulation.conditions.iter().filter_map(|(_, condition)| condition.value.as_ref());
        let parts = values.enumerate().filter(|(_, value)| value.moves());
        let parts =
            parts.map(|(index, value)| Moving::new(&self.backend, value.formula(), implicit.value_load(index)?, &[]));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        if !parts.is_empty() {
            let matrix = Masked::new(&self.backend, implicit.without_essential().assemble()?.matrix(), free)?;
            self.values = Some(MovingValues { parts, matrix, now: self.backend.zeros(free.len())? });
        }
        Ok(())
    }

    /// Sets the right-hand side for the correction to the boundary values at `time`.
    pub(super) fn set_rhs(&mut self, time: f64, w: &Vector<B>, rhs: &mut Vector<B>) -> Result<()> {
        let backend = &self.backend;
        self.mass.apply(w, &Terms { b: Some((1.0, &self.rhs)), ..Terms::product(self.tau.recip()) }, rhs)?;
        self.loads.iter_mut().try_for_each(|load| load.add(backend, time, rhs))?;
        let Some(MovingValues { parts, matrix, now }) = &mut self.values else { return Ok(()) };
        backend.axpby(0.0, &self.lift, 0.0, now)?;
        parts.iter_mut().try_for_each(|part| part.add(backend, time, now))?;
        matrix.apply(now, &Terms { y: 1.0, ..Terms::product(-1.0) }, rhs)
    }

    /// Sets `u` to a correction plus the boundary values of the last right-hand side.
    pub(super) fn set_solution(&self, correction: &Vector<B>, u: &mut Vector<B>) -> Result<()> {
        self.backend.axpby(1.0, correction, 0.0, u)?;
        let mut lifts = [&self.lift].into_iter().chain(self.values.iter().map(|values| &values.now));
        lifts.try_for_each(|lift| self.backend.axpby(1.0, lift, 1.0, u))
    }

    /// This rank's shares of the flows and the probes.
    pub(super) fn measure(&self, u: &Vector<B>, rate: &Vector<B>) -> Result<Vec<f64>> {
        let mut measured = self.constants.clone();
        let loads = self.loads.iter().map(|load| (&load.flows, &load.samples));
        let mut terms = [(&self.of_u, u), (&self.of_rate, rate)].into_iter().chain(loads);
        terms.try_for_each(|(sums, x)| sums.add(&self.backend, x, &mut measured)).map(|()| measured)
    }
}
