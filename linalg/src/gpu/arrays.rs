//! Operations on a caller's arrays; see `kernels/arrays.cu`.

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, launch, per_item};

use super::program::Program::Arrays;
use super::scan;
use crate::arrays::{ArrayOps, Blocks, ColumnMap, Columns, Sorted, Sources};
use crate::backend::{Buffer, Memory};

impl ArrayOps for Gpu {
    fn offsets_are_sound(&self, offsets: &Buffer<u32>, entries: usize) -> Result<bool> {
        let (rows, mut fault) = (offsets.len() - 1, self.zeros::<u32>(1)?);
        launch!(self, Arrays, per_item(rows + 1); check_offsets(rows, offsets, entries, &mut fault))?;
        Ok(fault.download()? == [0])
    }

    fn slots(&self, Columns { words, is_wide }: &Columns, known: &ColumnMap) -> Result<(Buffer<u32>, Vec<i64>)> {
        let (entries, ColumnMap { range, listed }) = (words.len() >> u8::from(*is_wide), known);
        let (ids, id_slots): (Vec<_>, Vec<_>) = listed.iter().copied().unzip();
        let (mut slots, mut missing) = (self.unset(entries)?, self.zeros::<u32>(1)?);
        launch!(self, Arrays, per_item(entries); find_slots(
            entries, words, is_wide, range.start, range.end - range.start,
            listed.len(), self.upload(&ids)?, self.upload(&id_slots)?, &mut slots, &mut missing,
        ))?;
        let mut list = self.unset(missing.download()?[0] as usize)?;
        if !list.is_empty() {
            launch!(self, Arrays, per_item(entries); list_missing(
                entries, words, is_wide, &slots, &mut missing, &mut list,
            ))?;
        }
        Ok((slots, list.download()?))
    }

    fn rows_ascend(&self, offsets: &Buffer<u32>, slots: &Buffer<u32>) -> Result<bool> {
        let (rows, mut fault) = (offsets.len() - 1, self.zeros::<u32>(1)?);
        launch!(self, Arrays, per_item(rows); check_order(rows, offsets, slots, &mut fault))?;
        Ok(fault.download()? == [0])
    }

    fn sort_rows(&self, offsets: &Buffer<u32>, slots: &Buffer<u32>, blocks: Blocks) -> Result<Sorted> {
        let (Blocks { size, has_diagonal, is_transposed }, nodes, entries) = (blocks, offsets.len() - 1, slots.len());
        let (rows, values) = (nodes * size, (entries + usize::from(has_diagonal) * nodes) * size * size);
        let (mut keys, mut counts) = (self.unset::<u64>(values)?, self.unset(rows)?);
        launch!(self, Arrays, per_item(rows); sort_keys(
            rows, size, has_diagonal, offsets, is_transposed, entries, slots, &mut keys, &mut counts,
        ))?;
        let merged = scan(self, &counts)?;
        let (mut columns, mut places) = (self.unset(merged.total as usize)?, self.unset(values)?);
        let mut starts = (columns.len() < values).then(|| self.unset(columns.len() + 1)).transpose()?;
        launch!(self, Arrays, per_item(rows); merge_keys(
            rows, size, has_diagonal, offsets, &keys, &merged.offsets, &mut columns, &mut places, &mut starts,
        ))?;
        Ok(Sorted { offsets: merged.offsets, columns, sources: Sources { places, starts } })
    }

    fn sum_sources(&self, Sources { places, starts }: &Sources, given: &Buffer<f64>) -> Result<Buffer<f64>> {
        let entries = starts.as_ref().map_or(places.len(), |starts| starts.len() - 1);
        let mut values = self.unset(entries)?;
        launch!(self, Arrays, per_item(entries); sum_sources(entries, places, starts, given, &mut values))?;
        Ok(values)
    }

    fn component(&self, x: &Buffer<f64>, width: usize, k: usize) -> Result<Buffer<f64>> {
        let (nodes, mut component) = (x.len() / width, self.unset(x.len() / width)?);
        launch!(self, Arrays, per_item(nodes); take_component(nodes, width, k, x, &mut component))?;
        Ok(component)
    }
}
