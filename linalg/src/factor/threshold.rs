//! The pattern of a threshold ILU, found as in ParILUT (Anzt, Chow and Dongarra, SISC 40 (2018)).
//!
//! A step improves all entries of the factors at once from their old values, which also brings in
//! every entry that they would fill, and then drops the lightest.

use halogrid_comm::Result;

use super::ops::{FactorOps, KEEP};
use crate::Csr;
use crate::backend::{Buffer, Device, scramble};

/// The search ends after this many steps that had more entries than room.
const SELECTIONS: usize = 3;
/// It also ends when nothing more fills, and after this many steps in all.
const MAX_STEPS: usize = 16;
/// The number of weights from which the threshold is estimated.
const SAMPLES: usize = 1 << 16;
/// A row this many times as long as the mean causes no fill: it could fill the whole matrix.
const DENSE: usize = 32;

/// A matrix that has the entries of `a` and the heaviest fill, at most `fill_limit` times as many.
pub(super) fn pattern(device: &Device, a: Csr, fill_limit: f64) -> Result<Csr> {
    let budget = (fill_limit * a.entries() as f64) as usize;
    let (mut found, mut pivots, mut selections) = (None, device.pivots(&a, &a)?, 0);
    for _ in 0..MAX_STEPS.min(a.rows()) {
        let w = found.as_ref().unwrap_or(&a);
        let mut swept = device.sweep(&a, w, &pivots, DENSE * w.entries().div_ceil(w.rows()))?;
        if swept.entries() == w.entries() {
            break;
        }
        pivots = device.pivots(&a, &swept)?;
        if swept.entries() > budget {
            swept = heaviest(device, &swept, &device.weigh_fill(&a, &swept, &pivots)?, budget)?;
            selections += 1;
        }
        found = Some(swept);
        if selections == SELECTIONS {
            break;
        }
    }
    Ok(found.unwrap_or(a))
}

/// Nearly `budget` entries, and never more.
fn heaviest(device: &Device, w: &Csr, weights: &Buffer<u32>, budget: usize) -> Result<Csr> {
    let stride = w.entries().div_ceil(SAMPLES);
    let places = (0..(w.entries() / stride) as u32).map(|i| i * stride as u32 + scramble(i) % stride as u32);
    let mut sample = weights.gather(&Vec::from_iter(places), 1)?;
    sample.sort_unstable_by(|a, b| b.cmp(a));

    // At least two standard deviations of the estimate, so that a second try is rare.
    let mut margin = if stride == 1 { 0 } else { SAMPLES.isqrt() };
    loop {
        let bound = sample.get((budget / stride).saturating_sub(margin)).map_or(0, |&weight| weight.min(KEEP - 1));
        let bound = if margin > budget / stride { KEEP - 1 } else { bound };
        let kept = device.select(w, weights, bound)?;
        if kept.entries() <= budget {
            return Ok(kept);
        }
        margin = 2 * margin + 1;
    }
}
