//! The equation of one implicit stage, `M (u − w) / τ + K u = b(t)`, on a device.
//!
//! The solver's unknown is x = u − c on the free nodes, for a constant level c, so that its
//! tolerance is not spent on an offset. With the row sums s = K 1, and with d the boundary values
//! less c on the fixed nodes, `(M / τ + K) x = M (w − c − d) / τ + b − c s − K d`.

use halogrid_discretization::{Load, LoadFormula, SemiDiscrete};
use halogrid_linalg::backend::{Backend, Terms};
use halogrid_linalg::load::{LoadOps, Masked, Shares, Sums, row_sums};

use super::jump::FixedNodes;
use crate::Result;

pub(super) type Vector<B> = <B as halogrid_linalg::backend::Memory>::Buffer<f64>;

pub(super) struct Stage<B: Backend> {
    backend: B,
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
    pub(super) fixed_nodes: FixedNodes,
    scratch: Vector<B>,
    /// The flows and then the probes are these sums of u, plus those of its rate and of the loads.
    of_u: Sums<B>,
    of_rate: Sums<B>,
    constants: Vec<f64>,
    /// The flows of a change of u outside of the stages; see [`SemiDiscrete`].
    pub(super) fixed_flows: Sums<B>,
    pub(super) convective_flows: Sums<B>,
    /// What convection takes from each node for a degree, through all measured boundaries.
    pub(super) films: Vec<f64>,
}

/// A vector that is a constant one plus some time-dependent loads.
pub(super) struct Data<B: Backend> {
    pub(super) now: Vector<B>,
    constant: Vector<B>,
    loads: Vec<DeviceLoad<B>>,
}

/// A [`Load`] on the device, with its samples at the last time.
struct DeviceLoad<B: Backend> {
    formula: LoadFormula,
    points: B::Buffer<[f64; 4]>,
    shares: Shares<B>,
    flows: Sums<B>,
    samples: Vector<B>,
}

impl<B: Backend + LoadOps> Data<B> {
    fn new(backend: &B, values: &[f64], mask: &[f64], loads: Vec<Load>) -> Result<Self> {
        let constant = Vec::from_iter(values.iter().zip(mask).map(|(value, mask)| value * mask));
        let upload = |Load { formula, points, shares, flows }| {
            Ok(DeviceLoad {
                formula,
                points: backend.upload(&points)?,
                shares: shares.upload(backend)?,
                flows: Sums::new(backend, flows.into_iter())?,
                samples: backend.zeros(points.len())?,
            })
        };
        let loads = loads.into_iter().map(upload).collect::<Result<_>>()?;
        Ok(Self { now: backend.upload(&constant)?, constant: backend.upload(&constant)?, loads })
    }

    /// Collective.
    fn set_time(&mut self, backend: &B, time: f64) -> Result<()> {
        if !self.loads.is_empty() {
            backend.axpby(1.0, &self.constant, 0.0, &mut self.now)?;
        }
        for load in &mut self.loads {
            backend.sample(&load.formula.at_time(time), &load.points, &mut load.samples)?;
            let (points, samples) = load.formula.corrections(time)?;
            if !points.is_empty() {
                backend.replace(&backend.upload(samples)?, &backend.upload(points)?, &mut load.samples)?;
            }
            backend.add_shares(&load.shares, &load.samples, &mut self.now)?;
        }
        Ok(())
    }
}

impl<B: Backend + LoadOps> Stage<B> {
    /// Collective.
    pub(super) fn new(backend: &B, problem: SemiDiscrete) -> Result<Self> {
        let (mass, stiffness) = (problem.mass.matrix(), problem.steady.matrix());
        let (free, fixed) = (&problem.free, &problem.fixed);
        let mut films = vec![0.0; free.len()];
        for &(node, weight) in problem.convective_flows.iter().flatten() {
            films[node as usize] += weight;
        }
        Ok(Self {
            backend: backend.clone(),
            free: backend.upload(free)?,
            fixed: backend.upload(fixed)?,
            free_or_fixed: backend.upload(&Vec::from_iter(free.iter().zip(fixed).map(|(a, b)| a + b)))?,
            mass: Masked::new(backend, mass, free)?,
            stiffness: Masked::new(backend, stiffness, free)?,
            capacities: backend.upload(&row_sums(mass, free))?,
            sinks: backend.upload(&row_sums(stiffness, free))?,
            load: Data::new(backend, problem.steady.rhs(), free, problem.loads)?,
            values: Data::new(backend, &problem.values, fixed, problem.value_loads)?,
            fixed_nodes: FixedNodes::new(mass, stiffness, free, fixed)?,
            scratch: backend.zeros(free.len())?,
            constants: problem.constants,
            of_u: Sums::new(backend, problem.of_u.into_iter())?,
            of_rate: Sums::new(backend, problem.of_rate.into_iter())?,
            fixed_flows: Sums::new(backend, problem.fixed_flows.into_iter())?,
            convective_flows: Sums::new(backend, problem.convective_flows.into_iter())?,
            films,
        })
    }

    /// Takes the sources and the boundary data of a time.
    pub(super) fn set_time(&mut self, time: f64) -> Result<()> {
        self.load.set_time(&self.backend, time)?;
        self.values.set_time(&self.backend, time)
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
        for load in &self.load.loads {
            load.flows.add(&self.backend, &load.samples, &mut measured)?;
        }
        Ok(measured)
    }
}
