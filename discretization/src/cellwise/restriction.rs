//! Where the cells of each batch find the coefficients of their reference basis.

use std::ops::Range;
use std::sync::Arc;

use halogrid_comm::{Layout, Result, ensure_input};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Cpu, Matrix, Rows};
use rayon::prelude::*;

use super::Batching;
use crate::cellwise::operator::{ABSENT, ElementRestriction, LANES, MAX_SLOTS, NEGATED, NOT_OWNER};
use crate::element::Orientation;
use crate::space::{CellDofs, Essential};

/// What a space is to the cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// One on their mesh into which others are mapped.
    Target,
    /// Any other on their mesh.
    Source,
    /// The coarse space.
    Coarse,
}

/// The rows that a run of batches adds to [`ElementRestriction::extras`] and to [`ElementRestriction::owner_extras`].
#[derive(Default)]
struct Extras {
    rows: [Rows; 2],
    count: usize,
    is_mixed_at_home: bool,
    entries: Vec<(u64, f64)>,
}

impl Batching {
    pub(super) fn slots(&self, essential: &Essential, role: Role) -> Result<Arc<ElementRestriction>> {
        let (space, comm, stride) = (&essential.space, essential.space.comm(), essential.space.largest_cell());
        let (owned, count) = (space.layout().owned_len(), self.batches.len() * stride * LANES);
        let too_many =
            || format!("{space:?} is too large to be applied cell by cell on {} ranks; use more", comm.size());
        ensure_input!(count < MAX_SLOTS, "{}", too_many());
        let mut entries = Cpu.zeros::<[u32; LANES]>(count / LANES)?.into_vec()?;
        let mut rest = &mut entries[..];
        let mut parts =
            Vec::from_iter(self.runs.iter().map(|run| rest.split_off_mut(..run.len() * stride).unwrap_or_default()));
        let fill = |(run, entries): (&Range<usize>, &mut &mut [[u32; LANES]])| {
            let mut extras = Extras::default();
            for (batch, entries) in self.batches[run.clone()].iter().zip(entries.chunks_exact_mut(stride)) {
                entries.fill([ABSENT; LANES]);
                for (lane, cell) in batch.cells().enumerate() {
                    let is_inside = role == Role::Coarse && self.coarser.is_some();
                    let homed = if is_inside { 0..0 } else { space.slots_owned_by(cell..cell + 1) };
                    let dofs = space.cell(if is_inside { self.locate(cell).0 } else { cell });
                    for (dof, entries) in entries.iter_mut().enumerate().take(dofs.slots.len()) {
                        entries[lane] = match plain(&dofs, dof) {
                            Some((slot, _)) if essential.is_fixed[slot as usize] => ABSENT,
                            Some((slot, sign))
                                if (slot as usize) < owned && space.masters(slot as usize).is_empty() =>
                            {
                                slot << 2 | if homed.contains(&slot) { 0 } else { NOT_OWNER } | sign
                            }
                            _ => extras.push(essential, &dofs, dof, (role == Role::Target).then_some(&homed)),
                        };
                    }
                }
            }
            extras
        };
        let extras: Vec<_> = self.runs.par_iter().zip(&mut parts).map(fill).collect();

        // Each run has numbered its extras from `owned` on.
        let mut total = 0;
        let before = Vec::from_iter(extras.iter().map(|run| {
            total += run.count;
            (total - run.count) as u32
        }));
        ensure_input!(owned + total < MAX_SLOTS, "{}", too_many());
        parts.into_par_iter().zip(before).filter(|part| part.1 > 0).for_each(|(entries, before)| {
            let own = entries
                .as_flattened_mut()
                .iter_mut()
                .filter(|entry| (owned..MAX_SLOTS).contains(&(**entry as usize >> 2)));
            own.for_each(|entry| *entry += before << 2);
        });
        let (rows, is_mixed) = (Layout::new(comm, total)?, extras.iter().any(|run| run.is_mixed_at_home));
        let (all, at_home) = extras.into_iter().map(|run| run.rows.into()).unzip();
        let matrix = |is_needed: bool, blocks| is_needed.then(|| Matrix::from_blocks(&rows, space.layout(), blocks));
        let extras = matrix(rows.global_len() > 0, all).transpose()?;
        let owner_extras = matrix(comm.all_reduce(is_mixed, |a, b| a || b)?, at_home).transpose()?;
        Ok(Arc::new(ElementRestriction {
            layout: space.layout().clone(),
            stride,
            entries,
            runs: self.runs.clone(),
            extras,
            owner_extras,
        }))
    }
}

/// The slot that is a reference unknown up to the sign, and [`NEGATED`] if that differs.
#[inline]
fn plain(dofs: &CellDofs, dof: usize) -> Option<(u32, u32)> {
    if dofs.orientation == Orientation::default() {
        return Some((dofs.slots[dof], 0));
    }
    let [(shared, weight)] = dofs.transformation(dof).coefficient[..] else { return None };
    let is_alone = weight.abs() == 1.0 && dofs.transformation(shared).function.len() == 1;
    is_alone.then(|| (dofs.slots[shared], if weight < 0.0 { NEGATED } else { 0 }))
}

impl Extras {
    /// Makes a reference unknown an extra, and returns its entry.
    fn push(&mut self, essential: &Essential, dofs: &CellDofs, dof: usize, homed: Option<&Range<u32>>) -> u32 {
        let (space, is_free) = (&essential.space, |slot: u32| !essential.is_fixed[slot as usize]);
        for &(shared, weight) in dofs.transformation(dof).coefficient.iter().filter(|term| is_free(dofs.slots[term.0]))
        {
            let (itself, masters) = ([(dofs.slots[shared], 1.0)], space.masters(dofs.slots[shared] as usize));
            let terms = if masters.is_empty() { &itself } else { masters }.iter().filter(|term| is_free(term.0));
            self.entries.extend(terms.map(|&(slot, share)| (space.halo().id(slot), weight * share)));
        }
        if self.entries.is_empty() {
            return ABSENT;
        }
        self.rows[0].push(&mut self.entries);

        let is_found = |slot: u32| is_free(slot) && space.masters(slot as usize).is_empty();
        if let Some(homed) = homed.filter(|_| plain(dofs, dof).is_none()) {
            for (shared, &slot) in
                dofs.slots.iter().enumerate().filter(|term| homed.contains(term.1) && is_found(*term.1))
            {
                let terms = dofs.transformation(shared).functional.iter().filter(|term| term.0 == dof);
                self.entries.extend(terms.map(|&(_, weight)| (space.halo().id(slot), weight)));
            }
        }
        self.is_mixed_at_home |= !self.entries.is_empty();
        self.rows[1].push(&mut self.entries);
        self.count += 1;
        ((space.layout().owned_len() + self.count - 1) as u32) << 2
    }
}
