//! From a caller's entries to sorted rows without repeats, and the way back for new values.

use halogrid_comm::{Comm, Error, Halo, Result, ensure_input};
use rayon::prelude::*;

use super::{Arrays, Checked, on_rank};
use crate::matrix::slot_in;
use crate::{Cpu, Csr, Matrix};

/// Which of the caller's values make each entry of a matrix.
pub struct Pattern {
    given: usize,
    /// The caller's entries in the matrix's order, unless they came so.
    sources: Option<Vec<u32>>,
    /// Where each entry's sources start, if any has several.
    starts: Option<Vec<u32>>,
}

impl Matrix {
    /// The matrix of each rank's rows, where they were given.
    #[doc(hidden)]
    pub fn from_arrays(comm: &Comm, arrays: &Arrays) -> Result<Self> {
        Ok(Pattern::new(&arrays.checked(comm)?, arrays.values)?.1)
    }
}

impl Pattern {
    /// The pattern, and the matrix with these values.
    pub fn new(arrays: &Checked, values: &[f64]) -> Result<(Self, Matrix)> {
        let (layout, given) = (&arrays.layout, values.len());
        let ids = || (0..given).into_par_iter().map(|entry| arrays.column(entry));
        let halo = Halo::covering(layout, ids().filter(|id| !layout.owned().contains(id)).collect::<Vec<_>>())?;
        let slots: Vec<u32> = ids().map(|id| slot_in(&halo, id)).collect();

        let ascends = |row: &[u32]| slots[row[0] as usize..row[1] as usize].is_sorted_by(|a, b| a < b);
        let (pattern, offsets, columns) = match arrays.order.is_none() && arrays.offsets.par_windows(2).all(ascends) {
            true => (Self { given, sources: None, starts: None }, arrays.offsets.clone(), slots),
            false => Self::sorted(arrays, &slots),
        };
        let local = Csr { offsets, columns, values: pattern.sums(values), column_count: halo.slots() };
        Ok((pattern, Matrix::new(&Cpu, layout, halo, local)))
    }

    fn sorted(arrays: &Checked, slots: &[u32]) -> (Self, Vec<u32>, Vec<u32>) {
        let mut sources = arrays.order.clone().unwrap_or_else(|| (0..slots.len() as u32).collect());
        let (mut rest, lengths) = (&mut sources[..], arrays.offsets.windows(2).map(|row| (row[1] - row[0]) as usize));
        let mut rows = Vec::from_iter(lengths.filter_map(|length| rest.split_off_mut(..length)));
        let slot = |&entry: &u32| slots[entry as usize];
        rows.par_iter_mut().for_each(|row| row.sort_by_key(slot));

        let (mut offsets, mut columns, mut starts) = (vec![0], Vec::new(), vec![0]);
        for row in rows {
            for repeats in row.chunk_by(|a, b| slot(a) == slot(b)) {
                starts.push(starts[columns.len()] + repeats.len() as u32);
                columns.push(slot(&repeats[0]));
            }
            offsets.push(columns.len() as u32);
        }
        let starts = (columns.len() < slots.len()).then_some(starts);
        (Self { given: slots.len(), sources: Some(sources), starts }, offsets, columns)
    }

    fn sums(&self, values: &[f64]) -> Vec<f64> {
        let value = |&entry: &u32| values[entry as usize];
        match (&self.sources, &self.starts) {
            (None, _) => values.par_iter().copied().collect(),
            (Some(sources), None) => sources.par_iter().map(value).collect(),
            (Some(sources), Some(starts)) => starts
                .par_windows(2)
                .map(|run| sources[run[0] as usize..run[1] as usize].iter().map(value).sum())
                .collect(),
        }
    }

    /// Refuses new values that are not `given` finite numbers.
    pub fn check_values(comm: &Comm, values: &[f64], given: usize) -> Result<()> {
        let check = || {
            ensure_input!(values.len() == given, "there are {} new values for {given} entries", values.len());
            let fault = |entry| Error::Input(format!("entry {entry} (from 0) is {}; it must be finite", values[entry]));
            values.par_iter().position_first(|value| !value.is_finite()).map(fault).map_or(Ok(()), Err)
        };
        comm.together(|| check().map_err(|error| on_rank(comm, error)))
    }

    /// The matrix that was made with this pattern, with new values in the caller's order.
    pub fn refilled(&self, matrix: &Matrix, values: &[f64]) -> Result<Matrix> {
        Self::check_values(matrix.comm(), values, self.given)?;
        matrix.with_values(self.sums(values))
    }
}
