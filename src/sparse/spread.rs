//! Spreading the rows that rank 0 holds over all ranks.

use bytemuck::Pod;
use halogrid_comm::{Comm, Result};
use halogrid_discretization::Placement;
use halogrid_linalg::arrays::{Checked, Pattern, check_values};
use halogrid_linalg::{Arrays, Matrix};
use halogrid_mesh::split_links;

use super::{ensure_length, joined_on_root};

/// Where the caller's rows and entries went. Only rank 0 has these lists, one for each rank.
pub(super) struct Spread {
    comm: Comm,
    rows: Vec<Vec<u32>>,
    entries: Vec<Vec<u32>>,
}

impl Spread {
    /// METIS splits the graph of the blocks. In each part, rows keep their order.
    pub(super) fn new(whole: &Checked, values: &[f64]) -> Result<(Self, (Pattern, Matrix))> {
        let (comm, size) = (whole.layout.comm(), whole.layout.owned_len());
        // The solver can find nodes only if they stay whole.
        let block = if whole.block_size > 1 { whole.block_size } else { whole.likely_block_size(values) };
        let links = |row| whole.entries(row).map(move |entry| [row / block, whole.column(entry) as usize / block]);
        let mut rows = vec![Vec::new(); comm.size()];
        if comm.is_root() {
            let owners = split_links(size / block, (0..size).flat_map(links), comm.size())?;
            (0..size).for_each(|row| rows[owners[row / block] as usize].push(row as u32));
        }
        let entries_of = |&row: &u32| whole.entries(row as usize).map(|entry| entry as u32);
        let entries = rows.iter().map(|rows| rows.iter().flat_map(entries_of).collect()).collect();
        let spread = Self { comm: comm.clone(), rows, entries };

        let mut new_ids = vec![0; size];
        spread.rows.iter().flatten().zip(0_u32..).for_each(|(&row, id)| new_ids[row as usize] = id);
        let lengths = spread.deal(&spread.rows, |row| whole.entries(row).count() as u32)?;
        let ends = lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        let offsets = Vec::from_iter([0].into_iter().chain(ends));
        let columns = spread.deal(&spread.entries, |entry| new_ids[whole.column(entry) as usize])?;
        let values = spread.deal(&spread.entries, |entry| values[entry])?;
        let user_rows = spread.deal(&spread.rows, |row| row as u64)?;
        let (pattern, matrix) = Pattern::new(Arrays::csr(&offsets, &columns, &values).checked(comm)?, &values)?;
        Ok((spread, (pattern, matrix.renumbered_from(user_rows.into()))))
    }

    /// Gives each rank the `value` of each item on its list.
    fn deal<T: Pod>(&self, lists: &[Vec<u32>], value: impl Fn(usize) -> T) -> Result<Vec<T>> {
        if !self.comm.is_root() {
            return self.comm.receive_vec(0);
        }
        let part = |rank: usize| Vec::from_iter(lists[rank].iter().map(|&item| value(item as usize)));
        (1..self.comm.size()).try_for_each(|rank| self.comm.send_slice(rank, &part(rank)))?;
        Ok(part(0))
    }

    /// This rank's part of the matrix's new values.
    pub(super) fn values(&self, values: &[f64]) -> Result<Vec<f64>> {
        check_values(&self.comm, &values.to_vec().into(), self.entries.iter().map(Vec::len).sum())?;
        self.deal(&self.entries, |entry| values[entry])
    }
}

impl Placement for Spread {
    fn scatter(&self, what: &str, whole: &[f64]) -> Result<Vec<f64>> {
        ensure_length(&self.comm, self.rows.iter().map(Vec::len).sum(), what, whole)?;
        self.deal(&self.rows, |row| whole[row])
    }

    fn gather(&self, part: &[f64]) -> Result<Vec<f64>> {
        let joined = joined_on_root(&self.comm, part)?;
        let mut whole = vec![0.0; joined.len()];
        self.rows.iter().flatten().zip(joined).for_each(|(&row, value)| whole[row as usize] = value);
        Ok(whole)
    }
}
