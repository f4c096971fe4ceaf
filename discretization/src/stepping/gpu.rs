//! The operations of the limiter; see `kernels/limiter.cu`.

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, Program, Results, launch, per_item};
use halogrid_linalg::backend::Buffer;
use halogrid_linalg::gpu::reducing;

use super::LimiterOps;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Limiter;

// SAFETY: each launch is in this file, and the tests run it against the body on the host.
#[allow(unsafe_code)]
unsafe impl Program for Limiter {
    fn source(&self) -> String {
        include_str!("../../kernels/limiter.cu").into()
    }
}

pub(crate) fn kernel_source() -> String {
    Limiter.source()
}

impl LimiterOps for Gpu {
    fn weighted_extremes(
        &self,
        weights: &Buffer<f64>,
        x: &Buffer<f64>,
        shift: Option<(&Buffer<f64>, [f64; 2])>,
    ) -> Result<[f64; 2]> {
        let (grid, (y, factors)) = (reducing(x.len()), shift.unzip());
        launch!(self, Limiter, grid; weighted_extremes(
            x.len(), weights, x, y, factors.unwrap_or_default(), Results,
        ))?;
        let parts = self.results::<[f64; 2]>(grid.groups)?.into_iter();
        Ok(parts.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], part| [low.min(part[0]), high.max(part[1])]))
    }

    fn excess(&self, weights: &Buffer<f64>, x: &Buffer<f64>, range: [f64; 2], y: &mut Buffer<f64>) -> Result<()> {
        let count = x.len();
        launch!(self, Limiter, per_item(count); excess(count, weights, x, range, y))
    }
}
