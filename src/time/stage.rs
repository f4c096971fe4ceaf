//! The equation of one implicit stage, `M (u − w) / τ + K u = b(t)`, on a device.
//!
//! The solver's unknown is x = u − c on the free nodes, for a constant level c, so that its
//! tolerance is not spent on an offset. With the row sums s = K 1, and with d the boundary values
//! less c on the fixed nodes, `(M / τ + K) x = M (w − c − d) / τ + b − c s − K d`.

use halogrid_discretization::stepping::{Sums, row_sums};
use halogrid_discretization::{Loads, MovingValues, SemiDiscrete};
use halogrid_linalg::backend::Scaling;
use halogrid_linalg::backend::prelude::*;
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
    pub(super) sinks: Data,
    /// What each coefficient in t adds to K for a unit of its deviation, and those deviations at present.
    variations: Vec<Variation>,
    pub(super) deviations: Vec<f64>,
    /// b in the free rows and u in the fixed ones, at the time of the last right-hand side.
    pub(super) load: Data,
    pub(super) values: Data,
    loads: Loads,
    moving_values: Vec<MovingValues>,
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

/// A part of K, with its row sums and its share in the flows.
struct Variation {
    stiffness: PackedMatrix,
    sinks: Vector,
    of_u: Sums,
}

/// A vector that is a constant one plus some time-dependent parts.
pub(super) struct Data {
    pub(super) now: Vector,
    constant: Vector,
}

impl Data {
    fn new(device: &Device, values: &[f64], mask: &[f64]) -> Result<Self> {
        let constant = Vec::from_iter(values.iter().zip(mask).map(|(value, mask)| value * mask));
        Ok(Self { now: device.upload(&constant)?, constant: device.upload(&constant)? })
    }

    /// The constant vector, for the other parts to be added to.
    fn restarted(&mut self) -> Result<&mut Vector> {
        self.now.axpby(1.0, &self.constant, 0.0).map(|()| &mut self.now)
    }
}

impl Stage {
    /// Collective.
    pub(super) fn new(device: &Device, problem: SemiDiscrete) -> Result<Self> {
        let (mass, stiffness) = (&problem.mass, problem.steady.matrix());
        let (free, fixed) = (&problem.free, &problem.fixed);
        let mask = device.upload(free)?;
        let free_rows = |matrix: &Matrix| PackedMatrix::scaled(&matrix.upload(device)?, &Scaling::of_rows(&mask));
        let mut films = vec![0.0; free.len()];
        for &(node, weight) in problem.convective_flows.iter().flatten() {
            films[node as usize] += weight;
        }
        let variation = |(stiffness, of_u): (Matrix, Vec<_>)| {
            let (sinks, of_u) = (device.upload(&row_sums(&stiffness, free))?, Sums::new(device, of_u)?);
            Ok(Variation { stiffness: free_rows(&stiffness)?, sinks, of_u })
        };
        Ok(Self {
            device: device.clone(),
            free: device.upload(free)?,
            fixed: device.upload(fixed)?,
            free_or_fixed: device.upload(&Vec::from_iter(free.iter().zip(fixed).map(|(a, b)| a + b)))?,
            mass: free_rows(mass)?,
            stiffness: free_rows(stiffness)?,
            capacities: device.upload(&row_sums(mass, free))?,
            sinks: Data::new(device, &row_sums(stiffness, free), free)?,
            variations: problem.variations.into_iter().map(variation).collect::<Result<_>>()?,
            deviations: Vec::new(),
            load: Data::new(device, problem.steady.rhs(), free)?,
            values: Data::new(device, &problem.values, fixed)?,
            loads: problem.loads,
            moving_values: problem.moving_values,
            fixed_nodes: FixedNodes::new(mass, stiffness, free, fixed)?,
            scratch: device.zeros(free.len())?,
            constants: problem.constants,
            of_u: Sums::new(device, problem.of_u)?,
            of_rate: Sums::new(device, problem.of_rate)?,
            fixed_flows: Sums::new(device, problem.fixed_flows)?,
            convective_flows: Sums::new(device, problem.convective_flows)?,
            films,
        })
    }

    /// Takes the coefficients of K at a time.
    pub(super) fn set_deviations(&mut self, deviations: Vec<f64>) -> Result<()> {
        let sinks = self.sinks.restarted()?;
        for (variation, &deviation) in self.variations.iter().zip(&deviations) {
            sinks.axpby(deviation, &variation.sinks, 1.0)?;
        }
        self.deviations = deviations;
        Ok(())
    }

    /// Takes the sources and the boundary data of a time.
    pub(super) fn set_time(&mut self, time: f64) -> Result<()> {
        if !self.loads.is_empty() {
            self.loads.add(time, self.load.restarted()?)?;
        }
        if !self.moving_values.is_empty() {
            let values = self.values.restarted()?;
            self.moving_values.iter().try_for_each(|own| own.add(time, values))?;
        }
        Ok(())
    }

    pub(super) fn set_rhs(&mut self, tau: f64, level: f64, w: &Vector, rhs: &mut Vector) -> Result<()> {
        let (device, scratch) = (&self.device, &mut self.scratch);
        device.axpby(1.0, &self.load.now, 0.0, rhs)?;
        device.axpby(-level, &self.sinks.now, 1.0, rhs)?;
        device.axpby(1.0, &self.values.now, 0.0, scratch)?;
        device.axpby(-level, &self.fixed, 1.0, scratch)?;
        self.stiffness.product(scratch, &Terms::added(-1.0), rhs)?;
        for (variation, deviation) in self.variations.iter().zip(&self.deviations) {
            variation.stiffness.product(scratch, &Terms::added(-deviation), rhs)?;
        }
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
        for (variation, &deviation) in self.variations.iter().zip(&self.deviations) {
            let mut shares = vec![0.0; measured.len()];
            variation.of_u.add(&self.device, u, &mut shares)?;
            measured.iter_mut().zip(shares).for_each(|(total, share)| *total += deviation * share);
        }
        self.of_rate.add(&self.device, rate, &mut measured)?;
        self.loads.add_flows(&mut measured)?;
        Ok(measured)
    }
}
