//! Keeping the temperature within the range that the maximum principle allows.
//!
//! The consistent mass matrix, and the stiffness matrix of obtuse cells, couple neighbours with the
//! wrong sign. So beside a front that is thinner than a cell, the temperature leaves that range. A
//! lumped mass would cure only the first, and cost accuracy everywhere. Here a step is repaired only
//! if it has left the range, and only where it has: each node's excess e is spread over its
//! neighbours by `u ← u − (I − M_L⁻¹ M) e`, with the lumped mass M_L, until it has found room. That
//! keeps the energy, but for what fixed nodes and convection give or take, which counts in the flows.

use halogrid_discretization::Forcing;
use halogrid_discretization::stepping::LimiterOps;
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::{Device, Terms, Vector};

use super::stage::Stage;
use super::timeline::{Span, Timeline};
use crate::{Comm, Interval, Result};

/// The most sweeps of a repair. Most take a few dozen.
const MAX_SWEEPS: usize = 500;

/// How far `range` reaches beyond what is `allowed`.
pub(super) fn violation(range: Interval, allowed: Interval) -> f64 {
    (range.high - allowed.high).max(allowed.low - range.low).max(0.0)
}

/// The range of `x` on the nodes of a mask, on all ranks.
pub(super) fn range_of(device: &Device, comm: &Comm, mask: &Vector, x: &Vector) -> Result<Interval> {
    on_all_ranks(comm, device.weighted_extremes(mask, x, None)?)
}

fn on_all_ranks(comm: &Comm, extremes: [f64; 2]) -> Result<Interval> {
    let [low, high] = comm.all_reduce(extremes, |a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
    Ok(Interval { low, high })
}

/// For elements of order 1, whose nodes all have a positive capacity.
pub(super) struct Limiter {
    /// The sum of the excesses that the last repair has spread.
    moved: Vector,
    excess: Vector,
    scratch: Vector,
    /// What a unit of heat adds to each node's temperature, once convection has had its share of it.
    responses: Vector,
    /// The most that a unit of inflow adds to it in a step.
    gains: Vector,
    /// The length of that step.
    pub(super) length: f64,
}

impl Limiter {
    pub(super) fn new(device: &Device, count: usize) -> Result<Self> {
        let zeros = || device.zeros(count);
        Ok(Self {
            moved: zeros()?,
            excess: zeros()?,
            scratch: zeros()?,
            responses: zeros()?,
            gains: zeros()?,
            length: 0.0,
        })
    }

    /// A node of capacity m with the sink s gains at most 1 / max(m / Δt, s): as much as if it
    /// were insulated, or as takes it to its equilibrium.
    pub(super) fn prepare(&mut self, device: &Device, stage: &Stage, length: f64) -> Result<()> {
        let (capacities, sinks) = (stage.capacities.download()?, stage.sinks.now.download()?);
        let inverse = |value: f64| if value > 0.0 { value.recip() } else { 0.0 };
        let gains = capacities.iter().zip(sinks).map(|(capacity, sink)| inverse(sink.max(capacity / length)));
        self.length = length;
        self.gains = device.upload(&Vec::from_iter(gains))?;
        let nodes = capacities.iter().zip(&stage.films);
        let responses = nodes
            .map(|(&capacity, film)| if capacity > 0.0 { inverse(capacity + length * film.max(0.0)) } else { 0.0 });
        self.responses = device.upload(&Vec::from_iter(responses))?;
        Ok(())
    }

    /// Widens a range by what the load of a stage can do in a step: a node at the temperature U
    /// takes in b − s U. The first pass reaches the ambient values, and the second adds the sources to that.
    pub(super) fn widened(&self, device: &Device, comm: &Comm, stage: &Stage, mut range: Interval) -> Result<Interval> {
        for _ in 0..2 {
            let sinks = Some((&stage.sinks.now, [range.low, range.high]));
            let change = on_all_ranks(comm, device.weighted_extremes(&self.gains, &stage.load.now, sinks)?)?;
            range = Interval { low: range.low + change.low.min(0.0), high: range.high + change.high.max(0.0) };
        }
        Ok(range)
    }

    /// Brings `u` to within `tolerance` of the `allowed` range, and returns its new range.
    pub(super) fn repair(
        &mut self,
        device: &Device,
        comm: &Comm,
        stage: &Stage,
        allowed: Interval,
        tolerance: f64,
        u: &mut Vector,
    ) -> Result<Interval> {
        let mut range = Interval::ALL;
        for sweep in 0..MAX_SWEEPS {
            device.excess(&stage.free, u, [allowed.low, allowed.high], &mut self.excess)?;
            device.axpby(1.0, &self.excess, if sweep == 0 { 0.0 } else { 1.0 }, &mut self.moved)?;
            stage.mass.product(&self.excess, &Terms::product(1.0), &mut self.scratch)?;
            device.axpby(-1.0, &self.excess, 1.0, u)?;
            device.weigh(1.0, &self.responses, &self.scratch, 1.0, u)?;
            range = range_of(device, comm, &stage.free_or_fixed, u)?;
            if violation(range, allowed) <= tolerance {
                break;
            }
        }
        Ok(range)
    }

    /// Adds to the `flows` the mean over the step of what the last repair has passed through the boundaries.
    pub(super) fn add_flows(&mut self, device: &Device, stage: &Stage, flows: &mut [f64]) -> Result<()> {
        device.axpby(-self.length.recip(), &self.moved, 0.0, &mut self.scratch)?;
        stage.fixed_flows.add(device, &self.scratch, flows)?;
        stage.mass.product(&self.moved, &Terms::product(1.0), &mut self.excess)?;
        device.weigh(1.0, &self.responses, &self.excess, 0.0, &mut self.scratch)?;
        stage.convective_flows.add(device, &self.scratch, flows)
    }
}

/// The temperatures towards which sources, fluxes, reactions and convection can drive the body
/// during a span. It is cruder than [`Limiter::widened`], but holds at any order.
pub(super) fn reach_of_data(forcing: &Forcing, timeline: &Timeline, span: Span) -> Interval {
    let range = |formula| timeline.bounds(formula, span.first, span.last).range;
    let mut reach = forcing.equilibria.iter().map(range).fold(Interval::EMPTY, Interval::hull);
    for inflow in forcing.inflows.iter().map(range) {
        if inflow.high > 0.0 {
            reach.high = f64::INFINITY;
        }
        if inflow.low < 0.0 {
            reach.low = f64::NEG_INFINITY;
        }
    }
    reach
}
