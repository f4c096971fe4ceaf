//! The equation of one implicit stage, `M (u − w) / τ + K u = b(t)`, on a device.
//!
//! What does not move is assembled once. Sources and boundary data that move are evaluated on the
//! device at each stage. If a coefficient of M or K moves, or anything does on a mesh with hanging
//! nodes, a stage serves one time only.
//!
//! The solver's unknown is x = u − c on the free nodes, for a constant level c, so that its
//! tolerance is not spent on an offset. With the row sums s = K 1, and with d the boundary values
//! less c on the fixed nodes, `(M / τ + K) x = M (w − c − d) / τ + b − c s − K d`.

use halogrid::{Form, Result, Space, System};
use halogrid_discretization::{FlowTest, Functional};
use halogrid_linalg::backend::{Backend, Terms};
use halogrid_linalg::load::{LoadOps, Masked, Sums, row_sums};

use super::exchange::Exchange;
use super::moving::Moving;
use super::rim::Rim;
use crate::Simulation;
use crate::forms::Moment;
use crate::measures::Measures;

pub(super) type Vector<B> = <B as halogrid_linalg::backend::Memory>::Buffer<f64>;

pub(super) struct Stage<B: Backend> {
    backend: B,
    /// When its matrices were taken. Unless it is still, it holds for that time only.
    moment: Moment,
    /// 1 or 0 for each unknown. Those that hang are neither free nor fixed.
    pub(super) free: Vector<B>,
    pub(super) fixed: Vector<B>,
    pub(super) free_or_fixed: Vector<B>,
    /// The free rows of M and of K.
    pub(super) mass: Masked<B>,
    stiffness: Masked<B>,
    /// The sums of those rows: each node's capacity, and what reaction and convection take from it for each degree.
    pub(super) capacities: Vector<B>,
    pub(super) sinks: Vector<B>,
    /// b in the free rows and u in the fixed ones, at the time of the last right-hand side.
    pub(super) load: Data<B>,
    pub(super) values: Data<B>,
    pub(super) rim: Rim,
    scratch: Vector<B>,
    /// The flows and then the probes are these sums of u, plus those of its rate and of the loads.
    of_u: Sums<B>,
    of_rate: Sums<B>,
    constants: Vec<f64>,
    pub(super) exchange: Exchange<B>,
}

/// A vector that is a constant one plus some that move.
pub(super) struct Data<B: Backend> {
    pub(super) now: Vector<B>,
    still: Vector<B>,
    moving: Vec<Moving<B>>,
}

impl<B: Backend + LoadOps> Data<B> {
    fn new(backend: &B, values: &[f64], mask: &[f64]) -> Result<Self> {
        let still = Vec::from_iter(values.iter().zip(mask).map(|(value, mask)| value * mask));
        Ok(Self { now: backend.upload(&still)?, still: backend.upload(&still)?, moving: Vec::new() })
    }

    fn move_to(&mut self, backend: &B, time: f64) -> Result<()> {
        if !self.moving.is_empty() {
            backend.axpby(1.0, &self.still, 0.0, &mut self.now)?;
        }
        self.moving.iter_mut().try_for_each(|part| part.add(backend, time, &mut self.now))
    }
}

impl<B: Backend + LoadOps> Stage<B> {
    pub(super) fn new(
        backend: &B,
        simulation: &Simulation,
        measures: &Measures,
        space: &Space,
        time: f64,
    ) -> Result<Self> {
        let materials = simulation.materials.iter().map(|(_, material)| material);
        let in_matrices =
            materials.flat_map(|own| [&own.mass, &own.capacity].into_iter().flatten().chain([&own.stiffness]));
        let films = simulation.conditions.iter().filter_map(|(_, own)| own.convection.as_ref().map(|[h, _]| h));
        let on_hanging_nodes = simulation.case.quantities().filter(|_| space.mesh().has_hanging_nodes());
        let is_still = !in_matrices.chain(films).chain(on_hanging_nodes).any(|quantity| quantity.moves());
        let moment = Moment { time, is_still };

        let (form, inertia) = (simulation.form(space, moment), Form::new(space).mass(simulation.capacity(time, 1.0)));
        let (mass, steady) = (inertia.assemble()?, simulation.form(space, moment).without_essential().assemble()?);
        let (free, free_or_fixed) = (form.free_unknowns()?, inertia.free_unknowns()?);
        let fixed = Vec::from_iter(free_or_fixed.iter().zip(&free).map(|(either, free)| either - free));

        let tests = form.flow_tests(measures.surfaces.iter().map(|(.., surface)| surface))?;
        let probes = space.probes(&measures.points)?.into_iter().map(Option::unwrap_or_default);
        let of_u = Vec::from_iter(form.tested(&tests)?.into_iter().chain(probes));
        let sums = |functionals: Vec<Functional>| Sums::new(backend, functionals.into_iter().map(|own| own.terms));
        let mut stage = Self {
            backend: backend.clone(),
            moment,
            free: backend.upload(&free)?,
            fixed: backend.upload(&fixed)?,
            free_or_fixed: backend.upload(&free_or_fixed)?,
            mass: Masked::new(backend, mass.matrix(), &free)?,
            stiffness: Masked::new(backend, steady.matrix(), &free)?,
            capacities: backend.upload(&row_sums(mass.matrix(), &free))?,
            sinks: backend.upload(&row_sums(steady.matrix(), &free))?,
            load: Data::new(backend, steady.rhs(), &free)?,
            values: Data::new(backend, &form.boundary_values()?, &fixed)?,
            rim: Rim::new(mass.matrix(), steady.matrix(), &free, &fixed)?,
            scratch: backend.zeros(free.len())?,
            constants: of_u.iter().map(|functional| functional.constant.rounded()).collect(),
            of_u: sums(of_u)?,
            of_rate: sums(inertia.tested(&tests)?)?,
            exchange: Exchange::new(backend, simulation, measures, space, time)?,
        };
        if is_still {
            stage.add_moving_data(simulation, &form, &tests)?;
        }
        Ok(stage)
    }

    fn add_moving_data(&mut self, simulation: &Simulation, form: &Form, tests: &[FlowTest]) -> Result<()> {
        let (backend, loads) = (&self.backend, &mut self.load.moving);
        for (index, (region, material)) in simulation.materials.iter().enumerate() {
            if let Some(source) = material.source.as_ref().filter(|source| source.moves()) {
                let later = Vec::from_iter(simulation.materials[index + 1..].iter().filter_map(|own| own.0.clone()));
                loads.push(Moving::new(backend, source, form.source_load(region.as_ref(), &later)?, tests)?);
            }
        }
        for (boundary, condition) in &simulation.conditions {
            for inflow in condition.inflows().filter(|inflow| inflow.moves()) {
                loads.push(Moving::new(backend, &inflow, form.natural_load(boundary)?, tests)?);
            }
        }
        let values = simulation.conditions.iter().filter_map(|(_, condition)| condition.value.as_ref());
        for (index, value) in values.enumerate().filter(|(_, value)| value.moves()) {
            self.values.moving.push(Moving::new(backend, value, form.value_load(index)?, &[])?);
        }
        Ok(())
    }

    pub(super) fn holds_at(&self, time: f64) -> bool {
        self.moment.is_still || self.moment.time == time
    }

    /// The system of M / τ + K, for the solver.
    pub(super) fn system(&self, simulation: &Simulation, space: &Space, tau: f64) -> Result<System> {
        let form = simulation.form(space, self.moment).without_loads();
        form.mass(simulation.capacity(self.moment.time, tau.recip())).assemble()
    }

    /// Takes the sources and the boundary data of a time.
    pub(super) fn move_to(&mut self, time: f64) -> Result<()> {
        self.load.move_to(&self.backend, time)?;
        self.values.move_to(&self.backend, time)
    }

    pub(super) fn set_rhs(&mut self, tau: f64, level: f64, w: &Vector<B>, rhs: &mut Vector<B>) -> Result<()> {
        let (backend, scratch) = (&self.backend, &mut self.scratch);
        backend.axpby(1.0, &self.load.now, 0.0, rhs)?;
        backend.axpby(-level, &self.sinks, 1.0, rhs)?;
        backend.axpby(1.0, &self.values.now, 0.0, scratch)?;
        backend.axpby(-level, &self.fixed, 1.0, scratch)?;
        self.stiffness.apply(scratch, &Terms { y: 1.0, ..Terms::product(-1.0) }, rhs)?;
        backend.axpby(level, &self.free_or_fixed, 1.0, scratch)?;
        backend.axpby(1.0, w, -1.0, scratch)?;
        self.mass.apply(scratch, &Terms { y: 1.0, ..Terms::product(tau.recip()) }, rhs)
    }

    /// Sets the solver's unknown `x` from u.
    pub(super) fn set_unknown(&self, level: f64, u: &Vector<B>, x: &mut Vector<B>) -> Result<()> {
        self.backend.weigh(1.0, &self.free, u, 0.0, x)?;
        self.backend.axpby(-level, &self.free, 1.0, x)
    }

    /// Sets `u` from the solver's unknown and the boundary values.
    pub(super) fn set_solution(&self, level: f64, x: &Vector<B>, u: &mut Vector<B>) -> Result<()> {
        self.backend.weigh(1.0, &self.free, x, 0.0, u)?;
        self.backend.axpby(level, &self.free, 1.0, u)?;
        self.backend.axpby(1.0, &self.values.now, 1.0, u)
    }

    /// This rank's shares of the flows and the probes.
    pub(super) fn measure(&self, u: &Vector<B>, rate: &Vector<B>) -> Result<Vec<f64>> {
        let mut measured = self.constants.clone();
        self.of_u.add(&self.backend, u, &mut measured)?;
        self.of_rate.add(&self.backend, rate, &mut measured)?;
        self.load.moving.iter().try_for_each(|load| load.add_flows(&self.backend, &mut measured))?;
        Ok(measured)
    }
}
