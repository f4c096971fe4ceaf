//! Connected parts of a mesh in which nothing fixes the level of the solution.
//!
//! The matrix is singular there, so one diagonal entry of each part is doubled. If the sources
//! balance, that picks the solution which is zero at this unknown, and changes nothing else.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use halogrid_cell::arrays::{GRAIN, tabulate};
use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::UnionFind;
use rayon::prelude::*;

use super::Totals;
use super::cell::Work;
use crate::dense::add_scaled;
use crate::element::Family;
use crate::geometry::{CellMap, centre};
use crate::space::Essential;
use crate::{Field, Form, Space};

/// Sources balance if their sum is this share of their size, which leaves room for quadrature.
const IMBALANCE: f64 = 1e-4;

const NONE: u32 = u32::MAX;

/// The parts of a mesh in which a solution is known only up to a constant.
#[derive(Default)]
pub struct Floating {
    /// The lowest unknown of each part.
    pins: Vec<u64>,
    /// The part of each slot and of each cell, or [`NONE`]. Empty if there are no parts.
    of_slot: Vec<u32>,
    of_cell: Vec<u32>,
}

impl Floating {
    /// Cells are connected by unknowns that are not fixed.
    pub(crate) fn find(essential: &Essential, is_anchored: impl Fn(usize) -> bool + Sync) -> Result<Self> {
        let (space, halo) = (&essential.space, essential.space.halo());
        let (cells, owned) = (0..space.mesh().cells().slots(), space.layout().owned_len());
        let free = |cell| space.slots_of(cell).iter().copied().filter(|&slot| !essential.is_fixed[slot as usize]);
        let with_masters = |slot: u32| {
            let masters = space.masters(slot as usize).iter().map(|&(master, _)| master);
            masters.filter(|&master| !essential.is_fixed[master as usize]).chain([slot])
        };
        let sets = UnionFind::new(halo.slots());
        let in_tasks = || cells.clone().into_par_iter().with_min_len(GRAIN);
        match space.constraints() {
            None => in_tasks().for_each(|cell| sets.join(free(cell))),
            Some(_) => in_tasks().for_each(|cell| sets.join(free(cell).flat_map(with_masters))),
        }
        let roots = sets.roots();
        let hangs = |slot: usize| !space.masters(slot).is_empty();

        // The search for anchors ends as soon as each set has one.
        let is_held = tabulate(roots.len(), |slot| AtomicBool::new(essential.is_fixed[slot]));
        let is_loose = |&slot: &usize| roots[slot] as usize == slot && !essential.is_fixed[slot];
        let loose = AtomicUsize::new((0..roots.len()).into_par_iter().with_min_len(GRAIN).filter(is_loose).count());
        let are_all_held = in_tasks().any(|cell| {
            let is_held = free(cell).next().map(|slot| &is_held[roots[slot as usize] as usize]);
            let is_new = is_held.is_some_and(|is| !is.load(Relaxed) && is_anchored(cell) && !is.swap(true, Relaxed));
            is_new && loose.fetch_sub(1, Relaxed) == 1
        });
        if space.comm().all_reduce(are_all_held, |a, b| a && b)? {
            return Ok(Self::default());
        }

        // Each set takes the lowest id in its part, or `None`, which is lower still, if that is anchored.
        let lowest = tabulate(roots.len(), |_| AtomicU64::new(u64::MAX));
        roots.par_iter().enumerate().with_min_len(GRAIN).filter(|&(slot, _)| !hangs(slot)).for_each(|(slot, &root)| {
            let (lowest, id) = (&lowest[root as usize], halo.id(slot as u32));
            if id < lowest.load(Relaxed) {
                lowest.fetch_min(id, Relaxed);
            }
        });
        let mut labels =
            tabulate(roots.len(), |slot| (!is_held[slot].load(Relaxed)).then(|| lowest[slot].load(Relaxed)));
        let mut is_settled = false;
        while !is_settled {
            is_settled = true;
            for (&root, label) in roots[owned..].iter().zip(halo.fetch(|slot| labels[roots[slot] as usize])?) {
                is_settled &= labels[root as usize] <= label;
                labels[root as usize] = labels[root as usize].min(label);
            }
            is_settled = space.comm().all_reduce(is_settled, |a, b| a && b)?;
        }

        let label = |slot: u32| labels[roots[slot as usize] as usize];
        let pins = (0..owned as u32).into_par_iter().with_min_len(GRAIN);
        let pins = pins.filter_map(|slot| label(slot).filter(|&id| id == halo.id(slot)));
        let pins = space.comm().all_gather(pins.collect())?;
        if pins.is_empty() {
            return Ok(Self::default());
        }
        let part = |slot| label(slot).and_then(|id| pins.binary_search(&id).ok()).map_or(NONE, |part| part as u32);
        let of_slot = tabulate(halo.slots(), |slot| if hangs(slot) { NONE } else { part(slot as u32) });
        let of_cell = tabulate(cells.len(), |cell| free(cell).next().map_or(NONE, part));
        Ok(Self { pins, of_slot, of_cell })
    }

    /// The parts that touch no fixed unknown.
    pub(crate) fn unfixed(essential: &Essential) -> Result<Self> {
        Self::find(essential, |cell| {
            essential.space.slots_of(cell).iter().any(|&slot| essential.is_fixed[slot as usize])
        })
    }

    /// Whether the unknown with this id is the one that is pinned in its part.
    pub(super) fn is_pinned(&self, id: u64) -> bool {
        self.pins.binary_search(&id).is_ok()
    }

    /// The part of a local cell, unless that is anchored.
    pub(crate) fn part_of(&self, cell: usize) -> Option<usize> {
        self.of_cell.get(cell).filter(|&&part| part != NONE).map(|&part| part as usize)
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        self.pins.len()
    }

    #[inline]
    pub(super) fn pin(&self, space: &Space, cell: usize, work: &mut Work, matrix: &mut [f64]) {
        let Some(pin) = self.of_cell.get(cell).and_then(|&part| self.pins.get(part as usize)) else { return };
        let slots = space.cell(cell).slots;
        if let Some(dof) = slots.iter().position(|&slot| space.halo().id(slot) == *pin) {
            let diagonal = &mut matrix[dof * (slots.len() + 1)];
            work.row_sums.resize(slots.len(), 0.0);
            work.row_sums[dof] += *diagonal;
            *diagonal *= 2.0;
        }
    }

    /// Refuses sources that do not balance, and takes from the others what quadrature left over. Each load gives
    /// up the same share, so that none arises in an insulator.
    pub(super) fn balance(&self, space: &Space, totals: &mut [Totals]) -> Result<()> {
        let loads = totals.iter().map(|row| row.load.head);
        let sums = self.sums(space, self.of_slot.iter().zip(loads).map(|(&part, b)| (part, [b, b.abs()])))?;
        for (part, [net, gross]) in sums.iter().enumerate() {
            if let Some(cell) = self.of_cell.iter().position(|&other| other as usize == part) {
                let [x, y, z] = CellMap::of(space.mesh(), cell).point(&centre(space.mesh().shape(cell))).into();
                ensure_input!(
                    net.abs() <= IMBALANCE * gross,
                    "there is no steady state: a net {net:.4e} flows into the part of the mesh around ({x:.4}, \
                     {y:.4}, {z:.4}), whose boundaries let nothing out; balance its sources and fluxes, or give a \
                     value or convection on one of its boundaries"
                );
            }
        }
        for (Totals { load, .. }, &part) in totals.iter_mut().zip(&self.of_slot) {
            if let Some([net, gross]) = sums.get(part as usize).filter(|_| load.head != 0.0) {
                *load += -net / gross * load.head.abs();
            }
        }
        Ok(())
    }

    /// The solution `u` with a mean of zero in each part.
    pub fn centred(&self, u: Field) -> Result<Field> {
        if self.pins.is_empty() {
            return Ok(u);
        }
        let (space, cells) = (u.space(), u.space().mesh().cells());
        ensure_input!(
            matches!(space.family(), Family::H1 | Family::L2) && cells.slots() == self.of_cell.len(),
            "a field in {space:?} is not the solution that floats; centre that one"
        );
        let volumes = Form::new(space).mass(0.0).source(1.0).assemble()?.rhs;
        let parts = (0..cells.layout().owned_len()).flat_map(|cell| space.dofs_owned_by(cell).map(move |_| cell));
        let parts = Vec::from_iter(parts.map(|cell| self.of_cell[cell]));
        let terms = u.values().iter().zip(volumes).map(|(value, volume)| [value * volume, volume]);
        let sums = self.sums(space, parts.iter().copied().zip(terms))?;
        let mean = |part: u32| sums.get(part as usize).map_or(0.0, |[integral, volume]| integral / volume);
        let centred = parts.into_iter().enumerate().map(|(slot, part)| u.twofold(slot) + -mean(part));
        let (values, tail) = centred.map(|value| (value.head, value.tail)).unzip();
        Field::new(space, values)?.with_tail(Some(tail))
    }

    /// For each part, the sums of its terms on all ranks.
    fn sums<const N: usize>(
        &self,
        space: &Space,
        terms: impl Iterator<Item = (u32, [f64; N])>,
    ) -> Result<Vec<[f64; N]>> {
        let mut sums = vec![0.0; N * self.pins.len()];
        for (part, terms) in terms.filter(|&(part, _)| part != NONE) {
            add_scaled(&mut sums[N * part as usize..], 1.0, &terms);
        }
        Ok(space.comm().sums(sums)?.as_chunks().0.to_vec())
    }
}
