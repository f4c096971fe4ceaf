//! Products and transposes across ranks. The device does the bulk; only the rows at a rank's
//! border pass through the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use halogrid_comm::{Comm, Halo, Layout, Result};

use super::{Matrix, slot_in};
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
        let selection = Csr::from_rows(rows.iter().map(|&row| [(row, 1.0)]), self.local.rows())?;
        let picked = self.backend.multiply(&selection.upload(&self.backend)?, &self.local, 1, Order::Sorted)?;
        Ok(self.with_global_columns(&picked.download(&self.backend)?))
    }

    fn with_global_columns(&self, rows: &Csr<crate::Cpu>) -> Vec<Entries> {
        let entries = |row| rows.row(row).map(|(slot, value)| (self.columns.id(slot as u32), value)).collect();
        (0..rows.rows()).map(entries).collect()
    }

    /// The rows that have ghost columns.
    pub(super) fn border_rows(&self) -> Result<Vec<u32>> {
        if self.columns.ghosts().is_empty() {
            return Ok(Vec::new());
        }
        self.backend.rows_with_ghosts(&self.local, self.column_layout().owned_len())
    }

    fn extended_by(&self, rows: Vec<Entries>) -> Result<Extended<B>> {
        let new_columns = rows.iter().flatten().map(|&(id, _)| id);
        let columns = Halo::covering(self.column_layout(), self.columns.ghosts().iter().copied().chain(new_columns))?;
        if rows.is_empty() {
            return Ok(Extended { rows: None, columns });
        }
        let rows = rows.iter().map(|row| row.iter().map(|&(id, value)| (slot_in(&columns, id), value)));
        let rows = self.local.with_rows(&self.backend, &Csr::from_rows(rows, columns.slots())?)?;
        Ok(Extended { rows: Some(rows), columns })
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

    /// `Pᵀ (self ⊗ I) P`, given `P` and its transpose.
    pub(crate) fn galerkin(&self, transposed: &Self, prolongation: &Self, width: usize) -> Result<Self> {
        if self.comm().size() == 1 {
            let factors = [transposed, self, prolongation].map(Self::local);
            let (local, columns) = (self.backend.triple_product(factors, width)?, prolongation.columns.clone());
            return Ok(Self::new(&self.backend, &transposed.rows, columns, local));
        }
        transposed.multiply(&self.multiply(prolongation, width, Order::Any)?, 1, Order::Sorted)
    }

    /// The border rows go to the owners of their columns, who transpose them with their own.
    pub(crate) fn transpose(&self) -> Result<Self> {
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
    pub(crate) fn shifted(&self, shift: f64) -> Result<Self> {
        let no_rows = Csr::from_rows::<[_; 0]>([], self.local.column_count)?;
        let mut local = self.local.with_rows(&self.backend, &no_rows)?;
        self.backend.scale_diagonal(&mut local, 1.0 + shift)?;
        Ok(Self::new(&self.backend, &self.rows, self.columns.clone(), local))
    }

    /// All rows of a small square matrix, as a matrix that this rank holds alone.
    pub(crate) fn gathered(&self) -> Result<Self> {
        let rows = self.comm().all_gather(self.with_global_columns(&self.local.download(&self.backend)?))?;
        let layout = Layout::new(&Comm::alone(), rows.len())?;
        Matrix::from_fn(&layout, &layout, |row, entries| entries.extend(&rows[row]))?.upload(&self.backend)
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
