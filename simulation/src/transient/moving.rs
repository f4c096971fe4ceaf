//! A source or boundary data that depend on the time, sampled on the device.

use halogrid::{Formula, Result};
use halogrid_discretization::{FlowTest, Load, Resampler};
use halogrid_linalg::backend::Backend;
use halogrid_linalg::load::{LoadOps, Shares, Sums};

use super::stage::Vector;
use crate::case::Quantity;

pub(super) struct Moving<B: Backend> {
    quantity: Quantity,
    points: B::Buffer<[f64; 4]>,
    samples: Vector<B>,
    shares: Shares<B>,
    flows: Sums<B>,
    /// `None` if the samples can miss nothing.
    resampler: Option<Resampler>,
    replacement: Option<Replacement>,
}

/// The samples that adaptive quadrature has given for a formula. They serve again while it stays
/// the same, as it does between two switches.
struct Replacement {
    formula: Formula,
    points: Vec<u32>,
    samples: Vec<f64>,
}

impl<B: Backend + LoadOps> Moving<B> {
    pub(super) fn new(backend: &B, quantity: &Quantity, load: Load, tests: &[FlowTest]) -> Result<Self> {
        Ok(Self {
            quantity: quantity.clone(),
            points: backend.upload(load.points())?,
            samples: backend.zeros(load.points().len())?,
            shares: load.shares().upload(backend)?,
            flows: Sums::new(backend, tests.iter().map(|test| load.tested(test)))?,
            resampler: load.resampler(quantity.formula()),
            replacement: None,
        })
    }

    /// Adds its vector at a time to `y`. Collective.
    pub(super) fn add(&mut self, backend: &B, time: f64, y: &mut Vector<B>) -> Result<()> {
        backend.sample(&self.quantity.formula().snapshot(time), &self.points, &mut self.samples)?;
        self.resample(backend, time)?;
        backend.add_shares(&self.shares, &self.samples, y)
    }

    /// Replaces the samples in the cells where they could miss something.
    fn resample(&mut self, backend: &B, time: f64) -> Result<()> {
        let Some(resampler) = &self.resampler else { return Ok(()) };
        let formula = self.quantity.formula().at_time(time);
        if self.replacement.as_ref().is_none_or(|known| known.formula != formula) {
            let name = format!("{}, at t = {time},", self.quantity.place.0);
            let (points, samples) = resampler.samples(&name, &formula)?.into_iter().unzip();
            self.replacement = Some(Replacement { formula, points, samples });
        }
        let Some(Replacement { points, samples, .. }) = self.replacement.as_ref().filter(|own| !own.points.is_empty())
        else {
            return Ok(());
        };
        backend.replace(&backend.upload(samples)?, &backend.upload(points)?, &mut self.samples)
    }

    /// Adds its share of each flow, at the last time.
    pub(super) fn add_flows(&self, backend: &B, flows: &mut [f64]) -> Result<()> {
        self.flows.add(backend, &self.samples, flows)
    }
}
