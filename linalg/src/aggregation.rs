//! Smoothed aggregation: the prolongation from a coarser level, found from the matrix alone.
//!
//! Vaněk, Mandel and Brezina, Computing 56 (1996), with the parallel aggregates of Bell, Dalton
//! and Olson, SISC 34 (2012). Aggregates stay within a rank; their smoothing crosses ranks.

use halogrid_comm::{Halo, Layout, Result};

use crate::Matrix;
use crate::backend::Backend;
use crate::matrix::slot_in;

/// An entry is strong if it is at least this fraction of its row's most negative one.
pub const STRENGTH: f64 = 0.4;
/// Lumping weak entries leaves at least this fraction of the diagonal.
pub const MIN_DIAGONAL: f64 = 0.1;
/// The key of a root.
pub const ROOT: u32 = u32::MAX;
/// The key of a row that is no root.
pub const OUT: u32 = 0;
/// The label of a row in no aggregate.
pub const NONE: u32 = u32::MAX;

/// `ω λ` in the smoothing of the prolongation: a little above the usual 4/3, since `λ` has a margin.
const DAMPING: f64 = 1.5;
/// Rounds of the search for roots between two looks at its state.
const ROUNDS_PER_CHECK: usize = 4;

/// The prolongation of `a`, whose scaled spectrum `D⁻¹A` ends at `lambda`.
pub(crate) fn prolongation<B: Backend>(a: &Matrix<B>, strongest: &B::Buffer<f64>, lambda: f64) -> Result<Matrix<B>> {
    let (backend, halo) = (a.backend(), a.halo());
    let (mut aggregates, count) = aggregate(a, strongest)?;
    let coarse = Layout::new(a.comm(), count)?;

    let global = |aggregate: u32| {
        if aggregate == NONE { u64::MAX } else { coarse.owned().start + u64::from(aggregate) }
    };
    let shared = backend.gather(&aggregates, &backend.upload(halo.shared())?, 1)?;
    let ghosts = halo.post(&Vec::from_iter(shared.into_iter().map(global)), 1)?.wait()?;
    let columns = Halo::covering(&coarse, ghosts.iter().copied().filter(|&id| id != u64::MAX))?;
    if !ghosts.is_empty() {
        let slots = Vec::from_iter(ghosts.iter().map(|&id| if id == u64::MAX { NONE } else { slot_in(&columns, id) }));
        aggregates = backend.extended(&aggregates, a.local().rows(), &slots)?;
    }

    let local = backend.smooth_prolongation(a.local(), strongest, &aggregates, columns.slots(), DAMPING / lambda)?;
    Ok(Matrix::new(backend, a.row_layout(), columns, local))
}

/// Each row's aggregate, and their count.
fn aggregate<B: Backend>(a: &Matrix<B>, strongest: &B::Buffer<f64>) -> Result<(B::Buffer<u32>, usize)> {
    let (backend, a) = (a.backend(), a.local());
    let [links, mut keys] = backend.mutual_links(a, strongest)?;
    let mut nearby = backend.zeros(a.rows())?;
    while !backend.select_roots(a, &links, &mut keys, &mut nearby, ROUNDS_PER_CHECK)? {}
    let mut labels = backend.label_cores(a, &links, &keys)?;
    // The first pass reaches the rows two links from a root, the second those tied one-sidedly.
    for _ in 0..2 {
        labels = backend.spread_labels(a, strongest, &labels)?;
    }
    backend.number_aggregates(strongest, &labels)
}
