//! The equation of one implicit stage, `M (u − w) / τ + K u = b(t)`, on a device.
//!
//! The solver's unknown is x = u − c on the free nodes, for a constant level c, so that its
//! tolerance is not spent on an offset. With the row sums s = K 1, and with d the boundary values
//! less c on the fixed nodes, `(M / τ + K) x = M (w − c − d) / τ + b − c s − K d`.

use halogrid_discretization::load::{LoadOps, Shares, Sums, row_sums};
use halogrid_discretization::{Load, LoadFormula, SemiDiscrete};
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::backend::{Buffer, Scaling};
use halogrid_linalg::{Device, Matrix, PackedMatrix, Terms, Vector};

use super::jump::FixedNodes;
use crate::Result;

pub(super) struct Stage {
    device: Device,
    /// 1 or 0 for each unknown. Those that hang are neither free nor fixed.
    pub(super) free: Vector,
    pub(super) fixed: Vector,
    pub(super) free_or_fixed: Vector,
    /// The free rows of M and of K.
    pub(super) mass: PackedMatrix,
    stiffness: PackedMatrix,
    /// The sums of those rows: each node's capacity, and what reaction and convection take from it for each degree.
    pub(super) capacities: Vector,
    pub(super) sinks: Vector,
    /// b in the free rows and u in the fixed ones, at the time of the last right-hand side.
    pub(super) load: Data,
    pub(super) values: Data,
    pub(super) fixed_nodes: FixedNodes,
    scratch: Vector,
    /// The flows and then the probes are these sums of u, plus those of its rate and of the loads.
    of_u: Sums,
    of_rate: Sums,
    constants: Vec<f64>,
    /// The flows of a change of u outside of the stages; see [`SemiDiscrete`].
    pub(super) fixed_flows: Sums,
    pub(super) convective_flows: Sums,
    /// What convection takes from each node for a degree, through all measured boundaries.
    pub(super) films: Vec<f64>,
}

/// A vector that is a constant one plus some time-dependent loads.
pub(super) struct Data {
    pub(super) now: Vector,
    constant: Vector,
    loads: Vec<DeviceLoad>,
}

/// A [`Load`] on the device, with its samples at the last time.
struct DeviceLoad {
    formula: LoadFormula,
    points: Buffer<[f64; 4]>,
    shares: Shares,
    flows: Sums,
    samples: Vector,
}

impl Data {
    fn new(device: &Device, values: &[f64], mask: &[f64], loads: Vec<Load>) -> Result<Self> {
        let constant = Vec::from_iter(values.iter().zip(mask).map(|(value, mask)| value * mask));
        let upload = |Load { formula, points, shares, flows }| {
            Ok(DeviceLoad {
                formula,
                points: device.upload(&points)?,
                shares: shares.upload(device)?,
                flows: Sums::new(device, flows.into_iter())?,
                samples: device.zeros(points.len())?,
            })
        };
        let loads = loads.into_iter().map(upload).collect::<Result<_>>()?;
        Ok(Self { now: device.upload(&constant)?, constant: device.upload(&constant)?, loads })
    }

    /// Collective.
    fn set_time(&mut self, device: &Device, time: f64) -> Result<()> {
        if !self.loads.is_empty() {
            device.axpby(1.0, &self.constant, 0.0, &mut self.now)?;
        }
        for load in &mut self.loads {
            device.sample(&load.formula.at_time(time), &load.points, &mut load.samples)?;
            let (points, samples) = load.formula.corrections(time)?;
            if !points.is_empty() {
                device.scatter(
                    &device.upload(samples)?,
                    None,
                    Some(&device.upload(points)?),
                    1,
                    0.0,
                    &mut load.samples,
                )?;
            }
            device.add_shares(&load.shares, &load.samples, &mut self.now)?;
        }
        Ok(())
    }
}

impl Stage {
    /// Collective.
    pub(super) fn new(device: &Device, problem: SemiDiscrete) -> Result<Self> {
        let (mass, stiffness) = (problem.mass.matrix(), problem.steady.matrix());
        let (free, fixed) = (&problem.free, &problem.fixed);
        let mask = device.upload(free)?;
        let free_rows = |matrix: &Matrix| PackedMatrix::scaled(&matrix.upload(device)?, &Scaling::of_rows(&mask));
        let mut films = vec![0.0; free.len()];
        for &(node, weight) in problem.convective_flows.iter().flatten() {
            films[node as usize] += weight;
        }
        Ok(Self {
            device: device.clone(),
            free: device.upload(free)?,
            fixed: device.upload(fixed)?,
            free_or_fixed: device.upload(&Vec::from_iter(free.iter().zip(fixed).map(|(a, b)| a + b)))?,
            mass: free_rows(mass)?,
            stiffness: free_rows(stiffness)?,
            capacities: device.upload(&row_sums(mass, free))?,
            sinks: device.upload(&row_sums(stiffness, free))?,
            load: Data::new(device, problem.steady.rhs(), free, problem.loads)?,
            values: Data::new(device, &problem.values, fixed, problem.value_loads)?,
            fixed_nodes: FixedNodes::new(mass, stiffness, free, fixed)?,
            scratch: device.zeros(free.len())?,
            constants: problem.constants,
            of_u: Sums::new(device, problem.of_u.into_iter())?,
            of_rate: Sums::new(device, problem.of_rate.into_iter())?,
            fixed_flows: Sums::new(device, problem.fixed_flows.into_iter())?,
            convective_flows: Sums::new(device, problem.convective_flows.into_iter())?,
            films,
        })
    }

    /// Takes the sources and the boundary data of a time.
    pub(super) fn set_time(&mut self, time: f64) -> Result<()> {
        self.load.set_time(&self.device, time)?;
        self.values.set_time(&self.device, time)
    }

    pub(super) fn set_rhs(&mut self, tau: f64, level: f64, w: &Vector, rhs: &mut Vector) -> Result<()> {
        let (device, scratch) = (&self.device, &mut self.scratch);
        device.axpby(1.0, &self.load.now, 0.0, rhs)?;
        device.axpby(-level, &self.sinks, 1.0, rhs)?;
        device.axpby(1.0, &self.values.now, 0.0, scratch)?;
        device.axpby(-level, &self.fixed, 1.0, scratch)?;
        self.stiffness.product(scratch, &Terms::added(-1.0), rhs)?;
        device.axpby(level, &self.free_or_fixed, 1.0, scratch)?;
        device.axpby(1.0, w, -1.0, scratch)?;
        self.mass.product(scratch, &Terms::added(tau.recip()), rhs)
    }

    /// Sets the solver's unknown `x` from u.
    pub(super) fn set_unknown(&self, level: f64, u: &Vector, x: &mut Vector) -> Result<()> {
        self.device.weigh(1.0, &self.free, u, 0.0, x)?;
        self.device.axpby(-level, &self.free, 1.0, x)
    }

    /// Sets `u` from the solver's unknown and the boundary values.
    pub(super) fn set_solution(&self, level: f64, x: &Vector, u: &mut Vector) -> Result<()> {
        self.device.weigh(1.0, &self.free, x, 0.0, u)?;
        self.device.axpby(level, &self.free, 1.0, u)?;
        self.device.axpby(1.0, &self.values.now, 1.0, u)
    }

    /// This rank's shares of the flows and the probes.
    pub(super) fn measure(&self, u: &Vector, rate: &Vector) -> Result<Vec<f64>> {
        let mut measured = self.constants.clone();
        self.of_u.add(&self.device, u, &mut measured)?;
        self.of_rate.add(&self.device, rate, &mut measured)?;
        for load in &self.load.loads {
            load.flows.add(&self.device, &load.samples, &mut measured)?;
        }
        Ok(measured)
    }
}
