//! A caller's CSR or COO arrays: checking them, and making a [`Matrix`](crate::Matrix) of them.

mod block_size;
mod blocks;
mod components;
mod coordinates;
mod incidence;
mod indices;
mod ops;
mod pattern;
mod properties;
mod resident;

use halogrid_comm::{Comm, Error, Layout, Result, Scalar, ensure_input};
use rayon::prelude::*;

use self::coordinates::sort_by_row;
pub use self::indices::Index;
use self::indices::Indices;
pub use self::ops::{ArrayOps, Blocks, ColumnMap, Columns, Sorted, Sources};
pub use self::pattern::{Pattern, check_values};
pub use self::properties::{backward_error, is_diagonally_dominant, symmetry};
pub use self::resident::{Compressed, has_no_entries};
use crate::checked_entries;
use crate::cpu::{CHUNK, tabulate};

/// Borrowed arrays that hold a rank's rows of a square matrix. Indices count from 0 and are global.
///
/// The rows of rank 0 come first, then those of rank 1, and so on; a rank may have none. Entries
/// may come in any order, and those in the same place are added up. Values are `f64`, or for a
/// `SparseMatrix` also `Complex64`.
#[derive(Clone, Copy)]
#[must_use]
pub struct Arrays<'a, T = f64> {
    rows: RowArray<'a>,
    columns: Indices<'a>,
    values: &'a [T],
    block_size: usize,
}

#[derive(Clone, Copy)]
enum RowArray<'a> {
    Offsets(Indices<'a>),
    OfEntries { count: usize, rows: Indices<'a> },
}

impl<'a, T: Scalar> Arrays<'a, T> {
    /// Compressed rows: this rank's row `i` has the entries `offsets[i]..offsets[i + 1]`.
    pub fn csr<O: Index, C: Index>(offsets: &'a [O], columns: &'a [C], values: &'a [T]) -> Self {
        Self { rows: RowArray::Offsets(O::wrap(offsets)), columns: C::wrap(columns), values, block_size: 1 }
    }

    /// Coordinates: entry `k` is in `rows[k]`, which is one of this rank's `row_count` rows.
    pub fn coo<I: Index>(row_count: usize, rows: &'a [I], columns: &'a [I], values: &'a [T]) -> Self {
        let rows = RowArray::OfEntries { count: row_count, rows: I::wrap(rows) };
        Self { rows, columns: I::wrap(columns), values, block_size: 1 }
    }

    /// Says that each `block_size` consecutive rows belong to one node, like its displacements.
    /// The arrays still list single entries.
    pub fn block_size(self, block_size: usize) -> Self {
        Self { block_size, ..self }
    }

    /// The values, in the caller's order.
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// The same pattern with other values, which may be of the other type.
    pub fn with_values<U: Scalar>(self, values: &'a [U]) -> Arrays<'a, U> {
        Arrays { rows: self.rows, columns: self.columns, values, block_size: self.block_size }
    }
}

impl<'a> Arrays<'a> {
    /// No rows, for a rank that leaves the matrix to others.
    pub fn none() -> Self {
        Self::csr::<u32, u32>(&[], &[], &[])
    }

    /// Checks all of the arrays, and groups the entries by row. Collective.
    pub fn checked(&self, comm: &Comm) -> Result<Checked<'a>> {
        self.checked_within(comm, None)
    }

    /// Without a layout of the columns, the matrix is square.
    fn checked_within(&self, comm: &Comm, columns: Option<&Layout>) -> Result<Checked<'a>> {
        comm.together(|| {
            let count = match self.rows {
                RowArray::Offsets(offsets) => offsets.len().saturating_sub(1),
                RowArray::OfEntries { count, .. } => count,
            };
            let layout = Layout::new(comm, count)?;
            let block_size = comm.all_reduce(self.block_size, Ord::max)?;
            self.group(columns.unwrap_or(&layout).clone(), layout, block_size).map_err(|error| on_rank(comm, error))
        })
    }

    fn group(&self, column_layout: Layout, layout: Layout, block_size: usize) -> Result<Checked<'a>> {
        let Self { columns, values, .. } = *self;
        let (size, count, entries) =
            (column_layout.global_len(), layout.owned_len(), checked_entries(values.len() as u64)?);
        ensure_input!(size > 0, "the matrix has no rows");
        ensure_input!(
            count == 0 || (self.block_size == block_size && count.checked_rem(block_size) == Some(0)),
            "{count} rows are no whole number of blocks of {block_size}; give all ranks the same block size"
        );
        ensure_input!(columns.len() == entries, "there are {} columns for {entries} values", columns.len());
        let (offsets, order) = match self.rows {
            RowArray::Offsets(offsets) => (checked_offsets(offsets, entries)?, None),
            RowArray::OfEntries { rows, .. } => sort_by_row(rows, entries, layout.owned())?,
        };
        let checked = Checked { layout, column_layout, block_size, offsets, order, columns };

        // The fault is only sought, row by row, once a faster pass has shown that there is one.
        let is_sound = |(chunk, values): (usize, &[f64])| {
            let are_finite = values.iter().fold(true, |all, value| all & value.is_finite());
            are_finite && columns.are_within(chunk * CHUNK..chunk * CHUNK + values.len(), &(0..size))
        };
        if values.par_chunks(CHUNK).enumerate().all(is_sound) {
            return Ok(checked);
        }
        let is_bad = |entry: usize| columns.get(entry) as u64 >= size || !values[entry].is_finite();
        let bad_in = |row| checked.entries(row).find(|&entry| is_bad(entry)).map(|entry| (row, entry));
        let Some((row, entry)) = (0..count).into_par_iter().find_map_first(bad_in) else { return Ok(checked) };
        let (row, column, value) = (checked.layout.owned().start + row as u64, columns.get(entry), values[entry]);
        Err(Error::Input(match column as u64 >= size {
            true => format!(
                "entry {entry}, in row {row}, has the column {column}, but the matrix has {size} columns; \
                 columns are global, and all indices count from 0"
            ),
            false => format!("entry {entry}, in row {row} and column {column} (from 0), is {value}; it must be finite"),
        }))
    }
}

/// Adds this rank's number to an input error, if there are several ranks.
pub fn on_rank(comm: &Comm, error: Error) -> Error {
    match error {
        Error::Input(fault) if comm.size() > 1 => Error::Input(format!("on rank {}, {fault}", comm.rank())),
        _ => error,
    }
}

fn checked_offsets(offsets: Indices, entries: usize) -> Result<Vec<u32>> {
    let last = offsets.len().saturating_sub(1);
    let offset = |row| if offsets.len() == 0 { 0 } else { offsets.get(row) };
    ensure_input!(offset(0) == 0, "the row offsets begin with {}; each rank's must begin with 0", offset(0));
    if let Some(row) = (0..last).into_par_iter().with_min_len(CHUNK).find_first(|&row| offset(row) > offset(row + 1)) {
        let (start, end) = (offset(row), offset(row + 1));
        return Err(Error::Input(format!(
            "the row offsets fall from {start} to {end} after offset {row}; they must not fall"
        )));
    }
    ensure_input!(
        offset(last) == entries as i64,
        "the row offsets end with {}, but there are {entries} values; give one offset more than there are rows",
        offset(last)
    );
    Ok(tabulate(last + 1, |row| offset(row) as u32))
}

/// The entries of valid [`Arrays`], grouped by row.
pub struct Checked<'a> {
    /// Which rank gave which rows.
    pub layout: Layout,
    column_layout: Layout,
    /// The same on all ranks.
    pub block_size: usize,
    offsets: Vec<u32>,
    /// The permutation that groups the caller's entries by row; `None` if they are grouped already.
    order: Option<Vec<u32>>,
    columns: Indices<'a>,
}

impl Checked<'_> {
    /// Where the entries of one of this rank's rows are in the caller's arrays.
    #[inline]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let places = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        places.map(|place| self.order.as_ref().map_or(place, |order| order[place] as usize))
    }

    /// An entry's global column.
    #[inline]
    pub fn column(&self, entry: usize) -> u64 {
        self.columns.get(entry) as u64
    }
}
