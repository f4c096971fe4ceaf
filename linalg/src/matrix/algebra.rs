//! Products and transposes across ranks. The device does the bulk; only the rows at a rank's
//! border pass through the host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use halogrid_comm::{Comm, Halo, Layout, Result};

use super::{Matrix, slot_in};
use crate::Cpu;
use crate::backend::{Backend, Energies, Order};
use crate::csr::Csr;

/// A row's `(global column, value)`.
type Entries = Vec<(u64, f64)>;

/// A matrix's own rows followed by some rows of other ranks, and the numbering of their columns.
struct Extended<B: Backend> {
    /// `None` where there are no such rows, which saves a copy.
    rows: Option<Csr<B>>,
    columns: Halo,
}

impl<B: Backend> Matrix<B> {
    /// Downloads the given rows.
    pub(crate) fn pick_rows(&self, rows: &[u32]) -> Result<Vec<Entries>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.with_global_columns(&self.selected(rows)?, &self.columns)
    }

    fn selected(&self, rows: &[u32]) -> Result<Csr<B>> {
        let selection = Csr::from_rows(rows.iter().map(|&row| [(row, 1.0)]), self.local.rows())?;
        self.backend.multiply(&selection.upload(&self.backend)?, &self.local, 1, Order::Sorted)
    }

    fn with_global_columns(&self, rows: &Csr<B>, columns: &Halo) -> Result<Vec<Entries>> {
        let rows = rows.download(&self.backend)?;
        let entries = |row| rows.row(row).map(|(slot, value)| (columns.id(slot as u32), value)).collect();
        Ok((0..rows.rows()).map(entries).collect())
    }

    /// The rows that have ghost columns.
    pub(crate) fn border_rows(&self) -> Result<Vec<u32>> {
        if self.columns.ghosts().is_empty() {
            return Ok(Vec::new());
        }
        self.backend.rows_with_ghosts(&self.local, self.column_layout().owned_len())
    }

    fn extended_by(&self, rows: Vec<Entries>) -> Result<Extended<B>> {
        let (rows, columns) = with_slots(rows, &self.columns)?;
        Ok(Extended { rows: rows.map(|rows| self.local.with_rows(&self.backend, &rows)).transpose()?, columns })
    }

    /// Adds the rows that are ghosts of `halo`.
    fn extended_over(&self, halo: &Halo) -> Result<Extended<B>> {
        let picked = self.pick_rows(halo.shared())?;
        let by_slot: BTreeMap<usize, _> = halo.shared().iter().map(|&slot| slot as usize).zip(&picked).collect();
        self.extended_by(halo.fetch(|slot| by_slot[&slot].clone())?)
    }

    /// `(self ⊗ I) · right`, with an identity of size `width`.
    pub(crate) fn multiply(&self, right: &Self, width: usize, order: Order) -> Result<Self> {
        let right_rows = widened(&self.columns, width)?;
        let extended = right.extended_over(&right_rows)?;
        let local = self.backend.multiply(&self.local, extended.rows.as_ref().unwrap_or(&right.local), width, order)?;
        Ok(Self::new(&self.backend, &Layout::new(self.comm(), local.rows())?, extended.columns, local))
    }

    /// Gives `left · right`, whose `longest` row is known, its values anew. Both have the patterns and
    /// halos that it was made from.
    pub(crate) fn refill(&mut self, left: &Self, right: &Self, longest: usize) -> Result<()> {
        let extended = right.extended_over(&left.columns)?;
        let local = Arc::get_mut(&mut self.local).expect("a product is not shared");
        self.backend.refill(&left.local, extended.rows.as_ref().unwrap_or(&right.local), local, longest)
    }

    /// The number of entries on all ranks.
    pub(crate) fn global_entries(&self) -> Result<f64> {
        self.comm().sum(self.local.entries() as f64)
    }

    /// `Pᵀ (self ⊗ I) P`, given `P` and its transpose. Of `(self ⊗ I) P`, only the rows that other ranks
    /// need are formed here.
    #[doc(hidden)]
    pub fn galerkin(&self, transposed: &Self, prolongation: &Self, width: usize) -> Result<Self> {
        let extended = prolongation.extended_over(&widened(&self.columns, width)?)?;
        let p = extended.rows.as_ref().unwrap_or(&prolongation.local);
        let shared = transposed.columns.shared().iter().map(|slot| slot / width as u32);
        let (shared, mut border) = (Vec::from_iter(BTreeSet::from_iter(shared)), Vec::new());
        if !shared.is_empty() {
            let rows = self.backend.multiply(&self.selected(&shared)?, p, width, Order::Sorted)?;
            border = self.with_global_columns(&rows, &extended.columns)?;
        }
        let place = |slot: usize| width * shared.partition_point(|&row| (row as usize) < slot / width) + slot % width;
        let ghosts = transposed.columns.fetch(|slot| border[place(slot)].clone())?;
        let (ghosts, columns) = with_slots(ghosts, &extended.columns)?;
        let local = self.backend.triple_product([&transposed.local, &self.local, p], ghosts.as_ref(), width)?;
        Ok(Self::new(&self.backend, &transposed.rows, columns, local))
    }

    /// The border rows go to the owners of their columns, who transpose them with their own.
    #[doc(hidden)]
    pub fn transpose(&self) -> Result<Self> {
        let (layout, border) = (self.column_layout(), self.border_rows()?);
        let mut outgoing = BTreeMap::<usize, Vec<(u64, Entries)>>::new();
        for (&row, entries) in border.iter().zip(self.pick_rows(&border)?) {
            let id = self.rows.owned().start + u64::from(row);
            for entry in entries.into_iter().filter(|(column, _)| !layout.owned().contains(column)) {
                let rows = outgoing.entry(layout.owner(entry.0)).or_default();
                match rows.last_mut() {
                    Some((last, entries)) if *last == id => entries.push(entry),
                    _ => rows.push((id, vec![entry])),
                }
            }
        }
        let incoming = self.comm().exchange(outgoing.into_iter().collect())?;
        let (ids, rows): (Vec<u64>, _) = incoming.into_iter().flat_map(|(_, rows)| rows).unzip();
        let extended = self.extended_by(rows)?;
        let local = self.backend.transpose(extended.rows.as_ref().unwrap_or(&self.local), layout.owned_len())?;
        Ok(Self::new(&self.backend, layout, Halo::covering(&self.rows, ids)?, local))
    }

    /// Moves each entry `(width · i + k, j)` to `(i, width · j + k)`.
    pub(crate) fn interleave(&self, width: usize) -> Result<Self> {
        let local = self.backend.interleave(&self.local, width)?;
        Ok(Self::new(&self.backend, &Layout::new(self.comm(), local.rows())?, widened(&self.columns, width)?, local))
    }

    /// The diagonal of `Cᵀ · self · C`, given `Cᵀ`.
    pub(crate) fn energies(&self, transposed: &Self) -> Result<Energies<B>> {
        let extended = self.extended_over(&transposed.columns)?;
        // A ghost that no row names, not even its own, gets a column that matches no entry.
        let columns =
            Halo::covering(self.column_layout(), [extended.columns.ghosts(), transposed.columns.ghosts()].concat())?;
        let ghost_columns = Vec::from_iter(transposed.columns.ghosts().iter().map(|&id| slot_in(&columns, id)));
        let rows = extended.rows.map(|rows| Csr { column_count: columns.slots(), ..rows });
        self.backend.energies(
            &transposed.local,
            rows.as_ref().unwrap_or(&self.local),
            &self.backend.upload(&ghost_columns)?,
        )
    }

    /// `self + shift · diag(self)`.
    #[doc(hidden)]
    pub fn shifted(&self, shift: f64) -> Result<Self> {
        let no_rows = Csr::from_rows::<[_; 0]>([], self.local.column_count)?;
        let mut local = self.local.with_rows(&self.backend, &no_rows)?;
        self.backend.scale_diagonal(&mut local, 1.0 + shift)?;
        Ok(Self::new(&self.backend, &self.rows, self.columns.clone(), local))
    }

    /// All rows of a small square matrix, as a matrix that this rank holds alone.
    pub(crate) fn gathered(&self) -> Result<Self> {
        let rows = self.comm().all_gather(self.with_global_columns(&self.local, &self.columns)?)?;
        let layout = Layout::new(&Comm::alone(), rows.len())?;
        Matrix::from_fn(&layout, &layout, |row, entries| entries.extend(&rows[row]))?.upload(&self.backend)
    }
}

/// Rows of other ranks, if there are any, and the `known` columns followed by their new ones.
fn with_slots(rows: Vec<Entries>, known: &Halo) -> Result<(Option<Csr<Cpu>>, Halo)> {
    let new_columns = rows.iter().flatten().map(|&(id, _)| id);
    let columns = Halo::covering(known.layout(), known.ghosts().iter().copied().chain(new_columns))?;
    if rows.is_empty() {
        return Ok((None, columns));
    }
    let rows = rows.iter().map(|row| row.iter().map(|&(id, value)| (slot_in(&columns, id), value)));
    Ok((Some(Csr::from_rows(rows, columns.slots())?), columns))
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
