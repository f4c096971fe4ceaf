//! The operations of a load; see `kernels/load.cu`.

use std::fmt;

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, Results, launch, per_item, with_constants};
use halogrid_linalg::backend::{Buffer, Memory};
use halogrid_linalg::gpu::{reducing, team_shift};

use super::{Function, LoadOps, Shares};
use crate::formula::routine::LOOKUP;

/// The kernels, with the statements of a user's function if they are to sample one.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Program(Option<String>);

impl Program {
    const SHARES: Self = Self(None);
}

/// The statements are too long for a profile.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Load({} bytes)", self.0.as_ref().map_or(0, String::len))
    }
}

// SAFETY: each launch is in this file, and the tests run it against the body on the host.
#[allow(unsafe_code)]
unsafe impl halogrid_gpu::Program for Program {
    fn source(&self) -> String {
        let body = self.0.as_deref().unwrap_or("return 0;");
        LOOKUP.to_owned() + &with_constants(include_str!("../../kernels/load.cu"), &[("BODY", &body)])
    }
}

pub(crate) fn kernel_source() -> String {
    halogrid_gpu::Program::source(&Program::SHARES)
}

impl LoadOps for Gpu {
    fn sample(&self, f: &dyn Function, points: &Buffer<[f64; 4]>, samples: &mut Buffer<f64>) -> Result<()> {
        let (program, count, numbers) = (Program(Some(f.source())), points.len(), self.upload(&f.numbers())?);
        launch!(self, program, per_item(count); sample_function(count, points, numbers, samples))
    }

    fn add_shares(&self, m: &Shares, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        let (rows, has_warps) = (y.len(), self.has_warps());
        let shift = if has_warps { team_shift(m.shares.len() as f64 / rows.max(1) as f64 / 3.0) } else { 0 };
        launch!(self, Program::SHARES, per_item(rows << shift); add_shares(
            rows, shift, m.offsets, m.shares, m.patterns, m.weights, x, y,
        ))
    }

    fn weighted_extremes(
        &self,
        weights: &Buffer<f64>,
        x: &Buffer<f64>,
        shift: Option<(&Buffer<f64>, [f64; 2])>,
    ) -> Result<[f64; 2]> {
        let (grid, (y, factors)) = (reducing(x.len()), shift.unzip());
        launch!(self, Program::SHARES, grid; weighted_extremes(
            x.len(), weights, x, y, factors.unwrap_or_default(), Results,
        ))?;
        let parts = self.results::<[f64; 2]>(grid.groups)?.into_iter();
        Ok(parts.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], part| [low.min(part[0]), high.max(part[1])]))
    }

    fn excess(&self, weights: &Buffer<f64>, x: &Buffer<f64>, range: [f64; 2], y: &mut Buffer<f64>) -> Result<()> {
        let count = x.len();
        launch!(self, Program::SHARES, per_item(count); excess(count, weights, x, range, y))
    }
}
