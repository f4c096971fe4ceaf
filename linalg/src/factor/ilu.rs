//! Incomplete LU factors as a preconditioner.

use halogrid_comm::{Cause, Comm, Result, ensure_input};
use rayon::prelude::*;

use super::ops::{Factors, OVERFLOWED, Part, Permutation, REPLACED};
use super::ordering::rows_and_columns;
use super::pattern::Pattern;
use super::schedule::Schedule;
use super::threshold;
use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, Recording};
use crate::{Matrix, Ordering, Precondition};

/// ILU(0) or threshold ILU of each rank's diagonal block.
///
/// The set-up orders the rows, chooses a pattern, sorts the rows into levels and eliminates level by
/// level. Whatever the pattern, the values are those of sequential elimination on it.
pub struct Ilu {
    device: Device,
    permutation: Permutation,
    factors: Factors,
    work: Buffer<f64>,
    /// The substitution on `work`, which has many small launches.
    recording: Option<Recording>,
}

impl Ilu {
    /// Without a `fill_limit` this is ILU(0). With one, `L` and `U` together have at most that many
    /// times the entries of the block. Collective.
    pub fn new(a: &Matrix, ordering: Ordering, fill_limit: Option<f64>) -> Result<Self> {
        a.comm().together(|| {
            let device = a.device();
            if let Some(limit) = fill_limit {
                ensure_input!(
                    limit >= 1.0 && limit.is_finite(),
                    "the fill limit is {limit}; it is the size of the factors as a multiple of the matrix's, so \
                     choose 1 or more, such as 2"
                );
            }
            let [rows, columns] = rows_and_columns(device, a.local(), ordering)?;
            let ordered = device.permute(a.local(), &Permutation::new(device, &rows, &columns)?, Part::Whole)?;
            let pattern = match fill_limit {
                Some(limit) => threshold::pattern(device, ordered, limit)?,
                None => ordered,
            };

            let schedule = Schedule::new(&Pattern::download(&pattern)?);
            let by_level = Permutation::new(device, &schedule.rows, &schedule.rows)?;
            let factors = Factors {
                lower: device.permute(&pattern, &by_level, Part::Lower)?,
                upper: device.permute(&pattern, &by_level, Part::Upper)?,
                device_starts: device.upload(&schedule.starts)?,
                starts: schedule.starts,
            };
            tracing::debug!("ILU has {} entries in {} levels", pattern.entries(), factors.levels().count());

            let [rows, columns] =
                [rows, columns].map(|order| schedule.rows.par_iter().map(|&i| order[i as usize]).collect::<Vec<_>>());
            let mut work = device.zeros(rows.len())?;
            let recording = Recording::new(device, &Comm::alone(), || device.substitute(&factors, &mut work))?;
            let permutation = Permutation::new(device, &rows, &columns)?;
            let mut ilu = Self { device: device.clone(), permutation, factors, work, recording };
            ilu.refactor(a).map(|()| ilu)
        })
    }

    /// Factors new values on the pattern of the first matrix, in place. Collective.
    pub fn refactor(&mut self, a: &Matrix) -> Result<()> {
        let comm = a.comm();
        comm.together(|| {
            let states = self.device.eliminate(a.local(), &self.permutation, &mut self.factors)?;
            let first_in = |state| {
                let place = states.contains(&state).then(|| states.iter().take_while(|&&found| found != state).count());
                let row = self.permutation.rows.gather(place.map(|place| place as u32).as_slice(), 1)?.pop();
                comm.all_reduce(row.map(|row| a.row_name(row as usize)), Option::or)
            };
            if let Some(row) = first_in(OVERFLOWED)? {
                return Err(Cause::Breakdown.error(format!(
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

    /// The number of entries in this rank's `L` and `U`, with the diagonal counted once.
    pub fn entries(&self) -> usize {
        self.factors.lower.entries() + self.factors.upper.entries()
    }
}

impl Precondition for Ilu {
    /// `x ← (LU)⁻¹ b`, without messages. It must not be called inside a recording.
    fn apply(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>) -> Result<()> {
        self.device.scatter(b, Some(&self.permutation.rows), None, 1, 0.0, &mut self.work)?;
        match &self.recording {
            Some(recording) => recording.replay()?,
            None => self.device.substitute(&self.factors, &mut self.work)?,
        }
        self.device.scatter(&self.work, Some(&self.permutation.places), None, 1, 0.0, x)
    }
}
