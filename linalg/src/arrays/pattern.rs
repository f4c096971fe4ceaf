//! From a caller's entries to sorted rows without repeats, and the same way again for new values.

use halogrid_comm::{Comm, Error, Halo, Layout, Result, ensure_input};
use rayon::prelude::*;

use super::ops::{ArrayOps, Blocks, Sorted, Sources};
use super::{Arrays, Checked, on_rank};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, Memory};
use crate::cpu::CHUNK;
use crate::matrix::slot_in;
use crate::{Cpu, Csr, Matrix};

/// How a caller's values become those of a matrix.
pub struct Pattern {
    /// The number of the caller's values.
    pub(super) given: usize,
    /// `None` if the caller's values are in the matrix's order already.
    pub(super) sources: Option<Sources>,
}

impl Matrix {
    /// The square matrix on the CPU in which each rank owns the rows that it gives. Collective.
    pub fn from_arrays(comm: &Comm, arrays: &Arrays) -> Result<Self> {
        Ok(Pattern::new(arrays.checked(comm)?, arrays.values)?.1)
    }

    /// Like [`Matrix::from_arrays`], for a matrix whose `columns` have a layout of their own. Collective.
    pub fn rectangular(arrays: &Arrays, columns: &Layout) -> Result<Self> {
        let checked = arrays.checked_within(columns.comm(), Some(columns))?;
        Ok(Pattern::new(checked, arrays.values)?.1)
    }
}

impl Pattern {
    /// The pattern, and the matrix with these values.
    pub fn new(arrays: Checked, values: &[f64]) -> Result<(Self, Matrix)> {
        let Checked { ref layout, column_layout, offsets, order, columns, .. } = arrays;
        let owned = column_layout.owned();
        let ids = (0..values.len()).into_par_iter().with_min_len(CHUNK).map(|entry| columns.get(entry) as u64);
        let owns_all = column_layout.owned_len() as u64 == column_layout.global_len();
        let ghosts = if owns_all { Vec::new() } else { ids.filter(|id| !owned.contains(id)).collect() };
        let (halo, offsets) = (Halo::covering(&column_layout, ghosts)?, offsets.into());
        // Nearly all columns are owned, and this spares them a call.
        let slot = |id: u64| if owned.contains(&id) { (id - owned.start) as u32 } else { slot_in(&halo, id) };
        let Some(order) = order else {
            let rows = [offsets, columns.mapped(slot).into()];
            return Self::of_rows(&Device::cpu(), layout, halo, rows, Blocks::NONE, Cpu.upload(values)?);
        };
        let entries = order.par_iter().with_min_len(CHUNK).map(|&entry| entry as usize);
        let slots = entries.clone().map(|entry| slot(columns.get(entry) as u64)).collect();
        // Entries that came column by column, or as a sorted triangle with its mirror image, are in order now.
        if Cpu.rows_ascend(&offsets, &slots)? {
            let ordered = entries.map(|entry| values[entry]).collect();
            let local = Csr { offsets, columns: slots, values: ordered, column_count: halo.slots() };
            let sources = Some(Sources { places: order.into(), starts: None });
            return Ok((Self { given: values.len(), sources }, Matrix::new(layout, halo, local)));
        }
        let mut sorted = Cpu.sort_rows(&offsets, &slots, Blocks::NONE)?;
        drop(slots);
        sorted.sources.places.par_iter_mut().for_each(|place| *place = order[*place as usize]);
        Self::of_sorted(&Device::cpu(), layout, halo, sorted, &Cpu.upload(values)?)
    }

    /// From valid offsets and the slots of blocks; `rows` and `halo` count single rows.
    pub(super) fn of_rows(
        device: &Device,
        rows: &Layout,
        halo: Halo,
        [offsets, slots]: [Buffer<u32>; 2],
        blocks: Blocks,
        values: Buffer<f64>,
    ) -> Result<(Self, Matrix)> {
        if blocks.size > 1 || blocks.has_diagonal || !device.rows_ascend(&offsets, &slots)? {
            return Self::of_sorted(device, rows, halo, device.sort_rows(&offsets, &slots, blocks)?, &values);
        }
        let pattern = Self { given: values.len(), sources: None };
        let local = Csr { offsets, columns: slots, values, column_count: halo.slots() };
        Ok((pattern, Matrix::new(rows, halo, local)))
    }

    fn of_sorted(
        device: &Device,
        rows: &Layout,
        halo: Halo,
        Sorted { offsets, columns, sources }: Sorted,
        values: &Buffer<f64>,
    ) -> Result<(Self, Matrix)> {
        let local = Csr { offsets, columns, values: device.sum_sources(&sources, values)?, column_count: halo.slots() };
        Ok((Self { given: values.len(), sources: Some(sources) }, Matrix::new(rows, halo, local)))
    }

    /// The matrix that was made with this pattern, with new values in the caller's order.
    pub fn refilled(&self, matrix: &Matrix, values: Buffer<f64>) -> Result<Matrix> {
        let device = matrix.device();
        matrix.comm().together(|| check_values(matrix.comm(), &values, self.given))?;
        matrix.with_values(match &self.sources {
            Some(sources) => device.sum_sources(sources, &values)?,
            None => values,
        })
    }
}

/// Refuses values that are not `count` finite numbers.
pub fn check_values(comm: &Comm, values: &Buffer<f64>, count: usize) -> Result<()> {
    let check = || {
        ensure_input!(values.len() == count, "there are {} new values for {count} entries", values.len());
        if values.device().largest(values)?.is_finite() {
            return Ok(());
        }
        let fault = values.download()?.into_iter().enumerate().find(|(_, value)| !value.is_finite());
        let (place, value) = fault.unwrap_or_default();
        Err(Error::Input(format!("the matrix's value {place} (from 0) is {value}; every value must be finite")))
    };
    check().map_err(|error| on_rank(comm, error))
}
