//! From one level of AMG to the next: the transfers and the Galerkin product, and what of them can
//! serve again for new values.

use halogrid_comm::Result;

use super::LevelMatrix;
use crate::Matrix;
use crate::aggregation::{Aggregates, Damping, Roots};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Order};
use crate::nodes::Nodes;
use crate::scattered::{Graph, is_scattered};

/// `ω λ` in the smoothing of the prolongation: a little above the usual 4/3, since `λ` has a margin.
const DAMPING: f64 = 1.5;
/// The same without symmetry, where `λ` is Gershgorin's 2.
const NONSYMMETRIC_DAMPING: f64 = 4.0 / 3.0;
/// Coarsening has stalled if it keeps more than this fraction of the rows.
const STALLED: f64 = 0.9;
/// A row is a hub if it has more than this many times the mean of entries, and `HUB_ENTRIES` more.
/// Smoothing would make its row of `P` dense, and with that all rows of `AP`.
const HUB_FACTOR: f64 = 8.0;
const HUB_ENTRIES: usize = 64;
/// On a mesh a row's neighbours lie in few aggregates. If they lie in more than this many on average,
/// and most in one of their own, the graph is an expander, and smoothing would fill the next level.
const FEW_AGGREGATES: f64 = 5.0;
/// Smoothing is also undone if it gives the next level more than this many times the entries.
const MOST_GROWTH: f64 = 2.0;
/// A smaller row sum, as a fraction of the diagonal, has little effect on the prolongation.
const LEAST_SUM: f64 = 0.05;
/// The fraction of the rows whose connections may weaken before a level is coarsened anew: on the finest,
/// which sees any new jump, and on the others, where entries cancel and so some always do.
const MOST_LOOSENED: [f64; 2] = [1e-4, 0.05];
/// The factor by which Gershgorin's bound may change before the spectrum is estimated anew.
const MOST_DRIFT: f64 = 1.2;

/// What a level's matrix is like.
pub(super) enum Structure<'a> {
    Symmetric,
    Nonsymmetric,
    Blocks(&'a Nodes),
}

/// `A_c = R A P`.
pub(super) struct Aggregation {
    pub(super) prolongation: Matrix,
    pub(super) restriction: Matrix,
    pub(super) coarse: Matrix,
    /// The coarse nodes of a system.
    pub(super) nodes: Option<Nodes>,
    pub(super) kept: Option<Kept>,
}

/// What only new values need.
pub(super) struct Kept {
    /// `AP`.
    product: Matrix,
    /// Those of the values that `P` was made for.
    strengths: Buffer<u8>,
    /// Where their spectrum ended, and where Gershgorin's circles did.
    lambda_max: f64,
    bound: f64,
}

impl Aggregation {
    /// `None` if there is no much smaller level. A `strong` part, if there is one, saves time. The spectrum of `Â` ends
    /// at `lambda_max`. `keeps` is the level's depth if it may be refreshed later.
    pub(super) fn new(
        fine: &LevelMatrix,
        strong: Option<Matrix>,
        structure: &Structure,
        lambda_max: f64,
        keeps: Option<usize>,
    ) -> Result<Option<Self>> {
        let (a, summary, device, rows) = (fine.matrix, &fine.summary, fine.device(), fine.global_rows() as f64);
        let strong = strong.as_ref().unwrap_or(a);
        let adjoint = matches!(structure, Structure::Nonsymmetric).then(|| a.transpose()).transpose()?;
        let (aggregates, block, count) = match structure {
            Structure::Blocks(nodes) => (nodes.aggregates(a, summary)?, nodes.block, nodes.count),
            _ => (aggregates_of_rows(fine, strong, adjoint.as_ref())?, 1, 1),
        };
        let coarse_rows = (aggregates.layout.global_len() * count as u64) as f64;
        if coarse_rows == 0.0 || coarse_rows > STALLED * rows {
            return Ok(None);
        }

        let prolong = |step| match structure {
            Structure::Blocks(nodes) => nodes.prolongation(a, summary, &aggregates, step).map(|(p, to)| (p, Some(to))),
            _ => aggregates.prolongation(strong, summary, step).map(|p| (p, None)),
        };
        let complete = |(prolongation, nodes): (Matrix, _), step| {
            // Rᵀ is to Aᵀ what P is to A, so P leans downstream and R upstream (Sala and Tuminaro, SISC 31 (2008)).
            let restriction = match &adjoint {
                Some(at) => aggregates.prolongation(at, &device.summarize(at.local())?, step)?.transpose()?,
                None => prolongation.transpose()?,
            };
            Self::galerkin(fine, prolongation, restriction, nodes, keeps.map(|depth| (depth, lambda_max)))
        };

        let entries = a.global_entries()?;
        let omega = if adjoint.is_some() { NONSYMMETRIC_DAMPING } else { DAMPING } / lambda_max;
        let step = Damping { omega, longest: (HUB_FACTOR * entries / rows) as usize + HUB_ENTRIES };
        let smoothed = prolong(step)?;
        let (reached, neighbours) = (smoothed.0.global_entries()? / count as f64, entries / block as f64);
        if reached <= f64::max(FEW_AGGREGATES * rows, 0.5 * neighbours) {
            let coarsening = complete(smoothed, step)?;
            if coarsening.coarse.global_entries()? <= MOST_GROWTH * entries * (count as f64 / block as f64).max(1.0) {
                return Ok(Some(coarsening));
            }
        }
        tracing::debug!("the aggregates are left unsmoothed, to keep the next level sparse");
        complete(prolong(Damping::NONE)?, Damping::NONE).map(Some)
    }

    fn galerkin(
        fine: &LevelMatrix,
        prolongation: Matrix,
        restriction: Matrix,
        nodes: Option<Nodes>,
        keeps: Option<(usize, f64)>,
    ) -> Result<Self> {
        let Some((depth, lambda_max)) = keeps else {
            let coarse = fine.matrix.galerkin(&restriction, &prolongation, 1)?;
            return Ok(Self { prolongation, restriction, coarse, nodes, kept: None });
        };
        let product = fine.matrix.in_blocks_like(&prolongation).multiply(&prolongation, 1, Order::Any)?;
        let coarse = restriction.multiply(&product, 1, Order::Sorted)?;
        // The coarse unknowns of a system are in a basis in which row sums mean nothing.
        let least_sum = if nodes.is_some() && depth > 0 { f64::MAX } else { LEAST_SUM };
        let strengths = fine.device().strengths(fine.matrix.local(), &fine.summary, least_sum)?;
        let kept = Some(Kept { product, strengths, lambda_max, bound: fine.gershgorin()? });
        Ok(Self { prolongation, restriction, coarse, nodes, kept })
    }

    /// The same transfers with the coarse matrix of new values, unless they no longer suit these.
    pub(super) fn refreshed(mut self, fine: &LevelMatrix, depth: usize) -> Result<Option<Self>> {
        let (a, Some(Kept { product, strengths, .. })) = (fine.matrix, &mut self.kept) else {
            return Ok(None);
        };
        let weakened = a.comm().sum(fine.device().weakened_rows(a.local(), &fine.summary, strengths)? as f64)?;
        if weakened > MOST_LOOSENED[depth.min(1)] * fine.global_rows() as f64 {
            tracing::debug!(depth, weakened, "the strong entries have changed, so AMG coarsens anew");
            return Ok(None);
        }
        product.refill(&a.in_blocks_like(&self.prolongation), &self.prolongation, Order::Any)?;
        self.coarse.refill(&self.restriction, product, Order::Sorted)?;
        Ok(Some(self))
    }

    /// The end of the spectrum for refreshed values. With the same strong entries it stays about
    /// the same share of Gershgorin's bound, unless that has moved much.
    pub(super) fn refreshed_eigenvalue(&self, fine: &LevelMatrix) -> Result<Option<f64>> {
        let Some(Kept { lambda_max, bound, .. }) = self.kept else { return Ok(None) };
        let growth = fine.gershgorin()? / bound;
        Ok((1.0 / MOST_DRIFT..MOST_DRIFT).contains(&growth).then_some(lambda_max * growth.max(1.0)))
    }
}

/// With an `adjoint`, two rows have the strength of the larger of `aᵢⱼ` and `aⱼᵢ`.
fn aggregates_of_rows(fine: &LevelMatrix, strong: &Matrix, adjoint: Option<&Matrix>) -> Result<Aggregates> {
    let (a, device) = (fine.matrix, fine.device());
    if is_scattered(a, 1, adjoint.is_none())? {
        return Graph::of_rows(&Vec::from_iter([a].into_iter().chain(adjoint)))?.aggregates(device, Roots::MostLinked);
    }
    let Some(adjoint) = adjoint else {
        return Aggregates::new(a, strong.local(), &fine.summary.strongest, Roots::MostLinked);
    };
    let both = device.side_by_side(a.local(), adjoint.local())?;
    Aggregates::new(a, &both, &device.summarize(&both)?.strongest, Roots::MostLinked)
}
