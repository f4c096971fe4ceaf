//! The operations of a load; see `kernels/load.cu`.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use halogrid_comm::Result;
use halogrid_linalg::backend::{Counted, Memory};
use halogrid_linalg::load::{Function, LoadOps, Shares};

use super::team_shift;
use super::vector::reducing;
use crate::Gpu;
use crate::launch::{Results, launch, per_item};
use crate::memory::Buffer;
use crate::program::{Body, Program};

/// A compiled program is kept for good, and so is the text that names it.
fn kept(body: String) -> &'static str {
    static BODIES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut bodies = BODIES.lock().unwrap_or_else(PoisonError::into_inner);
    let body = bodies.get(&*body).copied().unwrap_or_else(|| body.leak());
    bodies.insert(body);
    body
}

impl LoadOps for Gpu {
    fn sample(&self, f: &dyn Function, points: &Buffer<[f64; 4]>, samples: &mut Buffer<f64>) -> Result<()> {
        let (program, count, numbers) =
            (Program::Load(Body(kept(f.source()))), points.count(), self.upload(&f.numbers())?);
        launch!(self, program, per_item(count); sample_function(count, points, numbers, samples))
    }

    fn add_shares(&self, m: &Shares<Self>, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        let (rows, has_warps) = (y.count(), self.state().driver.description().has_warps);
        let shift = if has_warps { team_shift(m.shares.count() as f64 / rows.max(1) as f64 / 3.0) } else { 0 };
        launch!(self, Program::SHARES, per_item(rows << shift); add_shares(
            rows, shift, m.offsets, m.shares, m.patterns, m.weights, x, y,
        ))
    }

    fn replace(&self, values: &Buffer<f64>, indices: &Buffer<u32>, y: &mut Buffer<f64>) -> Result<()> {
        let count = indices.count();
        launch!(self, Program::SHARES, per_item(count); replace_entries(count, values, indices, y))
    }

    fn weighted_extremes(
        &self,
        weights: &Buffer<f64>,
        x: &Buffer<f64>,
        shift: Option<(&Buffer<f64>, [f64; 2])>,
    ) -> Result<[f64; 2]> {
        let (grid, (y, factors)) = (reducing(x.count()), shift.unzip());
        launch!(self, Program::SHARES, grid; weighted_extremes(x.count(), weights, x, y, factors.unwrap_or_default(), Results))?;
        let parts = self.results::<[f64; 2]>(grid.groups)?.into_iter();
        Ok(parts.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], part| [low.min(part[0]), high.max(part[1])]))
    }

    fn excess(&self, weights: &Buffer<f64>, x: &Buffer<f64>, range: [f64; 2], y: &mut Buffer<f64>) -> Result<()> {
        let count = x.count();
        launch!(self, Program::SHARES, per_item(count); excess(count, weights, x, range, y))
    }
}
