//! Products and transposes across ranks. The device does the bulk; only the rows at a rank's
//! border pass through the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use halogrid_comm::{Comm, Halo, Layout, Result};

use super::rows::{GlobalRows, with_slots};
use super::{Matrix, slot_in};
use crate::backend::prelude::*;
use crate::backend::{Energies, Order};
use crate::cpu::blocks::{Block, join};
use crate::csr::Csr;

/// A matrix's own rows followed by some rows of other ranks, and the numbering of their columns.
struct Extended {
    /// `None` where there are no such rows, which saves a copy.
    rows: Option<Csr>,
    columns: Halo,
}

impl Matrix {
    /// Downloads the given rows.
    pub(crate) fn pick_rows(&self, rows: &[u32]) -> Result<GlobalRows> {
        GlobalRows::download(&self.selected(rows)?, &self.columns)
    }

    /// The given rows, which may repeat.
    fn selected(&self, rows: &[u32]) -> Result<Csr> {
        if rows.is_empty() {
            return Csr::from_rows::<[_; 0]>([], self.local.column_count);
        }
        let selection = Csr::from_rows(rows.iter().map(|&row| [(row, 1.0)]), self.local.rows())?;
        self.device.multiply(&selection.upload(&self.device)?, &self.local, 1, Order::Sorted)
    }

    /// The rows that have ghost columns.
    pub(crate) fn border_rows(&self) -> Result<Vec<u32>> {
        if self.columns.ghosts().is_empty() {
            return Ok(Vec::new());
        }
        self.device.rows_with_ghosts(&self.local, self.column_layout().owned_len())
    }

    fn extended_by(&self, rows: &GlobalRows) -> Result<Extended> {
        let (rows, columns) = with_slots(rows, &self.columns)?;
        Ok(Extended { rows: rows.map(|rows| self.local.with_rows(&rows)).transpose()?, columns })
    }

    /// Adds the rows that are ghosts of `halo`.
    fn extended_over(&self, halo: &Halo) -> Result<Extended> {
        self.extended_by(&self.pick_rows(halo.shared())?.exchange(halo)?)
    }

    /// `(self ⊗ I) · right`, with an identity of size `width`.
    pub(crate) fn multiply(&self, right: &Self, width: usize, order: Order) -> Result<Self> {
        let right_rows = widened(&self.columns, width)?;
        let extended = right.extended_over(&right_rows)?;
        let (rows, sizes) = (extended.rows.as_ref().unwrap_or(&right.local), self.nodes_with(right));
        let local = match (sizes, width) {
            ([1, 1, 1], _) | (_, 2..) => self.device.multiply(&self.local, rows, width, order)?,
            _ => self.device.multiply_blocks(&self.local, rows, sizes)?,
        };
        let layout = Layout::new(self.comm(), local.rows())?;
        Ok(Self { nodes: [sizes[0], sizes[2]], ..Self::new(&layout, extended.columns, local) })
    }

    /// The sizes of the nodes in `self · right`. Those of `right` hold for the columns of `self` too.
    fn nodes_with(&self, right: &Self) -> [usize; 3] {
        [self.nodes[0], right.nodes[0], right.nodes[1]]
    }

    /// Gives `left · right` its values anew. Both have the patterns and halos that it was made from, in this `order`.
    pub(crate) fn refill(&mut self, left: &Self, right: &Self, order: Order) -> Result<()> {
        let extended = right.extended_over(&left.columns)?;
        let local = Arc::get_mut(&mut self.local).expect("a product is not shared");
        let rows = extended.rows.as_ref().unwrap_or(&right.local);
        self.device.refill(&left.local, rows, left.nodes_with(right), order, local)
    }

    /// The number of entries on all ranks.
    pub(crate) fn global_entries(&self) -> Result<f64> {
        self.comm().sum(self.local.entries() as f64)
    }

    /// `Pᵀ (self ⊗ I) P`, given `P` and its transpose. Of `(self ⊗ I) P`, only the rows that other ranks
    /// need are formed here.
    pub fn galerkin(&self, transposed: &Self, prolongation: &Self, width: usize) -> Result<Self> {
        let extended = prolongation.extended_over(&widened(&self.columns, width)?)?;
        let p = extended.rows.as_ref().unwrap_or(&prolongation.local);
        // Each row of `self` that is asked for gives `width` rows, of which one is the answer.
        let asked = transposed.columns.shared();
        let mut border = GlobalRows::default();
        if !asked.is_empty() {
            let selected = self.selected(&Vec::from_iter(asked.iter().map(|slot| slot / width as u32)))?;
            let all =
                GlobalRows::download(&self.device.multiply(&selected, p, width, Order::Sorted)?, &extended.columns)?;
            asked.iter().enumerate().for_each(|(k, &slot)| border.push_row(all.row(width * k + slot as usize % width)));
        }
        let (ghosts, columns) = with_slots(&border.exchange(&transposed.columns)?, &extended.columns)?;
        let factors = [&*transposed.local, &self.local, p];
        let local = self.device.triple_product(factors, ghosts.as_ref(), width, prolongation.nodes)?;
        Ok(Self::new(&transposed.rows, columns, local))
    }

    /// The border rows go to the owners of their columns, who transpose them with their own.
    pub fn transpose(&self) -> Result<Self> {
        let (layout, border) = (self.column_layout(), self.border_rows()?);
        let (picked, mut outgoing) = (self.pick_rows(&border)?, BTreeMap::<usize, Vec<[u64; 3]>>::new());
        for (k, &row) in border.iter().enumerate() {
            for (column, value) in picked.row(k).filter(|(column, _)| !layout.owned().contains(column)) {
                let entry = [self.rows.owned().start + u64::from(row), column, value.to_bits()];
                outgoing.entry(layout.owner(column)).or_default().push(entry);
            }
        }
        let (mut ids, mut rows) = (Vec::new(), GlobalRows::default());
        for (_, entries) in self.comm().exchange(outgoing.into_iter().collect())? {
            for row in entries.chunk_by(|a, b| a[0] == b[0]) {
                ids.push(row[0][0]);
                rows.push_row(row.iter().map(|&[_, column, bits]| (column, f64::from_bits(bits))));
            }
        }
        let extended = self.extended_by(&rows)?;
        let all_rows = extended.rows.as_ref().unwrap_or(&self.local);
        let local = self.device.transpose_blocks(all_rows, layout.owned_len(), self.nodes)?;
        Ok(Self { nodes: [self.nodes[1], self.nodes[0]], ..Self::new(layout, Halo::covering(&self.rows, ids)?, local) })
    }

    /// Moves each entry `(width · i + k, j)` to `(i, width · j + k)`.
    pub(crate) fn interleave(&self, width: usize) -> Result<Self> {
        let local = self.device.interleave(&self.local, width)?;
        Ok(Self::new(&Layout::new(self.comm(), local.rows())?, widened(&self.columns, width)?, local))
    }

    /// The diagonal of `Cᵀ · self · C`, given `Cᵀ`.
    pub(crate) fn energies(&self, transposed: &Self) -> Result<Energies> {
        let extended = self.extended_over(&transposed.columns)?;
        // A ghost that no row names, not even its own, gets a column that matches no entry.
        let columns =
            Halo::covering(self.column_layout(), [extended.columns.ghosts(), transposed.columns.ghosts()].concat())?;
        let ghost_columns = Vec::from_iter(transposed.columns.ghosts().iter().map(|&id| slot_in(&columns, id)));
        let rows = extended.rows.map(|rows| Csr { column_count: columns.slots(), ..rows });
        self.device.energies(
            &transposed.local,
            rows.as_ref().unwrap_or(&self.local),
            &self.device.upload(&ghost_columns)?,
        )
    }

    /// `self + shift · diag(self)`.
    pub fn shifted(&self, shift: f64) -> Result<Self> {
        let no_rows = Csr::from_rows::<[_; 0]>([], self.local.column_count)?;
        let mut local = self.local.with_rows(&no_rows)?;
        self.device.scale_diagonal(&mut local, 1.0 + shift)?;
        Ok(Self::new(&self.rows, self.columns.clone(), local))
    }

    /// A small matrix as one that rank 0 holds alone. The other ranks get an empty one.
    pub(crate) fn gathered(&self) -> Result<Self> {
        let (comm, alone) = (self.comm(), Comm::alone());
        let (local, mut own, mut entries) = (self.local.download()?, Block::default(), Vec::new());
        for row in 0..local.rows() {
            entries.extend(local.row(row).map(|(slot, value)| (self.columns.id(slot as u32) as u32, value)));
            own.push_sorted(&mut entries);
        }
        let blocks = comm.together(|| {
            if local.rows() > 0 {
                comm.send_slice(0, &own.ends)?;
                comm.send_slice(0, &own.columns)?;
                comm.send_slice(0, &own.values)?;
            }
            let senders = (0..comm.size()).filter(|&rank| comm.is_root() && !self.rows.range_of(rank).is_empty());
            let receive = |rank| {
                let (ends, columns) = (comm.receive_vec(rank)?, comm.receive_vec(rank)?);
                Ok(Block { ends, columns, values: comm.receive_vec(rank)? })
            };
            senders.map(receive).collect()
        })?;
        let whole = join(blocks, if comm.is_root() { self.column_layout().global_len() as usize } else { 0 })?;
        let (rows, columns) = (Layout::new(&alone, whole.rows())?, Layout::new(&alone, whole.column_count)?);
        Self::new(&rows, Halo::covering(&columns, [])?, whole).upload(&self.device)
    }
}

/// The halo that has the ids `width · i + k` for each id `i`, in the same order.
fn widened(halo: &Halo, width: usize) -> Result<Halo> {
    if width == 1 {
        return Ok(halo.clone());
    }
    let layout = Layout::new(halo.layout().comm(), width * halo.layout().owned_len())?;
    let width = width as u64;
    Halo::covering(&layout, halo.ghosts().iter().flat_map(|id| width * id..width * (id + 1)))
}

#[cfg(test)]
mod tests {
    use halogrid_comm::Launch;

    use super::*;

    /// A third of these small integers are not zero, so sums are exact and rows reach all ranks.
    fn entry(seed: u64, i: u64, j: u64) -> f64 {
        let mut random = fastrand::Rng::with_seed(seed << 32 | i << 16 | j);
        if random.u8(..3) == 0 { random.i8(-4..5).into() } else { 0.0 }
    }

    fn random(seed: u64, rows: &Layout, columns: &Layout) -> Result<Matrix> {
        Matrix::from_fn(rows, columns, |row, entries| {
            let all = (0..columns.global_len()).map(|j| (j, entry(seed, rows.owned().start + row as u64, j)));
            entries.extend(all.filter(|entry| entry.1 != 0.0));
        })
    }

    #[test]
    fn a_galerkin_product_is_exact_on_any_ranks() -> Result<()> {
        for (ranks, width) in [(1, 1), (1, 3), (2, 1), (5, 1), (5, 3)] {
            Launch::new().ranks(ranks).run(|comm| {
                let (nodes, coarse) = ([7, 4, 0, 1, 5][comm.rank()], Layout::new(comm, [3, 0, 2, 1, 2][comm.rank()])?);
                let (nodes, fine) = (Layout::new(comm, nodes)?, Layout::new(comm, width * nodes)?);
                let (a, p) = (random(1, &nodes, &nodes)?, random(2, &fine, &coarse)?);
                let product = a.galerkin(&p.transpose()?, &p, width)?;
                let (w, n) = (width as u64, nodes.global_len());
                for (row, r) in coarse.owned().enumerate() {
                    for c in 0..coarse.global_len() {
                        let pairs = (0..w * n).flat_map(|i| (0..n).map(move |j| (i, j)));
                        let terms =
                            pairs.map(|(i, j)| entry(2, i, r) * entry(1, i / w, j) * entry(2, w * j + i % w, c));
                        let found = product.row(row).find(|entry| entry.0 == c).map_or(0.0, |entry| entry.1);
                        assert_eq!(found, terms.sum::<f64>(), "({r}, {c}) of width {width} on {ranks} ranks");
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
