//! From a caller's entries to sorted rows without repeats, and the same way again for new values.

use halogrid_comm::{Comm, Error, Halo, Layout, Result, ensure_input};
use rayon::prelude::*;

use super::ops::{ArrayOps, Blocks, Sorted, Sources};
use super::{Arrays, Checked, on_rank};
use crate::backend::{Counted, Memory};
use crate::matrix::slot_in;
use crate::{Cpu, Csr, Matrix};

/// How a caller's values become those of a matrix.
pub struct Pattern<B: Memory = Cpu> {
    pub(super) given: usize,
    /// `None` if they are those already.
    pub(super) sources: Option<Sources<B>>,
}

impl Matrix {
    /// The matrix of each rank's rows, where they were given.
    #[doc(hidden)]
    pub fn from_arrays(comm: &Comm, arrays: &Arrays) -> Result<Self> {
        Ok(Pattern::new(&arrays.checked(comm)?, arrays.values)?.1)
    }

    /// The same for a matrix that need not be square.
    #[doc(hidden)]
    pub fn rectangular(arrays: &Arrays, columns: &Layout) -> Result<Self> {
        let checked = arrays.checked_within(columns.comm(), Some(columns))?;
        Ok(Pattern::new(&checked, arrays.values)?.1)
    }
}

impl Pattern {
    /// The pattern, and the matrix with these values.
    pub fn new(arrays: &Checked, values: &[f64]) -> Result<(Self, Matrix)> {
        let Checked { layout, column_layout, offsets, order, .. } = arrays;
        let entry = |place: usize| order.as_ref().map_or(place, |order| order[place] as usize);
        let ids = || (0..values.len()).into_par_iter().map(|place| arrays.column(entry(place)));
        let ghosts: Vec<_> = ids().filter(|id| !column_layout.owned().contains(id)).collect();
        let halo = Halo::covering(column_layout, ghosts)?;
        let slots = ids().map(|id| slot_in(&halo, id)).collect();
        let Some(order) = order else {
            return Self::of_rows(&Cpu, layout, halo, [offsets.clone(), slots], Blocks::NONE, Cpu.upload(values)?);
        };
        let mut sorted = Cpu.sort_rows(offsets, &slots, Blocks::NONE)?;
        sorted.sources.places.par_iter_mut().for_each(|place| *place = order[*place as usize]);
        Self::of_sorted(&Cpu, layout, halo, sorted, &Cpu.upload(values)?)
    }
}

impl<B: ArrayOps> Pattern<B> {
    /// From sound offsets and the slots of blocks; `rows` and `halo` count single rows.
    pub(super) fn of_rows(
        backend: &B,
        rows: &Layout,
        halo: Halo,
        [offsets, slots]: [B::Buffer<u32>; 2],
        blocks: Blocks,
        values: B::Buffer<f64>,
    ) -> Result<(Self, Matrix<B>)> {
        if blocks.size > 1 || blocks.has_diagonal || !backend.rows_ascend(&offsets, &slots)? {
            return Self::of_sorted(backend, rows, halo, backend.sort_rows(&offsets, &slots, blocks)?, &values);
        }
        let pattern = Self { given: values.count(), sources: None };
        let local = Csr { offsets, columns: slots, values, column_count: halo.slots() };
        Ok((pattern, Matrix::new(backend, rows, halo, local)))
    }

    fn of_sorted(
        backend: &B,
        rows: &Layout,
        halo: Halo,
        Sorted { offsets, columns, sources }: Sorted<B>,
        values: &B::Buffer<f64>,
    ) -> Result<(Self, Matrix<B>)> {
        let local =
            Csr { offsets, columns, values: backend.sum_sources(&sources, values)?, column_count: halo.slots() };
        Ok((Self { given: values.count(), sources: Some(sources) }, Matrix::new(backend, rows, halo, local)))
    }

    /// The matrix that was made with this pattern, with new values in the caller's order.
    pub fn refilled(&self, matrix: &Matrix<B>, values: B::Buffer<f64>) -> Result<Matrix<B>> {
        let backend = matrix.backend();
        matrix.comm().together(|| check_values(backend, matrix.comm(), &values, self.given))?;
        matrix.with_values(match &self.sources {
            Some(sources) => backend.sum_sources(sources, &values)?,
            None => values,
        })
    }
}

/// Refuses values that are not `count` finite numbers.
pub fn check_values<B: ArrayOps>(backend: &B, comm: &Comm, values: &B::Buffer<f64>, count: usize) -> Result<()> {
    let check = || {
        ensure_input!(values.count() == count, "there are {} new values for {count} entries", values.count());
        if backend.largest(values)?.is_finite() {
            return Ok(());
        }
        let fault = backend.download(values)?.into_iter().enumerate().find(|(_, value)| !value.is_finite());
        let (place, value) = fault.unwrap_or_default();
        Err(Error::Input(format!("the matrix's value {place} (from 0) is {value}; every value must be finite")))
    };
    check().map_err(|error| on_rank(comm, error))
}
