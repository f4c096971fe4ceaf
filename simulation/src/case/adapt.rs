//! When adaptive refinement stops.

use halogrid::Result;

use super::scope::Scope;
use super::tree::Entry;
use crate::outcome::Cycle;

#[derive(Clone)]
pub(crate) struct Adapt {
    /// The share of the squared estimate that lies in the cells to be refined (Dörfler marking).
    pub(crate) share: f64,
    refinements: usize,
    tolerance: f64,
    unknowns: f64,
}

impl Adapt {
    pub(super) fn new(entry: &Entry, scope: &Scope) -> Result<Self> {
        let [refinements, share, tolerance, unknowns] =
            entry.pick(["refinements", "share", "tolerance", "unknowns"])?;
        let positive = |entry: Option<&Entry>, default| entry.map_or(Ok(default), |entry| scope.positive(entry));
        let adapt = Self {
            share: positive(share, 0.5)?,
            refinements: refinements.map_or(Ok(10), |refinements| scope.count(refinements, 0..=1000))?,
            tolerance: positive(tolerance, 0.0)?,
            unknowns: positive(unknowns, f64::INFINITY)?,
        };
        match share {
            _ if scope.has_time => Err(entry.place().error("is for steady cases; leave out [adapt] or [time]")),
            Some(share) if adapt.share > 1.0 => Err(share.place().error("is above 1; give a share such as 0.5")),
            _ => Ok(adapt),
        }
    }

    pub(crate) fn is_done(&self, cycles: &[Cycle]) -> bool {
        let is_enough = |last: &Cycle| last.estimate <= self.tolerance || last.unknowns as f64 >= self.unknowns;
        cycles.len() > self.refinements || cycles.last().is_some_and(is_enough)
    }
}
