//! Incomplete LU factors as a preconditioner.

use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;

use super::ops::{Factors, OVERFLOWED, Part, Permutation, REPLACED};
use super::ordering::rows_and_columns;
use super::pattern::Pattern;
use super::schedule::Schedule;
use super::threshold;
use crate::backend::Backend;
use crate::{Matrix, Ordering};

/// ILU(0) or threshold ILU of each rank's diagonal block.
///
/// The set-up orders the rows, chooses a pattern, sorts the rows into levels and eliminates level by
/// level. Whatever the pattern, the values are those of sequential elimination on it.
pub struct Ilu<B: Backend> {
    backend: B,
    permutation: Permutation<B>,
    factors: Factors<B>,
    work: B::Buffer<f64>,
    /// The substitution on `work`, which has many small launches.
    recording: Option<B::Recording>,
}

impl<B: Backend> Ilu<B> {
    /// Without a `fill_limit` this is ILU(0). With one, `L` and `U` together have at most that many
    /// times the entries of the block. Collective.
    pub fn new(a: &Matrix<B>, ordering: Ordering, fill_limit: Option<f64>) -> Result<Self> {
        a.comm().together(|| {
            let backend = a.backend();
            if let Some(limit) = fill_limit {
                ensure_input!(
                    limit >= 1.0 && limit.is_finite(),
                    "the fill limit is {limit}; it is the size of the factors as a multiple of the matrix's, so \
                     choose 1 or more, such as 2"
                );
            }
            let [rows, columns] = rows_and_columns(backend, a.local(), ordering)?;
            let ordered = backend.permute(a.local(), &Permutation::new(backend, &rows, &columns)?, Part::Whole)?;
            let pattern = match fill_limit {
                Some(limit) => threshold::pattern(backend, ordered, limit)?,
                None => ordered,
            };

            let schedule = Schedule::new(&Pattern::download(backend, &pattern)?);
            let by_level = Permutation::new(backend, &schedule.rows, &schedule.rows)?;
            let factors = Factors {
                lower: backend.permute(&pattern, &by_level, Part::Lower)?,
                upper: backend.permute(&pattern, &by_level, Part::Upper)?,
                device_starts: backend.upload(&schedule.starts)?,
                starts: schedule.starts,
            };
            tracing::debug!("ILU has {} entries in {} levels", pattern.entries(), factors.levels().count());

            let [rows, columns] =
                [rows, columns].map(|order| schedule.rows.par_iter().map(|&i| order[i as usize]).collect::<Vec<_>>());
            let mut work = backend.zeros(rows.len())?;
            let recording = backend.record(|| backend.substitute(&factors, &mut work))?;
            let permutation = Permutation::new(backend, &rows, &columns)?;
            let mut ilu = Self { backend: backend.clone(), permutation, factors, work, recording };
            ilu.refactor(a).map(|()| ilu)
        })
    }

    /// Factors new values on the pattern of the first matrix, in place. Collective.
    pub fn refactor(&mut self, a: &Matrix<B>) -> Result<()> {
        let comm = a.comm();
        comm.together(|| {
            let states = self.backend.eliminate(a.local(), &self.permutation, &mut self.factors)?;
            let first_in = |state| {
                let place = states.contains(&state).then(|| states.iter().take_while(|&&found| found != state).count());
                let places = self.backend.upload(place.map(|place| place as u32).as_slice())?;
                let row = self.backend.gather(&self.permutation.rows, &places, 1)?.pop();
                comm.all_reduce(row.map(|row| a.row_name(row as usize)), Option::or)
            };
            if let Some(row) = first_in(OVERFLOWED)? {
                return Err(Error::NotConverged(format!(
                    "the incomplete factorization overflows at row {row}, as its pivots are too small; try another \
                     ordering, a larger fill limit or the direct method"
                )));
            }
            if let Some(row) = first_in(REPLACED)? {
                let count = comm.sum(states.iter().filter(|&&state| state == REPLACED).count() as f64)?;
                comm.on_root(|| tracing::info!("ILU replaced {count} zero or tiny pivots, the first in row {row}"));
            }
            Ok(())
        })
    }

    /// `x ← (LU)⁻¹ b`, without messages. It must not be called inside a recording.
    pub fn apply(&mut self, b: &B::Buffer<f64>, x: &mut B::Buffer<f64>) -> Result<()> {
        self.backend.pick(b, &self.permutation.rows, &mut self.work)?;
        match &self.recording {
            Some(recording) => self.backend.replay(recording)?,
            None => self.backend.substitute(&self.factors, &mut self.work)?,
        }
        self.backend.pick(&self.work, &self.permutation.places, x)
    }

    /// The number of entries in this rank's `L` and `U`, with the diagonal counted once.
    pub fn entries(&self) -> usize {
        self.factors.lower.entries() + self.factors.upper.entries()
    }
}
