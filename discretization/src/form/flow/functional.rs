//! Linear functions of a field's unknowns, such as flows and probes.
//!
//! The weights of a flow are large and nearly cancel, since a constant conducts nothing. So all sums keep their
//! rounding errors, as further terms, and an offset in the field does no harm.

use halogrid_cell::arrays::concatenate;
use halogrid_comm::Result;
use halogrid_linalg::Twofold;
use rayon::prelude::*;

use crate::dense::dot;
use crate::space::to_owners;
use crate::{Field, Space};

/// `constant + Σ weight · u[slot]` over some slots of a rank, summed over the ranks.
#[derive(Clone, Default)]
pub(crate) struct Functional {
    /// (slot, weight). A slot may occur more than once.
    pub(crate) terms: Vec<(u32, f64)>,
    /// This rank's share.
    pub(crate) constant: Twofold,
}

impl Functional {
    /// This rank's share of its value for a field.
    pub(super) fn of(&self, u: &Field) -> Twofold {
        self.terms.iter().map(|&(slot, weight)| u.twofold(slot as usize).times(weight)).sum::<Twofold>() + self.constant
    }

    /// The sum of some parts, [merged](Self::merged).
    pub(super) fn joined(parts: Vec<Self>) -> Self {
        let terms = concatenate(&Vec::from_iter(parts.iter().map(|part| &part.terms)));
        Self { terms, constant: parts.iter().map(|part| part.constant).sum() }.merged()
    }

    /// The same with at most two terms for each slot.
    pub(super) fn merged(mut self) -> Self {
        self.terms.par_sort_by_key(|&(slot, _)| slot);
        let sums = self.terms.chunk_by(|a, b| a.0 == b.0).flat_map(|run| {
            let Twofold { head, tail } = run.iter().map(|term| term.1).sum();
            [(run[0].0, head), (run[0].0, tail)]
        });
        Self { terms: sums.filter(|&(_, weight)| weight != 0.0).collect(), ..self }
    }

    /// Passes the terms of hanging unknowns to their masters, and those of ghosts to their owners.
    pub(crate) fn on_owners(self, space: &Space) -> Result<Self> {
        let mut spread = Self::default();
        for (slot, weight) in self.terms {
            let shares = space.masters_or_itself(slot).map(|(master, share)| (master, share * weight));
            spread.add_terms(shares, weight.into());
        }
        let by_id = spread.terms.into_iter().map(|(slot, weight)| (space.halo().id(slot), weight));
        let terms = to_owners(space.layout(), by_id.collect())?.into_iter().map(|(slot, weight)| (slot as u32, weight));
        Ok(Self { terms: terms.collect(), constant: self.constant })
    }

    /// Adds testᵀ · load.
    pub(super) fn add_load(&mut self, load: &[f64], test: &[f64]) {
        self.constant += precise_dot(load.iter().copied(), test);
    }

    /// Subtracts testᵀ · matrix · u, for a cell's symmetric matrix with these exact row sums. Missing ones are zero.
    #[inline]
    pub(super) fn subtract(
        &mut self,
        slots: impl Iterator<Item = u32>,
        matrix: &[f64],
        row_sums: impl Iterator<Item = f64>,
        test: &[f64],
    ) {
        let terms = slots.zip(matrix.chunks_exact(test.len())).map(|(slot, row)| (slot, -dot(row, test)));
        self.add_terms(terms, precise_dot(row_sums, test).times(-1.0));
    }

    /// Adds terms whose weights add up to `total` but for round-off. The largest is corrected for that.
    pub(super) fn add_terms(&mut self, terms: impl Iterator<Item = (u32, f64)>, total: Twofold) {
        let start = self.terms.len();
        self.terms.extend(terms);
        let added = &self.terms[start..];
        let defect = added.iter().fold(total, |rest, &(_, weight)| rest + -weight).rounded();
        let largest = added.iter().copied().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
        self.terms.extend(largest.filter(|_| defect != 0.0).map(|(slot, _)| (slot, defect)));
    }
}

#[inline]
fn precise_dot(x: impl Iterator<Item = f64>, y: &[f64]) -> Twofold {
    x.zip(y).map(|(x, &y)| Twofold::product(x, y)).sum()
}
